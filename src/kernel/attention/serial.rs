//! The serial schedule of `attention`: one tile of queries after another.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::gpu::Method;
use super::query_tiles::QueryTiles;
use crate::backend::gpu::layout::LANES;
use crate::backend::gpu::machine::count;
use crate::kernel::gpu::serial::streams_long;
use crate::model::{Basis, Costs, Role, Term};
use crate::op::{Attention, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialAttention {
    pub method: Method,
    /// Of a tile.
    pub rows: NonZeroU32,
    /// Of a step.
    pub keys: NonZeroU32,
    /// The keys, or the columns of V, whose accumulators are in registers.
    pub register_tile: NonZeroU32,
    /// The longest row of K or V.
    pub longest_head: NonZeroU32,
}

impl SerialAttention {
    pub(crate) fn tiles(&self, shape: Attention) -> QueryTiles {
        QueryTiles::new(shape, count(self.rows))
    }
}

impl Costs for SerialAttention {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let Shape::Attention(shape) = workload.shape() else { return None };
        let streams = self.method == Method::Streams;
        let runs = shape.head_dim.max(shape.v_dim) <= count(self.longest_head)
            && shape.fused == (self.method != Method::Unfused)
            && (!streams || self.tiles(shape).count() == 1);
        runs.then_some(if streams { 0.0 } else { 1.0 })
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Attention(shape) = workload.shape() else { return Vec::new() };
        let (tiles, step) = (self.tiles(shape), count(self.register_tile));
        let vectors = (shape.head_dim.div_ceil(LANES) + shape.v_dim.div_ceil(LANES)) as f64;
        let rows =
            |real| if self.method == Method::Streams { real } else { count(self.rows) } as f64;
        let scores =
            tiles.total(|real, keys| rows(real) * keys.div_ceil(step) as f64 * step as f64);
        // Streams ask for memory in the midst of their arithmetic, and tiles only before it.
        let streams = self.method == Method::Streams;
        let [memory, compute] =
            if streams { [Role::Memory, Role::Compute] } else { [Role::Serial; 2] };
        let mut terms = vec![
            Term::launch(),
            Term::serial("query_vectors", Basis::STEP, tiles.total(|real, _| rows(real)) * vectors),
            Term::new("bytes", memory, Basis::DRAM_BYTE, workload.touched().get() as f64),
            Term::new("scores", compute, Basis::ELEMENT, scores),
            Term::new(
                "padded_products",
                compute,
                Basis::Flops(2.0),
                scores * vectors * LANES as f64,
            ),
        ];
        let decoded = tiles.total(|_, keys| keys as f64) * vectors;
        terms.extend(streams.then(|| Term::compute("key_vectors", Basis::STEP, decoded)));
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Attention(shape) = workload.shape() else { return false };
        shape.head_dim.min(shape.v_dim) >= 64
            && shape.window.is_none()
            && match self.method {
                Method::Streams => shape.kv_len >= 512 && streams_long(workload),
                Method::Tiles => shape.q_len.min(shape.kv_len) >= 256,
                Method::Mma | Method::Unfused => false,
            }
    }
}
