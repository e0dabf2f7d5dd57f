//! The loops of the operators that measure each row and then normalise it.
//!
//! `WholeRows` and `AlignedRows` give each thread a run of rows. A row is read from memory once, and is
//! summed in the loop that writes the one before it, so that arithmetic, reads and writes all overlap.
//! `TiledRows` does the same with a few rows at a time, which are written piece by piece, so that each
//! piece of the gain and the shift comes from the second-level cache once for all of them.
//! `ShortRows` takes a batch of rows at a time, so that one row's sums across lanes overlap the next
//! row's work. `SplitRows` gives each thread an equal run of the elements of a group of rows: all
//! measure their pieces in one phase, and read them again to write in the next. All write past the caches.

mod layernorm;
mod operator;
mod rmsnorm;
mod softmax;
mod tiles;

use std::marker::PhantomData;
use std::ops::Range;

use super::cpu_costs::{CpuRows, RowsPath, TILE_ROWS};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands};
use crate::format::Operand;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Element, with_element};
use crate::kernel::cpu::pages::NarrowWindow;
use crate::kernel::cpu::staging::{STAGING_BYTES, Staging};
use crate::kernel::cpu::{CpuKernel, PREFETCH_BYTES};
use crate::op::{Op, Workload};
use operator::{Measuring, RowOperator, Run, Statistics};

pub(super) use layernorm::Layernorm;
pub(super) use rmsnorm::Rmsnorm;
pub(super) use softmax::Softmax;

/// A long run is measured in chunks of this size, so that each is read from memory once.
const CHUNK_BYTES: usize = 4096;

/// A batch of short rows has about this many elements, and at most this many rows.
const BATCH_ELEMENTS: usize = 1024;
const MOST_BATCH_ROWS: usize = 16;

/// Where a pass prefetches.
#[derive(Clone, Copy)]
struct Ahead {
    start: *const u8,
    /// Of the thread's rows, or null if its pages are not to be fetched in turn.
    end: *const u8,
}

impl Ahead {
    #[inline(always)]
    fn plain(start: *const u8) -> Self {
        Self { start, end: std::ptr::null() }
    }

    #[inline(always)]
    fn prefetch<I: Isa>(self, isa: I, offset: usize) {
        match self.start.wrapping_add(offset) {
            at if isa.wants_many_pages() && !self.end.is_null() => {
                NarrowWindow::prefetch(isa, at, self.end)
            }
            at => isa.prefetch(at),
        }
    }

    /// For offsets that go up by less than a line.
    #[inline(always)]
    fn prefetch_each_line<I: Isa>(self, isa: I, offset: usize) {
        if offset.is_multiple_of(LINE_BYTES) {
            self.prefetch(isa, offset);
        }
    }
}

pub(super) fn program<I: Isa, E: Element, O: RowOperator>(
    isa: I,
    schedule: &CpuRows,
    rows: u64,
    cols: u64,
) -> Box<dyn CpuProgram> {
    let (rows, cols, threads) = (rows as usize, cols as usize, schedule.threads.get().into());
    let group_rows = match schedule.path {
        RowsPath::SplitRows => Some(1),
        RowsPath::Unfused => Some(rows),
        _ => None,
    };
    let batch_rows = match schedule.path {
        RowsPath::ShortRows => BATCH_ELEMENTS.div_ceil(cols).min(MOST_BATCH_ROWS),
        _ => 1,
    };
    let (is_tiled, types) = (schedule.path == RowsPath::TiledRows, PhantomData);
    Box::new(Rows::<I, E, O> { isa, rows, cols, threads, group_rows, batch_rows, is_tiled, types })
}

struct Rows<I, E, O> {
    isa: I,
    rows: usize,
    cols: usize,
    threads: usize,
    /// The rows that threads split between them at a time, unless each takes whole rows.
    group_rows: Option<usize>,
    /// The whole rows that a thread measures before it writes any.
    batch_rows: usize,
    is_tiled: bool,
    types: PhantomData<(E, O)>,
}

impl<I: Isa, E: Element, O: RowOperator> CpuProgram for Rows<I, E, O> {
    fn needs(&self) -> Needs {
        let (row_bytes, bytes) = (self.cols * E::BYTES, self.rows * self.cols * E::BYTES);
        let mut input_bytes = [bytes, 0, 0, 0];
        input_bytes[1..=O::PER_COLUMN_INPUTS].fill(row_bytes);
        let (kept_bytes, pieces) = match self.group_rows {
            None => (self.batch_rows * self.kept_row_bytes(), 0),
            Some(rows) => (0, rows + self.threads),
        };
        Needs {
            input_bytes,
            output_bytes: bytes,
            scratch_bytes: TILE_ROWS * STAGING_BYTES + kept_bytes,
            shared_bytes: pieces * size_of::<Statistics>(),
        }
    }

