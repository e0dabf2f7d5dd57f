//! `accept`: takes runs into a baseline.

use std::path::PathBuf;

use rooftest::{Baseline, Run};
use serde_json::json;

use super::destination::check_is_no_input;
use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// What `check --json` printed or `cargo test` wrote. Several of one device give their medians
    #[arg(value_name = "RUN.json", required = true)]
    runs: Vec<PathBuf>,

    /// The baseline to write. Its other devices and cases are kept
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let runs = arguments.runs.iter().map(Run::load).collect::<rooftest::Result<Vec<_>>>()?;
    let path = &arguments.output;
    check_is_no_input(path, "baseline", "-o", &arguments.runs)?;
    // A pipe cannot be read back, and `mktemp` leaves a file that holds nothing yet.
    let has_old = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    let before = has_old.then(|| Baseline::load(path)).transpose()?.unwrap_or_default();
    let mut baseline = before.clone();
    let changes = baseline.accept(&runs)?;
    let end = if baseline == before {
        format!("{} is unchanged", path.display())
    } else {
        baseline.save(path)?;
        format!("Saved as {}", path.display())
    };
    output.print(&json!({ "changes": changes }), by_device(&changes) + &end)?;
    Ok(Exit::Passed)
}

/// Each change begins with its device, whose name is long and is given once.
fn by_device(changes: &[String]) -> String {
    let (mut text, mut heading) = (String::new(), "");
    for line in changes {
        let (device, change) = line.split_at(line.find("): ").map_or(0, |at| at + "):".len()));
        if device != heading {
            text += &format!("{device}\n");
            heading = device;
        }
        text += &format!(" {change}\n");
    }
    text
}
