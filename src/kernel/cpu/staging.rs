//! Writes rows of any alignment past the caches, in whole lines.
//!
//! An ordinary store first reads its line from memory, which costs as much as the write. The lines
//! within a row are streamed directly. One that rows share is gathered here first.

use super::element::Element;
use crate::backend::cpu::isa::{Isa, LINE_BYTES};

/// Two lines, each with room for a last vector that overhangs it.
pub(crate) const STAGING_BYTES: usize = 4 * LINE_BYTES;

pub(crate) struct Staging {
    /// The line being gathered, and the one that is free.
    lines: [*mut u8; 2],
    /// The line of output that is being gathered.
    output: *mut u8,
    /// The bytes of that line that come before the first row. Another thread may be writing them.
    foreign: usize,
    filled: usize,
}

impl Staging {
    /// `buffer` has `STAGING_BYTES` and starts on a line. The first row starts at `output`.
    #[inline(always)]
    pub fn new(buffer: *mut u8, output: *mut u8) -> Self {
        let (foreign, lines) =
            (output.addr() % LINE_BYTES, [buffer, buffer.wrapping_add(STAGING_BYTES / 2)]);
        Self { lines, output: output.wrapping_sub(foreign), foreign, filled: foreign }
    }

    /// Appends `len` elements. `values` gives the vector that starts at an index under `len`, and
    /// `on_line` hears of the index at which each whole line starts, when all before it have been taken.
    ///
    /// # Safety
    /// The output has room for them.
    #[inline(always)]
    pub unsafe fn append<I: Isa, E: Element>(
        &mut self,
        isa: I,
        len: usize,
        values: impl Fn(usize) -> I::Floats,
        mut on_line: impl FnMut(usize),
    ) {
        let (per_line, [shared, free]) = (LINE_BYTES / E::BYTES, self.lines);
        let head = (LINE_BYTES - self.filled) / E::BYTES;
        on_line(0);
        // SAFETY: staged vectors start within their line, and streamed ones are aligned and whole.
        unsafe {
            for index in (0..per_line).step_by(I::LANES) {
                if index < head.min(len) {
                    E::store::<I, false>(
                        isa,
                        shared.add(self.filled + index * E::BYTES),
                        values(index),
                    );
                }
            }
            if len < head {
                self.filled += len * E::BYTES;
                return;
            }
            let (mut start, mut to) = (head, self.output.add(LINE_BYTES));
            while start + per_line <= len {
                on_line(start);
                for index in (0..per_line).step_by(I::LANES) {
                    E::store::<I, true>(isa, to.add(index * E::BYTES), values(start + index));
                }
                (start, to) = (start + per_line, to.add(LINE_BYTES));
            }
            for index in (0..per_line).step_by(I::LANES) {
                if start + index < len {
                    E::store::<I, false>(isa, free.add(index * E::BYTES), values(start + index));
                }
            }
            // Last, because loading what several stores have only just written stalls.
            if self.foreign > 0 {
                self.copy_out(LINE_BYTES);
            } else {
                for offset in (0..LINE_BYTES).step_by(4 * I::LANES) {
                    isa.store_f32::<true>(
                        self.output.add(offset),
                        isa.load_f32(shared.add(offset)),
                    );
                }
            }
            *self = Self {
                lines: [free, shared],
                output: to,
                foreign: 0,
                filled: (len - start) * E::BYTES,
            };
        }
    }

    /// # Safety
    /// The output has room for all that was appended.
    #[inline(always)]
    pub unsafe fn finish<I: Isa>(self, isa: I) {
        // SAFETY: the caller's contract is the same.
        unsafe { self.flush() };
        isa.end_streaming();
    }

    /// Writes what is left, without waiting for the streamed lines to arrive.
    ///
    /// # Safety
    /// The output has room for all that was appended.
    #[inline(always)]
    pub unsafe fn flush(self) {
        // SAFETY: the caller's contract is the same.
        unsafe { self.copy_out(self.filled) }
    }

    /// Writes this thread's part of the gathered line, up to byte `end`.
    #[inline(always)]
    unsafe fn copy_out(&self, end: usize) {
        let [from, to] = [self.lines[0], self.output].map(|line| line.wrapping_add(self.foreign));
        // SAFETY: only bytes that were appended are written.
        unsafe { to.copy_from_nonoverlapping(from, end - self.foreign) }
    }
}
