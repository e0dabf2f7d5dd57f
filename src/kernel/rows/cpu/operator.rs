//! What an operator does with a row: it finds a centre, sums the elements about it, and writes them.

use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::{Element, fold};

/// Some elements of one row, and what a pass over them needs.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub x: *const u8,
    pub len: usize,
    /// The inputs that have an element for each column, from this run's first column on.
    pub per_column: [*const u8; 2],
    /// Where `KEEP` holds: room for the run in f32 and a vector more, kept from pass to pass.
    pub kept: *mut u8,
}

impl Run {
    #[inline(always)]
    pub fn part<E: Element>(self, start: usize, len: usize) -> Self {
        let (offset, [gain, shift]) = (start * E::BYTES, self.per_column);
        let per_column = [gain.wrapping_add(offset), shift.wrapping_add(offset)];
        let (x, kept) = (self.x.wrapping_add(offset), self.kept.wrapping_add(4 * start));
        Self { x, len, per_column, kept }
    }
}

/// An operator uses the first, or both.
pub(super) type Sums<I> = [<I as Isa>::Floats; 2];

/// What is known of a run: a value to subtract from its elements, and a sum over them after that.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Statistics {
    pub count: usize,
    pub centre: f64,
    pub sum: f64,
}

/// Its unsafe functions need the run's pointers to cover its elements and a vector more.
pub(crate) trait RowOperator: Sync + 'static {
    const PER_COLUMN_INPUTS: usize;
    /// If so, all of a row must have arrived before it is summed.
    const CENTRE_READS_ROW: bool = false;

    unsafe fn centre<I: Isa, E: Element>(isa: I, run: Run) -> f32;

    /// An element that adds nothing to the sums.
    #[inline(always)]
    fn filler(centre: f32) -> f32 {
        centre
    }

    /// Adds a vector of elements. Where `KEEP` holds, it may store a vector at `kept`.
    unsafe fn add<I: Isa, const KEEP: bool>(
        isa: I,
        sums: Sums<I>,
        x: I::Floats,
        centre: I::Floats,
        kept: *mut u8,
    ) -> Sums<I>;

    /// From the sums of all lanes; and whether to sum again, about the centre that is now known.
    fn statistics(count: usize, centre: f32, sums: [f32; 2]) -> (Statistics, bool);

    fn merge(a: Statistics, b: Statistics) -> Statistics;

    /// The factor of a row with these statistics.
    fn scale(row: Statistics) -> f32;

    /// The vector of outputs from element `index` on.
    unsafe fn output<I: Isa, E: Element, const KEEP: bool>(
        isa: I,
        run: Run,
        index: usize,
        centre: I::Floats,
        scale: I::Floats,
    ) -> I::Floats;
}

/// A run that is part of the way through being summed.
pub(super) struct Measuring<I: Isa> {
    isa: I,
    run: Run,
    centre: f32,
    /// Two of them, so that a vector need not wait for the one before it.
    sums: [Sums<I>; 2],
    pub summed: usize,
}

/// The unsafe functions have the contract of those of [`RowOperator`].
impl<I: Isa> Measuring<I> {
    #[inline(always)]
    pub unsafe fn begin<E: Element, O: RowOperator>(isa: I, run: Run) -> Self {
        // SAFETY: the caller's contract is the same.
        let centre = unsafe { O::centre::<I, E>(isa, run) };
        Self { isa, run, centre, sums: [[isa.splat(0.0); 2]; 2], summed: 0 }
    }

    /// Sums so many vectors more. At least an element must be left after them.
    #[inline(always)]
    pub unsafe fn advance<E: Element, O: RowOperator>(&mut self, vectors: usize) {
        let (isa, Run { x, kept, .. }) = (self.isa, self.run);
        for vector in 0..vectors {
            let sums = &mut self.sums[vector % 2];
            // SAFETY: the caller vouches for these vectors.
            unsafe {
                let (x, kept) =
                    (E::load(isa, x.add(self.summed * E::BYTES)), kept.add(4 * self.summed));
                *sums = O::add::<I, true>(isa, *sums, x, isa.splat(self.centre), kept);
            }
            self.summed += I::LANES;
        }
    }

    /// Sums the rest. `on_vector` hears of the index at which each vector starts.
    #[inline(always)]
    pub unsafe fn finish<E: Element, O: RowOperator, const KEEP: bool>(
        self,
        on_vector: impl Fn(usize),
    ) -> Statistics {
        let Self { isa, run, mut centre, sums: [even, odd], mut summed } = self;
        let zero = [isa.splat(0.0); 2];
        let (mut so_far, mut is_last_try) = (join(isa, even, odd), false);
        loop {
            let (rest, centres) = (run.part::<E>(summed, run.len - summed), isa.splat(centre));
            // SAFETY: the rest is within the run.
            let sums = unsafe {
                fold::<I, E, _>(
                    isa,
                    (rest.x, rest.len),
                    isa.splat(O::filler(centre)),
                    zero,
                    #[inline(always)]
                    |sums, x, index| {
                        on_vector(summed + index);
                        O::add::<I, KEEP>(isa, sums, x, centres, rest.kept.wrapping_add(4 * index))
                    },
                    #[inline(always)]
                    |a, b| join(isa, a, b),
                )
            };
            let [first, second] = if summed > 0 { join(isa, so_far, sums) } else { sums };
            let (statistics, is_rough) =
                O::statistics(run.len, centre, [isa.lane_sum(first), isa.lane_sum(second)]);
            if is_last_try || !is_rough {
                return statistics;
            }
            (centre, so_far, summed, is_last_try) = (statistics.centre as f32, zero, 0, true);
        }
    }
}

#[inline(always)]
fn join<I: Isa>(isa: I, a: Sums<I>, b: Sums<I>) -> Sums<I> {
    [isa.add(a[0], b[0]), isa.add(a[1], b[1])]
}
