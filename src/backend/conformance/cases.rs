//! The cases on which every kernel is held to the reference: shapes, each with a kind of values.

use super::shapes::{
    FEW_SHAPES, gemm_shapes, gemv_shapes, row_shapes, spmm_shapes, written_shapes,
};
use crate::device::DeviceSize;
use crate::error::Result;
use crate::format::{Codec, Format, Tensor};
use crate::op::{Elementwise, Family, Matmul, Norm, Op, Shape, Softmax, Spmm, Workload};

/// So many products of 127 and -128 overflow a sum of 32 bits.
const OVERFLOWING_K: u64 = 140_000;

#[derive(Debug, Clone)]
pub(crate) struct Case {
    pub workload: Workload,
    pub values: Values,
    /// Too costly to force on every variant, so only the one that would be selected runs it.
    pub costly: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    Seeded,
    /// The first input is all zeros, which a quantiser or a variance may divide by.
    Zeros,
    /// Rows of the least and of the greatest code, against rows of the largest activations.
    ExtremeCodes,
    /// A row of weights for each byte that is not a NaN or infinite, however large or small.
    EveryCode,
    /// -inf but for two zeros, at the end of a row or at its start.
    Masked,
    /// Rows near 1e4 and near -1e4. Against the latter, padding of zeros would be the maximum.
    FarFromZero,
    /// The first input reaches some hundreds either way, where a plain exponential overflows.
    Huge,
}

impl Values {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Values::Seeded => "seeded values",
            Values::Zeros => "zeros",
            Values::ExtremeCodes => "the ends of the integer range",
            Values::EveryCode => "every code",
            Values::Masked => "rows of -inf",
            Values::FarFromZero => "values near 1e4",
            Values::Huge => "values that overflow an exponential",
        }
    }
}

impl Case {
    pub(super) fn inputs(&self) -> Result<Vec<Tensor>> {
        let mut inputs = self.workload.seeded_inputs()?;
        let seeded = inputs[0].clone();
        let like = |tensor: &Tensor, value: &dyn Fn(usize, usize) -> f32| {
            Tensor::from_fn(tensor.format(), tensor.rows(), tensor.cols(), value)
        };
        let sign = |row: usize| if row.is_multiple_of(2) { 1.0 } else { -1.0 };
        inputs[0] = match self.values {
            Values::Seeded => seeded,
            Values::Zeros => like(&seeded, &|_, _| 0.0)?,
            Values::ExtremeCodes => {
                // Encoding saturates. Activations are small so that the sums fit in f16.
                inputs[1] = like(&inputs[1], &|row, _| -sign(row) * 1e3)?;
                like(&seeded, &|row, _| sign(row) / 1024.0)?
            }
            Values::EveryCode => {
                let (format, cols) = (inputs[1].format(), inputs[1].cols());
                let mut bytes: Vec<u8> = (0..=u8::MAX).collect();
                let all = Tensor::repeating(format, &bytes, format.block_elements())?;
                for byte in bytes.iter_mut().filter(|byte| !all.value(**byte as _, 0).is_finite()) {
                    *byte = 0;
                }
                inputs[1] = Tensor::repeating(format, &bytes, cols)?;
                like(&seeded, &|row, _| -sign(row) / 1024.0)?
            }
            Values::Masked => like(&seeded, &|row, col| {
                let from_edge = if row.is_multiple_of(2) { seeded.cols() - 1 - col } else { col };
                if from_edge < 2 { 0.0 } else { f32::NEG_INFINITY }
            })?,
            Values::Huge => like(&seeded, &|row, col| 64.0 * seeded.value(row, col) as f32)?,
            Values::FarFromZero => {
                // A deviation of about 1, or the least that the format can hold out there.
                let spread = Codec::of(seeded.format())?.rounding_error(1e4).max(1.0);
                let value = |row, col| sign(row) * 1e4 + (spread * seeded.value(row, col)) as f32;
                like(&seeded, &value)?
            }
        };
        Ok(inputs)
    }
}

