//! `gemm` and `gemv`: y[m, n] = x[m, k] times W[n, k] transposed, plus an optional bias[n].

use super::Op;
use super::coordinate::{Coordinate, size, switch};
use super::operator::{Expected, Operator, product, summation_error};
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::Result;
use crate::format::{Format, Operand, Tensor, quantise_activations};

/// The inputs are x, W and then any bias. The pairs of a batch are stacked along the rows, and
/// each has its own bias.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Matmul {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub batch: u64,
    pub bias: bool,
    /// A `gemv`: one row, one pair and no bias.
    pub vector: bool,
}

impl Matmul {
    pub(crate) fn gemv(n: u64, k: u64) -> Self {
        Self { vector: true, ..Self::gemm(1, n, k) }
    }

    pub(crate) fn gemm(m: u64, n: u64, k: u64) -> Self {
        Self { m, n, k, batch: 1, bias: false, vector: false }
    }

    fn products(&self, x: &[f64], inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let pair = row / self.m as usize;
        let expected = |col: &usize| {
            let w = inputs[1].row_values(pair * self.n as usize + col);
            let bias = inputs.get(2).map_or(0.0, |bias| bias.value(pair, *col));
            dot(x, &w, bias)
        };
        cols.iter().map(expected).collect()
    }
}

pub(super) fn dot(x: &[f64], w: &[f64], bias: f64) -> Expected {
    let terms = x.iter().zip(w).map(|(x, w)| x * w);
    let (value, magnitude) =
        terms.fold((bias, bias.abs()), |(sum, size), term| (sum + term, size + term.abs()));
    Expected { value, tolerance: magnitude * summation_error(x.len()) }
}

/// A row of x as a kernel on integer dot products has it, if weights in this format suit those.
pub(super) fn quantised(mut x: Vec<f64>, weights: Format) -> Vec<f64> {
    if let Some(run) = weights.activation_run(x.len()) {
        for run in x.chunks_mut(run) {
            let narrow: Vec<f32> = run.iter().map(|value| *value as f32).collect();
            let (codes, scale) = quantise_activations(&narrow);
            for (value, code) in run.iter_mut().zip(codes) {
                *value = f64::from(code) * f64::from(scale);
            }
        }
    }
    x
}

impl Operator for Matmul {
    fn parse(op: Op, keys: &Keys) -> Result<Self> {
        let size = |key| keys.size(key, None);
        if op == Op::Gemv {
            return Ok(Self::gemv(size("n")?, size("k")?));
        }
        Ok(Self {
            batch: keys.size("batch", Some(1))?,
            bias: keys.switch("bias", false)?,
            ..Self::gemm(size("m")?, size("n")?, size("k")?)
        })
    }

    fn draw(op: Op, sizes: &mut Sizes) -> Self {
        if op == Op::Gemv {
            return Self::gemv(sizes.size(16, 1 << 17), sizes.size(16, 1 << 16));
        }
        let plain =
            Self::gemm(sizes.size(1, 1 << 13), sizes.size(16, 1 << 15), sizes.size(16, 1 << 15));
        Self { batch: sizes.seldom(5, 32), bias: sizes.switch(), ..plain }
    }

    fn op(&self) -> Op {
        if self.vector { Op::Gemv } else { Op::Gemm }
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.batch
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        let (n, k) = (size("n", self.n), size("k", self.k));
        if self.vector {
            return vec![n, k];
        }
        vec![size("m", self.m), n, k, size("batch", self.batch), switch("bias", self.bias)]
    }

    fn flops(&self) -> Option<u64> {
        product(&[2, self.batch, self.m, self.n, self.k])
    }

    fn inputs(&self, format: Format, act: Format) -> Vec<Operand> {
        let mut inputs = vec![
            Operand::new(act, self.batch.saturating_mul(self.m), self.k),
            Operand::new(format, self.batch.saturating_mul(self.n), self.k),
        ];
        inputs.extend(self.bias.then(|| Operand::new(act, self.batch, self.n)));
        inputs
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.batch.saturating_mul(self.m), self.n)
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        let keys = [
            (!self.vector).then_some(("m", self.m)),
            Some(("n", self.n)),
            Some(("k", self.k)),
            (self.batch != 1).then_some(("batch", self.batch)),
            self.bias.then_some(("bias", 1)),
        ];
        keys.into_iter().flatten().collect()
    }

    fn label(&self) -> String {
        let Self { m, n, k, batch, .. } = *self;
        let rows = if self.vector { String::new() } else { format!("{m}x") };
        let batch = if batch > 1 { format!("_batch{batch}") } else { String::new() };
        let bias = if self.bias { "_bias" } else { "" };
        format!("{rows}{n}x{k}{batch}{bias}")
    }

    /// With x quantised, where the weights suit integer dot products.
    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let x = quantised(inputs[0].row_values(row), inputs[1].format());
        self.products(&x, inputs, row, cols)
    }

    /// A kernel may as well widen such weights, and leave x as it is.
    fn also_expected(
        &self,
        inputs: &[Tensor],
        row: usize,
        cols: &[usize],
    ) -> Option<Vec<Expected>> {
        let widened = || self.products(&inputs[0].row_values(row), inputs, row, cols);
        inputs[1].format().has_integer_codes().then(widened)
    }
}
