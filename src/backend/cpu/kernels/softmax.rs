//! Softmax of a run: its maximum, then the sum of exp(x - maximum), then the outputs.

use super::super::isa::Isa;
use super::element::{Element, fold};
use super::exponential::exp;
use super::rows::{RowOperator, Run, Statistics};

pub(super) struct Softmax;

impl RowOperator for Softmax {
    const PER_COLUMN_INPUTS: usize = 0;

    #[inline(always)]
    unsafe fn measure<I: Isa, E: Element, const KEEP: bool>(isa: I, run: Run) -> Statistics {
        let (elements, masked) = ((run.x, run.len), isa.splat(f32::NEG_INFINITY));
        // SAFETY: the caller vouches for the run.
        unsafe {
            // Finite, so that a run that is all masked gives zeros and not NaNs.
            let largest = isa.lane_max(fold::<I, E, _>(
                isa,
                elements,
                masked,
                isa.splat(f32::MIN),
                #[inline(always)]
                |top, x, _| isa.max(top, x),
                #[inline(always)]
                |a, b| isa.max(a, b),
            ));
            let centre = isa.splat(largest);
            let sum = isa.lane_sum(fold::<I, E, _>(
                isa,
                elements,
                masked,
                isa.splat(0.0),
                #[inline(always)]
                |sum, x, index| {
                    run.prefetch::<I, E, KEEP>(isa, index);
                    let power = exp(isa, isa.sub(x, centre));
                    if KEEP {
                        isa.store_f32::<false>(run.kept.add(4 * index), power);
                    }
                    isa.add(sum, power)
                },
                #[inline(always)]
                |a, b| isa.add(a, b),
            ));
            Statistics { count: run.len, centre: largest.into(), sum: sum.into() }
        }
    }

    #[inline(always)]
    fn merge(a: Statistics, b: Statistics) -> Statistics {
        let (high, low) = if a.centre >= b.centre { (a, b) } else { (b, a) };
        let sum = high.sum + low.sum * (low.centre - high.centre).exp();
        Statistics { count: a.count + b.count, centre: high.centre, sum }
    }

    #[inline(always)]
    fn scale(row: Statistics) -> f32 {
        1.0 / row.sum as f32
    }

    #[inline(always)]
    unsafe fn output<I: Isa, E: Element, const KEEP: bool>(
        isa: I,
        run: Run,
        index: usize,
        centre: I::Floats,
        scale: I::Floats,
    ) -> I::Floats {
        // SAFETY: the caller vouches for the run.
        let power = unsafe {
            match KEEP {
                true => isa.load_f32(run.kept.add(4 * index)),
                false => exp(isa, isa.sub(E::load(isa, run.x.add(index * E::BYTES)), centre)),
            }
        };
        isa.mul(power, scale)
    }
}
