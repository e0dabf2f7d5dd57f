//! `add` and `add_mul` on n elements.
//!
//! Each thread takes an equal run of whole cache lines. It reads each input once and writes the
//! output past the caches, so the bytes moved are the bytes counted.

use std::marker::PhantomData;

use super::super::isa::{Isa, LINE_BYTES};
use super::super::program::{Needs, Operands, Program};
use super::element::Element;
use crate::device::schedule::cpu::{ElementwiseSchedule, share};
use crate::op::Elementwise;

pub(super) fn program<I: Isa, E: Element>(
    isa: I,
    schedule: &ElementwiseSchedule,
    shape: Elementwise,
) -> Box<dyn Program> {
    let (n, threads, element) = (shape.n as usize, schedule.threads.get().into(), PhantomData);
    match shape.function == crate::op::Pointwise::AddMul {
        false => Box::new(Stream::<I, E, false> { isa, n, threads, element }),
        true => Box::new(Stream::<I, E, true> { isa, n, threads, element }),
    }
}

struct Stream<I, E, const MULTIPLY: bool> {
    isa: I,
    n: usize,
    threads: usize,
    element: PhantomData<E>,
}

impl<I: Isa, E: Element, const MULTIPLY: bool> Stream<I, E, MULTIPLY> {
    /// # Safety
    /// `offset` is within the inputs.
    #[inline(always)]
    unsafe fn result(isa: I, [a, b, c, _]: [*const u8; 4], offset: usize) -> I::Floats {
        // SAFETY: a line past the end of an input may be read.
        unsafe {
            let sum = isa.add(E::load(isa, a.add(offset)), E::load(isa, b.add(offset)));
            if MULTIPLY { isa.mul(sum, E::load(isa, c.add(offset))) } else { sum }
        }
    }
}

impl<I: Isa, E: Element, const MULTIPLY: bool> Program for Stream<I, E, MULTIPLY> {
    fn needs(&self) -> Needs {
        let bytes = self.n * E::BYTES;
        let input_bytes = [bytes, bytes, if MULTIPLY { bytes } else { 0 }, 0];
        Needs { input_bytes, output_bytes: bytes, ..Needs::default() }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let (isa, Operands { inputs, output, .. }) = (self.isa, *operands);
        let (bytes, vector_bytes) = (self.n * E::BYTES, I::LANES * E::BYTES);
        let lines = share(bytes / LINE_BYTES, self.threads, thread);
        let has_tail = thread + 1 == self.threads;
        isa.enter(
            #[inline(always)]
            // SAFETY: offsets are within the operands, and those of whole lines are aligned.
            move || unsafe {
                for line in lines.clone() {
                    for vector in 0..LINE_BYTES / vector_bytes {
                        let offset = line * LINE_BYTES + vector * vector_bytes;
                        let result = Self::result(isa, inputs, offset);
                        E::store::<I, true>(isa, output.add(offset), result);
                    }
                }
                let mut offset = lines.end * LINE_BYTES;
                while has_tail && offset < bytes {
                    let result = Self::result(isa, inputs, offset);
                    E::store_first(isa, output.add(offset), (bytes - offset) / E::BYTES, result);
                    offset += vector_bytes;
                }
                isa.end_streaming();
            },
        );
    }
}
