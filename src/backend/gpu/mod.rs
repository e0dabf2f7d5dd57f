//! A GPU's memory, launches, timer and probes, written once over [`driver::Driver`].

#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod dispatch;
pub(crate) mod driver;
pub(crate) mod layout;
pub(crate) mod machine;
#[cfg(feature = "opencl")]
pub(crate) mod opencl;
pub(crate) mod pool;
pub(crate) mod probes;
pub(crate) mod program;
pub(crate) mod sparse;
pub(crate) mod timer;
pub(crate) mod transfer;
