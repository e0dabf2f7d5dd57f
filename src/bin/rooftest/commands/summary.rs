//! `summary`: the runs of many boards as one table.

use std::path::{Path, PathBuf};

use rooftest::{Fleet, Run};

use crate::exit::Result;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// What `check --json` printed, or `import -o` or `cargo test` wrote. Each is a row, named by its path
    #[arg(value_name = "RUN.json", required_unless_present = "absent")]
    runs: Vec<PathBuf>,

    /// A board that left no run, and so has no verdict
    #[arg(long, value_name = "BOARD")]
    absent: Vec<String>,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let mut fleet = Fleet::new();
    for path in &arguments.runs {
        fleet = fleet.with(board_name(path, &arguments.runs), &Run::load(path)?);
    }
    let fleet = arguments.absent.iter().fold(fleet, Fleet::with_absent);
    output.print(&fleet, &fleet)?;
    Ok(fleet.outcome().into())
}

/// The path without its extension, and without the folders that all of them share.
fn board_name(path: &Path, all: &[PathBuf]) -> String {
    let mut folders = path.ancestors().skip(1);
    let shared = folders.find(|folder| all.iter().all(|other| other.starts_with(folder)));
    let own = shared.and_then(|folder| path.strip_prefix(folder).ok()).unwrap_or(path);
    own.with_extension("").display().to_string()
}
