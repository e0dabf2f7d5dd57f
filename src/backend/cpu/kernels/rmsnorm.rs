//! Normalisation of a run by its root mean square: the sum of its squares, then the outputs.

use super::super::isa::Isa;
use super::element::{Element, fold};
use super::layernorm::Layernorm;
use super::rows::{RowOperator, Run, Statistics};

pub(super) struct Rmsnorm;

impl RowOperator for Rmsnorm {
    const PER_COLUMN_INPUTS: usize = 1;

    #[inline(always)]
    unsafe fn measure<I: Isa, E: Element, const KEEP: bool>(isa: I, run: Run) -> Statistics {
        let zero = isa.splat(0.0);
        // SAFETY: the caller vouches for the run.
        let squares = unsafe {
            fold::<I, E, _>(
                isa,
                (run.x, run.len),
                zero,
                zero,
                #[inline(always)]
                |squares, x, index| {
                    run.prefetch::<I, E, KEEP>(isa, index);
                    isa.mul_add(x, x, squares)
                },
                #[inline(always)]
                |a, b| isa.add(a, b),
            )
        };
        Statistics { count: run.len, centre: 0.0, sum: isa.lane_sum(squares).into() }
    }

    #[inline(always)]
    fn merge(a: Statistics, b: Statistics) -> Statistics {
        Statistics { count: a.count + b.count, centre: 0.0, sum: a.sum + b.sum }
    }

    #[inline(always)]
    fn scale(row: Statistics) -> f32 {
        Layernorm::scale(row)
    }

    #[inline(always)]
    unsafe fn output<I: Isa, E: Element, const KEEP: bool>(
        isa: I,
        run: Run,
        index: usize,
        _centre: I::Floats,
        scale: I::Floats,
    ) -> I::Floats {
        let offset = index * E::BYTES;
        // SAFETY: the caller vouches for the run.
        unsafe {
            let normal = isa.mul(E::load(isa, run.x.add(offset)), scale);
            isa.mul(normal, E::load(isa, run.per_column[0].add(offset)))
        }
    }
}
