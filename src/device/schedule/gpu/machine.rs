//! The facts about a GPU and its memory layout that every schedule depends on.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Plane;
use crate::format::Format;
use crate::op::Workload;
use crate::units::Bytes;

pub(crate) const WARP: u64 = 32;
/// The widest access. Kernels count the length of a row in these.
pub(crate) const CHUNK_BYTES: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Machine {
    pub multiprocessors: NonZeroU32,
    pub l2_bytes: Bytes,
    /// The most threads that a block may have.
    #[serde(default = "largest_cuda_block")]
    pub largest_block: NonZeroU32,
}

const fn largest_cuda_block() -> NonZeroU32 {
    NonZeroU32::new(1024).expect("it is not zero")
}

impl Machine {
    pub(crate) const fn new(multiprocessors: NonZeroU32, l2_bytes: Bytes) -> Self {
        Self { multiprocessors, l2_bytes, largest_block: largest_cuda_block() }
    }

    pub(crate) fn largest_block(&self) -> u64 {
        count(self.largest_block)
    }

    pub(crate) fn multiprocessors(&self) -> u64 {
        self.multiprocessors.get().into()
    }

    /// Whether the workload streams for so long that starting and ending hardly count.
    pub(super) fn is_large(&self, workload: &Workload) -> bool {
        workload.footprint().get() >= self.large_bytes() / 4 * 3
    }

    /// The same for arithmetic. GPUs with more multiprocessors have faster ones, too.
    pub(super) fn computes_long(&self, workload: &Workload) -> bool {
        let flops = self.multiprocessors().pow(2).saturating_mul(3_000_000);
        workload.cost().flops().get() >= flops.max(1_500_000_000)
    }

    /// Traffic that takes from 60 us on an H200 to 500 us on an Orin Nano.
    pub(super) fn large_bytes(&self) -> u64 {
        (self.multiprocessors() * 2_000_000).max(16_000_000)
    }
}

/// The chunks from one row of codes to the next on the device, as `cudaMallocPitch` would lay them out:
/// whole 32-byte sectors, and whole 128-byte lines once that wastes under an eighth.
pub(crate) fn row_chunks(format: Format, cols: u64) -> u64 {
    let chunks = Plane::Codes.row_bytes(format, cols).div_ceil(CHUNK_BYTES);
    chunks.next_multiple_of(if chunks >= 64 { 8 } else { 2 })
}

/// Sizes in a schedule are never zero, even in a profile that somebody has edited.
pub(super) fn count(size: NonZeroU32) -> u64 {
    size.get().into()
}
