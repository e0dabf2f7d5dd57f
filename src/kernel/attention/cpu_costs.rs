//! The schedule of `attention`: how threads share the heads, and how tiles cover the visible keys.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::device::Caches;
use crate::format::Format;
use crate::kernel::cpu::costs::{LARGE_BYTES, PAGE_BYTES, element_bytes};
use crate::model::{Basis, Costs, Term};
use crate::op::{Attention, Shape, Workload};

/// Up to this many rows for each KV head, K and V take about as long to arrive as to multiply.
const MOST_FEW_ROWS: u64 = 16;
/// From this many keys a row on average, a row's start and end are no excuse for missing the roof.
const LARGE_KEYS: f64 = 256.0;

/// A row's state besides its accumulators, in floats.
const STATE_FLOATS: f64 = 48.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttentionPath {
    /// A few tiles use each short block of keys, as in decoding.
    FewRows,
    /// Many tiles use each block of keys while the next is prefetched.
    Blocked,
    /// The scores are stored between the products.
    Unfused,
    /// The same for a few rows, where the time goes to reading K and V.
    UnfusedFewRows,
}

impl AttentionPath {
    pub(crate) fn is_fused(self) -> bool {
        matches!(self, Self::FewRows | Self::Blocked)
    }

    pub(crate) fn has_few_rows(self) -> bool {
        matches!(self, Self::FewRows | Self::UnfusedFewRows)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuAttention {
    pub path: AttentionPath,
    pub threads: NonZeroU16,
    /// The keys, or the outputs, in a narrow tile. A wide one has twice as many.
    pub grain: NonZeroU16,
    pub tile_rows: NonZeroU16,
    /// The most tiles that share one pass over K and V.
    pub block_tiles: NonZeroU16,
    /// The keys that a row takes in at a time.
    pub block_keys: NonZeroU16,
    pub caches: Caches,
}

/// Into how many parts threads cut the KV heads, and then either their rows or their keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadGrid {
    pub heads: usize,
    pub rows: usize,
    pub keys: usize,
}

/// The busiest thread's work.
struct Part {
    kv_heads: f64,
    /// Those of the average thread.
    mean_kv_heads: f64,
    /// Of each KV head, by any row.
    seen_keys: f64,
    tiles: f64,
    tile_rows: f64,
    /// For the average tile: the keys that meet V, and those that get a score.
    mixed_keys: f64,
    scored_keys: f64,
}

impl CpuAttention {
    /// The grid whose busiest thread has least to do.
    pub(crate) fn grid(&self, shape: &Attention) -> ThreadGrid {
        /// A head that is cut costs each of its threads about as much as this many keys or rows more.
        const CUT_KEYS: f64 = 100.0;
        const CUT_ROWS: f64 = 12.0;
        let threads = usize::from(self.threads.get());
        let (length, overhead) = match self.path {
            AttentionPath::FewRows => (seen_keys(shape), CUT_KEYS),
            _ => (rows(shape) as f64, CUT_ROWS),
        };
        let work = |heads: &usize| {
            let own_heads = (shape.batch * shape.kv_heads).div_ceil(*heads as u64) as f64;
            own_heads * (length * *heads as f64 / threads as f64 + overhead)
        };
        let divisors = (1..=threads).filter(|heads| threads.is_multiple_of(*heads));
        let heads = divisors.min_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(threads);
        match self.path {
            AttentionPath::FewRows => ThreadGrid { heads, rows: 1, keys: threads / heads },
            _ => ThreadGrid { heads, rows: threads / heads, keys: 1 },
        }
    }

