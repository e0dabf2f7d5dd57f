//! What the kernels for a CPU's OpenCL share. They run on one compute unit, and a block is one thread.

use super::GpuVariant;
use crate::backend::gpu::program::GpuProgram;
use crate::kernel::SerialSchedule;
use crate::op::{Family, Workload};
use crate::units::Seconds;

/// Under this, the time is mostly that of the runtime's scheduler.
pub(crate) const SHORTEST_IN_RANGE: Seconds = Seconds::new(50e-6);

/// Whether the workload streams for so long that starting it is no excuse for missing the roof.
pub(crate) fn streams_long(workload: &Workload) -> bool {
    workload.footprint().get() >= 6 << 20
}

pub(crate) fn variant(name: &str, schedule: impl Into<SerialSchedule>) -> GpuVariant {
    GpuVariant::new(name, schedule.into())
}

pub(crate) fn program(stem: &str, body: &str, family: Family) -> GpuProgram {
    GpuProgram::for_family(&format!("serial_{stem}"), body, family)
        .define("ACT", family.act)
        .define("WEIGHTS", family.format)
}
