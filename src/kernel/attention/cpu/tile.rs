//! The micro-kernel of both products: a few rows in f32, broadcast, against vectors of the cache.
#![expect(clippy::needless_range_loop, reason = "the indices are those of registers")]

use super::cache::Cached;
use crate::backend::cpu::isa::{Isa, LINE_BYTES};

/// No instruction set has a wider tile, or a taller one.
const MOST_VECTORS: usize = 4;
pub(super) const MOST_ROWS: usize = 6;

/// How far ahead each plane is prefetched. Much less does not outlast the softmax between the
/// products. Much more hinders the processor's own prefetching of planes of half a line a step.
#[inline]
const fn lead_bytes<I: Isa>() -> usize {
    if 4 * I::LANES == LINE_BYTES { 2560 } else { 1024 }
}

/// A pointer, and the bytes from one of its rows or steps to the next.
pub(super) type Strided<P> = (P, usize);

/// One call's operands.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub rows: usize,
    /// A narrow tile has half the vectors.
    pub is_wide: bool,
    pub steps: usize,
    /// Rows that have an f32 for each step.
    pub x: Strided<*const u8>,
    /// In the first plane: the codes of each step, and the scales of the first.
    pub codes: Strided<*const u8>,
    pub scales: *const u8,
    pub plane_bytes: usize,
    /// Rows of the tile's width in f32.
    pub accumulators: Strided<*mut u8>,
    pub earlier: Earlier,
}

/// What becomes of the accumulators that are there already.
#[derive(Clone, Copy)]
pub(super) enum Earlier {
    Replaced,
    Kept,
    /// Each row's are multiplied by a vector. These lie as far apart as the rows of accumulators.
    Scaled(*const u8),
}

/// # Safety
/// The pointers cover what [`Tile`] says, and it has at most `FLOAT_TILE_ROWS` rows.
pub(super) unsafe fn multiply<I: Isa, C: Cached>(isa: I, tile: &Tile) {
    // SAFETY: the caller's contract is the same.
    unsafe {
        match tile.rows {
            1 => of_rows::<I, C, 1>(isa, tile),
            2 => of_rows::<I, C, 2>(isa, tile),
            3 => of_rows::<I, C, 3>(isa, tile),
            4 => of_rows::<I, C, 4>(isa, tile),
            5 => of_rows::<I, C, 5>(isa, tile),
            _ => of_rows::<I, C, 6>(isa, tile),
        }
    }
}

/// A function of its own, so that it has all the registers.
#[inline(never)]
unsafe fn of_rows<I: Isa, C: Cached, const ROWS: usize>(isa: I, tile: &Tile) {
    const { assert!(I::TILE_VECTORS <= MOST_VECTORS && I::FLOAT_TILE_ROWS <= MOST_ROWS) };
    if const { ROWS <= I::FLOAT_TILE_ROWS } {
        isa.enter(
            #[inline(always)]
            // SAFETY: the caller's contract is that of `multiply`.
            || unsafe {
                match tile.is_wide {
                    true => sum::<I, C, ROWS>(isa, *tile, I::TILE_VECTORS),
                    false => sum::<I, C, ROWS>(isa, *tile, I::TILE_VECTORS / 2),
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn sum<I: Isa, C: Cached, const ROWS: usize>(isa: I, tile: Tile, vectors: usize) {
    let Tile { x: (x, x_stride), codes: (mut codes, step_bytes), mut scales, .. } = tile;
    let plane_vectors = C::PLANE_ELEMENTS.div_ceil(I::LANES);
    let mut accumulators = [[isa.splat(0.0); MOST_VECTORS]; ROWS];
    // SAFETY: the caller's contract is that of `multiply`.
    unsafe {
        for step in 0..tile.steps {
            let mut cached = [isa.splat(0.0); MOST_VECTORS];
            for vector in 0..vectors {
                let (plane, place) =
                    (vector / plane_vectors * tile.plane_bytes, vector % plane_vectors);
                if place == 0 {
                    isa.prefetch(codes.wrapping_add(plane + lead_bytes::<I>()));
                }
                // Only planes of bytes have a second vector.
                cached[vector] =
                    C::load(isa, codes.add(plane + place * I::LANES), scales.wrapping_add(plane));
            }
            for row in 0..ROWS {
                let x = isa.splat(x.add(row * x_stride + 4 * step).cast::<f32>().read());
                for vector in 0..vectors {
                    accumulators[row][vector] =
                        isa.mul_add(cached[vector], x, accumulators[row][vector]);
                }
            }
            (codes, scales) = (codes.wrapping_add(step_bytes), scales.wrapping_add(step_bytes));
        }
        for row in 0..ROWS {
            let offset = row * tile.accumulators.1;
            for vector in 0..vectors {
                let at = tile.accumulators.0.add(offset + vector * 4 * I::LANES);
                let sum = C::finish(
                    isa,
                    accumulators[row][vector],
                    tile.scales.wrapping_add(vector * tile.plane_bytes),
                );
                let total = match tile.earlier {
                    Earlier::Replaced => sum,
                    Earlier::Kept => isa.add(isa.load_f32(at), sum),
                    Earlier::Scaled(by) => {
                        isa.mul_add(isa.load_f32(at), isa.load_f32(by.add(offset)), sum)
                    }
                };
                isa.store_f32::<false>(at, total);
            }
        }
    }
}
