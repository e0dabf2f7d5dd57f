//! The operators, and the formats in which each has kernels.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::format::Format;

/// An operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Op {
    /// A matrix times a vector.
    Gemv,
    /// A matrix times a transposed matrix.
    Gemm,
    /// `a + b`.
    Add,
    /// `(a + b) * c` in one pass.
    AddMul,
    /// Softmax along each row.
    Softmax,
    /// Layer normalisation along each row, with a gain and a shift.
    Layernorm,
    /// A sparse matrix, in compressed rows, times a dense one.
    Spmm,
    /// Normalisation of each row by its root mean square, with a gain.
    Rmsnorm,
    /// GELU, in its tanh form.
    Gelu,
    /// `silu(a) * b`: the gate of a SwiGLU block.
    SiluMul,
    /// Scaled dot-product attention.
    Attention,
    /// A convolution over height and width.
    Conv2d,
}

impl Op {
    /// Every operator.
    pub const ALL: &[Op] = &[
        Op::Gemv,
        Op::Gemm,
        Op::Add,
        Op::AddMul,
        Op::Softmax,
        Op::Layernorm,
        Op::Spmm,
        Op::Rmsnorm,
        Op::Gelu,
        Op::SiluMul,
        Op::Attention,
        Op::Conv2d,
    ];

    /// The name in workload text.
    pub fn name(self) -> &'static str {
        match self {
            Op::Gemv => "gemv",
            Op::Gemm => "gemm",
            Op::Add => "add",
            Op::AddMul => "add_mul",
            Op::Softmax => "softmax",
            Op::Layernorm => "layernorm",
            Op::Spmm => "spmm",
            Op::Rmsnorm => "rmsnorm",
            Op::Gelu => "gelu",
            Op::SiluMul => "silu_mul",
            Op::Attention => "attention",
            Op::Conv2d => "conv2d",
        }
    }

    /// Whether `format` is that of dense weights, rather than of the data.
    pub(crate) fn has_weights(self) -> bool {
        matches!(self, Op::Gemv | Op::Gemm | Op::Conv2d)
    }
}

/// An operator in its formats, whatever the shape: what is timed together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Family {
    pub op: Op,
    pub format: Format,
    pub act: Format,
}

impl Family {
    /// With the default format of activations.
    pub(crate) fn new(op: Op, format: Format) -> Self {
        Self { op, format, act: format.default_act() }
    }

    /// Every operator in every format that has a kernel.
    pub(crate) fn runnable() -> impl Iterator<Item = Family> {
        use Format::{Bf16, F16, F32, Int4, Int8, Q4_0, Q8_0, Tf32};
        Op::ALL.iter().flat_map(|op| {
            let formats: &[Format] = match op {
                Op::Gemv => Format::ALL,
                Op::Gemm => &[F32, Tf32, F16, Bf16, Int8, Int4, Q8_0, Q4_0],
                Op::Conv2d => &[F32, F16, Bf16, Int8],
                Op::Attention => &[F32, F16, Bf16, Q8_0],
                _ => &[F32, F16, Bf16],
            };
            formats.iter().map(|format| Family::new(*op, *format))
        })
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.op, self.format)?;
        if self.act != self.format.default_act() {
            write!(f, " with {} activations", self.act)?;
        }
        Ok(())
    }
}
