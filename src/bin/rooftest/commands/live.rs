//! The arguments that every command which times a device shares.

use std::path::Path;

use rooftest::{Device, Gate, Outcome, Spec};

use crate::exit::{Exit, Failure, Result};

#[derive(clap::Args)]
pub struct Live {
    /// cpu, cuda:0, opencl:0 or opencl:NAME [default: the first GPU found, or else cpu]
    #[arg(long)]
    device: Option<String>,

    /// Time a CPU on this many threads only [default: on one and on all; bench and sweep sparsity on all]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl Live {
    pub fn gate(&self) -> Result<Gate> {
        let device = match (&self.device, self.threads) {
            (Some(name), _) => parse_device(name)?,
            (None, Some(_)) => Device::Cpu,
            (None, None) => Device::preferred()?,
        };
        Ok(self.threads.into_iter().fold(Gate::new(device), Gate::threads))
    }
}

pub fn parse_device(name: &str) -> Result<Device> {
    match name.parse() {
        Err(_) if Spec::named(name).is_ok() || Path::new(name).is_file() => {
            Err(Failure::Usage(format!(
                "`{name}` is a datasheet, and this command runs on a device of this machine: `cpu`, \
                 `cuda:0` or `opencl:0`. `predict` and `model` take datasheets"
            )))
        }
        parsed => Ok(parsed?),
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Exit::Passed,
            Outcome::Failed => Exit::Failed,
            _ => Exit::NoVerdict,
        }
    }
}
