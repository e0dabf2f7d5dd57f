//! `softmax` along each row.

use super::operator::{Expected, F32_ROUNDOFF, Operand, Operator, product, summation_error};
use crate::format::{Format, Tensor};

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
