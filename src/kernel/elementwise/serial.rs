//! The elementwise operators on a CPU's OpenCL: one stream, in pieces.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::gpu::pointwise;
use crate::backend::gpu::layout::LANES;
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::kernel::gpu::call::GpuCall;
use crate::kernel::gpu::serial::streams_long;
use crate::kernel::gpu::{GpuKernel, serial};
use crate::model::{Costs, Term};
use crate::op::{Family, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialElementwise {
    /// The vectors that a block takes.
    pub piece: NonZeroU32,
}

impl Costs for SerialElementwise {
    fn rank(&self, _: &Workload) -> Option<f64> {
        Some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        vec![Term::launch(), Term::streamed("bytes", workload.footprint().get() as f64)]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        streams_long(workload)
    }
}

impl GpuKernel for SerialElementwise {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![elementwise_program(family, self)]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Elementwise(shape) = workload.shape() else { return Err(call.mismatch()) };
        call.dispatch.launch(
            elementwise_program(call.family, self),
            [shape.n.div_ceil(LANES * u64::from(self.piece.get())), 1, 0],
            &[call.inputs[0], call.inputs[1], call.inputs[2], call.output],
            &[shape.n / LANES, shape.n % LANES],
        )
    }
}

fn elementwise_program(family: Family, schedule: &SerialElementwise) -> GpuProgram {
    pointwise(serial::program(family.op.name(), "elementwise/serial.cl", family), family.op)
        .define("PIECE", schedule.piece)
}
