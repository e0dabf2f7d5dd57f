//! The schedule of `gemv` and `gemm`: how threads share the output, and how tiles cover it.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::device::Caches;
use crate::kernel::cpu::costs::{
    CACHE_LINE_BYTES, LARGE_BYTES, PAGE_BYTES, STARTING_BYTES, aliasing, element_bytes,
};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Matmul, Shape, Workload};

/// Up to this many rows, the weights take about as long to arrive as to multiply.
const MOST_SKINNY_ROWS: u64 = 32;
/// Up to this k, starting and ending a tile can take as long as its products.
const MOST_SHALLOW_K: u64 = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MatmulPath {
    /// `gemv`.
    OneRow,
    /// One tile covers all rows, so the weights stream past once and nothing is kept.
    FewRows,
    /// A few tiles use each short block of weights, so that memory and arithmetic both matter.
    Skinny,
    /// k is one short block, so no sum is carried and the ends of the tiles weigh most.
    Shallow,
    /// Many tiles use each block of weights while the next block is prefetched.
    Blocked,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuMatmul {
    pub path: MatmulPath,
    pub threads: NonZeroU16,
    /// The outputs in a vector. Weights are padded to whole vectors of outputs.
    pub lanes: NonZeroU16,
    /// The tile that stays in registers. One cut short in width still costs its whole width.
    pub tile_vectors: NonZeroU16,
    pub tile_rows: NonZeroU16,
    /// The most rows that share one pass over the weights.
    pub block_rows: NonZeroU16,
    pub caches: Caches,
}

/// Into how many parts threads cut the batch, the rows and the columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grid {
    pub pairs: usize,
    pub rows: usize,
    pub cols: usize,
}

/// The busiest thread's work.
struct Part {
    pairs: f64,
    /// Of all its pairs, as are the passes over the weights and the tiles down.
    rows: f64,
    passes: f64,
    tiles: f64,
    /// Padded to whole vectors, as the weights are stored.
    cols: f64,
    panels: f64,
    /// Padded to whole tiles.
    padded_cols: f64,
    /// Of all its pairs, the rows and the panels of the output that another thread has a part of.
    shared_rows: f64,
    shared_panels: f64,
}

impl CpuMatmul {
    /// The grid whose busiest thread has least to do. Threads never meet, so
    /// each prepares its own rows of x and reads its own columns of weights. These rough costs only
    /// choose among grids, and are no part of any prediction.
    pub(crate) fn grid(&self, shape: &Matmul) -> Grid {
        /// Roughly the multiply-adds that take as long as moving an element to or from memory.
        const MOVE_COST: f64 = 10.0;
        /// In outputs, the waits for another core where two threads' parts of a row or of a panel meet.
        /// Between two dies of a Zen 5 they took 80 to 300 ns and about 400 ns, and far less on one.
        const ROW_JOIN: f64 = 1000.0;
        const PANEL_JOIN: f64 = 2000.0;
        let k = shape.k as f64;
        let threads = usize::from(self.threads.get());
        let most_row_parts =
            if matches!(self.path, MatmulPath::OneRow | MatmulPath::FewRows) { 1 } else { threads };
        let grids = (1..=threads).flat_map(|pairs| {
            let row_parts = 1..=most_row_parts.min(threads / pairs);
            row_parts.map(move |rows| Grid { pairs, rows, cols: threads / pairs / rows })
        });
        let work = |grid: &Grid| {
            let part = self.part(shape, *grid);
            // Threads that read the same weights may wait on each other's misses.
            let weights = part.passes * part.cols * k * if grid.rows > 1 { 1.3 } else { 1.0 };
            let joins = ROW_JOIN * part.shared_rows + PANEL_JOIN * part.shared_panels;
            let outputs = part.rows * (part.cols + part.padded_cols) / 2.0 + joins;
            part.rows * part.padded_cols * k
                + MOVE_COST * (weights + 2.0 * (part.rows * k + outputs))
        };
        let alone = Grid { pairs: 1, rows: 1, cols: 1 };
        grids.min_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(alone)
    }

