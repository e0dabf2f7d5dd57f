//! The sizes of a CPU's data caches, and what stays in each.

use serde::{Deserialize, Serialize};

use crate::units::Bytes;

/// One thread's part of the two nearest levels, as the system reports them. The third is left out:
/// other cores and other tenants fill it, so its size says little of what one thread can keep there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Caches {
    pub l1_bytes: Bytes,
    pub l2_bytes: Bytes,
}

/// Usual sizes, for a system that reports none.
impl Default for Caches {
    fn default() -> Self {
        Self { l1_bytes: Bytes::new(32 << 10), l2_bytes: Bytes::new(1 << 20) }
    }
}

impl Caches {
    /// The share of a working set that has left the first level when it is read again.
    pub(crate) fn past_l1(self, working_set_bytes: f64) -> f64 {
        evicted_share(working_set_bytes, self.l1_bytes)
    }

    /// The same for the second level.
    pub(crate) fn past_l2(self, working_set_bytes: f64) -> f64 {
        evicted_share(working_set_bytes, self.l2_bytes)
    }
}

/// Other data passes through a cache too, and its sets fill unevenly, so the edge is a ramp: from
/// half of its size to one and a half times.
pub(crate) fn evicted_share(working_set_bytes: f64, cache: Bytes) -> f64 {
    (working_set_bytes / cache.get().max(1) as f64 - 0.5).clamp(0.0, 1.0)
}
