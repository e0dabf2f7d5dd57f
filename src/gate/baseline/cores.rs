//! What the probes read of a runtime's cores at their best. A host changes both figures unasked.

use serde::{Deserialize, Serialize};

use super::accept::least_reading;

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
