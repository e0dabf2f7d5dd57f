//! Teams: the threads of a block that reduce one row together, as in kernels/rows/team.h.

use crate::backend::gpu::machine::WARP;

/// The largest of the `Summary` types in kernels/rows/.
pub(crate) const SUMMARY_BYTES: u64 = 16;

/// One summary from each warp of the largest block.
pub(crate) const TEAM_SHARED_BYTES: u64 = WARP * SUMMARY_BYTES;

pub(crate) const LARGEST_TEAM: u64 = 1024;
/// The block that teams of up to a warp share.
const SHARED_BLOCK_THREADS: u64 = 128;

/// The threads that share a row, as kernels/rows/team.h describes them.
pub(crate) struct Team {
    pub size: u64,
    pub block_threads: u64,
}

impl Team {
    /// The smallest team of at least this many threads, or else the largest.
    pub(crate) fn of(threads: u64) -> Self {
        if threads <= WARP {
            return Self {
                size: threads.next_power_of_two().max(2),
                block_threads: SHARED_BLOCK_THREADS,
            };
        }
        let size = threads.min(LARGEST_TEAM).next_multiple_of(WARP);
        Self { size, block_threads: size }
    }

    pub(crate) fn blocks(&self, teams: u64) -> u64 {
        teams.div_ceil(self.block_threads / self.size)
    }
}
