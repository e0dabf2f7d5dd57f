//! The indices of a sparse operand while it is timed. Unlike values, they cannot come from a pool.

use super::buffer::Buffer;
use super::isa::LINE_BYTES;
use super::program::CpuProgram;
use crate::error::Result;

/// Follows each copy, so that prefetching past its end does not warm the next.
const GAP_BYTES: usize = 64 * LINE_BYTES;

/// A copy for each call of a sample. Between two samples of one job, the round's probes of DRAM
/// push them all out of the caches.
#[derive(Default)]
pub(crate) struct IndexCopies {
    buffer: Option<Buffer>,
    stride: usize,
}

impl IndexCopies {
    /// The memory that making a program's indices and one copy takes.
    pub fn least_bytes(program: &dyn CpuProgram) -> u128 {
        3 * size_of::<u32>() as u128 * program.most_indices() as u128
    }

    /// Makes enough copies for a sample of `calls` calls, unless they are there.
    pub fn grow_for(&mut self, program: &dyn CpuProgram, calls: u32) -> Result<()> {
        let bytes = size_of::<u32>() * program.most_indices();
        self.stride = (bytes + GAP_BYTES).next_multiple_of(LINE_BYTES);
        let wanted = self.stride * calls as usize;
        if bytes == 0 || wanted <= self.buffer.as_ref().map_or(0, Buffer::len) {
            return Ok(());
        }
        let indices = program.indices();
        let buffer = self.buffer.insert(Buffer::filled(wanted, 0)?);
        for copy in buffer.bytes().chunks_mut(self.stride) {
            let words = copy.as_chunks_mut().0.iter_mut().zip(&indices);
            words.for_each(|(word, index)| *word = index.to_ne_bytes());
        }
        Ok(())
    }

    /// The copy for this call of a sample, or null for a program without indices.
    pub fn of_call(&self, call: usize) -> *const u32 {
        let start = |buffer: &Buffer| buffer.start().wrapping_add(call * self.stride).cast_const();
        self.buffer.as_ref().map_or(std::ptr::null(), start).cast()
    }
}
