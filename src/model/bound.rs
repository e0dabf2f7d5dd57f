//! The classic roofline: max(FLOPs / peak, bytes / bandwidth).

use std::fmt;

use serde::Serialize;

use crate::op::Cost;
use crate::units::{BytesPerSecond, FlopsPerSecond, Seconds, roofline};

/// The resource that takes the longest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// Moving the bytes.
    Memory,
    /// The arithmetic.
    Compute,
    /// Starting the call.
    Launch,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Limit::Memory => "memory",
            Limit::Compute => "compute",
            Limit::Launch => "launch",
        })
    }
}

/// A cost under one bandwidth and one peak.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Bound {
    pub cost: Cost,
    pub bandwidth: BytesPerSecond,
    pub peak: FlopsPerSecond,
}

impl Bound {
    pub(crate) fn time(self) -> Seconds {
        roofline(self.cost.needed_flops(), self.cost.bytes(), self.peak, self.bandwidth)
    }

    /// The intensity, in FLOPs a byte, at which both take as long.
    pub(crate) fn ridge(self) -> f64 {
        self.peak.get() / self.bandwidth.get()
    }

    pub(crate) fn limit(self, launch: Option<Seconds>) -> Limit {
        if launch.is_some_and(|launch| launch > self.time()) {
            Limit::Launch
        } else if self.cost.needed_flops() / self.peak > self.cost.bytes() / self.bandwidth {
            Limit::Compute
        } else {
            Limit::Memory
        }
    }
}
