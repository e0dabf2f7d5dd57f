//! A kernel's description: backends fill it in, the model reads it, and profiles store it.

use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use super::{Term, Unit};
use crate::op::{Family, Workload};
use crate::units::Seconds;

/// One variant of a family's kernel on one device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kernel {
    /// Unique within its family: `mma_128x128`.
    pub variant: String,
    pub family: Family,
    pub unit: Unit,
    pub schedule: Schedule,
}

impl Kernel {
    /// The variant that runs `workload`, if any can.
    pub(crate) fn select<'a>(
        kernels: impl IntoIterator<Item = &'a Kernel>,
        workload: &Workload,
    ) -> Option<&'a Kernel> {
        (kernels.into_iter())
            .filter(|kernel| kernel.family == workload.family())
            .filter_map(|kernel| Some((kernel.rank(workload)?, kernel)))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, kernel)| kernel)
    }

    /// `None` if this variant cannot run the workload. Of those that can, the lowest is chosen.
    pub(crate) fn rank(&self, workload: &Workload) -> Option<f64> {
        self.schedule.costs().rank(workload)
    }

    /// The same names in the same order for every workload.
    pub(crate) fn terms(&self, workload: &Workload) -> Vec<Term> {
        self.schedule.costs().terms(workload)
    }

    /// Whether the workload is large enough that this variant must reach its floor.
    pub(crate) fn is_large(&self, workload: &Workload) -> bool {
        self.schedule.costs().is_large(workload)
    }

    /// The declared range: every workload that takes at least this long.
    pub(crate) fn shortest_in_range(&self) -> Seconds {
        self.schedule.shortest_in_range()
    }
}
