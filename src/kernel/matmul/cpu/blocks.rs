//! Tiles over weights with a scale for each block. A block is summed from nothing, scaled, and added
//! to the totals.
//!
//! The unsafe functions have the contract of [`tile::multiply`](super::tile::multiply).
#![expect(clippy::needless_range_loop, reason = "the indices are those of registers")]

use std::hint::black_box;

use super::activations::BlockTrailer;
use super::ahead::Pace;
use super::scales::BlockScale;
use super::tile::{Accumulators, MOST_VECTORS, Tile, group_steps};
use super::weights::Weights;
use crate::backend::cpu::isa::Isa;

/// The blocks after which the halves of a lone tile take turns. The first half then stays behind
/// the prefetches, which go at the pace of both.
const LONE_TURN_BLOCKS: usize = 4;

#[inline(always)]
pub(super) unsafe fn sum_for_one_row<I: Isa, W: Weights, S: BlockScale>(
    isa: I,
    pace: Pace,
    mut tile: Tile,
) {
    // A long block's steps stay a loop. Unrolled, their prefetches are gathered into one burst.
    let (steps, codes) = (group_steps::<W, S>(), S::BLOCK_ELEMENTS);
    let steps = if steps > 2 { black_box(steps) } else { steps };
    let x_bytes = if W::INTEGER { codes + size_of::<BlockTrailer>() } else { 4 * codes };
    // SAFETY: the caller's contract is the same.
    unsafe {
        tile.start_totals(isa, 1);
        for _ in 0..tile.groups {
            let mut accumulators = Accumulators::<I, W, 1>::new(isa, tile.x.add(codes), x_bytes);
            for step in 0..steps {
                let x = tile.x.add(4 * step * W::PARTS);
                accumulators.add_step(&mut tile, pace, |_| x);
            }
            tile.prefetch::<I, 1>(isa, pace, S::BYTES);
            for vector in 0..I::TILE_VECTORS {
                let scales = S::load(isa, tile.weights_at::<I>(vector, S::BYTES));
                let (at, mut sum) =
                    (tile.accumulators_at::<I>(0, vector), accumulators.floats(0, vector));
                if W::INTEGER {
                    sum = isa.mul(sum, scale_of_x(isa, tile.x.add(codes)));
                }
                isa.store_f32::<false>(at, isa.mul_add(sum, scales, isa.load_f32(at)));
            }
            tile.advance::<I>(S::BYTES);
            tile.x = tile.x.add(x_bytes);
        }
    }
}

/// For integer weights. It takes half of the tile's vectors at a time, so that their totals fit in
/// registers beside the accumulators. Storing every block's totals takes a seventh of the speed.
#[inline(always)]
pub(super) unsafe fn sum_for_rows<I: Isa, W: Weights, S: BlockScale, const ROWS: usize>(
    isa: I,
    pace: Pace,
    mut tile: Tile,
) {
    let turn = if tile.ahead.is_alone { LONE_TURN_BLOCKS } else { tile.groups };
    // SAFETY: the caller's contract is the same.
    unsafe {
        tile.start_totals(isa, ROWS);
        for done in (0..tile.groups).step_by(turn) {
            let (w, x, blocks) = (tile.w, tile.x, turn.min(tile.groups - done));
            // One copy of the code serves both halves.
            for half in 0..black_box(2) {
                (tile.w, tile.x) = (w, x);
                sum_half::<I, W, S, ROWS>(isa, pace, &mut tile, half, blocks);
            }
        }
    }
}

/// Each half makes half of the tile's prefetches.
#[inline(always)]
unsafe fn sum_half<I: Isa, W: Weights, S: BlockScale, const ROWS: usize>(
    isa: I,
    pace: Pace,
    tile: &mut Tile,
    half: usize,
    blocks: usize,
) {
    let (vectors, codes) = (I::TILE_VECTORS / 2, S::BLOCK_ELEMENTS);
    let (first, x_bytes) = (half * vectors, codes + size_of::<BlockTrailer>());
    let pairs_of_steps = black_box(group_steps::<W, S>() / 2);
    let mut totals = [[isa.splat(0.0); MOST_VECTORS / 2]; ROWS];
    // SAFETY: the caller's contract is the same.
    unsafe {
        for row in 0..ROWS {
            for vector in 0..vectors {
                totals[row][vector] = isa.load_f32(tile.accumulators_at::<I>(row, first + vector));
            }
        }
        for _ in 0..blocks {
            let mut accumulators = Accumulators::<I, W, ROWS>::new(isa, tile.x.add(codes), x_bytes);
            for pair in 0..pairs_of_steps {
                tile.prefetch::<I, ROWS>(isa, pace, 4 * W::STEP_WORDS);
                for step in 0..2 {
                    let x = tile.x.add(4 * (2 * pair + step) * W::PARTS);
                    accumulators.add_vectors(tile, (first, vectors), |row| x.add(row * x_bytes));
                }
            }
            if half == 0 {
                tile.prefetch::<I, ROWS>(isa, pace, S::BYTES);
            }
            for vector in 0..vectors {
                let scales = S::load(isa, tile.weights_at::<I>(first + vector, S::BYTES));
                for row in 0..ROWS {
                    let scale = scale_of_x(isa, tile.x.add(row * x_bytes + codes));
                    let sum = isa.mul(accumulators.floats(row, vector), scale);
                    totals[row][vector] = isa.mul_add(sum, scales, totals[row][vector]);
                }
            }
            tile.advance::<I>(S::BYTES);
            tile.x = tile.x.add(ROWS * x_bytes);
        }
        for row in 0..ROWS {
            for vector in 0..vectors {
                let at = tile.accumulators_at::<I>(row, first + vector);
                isa.store_f32::<false>(at, totals[row][vector]);
            }
        }
    }
}

#[inline(always)]
unsafe fn scale_of_x<I: Isa>(isa: I, trailer: *const u8) -> I::Floats {
    // SAFETY: the caller vouches for the trailer.
    isa.splat(unsafe { (*trailer.cast::<BlockTrailer>()).scale })
}
