//! Layer normalisation of a run: a guess at the mean, then the sums of the deviations from it and of
//! their squares, then the outputs. The first sum corrects the guess.

use super::operator::{RowOperator, Run, Statistics, Sums};
use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::{Element, fold};
use crate::op::NORM_EPSILON;

/// Their mean is the first guess. In random data it is all but never a standard deviation out.
const GUESS_ELEMENTS: usize = 32;

pub(crate) struct Layernorm;

impl RowOperator for Layernorm {
    const PER_COLUMN_INPUTS: usize = 2;

    #[inline(always)]
    unsafe fn centre<I: Isa, E: Element>(isa: I, run: Run) -> f32 {
        let (zero, head) = (isa.splat(0.0), run.len.min(GUESS_ELEMENTS));
        // SAFETY: the caller vouches for the run.
        let total = unsafe {
            fold::<I, E, _>(
                isa,
                (run.x, head),
                zero,
                zero,
                #[inline(always)]
                |sum, x, _| isa.add(sum, x),
                #[inline(always)]
                |a, b| isa.add(a, b),
            )
        };
        isa.lane_sum(total) * (1.0 / head as f32)
    }

    #[inline(always)]
    unsafe fn add<I: Isa, const KEEP: bool>(
        isa: I,
        [deviations, squares]: Sums<I>,
        x: I::Floats,
        centre: I::Floats,
        _kept: *mut u8,
    ) -> Sums<I> {
        let deviation = isa.sub(x, centre);
        [isa.add(deviations, deviation), isa.mul_add(deviation, deviation, squares)]
    }

    #[inline(always)]
    fn statistics(count: usize, guess: f32, [deviations, squares]: [f32; 2]) -> (Statistics, bool) {
        let correction = deviations * (1.0 / count as f32);
        let (centre, excess) = (f64::from(guess) + f64::from(correction), deviations * correction);
        // If over half of the squares cancel, the variance has lost its low bits.
        (
            Statistics { count, centre, sum: (squares - excess).max(0.0).into() },
            2.0 * excess > squares,
        )
    }

    /// The pairwise update of Chan, Golub and LeVeque.
    #[inline(always)]
    fn merge(a: Statistics, b: Statistics) -> Statistics {
        let (count, gap) = (a.count + b.count, b.centre - a.centre);
        let shift = gap * b.count as f64 / count as f64;
        let sum = a.sum + b.sum + gap * shift * a.count as f64;
        Statistics { count, centre: a.centre + shift, sum }
    }

    #[inline(always)]
    fn scale(row: Statistics) -> f32 {
        1.0 / (row.sum as f32 * (1.0 / row.count as f32) + NORM_EPSILON).sqrt()
    }

    #[inline(always)]
    unsafe fn output<I: Isa, E: Element, const KEEP: bool>(
        isa: I,
        run: Run,
        index: usize,
        centre: I::Floats,
        scale: I::Floats,
    ) -> I::Floats {
        let ([gain, shift], offset) = (run.per_column, index * E::BYTES);
        // SAFETY: the caller vouches for the run.
        unsafe {
            let normal = isa.mul(isa.sub(E::load(isa, run.x.add(offset)), centre), scale);
            isa.mul_add(normal, E::load(isa, gain.add(offset)), E::load(isa, shift.add(offset)))
        }
    }
}
