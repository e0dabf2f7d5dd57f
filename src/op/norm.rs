//! `layernorm` along each row, (x - mean) / sqrt(variance + epsilon) * gain + shift, and `rmsnorm`,
//! x / sqrt(mean square + epsilon) * gain.

use super::Op;
use super::coordinate::{Coordinate, size};
use super::operator::{Expected, F32_ROUNDOFF, Operator, product, summation_error};
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::Result;
use crate::format::{Format, Operand, Tensor};

/// PyTorch's default for layernorm, and Llama's for rmsnorm.
pub(crate) const NORM_EPSILON: f32 = 1e-5;

/// One for the mean, three for the variance, two to normalise, two for the gain and shift.
const LAYERNORM_FLOPS_PER_ELEMENT: u64 = 8;
/// Two for the mean square, one to normalise, one for the gain.
const RMSNORM_FLOPS_PER_ELEMENT: u64 = 4;

/// The inputs are x, the gain and any shift. The variance divides by `cols`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Norm {
    pub rows: u64,
    pub cols: u64,
    /// A `layernorm`: the mean is taken off, and a shift added.
    pub centred: bool,
}

impl Norm {
    /// `op` is `layernorm` or `rmsnorm`.
    pub(crate) fn of(op: Op, rows: u64, cols: u64) -> Self {
        Self { rows, cols, centred: op == Op::Layernorm }
    }
}

impl Operator for Norm {
    fn parse(op: Op, keys: &Keys) -> Result<Self> {
        Ok(Self::of(op, keys.size("rows", None)?, keys.size("cols", None)?))
    }

    fn draw(op: Op, sizes: &mut Sizes) -> Self {
        Self::of(op, sizes.size(1, 1 << 18), sizes.size(16, 1 << 18))
    }

    fn op(&self) -> Op {
        if self.centred { Op::Layernorm } else { Op::Rmsnorm }
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.rows
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        vec![size("rows", self.rows), size("cols", self.cols)]
    }

    fn flops(&self) -> Option<u64> {
        let each =
            if self.centred { LAYERNORM_FLOPS_PER_ELEMENT } else { RMSNORM_FLOPS_PER_ELEMENT };
        product(&[each, self.rows, self.cols])
    }

    fn inputs(&self, format: Format, _act: Format) -> Vec<Operand> {
        let mut inputs = vec![
            // Off centre, so that a kernel that forgets the mean fails, as does one that adds it.
            Operand { range: -1.0..3.0, ..Operand::new(format, self.rows, self.cols) },
            Operand { range: 0.5..1.5, ..Operand::new(format, 1, self.cols) },
        ];
        inputs.extend(self.centred.then(|| Operand::new(format, 1, self.cols)));
        inputs
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.rows, self.cols)
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        vec![("rows", self.rows), ("cols", self.cols)]
    }

    fn label(&self) -> String {
        format!("{}x{}", self.rows, self.cols)
    }

    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let x = inputs[0].row_values(row);
        let count = x.len() as f64;
        let mean = if self.centred { x.iter().sum::<f64>() / count } else { 0.0 };
        let variance = x.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
        let deviation = (variance + f64::from(NORM_EPSILON)).sqrt();
        let summation = summation_error(x.len());
        // A stable kernel holds the mean to a few units in its last place, however far it is
        // from zero. Only the spread around it is subject to the error of a long sum.
        let mean_error = match self.centred {
            true => 8.0 * F32_ROUNDOFF * mean.abs() / deviation + 4.0 * summation,
            false => 0.0,
        };
        let expected = |col: &usize| {
            let gain = inputs[1].value(0, *col);
            let shift = inputs.get(2).map_or(0.0, |shift| shift.value(0, *col));
            let normal = (x[*col] - mean) / deviation;
            let normal_error = mean_error + normal.abs() * (2.0 * summation + mean_error.powi(2));
            Expected {
                value: normal * gain + shift,
                tolerance: normal_error * gain.abs() + 2.0 * F32_ROUNDOFF * shift.abs(),
            }
        };
        cols.iter().map(expected).collect()
    }
}
