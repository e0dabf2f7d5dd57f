//! `report`: one page for the records of one or many runs.

use std::path::PathBuf;

use rooftest::{Page, Run};
use serde_json::json;

use super::destination::check_is_no_input;
use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Records that `check --json` or `cargo test` wrote
    #[arg(required = true, value_name = "RUN.json")]
    runs: Vec<PathBuf>,

    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    Page::check_destination(&arguments.output)?;
    check_is_no_input(&arguments.output, "page", "-o", &arguments.runs)?;
    let runs = arguments.runs.iter().map(Run::load).collect::<rooftest::Result<Vec<_>>>()?;
    runs.iter().fold(Page::new(), Page::run).save(&arguments.output)?;
    let path = arguments.output.to_string_lossy();
    output.print(&json!({ "output": path, "runs": runs.len() }), format_args!("wrote {path}"))?;
    Ok(Exit::Passed)
}
