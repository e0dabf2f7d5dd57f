//! NVIDIA GPUs, through the driver API and NVRTC. Both are loaded at run time.

mod absence;
mod cache;
mod context;
mod cublas;
mod driver;
pub(crate) mod nvrtc;
pub(crate) mod self_test;

pub(crate) use absence::device_count;
pub(crate) use driver::Cuda;
