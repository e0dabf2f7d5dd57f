//! `gemm` on a CPU's OpenCL: panels of weights against register tiles. Nothing overlaps.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::serial_prepare::prepare_program;
use crate::backend::gpu::layout::{LANES, row_chunks};
use crate::backend::gpu::machine::count;
use crate::backend::gpu::program::GpuProgram;
use crate::device::Caches;
use crate::error::Result;
use crate::kernel::gpu::call::GpuCall;
use crate::kernel::gpu::{GpuKernel, serial};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Matmul, Shape, Workload};

/// kernels/matmul/serial_gemm.cl explains each of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialGemm {
    pub tile_rows: NonZeroU32,
    pub tile_vectors: NonZeroU32,
    pub block_rows: NonZeroU32,
    pub block_vectors: NonZeroU32,
    pub k_tile: NonZeroU32,
    pub caches: Caches,
}

impl SerialGemm {
    pub(crate) fn blocks(&self, shape: Matmul) -> u64 {
        let across = shape.n.div_ceil(count(self.block_vectors) * LANES);
        shape.batch * shape.m.div_ceil(count(self.block_rows)) * across
    }
}

impl Costs for SerialGemm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Matmul(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let padded = |length: u64, step: u64| length.div_ceil(step) as f64 * step as f64;
        let pairs = shape.batch as f64;
        let rows = pairs * padded(shape.m, count(self.tile_rows));
        let (cols, k) = (padded(shape.n, count(self.tile_vectors) * LANES), padded(shape.k, LANES));
        let passes = pairs * shape.m.div_ceil(count(self.block_rows)) as f64;
        let across = shape.n.div_ceil(count(self.block_vectors) * LANES) as f64;
        // x is first laid out in f32, and a block's rows of that are read once for each block across.
        let prepared_bytes = 4.0 * rows * k;
        let block_bytes = 4.0 * shape.m.min(count(self.block_rows)) as f64 * k;
        vec![
            Term::launch(),
            Term::serial("padded_flops", Basis::FLOP, 2.0 * rows * cols * k),
            Term::serial("weights", Basis::ELEMENT, passes * cols * k),
            Term::serial(
                "weight_bytes",
                Basis::DRAM_BYTE,
                pairs * shape.n as f64 * workload.format().row_code_bytes(shape.k) as f64,
            ),
            Term::serial("activations", Basis::ELEMENT, rows * k),
            Term::serial(
                "prepared_past_l2",
                Basis::L3_BYTE,
                prepared_bytes * self.caches.past_l2(prepared_bytes),
            ),
            Term::serial(
                "reread_past_l2",
                Basis::L2_BYTE,
                prepared_bytes * across * self.caches.past_l2(block_bytes),
            ),
            Term::serial("rows", Basis::LOOP, rows),
            Term::serial("outputs", Basis::ELEMENT, pairs * shape.m as f64 * cols),
            Term::serial("blocks", Basis::MISS, passes * across),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        matches!(workload.shape(), Shape::Matmul(shape) if shape.m >= 128 && shape.n.min(shape.k) >= 512)
    }
}

impl GpuKernel for SerialGemm {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![gemm_program(family, self), prepare_program(family, gemm_layout(self))]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Matmul(shape) = workload.shape() else { return Err(call.mismatch()) };
        let [x, x_scales] = call.prepare(shape, shape.k.div_ceil(LANES), gemm_layout(self))?;
        let chunks = row_chunks(call.family.format, shape.k);
        let y_chunks = row_chunks(call.family.act, shape.n);
        call.dispatch.launch(
            gemm_program(call.family, self),
            [self.blocks(shape), 1, 0],
            &[x, call.inputs[1], x_scales, call.gemm_scales(), call.inputs[2], call.output],
            &[shape.m, shape.n, shape.k, chunks, y_chunks, shape.bias.into()],
        )
    }
}

/// The rows of a tile, and the vectors of a K tile.
fn gemm_layout(schedule: &SerialGemm) -> [u64; 2] {
    [schedule.tile_rows, schedule.k_tile].map(|size| size.get().into())
}

fn gemm_program(family: Family, schedule: &SerialGemm) -> GpuProgram {
    serial::program("gemm", "matmul/serial_gemm.cl", family)
        .define("TILE_ROWS", schedule.tile_rows)
        .define("TILE_VECTORS", schedule.tile_vectors)
        .define("BLOCK_ROWS", schedule.block_rows)
        .define("BLOCK_VECTORS", schedule.block_vectors)
        .define("K_TILE", schedule.k_tile)
}
