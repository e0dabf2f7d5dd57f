//! The loops of the operators that measure each row and then normalise it.
//!
//! `WholeRows` gives each thread a run of rows. A row is read from memory once, prefetched while
//! the one before it is worked on. `ShortRows` does the same a batch of rows at a time, so that
//! one row's sums across lanes overlap the next row's work. `SplitRows` gives each thread an equal
//! run of the elements of a group of rows: all measure their pieces in one phase, and read them again
//! to write in the next. All write past the caches.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;

use super::super::isa::{Isa, LINE_BYTES};
use super::super::program::{Needs, Operands, Program};
use super::PREFETCH_BYTES;
use super::element::Element;
use super::pages::{WINDOW_BYTES, prefetch_in_turn};
use super::staging::{STAGING_BYTES, Staging};
use crate::device::schedule::cpu::{RowsPath, RowsSchedule, share};

/// A long run is measured in chunks of this size, so that each is read from memory once.
const CHUNK_BYTES: usize = 4096;

/// A batch of short rows has about this many elements, and at most this many rows.
const BATCH_ELEMENTS: usize = 1024;
const MOST_BATCH_ROWS: usize = 16;

/// Some elements of one row, and what a pass over them needs.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub x: *const u8,
    pub len: usize,
    /// The inputs that have an element for each column, from this run's first column on.
    pub per_column: [*const u8; 2],
    /// Where `KEEP` holds: room for the run in f32 and a vector more, kept from pass to pass.
    pub kept: *mut u8,
    /// What the pass is to prefetch.
    pub ahead: *const u8,
    /// The end of the thread's rows, if their pages are to be fetched in turn.
    in_turn_until: Option<NonNull<u8>>,
}

impl Run {
    /// Where `KEEP` holds, measuring and writing each prefetch half of a row.
    #[inline(always)]
    fn lead<E: Element, const KEEP: bool>(index: usize) -> usize {
        index * (E::BYTES >> usize::from(KEEP))
    }

    /// To be called with the index of each vector as it is measured.
    #[inline(always)]
    pub fn prefetch<I: Isa, E: Element, const KEEP: bool>(&self, isa: I, index: usize) {
        let lead = Self::lead::<E, KEEP>(index);
        if lead.is_multiple_of(LINE_BYTES) {
            self.prefetch_at(isa, lead);
        }
    }

    #[inline(always)]
    fn prefetch_at<I: Isa>(&self, isa: I, lead: usize) {
        let at = self.ahead.wrapping_add(lead);
        match self.in_turn_until {
            Some(end) if isa.wants_many_pages() => prefetch_in_turn(isa, at, end.as_ptr()),
            _ => isa.prefetch(at),
        }
    }

    #[inline(always)]
    fn part<E: Element>(self, start: usize, len: usize) -> Self {
        let (offset, [gain, shift]) = (start * E::BYTES, self.per_column);
        let per_column = [gain.wrapping_add(offset), shift.wrapping_add(offset)];
        let (x, ahead) = (self.x.wrapping_add(offset), self.ahead.wrapping_add(offset));
        Self { x, len, per_column, ahead, ..self }
    }
}

/// What is known of a run: a value to subtract from its elements, and a sum over them after that.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Statistics {
    pub count: usize,
    pub centre: f64,
    pub sum: f64,
}

/// Its unsafe functions need the run's pointers to cover its elements and a vector more.
pub(super) trait RowOperator: Sync + 'static {
    const PER_COLUMN_INPUTS: usize;

    unsafe fn measure<I: Isa, E: Element, const KEEP: bool>(isa: I, run: Run) -> Statistics;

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

pub(super) fn program<I: Isa, E: Element, O: RowOperator>(
    isa: I,
    schedule: &RowsSchedule,
    rows: u64,
    cols: u64,
) -> Box<dyn Program> {
    let (rows, cols, threads) = (rows as usize, cols as usize, schedule.threads.get().into());
    let group_rows = match schedule.path {
        RowsPath::ShortRows | RowsPath::WholeRows | RowsPath::AlignedRows => None,
        RowsPath::SplitRows => Some(1),
        RowsPath::Unfused => Some(rows),
    };
    let batch_rows = match schedule.path {
        RowsPath::ShortRows => BATCH_ELEMENTS.div_ceil(cols).min(MOST_BATCH_ROWS),
        _ => 1,
    };
    let types = PhantomData;
    Box::new(Rows::<I, E, O> { isa, rows, cols, threads, group_rows, batch_rows, types })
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
    types: PhantomData<(E, O)>,
}

