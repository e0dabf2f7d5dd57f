//! The serial schedule of the elementwise operators: one stream, in pieces.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::streams_long;
use crate::device::Term;
use crate::device::schedule::Costs;
use crate::op::Workload;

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
        vec![Term::launch(), Term::streamed("bytes", workload.footprint().get() as f64)]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        streams_long(workload)
    }
}
