//! The schedule of the elementwise operators: each thread streams an equal part.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{LARGE_BYTES, STARTING_BYTES};
use crate::device::schedule::Costs;
use crate::device::{Basis, Term};
use crate::op::{Shape, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ElementwiseSchedule {
    pub threads: NonZeroU16,
}

impl Costs for ElementwiseSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Elementwise(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let bytes = workload.cost().bytes().get() as f64 / f64::from(self.threads.get());
        // Until the prefetches are some pages ahead, each stream waits for its own lines.
        let starting = bytes.min(STARTING_BYTES);
        vec![
            Term::launch(),
            Term::streamed("bytes", bytes),
            Term::serial("starting_bytes", Basis::L2_BYTE, starting),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.cost().bytes().get() >= LARGE_BYTES
    }
}
