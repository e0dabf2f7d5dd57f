//! `calibrate`: measures a device into a profile.

use std::path::PathBuf;

use rooftest::{FileKind, Gate};

use super::live::Live;
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Arguments {
    /// The YAML profile to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    live: Live,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    FileKind::Profile.check_destination(&arguments.output)?;
    let profile = with_bar(arguments.live.gate()?, Gate::calibrate)?;
    profile.save(&arguments.output)?;
    output.print(&profile, format_args!("{profile}Saved as {}", arguments.output.display()))?;
    Ok(Exit::Passed)
}
