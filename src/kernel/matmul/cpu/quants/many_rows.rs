//! The tile of several rows. A run of weights is decoded once, and stays in registers while the rows
//! of x go by.
//!
//! Each run has its own scales, so the totals pass through the first-level cache in any case. The
//! rows are therefore a loop, and one copy of the code serves any number of them.

use super::super::ahead::{Ahead, Pace};
use super::super::tile::{MOST_VECTORS, lines, vector_lines};
use super::{PARTS, Quants, Tile};
use crate::backend::cpu::isa::Isa;

/// A decoded run of a vector of weights.
#[derive(Clone, Copy)]
struct Decoded<I: Isa> {
    levels: [I::Words; PARTS],
    steps_and_offsets: [[I::Floats; 2]; 2],
}

impl<const FORMAT: usize> Quants<FORMAT> {
    /// # Safety
    /// The pointers cover what [`Tile`] says, for `rows` rows.
    #[inline(never)]
    pub(super) unsafe fn multiply_rows<I: Isa>(isa: I, rows: usize, tile: &Tile) {
        isa.enter_dots(
            #[inline(always)]
            || {
                Ahead::with_pace::<I, 2>(
                    tile.ahead.pace,
                    isa,
                    #[inline(always)]
                    // SAFETY: the caller's contract is the same.
                    |pace| unsafe { Self::sum_runs(isa, pace, rows, *tile) },
                );
            },
        );
    }

    #[inline(always)]
    unsafe fn sum_runs<I: Isa>(isa: I, pace: Pace, rows: usize, mut tile: Tile) {
        // The runs of half a tile's vectors fill half of the registers.
        let held = I::TILE_VECTORS / 2;
        let (run_lines, x_stride) =
            (vector_lines::<I>(1, Self::RUN_BYTES), rows * Self::PIECE_BYTES);
        // SAFETY: the caller's contract is that of `multiply_rows`.
        unsafe {
            tile.start_totals(isa, rows);
            for _ in 0..tile.groups {
                let scales = tile;
                tile.ahead.prefetch::<I, 2>(isa, pace, lines::<I>(Self::SCALE_BYTES));
                tile.advance::<I>(Self::SCALE_BYTES);
                for run in 0..Self::RUNS {
                    for first in (0..I::TILE_VECTORS).step_by(held) {
                        let mut weights = [Decoded::zeros(isa); MOST_VECTORS / 2];
                        for (index, weights) in weights[..held].iter_mut().enumerate() {
                            tile.ahead.prefetch::<I, 2>(isa, pace, run_lines);
                            let codes = tile.weights_at::<I>(first + index, Self::RUN_BYTES);
                            let scales = scales.weights_at::<I>(first + index, Self::SCALE_BYTES);
                            *weights = Self::decode(isa, codes, scales, run);
                        }
                        for row in 0..rows {
                            let x =
                                Self::load_x(isa, tile.x.add(row * Self::PIECE_BYTES), x_stride);
                            for (index, weights) in weights[..held].iter().enumerate() {
                                let at = tile.accumulators_at::<I>(row, first + index);
                                let total = Self::add_run::<I, false>(
                                    isa,
                                    isa.load_f32(at),
                                    &x,
                                    #[inline(always)]
                                    |part| weights.levels[part],
                                    #[inline(always)]
                                    |piece| weights.steps_and_offsets[piece],
                                );
                                isa.store_f32::<false>(at, total);
                            }
                        }
                    }
                    tile.advance::<I>(Self::RUN_BYTES);
                    tile.x = tile.x.add(Self::PIECES * x_stride);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(
        isa: I,
        codes: *const u8,
        scales: *const u8,
        run: usize,
    ) -> Decoded<I> {
        let mut decoded = Decoded::zeros(isa);
        // SAFETY: the caller vouches for a vector's run, and for the scales of its block.
        unsafe {
            for (part, levels) in decoded.levels.iter_mut().enumerate() {
                *levels = Self::four_levels(isa, codes, part);
            }
            for (piece, both) in decoded.steps_and_offsets[..Self::PIECES].iter_mut().enumerate() {
                *both = Self::step_and_offset(isa, scales, run * Self::PIECES + piece);
            }
        }
        decoded
    }
}

impl<I: Isa> Decoded<I> {
    #[inline(always)]
    fn zeros(isa: I) -> Self {
        Self { levels: [isa.splat_word(0); PARTS], steps_and_offsets: [[isa.splat(0.0); 2]; 2] }
    }
}
