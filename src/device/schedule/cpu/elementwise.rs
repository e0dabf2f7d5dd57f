//! The schedule of the elementwise operators: each thread streams an equal part.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES, element_bytes};
use crate::device::{Role, Term};
use crate::op::{Elementwise, Family, Shape, Workload};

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
        vec![Term::new("launches", Role::Serial, 1.0), Term::new("bytes", Role::Memory, bytes)]
    }

    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let shape = |array_bytes: f64| {
            let n = array_bytes / element_bytes(family.format) * f64::from(self.threads.get());
            Shape::Elementwise(Elementwise::of(family.op, n as u64 + nudge))
        };
        // The first is so short that it is mostly the launch, as in a network's decode step.
        [4e3, 1.4e5, 1.1e6, 5.2e6].map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.cost().bytes().get() >= LARGE_BYTES
    }
}
