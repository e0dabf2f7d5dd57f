//! Normalisation of a run by its root mean square: the sum of its squares, then the outputs.

use super::layernorm::Layernorm;
use super::operator::{RowOperator, Run, Statistics, Sums};
use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::Element;

pub(crate) struct Rmsnorm;

impl RowOperator for Rmsnorm {
    const PER_COLUMN_INPUTS: usize = 1;

    #[inline(always)]
    unsafe fn centre<I: Isa, E: Element>(_: I, _: Run) -> f32 {
        0.0
    }

    #[inline(always)]
    unsafe fn add<I: Isa, const KEEP: bool>(
        isa: I,
        [squares, unused]: Sums<I>,
        x: I::Floats,
        _centre: I::Floats,
        _kept: *mut u8,
    ) -> Sums<I> {
        [isa.mul_add(x, x, squares), unused]
    }

    #[inline(always)]
    fn statistics(count: usize, _: f32, [squares, _]: [f32; 2]) -> (Statistics, bool) {
        (Statistics { count, centre: 0.0, sum: squares.into() }, false)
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
