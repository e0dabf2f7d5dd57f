//! Holds a kernel's output to the f64 reference.

use std::collections::BTreeSet;

use super::Workload;
use super::operator::Expected;
use crate::error::Result;
use crate::format::{Operand, Tensor};

/// Outputs up to this many are all checked.
const WHOLE_OUTPUTS: usize = 1 << 15;
/// Of a larger output, the edges and about this many seeded elements are.
const SAMPLED_OUTPUTS: usize = 2048;
/// They lie in at most this many seeded rows, since the reference reads a whole row at a time.
const SAMPLED_ROWS: usize = 32;
/// The first and last few rows and columns, where tiles are cut short.
const EDGE_WIDTH: usize = 3;

/// The first wrong element of an output.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("output [{row}, {col}] is NaN or was never written")]
    Poison { row: usize, col: usize },
    #[error("output [{row}, {col}] is {found:.7e}, not {expected:.7e} within {tolerance:.1e}")]
    Value { row: usize, col: usize, found: f64, expected: f64, tolerance: f64 },
}

impl Workload {
    /// The same inputs on every run and every device.
    pub(crate) fn seeded_inputs(&self) -> Result<Vec<Tensor>> {
        let mut random = fastrand::Rng::with_seed(self.footprint().get());
        let seeded = |input: Operand| {
            let (rows, cols) = (input.rows as usize, input.cols as usize);
            Tensor::seeded(input.format, rows, cols, input.range, random.u64(..))
        };
        self.inputs().into_iter().map(seeded).collect()
    }

    /// Backends fill an output with NaNs before the kernel runs, so any left were not written.
    pub(crate) fn verify(&self, inputs: &[Tensor], output: &Tensor) -> Result<(), Mismatch> {
        if let Some((row, col)) = output.first_nan() {
            return Err(Mismatch::Poison { row, col });
        }
        let shape = self.shape();
        let operator = shape.operator();
        let whole = output.rows() * output.cols() <= WHOLE_OUTPUTS && !self.is_costly_to_check();
        let mut random = fastrand::Rng::with_seed(self.cost().flops().get());
        let mut choose =
            |count, samples| choose(count, if whole { count } else { samples }, &mut random);
        let rows = choose(output.rows(), SAMPLED_ROWS);
        for &row in &rows {
            let cols = choose(output.cols(), SAMPLED_OUTPUTS.div_ceil(rows.len()));
            let miss = |reference| first_miss(output, row, &cols, reference);
            let Some(mut furthest) = miss(operator.expected(inputs, row, &cols)) else { continue };
            if let Some(reference) = operator.also_expected(inputs, row, &cols) {
                let Some(other) = miss(reference) else { continue };
                // The one that held for longer is the one that the kernel was following.
                furthest = if other.0 > furthest.0 { other } else { furthest };
            }
            return Err(furthest.1);
        }
        Ok(())
    }

    /// Few outputs can still be long sums, which the scalar reference takes seconds over.
    fn is_costly_to_check(&self) -> bool {
        const MOST_FLOPS: u64 = 1 << 25;
        self.cost().flops().get() > MOST_FLOPS
    }
}

/// The first of `cols` that is not as the reference has it.
fn first_miss(
    output: &Tensor,
    row: usize,
    cols: &[usize],
    reference: Vec<Expected>,
) -> Option<(usize, Mismatch)> {
    cols.iter().zip(reference).find_map(|(&col, right)| {
        let (found, expected) = (output.value(row, col), right.value);
        let rounding = output.codec().rounding_error(expected.abs() + right.tolerance);
        let tolerance = right.tolerance + rounding;
        let close = (found - expected).abs() <= tolerance;
        (!close).then_some((col, Mismatch::Value { row, col, found, expected, tolerance }))
    })
}

/// Both edges of `0..count` and `samples` seeded indices, or all of it if that is no more.
fn choose(count: usize, samples: usize, random: &mut fastrand::Rng) -> Vec<usize> {
    if count <= samples + 2 * EDGE_WIDTH {
        return (0..count).collect();
    }
    let edges = (0..EDGE_WIDTH).chain(count - EDGE_WIDTH..count);
    let chosen: BTreeSet<usize> =
        edges.chain((0..samples).map(|_| random.usize(..count))).collect();
    chosen.into_iter().collect()
}
