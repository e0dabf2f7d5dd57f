//! Operators: their shapes, counts, f64 references and tolerances, and workload text.

mod attention;
mod conv2d;
mod elementwise;
mod family;
mod matmul;
mod norm;
mod operator;
mod product_error;
mod softmax;
mod spmm;
#[cfg(test)]
mod tests;
mod text;
mod verify;
mod workload;

pub(crate) use attention::Attention;
pub(crate) use conv2d::{Axis, Conv2d};
pub(crate) use elementwise::{Elementwise, GELU_COEFFICIENTS, Pointwise};
pub(crate) use family::Family;
pub use family::Op;
pub(crate) use matmul::Matmul;
pub(crate) use norm::{NORM_EPSILON, Norm};
pub(crate) use operator::Operand;
pub(crate) use product_error::GaussianProduct;
pub(crate) use softmax::Softmax;
pub(crate) use spmm::{Csr, Spmm};
pub(crate) use workload::Shape;
pub use workload::{Cost, Workload};
