//! Descriptions of the probes that measure roofs. Probes share no code with the kernels.

use serde::{Deserialize, Serialize};

use super::Unit;
use crate::units::{Bytes, Flops};

/// A level of the memory system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Level {
    /// A GPU's shared memory.
    Shared,
    L1,
    L2,
    L3,
    Dram,
}

impl Level {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Level::Shared => "shared",
            Level::L1 => "l1",
            Level::L2 => "l2",
            Level::L3 => "l3",
            Level::Dram => "dram",
        }
    }
}

/// A mix of reads and writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    Read,
    /// One read to a write.
    Copy,
    /// Two reads to a write.
    Triad,
}

impl Access {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Access::Read => "read",
            Access::Copy => "copy",
            Access::Triad => "triad",
        }
    }
}

/// The roof that a probe measures, and the work in one call of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Target {
    Bandwidth {
        level: Level,
        access: Access,
        working_set: Bytes,
        moved: Bytes,
    },
    Rate {
        unit: Unit,
        flops: Flops,
    },
    /// The cost of a call that does nothing.
    Launch,
}

impl Target {
    /// The bytes or the FLOPs of one call. A launch counts as one.
    pub(crate) fn work(self) -> f64 {
        match self {
            Target::Bandwidth { moved, .. } => moved.get() as f64,
            Target::Rate { flops, .. } => flops.get() as f64,
            Target::Launch => 1.0,
        }
    }
}

/// One way to measure a roof. The roof is the best of its probes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub target: Target,
    /// Tells apart a backend's probes of one target; only that backend reads it.
    pub variant: u32,
}
