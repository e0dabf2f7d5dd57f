//! What the cost terms of all CPU kernels share. Each term is an amount of the busiest thread's work.

use std::ops::Range;

use crate::format::Format;

pub(crate) const CACHE_LINE_BYTES: u64 = 64;
pub(crate) const PAGE_BYTES: u64 = 4096;
/// The furthest that a kernel prefetches ahead, over all of its streams.
pub(crate) const STARTING_BYTES: f64 = (16 * PAGE_BYTES) as f64;

/// From this many bytes on, the start of a call is no excuse for missing the roof.
pub(crate) const LARGE_BYTES: u64 = 4 << 20;

/// Part `index` of `0..count` cut into `parts`. Their sizes differ by at most one, longest first.
#[inline]
pub(crate) fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / parts) + index.min(count % parts);
    start(index)..start(index + 1)
}

/// How far rows that lie so many bytes apart crowd into a few sets of the caches: from 0 where the
/// pitch is no multiple of half a page, to 1 where it is one of four pages.
pub(crate) fn aliasing(pitch: u64) -> f64 {
    (f64::from(pitch.trailing_zeros()) - f64::from(PAGE_BYTES.ilog2() - 2)).clamp(0.0, 4.0) / 4.0
}

pub(crate) fn element_bytes(format: Format) -> f64 {
    format.block_bytes() as f64 / format.block_elements() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_even_and_leave_nothing_out() {
        assert_eq!([0, 1, 2].map(|index| share(8, 3, index)), [0..3, 3..6, 6..8]);
        assert_eq!([0, 1, 2].map(|index| share(1, 3, index)), [0..1, 1..1, 1..1]);
    }
}
