//! The schedule of `gemv` and `gemm`: how threads share the output, and how tiles cover it.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES, element_bytes};
use crate::device::{Role, Term};
use crate::format::Format;
use crate::op::{Family, Matmul, Shape, Workload};

/// Up to this many rows, the weights take about as long to arrive as to multiply.
const MOST_SKINNY_ROWS: u64 = 32;
/// Up to this k, starting and ending a tile can take as long as its products.
const MOST_SHALLOW_K: u64 = 128;

// Four calibration shapes fix four costs, so smaller costs are counted as amounts of those four.
// These rates of exchange were measured on Zen 4 and Zen 5.

/// Where threads share a row of the output, the lines near the joins move between their caches.
const SHARED_ROW_OUTPUTS: f64 = 100.0;
/// The start of a call, before any prefetching has got ahead: in bytes of weights where they are
/// one stream, and otherwise in activations, for one thread and for several.
const START_BYTES: f64 = 48e3;
const START_ACTIVATIONS: [f64; 2] = [5e3, 13e3];
/// Each pass over a pair's weights waits for the first of them.
const PASS_ACTIVATIONS: f64 = 3e3;
/// Rows of x are prepared in whole cache lines, and each row costs some lines more. Quantising one
/// waits for its largest element and then for its sum.
const FLOAT_LINE_ACTIVATIONS: u64 = 16;
const INTEGER_LINE_ACTIVATIONS: u64 = 64;
const FLOAT_ROW_LINES: f64 = 1.0;
const INTEGER_ROW_LINES: f64 = 0.65;
/// Each vector of a last, partial line is masked, once for its largest element and once for its codes.
const RAGGED_INTEGER_ROW_LINES: f64 = 1.25;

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
pub(crate) struct MatmulSchedule {
    pub path: MatmulPath,
    pub threads: NonZeroU16,
    /// The outputs in a vector. Weights are padded to whole vectors of outputs.
    pub lanes: NonZeroU16,
    /// The tile that stays in registers. One cut short in width still costs its whole width.
    pub tile_vectors: NonZeroU16,
    pub tile_rows: NonZeroU16,
    /// The most rows that share one pass over the weights.
    pub block_rows: NonZeroU16,
}

/// Into how many parts threads cut the batch, the rows and the columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grid {
    pub pairs: usize,
    pub rows: usize,
    pub cols: usize,
}

/// The busiest thread's work, in elements.
struct Part {
    /// Padded to whole vectors of outputs, as they are stored, and counted once for each pass.
    weights: f64,
    /// Padded to whole tiles.
    products: f64,
    activations: f64,
    outputs: f64,
    rows: f64,
    passes: f64,
}