    fn phases(&self) -> usize {
        self.group_rows.map_or(1, |rows| 2 * (self.rows / rows))
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, phase: usize) {
        self.isa.enter(
            #[inline(always)]
            // SAFETY: the caller's contract is the same, and measuring is the earlier phase.
            || unsafe {
                match self.group_rows {
                    None if self.batch_rows > 1 => self.batches(operands, thread),
                    None if O::PER_COLUMN_INPUTS > 0 && self.is_tiled => {
                        self.tiles(operands, thread)
                    }
                    None => self.whole_rows(operands, thread),
                    Some(rows) if phase.is_multiple_of(2) => {
                        self.measure_pieces(operands, thread, phase / 2 * rows, rows)
                    }
                    Some(rows) => self.write_pieces(operands, thread, phase / 2 * rows, rows),
                }
            },
        );
    }
}

/// The unsafe functions have the contract of [`CpuProgram::run`].
impl<I: Isa, E: Element, O: RowOperator> Rows<I, E, O> {
    #[inline(always)]
    unsafe fn whole_rows(&self, operands: &Operands, thread: usize) {
        let (isa, rows) = (self.isa, share(self.rows, self.threads, thread));
        let per_line = LINE_BYTES / E::BYTES;
        let mut staging = self.staging(operands, thread, rows.start * self.cols);
        let mut unwritten: Option<(Run, Statistics)> = None;
        // SAFETY: the rows are within the operands, and they are this thread's.
        unsafe {
            for row in rows.clone() {
                let (run, ahead) =
                    (self.row(operands, thread, row), self.ahead(operands, row, &rows));
                let mut measuring = Measuring::begin::<E, O>(isa, run);
                if let Some((before, statistics)) = unwritten {
                    Self::write::<true>(
                        isa,
                        (before, statistics),
                        &mut staging,
                        #[inline(always)]
                        |written| {
                            // It stays behind the writing, since both rows keep their values in one place.
                            if measuring.summed + per_line <= written {
                                ahead.prefetch(isa, measuring.summed * E::BYTES);
                                measuring.advance::<E, O>(per_line / I::LANES);
                            }
                        },
                    );
                }
                let statistics = measuring.finish::<E, O, true>(
                    #[inline(always)]
                    |index| ahead.prefetch_each_line(isa, index * E::BYTES),
                );
                unwritten = Some((run, statistics));
            }
            if let Some(last) = unwritten {
                Self::write::<true>(isa, last, &mut staging, |_| {});
            }
            staging.finish(isa);
        }
    }

    /// Measuring and writing each prefetch half of a batch, so the lines are asked for in their order.
    #[inline(always)]
    unsafe fn batches(&self, operands: &Operands, thread: usize) {
        let (isa, rows) = (self.isa, share(self.rows, self.threads, thread));
        let half_row_bytes = self.cols * E::BYTES / 2;
        let mut staging = self.staging(operands, thread, rows.start * self.cols);
        let mut measured = [Statistics::default(); MOST_BATCH_ROWS];
        for first in rows.clone().step_by(self.batch_rows) {
            let (len, ahead) =
                (self.batch_rows.min(rows.end - first), self.ahead(operands, first, &rows));
            let run = |index: usize| {
                let run = self.row(operands, thread, first + index);
                Run { kept: run.kept.wrapping_add(index * self.kept_row_bytes()), ..run }
            };
            let half = |turn: usize| Ahead {
                start: ahead.start.wrapping_add(turn * half_row_bytes),
                ..ahead
            };
            // SAFETY: the rows are within the operands, and they are this thread's.
            unsafe {
                for (row, statistics) in measured[..len].iter_mut().enumerate() {
                    let ahead = half(row);
                    *statistics = Measuring::begin::<E, O>(isa, run(row)).finish::<E, O, true>(
                        #[inline(always)]
                        |index| ahead.prefetch_each_line(isa, index * E::BYTES / 2),
                    );
                }
                for (row, statistics) in measured[..len].iter().enumerate() {
                    let ahead = half(len + row);
                    Self::write::<true>(
                        isa,
                        (run(row), *statistics),
                        &mut staging,
                        #[inline(always)]
                        |index| ahead.prefetch(isa, index * E::BYTES / 2),
                    );
                }
            }
        }
        // SAFETY: as above.
        unsafe { staging.finish(isa) };
    }

    /// For the batch that starts at `row`, of a thread's rows.
    #[inline(always)]
    fn ahead(&self, operands: &Operands, row: usize, rows: &Range<usize>) -> Ahead {
        let at = |row: usize| operands.inputs[0].wrapping_add(row * self.cols * E::BYTES);
        let lead =
            if self.isa.wants_many_pages() { NarrowWindow::BYTES } else { 3 * PREFETCH_BYTES };
        let first = row + usize::from(O::CENTRE_READS_ROW);
        match first + self.batch_rows <= rows.end {
            true => Ahead { start: at(first).wrapping_add(lead), end: at(rows.end) },
            false => Ahead::plain(at(row)),
        }
    }

