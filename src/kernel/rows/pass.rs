//! The passes of the GPU source, which both of its forms share.

use crate::backend::gpu::program::GpuProgram;
use crate::op::{NORM_EPSILON, Op};

/// By their numbers in kernels/rows/rows.cu.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    Whole,
    Summarise,
    Merge,
    Finish,
}

impl Pass {
    /// `source` makes a program from the stem of its name.
    pub(super) fn program(self, op: Op, source: impl Fn(&str) -> GpuProgram) -> GpuProgram {
        let suffix = ["", "_summarise", "_merge", "_finish"][self as usize];
        source(&format!("{op}{suffix}"))
            .define("SOFTMAX", u8::from(op == Op::Softmax))
            .define("CENTRED", u8::from(op == Op::Layernorm))
            .define("EPSILON", format!("{NORM_EPSILON:e}f"))
            .define("PASS", self as u8)
    }
}
