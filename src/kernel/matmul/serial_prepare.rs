//! Widens x, and lays it out for the products on a CPU's OpenCL.

use super::gemv::is_decoded;
use crate::backend::gpu::dispatch::{Content, Parameter};
use crate::backend::gpu::layout::{LANES, row_chunks};
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::kernel::gpu::call::{F32_BYTES, GpuCall};
use crate::kernel::gpu::serial;
use crate::op::{Family, Matmul};

impl GpuCall {
    /// x in f32, with `vectors` in each row, and its row scales.
    pub(super) fn prepare(
        &mut self,
        shape: Matmul,
        vectors: u64,
        layout: [u64; 2],
    ) -> Result<[Parameter; 2]> {
        let tiles = shape.m.div_ceil(layout[0]);
        let rows = shape.batch * tiles * layout[0];
        let bytes = rows.saturating_mul(vectors * LANES * F32_BYTES);
        let prepared = self.dispatch.region(Content::Scratch, bytes);
        let scales = self.dispatch.region(Content::Scratch, rows * F32_BYTES);
        self.dispatch.launch(
            prepare_program(self.family, layout),
            [rows, 1, 0],
            &[self.inputs[0], prepared, scales],
            &[shape.m, shape.k, row_chunks(self.family.act, shape.k), vectors, tiles],
        )?;
        Ok([prepared, scales])
    }
}

pub(super) fn prepare_program(family: Family, [tile_rows, k_tile]: [u64; 2]) -> GpuProgram {
    // Decoded weights all take x as it is, so one program serves them.
    let format = if is_decoded(family.format) { family.act } else { family.format };
    let family = Family { format, ..family };
    serial::program("prepare", "matmul/serial_prepare.cl", family)
        .define("TILE_ROWS", tile_rows)
        .define("K_TILE", k_tile)
}
