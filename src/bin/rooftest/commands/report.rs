//! `report`: one page for the records of one or many runs.

use std::path::PathBuf;

use rooftest::{FileKind, Page};
use serde_json::json;

use super::destination::check_is_no_input;
use crate::exit::{Exit, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// Records that `check --json`, `sweep --json`, `import -o` or `cargo test` wrote
    #[arg(required = true, value_name = "RUN.json")]
    runs: Vec<PathBuf>,

    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    check_is_no_input(&arguments.output, "page", "-o", &arguments.runs)?;
    FileKind::Html.check_destination(&arguments.output)?;
    arguments.runs.iter().try_fold(Page::new(), Page::record)?.save(&arguments.output)?;
    let (path, runs) = (arguments.output.to_string_lossy(), arguments.runs.len());
    output.print(&json!({ "output": path, "runs": runs }), format_args!("Saved as {path}"))?;
    Ok(Exit::Passed)
}