    fn part(&self, shape: &Attention) -> Part {
        let (grid, grain) = (self.grid(shape), u64::from(self.grain.get()));
        let (all_heads, tiles) =
            (shape.batch * shape.kv_heads, rows(shape).div_ceil(self.tile_rows.get().into()));
        let kv_heads = all_heads.div_ceil(grid.heads as u64) as f64;
        let busy = tiles.min(grid.rows as u64) as f64 / grid.rows as f64;
        let tile_rows = rows(shape) as f64 / tiles as f64;
        // A tile meets the keys that any of its queries sees, and scores whole grains of them.
        let ragged_ends = u8::from(shape.is_masked() && shape.q_len > 1)
            + u8::from(shape.window.is_some_and(|window| window < shape.kv_len));
        let spread = f64::from(ragged_ends.min(1)) * (tile_rows - 1.0) / shape.group() as f64;
        let mixed_keys = (mean_keys(shape) + spread).min(seen_keys(shape));
        let all_grains = shape.kv_len.div_ceil(grain) as f64 * grain as f64;
        let scored_keys = match ragged_ends {
            0 => all_grains,
            ends => all_grains.min(mixed_keys + f64::from(ends) * grain as f64 / 2.0),
        };
        Part {
            kv_heads,
            mean_kv_heads: busy * all_heads as f64 / grid.heads as f64,
            seen_keys: seen_keys(shape) / grid.keys as f64,
            tiles: kv_heads * tiles.div_ceil(grid.rows as u64) as f64,
            tile_rows,
            mixed_keys: mixed_keys / grid.keys as f64,
            scored_keys: scored_keys / grid.keys as f64,
        }
    }

