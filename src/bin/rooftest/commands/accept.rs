//! `accept`: takes runs into a baseline.

use std::path::PathBuf;

use rooftest::{Baseline, Run};
use serde_json::json;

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
    let before = path.exists().then(|| Baseline::load(path)).transpose()?.unwrap_or_default();
    let mut baseline = before.clone();
    let changes = baseline.accept(&runs)?;
    let end = if baseline == before {
        format!("{} is unchanged", path.display())
    } else {
        baseline.save(path)?;
        format!("Saved as {}", path.display())
    };
    output.print(&json!({ "changes": changes }), [&changes[..], &[end]].concat().join("\n"))?;
    Ok(Exit::Passed)
}
