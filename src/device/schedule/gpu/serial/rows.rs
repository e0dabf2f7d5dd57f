//! The serial schedule of `softmax` and the norms: two or three passes over each row.

use serde::{Deserialize, Serialize};

use super::{LANES, streams_long};
use crate::device::schedule::Costs;
use crate::device::{Basis, Caches, Term};
use crate::op::Workload;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialRows {
    /// Unfused, all rows are summarised in a launch of their own.
    pub fused: bool,
    #[serde(default)]
    pub caches: Caches,
}

impl Costs for SerialRows {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let one_pass = workload.cost().bytes() == workload.footprint();
        (one_pass == self.fused).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let output = workload.output();
        let (rows, vectors) = (output.rows as f64, output.cols.div_ceil(LANES) as f64);
        let row_bytes = output.format.row_code_bytes(output.cols) as f64;
        let (bytes, inputs) = (rows * row_bytes, workload.inputs().len() as f64);
        // What is read between two passes over an element.
        let reused = if self.fused { (inputs + 1.0) * row_bytes } else { bytes };
        vec![
            Term::launch(),
            Term::serial("rows", Basis::LOOP, rows),
            Term::serial(
                "unaligned_rows",
                Basis::LOOP,
                rows * f64::from(!output.cols.is_multiple_of(LANES)),
            ),
            Term::compute("vectors", Basis::STEP, rows * vectors),
            Term::streamed("bytes", workload.footprint().get() as f64),
            Term::serial("bytes_past_l1", Basis::L2_BYTE, bytes * self.caches.past_l1(reused)),
            Term::serial("bytes_past_l2", Basis::L3_BYTE, bytes * self.caches.past_l2(reused)),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.output().cols >= 512 && streams_long(workload)
    }
}
