//! Layer normalisation of a run: a guess at the mean, then the sums of the deviations from it and of
//! their squares, then the outputs. The first sum corrects the guess.

use super::super::isa::Isa;
use super::element::{Element, fold};
use super::rows::{RowOperator, Run, Statistics};
use crate::op::NORM_EPSILON;

/// Their mean is the first guess. In random data it is all but never a standard deviation out.
const GUESS_ELEMENTS: usize = 32;

pub(super) struct Layernorm;

impl RowOperator for Layernorm {
    const PER_COLUMN_INPUTS: usize = 2;

    #[inline(always)]
    unsafe fn measure<I: Isa, E: Element, const KEEP: bool>(isa: I, run: Run) -> Statistics {
        let (zero, share, head) =
            (isa.splat(0.0), 1.0 / run.len as f32, run.len.min(GUESS_ELEMENTS));
        // SAFETY: the caller vouches for the run.
        unsafe {
            let total = fold::<I, E, _>(
                isa,
                (run.x, head),
                zero,
                zero,
                #[inline(always)]
                |sum, x, _| isa.add(sum, x),
                #[inline(always)]
                |a, b| isa.add(a, b),
            );
            let head_share =
                if head < GUESS_ELEMENTS { share } else { 1.0 / GUESS_ELEMENTS as f32 };
            let (mut guess, mut is_last_try) = (isa.lane_sum(total) * head_share, head == run.len);
            loop {
                let centre = isa.splat(guess);
                let (deviations, squares) = fold::<I, E, _>(
                    isa,
                    (run.x, run.len),
                    centre,
                    (zero, zero),
                    #[inline(always)]
                    |(deviations, squares), x, index| {
                        run.prefetch::<I, E, KEEP>(isa, index);
                        let deviation = isa.sub(x, centre);
                        (isa.add(deviations, deviation), isa.mul_add(deviation, deviation, squares))
                    },
                    #[inline(always)]
                    |a, b| (isa.add(a.0, b.0), isa.add(a.1, b.1)),
                );
                let (deviations, squares) = (isa.lane_sum(deviations), isa.lane_sum(squares));
                let correction = deviations * share;
                // If over half of the squares would cancel, the variance would lose its low bits.
                if is_last_try || 2.0 * deviations * correction <= squares {
                    return Statistics {
                        count: run.len,
                        centre: f64::from(guess) + f64::from(correction),
                        sum: (squares - deviations * correction).max(0.0).into(),
                    };
                }
                (guess, is_last_try) = (guess + correction, true);
            }
        }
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
