//! How kernels spread their work over a device, as data, and the cost terms that follow from it.
//!
//! A profile stores each kernel's schedule, so it predicts on any machine and in any build.

pub(crate) mod cpu;
pub(crate) mod gpu;
#[cfg(test)]
pub(crate) mod scripted;

use serde::{Deserialize, Serialize};

use super::Term;
use crate::op::Workload;
use crate::units::Seconds;

/// Raise it when a schedule's keys or its terms change. A profile of another revision then has its
/// costs fitted anew to the times that it holds, and is not refused as damaged.
pub(crate) const REVISION: u32 = 2;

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
