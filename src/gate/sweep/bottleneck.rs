//! What holds a format's kernel back.

use std::fmt;

use serde::Serialize;

use crate::format::Format;
use crate::gate::{CaseResult, Run};
use crate::op::Workload;

/// A kernel's pace is its bound over its time. One under this share of f16's is not waiting for memory.
pub(crate) const LEAST_STREAMING_PACE: f64 = 0.8;
/// Nor is one under this pace: it has arithmetic that the bound does not count.
const LEAST_MEMORY_PACE: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bottleneck {
    Memory,
    /// The kernel cannot unpack its weights as fast as they come.
    Decoding,
    Compute,
    Launch,
}

impl Bottleneck {
    /// From the measured times of `case` and of the same shape in f16.
    pub(super) fn of(case: &CaseResult, f16: &CaseResult, run: &Run) -> Option<Self> {
        let calibration = run.calibrations.iter().find(|one| one.device.threads == case.threads)?;
        // The time of a call less what any call costs, which weighs more in a smaller format.
        let working_s = |case: &CaseResult| {
            let own = calibration.kernels.iter().find(|own| {
                Some(own.kernel.family) == case.workload().map(Workload::family)
                    && Some(&own.kernel.variant) == case.variant.as_ref()
            });
            let launch_s = own.and_then(|own| own.seconds_per.get("launches")).unwrap_or(&0.0);
            Some(case.measured_s?.get() - launch_s)
        };
        let pace = |case: &CaseResult| Some(case.bound_s?.get() / working_s(case)?);
        let workload = case.workload()?;
        let (cost, roofs) = (workload.cost(), &calibration.roofs);
        let memory = cost.bytes() / roofs.dram_for(workload)?;
        let is_decoded =
            workload.op().has_weights() && !matches!(workload.format(), Format::F32 | Format::Tf32);
        Some(if working_s(case)? < case.measured_s?.get() / 2.0 {
            Self::Launch
        } else if is_decoded && pace(case)? < LEAST_STREAMING_PACE * pace(f16)? {
            Self::Decoding
        } else if cost.flops() / roofs.rate(case.unit?)? > memory || pace(case)? < LEAST_MEMORY_PACE
        {
            Self::Compute
        } else {
            Self::Memory
        })
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Memory => "memory",
            Self::Decoding => "decoding",
            Self::Compute => "compute",
            Self::Launch => "launch",
        })
    }
}
