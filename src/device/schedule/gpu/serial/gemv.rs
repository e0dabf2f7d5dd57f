//! The serial schedule of `gemv`: a few long streams of weights.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{LANES, streams_long};
use crate::device::schedule::Costs;
use crate::device::schedule::gpu::machine::count;
use crate::device::schedule::gpu::padded_cols;
use crate::device::{Basis, Term};
use crate::op::{Matmul, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialGemv {
    pub streams: NonZeroU32,
    /// The rows of each stream that a block takes.
    pub rows: NonZeroU32,
}

impl SerialGemv {
    /// The rows of one stream.
    pub(crate) fn run(&self, shape: Matmul) -> u64 {
        shape.n.div_ceil(count(self.streams))
    }
}

impl Costs for SerialGemv {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Matmul(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let row_bytes =
            workload.format().row_code_bytes(padded_cols(workload.format(), shape.k)) as f64;
        let rows = self.run(shape) as f64 * count(self.streams) as f64;
        vec![
            Term::launch(),
            Term::serial("activations", Basis::ELEMENT, shape.k as f64),
            Term::streamed("bytes", shape.n as f64 * row_bytes),
            Term::compute("vectors", Basis::STEP, rows * shape.k.div_ceil(LANES) as f64),
            Term::compute("rows", Basis::LOOP, rows),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        matches!(workload.shape(), Shape::Matmul(shape) if shape.k >= 1024)
            && streams_long(workload)
    }
}