pub(crate) fn cases(family: Family, device: DeviceSize) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let mut add = |shape, values, costly| -> Result<()> {
        let workload = Workload::new(shape, family.format, family.act)?;
        cases.push(Case { workload, values, costly });
        Ok(())
    };
    match family.op {
        Op::Gemv | Op::Gemm => {
            let vector = family.op == Op::Gemv;
            for shape in if vector { gemv_shapes() } else { gemm_shapes() } {
                add(Shape::Matmul(shape), Values::Seeded, false)?;
            }
            let shape = |n, k| {
                Shape::Matmul(if vector { Matmul::gemv(n, k) } else { Matmul::gemm(3, n, k) })
            };
            add(shape(5, 77), Values::Zeros, false)?;
            if family.format.default_act() != family.format {
                add(shape(256, 131), Values::EveryCode, false)?;
            }
            if family.format.has_row_scale() {
                add(shape(5, 515), Values::ExtremeCodes, false)?;
                add(shape(5, OVERFLOWING_K), Values::ExtremeCodes, true)?;
            }
        }
        Op::Spmm => {
            for shape in spmm_shapes() {
                add(Shape::Spmm(shape), Values::Seeded, false)?;
            }
            add(Shape::Spmm(Spmm::new(5, 9, 77, 0.5)), Values::Zeros, false)?;
        }
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
            let shape = |n| Shape::Elementwise(Elementwise::of(family.op, n));
            for n in [1, 7, 8, 65, 1023, 4096, 8193, 32_767, 300_001] {
                add(shape(n), Values::Seeded, false)?;
            }
            add(shape(77), Values::Zeros, false)?;
            if matches!(family.op, Op::Gelu | Op::SiluMul) {
                add(shape(77), Values::Huge, false)?;
            }
        }
        Op::Attention | Op::Conv2d => {
            let shapes = written_shapes(family.op)?;
            for shape in &shapes {
                add(*shape, Values::Seeded, false)?;
            }
            for shape in &shapes[..FEW_SHAPES] {
                add(*shape, Values::Zeros, false)?;
                if family.op == Op::Attention {
                    add(*shape, Values::Huge, false)?;
                }
            }
        }
        Op::Softmax | Op::Layernorm | Op::Rmsnorm => {
            let softmax = family.op == Op::Softmax;
            let shape = |rows, cols| match softmax {
                true => Shape::Softmax(Softmax { rows, cols, fused: true }),
                false => Shape::Norm(Norm::of(family.op, rows, cols)),
            };
            for (rows, cols) in row_shapes() {
                add(shape(rows, cols), Values::Seeded, false)?;
            }
            for cols in [13, 301, 4096, 20_001] {
                add(shape(2, cols), Values::Zeros, false)?;
                add(shape(2, cols), Values::FarFromZero, false)?;
                if softmax {
                    add(shape(2, cols), Values::Masked, false)?;
                    let unfused = Softmax { rows: 3, cols, fused: false };
                    add(Shape::Softmax(unfused), Values::Seeded, false)?;
                }
            }
            // More segments than a block has threads. f32 gets there with the fewest elements.
            if device.is_gpu() && family.format == Format::F32 {
                add(shape(1, 4_300_001), Values::Seeded, true)?;
            }
        }
    }
    Ok(cases)
}

/// For an interpreter: the least that cuts every edge, and goes twice round every loop that has a
/// barrier in it.
pub(crate) fn few_cases(family: Family) -> Result<Vec<Case>> {
    let gemm =
        |m, n, k, batch| Shape::Matmul(Matmul { batch, bias: true, ..Matmul::gemm(m, n, k) });
    let softmax = |rows, cols, fused| Shape::Softmax(Softmax { rows, cols, fused });
    let rows = [(5, 13), (2, 1101), (1, 8201)];
    let shapes: Vec<Shape> = match family.op {
        Op::Gemv => [(9, 77), (5, 4119)].map(|(n, k)| Shape::Matmul(Matmul::gemv(n, k))).into(),
        Op::Gemm => vec![gemm(5, 67, 33, 1), gemm(129, 3, 1, 2)],
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
            let shape = |n| Shape::Elementwise(Elementwise::of(family.op, n));
            vec![shape(13), shape(16_391)]
        }
        Op::Softmax => {
            let fused = rows.map(|(rows, cols)| softmax(rows, cols, true));
            [&fused[..], &[softmax(2, 67, false)]].concat()
        }
        Op::Attention | Op::Conv2d => written_shapes(family.op)?[..FEW_SHAPES].into(),
        Op::Layernorm | Op::Rmsnorm => {
            rows.map(|(rows, cols)| Shape::Norm(Norm::of(family.op, rows, cols))).into()
        }
        Op::Spmm => {
            let shapes = [(7, 131, 33, 0.7), (19, 5, 1025, 0.999), (3, 9, 5, 1.0)];
            shapes.map(|(m, n, k, sparsity)| Shape::Spmm(Spmm::new(m, n, k, sparsity))).into()
        }
    };
    let case = |shape| {
        let workload = Workload::new(shape, family.format, family.act)?;
        Ok(Case { workload, values: Values::Seeded, costly: false })
    };
    shapes.into_iter().map(case).collect()
}
