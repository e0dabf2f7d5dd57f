//! Each format as a kind of code and a kind of scale. Only a tile's loop is compiled for each.
//!
//! A *group* is a block of a format that has blocks, and a step of one that has none. A panel holds
//! group after group: the steps of all its vectors, and then their scales.

use super::quants::{self, Quants, RUN_ELEMENTS};
use super::scales::{BlockScale, E4m3Scale, E8m0Scale, F16Scale, F32Scale, Unscaled};
use super::small_floats::{Fp4, Fp6, Fp8, Nf4};
use super::tile::{self, Tile};
use super::weights::{Filters, Int2, Int4, Int8, Weights};
use crate::backend::cpu::isa::Isa;
use crate::format::Format;
use crate::kernel::cpu::element::{Bf16, F16, F32};
use crate::kernel::matmul::cpu_costs::MatmulPath;

/// Whether a format has tiles of more than one row.
const GEMM: bool = true;
const GEMV: bool = false;

/// What a product needs to know of its weights' format.
pub(super) struct Decoder<I> {
    pub group_elements: usize,
    /// Of one row: its codes, and those with its scale.
    pub code_bytes: usize,
    pub group_bytes: usize,
    /// The steps in a group, and the lines that a tile reads for one of them and for the scales.
    pub steps: usize,
    pub step_lines: usize,
    pub scale_lines: usize,
    /// Whether a word of codes feeds more than one multiply-add or dot product.
    pub is_narrow: bool,
    pub tile_rows: usize,
    /// Whether a tile's rows are a loop, and not each in registers of its own.
    pub loops_over_rows: bool,
    pub bias: i32,
    pub unit: f32,
    /// See [`tile::multiply`].
    pub multiply: unsafe fn(I, usize, &Tile),
    /// Brings the codes of a block from the format's order into that of [`Weights::place`].
    reorder: Option<fn(&mut [u8])>,
    place_row: fn(&[u8], usize, usize, &mut [u8]),
}

impl<I: Isa> Decoder<I> {
    pub fn of(format: Format) -> Self {
        match format {
            Format::F32 | Format::Tf32 => Self::new::<F32, Unscaled, GEMM>(),
            Format::F16 => Self::new::<F16, Unscaled, GEMM>(),
            Format::Bf16 => Self::new::<Bf16, Unscaled, GEMM>(),
            Format::Fp8E4m3 => Self::new::<Fp8<4>, Unscaled, GEMV>(),
            Format::Fp8E5m2 => Self::new::<Fp8<5>, Unscaled, GEMV>(),
            Format::Int8 => Self::new::<Int8, Unscaled, GEMM>(),
            Format::Int4 => Self::new::<Int4, Unscaled, GEMM>(),
            Format::Int2 => Self::new::<Int2, Unscaled, GEMV>(),
            Format::Q8_0 => Self::new::<Int8, F16Scale, GEMM>(),
            Format::Q4_0 => Self::new::<Int4, F16Scale, GEMM>().reordered(|codes| {
                join_halves(codes);
                codes.iter_mut().for_each(|offset_by_8| *offset_by_8 ^= 0x88);
            }),
            Format::Nf4 => Self::new::<Nf4, F32Scale, GEMV>()
                .reordered(|codes| codes.iter_mut().for_each(|pair| *pair = pair.rotate_left(4))),
            Format::Mxfp8E4m3 => Self::new::<Fp8<4>, E8m0Scale, GEMV>(),
            Format::Mxfp8E5m2 => Self::new::<Fp8<5>, E8m0Scale, GEMV>(),
            Format::Mxfp6E3m2 => Self::new::<Fp6<3>, E8m0Scale, GEMV>(),
            Format::Mxfp6E2m3 => Self::new::<Fp6<2>, E8m0Scale, GEMV>(),
            Format::Mxfp4 => Self::new::<Fp4, E8m0Scale, GEMV>().reordered(join_halves),
            Format::Mxint8 => Self { unit: 1.0 / 64.0, ..Self::new::<Int8, E8m0Scale, GEMV>() },
            Format::Nvfp4 => Self::new::<Fp4, E4m3Scale, GEMV>().reordered(join_halves),
            Format::Q4_1 => Self::quant::<{ Format::Q4_1 as usize }>(),
            Format::Q5_0 => Self::quant::<{ Format::Q5_0 as usize }>(),
            Format::Q5_1 => Self::quant::<{ Format::Q5_1 as usize }>(),
            Format::Q2K => Self::quant::<{ Format::Q2K as usize }>(),
            Format::Q3K => Self::quant::<{ Format::Q3K as usize }>(),
            Format::Q4K => Self::quant::<{ Format::Q4K as usize }>(),
            Format::Q5K => Self::quant::<{ Format::Q5K as usize }>(),
            Format::Q6K => Self::quant::<{ Format::Q6K as usize }>(),
            Format::Iq4Nl => Self::quant::<{ Format::Iq4Nl as usize }>(),
            Format::Iq4Xs => Self::quant::<{ Format::Iq4Xs as usize }>(),
        }
    }