impl MatmulSchedule {
    /// The grid whose busiest thread has least to do. Threads never meet, so
    /// each prepares its own rows of x and reads its own columns of weights.
    pub(crate) fn grid(&self, shape: &Matmul) -> Grid {
        /// Roughly the multiply-adds that take as long as moving an element to or from memory.
        const MOVE_COST: f64 = 10.0;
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
            let weights = part.weights * if grid.rows > 1 { 1.3 } else { 1.0 };
            part.products + MOVE_COST * (weights + 2.0 * (part.activations + part.outputs))
        };
        let alone = Grid { pairs: 1, rows: 1, cols: 1 };
        grids.min_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(alone)
    }

    /// Whether each vector of a tile is a stream of its own, of half a cache line a step.
    fn reads_half_lines(&self) -> bool {
        self.path == MatmulPath::OneRow && self.lanes.get() == 8
    }

    fn part(&self, shape: &Matmul, grid: Grid) -> Part {
        let [lanes, tile_vectors, block_rows] =
            [self.lanes, self.tile_vectors, self.block_rows].map(|count| u64::from(count.get()));
        let (pairs, k) = (shape.batch.div_ceil(grid.pairs as u64) as f64, shape.k as f64);
        let pair_rows = shape.m.div_ceil(grid.rows as u64);
        let (rows, passes) =
            (pairs * pair_rows as f64, pairs * pair_rows.div_ceil(block_rows) as f64);
        let vectors = shape.n.div_ceil(lanes).div_ceil(grid.cols as u64);
        let (cols, panel_cols) = (vectors as f64 * lanes as f64, (tile_vectors * lanes) as f64);
        let threads = f64::from(self.threads.get());
        let mean_cols =
            shape.n.div_ceil(lanes) as f64 * lanes as f64 * shape.batch as f64 * grid.rows as f64
                / (threads * pairs);
        // A narrow panel is fewer streams, which arrive more slowly: one takes two fifths longer.
        let narrow = if self.reads_half_lines() { (vectors % tile_vectors) as f64 } else { 0.0 };
        let lag_cols =
            (narrow.powf(0.75) * (tile_vectors as f64).powf(0.25) - narrow) * lanes as f64;
        // A thread reads faster where others have less to read, though not in proportion.
        let read_cols = (cols * mean_cols).sqrt() + lag_cols;
        let padded_cols = vectors.div_ceil(tile_vectors) as f64 * panel_cols;
        let shared_ends = if grid.cols > 1 { SHARED_ROW_OUTPUTS } else { 0.0 };
        Part {
            weights: passes * read_cols * k,
            products: rows * padded_cols * k,
            activations: rows * k,
            // A narrow panel's tiles start and end like any other, and store less.
            outputs: rows * ((cols + padded_cols) / 2.0 + shared_ends),
            rows,
            passes,
        }
    }

    /// A row of x that must be gathered first costs `gathering` activations more.
    pub(super) fn terms_of(&self, shape: &Matmul, format: Format, gathering: f64) -> Vec<Term> {
        let grid = self.grid(shape);
        let whole_blocks = shape.k.next_multiple_of(format.block_elements() as u64);
        let part = self.part(&Matmul { k: whole_blocks, ..*shape }, grid);
        let weight_bytes = part.weights * element_bytes(format);
        let (line, row_lines) = match format.has_row_scale() {
            true if shape.k.is_multiple_of(INTEGER_LINE_ACTIVATIONS) => {
                (INTEGER_LINE_ACTIVATIONS, INTEGER_ROW_LINES)
            }
            true => (INTEGER_LINE_ACTIVATIONS, RAGGED_INTEGER_ROW_LINES),
            false => (FLOAT_LINE_ACTIVATIONS, FLOAT_ROW_LINES),
        };
        let prepared =
            part.rows * ((shape.k.div_ceil(line) as f64 + row_lines) * line as f64 + gathering);
        let start =
            START_ACTIVATIONS[usize::from(self.threads.get() > 1)] + part.passes * PASS_ACTIVATIONS;

        let launches = Term::new("launches", Role::Serial, 1.0);
        let flops = |role| Term::new("padded_flops", role, 2.0 * part.products);
        let weights = |role, more: f64| Term::new("weight_bytes", role, weight_bytes + more);
        let activations = |more: f64| Term::new("activations", Role::Serial, prepared + more);
        let [first, second, third] = match self.path {
            MatmulPath::OneRow => [launches, weights(Role::Memory, 0.0), activations(0.0)],
            MatmulPath::FewRows => {
                [flops(Role::Compute), weights(Role::Prefetched, START_BYTES), activations(0.0)]
            }
            MatmulPath::Skinny => {
                [flops(Role::Compute), weights(Role::Prefetched, 0.0), activations(start)]
            }
            // The weights arrive behind the arithmetic, and this is what is left of their cost.
            MatmulPath::Shallow | MatmulPath::Blocked => {
                [flops(Role::Serial), weights(Role::Serial, 0.0), activations(start)]
            }
        };
        vec![first, second, third, Term::new("outputs", Role::Serial, part.outputs)]
    }

    pub(super) fn path_for(&self, shape: &Matmul) -> MatmulPath {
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

impl Costs for MatmulSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).filter(|shape| self.path_for(shape) == self.path).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Matmul::gemv(1, 1));
        self.terms_of(&shape, workload.format(), 0.0)
    }

    /// One shape for each term. Those that stream weights have the same bytes in every format, and
    /// all grow with the threads, so that no thread runs short of work.
    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let [threads, full] = [self.threads, self.tile_rows].map(|count| u64::from(count.get()));
        let (more, word) = (threads.div_ceil(2), (4.0 / element_bytes(family.format)) as u64);
        let fast = if family.format.has_integer_codes() { 2 } else { 1 };
        // Long enough that the start of a call, which is counted only roughly, is a small part.
        let wide = if word == 1 { 2 * threads } else { threads };
        let shapes = match self.path {
            MatmulPath::OneRow => [
                (1, 380 * more, 250 * word),
                (1, 1500 * more, 1500 * word),
                (1, if self.reads_half_lines() { 64 } else { 48 } * threads, 6000 * word),
                (1, 20000 * more, 11 * word),
            ],
            MatmulPath::FewRows => [
                // In f32 too, prepared x is about as large as the first-level cache.
                (full, 1100 * more, (900 * word).max(1500)),
                (2, 500 * more, 500 * word),
                (4, 48 * threads, 5000),
                (4, 9000 * more, 44),
            ],
            MatmulPath::Skinny => [
                (27, 900 * wide, 400 * word),
                (9, 1100 * wide, 600 * word),
                (22, 44 * threads, 3500 * fast),
                (20, 2100 * threads, 140),
            ],
            MatmulPath::Shallow => [
                (11, 5000 * more, 90),
                (170 * threads, 430, 124),
                (1100 * threads, 44, 90),
                (290 * threads, 370, 30),
            ],
            MatmulPath::Blocked => [
                (110 * fast, 500 * threads, 500 * fast),
                (38, 760 * wide, 300 * word),
                (300 * threads, 44, 600 * fast),
                (110 * threads, 900, 140),
            ],
        };
        let shape = |(m, n, k): (u64, u64, u64)| match self.path {
            MatmulPath::OneRow => Matmul::gemv(n, k + nudge),
            MatmulPath::Shallow => Matmul::gemm(m, n + nudge, k),
            _ => Matmul::gemm(m, n, k + nudge),
        };
        shapes.map(shape).map(Shape::Matmul).into()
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

    fn blocked(threads: u16) -> MatmulSchedule {
        let [threads, lanes, tile_vectors, tile_rows, block_rows] =
            [threads, 16, 4, 6, 120].map(|count| NonZeroU16::new(count).unwrap());
        MatmulSchedule {
            path: MatmulPath::Blocked,
            threads,
            lanes,
            tile_vectors,
            tile_rows,
            block_rows,
        }
    }

    #[rstest]
    #[case::wide(Matmul::gemm(16, 4096, 4096), [1, 1, 4])]
    #[case::tall(Matmul::gemm(4096, 64, 512), [1, 4, 1])]
    #[case::batched(Matmul { batch: 12, ..Matmul::gemm(128, 128, 64) }, [4, 1, 1])]
    fn threads_cut_where_they_repeat_least(#[case] shape: Matmul, #[case] parts: [usize; 3]) {
        let Grid { pairs, rows, cols } = blocked(4).grid(&shape);
        assert_eq!([pairs, rows, cols], parts);
    }

    #[test]
    fn weights_pad_to_vectors_and_products_to_tiles() {
        let terms = blocked(1).terms(&"gemm:m=130,n=70,k=10,format=f16".parse().unwrap());
        // 70 outputs are 80 in vectors and 128 in tiles, and 130 rows take two passes.
        assert_eq!(terms[0].amount, 2.0 * 130.0 * 128.0 * 10.0);
        assert_eq!(terms[1].amount, 2.0 * 80.0 * 10.0 * 2.0);
    }
}
