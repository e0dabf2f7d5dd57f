//! Schedules of the GPU kernels: tiles, teams and occupancy, and the grids that follow from them.

mod attention;
mod conv2d;
mod elementwise;
mod gemm;
mod gemv;
mod machine;
mod planes;
mod query_tiles;
mod rows;
pub(crate) mod serial;
mod spmm;
mod tiled;

pub(crate) use attention::{ATTENTION_THREADS, AttentionSchedule, Method};
pub(crate) use conv2d::{ConvSchedule, DepthwiseSchedule, MOST_DEPTHWISE_TAPS};
pub(crate) use elementwise::ElementwiseSchedule;
pub(crate) use gemm::{Engine, GemmSchedule, Tile};
pub(crate) use gemv::GemvSchedule;
pub(crate) use machine::{CHUNK_BYTES, Machine, WARP, row_chunks};
pub(crate) use planes::{Plane, chunk_elements, padded_cols};
pub(crate) use query_tiles::QueryTiles;
pub(crate) use rows::{RowsSchedule, Span, Team};
use serde::{Deserialize, Serialize};
pub(crate) use spmm::SpmmSchedule;
pub(crate) use tiled::{LocalTile, NaiveSchedule, TiledSchedule, WAVEFRONT};

use super::Costs;
use crate::format::Format;
use crate::units::Seconds;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum GpuSchedule {
    Gemv(GemvSchedule),
    Gemm(GemmSchedule),
    Elementwise(ElementwiseSchedule),
    Rows(RowsSchedule),
    Spmm(SpmmSchedule),
    Attention(AttentionSchedule),
    Conv(ConvSchedule),
    Depthwise(DepthwiseSchedule),
    Tiled(TiledSchedule),
    Naive(NaiveSchedule),
    Serial(serial::SerialSchedule),
}

impl GpuSchedule {
    /// The schedule of the kernel that does the bulk of the work.
    pub(crate) fn core(&self) -> &Self {
        match self {
            Self::Conv(schedule) => &schedule.product,
            other => other,
        }
    }

    pub(super) fn shortest_in_range(&self) -> Seconds {
        match self.core() {
            Self::Serial(_) => serial::SHORTEST_IN_RANGE,
            _ => Seconds::new(0.0),
        }
    }

    pub(super) fn costs(&self) -> &dyn Costs {
        match self {
            Self::Gemv(schedule) => schedule,
            Self::Gemm(schedule) => schedule,
            Self::Elementwise(schedule) => schedule,
            Self::Rows(schedule) => schedule,
            Self::Spmm(schedule) => schedule,
            Self::Attention(schedule) => schedule,
            Self::Conv(schedule) => schedule,
            Self::Depthwise(schedule) => schedule,
            Self::Tiled(schedule) => schedule,
            Self::Naive(schedule) => schedule,
            Self::Serial(schedule) => schedule.costs(),
        }
    }
}

/// The most products that one running sum may take. Integer sums have 32 bits, and a product is
/// at most 127 x 128; what is left below 2^31 is room for rounding a share of K up to whole slabs.
fn longest_sum(format: Format) -> u64 {
    if format.has_row_scale() { 1 << 17 } else { u64::MAX }
}

/// The loops that the largest team makes over a row of `k` activations to quantise it.
fn quantising_turns(k: u64) -> f64 {
    k as f64 / (1024.0 * 16.0)
}
