//! The micro-kernel: a tile of accumulators held in registers over one block of k.
#![expect(clippy::needless_range_loop, reason = "the indices are those of registers")]

use std::hint::black_box;
use std::ops::Range;

use super::ahead::{Ahead, Pace};
use super::blocks;
use super::scales::BlockScale;
use super::weights::Weights;
use crate::backend::cpu::isa::{Isa, LINE_BYTES};

/// No instruction set has a wider tile.
pub(super) const MOST_VECTORS: usize = 4;

/// How far ahead a split stream is prefetched where it is read in runs of several lines. With only a
/// few runs on their way, each waits for memory: under AVX2 that took a third of q4_k's speed.
const RUN_LEAD_BYTES: usize = 1280;

/// One call's operands.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// A piece of prepared x from each row in turn, then the next piece of each, and so on.
    pub x: *const u8,
    /// For integer weights without blocks, the word that each row's accumulators start from.
    pub starts: *const i32,
    /// Groups of a panel of `vectors` vectors. Accumulators of any more that the tile is wide are waste.
    pub w: *const u8,
    pub vectors: usize,
    /// From one vector's groups to the next one's, where [`Isa::SPLITS_WEIGHTS`].
    pub split_bytes: usize,
    pub groups: usize,
    /// Whole rows of the tile in f32. The first block of k sets them, and later ones add.
    pub accumulators: *mut u8,
    pub is_first_block: bool,
    pub ahead: Ahead,
}

/// # Safety
/// The pointers cover what [`Tile`] says, for `rows` rows, which are at most [`most_rows`].
pub(super) unsafe fn multiply<I: Isa, W: Weights, S: BlockScale, const MANY_ROWS: bool>(
    isa: I,
    rows: usize,
    tile: &Tile,
) {
    // SAFETY: the caller's contract is the same.
    unsafe {
        match rows {
            2 if MANY_ROWS => multiply_rows::<I, W, S, 2>(isa, tile),
            3 if MANY_ROWS => multiply_rows::<I, W, S, 3>(isa, tile),
            4 if MANY_ROWS => multiply_rows::<I, W, S, 4>(isa, tile),
            5 if MANY_ROWS => multiply_rows::<I, W, S, 5>(isa, tile),
            6 if MANY_ROWS => multiply_rows::<I, W, S, 6>(isa, tile),
            _ => multiply_rows::<I, W, S, 1>(isa, tile),
        }
    }
}

pub(super) const fn most_rows<I: Isa, W: Weights, const MANY_ROWS: bool>() -> usize {
    match if W::INTEGER { I::INTEGER_TILE_ROWS } else { I::FLOAT_TILE_ROWS } {
        _ if !MANY_ROWS => 1,
        // Two parts hold more weights in registers, and a sixth row would spill.
        6 if W::PARTS == 2 => 5,
        rows => rows,
    }
}

#[inline]
pub(super) const fn group_steps<W: Weights, S: BlockScale>() -> usize {
    if S::BYTES == 0 { 1 } else { S::BLOCK_ELEMENTS / W::STEP_ELEMENTS }
}

/// How many of a panel's vectors take turns in one stream.
#[inline]
pub(super) const fn interleaved<I: Isa>(vectors: usize) -> usize {
    if I::SPLITS_WEIGHTS { 1 } else { vectors }
}

/// The lines that a whole tile fills with so many bytes from each of its rows of W.
#[inline]
pub(super) const fn lines<I: Isa>(bytes: usize) -> usize {
    vector_lines::<I>(I::TILE_VECTORS, bytes)
}

/// The same for some of its vectors.
#[inline]
pub(super) const fn vector_lines<I: Isa>(vectors: usize, bytes: usize) -> usize {
    (vectors * I::LANES * bytes).div_ceil(LINE_BYTES)
}

/// A function of its own, so that it has all the registers.
#[inline(never)]
unsafe fn multiply_rows<I: Isa, W: Weights, S: BlockScale, const ROWS: usize>(isa: I, tile: &Tile) {
    const { assert!(I::TILE_VECTORS <= MOST_VECTORS && most_rows::<I, W, true>() <= 6) };
    if const { ROWS <= most_rows::<I, W, true>() } {
        enter_for::<I, W>(
            isa,
            #[inline(always)]
            || {
                Ahead::with_pace::<I, ROWS>(
                    tile.ahead.pace,
                    isa,
                    #[inline(always)]
                    // SAFETY: the caller's contract is that of `multiply`.
                    |pace| unsafe {
                        if const { S::BYTES == 0 } {
                            sum_steps::<I, W, ROWS>(isa, pace, *tile);
                        } else if const { ROWS == 1 } {
                            blocks::sum_for_one_row::<I, W, S>(isa, pace, *tile);
                        } else {
                            blocks::sum_for_rows::<I, W, S, ROWS>(isa, pace, *tile);
                        }
                    },
                );
            },
        );
    }
}

