//! Prefetches one stream so that the processor sees many, where [`Isa::wants_many_pages`].
//!
//! While a kernel reads one window of eight pages in order, the next is asked for a line from each
//! page in turn. On Ice Lake that reads a quarter faster, and no layout has to change.

use super::super::isa::{Isa, LINE_BYTES};

const PAGE_BYTES: usize = 4096;
const WINDOW_PAGES: usize = 8;
/// The least by which a prefetch must lead its loads.
pub(super) const WINDOW_BYTES: usize = WINDOW_PAGES * PAGE_BYTES;

/// To be called with each line of the stream. It fetches nothing after `end`, since a window's worth
/// would cost microseconds. Only a prefetch to the first-level cache sets the processor's own going.
#[inline(always)]
pub(super) fn prefetch_in_turn<I: Isa>(isa: I, at: *const u8, end: *const u8) {
    isa.prefetch_near(at.with_addr(in_turn(at.addr()).min(end.addr())));
}

#[inline(always)]
fn in_turn(address: usize) -> usize {
    let line = address % WINDOW_BYTES / LINE_BYTES;
    let (page, turn) = (line % WINDOW_PAGES, line / WINDOW_PAGES);
    address / WINDOW_BYTES * WINDOW_BYTES + page * PAGE_BYTES + turn * LINE_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_window_has_one_turn() {
        let lines = (3 * WINDOW_BYTES..4 * WINDOW_BYTES).step_by(LINE_BYTES);
        let mut fetched: Vec<usize> = lines.clone().map(|line| in_turn(line + 5)).collect();
        assert_eq!([1, 8].map(|turn| fetched[turn] - fetched[0]), [4096, 64]);
        fetched.sort_unstable();
        assert!(fetched.into_iter().eq(lines));
    }
}
