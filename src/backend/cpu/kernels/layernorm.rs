//! Layer normalisation of a run: a rough mean, then the sums of the deviations from it and of
//! their squares, then the outputs. The first sum corrects the mean, however far it is from zero.

use super::super::isa::Isa;
use super::element::{Element, fold};
use super::rows::{RowOperator, Run, Statistics};
use crate::op::NORM_EPSILON;

pub(super) struct Layernorm;

impl RowOperator for Layernorm {
    const PER_COLUMN_INPUTS: usize = 2;

    #[inline(always)]
    unsafe fn measure<I: Isa, E: Element, const KEEP: bool>(isa: I, run: Run) -> Statistics {
        let (elements, zero, share) = ((run.x, run.len), isa.splat(0.0), 1.0 / run.len as f32);
        // SAFETY: the caller vouches for the run.
        unsafe {
            let total = fold::<I, E, _>(
                isa,
                elements,
                zero,
                zero,
                #[inline(always)]
                |sum, x, _| isa.add(sum, x),
                #[inline(always)]
                |a, b| isa.add(a, b),
            );
            let rough_mean = isa.lane_sum(total) * share;
            let centre = isa.splat(rough_mean);
            let (deviations, squares) = fold::<I, E, _>(
                isa,
                elements,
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
            let deviations = isa.lane_sum(deviations);
            let correction = deviations * share;
            Statistics {
                count: run.len,
                centre: f64::from(rough_mean) + f64::from(correction),
                sum: (isa.lane_sum(squares) - deviations * correction).max(0.0).into(),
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
