//! `accept`: takes runs into a baseline.

use std::path::{Path, PathBuf};

use rooftest::{Baseline, Baselines, Run};
use serde_json::json;

use super::destination::check_is_no_input;
use crate::exit::{Exit, Failure, Result};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    /// What `check --json` printed, or `import -o` or `cargo test` wrote. Several of one device give their medians
    /// and their spread [default: the candidates that the last runs left]
    #[arg(value_name = "RUN.json")]
    runs: Vec<PathBuf>,

    /// The baseline to write. Its other devices and cases are kept [default: the device's in fixtures/baselines]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also take each miss of a prediction as known, with its error
    #[arg(long)]
    misses: bool,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let baselines = super::baselines();
    let paths =
        if arguments.runs.is_empty() { baselines.candidates()? } else { arguments.runs.clone() };
    if paths.is_empty() {
        return Err(Failure::Usage(
            "no run has left a candidate; run `rooftest check` or `cargo test` here first, or name a run".into(),
        ));
    }
    let runs = paths.iter().map(Run::load).collect::<rooftest::Result<Vec<_>>>()?;
    let accept = if arguments.misses { Baseline::accept_with_misses } else { Baseline::accept };
    let (changes, saved) = match &arguments.output {
        Some(path) => {
            check_is_no_input(path, "baseline", "-o", &paths)?;
            Baseline::accept_into(path, &runs, accept)?
        }
        None => baselines.accept(&runs, accept)?,
    };
    // A miss that was left out can still be accepted from its candidate.
    let has_misses =
        !arguments.misses && changes.iter().any(|line| line.contains(" is left out: "));
    if arguments.runs.is_empty() && !has_misses {
        baselines.remove_candidates(&paths)?;
    }
    let place = arguments.output.as_deref().unwrap_or(Path::new(Baselines::FOLDER));
    let end = match saved.is_empty() {
        true => format!("{} is unchanged", place.display()),
        false => Vec::from_iter(saved.iter().map(|path| format!("Saved as {}", path.display())))
            .join("\n"),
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
