//! Live devices: they run kernels and probes, and time them. They see no prediction.
#![allow(unsafe_code)]

mod conformance;
pub(crate) mod cpu;
#[cfg(any(feature = "cuda", feature = "opencl"))]
pub(crate) mod gpu;
pub(crate) mod host_memory;
mod interface;
pub(crate) mod jetson;
mod open;
mod runs;

pub use conformance::{SelfCheck, SelfTest};
pub(crate) use interface::{Backend, Job, PEER_PREFIX, Request, StepJob};
pub use open::Device;
