//! `check`: the gate.

use std::path::PathBuf;

use rooftest::{Baseline, Fleet, Gate, Profile, Suite};

use super::destination::{Html, check_is_no_input};
use super::live::Live;
use crate::exit::Result;
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as gemv:n=4096,k=4096,format=f16 [default: the suite's]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,

    #[command(flatten)]
    live: Live,

    /// default, full, or a suite file
    #[arg(long, value_name = "FILE", default_value = "default", conflicts_with = "workloads")]
    suite: PathBuf,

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
    tolerance: f64,

    /// Give no verdict if any case is inconclusive
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    html: Html,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let suite = match arguments.workloads.as_slice() {
        [] => Suite::load(&arguments.suite)?,
        texts => Suite::of(super::parse_workloads(texts)?),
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

impl Arguments {
    fn check_destinations(&self) -> Result<()> {
        let mut others =
            Vec::from_iter(self.profile.iter().chain(&self.baseline).chain([&self.suite]));
        for (path, flag) in [(&self.junit, "--junit"), (&self.markdown, "--markdown")] {
            let Some(path) = path else { continue };
            Profile::check_destination(path)?;
            check_is_no_input(path, "results", flag, others.iter().copied())?;
            others.push(path);
        }
        self.html.check(others)
    }
}