    /// The piece that a thread has of a group's row is number `row + thread`: no other has that sum.
    #[inline(always)]
    unsafe fn measure_pieces(&self, operands: &Operands, thread: usize, first: usize, rows: usize) {
        let (own, chunk) = (share(rows * self.cols, self.threads, thread), CHUNK_BYTES / E::BYTES);
        for row in self.rows_of(&own) {
            let run = self.piece(operands, thread, first, row, &own);
            let mut whole = None;
            for start in (0..run.len).step_by(chunk) {
                let part = run.part::<E>(start, chunk.min(run.len - start));
                let ahead = Ahead::plain(part.x.wrapping_add(CHUNK_BYTES + PREFETCH_BYTES));
                // SAFETY: the chunk is within the row.
                let next = unsafe {
                    Measuring::begin::<E, O>(self.isa, part).finish::<E, O, false>(
                        #[inline(always)]
                        |index| ahead.prefetch_each_line(self.isa, index * E::BYTES),
                    )
                };
                whole = Some(if let Some(before) = whole { O::merge(before, next) } else { next });
            }
            if let Some(whole) = whole {
                // SAFETY: `needs` counts this piece.
                unsafe { operands.shared.cast::<Statistics>().add(row + thread).write(whole) };
            }
        }
    }

    #[inline(always)]
    unsafe fn write_pieces(&self, operands: &Operands, thread: usize, first: usize, rows: usize) {
        let elements = |thread| share(rows * self.cols, self.threads, thread);
        let (own, pieces) = (elements(thread), operands.shared.cast::<Statistics>());
        let mut staging = self.staging(operands, thread, first * self.cols + own.start);
        for row in self.rows_of(&own) {
            let run = self.piece(operands, thread, first, row, &own);
            // SAFETY: each thread that has a piece of the row wrote its statistics in the phase
            // before, and this piece of the output is this thread's.
            unsafe {
                let mut whole = pieces.add(row + thread).read();
                for other in (0..if run.len < self.cols { self.threads } else { 0 }).rev() {
                    if other != thread && self.rows_of(&elements(other)).contains(&row) {
                        whole = O::merge(whole, pieces.add(row + other).read());
                    }
                }
                Self::write::<false>(
                    self.isa,
                    (run, whole),
                    &mut staging,
                    #[inline(always)]
                    |index| {
                        self.isa.prefetch(run.x.wrapping_add(PREFETCH_BYTES + index * E::BYTES))
                    },
                );
            }
        }
        // SAFETY: as above.
        unsafe { staging.finish(self.isa) };
    }

    /// `on_line` is that of [`Staging::append`].
    #[inline(always)]
    unsafe fn write<const KEEP: bool>(
        isa: I,
        (run, row): (Run, Statistics),
        staging: &mut Staging,
        on_line: impl FnMut(usize),
    ) {
        let (centre, scale) = (isa.splat(row.centre as f32), isa.splat(O::scale(row)));
        // SAFETY: each vector starts within the run, and the caller vouches for the output.
        unsafe {
            staging.append::<I, E>(
                isa,
                run.len,
                #[inline(always)]
                |index| O::output::<I, E, KEEP>(isa, run, index, centre, scale),
                on_line,
            );
        }
    }

    #[inline(always)]
    fn kept_row_bytes(&self) -> usize {
        (4 * self.cols).next_multiple_of(LINE_BYTES) + LINE_BYTES
    }

    #[inline(always)]
    fn row(&self, operands: &Operands, thread: usize, row: usize) -> Run {
        let [x, gain, shift, _] = operands.inputs;
        let x = x.wrapping_add(row * self.cols * E::BYTES);
        let kept = operands.scratch_of(thread).wrapping_add(TILE_ROWS * STAGING_BYTES);
        Run { x, len: self.cols, per_column: [gain, shift], kept }
    }

    /// What `own`, elements of the group that starts at row `first`, has of the group's `row`.
    #[inline(always)]
    fn piece(
        &self,
        operands: &Operands,
        thread: usize,
        first: usize,
        row: usize,
        own: &Range<usize>,
    ) -> Run {
        let start = own.start.saturating_sub(row * self.cols);
        let end = (own.end - row * self.cols).min(self.cols);
        self.row(operands, thread, first + row).part::<E>(start, end - start)
    }

    #[inline(always)]
    fn rows_of(&self, elements: &Range<usize>) -> Range<usize> {
        match elements.is_empty() {
            true => 0..0,
            false => elements.start / self.cols..elements.end.div_ceil(self.cols),
        }
    }

    #[inline(always)]
    fn staging(&self, operands: &Operands, thread: usize, element: usize) -> Staging {
        Staging::new(operands.scratch_of(thread), operands.output.wrapping_add(element * E::BYTES))
    }
}

impl CpuKernel for CpuRows {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Operand { rows, cols, .. } = workload.output();
        with_element!(workload.format(), E => match workload.op() {
            Op::Softmax => program::<I, E, Softmax>(isa, self, rows, cols),
            Op::Layernorm => program::<I, E, Layernorm>(isa, self, rows, cols),
            _ => program::<I, E, Rmsnorm>(isa, self, rows, cols),
        })
    }
}
