//! A search for a plan, as text for a terminal and as a page.

use std::fmt;
use std::path::Path;

use serde_json::json;

use super::cells::{decimal_percent, or_dash};
use super::page::document;
use super::table::table;
use crate::error::Result;
use crate::file::FileKind;
use crate::quantize::{Kind, Planned, Point, error_text};

impl fmt::Display for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut headings = vec!["", ">size"];
        headings.extend(self.device.as_ref().map(|_| ">time"));
        headings.extend([">mean KL", ">error", ">8-bit activations", ">same top"]);
        let row = |point: &Point| {
            let mark = if point.kind == Kind::Chosen { "* " } else { "  " };
            let mut cells = vec![format!("{mark}{}", point.name), point.weight_bytes.to_string()];
            cells.extend(self.device.as_ref().map(|_| or_dash(point.time_s)));
            cells.extend([
                error_text(point.kl_mean),
                error_text(point.kl_mean_error),
                or_dash(point.rounded_kl_mean.map(error_text)),
                decimal_percent(point.top1_agreement),
            ]);
            cells
        };
        writeln!(f, "{}, on text that the search did not see\n", self.model)?;
        writeln!(f, "{}\n", table(headings, self.frontier.iter().map(row)))?;
        if let Some((device, step)) = self.device.as_ref().zip(self.step_in_words.as_ref()) {
            writeln!(f, "Times are of {step} on {device}.\n")?;
        }
        let counts =
            self.matrices_by_format.iter().map(|(format, count)| format!("{count} in {format}"));
        writeln!(
            f,
            "This plan's matrices: {}\n\n{}",
            Vec::from_iter(counts).join(", "),
            self.accuracy
        )?;
        if let Some(command) = self.command() {
            writeln!(f, "To write it:\n\n{command}\n")?;
        }
        self.warnings().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}

impl Planned {
    /// Writes the frontier as one HTML page that works offline, whole or not at all.
    pub fn save_html(&self, path: impl AsRef<Path>) -> Result<()> {
        FileKind::Html.write(path.as_ref(), &self.html())
    }

    fn html(&self) -> String {
        let figures =
            json!({ "planned": self, "step": self.step_in_words, "command": self.command() });
        document(&figures, &[include_str!("page/assets/frontier.js")], false)
    }

    /// For a POSIX shell, an option on each line.
    fn command(&self) -> Option<String> {
        let (base, options) = self.llama_quantize_args()?.split_last()?;
        let input = self.gguf.as_deref().unwrap_or(Path::new("model-f16.gguf"));
        // Named after the input, so that it is neither that nor another model's.
        let output = format!("{}-planned.gguf", input.file_stem()?.display());
        let mut lines = vec!["llama-quantize".to_owned()];
        lines.extend(options.chunks(2).map(|pair| format!("{} {}", pair[0], quoted(&pair[1]))));
        lines.push(format!("{} {} {base}", quoted(&input.to_string_lossy()), quoted(&output)));
        Some(lines.join(" \\\n  "))
    }
}

fn quoted(word: &str) -> String {
    match word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_./-".contains(letter)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
