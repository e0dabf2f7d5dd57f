//! The tile of one row. A run of x stays in registers while the vectors of weights go by.

use super::super::ahead::{Ahead, Pace};
use super::{Quants, Run, Tile};
use crate::backend::cpu::isa::Isa;

impl<const FORMAT: usize> Quants<FORMAT> {
    /// # Safety
    /// The pointers cover what [`Tile`] says, for one row.
    pub(super) unsafe fn multiply_row<I: Isa>(isa: I, tile: &Tile) {
        isa.enter_dots(
            #[inline(always)]
            || {
                Ahead::with_pace::<I, 1>(
                    tile.ahead.pace,
                    isa,
                    #[inline(always)]
                    // SAFETY: the caller's contract is the same.
                    |pace| unsafe { Self::sum_blocks(isa, pace, *tile) },
                );
            },
        );
    }

    /// The totals stay in the first-level cache, which leaves the registers to x.
    #[inline(always)]
    unsafe fn sum_blocks<I: Isa>(isa: I, pace: Pace, mut tile: Tile) {
        // SAFETY: the caller's contract is that of `multiply_row`.
        unsafe {
            tile.start_totals(isa, 1);
            for _ in 0..tile.groups {
                let scales = tile;
                tile.prefetch_vectors(isa, pace, 0..I::TILE_VECTORS, Self::SCALE_BYTES);
                tile.advance::<I>(Self::SCALE_BYTES);
                for run in 0..Self::RUNS {
                    let x = Self::load_x(isa, tile.x, Self::PIECE_BYTES);
                    if const { I::SPLITS_WEIGHTS } {
                        // Each stream has loads of its own. One that walks them all has a steady stride,
                        // and the processor fetches further streams for it, at half of Zen 5's bandwidth.
                        const { assert!(!I::SPLITS_WEIGHTS || I::TILE_VECTORS == 4) };
                        Self::add_vector(isa, pace, (&mut tile, &scales), &x, run, 0);
                        Self::add_vector(isa, pace, (&mut tile, &scales), &x, run, 1);
                        Self::add_vector(isa, pace, (&mut tile, &scales), &x, run, 2);
                        Self::add_vector(isa, pace, (&mut tile, &scales), &x, run, 3);
                    } else {
                        for vector in 0..tile.vectors {
                            Self::add_vector(isa, pace, (&mut tile, &scales), &x, run, vector);
                        }
                        // The stride of the prefetches is set for as many as a whole panel makes.
                        for _ in tile.vectors..I::TILE_VECTORS {
                            tile.prefetch_vectors(isa, pace, 0..1, Self::RUN_BYTES);
                        }
                    }
                    tile.advance::<I>(Self::RUN_BYTES);
                    tile.x = tile.x.add(Self::PIECES * Self::PIECE_BYTES);
                }
            }
        }
    }

    /// Adds a run of this vector to its total, if the panel has the vector.
    #[inline(always)]
    unsafe fn add_vector<I: Isa>(
        isa: I,
        pace: Pace,
        (tile, scales): (&mut Tile, &Tile),
        x: &Run<I>,
        run: usize,
        vector: usize,
    ) {
        if vector >= tile.vectors {
            return;
        }
        tile.prefetch_vectors(isa, pace, vector..vector + 1, Self::RUN_BYTES);
        let at = tile.accumulators_at::<I>(0, vector);
        let codes = tile.unchecked_weights_at::<I>(vector, Self::RUN_BYTES);
        let scales = scales.unchecked_weights_at::<I>(vector, Self::SCALE_BYTES);
        // SAFETY: the caller's contract is that of `multiply_row`.
        unsafe {
            let total = Self::add_run::<I, true>(
                isa,
                isa.load_f32(at),
                x,
                #[inline(always)]
                |part| Self::four_levels(isa, codes, part),
                #[inline(always)]
                |piece| Self::step_and_offset(isa, scales, run * Self::PIECES + piece),
            );
            isa.store_f32::<false>(at, total);
        }
    }
}
