//! The schedule of `attention`: tiles of queries that walk through the keys that they see.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::query_tiles::QueryTiles;
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::backend::gpu::machine::{Machine, count};
use crate::device::evicted_share;
use crate::model::{Basis, Costs, Term};
use crate::op::{Attention, Shape, Workload};

/// Of a block of every kernel in kernels/attention/.
pub(crate) const ATTENTION_THREADS: u64 = 128;
const MOST_SPLITS: u64 = 256;
/// The merge walks through the splits in turn. So many hide behind its launch, and no small GPU needs more.
const CHEAP_SPLITS: u64 = 64;
/// It takes so many more in the time of a step. The figure is counted, not measured.
const SPLITS_MERGED_IN_A_STEP: f64 = 16.0;
/// Past this many tiles of rows a KV head, reading K and V for each is no way to decode.
const MOST_STREAMED_TILES: u64 = 4;

/// The file of kernels/attention/ that does the bulk of the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    Streams,
    Tiles,
    Mma,
    /// Tiles, in three passes that meet through the stored scores.
    Unfused,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuAttention {
    pub machine: Machine,
    pub method: Method,
    /// Of a tile.
    pub rows: NonZeroU32,
    /// Of a step: of each team in `Streams`, and otherwise of the block.
    pub keys: NonZeroU32,
    /// The columns of V that a block takes.
    pub v_cols: NonZeroU32,
    pub min_blocks: NonZeroU32,
    /// With heads as long as `v_cols`.
    pub resident_blocks: NonZeroU32,
}

pub(crate) struct AttentionGrid {
    pub tiles: QueryTiles,
    /// The runs of columns into which V is cut. Each takes the scores anew.
    pub slices: u64,
    /// The shares into which a tile's keys are cut.
    pub splits: u64,
    /// The keys of one share: whole steps.
    pub share: u64,
    pub blocks: u64,
}

impl GpuAttention {
    /// The threads that share a key in `Streams`, which take eight elements each.
    pub(crate) fn team(shape: Attention) -> u64 {
        shape.head_dim.max(shape.v_dim).div_ceil(8).clamp(4, ATTENTION_THREADS).next_power_of_two()
    }

    fn step_keys(&self, shape: Attention) -> u64 {
        let teams = ATTENTION_THREADS / Self::team(shape);
        count(self.keys) * if self.method == Method::Streams { teams } else { 1 }
    }

    /// As the kernels lay it out, for keys of this many chunks.
    pub(crate) fn shared_bytes(&self, key_chunks: u64) -> u64 {
        let [rows, keys, v_cols] = [self.rows, self.keys, self.v_cols].map(count);
        let chunks = match self.method {
            Method::Streams => rows * (v_cols / 4 + ATTENTION_THREADS + ATTENTION_THREADS / 4),
            Method::Tiles | Method::Unfused => (rows + keys) * 9 + 32 * v_cols / 8,
            Method::Mma => (rows + keys) * (key_chunks + 1) + keys * (v_cols / 8 + 1),
        };
        (rows + chunks) * CHUNK_BYTES
    }

    /// With the keys split where tiles are too few to fill the device, if that is worth its cost.
    pub(crate) fn grid(&self, shape: Attention) -> AttentionGrid {
        let tiles = QueryTiles::new(shape, count(self.rows));
        let slices = shape.v_dim.div_ceil(count(self.v_cols));
        let whole = tiles.in_all_heads().saturating_mul(slices);
        let steps = tiles.most_keys().div_ceil(self.step_keys(shape));
        let concurrent = self.machine.multiprocessors() * count(self.resident_blocks);
        // In steps. Starting and ending a block take about one, and a launch one or two.
        let merging = if matches!(self.method, Method::Streams | Method::Mma) { 2.0 } else { 1.0 };
        let time = |splits: &u64| {
            let waves = whole.saturating_mul(*splits).div_ceil(concurrent) as f64;
            let merging =
                merging + splits.saturating_sub(CHEAP_SPLITS) as f64 / SPLITS_MERGED_IN_A_STEP;
            waves * (steps.div_ceil(*splits) + 1) as f64 + if *splits > 1 { merging } else { 0.0 }
        };
        // Even one KV head can have a block on every multiprocessor.
        let most =
            steps.div_ceil(2).min(self.machine.multiprocessors().clamp(CHEAP_SPLITS, MOST_SPLITS));
        // Tiles that fill the device would gain less than their partial results cost.
        let most = if whole >= 2 * concurrent { 1 } else { most };
        let splits = (1..=most).min_by(|a, b| time(a).total_cmp(&time(b))).unwrap_or(1);
        let share = steps.div_ceil(splits).saturating_mul(self.step_keys(shape));
        AttentionGrid { tiles, slices, splits, share, blocks: whole.saturating_mul(splits) }
    }

    /// The multiply-adds for one key, padding included.
    fn key_products(&self, shape: Attention, rows: u64) -> f64 {
        let padded = |length: u64, step: u64| length.div_ceil(step) as f64 * step as f64;
        let v_cols = count(self.v_cols);
        match self.method {
            Method::Streams => rows as f64 * 16.0 * Self::team(shape) as f64,
            // Warps without rows are idle, but each has a scheduler that no other block's can use.
            Method::Mma => count(self.rows) as f64 * (padded(shape.head_dim, 16) + v_cols as f64),
            Method::Tiles | Method::Unfused => {
                let slices = shape.v_dim.div_ceil(v_cols) as f64;
                let scores = padded(shape.head_dim, 4) / if shape.fused { 1.0 } else { slices };
                count(self.rows) as f64
                    * (scores + padded(shape.v_dim, v_cols.div_ceil(2)) / slices)
            }
        }
    }

