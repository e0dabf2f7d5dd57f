//! A workload: an operator with its shape and formats, and its exact counts.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::operator::{Operand, Operator};
use super::{Attention, Conv2d, Elementwise, Matmul, Norm, Softmax, Spmm};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::units::{Bytes, Flops};

/// An operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Matmul(Matmul),
    Elementwise(Elementwise),
    Softmax(Softmax),
    Norm(Norm),
    Spmm(Spmm),
    Attention(Attention),
    Conv2d(Conv2d),
}

impl Shape {
    fn op(&self) -> Op {
        match self {
            Shape::Matmul(Matmul { vector: true, .. }) => Op::Gemv,
            Shape::Matmul(_) => Op::Gemm,
            Shape::Elementwise(shape) => shape.op(),
            Shape::Softmax(_) => Op::Softmax,
            Shape::Norm(Norm { centred: true, .. }) => Op::Layernorm,
            Shape::Norm(_) => Op::Rmsnorm,
            Shape::Spmm(_) => Op::Spmm,
            Shape::Attention(_) => Op::Attention,
            Shape::Conv2d(_) => Op::Conv2d,
        }
    }

    pub(super) fn operator(&self) -> &dyn Operator {
        match self {
            Shape::Matmul(shape) => shape,
            Shape::Elementwise(shape) => shape,
            Shape::Softmax(shape) => shape,
            Shape::Norm(shape) => shape,
            Shape::Spmm(shape) => shape,
            Shape::Attention(shape) => shape,
            Shape::Conv2d(shape) => shape,
        }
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

/// The arithmetic that a workload must do and the bytes that it must move.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cost {
    flops: Flops,
    bytes: Bytes,
}

impl Cost {
    /// Arithmetic operations; a multiply-add is two.
    pub fn flops(self) -> Flops {
        self.flops
    }

    /// Compulsory traffic: each input read once, scales and indices included, and each output
    /// written once.
    pub fn bytes(self) -> Bytes {
        self.bytes
    }

    /// FLOPs a byte.
    pub fn intensity(self) -> f64 {
        self.flops.get() as f64 / self.bytes.get() as f64
    }
}

/// One call of an operator. It parses from, and prints as, `op:key=value,...`.
///
/// ```
/// let workload: rooftest::Workload = "gemv:n=4096,k=4096,format=f16".parse()?;
/// assert_eq!(workload.cost().bytes().get(), 33_570_816);
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Workload {
    shape: Shape,
    format: Format,
    act: Format,
    cost: Cost,
    footprint: Bytes,
}

impl Workload {
    pub(crate) fn new(shape: Shape, format: Format, act: Format) -> Result<Self> {
        let operator = shape.operator();
        if let Some((key, _)) = (operator.keys().iter()).find(|key| key.1 == 0) {
            return Err(Error::input(format!("`{key}` must be at least 1")));
        }
        operator.check()?;
        let counts = || {
            let inputs = operator.inputs(format, act);
            let structure = Bytes::new(operator.structure_bytes(format)?);
            let mut footprint = operator.output(act).bytes()?.checked_add(structure)?;
            for input in &inputs {
                footprint = footprint.checked_add(input.bytes()?)?;
            }
            let bytes =
                footprint.checked_add(Bytes::new(operator.temporary_bytes(format, act)?))?;
            Some((Cost { flops: Flops::new(operator.flops()?), bytes }, footprint))
        };
        let (cost, footprint) = counts()
            .ok_or_else(|| Error::input("its FLOP or byte count does not fit in 64 bits"))?;
        Ok(Self { shape, format, act, cost, footprint })
    }

    /// The operator.
    pub fn op(&self) -> Op {
        self.shape.op()
    }

    /// The format of the weights, of attention's keys and values, or else of the data.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The format of activations and outputs.
    pub fn act(&self) -> Format {
        self.act
    }

    /// The exact FLOP and byte counts.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// The FLOPs of attention's softmax, which [`Workload::cost`] leaves out.
    pub fn softmax_flops(&self) -> Option<Flops> {
        match self.shape {
            Shape::Attention(shape) => shape.softmax_flops().map(Flops::new),
            _ => None,
        }
    }

    /// The same shape in another format, with that format's default activations.
    pub fn with_format(&self, format: Format) -> Result<Self> {
        Self::new(self.shape, format, format.default_act())
    }

    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    pub(crate) fn family(&self) -> Family {
        Family { op: self.op(), format: self.format, act: self.act }
    }

    /// The size of the inputs and the output.
    pub(crate) fn footprint(&self) -> Bytes {
        self.footprint
    }

    /// The bytes really touched. No kernel moves less, even if a cache serves a second pass.
    pub(crate) fn touched(&self) -> Bytes {
        Bytes::new(
            self.footprint.get() - self.shape.operator().untouched_bytes(self.format, self.act),
        )
    }

    /// Whether a window, a stride or sparsity passes over so much that a kernel can beat the bound.
    pub(crate) fn skips_input(&self) -> bool {
        (self.touched().get() as f64) < 0.9 * self.footprint.get() as f64
    }

    pub(crate) fn inputs(&self) -> Vec<Operand> {
        self.shape.operator().inputs(self.format, self.act)
    }

    pub(crate) fn output(&self) -> Operand {
        self.shape.operator().output(self.act)
    }

    /// `f16::gemv::4096x4096`: a case's name, less the device.
    pub(crate) fn label(&self) -> String {
        let label = format!("{}::{}::{}", self.format, self.op(), self.shape.operator().label());
        if self.act == self.format.default_act() {
            label
        } else {
            format!("{label}_act_{}", self.act)
        }
    }
}
