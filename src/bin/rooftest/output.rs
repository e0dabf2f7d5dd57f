//! Standard output: a table for people or one JSON object. `println!` would panic on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::exit::{Failure, Result};
use crate::text::{is_control, printable_lines};

pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// Prints a command's result: `object` with `--json`, and otherwise `text`.
    pub fn print(&self, object: &impl Serialize, text: impl Display) -> Result<()> {
        let text = if self.json {
            let json = serde_json::to_string_pretty(object);
            printable_json(&json.map_err(|error| Failure::Output(error.into()))?)
        } else {
            printable_lines(&text.to_string())
        };
        let mut stdout = io::stdout().lock();
        match writeln!(stdout, "{}", text.trim_end()).and_then(|()| stdout.flush()) {
            // The reader has seen enough. The command still ends with its own code.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.map_err(Failure::Output),
        }
    }
}

/// JSON escapes only the controls of ASCII, and terminals obey others too.
fn printable_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter != '\n' && is_control(letter) {
            true => shown += &format!("\\u{:04x}", u32::from(letter)),
            false => shown.push(letter),
        }
    }
    shown
}

/// One line on standard error.
pub fn note(line: impl Display) {
    // With standard error closed there is nowhere left to report to.
    let _ = writeln!(io::stderr(), "{}", printable_lines(&line.to_string()));
}
