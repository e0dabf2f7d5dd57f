//! The CPU: kernels and probes on pinned threads, in the best instruction set that it has.

mod buffer;
mod device;
#[cfg(test)]
mod error_tests;
mod guarded;
mod indices;
mod isa;
mod kernels;
mod peers;
mod plateau;
mod pools;
mod prepared;
mod probes;
mod program;
mod self_test;
mod sharing;
mod stopwatch;
mod system;
#[cfg(test)]
mod tests;
mod topology;
mod workers;

use std::path::Path;

use super::Backend;
use crate::device::Caches;
use crate::error::{Error, Result};
use device::Cpu;
use isa::InstructionSet;
pub(crate) use sharing::issue_ratio;
pub(crate) use stopwatch::{Reading, ThreadWatch};
pub(crate) use system::prefer_huge_pages;
use topology::Topology;

/// The CPU, with its kernels on this many threads.
pub(crate) fn open(threads: usize) -> Result<Box<dyn Backend>> {
    let topology = this_machine();
    let most = topology.cpus().len();
    if !(1..=most).contains(&threads) {
        let range = format!("from 1 to {most}, the CPUs that this process may use");
        return Err(Error::input(format!("the number of threads must be {range}, not {threads}")));
    }
    let cpus = topology.cpus()[..threads].to_vec();
    Ok(Box::new(Cpu::new(InstructionSet::from_environment()?, topology, cpus)?))
}

/// One for each core that this process may use, within any CPU quota. A core's second hardware
/// thread shares its arithmetic units, so it would raise no roof.
pub(crate) fn available_threads() -> usize {
    this_machine().cores().min(parallelism())
}

/// Those of the core that a one-thread kernel runs on.
pub(crate) fn caches_of_best_core() -> Caches {
    let topology = this_machine();
    topology.caches(&topology.cpus()[..1])
}

/// Keeps the calling thread, for the rest of its life, where a one-thread kernel would run.
pub(crate) fn pin_to_best_core() {
    thread_local!(static PINNED: system::Pinned = system::Pinned::to(this_machine().cpus()[0]));
    PINNED.with(|_| ());
}

fn this_machine() -> Topology {
    let allowed = system::allowed_cpus().unwrap_or_else(|| (0..parallelism()).collect());
    Topology::new(Path::new("/"), allowed)
}

fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
