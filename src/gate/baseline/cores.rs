//! What the probes read of a runtime's cores at their best. A host changes both figures unasked.

use serde::{Deserialize, Serialize};

use super::accept::least_reading;
use crate::timing::{Observation, Placements};

/// On one die, an empty call varies by less than this factor between runs, whoever shares its cores.
const FAR_FACTOR: f64 = 3.0;

/// The threads of a runtime may be on cores of several kinds, or share cores among themselves, so the
/// issue ratio of one thread does not serve.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BestCores {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue_ratio: Option<f64>,
    /// Of an empty call on several threads. It grows with the distance between their cores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_ns: Option<f64>,
}

impl BestCores {
    /// Tells the starts around which the cores were much further apart than these. On two dies of a
    /// Zen 5 llama.cpp took a fifth longer, though no core was shared and no roof was lower.
    pub(in crate::gate) fn were_nearer_than(self, start: &Observation, now: &Placements) -> bool {
        let around = start.visit.saturating_sub(1)..=start.visit;
        let is_far = |now_s: f64| self.launch_ns.is_some_and(|ns| now_s * 1e9 > FAR_FACTOR * ns);
        around.filter_map(|visit| now.launch_s(visit)).any(is_far)
    }

    pub(super) fn lowered_by(self, other: Self) -> Self {
        Self {
            issue_ratio: least_reading(self.issue_ratio, other.issue_ratio),
            launch_ns: least_reading(self.launch_ns, other.launch_ns),
        }
    }

    pub(super) fn readings(self) -> impl Iterator<Item = f64> {
        self.issue_ratio.into_iter().chain(self.launch_ns)
    }
}
