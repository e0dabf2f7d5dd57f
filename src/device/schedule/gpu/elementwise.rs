//! The schedule of the elementwise operators: one stream.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Machine;
use crate::device::Term;
use crate::device::schedule::Costs;
use crate::op::Workload;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ElementwiseSchedule {
    pub machine: Machine,
    pub threads: NonZeroU32,
    /// The chunks of each input that a thread loads.
    pub depth: NonZeroU32,
}

impl Costs for ElementwiseSchedule {
    fn rank(&self, _: &Workload) -> Option<f64> {
        Some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        vec![Term::launch(), Term::streamed("bytes", workload.footprint().get() as f64)]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.machine.is_large(workload)
    }
}
