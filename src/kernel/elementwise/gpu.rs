//! The elementwise operators on a GPU: one stream.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::backend::gpu::layout::row_chunks;
use crate::backend::gpu::machine::Machine;
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::kernel::gpu::GpuKernel;
use crate::kernel::gpu::call::GpuCall;
use crate::model::{Costs, Term};
use crate::op::{Elementwise, Family, GELU_COEFFICIENTS, Op, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuElementwise {
    pub machine: Machine,
    pub threads: NonZeroU32,
    /// The chunks of each input that a thread loads.
    pub depth: NonZeroU32,
}

impl Costs for GpuElementwise {
    fn rank(&self, _: &Workload) -> Option<f64> {
        Some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        vec![Term::launch(), Term::streamed("bytes", workload.footprint().get() as f64)]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.machine.is_large(workload)
    }
}

impl GpuKernel for GpuElementwise {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![elementwise_program(family, self)]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Elementwise(shape) = workload.shape() else { return Err(call.mismatch()) };
        let chunks = row_chunks(call.family.format, shape.n);
        let threads = u64::from(self.threads.get());
        call.dispatch.launch(
            elementwise_program(call.family, self),
            [chunks.div_ceil(threads * u64::from(self.depth.get())), threads, 0],
            &[call.inputs[0], call.inputs[1], call.inputs[2], call.output],
            &[chunks],
        )
    }
}
fn elementwise_program(family: Family, schedule: &GpuElementwise) -> GpuProgram {
    pointwise(
        GpuProgram::for_family(family.op.name(), "elementwise/elementwise.cu", family),
        family.op,
    )
    .define("THREADS", schedule.threads)
    .define("DEPTH", schedule.depth)
}

/// With the choices of kernels/elementwise/pointwise.h.
pub(super) fn pointwise(program: GpuProgram, op: Op) -> GpuProgram {
    let (function, [linear, cubic]) = (Elementwise::of(op, 1).function, GELU_COEFFICIENTS);
    (program.define("FUNCTION", op.name().to_uppercase()))
        .define("INPUTS", function.inputs())
        .define("GELU_LINEAR", format!("{linear:e}f"))
        .define("GELU_CUBIC", format!("{cubic:e}f"))
}