    /// What comes from DRAM. Each wave of a head's tiles reads K and V again, unless L2 has kept them.
    fn bytes(&self, workload: &Workload, shape: Attention, grid: &AttentionGrid) -> f64 {
        let row_bytes = |format, cols| row_chunks(format, cols) as f64 * CHUNK_BYTES as f64;
        let both = |format| row_bytes(format, shape.head_dim) + row_bytes(format, shape.v_dim);
        let key_bytes = both(workload.format());
        let evicted =
            evicted_share(grid.tiles.most_keys() as f64 * key_bytes, self.machine.l2_bytes);
        let concurrent = (self.machine.multiprocessors() * count(self.resident_blocks)) as f64;
        let once =
            (shape.batch * shape.kv_heads) as f64 * (shape.kv_len - shape.visible(0).start) as f64;
        let again = (grid.tiles.total(|_, keys| keys as f64) / concurrent - once).max(0.0);
        let scores = match self.method {
            Method::Unfused => {
                grid.tiles.total(|rows, keys| rows as f64 * row_bytes(workload.act(), keys))
            }
            _ => 0.0,
        };
        (once + again * evicted) * key_bytes
            + workload.output().rows as f64 * both(workload.act())
            + 4.0 * scores
    }
}

impl Costs for GpuAttention {
    /// The time of a key, in that of a row on the ordinary cores. It is counted, not measured.
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let Shape::Attention(shape) = workload.shape() else { return None };
        let tiles = QueryTiles::new(shape, count(self.rows)).count();
        let (fits, cost) = match self.method {
            Method::Streams => {
                let is_short = shape.head_dim.max(shape.v_dim) <= count(self.v_cols);
                // Where one tile has all rows, nothing reads K and V better.
                (is_short && tiles <= MOST_STREAMED_TILES, if tiles == 1 { 0.0 } else { 2.0 })
            }
            // Longer rows would not fit in the shared memory of every GPU from Ampere on.
            Method::Mma => (shape.head_dim <= 2 * count(self.v_cols), 0.125),
            Method::Tiles | Method::Unfused => (true, 1.0),
        };
        let blocks = tiles as f64 * shape.v_dim.div_ceil(count(self.v_cols)) as f64;
        (fits && shape.fused == (self.method != Method::Unfused))
            .then(|| cost * blocks * self.key_products(shape, count(self.rows)))
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Attention(shape) = workload.shape() else { return Vec::new() };
        let (grid, step_keys) = (self.grid(shape), self.step_keys(shape));
        let multiprocessors = self.machine.multiprocessors();
        let steps = |keys: u64| keys.div_ceil(step_keys) as f64;
        let of_blocks = grid.tiles.walk().map(|(_, keys)| steps(keys.min(grid.share)));
        let (shortest, longest) =
            (of_blocks.clone().fold(f64::MAX, f64::min), of_blocks.fold(0.0, f64::max));
        // Long tiles start first, so those that are left over for some multiprocessors are short.
        let blocks = grid.blocks.div_ceil(multiprocessors);
        let left_over = blocks as f64 - grid.blocks as f64 / multiprocessors as f64;
        let all_steps = grid.tiles.total(|_, keys| steps(keys));
        let even = all_steps * grid.slices as f64 / multiprocessors as f64;
        let busiest = (even + left_over * shortest).max(longest);
        let products = grid.tiles.total(|rows, keys| steps(keys) * self.key_products(shape, rows));
        let step_products = products / all_steps * step_keys as f64;
        let waves = blocks.div_ceil(count(self.resident_blocks)) as f64;
        let in_turn = (busiest * waves / blocks as f64).max(longest);
        let splits = if grid.splits > 1 { grid.splits as f64 } else { 0.0 };
        let outputs = workload.output().rows as f64 * shape.v_dim as f64;
        vec![
            Term::launch(),
            Term::serial("waves", Basis::WAVE, waves),
            Term::serial("merging_launches", Basis::Launch, splits.min(1.0)),
            Term::serial("partial_bytes", Basis::L2_BYTE, splits * outputs * 4.0),
            Term::streamed("bytes", self.bytes(workload, shape, &grid)),
            Term::compute("blocks", Basis::WAVE, blocks as f64),
            Term::compute("block_steps", Basis::MISS, busiest),
            Term::compute(
                "padded_products",
                Basis::Flops(2.0 * multiprocessors as f64),
                busiest * step_products,
            ),
            Term::latency("wave_steps", Basis::WAVE, in_turn),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Attention(shape) = workload.shape() else { return false };
        let tiles = QueryTiles::new(shape, count(self.rows));
        shape.head_dim.min(shape.v_dim) >= 64
            && tiles.most_keys() >= 512
            && match self.method {
                // The bound counts the keys before a window too, which would make any floor easy.
                Method::Streams => {
                    tiles.count() == 1 && shape.window.is_none() && self.machine.is_large(workload)
                }
                Method::Tiles | Method::Mma => {
                    shape.q_len >= 512 && self.machine.computes_long(workload)
                }
                Method::Unfused => false,
            }
    }
}