#[inline(always)]
fn enter_for<I: Isa, W: Weights>(isa: I, body: impl FnOnce()) {
    if const { W::INTEGER } { isa.enter_dots(body) } else { isa.enter(body) }
}

#[inline(always)]
unsafe fn sum_steps<I: Isa, W: Weights, const ROWS: usize>(isa: I, pace: Pace, mut tile: Tile) {
    const UNROLLED_STEPS: usize = 4;
    // SAFETY: the caller's contract is that of `multiply`.
    unsafe {
        let mut accumulators = Accumulators::<I, W, ROWS>::new(isa, tile.starts.cast(), 4);
        let mut steps_left = tile.groups;
        let line_steps = LINE_BYTES / (4 * W::PARTS);
        while const { W::X_IS_INDIRECT } && steps_left > 0 {
            let lines = tile.x.cast::<[*const u8; ROWS]>().read();
            for first in (0..black_box(line_steps)).step_by(UNROLLED_STEPS) {
                for step in 0..UNROLLED_STEPS {
                    accumulators
                        .add_step(&mut tile, pace, |row| lines[row].add(4 * (first + step)));
                }
            }
            tile.x = tile.x.add(size_of_val(&lines));
            steps_left -= line_steps;
        }
        // On Zen 3 the end of a loop of 16 can be mispredicted for a whole run, at a fifth of the speed.
        while const { I::LANES == 8 && W::PARTS == 1 && ROWS > 1 } && steps_left >= line_steps {
            for first in (0..black_box(line_steps)).step_by(UNROLLED_STEPS) {
                for step in 0..UNROLLED_STEPS {
                    let x = tile.x.add(4 * (first + step));
                    accumulators.add_step(&mut tile, pace, |row| x.add(row * LINE_BYTES));
                }
            }
            tile.x = tile.x.add(ROWS * LINE_BYTES);
            steps_left -= line_steps;
        }
        while steps_left > 0 {
            let steps = steps_left.min(line_steps);
            for step in 0..steps {
                let x = tile.x.add(4 * step * W::PARTS);
                accumulators.add_step(&mut tile, pace, |row| x.add(row * LINE_BYTES));
            }
            tile.x = tile.x.add(ROWS * LINE_BYTES);
            steps_left -= steps;
        }
        for row in 0..ROWS {
            for vector in 0..I::TILE_VECTORS {
                let (at, mut total) =
                    (tile.accumulators_at::<I>(row, vector), accumulators.floats(row, vector));
                if !tile.is_first_block {
                    total = isa.add(total, isa.load_f32(at));
                }
                isa.store_f32::<false>(at, total);
            }
        }
    }
}

impl Tile {
    /// Clears the accumulators in the first block of k.
    ///
    /// # Safety
    /// They have so many rows.
    #[inline(always)]
    pub unsafe fn start_totals<I: Isa>(&self, isa: I, rows: usize) {
        for row in 0..if self.is_first_block { rows } else { 0 } {
            for vector in 0..I::TILE_VECTORS {
                let at = self.accumulators_at::<I>(row, vector);
                // SAFETY: the caller vouches for the rows.
                unsafe { isa.store_f32::<false>(at, isa.splat(0.0)) };
            }
        }
    }

    #[inline(always)]
    pub fn accumulators_at<I: Isa>(&self, row: usize, vector: usize) -> *mut u8 {
        self.accumulators.wrapping_add((row * I::TILE_VECTORS + vector) * 4 * I::LANES)
    }

    /// A vector's part of what comes next, of which each row of W has so many bytes.
    #[inline(always)]
    pub fn weights_at<I: Isa>(&self, vector: usize, bytes: usize) -> *const u8 {
        self.unchecked_weights_at::<I>((self.vectors - 1).min(vector), bytes)
    }

    /// The same, whether or not the panel has that vector.
    #[inline(always)]
    pub fn unchecked_weights_at<I: Isa>(&self, vector: usize, bytes: usize) -> *const u8 {
        let apart = if I::SPLITS_WEIGHTS { self.split_bytes } else { I::LANES * bytes };
        self.w.wrapping_add(vector * apart)
    }

    /// Moves past so many bytes of each row of W.
    #[inline(always)]
    pub fn advance<I: Isa>(&mut self, bytes: usize) {
        self.w = self.w.wrapping_add(interleaved::<I>(self.vectors) * I::LANES * bytes);
    }

    #[inline(always)]
    pub fn prefetch<I: Isa, const ROWS: usize>(&mut self, isa: I, pace: Pace, bytes: usize) {
        if I::SPLITS_WEIGHTS {
            // Narrow scales lie in lines that the steps around them have fetched.
            for vector in 0..if bytes >= 4 { I::TILE_VECTORS } else { 0 } {
                self.prefetch_split(isa, vector, I::SPLIT_LEAD_BYTES);
            }
            return;
        }
        self.ahead.prefetch::<I, ROWS>(isa, pace, lines::<I>(bytes));
    }

