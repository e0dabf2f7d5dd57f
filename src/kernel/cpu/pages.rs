//! Prefetches one stream so that the processor sees many, where [`Isa::wants_many_pages`].
//!
//! While a kernel reads one window of pages in order, the next is asked for a line from each page in
//! turn. On Ice Lake that reads a quarter faster, and no layout has to change.

use crate::backend::cpu::isa::{Isa, LINE_BYTES};

const PAGE_BYTES: usize = 4096;

pub(crate) struct Window<const PAGES: usize>;

/// For weights.
pub(crate) type WideWindow = Window<8>;
/// For rows, which must themselves stay in the first-level cache, where a window arrives.
pub(crate) type NarrowWindow = Window<4>;

impl<const PAGES: usize> Window<PAGES> {
    /// The least by which a prefetch must lead its loads.
    pub const BYTES: usize = PAGES * PAGE_BYTES;

    /// To be called with each line of the stream. It fetches nothing after `end`, since a window's worth
    /// would cost microseconds. A prefetch to the second-level cache gains only a third as much.
    #[inline(always)]
    pub fn prefetch<I: Isa>(isa: I, at: *const u8, end: *const u8) {
        isa.prefetch_near(at.with_addr(Self::in_turn(at.addr()).min(end.addr())));
    }

    #[inline(always)]
    fn in_turn(address: usize) -> usize {
        let line = address % Self::BYTES / LINE_BYTES;
        let (page, turn) = (line % PAGES, line / PAGES);
        address / Self::BYTES * Self::BYTES + page * PAGE_BYTES + turn * LINE_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_window_has_one_turn() {
        let lines = (3 * WideWindow::BYTES..4 * WideWindow::BYTES).step_by(LINE_BYTES);
        let mut fetched = Vec::from_iter(lines.clone().map(|line| WideWindow::in_turn(line + 5)));
        assert_eq!([1, 8].map(|turn| fetched[turn] - fetched[0]), [4096, 64]);
        fetched.sort_unstable();
        assert!(fetched.into_iter().eq(lines));
    }
}
