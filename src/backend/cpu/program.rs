//! A kernel or a probe, bound to one shape and ready to be called.

use super::openmp::OpenMpTeam;
use super::workers::Workers;
use crate::error::Result;
use crate::format::{Operand, Tensor};

pub(crate) const MOST_INPUTS: usize = 4;

/// The memory that one call needs.
#[derive(Debug, Clone, Default)]
pub(crate) struct Needs {
    pub input_bytes: [usize; MOST_INPUTS],
    pub output_bytes: usize,
    /// For each thread alone.
    pub scratch_bytes: usize,
    /// For all threads, to hand results from one phase to the next.
    pub shared_bytes: usize,
}

/// The memory of one call. Each part starts on a cache line and has the size that [`Needs`] asks.
/// A line past the end of each input may be read too; its contents must not matter.
///
/// Every thread reads it while the caller, on whose stack it lies, is writing locals beside it, so
/// it has cache lines of its own.
#[derive(Debug, Clone, Copy)]
#[repr(align(128))]
pub(crate) struct Operands {
    pub inputs: [*const u8; MOST_INPUTS],
    /// Those of [`CpuProgram::indices`].
    pub indices: *const u32,
    pub output: *mut u8,
    pub scratch: *mut u8,
    /// From one thread's scratch to the next's.
    pub scratch_stride: usize,
    pub shared: *mut u8,
}

// SAFETY: within a phase, programs give their threads disjoint parts to write.
unsafe impl Sync for Operands {}

impl Operands {
    #[inline]
    pub fn scratch_of(&self, thread: usize) -> *mut u8 {
        self.scratch.wrapping_add(thread * self.scratch_stride)
    }
}

pub(crate) trait CpuProgram: Sync {
    fn needs(&self) -> Needs;

    /// Writes input number `index` in the layout that the program reads.
    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        copy_rows(&tensors[index], to);
    }

    /// The output, from the bytes that a call on these inputs wrote.
    fn read_output(&self, output: &Operand, _: &[Tensor], bytes: Vec<u8>) -> Result<Tensor> {
        Tensor::from_codes(output.format, output.rows as usize, output.cols as usize, bytes)
    }

    /// The threads of another library. [`CpuProgram::run`] is then called once, and shares out the work.
    fn team(&self) -> Option<&OpenMpTeam> {
        None
    }

    /// The most that [`CpuProgram::indices`] can give, known without making them.
    fn most_indices(&self) -> usize {
        0
    }

    /// What a sparse operand has besides its values. Every call must be given exactly these.
    fn indices(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Every thread ends a phase before any begins the next.
    fn phases(&self) -> usize {
        1
    }

    /// Whether a sample must follow an untimed call, which brings its data into a cache.
    fn is_timed_warm(&self) -> bool {
        false
    }

    /// Does one thread's share of one phase.
    ///
    /// # Safety
    /// `operands` meet [`CpuProgram::needs`], and only this phase's other threads are using them.
    unsafe fn run(&self, operands: &Operands, thread: usize, phase: usize);

    /// Runs every phase on every thread.
    ///
    /// # Safety
    /// `operands` meet [`CpuProgram::needs`], and the program was made for this many workers.
    unsafe fn call(&self, operands: &Operands, workers: &mut Workers) {
        if self.team().is_some() {
            // SAFETY: the caller's contract is the same.
            return unsafe { self.run(operands, 0, 0) };
        }
        for phase in 0..self.phases() {
            // SAFETY: `each` returns only when every thread has ended the phase.
            workers.each(&|thread| unsafe { self.run(operands, thread, phase) });
        }
    }
}

pub(crate) fn copy_rows(tensor: &Tensor, to: &mut [u8]) {
    for (row, bytes) in to.chunks_exact_mut(tensor.row_bytes()).enumerate() {
        tensor.read_codes(row, 0, bytes);
    }
}
