//! How kernels spread their work over a device, as data, and the cost terms that follow from it.
//!
//! A profile stores each kernel's schedule, so it predicts on any machine and in any build.

pub(crate) mod cpu;
pub(crate) mod gpu;
#[cfg(test)]
pub(crate) mod scripted;

use serde::{Deserialize, Serialize};

use super::Term;
use crate::op::{Family, Shape, Workload};
use crate::units::Seconds;

/// Raise it when a schedule's keys or its terms change so that a stored one no longer reads. A
/// profile of another revision then loses those kernels, and is not refused as damaged. A new key
/// with a default needs none. A key or a term that changes its meaning must take a new name.
pub(super) const REVISION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "device", rename_all = "snake_case")]
pub(crate) enum Schedule {
    Cpu(cpu::CpuSchedule),
    Gpu(gpu::GpuSchedule),
    #[cfg(test)]
    Scripted(scripted::ScriptedSchedule),
}

/// What a schedule says of a workload of its family. [`super::Kernel`] documents each method.
pub(crate) trait Costs {
    fn rank(&self, workload: &Workload) -> Option<f64>;

    fn terms(&self, workload: &Workload) -> Vec<Term>;

    /// At most 4 on a CPU and 12 on a GPU. Each `nudge` above 0 gives the same number of
    /// shapes, every one a little different from what any other nudge gives.
    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape>;

    fn is_large(&self, workload: &Workload) -> bool;
}

impl Schedule {
    pub(super) fn costs(&self) -> &dyn Costs {
        match self {
            Schedule::Cpu(schedule) => schedule,
            Schedule::Gpu(schedule) => schedule.costs(),
            #[cfg(test)]
            Schedule::Scripted(schedule) => schedule,
        }
    }

    pub(super) fn shortest_in_range(&self) -> Seconds {
        match self {
            Schedule::Cpu(_) => cpu::SHORTEST_IN_RANGE,
            Schedule::Gpu(schedule) => schedule.shortest_in_range(),
            #[cfg(test)]
            Schedule::Scripted(_) => cpu::SHORTEST_IN_RANGE,
        }
    }
}
