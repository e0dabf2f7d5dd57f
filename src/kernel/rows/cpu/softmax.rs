//! Softmax of a run: its maximum, then the sum of exp(x - maximum), then the outputs.

use super::operator::{RowOperator, Run, Statistics, Sums};
use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::{Element, fold};
use crate::kernel::cpu::exponential::exp;

pub(crate) struct Softmax;

impl RowOperator for Softmax {
    const PER_COLUMN_INPUTS: usize = 0;
    const CENTRE_READS_ROW: bool = true;

    #[inline(always)]
    unsafe fn centre<I: Isa, E: Element>(isa: I, run: Run) -> f32 {
        // Finite, so that a run that is all masked gives zeros and not NaNs.
        let least = isa.splat(f32::MIN);
        // SAFETY: the caller vouches for the run.
        isa.lane_max(unsafe {
            fold::<I, E, _>(
                isa,
                (run.x, run.len),
                least,
                least,
                #[inline(always)]
                |top, x, _| isa.max(top, x),
                #[inline(always)]
                |a, b| isa.max(a, b),
            )
        })
    }

    #[inline(always)]
    fn filler(_: f32) -> f32 {
        f32::NEG_INFINITY
    }

    #[inline(always)]
    unsafe fn add<I: Isa, const KEEP: bool>(
        isa: I,
        [sum, unused]: Sums<I>,
        x: I::Floats,
        centre: I::Floats,
        kept: *mut u8,
    ) -> Sums<I> {
        let power = exp(isa, isa.sub(x, centre));
        if KEEP {
            // SAFETY: the caller vouches for the room.
            unsafe { isa.store_f32::<false>(kept, power) };
        }
        [isa.add(sum, power), unused]
    }

    #[inline(always)]
    fn statistics(count: usize, largest: f32, [sum, _]: [f32; 2]) -> (Statistics, bool) {
        (Statistics { count, centre: largest.into(), sum: sum.into() }, false)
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