    pub fn indirect() -> Self {
        Self::new::<Filters, Unscaled, GEMM>()
    }

    fn new<W: Weights, S: BlockScale, const MANY_ROWS: bool>() -> Self {
        let steps = tile::group_steps::<W, S>();
        Self {
            group_elements: steps * W::STEP_ELEMENTS,
            code_bytes: steps * 4 * W::STEP_WORDS,
            group_bytes: steps * 4 * W::STEP_WORDS + S::BYTES,
            steps,
            step_lines: tile::lines::<I>(4 * W::STEP_WORDS),
            scale_lines: tile::lines::<I>(S::BYTES),
            is_narrow: W::PARTS > W::STEP_WORDS,
            tile_rows: tile::most_rows::<I, W, MANY_ROWS>(),
            loops_over_rows: false,
            bias: W::bias::<I>(),
            unit: W::UNIT * S::UNIT,
            multiply: tile::multiply::<I, W, S, MANY_ROWS>,
            reorder: None,
            place_row: place_row::<I, W, S>,
        }
    }

    /// Here a step is a run of one vector.
    fn quant<const FORMAT: usize>() -> Self {
        let (runs, run_bytes) = (Quants::<FORMAT>::RUNS, Quants::<FORMAT>::RUN_BYTES);
        Self {
            group_elements: runs * RUN_ELEMENTS,
            code_bytes: runs * run_bytes,
            group_bytes: runs * run_bytes + Quants::<FORMAT>::SCALE_BYTES,
            steps: runs * I::TILE_VECTORS,
            step_lines: tile::vector_lines::<I>(1, run_bytes),
            scale_lines: tile::lines::<I>(Quants::<FORMAT>::SCALE_BYTES),
            is_narrow: true,
            tile_rows: quants::tile_rows::<I>(),
            loops_over_rows: true,
            bias: Quants::<FORMAT>::bias::<I>(),
            unit: 1.0,
            multiply: Quants::<FORMAT>::multiply::<I>,
            reorder: None,
            place_row: Quants::<FORMAT>::place_row::<I>,
        }
    }

    /// With the tile that suits this path.
    pub fn on(self, path: MatmulPath) -> Self {
        match self.loops_over_rows && self.tile_rows > 1 && path == MatmulPath::Blocked {
            true => Self { tile_rows: quants::BLOCKED_TILE_ROWS, ..self },
            false => self,
        }
    }

    fn reordered(self, reorder: fn(&mut [u8])) -> Self {
        Self { reorder: Some(reorder), ..self }
    }

    /// Makes whole groups, as the format stores them, column `col` of a panel of so many vectors.
    /// It may leave `row` in another order.
    pub fn lay_out_row(&self, row: &mut [u8], col: usize, vectors: usize, panel: &mut [u8]) {
        if let Some(reorder) = self.reorder {
            let scale_bytes = self.group_bytes - self.code_bytes;
            row.chunks_mut(self.group_bytes).for_each(|block| reorder(&mut block[scale_bytes..]));
        }
        (self.place_row)(row, col, vectors, panel);
    }
}

fn place_row<I: Isa, W: Weights, S: BlockScale>(
    row: &[u8],
    col: usize,
    vectors: usize,
    panel: &mut [u8],
) {
    let (steps, step_bytes) = (tile::group_steps::<W, S>(), 4 * W::STEP_WORDS);
    let (group_bytes, cols) = (steps * step_bytes + S::BYTES, vectors * I::LANES);
    let (first_col, lane) = (col - col % I::LANES, col % I::LANES);
    for (from, to) in row.chunks_exact(group_bytes).zip(panel.chunks_mut(cols * group_bytes)) {
        let (scale, codes) = from.split_at(S::BYTES);
        for (step, words) in codes.as_chunks().0.chunks_exact(W::STEP_WORDS).enumerate() {
            W::place::<I>(words, lane, &mut to[(step * cols + first_col) * step_bytes..]);
        }
        to[cols * codes.len() + col * S::BYTES..][..S::BYTES].copy_from_slice(scale);
    }
}

/// From low nibbles that hold the first half of a block and high ones that hold the second.
fn join_halves(codes: &mut [u8]) {
    let stored = &mut [0; 16][..codes.len()];
    stored.copy_from_slice(codes);
    let (first, second) = codes.split_at_mut(stored.len() / 2);
    for ((first, second), [even, odd]) in first.iter_mut().zip(second).zip(stored.as_chunks().0) {
        (*first, *second) = (even & 0xf | odd << 4, even >> 4 | odd & 0xf0);
    }
}
