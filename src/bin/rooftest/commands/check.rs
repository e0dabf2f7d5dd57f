//! `check`: the gate.

use std::path::PathBuf;

use rooftest::{Baseline, Fleet, Gate, Profile, Suite, Workload};

use super::destination::{Html, check_is_no_input};
use super::live::Live;
use crate::exit::{Failure, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as gemv:n=4096,k=4096,format=f16 [default: the suite's]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,

    #[command(flatten)]
    live: Live,

    /// default, full, benchmark, or a suite file [default: default]
    #[arg(long, value_name = "FILE", conflicts_with = "workloads")]
    suite: Option<PathBuf>,

    /// Predict from this file, which `calibrate` wrote, and not from live calibration
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,

    /// Fail too if a roof, or a case's share of it, has fallen from this file, which `accept` wrote
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    /// Write a summary in Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,

    /// The share by which a time may differ from its prediction
    #[arg(long, default_value_t = Gate::DEFAULT_TOLERANCE, allow_negative_numbers = true)]
    #[arg(value_parser = super::parse_share)]
    tolerance: f64,

    /// Give no verdict if any case is inconclusive
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    html: Html,
}

pub fn run(mut arguments: Arguments, output: &Output) -> Result {
    arguments.add_environment()?;
    let suite = match (arguments.workloads.as_slice(), &arguments.suite) {
        ([], Some(path)) => Suite::load(path)?,
        ([], None) => Suite::load("default")?,
        (texts, _) => Suite::of(parse_workloads(texts)?),
    };
    let profile = arguments.profile.as_ref().map(Profile::load).transpose()?;
    let baseline = arguments.baseline.as_ref().map(Baseline::load).transpose()?;
    arguments.check_destinations()?;
    let gate = arguments.live.gate()?.tolerance(arguments.tolerance).strict(arguments.strict);
    let gate = profile.into_iter().fold(gate, Gate::profile);
    let gate = baseline.into_iter().fold(gate, Gate::baseline);
    let run = with_bar(gate, |gate| gate.check(&gate.cases(&suite)?))?;
    output.print(&run, &run)?;
    arguments.junit.iter().try_for_each(|path| run.save_junit(path))?;
    let fleet = Fleet::new().with(run.device_id(), &run);
    arguments.markdown.iter().try_for_each(|path| fleet.save_markdown(path))?;
    arguments.html.save(|page| Ok(page.run(&run)))?;
    Ok(run.outcome().into())
}

fn parse_workloads(texts: &[String]) -> Result<Vec<Workload>> {
    let is_file = |text: &&String| [".yaml", ".yml", ".json"].iter().any(|end| text.ends_with(end));
    match texts.iter().find(is_file) {
        Some(file) => Err(Failure::Usage(format!(
            "`{file}` is no workload; a suite goes after `--suite`, and `--json > FILE` saves the run"
        ))),
        None => Ok(super::parse_workloads(texts)?),
    }
}

impl Arguments {
    /// What `cargo test` would take from the environment. A flag wins over its variable.
    fn add_environment(&mut self) -> Result<()> {
        // An empty variable is an unset one, as CI systems have it.
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        for (path, name) in [
            (&mut self.suite, "ROOFTEST_SUITE"),
            (&mut self.profile, "ROOFTEST_PROFILE"),
            (&mut self.baseline, "ROOFTEST_BASELINE"),
        ] {
            *path = path.take().or_else(|| variable(name).map(PathBuf::from));
        }
        let strict = variable("ROOFTEST_STRICT").unwrap_or_default();
        self.strict |= match strict.to_string_lossy().trim().to_lowercase().as_str() {
            "" | "0" | "false" | "no" | "off" => false,
            "1" | "true" | "yes" | "on" => true,
            other => {
                return Err(Failure::Usage(format!(
                    "ROOFTEST_STRICT must be 1 or 0, not `{other}`"
                )));
            }
        };
        Ok(())
    }

    fn check_destinations(&self) -> Result<()> {
        let inputs = || self.profile.iter().chain(&self.baseline).chain(&self.suite);
        let results = [("--junit", &self.junit), ("--markdown", &self.markdown)];
        for (flag, path) in results {
            let Some(path) = path else { continue };
            rooftest::check_destination(path)?;
            check_is_no_input(path, "results", flag, inputs())?;
        }
        self.html.check_differs_from(&results)?;
        self.html.check(inputs())
    }
}
