//! The format and size of a matrix, without its values.

use std::ops::Range;

use super::Format;
use crate::units::Bytes;

/// A matrix that an operator reads or writes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Operand {
    pub format: Format,
    pub rows: u64,
    pub cols: u64,
    /// The values that seeded inputs take.
    pub range: Range<f32>,
}

impl Operand {
    /// Saturated sizes are safe here: their byte count overflows, and the workload is refused.
    pub(crate) fn new(format: Format, rows: u64, cols: u64) -> Self {
        Self { format, rows, cols, range: -1.0..1.0 }
    }

    pub(crate) fn bytes(&self) -> Option<Bytes> {
        self.format.matrix_bytes(self.rows, self.cols)
    }
}
