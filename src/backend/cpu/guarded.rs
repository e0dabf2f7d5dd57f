//! One untimed call on real inputs, with every buffer between guards.

use super::buffer::Buffer;
use super::isa::LINE_BYTES;
use super::program::{CpuProgram, MOST_INPUTS, Operands};
use super::workers::Workers;
use crate::error::{Error, Result};
use crate::format::Tensor;

/// A NaN in every float format, so that a stray read shows in the output too.
const POISON: u8 = 0xff;
const GUARD_BYTES: usize = 4 * LINE_BYTES;

struct Guarded(Buffer);

impl Guarded {
    fn new(bytes: usize) -> Result<Self> {
        Buffer::filled(bytes + 2 * GUARD_BYTES, POISON).map(Self)
    }

    fn start(&self) -> *mut u8 {
        self.0.start().wrapping_add(GUARD_BYTES)
    }

    fn contents(&mut self) -> &mut [u8] {
        let end = self.0.len() - GUARD_BYTES;
        &mut self.0.bytes()[GUARD_BYTES..end]
    }

    fn is_intact(&mut self) -> bool {
        let bytes = self.0.bytes();
        let mut guards = bytes[..GUARD_BYTES].iter().chain(&bytes[bytes.len() - GUARD_BYTES..]);
        guards.all(|byte| *byte == POISON)
    }
}

/// The bytes of the output. The program was made for this many workers.
pub(crate) fn call_once(
    program: &dyn CpuProgram,
    tensors: &[Tensor],
    workers: &mut Workers,
) -> Result<Vec<u8>> {
    let needs = program.needs();
    let mut inputs = Vec::with_capacity(MOST_INPUTS);
    for (index, bytes) in needs.input_bytes.into_iter().enumerate() {
        let mut input = Guarded::new(bytes)?;
        if bytes > 0 {
            program.lay_out(tensors, index, input.contents());
        }
        inputs.push(input);
    }
    let scratch_stride = needs.scratch_bytes.next_multiple_of(LINE_BYTES);
    let mut output = Guarded::new(needs.output_bytes)?;
    let mut scratch = Guarded::new(scratch_stride * workers.count())?;
    let mut shared = Guarded::new(needs.shared_bytes)?;
    let indices = program.indices();
    let operands = Operands {
        inputs: std::array::from_fn(|index| inputs[index].start().cast_const()),
        indices: indices.as_ptr(),
        output: output.start(),
        scratch: scratch.start(),
        scratch_stride,
        shared: shared.start(),
    };
    // SAFETY: each buffer has the size asked for and starts on a line, and guards follow them.
    unsafe { program.call(&operands, workers) };
    drop(inputs);
    if !(output.is_intact() && scratch.is_intact() && shared.is_intact()) {
        return Err(Error::device("the kernel wrote outside its buffers"));
    }
    Ok(output.contents().to_vec())
}

#[cfg(test)]
mod tests {
    use super::super::program::Needs;
    use super::*;

    struct WritesAt(isize);

    impl CpuProgram for WritesAt {
        fn needs(&self) -> Needs {
            Needs { output_bytes: 3, ..Needs::default() }
        }

        unsafe fn run(&self, operands: &Operands, _: usize, _: usize) {
            // SAFETY: the test stays within the guards.
            unsafe { operands.output.offset(self.0).write(7) }
        }
    }

    #[test]
    fn a_write_beside_the_output_is_an_error() {
        let mut workers = Workers::new(&[0]).unwrap();
        assert_eq!(call_once(&WritesAt(2), &[], &mut workers).unwrap(), [POISON, POISON, 7]);
        assert!(call_once(&WritesAt(3), &[], &mut workers).is_err());
        assert!(call_once(&WritesAt(-1), &[], &mut workers).is_err());
    }
}
