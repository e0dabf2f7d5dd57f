//! Sweeps: runs of the gate that vary one thing.

mod bottleneck;
mod precision;
mod sparsity;

pub(crate) use bottleneck::{Bottleneck, LEAST_STREAMING_PACE};
pub use precision::PrecisionSweep;
pub use sparsity::SparsitySweep;