impl<I: Isa, E: Element, O: RowOperator> Program for Rows<I, E, O> {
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
            scratch_bytes: STAGING_BYTES + kept_bytes,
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

/// The unsafe functions have the contract of [`Program::run`].
impl<I: Isa, E: Element, O: RowOperator> Rows<I, E, O> {
    #[inline(always)]
    unsafe fn whole_rows(&self, operands: &Operands, thread: usize) {
        let (isa, rows) = (self.isa, share(self.rows, self.threads, thread));
        let row_bytes = self.cols * E::BYTES;
        let mut staging = self.staging(operands, thread, rows.start * self.cols);
        let mut measured = [Statistics::default(); MOST_BATCH_ROWS];
        let end = operands.inputs[0].wrapping_add(rows.end * row_bytes).cast_mut();
        let in_turn_until = NonNull::new(end).filter(|_| isa.wants_many_pages());
        let more = if in_turn_until.is_some() { WINDOW_BYTES } else { 3 * PREFETCH_BYTES };
        for first in rows.clone().step_by(self.batch_rows) {
            let batch = first..rows.end.min(first + self.batch_rows);
            let lead = if batch.end < rows.end { row_bytes + more } else { 0 };
            let run = |row: usize, lead: usize| {
                let run = self.row(operands, thread, row);
                let kept = run.kept.wrapping_add((row - first) * self.kept_row_bytes());
                // Each pass prefetches half of a batch, so the lines are asked for in their order.
                let ahead = run.x.wrapping_add(lead).wrapping_sub((row - first) * row_bytes / 2);
                Run { kept, ahead, in_turn_until, ..run }
            };
            // SAFETY: the rows are within the operands, and they are this thread's.
            unsafe {
                for (row, statistics) in batch.clone().zip(&mut measured) {
                    *statistics = O::measure::<I, E, true>(isa, run(row, lead));
                }
                for (row, statistics) in batch.clone().zip(&measured) {
                    let run = run(row, lead + batch.len() * row_bytes / 2);
                    Self::write::<true>(isa, run, *statistics, &mut staging);
                }
            }
        }
        // SAFETY: as above.
        unsafe { staging.finish(isa) };
    }

    /// The piece that a thread has of a group's row is number `row + thread`: no other has that sum.
    #[inline(always)]
    unsafe fn measure_pieces(&self, operands: &Operands, thread: usize, first: usize, rows: usize) {
        let (own, chunk) = (share(rows * self.cols, self.threads, thread), CHUNK_BYTES / E::BYTES);
        for row in self.rows_of(&own) {
            let run = self.piece(operands, thread, first, row, &own);
            let mut whole = None;
            for start in (0..run.len).step_by(chunk) {
                let mut part = run.part::<E>(start, chunk.min(run.len - start));
                part.ahead = part.x.wrapping_add(CHUNK_BYTES + PREFETCH_BYTES);
                // SAFETY: the chunk is within the row.
                let next = unsafe { O::measure::<I, E, false>(self.isa, part) };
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
                Self::write::<false>(self.isa, run, whole, &mut staging);
            }
        }
        // SAFETY: as above.
        unsafe { staging.finish(self.isa) };
    }

    #[inline(always)]
    unsafe fn write<const KEEP: bool>(isa: I, run: Run, row: Statistics, staging: &mut Staging) {
        let (centre, scale) = (isa.splat(row.centre as f32), isa.splat(O::scale(row)));
        // SAFETY: each vector starts within the run, and the caller vouches for the output.
        unsafe {
            staging.append::<I, E>(
                isa,
                run.len,
                #[inline(always)]
                |index| O::output::<I, E, KEEP>(isa, run, index, centre, scale),
                #[inline(always)]
                |index| run.prefetch_at(isa, Run::lead::<E, KEEP>(index)),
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
        let kept = operands.scratch_of(thread).wrapping_add(STAGING_BYTES);
        let ahead = x.wrapping_add(PREFETCH_BYTES);
        Run { x, len: self.cols, per_column: [gain, shift], kept, ahead, in_turn_until: None }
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
