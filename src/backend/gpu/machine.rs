//! The facts about a GPU that every schedule depends on.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::units::Bytes;

pub(crate) const WARP: u64 = 32;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Machine {
    pub multiprocessors: NonZeroU32,
    pub l2_bytes: Bytes,
    /// The most threads that a block may have.
    pub largest_block: NonZeroU32,
}

impl Machine {
    pub(crate) const fn new(multiprocessors: NonZeroU32, l2_bytes: Bytes) -> Self {
        Self { multiprocessors, l2_bytes, largest_block: size(1024) }
    }

    pub(crate) fn largest_block(&self) -> u64 {
        count(self.largest_block)
    }

    pub(crate) fn multiprocessors(&self) -> u64 {
        self.multiprocessors.get().into()
    }
}

/// Sizes in a schedule are never zero, even in a profile that somebody has edited.
pub(crate) fn count(size: NonZeroU32) -> u64 {
    size.get().into()
}

pub(crate) const fn size(size: u32) -> NonZeroU32 {
    NonZeroU32::new(size).expect("sizes in these tables are not zero")
}
