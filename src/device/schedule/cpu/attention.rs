//! The schedule of `attention`: how threads share the heads, and how tiles cover the visible keys.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES, element_bytes};
use crate::device::{Role, Term};
use crate::format::Format;
use crate::op::{Attention, Family, Shape, Workload};

/// Up to this many rows for each KV head, K and V take about as long to arrive as to multiply.
const MOST_FEW_ROWS: u64 = 16;
/// From this many keys a row on average, a row's start and end are no excuse for missing the roof.
const LARGE_KEYS: f64 = 256.0;

// Four calibration shapes fix four costs, so smaller costs are counted as amounts of those four.
// These rates of exchange were fitted on Zen 3 and Zen 4.

/// The start of a call of many rows, in bytes of the cache for each thread.
const START_BYTES: f64 = 85e3;
/// Loading and decoding the cache, in rows of a tile.
const LOADING_ROWS: f64 = 3.2;
/// The start of a KV head, in keys.
const HEAD_KEYS: f64 = 9.0;
/// With few rows, every plane starts cold at a call's first KV head, and again where a window leaves
/// a gap before the next: in elements of Q for each column of V, fused and unfused, and for this many
/// columns more. The gap that another thread reads costs half as much.
const RESTART_ELEMENTS: [f64; 2] = [24.0, 10.0];
const RESTART_COLS: f64 = 50.0;
/// A row's state besides its sums, in floats.
const STATE_FLOATS: f64 = 48.0;
/// Stored scores cost this much more once they are far past this size, and so out of a core's caches.
const FAR_SCORE_COST: f64 = 0.65;
const NEAR_SCORE_BYTES: f64 = 1e6;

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

    /// What a row costs besides its elements of Q, and what a KV head does, in such elements.
    fn overheads(self) -> (f64, f64) {
        match self {
            Self::FewRows => (37.0, 230.0),
            Self::UnfusedFewRows => (26.0, 60.0),
            Self::Blocked => (62.0, 0.0),
            Self::Unfused => (210.0, 0.0),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttentionSchedule {
    pub path: AttentionPath,
    pub threads: NonZeroU16,
    /// The keys, or the outputs, in a narrow tile. A wide one has twice as many.
    pub grain: NonZeroU16,
    pub tile_rows: NonZeroU16,
    /// The most tiles that share one pass over K and V.
    pub block_tiles: NonZeroU16,
    /// The keys that a row takes in at a time.
    pub block_keys: NonZeroU16,
}

/// Into how many parts threads cut the KV heads, and then either their rows or their keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttentionGrid {
    pub heads: usize,
    pub rows: usize,
    pub keys: usize,
}

/// The busiest thread's work.
struct Part {
    kv_heads: f64,
    /// Fewer where other threads have less to read, and so leave it more of the bandwidth.
    read_kv_heads: f64,
    /// Of each KV head, by any row.
    seen_keys: f64,
    tiles: f64,
    tile_rows: f64,
    /// For the average tile: the keys that meet V, and those that get a score.
    mixed_keys: f64,
    scored_keys: f64,
}

impl AttentionSchedule {
    /// The grid whose busiest thread has least to do.
    pub(crate) fn grid(&self, shape: &Attention) -> AttentionGrid {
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
            AttentionPath::FewRows => AttentionGrid { heads, rows: 1, keys: threads / heads },
            _ => AttentionGrid { heads, rows: threads / heads, keys: 1 },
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
            read_kv_heads: (kv_heads * busy * all_heads as f64 / grid.heads as f64).sqrt(),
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
        let (rows, (row_elements, head_elements)) =
            (part.tiles * part.tile_rows, self.path.overheads());
        let (mut scores, mut queries) =
            (rows * part.scored_keys, rows * (dim + row_elements) + part.kv_heads * head_elements);
        let [cache, products] = if self.path.has_few_rows() {
            let is_cut = self.grid(shape).keys > 1;
            let later = if shape.visible(0).start > 0 { 1.0 } else { 0.5 * f64::from(is_cut) };
            let each_col = RESTART_ELEMENTS[usize::from(!self.path.is_fused())];
            queries += (1.0 + (part.kv_heads - 1.0) * later) * each_col * (cols + RESTART_COLS);
            if is_cut {
                // Threads read each other's states.
                queries += rows * (cols + STATE_FLOATS);
            }
            let bytes = part.read_kv_heads * (part.seen_keys + HEAD_KEYS) * key_bytes;
            [
                (Role::Prefetched, bytes),
                (Role::Compute, row_products * (part.tile_rows + LOADING_ROWS)),
            ]
        } else {
            if !self.path.is_fused() {
                let stored = scores + rows * (cols + STATE_FLOATS);
                let far = (1.0 - NEAR_SCORE_BYTES / (4.0 * stored)).max(0.0);
                scores = stored * (1.0 + FAR_SCORE_COST * far);
            }
            // The cache arrives behind the arithmetic, and this is what is left of its cost.
            let bytes = part.kv_heads * part.seen_keys * key_bytes;
            [bytes + threads * START_BYTES, row_products * part.tile_rows]
                .map(|amount| (Role::Serial, amount))
        };
        vec![
            Term::new("padded_flops", products.0, 2.0 * products.1),
            Term::new("cache_bytes", cache.0, cache.1),
            Term::new("scores", Role::Serial, scores),
            Term::new("queries", Role::Serial, queries),
        ]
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

impl Costs for AttentionSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).filter(|shape| path_for(shape) == self.path).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Attention::new(1, 1, 1, 1, 1));
        self.terms_of(&shape, workload.format())
    }

    /// One shape for each term, with KV heads of its own for every thread.
    fn calibration_shapes(&self, _: Family, nudge: u64) -> Vec<Shape> {
        // KV heads, the heads of each, queries, keys, the head's size, and whether it is causal.
        let shapes = match self.path.has_few_rows() {
            true => [
                (2, 8, 1, 2500, 96, false),
                (5, 2, 1, 1700, 128, false),
                (3, 4, 1, 2100, 32, false),
                (6, 4, 1, 130, 64, false),
            ],
            false => [
                (1, 2, 170, 330, 128, false),
                (2, 3, 8, 1500, 64, false),
                (1, 3, 330, 330, 32, true),
                (7, 2, 42, 42, 64, true),
            ],
        };
        let shape = |(kv_heads, group, q_len, kv_len, dim, causal): (u64, u64, u64, u64, _, _)| {
            let kv_heads = kv_heads * u64::from(self.threads.get());
            let shape = Attention::new(kv_heads * group, kv_heads, q_len, kv_len + nudge, dim);
            Shape::Attention(Attention { causal, fused: self.path.is_fused(), ..shape })
        };
        shapes.map(shape).into()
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
    use super::*;

    fn amounts(path: AttentionPath, threads: u16, text: &str) -> Vec<f64> {
        let [threads, grain, tile_rows, block_tiles, block_keys] =
            [threads, 8, 6, 16, 512].map(|count| NonZeroU16::new(count).unwrap());
        let schedule =
            AttentionSchedule { path, threads, grain, tile_rows, block_tiles, block_keys };
        schedule.terms(&text.parse().unwrap()).iter().map(|term| term.amount).collect()
    }

    #[test]
    fn keys_and_columns_pad_to_grains() {
        let text = "attention:heads=2,q_len=24,kv_len=50,head_dim=10,v_dim=20";
        let found = amounts(AttentionPath::Blocked, 1, text);
        // 48 rows score 56 keys, and mix 50 of them into 24 columns.
        assert_eq!([found[0], found[2]], [2.0 * 48.0 * (56.0 * 10.0 + 50.0 * 24.0), 48.0 * 56.0]);
    }

    #[test]
    fn only_a_fused_kernel_cuts_the_keys_of_a_lone_row() {
        let text = "attention:heads=1,q_len=1,kv_len=8000,head_dim=64";
        assert_eq!(amounts(AttentionPath::FewRows, 4, text)[2], 2000.0);
        assert_eq!(amounts(AttentionPath::UnfusedFewRows, 4, text)[2], 8000.0);
    }
}
