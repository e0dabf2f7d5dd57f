//! Arithmetic units, by which compute roofs are keyed.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An arithmetic unit. A storage format is not one: int4 weights are multiplied as int8.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// f32 multiply-adds on the vector units.
    FmaF32,
    /// f16 multiply-adds on the vector units.
    FmaF16,
    /// int8 dot products on the vector units.
    DotI8,
    /// TF32 on the matrix units.
    TensorTf32,
    /// f16 on the matrix units.
    TensorF16,
    /// bf16 on the matrix units.
    TensorBf16,
    /// 8-bit floats on the matrix units.
    TensorFp8,
    /// 4-bit floats on the matrix units.
    TensorFp4,
    /// int8 on the matrix units.
    TensorI8,
    /// int4 on the matrix units.
    TensorI4,
}

impl Unit {
    pub(crate) const ALL: [Unit; 10] = [
        Unit::FmaF32,
        Unit::FmaF16,
        Unit::DotI8,
        Unit::TensorTf32,
        Unit::TensorF16,
        Unit::TensorBf16,
        Unit::TensorFp8,
        Unit::TensorFp4,
        Unit::TensorI8,
        Unit::TensorI4,
    ];

    /// The name in files and output.
    pub fn name(self) -> &'static str {
        match self {
            Unit::FmaF32 => "fma_f32",
            Unit::FmaF16 => "fma_f16",
            Unit::DotI8 => "dot_i8",
            Unit::TensorTf32 => "tensor_tf32",
            Unit::TensorF16 => "tensor_f16",
            Unit::TensorBf16 => "tensor_bf16",
            Unit::TensorFp8 => "tensor_fp8",
            Unit::TensorFp4 => "tensor_fp4",
            Unit::TensorI8 => "tensor_i8",
            Unit::TensorI4 => "tensor_i4",
        }
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
