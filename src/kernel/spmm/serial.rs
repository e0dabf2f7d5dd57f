//! `spmm` on a CPU's OpenCL: the CPU's own method on one thread, and the cost of a launch.

use serde::{Deserialize, Serialize};

use super::cpu_costs::CpuSpmm;
use super::runs::RunLayout;
use crate::backend::gpu::dispatch::index;
use crate::backend::gpu::layout::{CHUNK_BYTES, LANES, row_chunks};
use crate::backend::gpu::program::GpuProgram;
use crate::backend::gpu::sparse::SparseIndices;
use crate::error::Result;
use crate::format::Tensor;
use crate::kernel::gpu::call::GpuCall;
use crate::kernel::gpu::{GpuKernel, serial};
use crate::model::{Costs, Term};
use crate::op::{Family, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialSpmm {
    pub tiles: CpuSpmm,
    /// The sets of accumulators in registers.
    pub sets: u32,
}

impl Costs for SerialSpmm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        self.tiles.rank(workload)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Spmm(shape) = workload.shape() else { return Vec::new() };
        let pitch = row_chunks(workload.act(), shape.n).saturating_mul(CHUNK_BYTES);
        self.tiles.terms_at(&shape, pitch)
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.tiles.is_large(workload)
    }
}

impl GpuKernel for SerialSpmm {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![spmm_program(family, self)]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Spmm(shape) = workload.shape() else { return Err(call.mismatch()) };
        let layout = RunLayout::new(&self.tiles, shape, 1);
        let [_, columns, runs, most] = layout.bounds().map(|words| words as u64);
        index(most)?;
        let indices = call.dispatch.indices(layout);
        let (passes, chunks) = (layout.passes as u64, row_chunks(call.family.act, shape.n));
        let tiles = shape.n.div_ceil(self.tiles.tile_cols.get().into());
        call.dispatch.launch(
            spmm_program(call.family, self),
            [passes.saturating_mul(tiles), 1, 0],
            &[call.inputs[0], call.inputs[1], indices, call.output],
            &[shape.m, shape.n, shape.k, chunks, passes, layout.blocks as u64, columns, runs],
        )
    }
}

fn spmm_program(family: Family, schedule: &SerialSpmm) -> GpuProgram {
    serial::program("spmm", "spmm/serial.cl", family)
        .define("TILE_VECTORS", u64::from(schedule.tiles.tile_cols.get()) / LANES)
        .define("BLOCK_DEPTH", schedule.tiles.block_depth)
        .define("PASS_ROWS", schedule.tiles.pass_rows)
        .define("SETS", schedule.sets)
}

impl SparseIndices for RunLayout {
    fn bytes(&self) -> u64 {
        (self.bounds()[3] as u64).saturating_mul(size_of::<u32>() as u64)
    }

    fn words(&self) -> Vec<u32> {
        self.indices()
    }

    fn ordered(&self, values: &Tensor) -> Result<Tensor> {
        let mut codes = vec![0; values.row_bytes()];
        self.place_values(values, &mut codes);
        Tensor::from_codes(values.format(), 1, values.cols(), codes)
    }
}
