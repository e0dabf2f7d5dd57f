//! Tests of the kernels that span operators.

mod cpu;
mod cpu_errors;
mod gpu;
mod gpu_coverage;
mod gpu_steps;
#[cfg(feature = "cuda")]
mod nvrtc;
#[cfg(feature = "opencl")]
mod opencl;
pub(crate) mod scripted;
