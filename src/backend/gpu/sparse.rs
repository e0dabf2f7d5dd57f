//! The indices of a sparse matrix on the device. Unlike values, any others would not do.

use std::fmt::Debug;

use super::driver::Driver;
use crate::error::Result;
use crate::format::Tensor;

/// A matrix's indices in the form that one kernel reads.
pub(crate) trait SparseIndices: Debug {
    /// The most that they take, known without making them.
    fn bytes(&self) -> u64;

    fn words(&self) -> Vec<u32>;

    /// The matrix's values in the order that goes with these indices.
    fn ordered(&self, values: &Tensor) -> Result<Tensor> {
        Ok(values.clone())
    }
}

/// Writes `copies` of them, `stride` bytes apart.
pub(crate) fn upload_indices<D: Driver>(
    indices: &dyn SparseIndices,
    driver: &D,
    buffer: &D::Buffer,
    copies: u64,
    stride: u64,
) -> Result<()> {
    let bytes: Vec<u8> = indices.words().into_iter().flat_map(u32::to_le_bytes).collect();
    driver.write(buffer, 0, &bytes)?;
    (1..copies).try_for_each(|copy| driver.repeat(buffer, bytes.len() as u64, copy * stride))
}
