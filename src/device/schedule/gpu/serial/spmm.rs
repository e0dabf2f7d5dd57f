//! The serial schedule of `spmm`: the CPU's own method on one thread, and the cost of a launch.

use serde::{Deserialize, Serialize};

use crate::device::Term;
use crate::device::schedule::gpu::{CHUNK_BYTES, row_chunks};
use crate::device::schedule::{Costs, cpu};
use crate::op::{Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialSpmm {
    pub tiles: cpu::SpmmSchedule,
    /// The sets of sums in registers.
    pub sets: u32,
}

impl Costs for SerialSpmm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        self.tiles.rank(workload)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Spmm(shape) = workload.shape() else { return Vec::new() };
        let pitch = row_chunks(workload.act(), shape.n).saturating_mul(CHUNK_BYTES);
        self.tiles.terms_at(&shape, pitch)
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.tiles.is_large(workload)
    }
}