    fn part(&self, shape: &Matmul, grid: Grid) -> Part {
        let [lanes, tile_vectors, tile_rows, block_rows] =
            [self.lanes, self.tile_vectors, self.tile_rows, self.block_rows]
                .map(|count| u64::from(count.get()));
        let pairs = shape.batch.div_ceil(grid.pairs as u64) as f64;
        let rows = shape.m.div_ceil(grid.rows as u64);
        let passes = rows.div_ceil(block_rows);
        let vectors = shape.n.div_ceil(lanes).div_ceil(grid.cols as u64);
        let panels = vectors.div_ceil(tile_vectors) as f64;
        Part {
            pairs,
            rows: pairs * rows as f64,
            passes: pairs * passes as f64,
            tiles: pairs * passes as f64 * rows.div_ceil(passes).div_ceil(tile_rows) as f64,
            cols: vectors as f64 * lanes as f64,
            panels,
            padded_cols: panels * (tile_vectors * lanes) as f64,
            shared_rows: f64::from(grid.cols > 1) * pairs * rows as f64,
            shared_panels: f64::from(grid.rows > 1) * pairs * panels,
        }
    }

    /// The weights stream from memory once for each block of rows. A block of x is packed once, and
    /// then read for each panel from whichever level holds it.
    pub(crate) fn terms_of(&self, shape: &Matmul, family: Family) -> Vec<Term> {
        let (format, grid) = (family.format, self.grid(shape));
        let (part, threads) = (self.part(shape, grid), f64::from(self.threads.get()));
        let k = shape.k.div_ceil(format.block_elements() as u64) as f64
            * format.block_elements() as f64;
        let (col_bytes, lanes) = (k * element_bytes(format), u64::from(self.lanes.get()));
        let weight_bytes = part.pairs * part.cols * col_bytes;
        let all_cols = shape.n.div_ceil(lanes) as f64 * lanes as f64 * shape.batch as f64;
        let mean_bytes = (all_cols * grid.rows as f64 / threads * col_bytes).min(weight_bytes);
        // Activations are packed as f32, or as bytes for integer products, in whole lines.
        let packed_bytes = if format.has_integer_codes() { 1.0 } else { 4.0 };
        let line = CACHE_LINE_BYTES as f64 / packed_bytes;
        let activations = part.rows * (k / line).ceil() * line;
        let (packed, block_bytes) =
            (activations * packed_bytes, activations * packed_bytes / part.passes);
        let padding = part.padded_cols - part.cols;

        let mut terms = vec![
            Term::launch(),
            Term::streamed("weight_bytes", mean_bytes),
            Term::serial("starting_bytes", Basis::L2_BYTE, weight_bytes.min(STARTING_BYTES)),
            Term::serial("activations", Basis::ELEMENT, activations),
            Term::serial(
                "packed_past_l1",
                Basis::L2_BYTE,
                packed * self.caches.past_l1(block_bytes),
            ),
            Term::serial("outputs", Basis::ELEMENT, part.rows * part.cols),
        ];
        if threads > 1.0 {
            // A thread reads faster while the others have nothing left to read.
            terms.push(Term::streamed("uneven_weight_bytes", weight_bytes - mean_bytes));
        }
        if self.path == MatmulPath::OneRow {
            // A narrow panel is fewer streams, or more arithmetic a byte.
            terms.push(Term::serial("missing_weight_bytes", Basis::L2_BYTE, padding * col_bytes));
            return terms;
        }

        let tile_flops = 2.0 * part.padded_cols * k;
        let reread = packed * part.panels * self.caches.past_l2(block_bytes);
        let pitch = family.act.row_code_bytes(shape.n);
        let row_ends = part.rows * part.panels;
        terms.extend([
            Term::compute("padded_flops", Basis::FLOP, part.rows * tile_flops),
            // Each tile loads and decodes the weights, however few rows it has.
            Term::compute("tile_flops", Basis::FLOP, part.tiles * tile_flops),
            Term::serial(
                "packed_past_l2",
                Basis::L3_BYTE,
                packed * self.caches.past_l2(block_bytes),
            ),
            Term::compute("reread_past_l2", Basis::L2_BYTE, reread),
            Term::serial("rows", Basis::LOOP, part.rows),
            Term::serial("row_ends", Basis::STEP, row_ends),
            // A tile's rows of output then lie in a page each.
            Term::serial(
                "far_row_ends",
                Basis::STEP,
                row_ends * (pitch as f64 / PAGE_BYTES as f64).min(1.0),
            ),
            Term::serial(
                "ragged_row_ends",
                Basis::STEP,
                row_ends * f64::from(!pitch.is_multiple_of(CACHE_LINE_BYTES)),
            ),
            Term::serial("aliased_row_ends", Basis::STEP, row_ends * aliasing(pitch)),
            Term::serial("panels", Basis::LOOP, part.passes * part.panels),
            Term::serial("passes", Basis::MISS, part.passes),
        ]);
        if threads > 1.0 {
            // Threads that cut the columns read the same x, write the same lines of the output, and
            // each start on a new stream of weights for every pair.
            let is_cut = f64::from(grid.cols > 1);
            let restarted = (part.pairs - 1.0) * (part.cols * col_bytes).min(STARTING_BYTES);
            terms.extend([
                Term::serial("shared_activations", Basis::ELEMENT, is_cut * activations),
                Term::serial("shared_rows", Basis::LOOP, part.shared_rows),
                Term::serial("restarted_bytes", Basis::L2_BYTE, is_cut * restarted),
            ]);
            if self.path != MatmulPath::FewRows {
                terms.push(Term::serial("shared_panels", Basis::MISS, part.shared_panels));
            }
        }
        if self.path == MatmulPath::Skinny {
            // Tiles share out the prefetching of the next block, in a way of its own for each count.
            for (name, tiles) in [("two_tile_bytes", 2.0), ("three_tile_bytes", 3.0)] {
                let bytes = weight_bytes * f64::from(part.tiles == tiles * part.passes);
                terms.push(Term::serial(name, Basis::L2_BYTE, bytes));
            }
        }
        if matches!(self.path, MatmulPath::Shallow | MatmulPath::Blocked) {
            let again = (part.passes - part.pairs) * part.cols * col_bytes;
            let evicted = self.caches.past_l2(part.cols * col_bytes + block_bytes);
            terms.push(Term::serial("weights_past_l2", Basis::L2_BYTE, again * evicted));
        }
        terms
    }

