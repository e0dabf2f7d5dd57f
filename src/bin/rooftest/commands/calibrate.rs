//! `calibrate`: measures a device into a profile.

use std::path::PathBuf;

use rooftest::{FileKind, Format, Gate, Runtime};

use super::live::Live;
use super::runtime::RuntimeFlags;
use crate::exit::{Exit, Failure, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
#[command(mut_arg("runtime", |arg| arg.help("llama.cpp, in the place of rooftest's own kernels")))]
pub struct Arguments {
    /// The YAML profile to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    live: Live,

    #[command(flatten)]
    runtime: RuntimeFlags,

    /// The format of llama.cpp's KV cache [default: f16]
    #[arg(long, value_name = "F", requires = "runtime")]
    kv_format: Option<Format>,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    FileKind::Profile.check_destination(&arguments.output)?;
    let RuntimeFlags { runtime, flash_attention } = arguments.runtime;
    let kv_format = arguments.kv_format.unwrap_or(Format::F16);
    let profile = match (runtime, flash_attention) {
        (None, None) => with_bar(arguments.live.gate()?, Gate::calibrate)?,
        (Some(Runtime::LlamaCpp), _) => with_bar(arguments.live.gate()?, |gate| {
            gate.calibrate_llama_cpp(kv_format, flash_attention.unwrap_or(true))
        })?,
        (Some(other), _) => {
            return Err(Failure::Usage(format!(
                "{other} cannot be calibrated; `model` predicts it from published times"
            )));
        }
        (None, Some(_)) => {
            return Err(Failure::Usage("`--flash-attention` needs `--runtime llama.cpp`".into()));
        }
    };
    profile.save(&arguments.output)?;
    output.print(&profile, format_args!("{profile}Saved as {}", arguments.output.display()))?;
    Ok(Exit::Passed)
}
