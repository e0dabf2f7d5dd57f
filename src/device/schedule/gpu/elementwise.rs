//! The schedule of the elementwise operators: one stream.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Machine;
use crate::device::schedule::Costs;
use crate::device::{Role, Term};
use crate::op::{Elementwise, Family, Shape, Workload};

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
        vec![
            Term::new("launches", Role::Serial, 1.0),
            Term::new("bytes", Role::Memory, workload.footprint().get() as f64),
        ]
    }

    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let large = self.machine.large_bytes() / 3 / family.format.row_code_bytes(1);
        let shape = |n: u64| Shape::Elementwise(Elementwise::of(family.op, n + 64 * nudge));
        [large / 500, large / 40, large / 6, large * 2].map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.machine.is_large(workload)
    }
}
