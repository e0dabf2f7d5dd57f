//! The online softmax: what a row remembers of the blocks of keys that it has met.
//!
//! A row's *state* is a line each for its largest score, the total of its weights and the factor that
//! the last block put on all earlier weights, and then its weighted sums of V. The unsafe functions
//! need their pointers to cover that, and scores in whole vectors.

use std::ops::Range;

use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::kernel::cpu::element::{Element, F32, fold};
use crate::kernel::cpu::exponential::exp;

#[derive(Clone, Copy)]
pub(super) struct State(pub *mut u8);

impl State {
    pub const HEADER_BYTES: usize = 3 * LINE_BYTES;

    #[inline(always)]
    fn total(self) -> *mut u8 {
        self.0.wrapping_add(LINE_BYTES)
    }

    #[inline(always)]
    pub fn factor(self) -> *mut u8 {
        self.0.wrapping_add(2 * LINE_BYTES)
    }

    #[inline(always)]
    pub fn accumulators(self) -> *mut u8 {
        self.0.wrapping_add(Self::HEADER_BYTES)
    }

    /// As before any key, with `cols` accumulators.
    #[inline(always)]
    pub unsafe fn clear<I: Isa>(self, isa: I, cols: usize) {
        // SAFETY: the caller vouches for the state.
        unsafe {
            // Finite, so that a block that is all masked gives zeros and not NaNs.
            isa.store_f32::<false>(self.0, isa.splat(f32::MIN));
            isa.store_f32::<false>(self.total(), isa.splat(0.0));
            for col in (0..cols).step_by(I::LANES) {
                isa.store_f32::<false>(self.accumulators().add(4 * col), isa.splat(0.0));
            }
        }
    }

    /// Masks those of `len` scores that are not `visible`, and takes in the largest of the others.
    #[inline(always)]
    pub unsafe fn update<I: Isa>(self, isa: I, scores: *mut u8, len: usize, visible: Range<usize>) {
        let masked = isa.splat(f32::NEG_INFINITY);
        // SAFETY: the caller vouches for the state and the scores.
        unsafe {
            for first in (0..visible.start).step_by(I::LANES) {
                let (at, count) = (scores.add(4 * first), I::LANES.min(visible.start - first));
                isa.store_f32::<false>(at, isa.first(count, masked, isa.load_f32(at)));
            }
            for first in (visible.end / I::LANES * I::LANES..len).step_by(I::LANES) {
                let (at, count) = (scores.add(4 * first), visible.end.saturating_sub(first));
                isa.store_f32::<false>(at, isa.first(count, isa.load_f32(at), masked));
            }
            let before = isa.load_f32(self.0);
            let largest = isa.splat(isa.lane_max(fold::<I, F32, _>(
                isa,
                (scores, len),
                masked,
                before,
                #[inline(always)]
                |top, score, _| isa.max(top, score),
                #[inline(always)]
                |a, b| isa.max(a, b),
            )));
            isa.store_f32::<false>(self.0, largest);
            isa.store_f32::<false>(self.factor(), exp(isa, isa.sub(before, largest)));
        }
    }

    /// Turns the scores that were just met into weights. `each` hears of every vector.
    #[inline(always)]
    pub unsafe fn weigh<I: Isa>(self, isa: I, scores: *mut u8, len: usize, each: impl Fn(usize)) {
        // SAFETY: the caller vouches for the state and the scores.
        unsafe {
            let largest = isa.load_f32(self.0);
            let mut total = isa.mul(isa.load_f32(self.total()), isa.load_f32(self.factor()));
            for offset in (0..4 * len).step_by(4 * I::LANES) {
                each(offset);
                let weights = exp(isa, isa.sub(isa.load_f32(scores.add(offset)), largest));
                isa.store_f32::<false>(scores.add(offset), weights);
                total = isa.add(total, weights);
            }
            isa.store_f32::<false>(self.total(), total);
        }
    }

    /// Takes in what the same row found among other keys.
    #[inline(always)]
    pub unsafe fn merge<I: Isa>(self, isa: I, other: Self, cols: usize) {
        // SAFETY: the caller vouches for both states.
        unsafe {
            let (own, theirs) = (isa.load_f32(self.0), isa.load_f32(other.0));
            let largest = isa.max(own, theirs);
            let (own, theirs) =
                (exp(isa, isa.sub(own, largest)), exp(isa, isa.sub(theirs, largest)));
            isa.store_f32::<false>(self.0, largest);
            let accumulators = (0..cols).step_by(I::LANES).map(|col| Self::HEADER_BYTES + 4 * col);
            for offset in accumulators.chain([LINE_BYTES]) {
                let scaled = isa.mul(isa.load_f32(self.0.add(offset)), own);
                let both = isa.mul_add(isa.load_f32(other.0.add(offset)), theirs, scaled);
                isa.store_f32::<false>(self.0.add(offset), both);
            }
        }
    }

    /// Writes the row's `cols` outputs.
    #[inline(always)]
    pub unsafe fn write<I: Isa, E: Element>(self, isa: I, to: *mut u8, cols: usize) {
        // SAFETY: the caller vouches for the state and the outputs.
        unsafe {
            let scale = isa.splat(isa.lane_sum(isa.load_f32(self.total())).recip());
            for col in (0..cols).step_by(I::LANES) {
                let outputs = isa.mul(isa.load_f32(self.accumulators().add(4 * col)), scale);
                E::store_first(isa, to.add(col * E::BYTES), cols - col, outputs);
            }
        }
    }
}
