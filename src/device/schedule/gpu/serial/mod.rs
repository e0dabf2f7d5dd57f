//! Schedules of the kernels for a CPU's OpenCL, in kernels/serial/. They run on one compute unit.

mod attention;
mod depthwise;
mod elementwise;
mod gemm;
mod gemv;
mod rows;
mod spmm;

pub(crate) use attention::SerialAttention;
pub(crate) use depthwise::SerialDepthwise;
pub(crate) use elementwise::SerialElementwise;
pub(crate) use gemm::SerialGemm;
pub(crate) use gemv::SerialGemv;
pub(crate) use rows::SerialRows;
use serde::{Deserialize, Serialize};
pub(crate) use spmm::SerialSpmm;

use crate::device::schedule::Costs;
use crate::op::Workload;
use crate::units::Seconds;

/// The elements of a vector.
pub(crate) const LANES: u64 = 16;
/// Under this, the time is mostly that of the runtime's scheduler.
pub(crate) const SHORTEST_IN_RANGE: Seconds = Seconds::new(50e-6);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kernel", rename_all = "snake_case")]
pub(crate) enum SerialSchedule {
    Gemv(SerialGemv),
    Gemm(SerialGemm),
    Elementwise(SerialElementwise),
    Rows(SerialRows),
    Spmm(SerialSpmm),
    Attention(SerialAttention),
    Depthwise(SerialDepthwise),
}

impl SerialSchedule {
    pub(super) fn costs(&self) -> &dyn Costs {
        match self {
            Self::Gemv(schedule) => schedule,
            Self::Gemm(schedule) => schedule,
            Self::Elementwise(schedule) => schedule,
            Self::Rows(schedule) => schedule,
            Self::Spmm(schedule) => schedule,
            Self::Attention(schedule) => schedule,
            Self::Depthwise(schedule) => schedule,
        }
    }
}

/// Whether the workload streams for so long that starting it is no excuse for missing the roof.
fn streams_long(workload: &Workload) -> bool {
    workload.footprint().get() >= 6 << 20
}