    fn terms_of(&self, shape: &Attention, format: Format) -> Vec<Term> {
        let (part, threads) = (self.part(shape), f64::from(self.threads.get()));
        let grain = u64::from(self.grain.get());
        let (dim, cols) =
            (shape.head_dim as f64, shape.v_dim.div_ceil(grain) as f64 * grain as f64);
        let key_bytes = (dim + cols) * element_bytes(format);
        let row_products = part.tiles * (part.scored_keys * dim + part.mixed_keys * cols);
        let rows = part.tiles * part.tile_rows;
        let scores = rows * part.scored_keys;
        // K is stored in whole grains of keys.
        let skipped = shape.visible(0).start;
        let padding = (skipped % grain + (grain - shape.kv_len % grain) % grain) as f64;
        let head_bytes = part.seen_keys * key_bytes + padding * dim * element_bytes(format);
        let is_cut = self.grid(shape).keys > 1;
        // Each plane of the cache starts cold at a call's first KV head, and again after each gap.
        let plane_bytes = skipped as f64 * grain as f64 * element_bytes(format);
        let gap = if is_cut { 1.0 } else { (plane_bytes / (2 * PAGE_BYTES) as f64).min(1.0) };
        let gaps = (part.kv_heads - 1.0) * gap;
        let key_blocks = (part.scored_keys / f64::from(self.block_keys.get())).max(1.0);
        let mut terms = vec![
            Term::launch(),
            Term::streamed("cache_bytes", part.mean_kv_heads * head_bytes),
            Term::compute("padded_flops", Basis::FLOP, 2.0 * row_products * part.tile_rows),
            // Each tile loads and decodes the cache, however few rows it has.
            Term::compute("tile_flops", Basis::FLOP, 2.0 * row_products),
            Term::serial("scores", Basis::ELEMENT, scores),
            Term::serial("rows", Basis::LOOP, rows),
            Term::serial("row_blocks", Basis::LOOP, rows * key_blocks),
            Term::serial("queries", Basis::ELEMENT, rows * (dim + cols)),
            Term::serial("kv_heads", Basis::MISS, part.kv_heads),
            Term::serial("starting_cols", Basis::LOOP, cols),
            Term::serial("cols_after_gaps", Basis::LOOP, gaps * cols),
        ];
        if threads > 1.0 {
            // A thread reads faster while the others have nothing left to read.
            let uneven = (part.kv_heads - part.mean_kv_heads) * head_bytes;
            terms.push(Term::streamed("uneven_cache_bytes", uneven));
        }
        if threads > 1.0 && self.path == AttentionPath::FewRows {
            // Threads read each other's states.
            let states = rows * (cols + STATE_FLOATS) * f64::from(is_cut);
            terms.push(Term::serial("shared_states", Basis::STEP, states));
        }
        if !self.path.has_few_rows() {
            let passes = part.tiles / f64::from(self.block_tiles.get());
            let pass_bytes = part.mixed_keys * key_bytes;
            let again =
                (passes - part.kv_heads).max(0.0) * pass_bytes * self.caches.past_l2(pass_bytes);
            terms.push(Term::serial(
                "first_pass_bytes",
                Basis::L2_BYTE,
                part.kv_heads * head_bytes,
            ));
            terms.push(Term::serial("cache_past_l2", Basis::L2_BYTE, again));
        }
        if !self.path.is_fused() {
            let stored = 4.0 * (scores + rows * (cols + STATE_FLOATS));
            terms.push(Term::serial(
                "scores_past_l2",
                Basis::L3_BYTE,
                stored * self.caches.past_l2(stored),
            ));
        }
        terms
    }
}

/// Of one KV head.
fn rows(shape: &Attention) -> u64 {
    shape.group() * shape.q_len
}

fn seen_keys(shape: &Attention) -> f64 {
    (shape.kv_len - shape.visible(0).start) as f64
}

/// Those that the average query sees.
fn mean_keys(shape: &Attention) -> f64 {
    let queries = shape.batch as f64 * shape.heads as f64 * shape.q_len as f64;
    shape.pairs().map_or(shape.kv_len as f64, |pairs| pairs as f64 / queries)
}

fn path_for(shape: &Attention) -> AttentionPath {
    match (shape.fused, rows(shape) <= MOST_FEW_ROWS) {
        (true, true) => AttentionPath::FewRows,
        (true, false) => AttentionPath::Blocked,
        (false, true) => AttentionPath::UnfusedFewRows,
        (false, false) => AttentionPath::Unfused,
    }
}

fn shape_of(workload: &Workload) -> Option<Attention> {
    match workload.shape() {
        Shape::Attention(shape) => Some(shape),
        _ => None,
    }
}

impl Costs for CpuAttention {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).filter(|shape| path_for(shape) == self.path).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Attention::new(1, 1, 1, 1, 1));
        self.terms_of(&shape, workload.format())
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let streams = workload.touched().get() >= LARGE_BYTES;
        shape_of(workload).is_some_and(|shape| {
            mean_keys(&shape) >= LARGE_KEYS && (streams || rows(&shape) >= 128)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn amounts(path: AttentionPath, threads: u16, text: &str) -> HashMap<&'static str, f64> {
        let [threads, grain, tile_rows, block_tiles, block_keys] =
            [threads, 8, 6, 16, 512].map(|count| NonZeroU16::new(count).unwrap());
        let caches = Caches::default();
        let schedule =
            CpuAttention { path, threads, grain, tile_rows, block_tiles, block_keys, caches };
        schedule.terms(&text.parse().unwrap()).iter().map(|term| (term.name, term.amount)).collect()
    }

    #[test]
    fn keys_and_columns_pad_to_grains() {
        let text = "attention:heads=2,q_len=24,kv_len=50,head_dim=10,v_dim=20";
        let found = amounts(AttentionPath::Blocked, 1, text);
        // 48 rows score 56 keys, and mix 50 of them into 24 columns.
        assert_eq!(
            [found["padded_flops"], found["scores"]],
            [2.0 * 48.0 * (56.0 * 10.0 + 50.0 * 24.0), 48.0 * 56.0]
        );
    }

    #[test]
    fn only_a_fused_kernel_cuts_the_keys_of_a_lone_row() {
        let text = "attention:heads=1,q_len=1,kv_len=8000,head_dim=64";
        assert_eq!(amounts(AttentionPath::FewRows, 4, text)["scores"], 2000.0);
        assert_eq!(amounts(AttentionPath::UnfusedFewRows, 4, text)["scores"], 8000.0);
    }
}
