//! The arguments that every command which times a device shares.

use std::path::Path;

use rooftest::{Device, Gate, Outcome, Spec};

use crate::exit::{Exit, Failure, Result};

#[derive(clap::Args)]
pub struct Live {
    /// cpu, cuda:0, opencl:0 or opencl:NAME [default: the first GPU found, or else cpu]
    #[arg(long)]
    device: Option<String>,

    /// Time a CPU on this many threads only [default: on one and on all]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

/// The help of `--threads`, for a command that times one thread count.
pub fn on_all_threads(threads: clap::Arg) -> clap::Arg {
    threads.help("Time a CPU on this many threads [default: all]")
}

impl Live {
    pub fn gate(&self) -> Result<Gate> {
        let gate = match (&self.device, self.threads) {
            (Some(name), _) => Gate::new(parse_device(name)?),
            (None, Some(_)) => Gate::new(Device::Cpu),
            (None, None) => Gate::preferred()?,
        };
        Ok(self.threads.into_iter().fold(gate, Gate::threads))
    }

    /// Each of these backends must be there. Unless a device is named, the gate is that of the first
    /// of them, GPUs before the CPU.
    pub fn gate_requiring(&self, backends: &[String]) -> Result<Gate> {
        let find = |name: &String| {
            Device::find(name).map_err(|error| Failure::Required(name.clone(), error))
        };
        let found = backends.iter().map(find).collect::<Result<Vec<_>>>()?.concat();
        let rank =
            |device: &&Device| Device::BACKENDS.iter().position(|name| *name == device.backend());
        match found.iter().min_by_key(rank) {
            Some(device) if self.device.is_none() && self.threads.is_none() => {
                Ok(Gate::new(*device))
            }
            _ => self.gate(),
        }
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
