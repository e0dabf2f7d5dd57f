//! `spmm`: C[m, n] = A[m, k] times B[k, n], with A in compressed sparse rows (CSR) and B dense.

mod pattern;
mod sparsity;

use super::Op;
use super::coordinate::{Coordinate, size};
use super::operator::{Expected, Operator, product, rows_bytes, summation_error};
use super::sizes::Sizes;
use super::text::{Keys, missing};
use crate::error::{Error, Result};
use crate::format::{Format, Operand, Tensor};
pub(crate) use pattern::Csr;
use pattern::Pattern;
pub(crate) use sparsity::Sparsity;

/// Of a column index, and of a row's offset.
const INDEX_BYTES: u64 = 4;
/// Below this a sparse matrix is as good as empty, and zero has no logarithm.
const LEAST_DENSITY: f64 = 1e-6;

/// The inputs are the stored values of A, as one row, and B. [`Spmm::csr`] has A's indices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Spmm {
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub sparsity: Sparsity,
}

impl Spmm {
    pub(crate) fn new(m: u64, n: u64, k: u64, sparsity: f64) -> Self {
        Self { m, n, k, sparsity: Sparsity::new(sparsity) }
    }

    pub(crate) fn nonzeros(&self) -> u64 {
        self.sparsity.nonzeros_of(u128::from(self.m) * u128::from(self.k))
    }

    pub(crate) fn csr(&self) -> Csr {
        Pattern::of(self).csr()
    }

    /// The rows of B that some non-zero names, on average over all placings.
    pub(crate) fn used_rows(&self) -> f64 {
        let (m, k, nonzeros) = (self.m as f64, self.k as f64, self.nonzeros() as f64);
        let log_unused = m * (-(nonzeros / m / k).min(1.0)).ln_1p();
        -k * log_unused.exp_m1()
    }

    /// So many are named in all but one placing in a million, by Bernstein's inequality. A bound
    /// from the average would be beaten by half of all matrices.
    fn fewest_used_rows(&self) -> u64 {
        const RISK: f64 = 1e-6;
        let (mean, nonzeros) = (self.used_rows(), self.nonzeros());
        // At most the mean count of rows that go unnamed, and that of non-zeros which share a row.
        let variance = (self.k as f64 - mean).min(nonzeros as f64 - mean);
        if variance < RISK {
            return mean.round() as u64;
        }
        let third = -RISK.ln() / 3.0;
        let shortfall = third + (third * third + 6.0 * third * variance).sqrt();
        ((mean - shortfall).ceil() as u64).max(nonzeros.div_ceil(self.m))
    }
}

impl Operator for Spmm {
    fn parse(_: Op, keys: &Keys) -> Result<Self> {
        let size = |key| keys.size(key, None);
        let (m, n, k) = (size("m")?, size("n")?, size("k")?);
        let sparsity = Sparsity::parse(keys.get("sparsity").ok_or_else(|| missing("sparsity"))?)?;
        Ok(Self { m, n, k, sparsity })
    }

    fn draw(_: Op, sizes: &mut Sizes) -> Self {
        let [m, n, k] = [1 << 15, 1 << 13, 1 << 13].map(|most| sizes.size(16, most));
        Self::new(m, n, k, (1000 - sizes.any(2, 1000)) as f64 / 1000.0)
    }

    fn op(&self) -> Op {
        Op::Spmm
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.n
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        let value = self.sparsity.get();
        let doublings = (1.0 - value).max(LEAST_DENSITY).log2();
        let sparsity = Coordinate { name: "sparsity", value, doublings };
        vec![size("m", self.m), size("n", self.n), size("k", self.k), sparsity]
    }

    fn check(&self) -> Result<()> {
        let most = u64::from(u32::MAX);
        match (self.k > most, self.nonzeros() > most) {
            (true, _) => Err(Error::input("`k` does not fit in a 32-bit index")),
            (_, true) => Err(Error::input("its count of non-zeros does not fit in a 32-bit index")),
            _ => Ok(()),
        }
    }

    fn flops(&self) -> Option<u64> {
        product(&[2, self.nonzeros(), self.n])
    }

    fn inputs(&self, format: Format, act: Format) -> Vec<Operand> {
        vec![Operand::new(format, 1, self.nonzeros()), Operand::new(act, self.k, self.n)]
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.m, self.n)
    }

    /// The indices and, since the values stand as one row, any scales of A's other rows.
    fn structure_bytes(&self, format: Format) -> Option<u64> {
        let indices = self.m.checked_add(1 + self.nonzeros())?.checked_mul(INDEX_BYTES)?;
        let scales = |rows| Some(format.matrix_bytes(rows, 0)?.get());
        indices.checked_add(scales(self.m)? - scales(1)?)
    }

    fn untouched_bytes(&self, _format: Format, act: Format) -> u64 {
        rows_bytes(act, self.k - self.fewest_used_rows(), self.n)
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        vec![("m", self.m), ("n", self.n), ("k", self.k)]
    }

    fn other_keys(&self) -> Vec<(&'static str, String)> {
        vec![("sparsity", self.sparsity.get().to_string())]
    }

    fn label(&self) -> String {
        let Self { m, n, k, sparsity } = *self;
        format!("{m}x{n}x{k}_sparsity{sparsity}")
    }

    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let (places, columns) = Pattern::of(self).row(row);
        let values: Vec<f64> = places.map(|place| inputs[0].value(0, place)).collect();
        let expected = |col: &usize| {
            let terms =
                values.iter().zip(&columns).map(|(a, at)| a * inputs[1].value(*at as usize, *col));
            let (value, magnitude) =
                terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            Expected { value, tolerance: magnitude * summation_error(values.len()) }
        };
        cols.iter().map(expected).collect()
    }
}