    /// For a lone row that reads so many bytes of each row of W in some vectors, however many lines those are.
    #[inline(always)]
    pub fn prefetch_vectors<I: Isa>(
        &mut self,
        isa: I,
        pace: Pace,
        vectors: Range<usize>,
        bytes: usize,
    ) {
        if !I::SPLITS_WEIGHTS {
            let lines = vector_lines::<I>(vectors.end - vectors.start, bytes);
            return self.ahead.prefetch::<I, 1>(isa, pace, lines);
        }
        for vector in vectors {
            for line in 0..vector_lines::<I>(1, bytes) {
                self.prefetch_split(isa, vector, RUN_LEAD_BYTES + line * LINE_BYTES);
            }
        }
    }

    #[inline(always)]
    fn prefetch_split<I: Isa>(&self, isa: I, vector: usize, lead_bytes: usize) {
        // Past a narrow panel lies other data, which would take as long as its own.
        let stream = self.weights_at::<I>(vector, 0);
        let at = stream.wrapping_add(lead_bytes);
        if I::SPLIT_LEAD_IS_NEAR { isa.prefetch_near(at) } else { isa.prefetch(at) }
    }
}

/// A tile's accumulators. The unsafe functions have the contract of [`multiply`].
pub(super) struct Accumulators<I: Isa, W: Weights, const ROWS: usize> {
    isa: I,
    /// Those of the even parts and of the odd ones, if they sum apart.
    accumulators: [[[W::Vector<I>; MOST_VECTORS]; ROWS]; 2],
}

impl<I: Isa, W: Weights, const ROWS: usize> Accumulators<I, W, ROWS> {
    /// One row has too few accumulators to hide the latency of a multiply-add.
    const APART: bool = ROWS == 1 && W::PARTS > 1;

    /// Integer accumulators start from a word for each row, `stride` bytes apart.
    #[inline(always)]
    pub unsafe fn new(isa: I, starts: *const u8, stride: usize) -> Self {
        let mut accumulators = [[[W::splat(isa, 0); MOST_VECTORS]; ROWS]; 2];
        for row in 0..if W::INTEGER { ROWS } else { 0 } {
            // SAFETY: the caller vouches for the words.
            let start = unsafe { starts.add(row * stride).cast::<i32>().read() };
            accumulators[0][row] = [W::splat(isa, start); MOST_VECTORS];
        }
        Self { isa, accumulators }
    }

    /// Takes the tile's next step of weights, against the parts at which `x` points for each row.
    #[inline(always)]
    pub unsafe fn add_step(&mut self, tile: &mut Tile, pace: Pace, x: impl Fn(usize) -> *const u8) {
        let (isa, bytes) = (self.isa, 4 * W::STEP_WORDS);
        tile.prefetch::<I, ROWS>(isa, pace, bytes);
        // SAFETY: the caller vouches for the step and for its parts of x.
        unsafe {
            if const { ROWS > 1 } {
                return self.add_vectors(tile, (0, I::TILE_VECTORS), x);
            }
            for vector in 0..I::TILE_VECTORS {
                // Decoding can set the pace, so a narrow panel does none for nothing.
                if vector > 0 && vector >= tile.vectors {
                    break;
                }
                let parts = W::decode(isa, tile.unchecked_weights_at::<I>(vector, bytes));
                for part in 0..W::PARTS {
                    let x = W::operand(isa, x(0).add(4 * part).cast::<i32>().read());
                    let sum = &mut self.accumulators[part % 2][0][vector];
                    *sum = W::multiply_add(isa, *sum, parts[part], x);
                }
            }
            tile.advance::<I>(bytes);
        }
    }

    /// The same without a prefetch, for so many vectors from `first` on, into the first accumulators.
    /// Several rows have no registers to spare, and decode each part as they come to it.
    #[inline(always)]
    pub unsafe fn add_vectors(
        &mut self,
        tile: &mut Tile,
        (first, vectors): (usize, usize),
        x: impl Fn(usize) -> *const u8,
    ) {
        let (isa, bytes) = (self.isa, 4 * W::STEP_WORDS);
        // SAFETY: the caller vouches for the step and for its parts of x.
        unsafe {
            for part in 0..W::PARTS {
                let mut weights = [W::splat(isa, 0); MOST_VECTORS];
                for vector in 0..vectors {
                    weights[vector] =
                        W::decode(isa, tile.weights_at::<I>(first + vector, bytes))[part];
                }
                for row in 0..ROWS {
                    let x = W::operand(isa, x(row).add(4 * part).cast::<i32>().read());
                    let accumulators = &mut self.accumulators[0][row];
                    for vector in 0..vectors {
                        accumulators[vector] =
                            W::multiply_add(isa, accumulators[vector], weights[vector], x);
                    }
                }
            }
        }
        tile.advance::<I>(bytes);
    }

    #[inline(always)]
    pub fn floats(&self, row: usize, vector: usize) -> I::Floats {
        let even = W::to_floats(self.isa, self.accumulators[0][row][vector]);
        match Self::APART {
            true => self.isa.add(even, W::to_floats(self.isa, self.accumulators[1][row][vector])),
            false => even,
        }
    }
}
