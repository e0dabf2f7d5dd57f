//! `gemv` on a CPU's OpenCL: a few long streams of weights.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::gemv::is_decoded;
use super::serial_prepare::prepare_program;
use crate::backend::gpu::dispatch::Parameter;
use crate::backend::gpu::layout::{LANES, padded_cols, row_chunks};
use crate::backend::gpu::machine::count;
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::kernel::gpu::call::{GpuCall, Planes};
use crate::kernel::gpu::serial::streams_long;
use crate::kernel::gpu::{GpuKernel, serial};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Matmul, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialGemv {
    pub streams: NonZeroU32,
    /// The rows of each stream that a block takes.
    pub rows: NonZeroU32,
}

impl SerialGemv {
    /// The rows of one stream.
    pub(crate) fn run(&self, shape: Matmul) -> u64 {
        shape.n.div_ceil(count(self.streams))
    }
}

impl Costs for SerialGemv {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Matmul(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let row_bytes =
            workload.format().row_code_bytes(padded_cols(workload.format(), shape.k)) as f64;
        let rows = self.run(shape) as f64 * count(self.streams) as f64;
        vec![
            Term::launch(),
            Term::serial("activations", Basis::ELEMENT, shape.k as f64),
            Term::streamed("bytes", shape.n as f64 * row_bytes),
            Term::compute("vectors", Basis::STEP, rows * shape.k.div_ceil(LANES) as f64),
            Term::compute("rows", Basis::LOOP, rows),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        matches!(workload.shape(), Shape::Matmul(shape) if shape.k >= 1024)
            && streams_long(workload)
    }
}

/// GEMV reads int2 in steps of this many vectors, and so may read that far into x.
const GEMV_STEP: u64 = 8;

/// With tiles of one row, any K tile gives the same layout.
const GEMV_LAYOUT: [u64; 2] = [1, 1024];

impl GpuKernel for SerialGemv {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![gemv_program(family, self), prepare_program(family, GEMV_LAYOUT)]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Matmul(shape) = workload.shape() else { return Err(call.mismatch()) };
        let vectors = shape.k.div_ceil(LANES).next_multiple_of(GEMV_STEP);
        let [x, x_scale] = call.prepare(shape, vectors, GEMV_LAYOUT)?;
        let run = self.run(shape);
        let (w, Planes { scales, tails }) = (call.inputs[1], call.planes[1]);
        let pointers: &[Parameter] = match is_decoded(call.family.format) {
            true => &[x, w, scales, tails, call.weight_scales, call.output],
            false => &[x, x_scale, w, call.weight_scales, call.output],
        };
        call.dispatch.launch(
            gemv_program(call.family, self),
            [run.div_ceil(self.rows.get().into()), 1, 0],
            pointers,
            &[shape.n, shape.k, row_chunks(call.family.format, shape.k), run],
        )
    }
}

fn gemv_program(family: Family, schedule: &SerialGemv) -> GpuProgram {
    let body = if is_decoded(family.format) {
        "matmul/serial_gemv_blocks.cl"
    } else {
        "matmul/serial_gemv.cl"
    };
    serial::program("gemv", body, family)
        .define("STREAMS", schedule.streams)
        .define("ROWS", schedule.rows)
}
