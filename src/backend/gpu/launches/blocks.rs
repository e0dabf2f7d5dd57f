//! The launches for weights that have block scales, or must be decoded to floats.

use super::{Call, F32_BYTES, TEAM_SHARED_BYTES, gemv_program};
use crate::backend::gpu::plan::{Content, Parameter, Plan, index};
use crate::backend::gpu::program::Program;
use crate::device::schedule::gpu::{CHUNK_BYTES, GemvSchedule, Plane, padded_cols, row_chunks};
use crate::error::Result;
use crate::format::{Format, Operand};
use crate::op::{Family, Matmul, Op};

const QUANTISE_THREADS: u64 = 128;

/// Whether its GEMV is kernels/gemv_blocks.cu.
pub(super) fn is_decoded(format: Format) -> bool {
    !format.has_row_scale() && format != format.default_act()
}

/// Whether kernels/quantise_blocks.cu runs before its products.
pub(super) fn quantises_blocks(format: Format) -> bool {
    format.has_integer_codes() && !format.has_row_scale()
}

/// The planes of the weights beside their codes. Null where the format has none.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    pub scales: Parameter,
    pub tails: Parameter,
}

impl Planes {
    pub(super) const NONE: Self = Self { scales: Parameter::Null, tails: Parameter::Null };

    pub(super) fn of(weights: &Operand, op: Op, plan: &mut Plan) -> Self {
        let mut region = |plane: Plane| match plane.padded_row_bytes(weights.format, weights.cols) {
            0 => Parameter::Null,
            bytes => {
                // A GEMM copies its scales in chunks. A GEMV would only read the padding.
                let pitch = bytes.next_multiple_of(if op == Op::Gemm { CHUNK_BYTES } else { 1 });
                plan.region(
                    Content::Plane(weights.format, plane),
                    pitch.saturating_mul(weights.rows),
                )
            }
        };
        Self { scales: region(Plane::Scales), tails: region(Plane::Tails) }
    }
}

impl Call {
    /// The weights' scales as a GEMM takes them: those of their blocks, or else of their rows.
    pub(super) fn gemm_scales(&self) -> Parameter {
        if self.family.format.has_row_scale() { self.weight_scales } else { self.planes[1].scales }
    }

    /// The int8 codes of x, and a scale for each of the weights' blocks.
    pub(super) fn quantised_blocks(&mut self, shape: Matmul) -> Result<[Parameter; 2]> {
        let Family { format, act, .. } = self.family;
        let (rows, cols) = (shape.batch * shape.m, padded_cols(format, shape.k));
        let runs = cols / format.block_elements() as u64;
        let pitch = runs.next_multiple_of(CHUNK_BYTES / F32_BYTES);
        let threads = u64::from(index(rows.saturating_mul(pitch))?);
        let codes = self.plan.region(Content::Scratch, rows * cols);
        let scales = self.plan.region(Content::Scratch, threads * F32_BYTES);
        self.plan.launch(
            quantise_program(self.family),
            [threads.div_ceil(QUANTISE_THREADS), QUANTISE_THREADS, 0],
            &[self.inputs[0], codes, scales],
            &[rows, row_chunks(act, shape.k), runs, pitch],
        )?;
        Ok([codes, scales])
    }

    pub(super) fn decoded_gemv(
        &mut self,
        schedule: &GemvSchedule,
        shape: Matmul,
        [x, x_scales]: [Parameter; 2],
    ) -> Result<()> {
        let grid = schedule.grid(shape, self.family.format);
        let Planes { scales, tails } = self.planes[1];
        self.plan.launch(
            gemv_program(self.family, schedule),
            [grid.blocks, schedule.threads.get().into(), TEAM_SHARED_BYTES],
            &[x, x_scales, self.inputs[1], scales, tails, self.weight_scales, self.output],
            &[shape.n, grid.chunks, row_chunks(self.family.act, shape.k), grid.team.ilog2().into()],
        )
    }
}

pub(super) fn quantise_program(family: Family) -> Program {
    Program::for_family("quantise", "quantise_blocks.cu", family)
        .define("THREADS", QUANTISE_THREADS)
}
