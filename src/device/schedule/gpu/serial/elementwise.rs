//! The serial schedule of the elementwise operators: one stream, in pieces.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::streams_long;
use crate::device::schedule::Costs;
use crate::device::{Role, Term};
use crate::op::{Elementwise, Family, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialElementwise {
    /// The vectors that a block takes.
    pub piece: NonZeroU32,
}

impl Costs for SerialElementwise {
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
        let shape = |array_bytes: u64| {
            let n = array_bytes / family.format.row_code_bytes(1) + nudge;
            Shape::Elementwise(Elementwise::of(family.op, n))
        };
        [500_000, 1_500_000, 4_000_000, 10_000_000].map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        streams_long(workload)
    }
}
