//! `softmax` along each row.

use super::Op;
use super::coordinate::{Coordinate, size, switch};
use super::operator::{Expected, F32_ROUNDOFF, Operator, product, summation_error};
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::Result;
use crate::format::{Format, Operand, Tensor};

/// Subtract the maximum, exponentiate, add and scale. Finding the maximum is not counted.
pub(super) const FLOPS_PER_ELEMENT: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Softmax {
    pub rows: u64,
    pub cols: u64,
    /// Unfused, the rows' statistics take a pass over the input of their own.
    pub fused: bool,
}

impl Operator for Softmax {
    fn parse(_: Op, keys: &Keys) -> Result<Self> {
        let (rows, cols) = (keys.size("rows", None)?, keys.size("cols", None)?);
        Ok(Self { rows, cols, fused: keys.switch("fused", true)? })
    }

    fn draw(_: Op, sizes: &mut Sizes) -> Self {
        let (rows, cols) = (sizes.size(1, 1 << 18), sizes.size(16, 1 << 18));
        Self { rows, cols, fused: !sizes.one_in(3) }
    }

    fn op(&self) -> Op {
        Op::Softmax
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.rows
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        vec![size("rows", self.rows), size("cols", self.cols), switch("fused", self.fused)]
    }

    fn flops(&self) -> Option<u64> {
        product(&[FLOPS_PER_ELEMENT, self.rows, self.cols])
    }

    fn inputs(&self, format: Format, _act: Format) -> Vec<Operand> {
        vec![Operand { range: -6.0..6.0, ..Operand::new(format, self.rows, self.cols) }]
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.rows, self.cols)
    }

    fn temporary_bytes(&self, format: Format, _act: Format) -> Option<u64> {
        if self.fused { Some(0) } else { Some(format.matrix_bytes(self.rows, self.cols)?.get()) }
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        vec![("rows", self.rows), ("cols", self.cols)]
    }

    fn other_keys(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((!self.fused).then(|| ("fused", "0".to_owned())))
    }

    fn label(&self) -> String {
        let unfused = if self.fused { "" } else { "_unfused" };
        format!("{}x{}{unfused}", self.rows, self.cols)
    }

    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let x = inputs[0].row_values(row);
        let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let sum: f64 = x.iter().map(|x| (x - largest).exp()).sum();
        let expected = |col: &usize| {
            let distance = largest - x[*col];
            let value = (-distance).exp() / sum;
            // A rounding of the exponent is magnified by the exponent's size. Past 104 the
            // result is zero in f32, and an infinite distance must not give a NaN.
            let exponential = (16.0 + 4.0 * distance.min(104.0)) * F32_ROUNDOFF;
            Expected { value, tolerance: value * (exponential + summation_error(x.len())) }
        };
        cols.iter().map(expected).collect()
    }
}