    pub(crate) fn busiest_rows(&self, shape: &Matmul) -> f64 {
        self.part(shape, self.grid(shape)).rows
    }

    pub(crate) fn path_for(&self, shape: &Matmul) -> MatmulPath {
        match shape.m <= u64::from(self.tile_rows.get()) {
            true if shape.vector => MatmulPath::OneRow,
            true => MatmulPath::FewRows,
            false if shape.k <= MOST_SHALLOW_K => MatmulPath::Shallow,
            false if shape.m <= MOST_SKINNY_ROWS => MatmulPath::Skinny,
            false => MatmulPath::Blocked,
        }
    }
}

fn shape_of(workload: &Workload) -> Option<Matmul> {
    match workload.shape() {
        Shape::Matmul(shape) => Some(shape),
        _ => None,
    }
}

impl Costs for CpuMatmul {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).filter(|shape| self.path_for(shape) == self.path).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Matmul::gemv(1, 1));
        self.terms_of(&shape, workload.family())
    }

    fn is_large(&self, workload: &Workload) -> bool {
        const SHORTEST_LARGE_SIDE: u64 = 512;
        shape_of(workload).is_some_and(|shape| {
            let streams = shape.m == 1 && workload.cost().bytes().get() >= LARGE_BYTES;
            shape.n.min(shape.k) >= SHORTEST_LARGE_SIDE && (streams || shape.m >= 128)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn blocked(threads: u16) -> CpuMatmul {
        let [threads, lanes, tile_vectors, tile_rows, block_rows] =
            [threads, 16, 4, 6, 120].map(|count| NonZeroU16::new(count).unwrap());
        CpuMatmul {
            path: MatmulPath::Blocked,
            threads,
            lanes,
            tile_vectors,
            tile_rows,
            block_rows,
            caches: Caches::default(),
        }
    }

    #[rstest]
    #[case::wide(Matmul::gemm(16, 4096, 4096), [1, 1, 4])]
    #[case::tall(Matmul::gemm(4096, 64, 512), [1, 4, 1])]
    #[case::batched(Matmul { batch: 12, ..Matmul::gemm(128, 128, 64) }, [4, 1, 1])]
    #[case::unevenly_batched(Matmul { batch: 23, ..Matmul::gemm(128, 640, 37) }, [4, 1, 1])]
    fn threads_cut_where_they_repeat_least(#[case] shape: Matmul, #[case] parts: [usize; 3]) {
        let Grid { pairs, rows, cols } = blocked(4).grid(&shape);
        assert_eq!([pairs, rows, cols], parts);
    }

    #[test]
    fn weights_pad_to_vectors_and_products_to_tiles() {
        let terms = blocked(1).terms(&"gemm:m=130,n=70,k=10,format=f16".parse().unwrap());
        let amount = |name| terms.iter().find(|term| term.name == name).unwrap().amount;
        // 70 outputs are 80 in vectors and 128 in tiles. 130 rows take two passes of 11 tiles.
        assert_eq!(amount("padded_flops"), 2.0 * 130.0 * 128.0 * 10.0);
        assert_eq!(amount("tile_flops"), 2.0 * 22.0 * 128.0 * 10.0);
        assert_eq!((amount("weight_bytes"), amount("passes")), (80.0 * 10.0 * 2.0, 2.0));
    }
}
