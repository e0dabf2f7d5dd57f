//! Schedules of the CPU kernels. Each term is an amount of the busiest thread's work.

mod attention;
mod conv2d;
mod depthwise;
mod elementwise;
mod matmul;
pub(crate) mod rows;
mod spmm;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Costs;
use crate::device::Term;
use crate::format::Format;
use crate::op::Workload;
use crate::units::Seconds;

pub(crate) use attention::{AttentionGrid, AttentionPath, AttentionSchedule};
pub(crate) use conv2d::Conv2dSchedule;
pub(crate) use depthwise::DepthwiseSchedule;
pub(crate) use elementwise::ElementwiseSchedule;
pub(crate) use matmul::{Grid, MatmulPath, MatmulSchedule};
pub(crate) use rows::{RowsPath, RowsSchedule, TILE_ROWS};
pub(crate) use spmm::SpmmSchedule;

pub(crate) const SHORTEST_IN_RANGE: Seconds = Seconds::new(20e-6);

const LINE_BYTES: u64 = 64;
const PAGE_BYTES: u64 = 4096;
/// The furthest that a kernel prefetches ahead, over all of its streams.
const STARTING_BYTES: f64 = (16 * PAGE_BYTES) as f64;

/// From this many bytes on, the start of a call is no excuse for missing the roof.
const LARGE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kernel", rename_all = "snake_case")]
pub(crate) enum CpuSchedule {
    Matmul(MatmulSchedule),
    Elementwise(ElementwiseSchedule),
    Rows(RowsSchedule),
    Spmm(SpmmSchedule),
    Attention(AttentionSchedule),
    Conv2d(Conv2dSchedule),
    Depthwise(DepthwiseSchedule),
}

impl CpuSchedule {
    fn costs(&self) -> &dyn Costs {
        match self {
            Self::Matmul(schedule) => schedule,
            Self::Elementwise(schedule) => schedule,
            Self::Rows(schedule) => schedule,
            Self::Spmm(schedule) => schedule,
            Self::Attention(schedule) => schedule,
            Self::Conv2d(schedule) => schedule,
            Self::Depthwise(schedule) => schedule,
        }
    }
}

impl Costs for CpuSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        self.costs().rank(workload)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        self.costs().terms(workload)
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.costs().is_large(workload)
    }
}

/// Part `index` of `0..count` cut into `parts`. Their sizes differ by at most one, longest first.
#[inline]
pub(crate) fn share(count: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (count / parts) + index.min(count % parts);
    start(index)..start(index + 1)
}

/// How far rows that lie so many bytes apart crowd into a few sets of the caches: from 0 where the
/// pitch is no multiple of half a page, to 1 where it is one of four pages.
fn aliasing(pitch: u64) -> f64 {
    (f64::from(pitch.trailing_zeros()) - f64::from(PAGE_BYTES.ilog2() - 2)).clamp(0.0, 4.0) / 4.0
}

fn element_bytes(format: Format) -> f64 {
    format.block_bytes() as f64 / format.block_elements() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_even_and_leave_nothing_out() {
        assert_eq!([0, 1, 2].map(|index| share(8, 3, index)), [0..3, 3..6, 6..8]);
        assert_eq!([0, 1, 2].map(|index| share(1, 3, index)), [0..1, 1..1, 1..1]);
    }
}
