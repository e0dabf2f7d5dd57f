//! Long rows of a norm, a tile of a few rows at a time.
//!
//! A row's gain and shift are as long as the row. Once they outgrow the first-level cache, writing
//! row after row reads three lines from the second level for each line of output, and on Zen 5 that
//! lost two fifths of the speed. A tile reads one and a half. Rows of whole lines take turns line by
//! line, and others piece by piece.

use std::ops::Range;

use super::operator::{Measuring, RowOperator, Run, Statistics};
use super::{CHUNK_BYTES, Rows};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::Operands;
use crate::kernel::cpu::PREFETCH_BYTES;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::Element;
use crate::kernel::cpu::staging::{STAGING_BYTES, Staging};
use crate::kernel::rows::cpu_costs::TILE_ROWS;

impl<I: Isa, E: Element, O: RowOperator> Rows<I, E, O> {
    /// Each tile is written in the loop that sums the next one, which is read as one stream.
    ///
    /// # Safety
    /// As for [`CpuProgram::run`](super::CpuProgram::run).
    #[inline(always)]
    pub(super) unsafe fn tiles(&self, operands: &Operands, thread: usize) {
        let (isa, rows) = (self.isa, share(self.rows, self.threads, thread));
        let (per_line, piece) = (LINE_BYTES / E::BYTES, CHUNK_BYTES / E::BYTES);
        let pieces = self.cols.div_ceil(piece);
        let output = |row: usize| operands.output.wrapping_add(row * self.cols * E::BYTES);
        let is_aligned = [0, 1].iter().all(|row| output(*row).addr().is_multiple_of(LINE_BYTES));
        let (mut unwritten, mut measured) = (0..0, [Statistics::default(); TILE_ROWS]);
        for first in (rows.start..rows.end + TILE_ROWS).step_by(TILE_ROWS) {
            let (statistics, tile) = (measured, first..rows.end.min(first + TILE_ROWS));
            let mut stagings: [Staging; TILE_ROWS] = std::array::from_fn(|index| {
                let buffer = operands.scratch_of(thread).wrapping_add(index * STAGING_BYTES);
                Staging::new(buffer, output(unwritten.start + index))
            });
            let is_by_line = is_aligned && unwritten.len() == TILE_ROWS;
            let mut turns = 0..if is_by_line { 0 } else { pieces * unwritten.len() };
            for (index, measured) in measured.iter_mut().enumerate() {
                // Past the thread's last row there is nothing to sum, and only the writing goes on.
                let is_real = first + index < tile.end;
                let row = (first + index).min(rows.end.saturating_sub(1));
                if !is_real && !is_by_line && turns.is_empty() {
                    break;
                }
                let ahead = self.ahead(operands, row, &rows);
                let summed_cols = if is_real { self.cols } else { 0 };
                if !output(row + 1).addr().is_multiple_of(LINE_BYTES) {
                    // Two rows share this line, so it is not streamed, and must be fetched.
                    isa.prefetch(output(row + 1));
                }
                // SAFETY: the rows are within the operands, and they are this thread's.
                unsafe {
                    let mut measuring =
                        Measuring::begin::<E, O>(isa, self.row(operands, thread, row));
                    if is_by_line {
                        let lines = share(self.cols / per_line, TILE_ROWS, index);
                        let next = self.row(operands, thread, row).x.wrapping_add(PREFETCH_BYTES);
                        self.write_lines(
                            operands,
                            (thread, unwritten.start, lines),
                            &statistics,
                            #[inline(always)]
                            || {
                                if measuring.summed + per_line < summed_cols {
                                    // A prefetch to the second level would wait behind the loads from it.
                                    match measuring.summed * E::BYTES {
                                        at if isa.wants_many_pages() => ahead.prefetch(isa, at),
                                        at => isa.prefetch_near(next.wrapping_add(at)),
                                    }
                                    measuring.advance::<E, O>(per_line / I::LANES);
                                }
                            },
                        );
                    }
                    for turn in turns.by_ref().take(pieces) {
                        let (start, own) = (turn / unwritten.len() * piece, turn % unwritten.len());
                        let run = self.row(operands, thread, unwritten.start + own);
                        Self::write::<false>(
                            isa,
                            (run.part::<E>(start, piece.min(self.cols - start)), statistics[own]),
                            &mut stagings[own],
                            #[inline(always)]
                            |_| {
                                if measuring.summed + per_line < summed_cols {
                                    ahead.prefetch(isa, measuring.summed * E::BYTES);
                                    measuring.advance::<E, O>(per_line / I::LANES);
                                }
                            },
                        );
                    }
                    if is_real {
                        *measured = measuring.finish::<E, O, false>(
                            #[inline(always)]
                            |index| ahead.prefetch_each_line(isa, index * E::BYTES),
                        );
                    }
                }
            }
            for staging in stagings.into_iter().take(unwritten.len()) {
                // SAFETY: it has had all of its row.
                unsafe { staging.flush() };
            }
            unwritten = tile;
        }
        isa.end_streaming();
    }

    /// Writes these lines of each row of the tile that starts at row `first`, and calls `on_line` before each.
    #[inline(always)]
    unsafe fn write_lines(
        &self,
        operands: &Operands,
        (thread, first, lines): (usize, usize, Range<usize>),
        statistics: &[Statistics; TILE_ROWS],
        mut on_line: impl FnMut(),
    ) {
        let (isa, per_line, row_bytes) = (self.isa, LINE_BYTES / E::BYTES, self.cols * E::BYTES);
        let factors = statistics.map(|row| (row.centre as f32, O::scale(row)));
        let (run, output) = (self.row(operands, thread, first), operands.output);
        for line in lines {
            for (row, &(centre, scale)) in factors.iter().enumerate() {
                on_line();
                let run = Run { x: run.x.wrapping_add(row * row_bytes), ..run };
                for index in
                    (0..per_line / I::LANES).map(|vector| line * per_line + vector * I::LANES)
                {
                    // SAFETY: the vector is within its row, which starts on a line.
                    unsafe {
                        let y = O::output::<I, E, false>(
                            isa,
                            run,
                            index,
                            isa.splat(centre),
                            isa.splat(scale),
                        );
                        E::store::<I, true>(
                            isa,
                            output.add((first + row) * row_bytes + index * E::BYTES),
                            y,
                        );
                    }
                }
            }
        }
    }
}
