//! Any OpenCL 1.2 device, through `ocl`: AMD's GCN cards, other GPUs, and CPUs under PoCL.

mod api;
mod clblast;
mod describe;
mod driver;
mod host_timer;
mod platforms;
mod self_test;
mod source;

pub(crate) use describe::asked_class;
pub(crate) use driver::OpenCl;
pub(crate) use platforms::{device_count, index_of, is_gpu};
