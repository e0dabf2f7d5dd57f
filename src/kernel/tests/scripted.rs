//! The schedule of the scripted backend that the gate's own tests run on.

use serde::{Deserialize, Serialize};

use crate::model::{Costs, Term};
use crate::op::Workload;

/// A GEMV whose time is a launch plus its bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ScriptedSchedule {
    /// It changes nothing but which kernel this is.
    pub revision: u32,
}

impl Costs for ScriptedSchedule {
    fn rank(&self, _: &Workload) -> Option<f64> {
        Some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        vec![Term::launch(), Term::streamed("bytes", workload.cost().bytes().get() as f64)]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.cost().bytes().get() >= 200_000
    }
}
