//! The GPU side, written once over [`driver::Driver`].

#[cfg(test)]
mod coverage_tests;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod device;
mod driver;
mod launches;
#[cfg(feature = "opencl")]
pub(crate) mod opencl;
mod plan;
mod pool;
mod prepared;
mod probes;
mod program;
mod sampler;
mod search;
mod sparse;
#[cfg(test)]
mod step_tests;
#[cfg(test)]
mod tests;
mod transfer;
mod variants;
