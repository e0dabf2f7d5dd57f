//! What every operator's shape must be able to say about itself.

use super::Op;
use super::coordinate::Coordinate;
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::Result;
use crate::format::{Format, Operand, Tensor};
use crate::units::Bytes;

/// The relative error of one f32 operation. Every kernel accumulates in f32 or exactly.
pub(super) const F32_ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// The right value of one output, and how far f32 arithmetic may stray from it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Expected {
    pub value: f64,
    /// Without the rounding to the output's format.
    pub tolerance: f64,
}

pub(super) trait Operator {
    /// From workload text. `op` is one of the operators that have this shape.
    fn parse(op: Op, keys: &Keys) -> Result<Self>
    where
        Self: Sized;

    /// A seeded shape from anywhere in the range that real layers have. Calibration chooses from these.
    fn draw(op: Op, sizes: &mut Sizes) -> Self
    where
        Self: Sized;

    fn op(&self) -> Op;

    /// The size that grows when several samples are run together.
    fn batch_axis(&mut self) -> &mut u64;

    /// The same names in the same order for every workload of an operator.
    fn coordinates(&self) -> Vec<Coordinate>;

    /// Refuses a shape that is past a limit of the operator's own.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// `None` past 64 bits.
    fn flops(&self) -> Option<u64>;

    /// The part of those that only ever multiplies padding, and that a kernel may leave out.
    fn idle_flops(&self) -> u64 {
        0
    }

    fn inputs(&self, format: Format, act: Format) -> Vec<Operand>;

    fn output(&self, act: Format) -> Operand;

    /// What an unfused form moves beyond the compulsory bytes. `None` past 64 bits.
    fn temporary_bytes(&self, _format: Format, _act: Format) -> Option<u64> {
        Some(0)
    }

    /// What is read besides the inputs, such as a sparse matrix's indices. `None` past 64 bits.
    fn structure_bytes(&self, _format: Format) -> Option<u64> {
        Some(0)
    }

    /// The part of the inputs that a kernel need not read at all.
    fn untouched_bytes(&self, _format: Format, _act: Format) -> u64 {
        0
    }

    /// The keys of the workload text that must be at least 1, those at their defaults left out.
    fn keys(&self) -> Vec<(&'static str, u64)>;

    /// The keys that follow those, with their values as they are printed.
    fn other_keys(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// The shape as it stands in a case's name.
    fn label(&self) -> String;

    /// The reference for some columns of one output row, in f64 on the decoded inputs.
    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected>;

    /// The same for a second way in which a kernel may compute the row, if there is one.
    fn also_expected(&self, _: &[Tensor], _row: usize, _cols: &[usize]) -> Option<Vec<Expected>> {
        None
    }
}

/// The error of an f32 sum of `terms` terms, as a share of the sum of their magnitudes.
///
/// Roundings grow as the square root of their number (Higham and Mary, 2019). The worst case,
/// linear in `terms`, is so wide that a dropped block of a long row would pass.
pub(super) fn summation_error(terms: usize) -> f64 {
    (8.0 + 2.0 * (terms as f64).sqrt()) * F32_ROUNDOFF
}

/// What so many rows add to a matrix, with their own scales. The matrix is known to fit in 64 bits.
pub(super) fn rows_bytes(format: Format, rows: u64, cols: u64) -> u64 {
    let bytes = |rows| format.matrix_bytes(rows, cols).map_or(0, Bytes::get);
    bytes(rows).saturating_sub(bytes(0))
}

pub(super) fn product(factors: &[u64]) -> Option<u64> {
    factors.iter().try_fold(1u64, |total, factor| total.checked_mul(*factor))
}
