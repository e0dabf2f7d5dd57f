//! The schedule of `spmm`: how threads share the output, and how tiles and blocks cut the work.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::device::Caches;
use crate::kernel::cpu::costs::{CACHE_LINE_BYTES, PAGE_BYTES, aliasing};
use crate::model::{Basis, Costs, Term};
use crate::op::{Shape, Spmm, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuSpmm {
    pub threads: NonZeroU16,
    /// The outputs that stay in registers. A tile cut short still multiplies its whole width.
    pub tile_cols: NonZeroU16,
    /// The most rows of B in a block.
    pub block_depth: NonZeroU16,
    /// The most rows of A that share one copy of B.
    pub pass_rows: NonZeroU16,
    pub caches: Caches,
}

/// The busiest thread's work. Each is counted once for every tile of columns.
struct Part {
    nonzeros: f64,
    /// The rows of A that have a non-zero in a block, over all blocks.
    runs: f64,
    copied_rows: f64,
    output_rows: f64,
    /// A tile of columns, for one pass of rows.
    strips: f64,
    tiles: f64,
    /// The share of the tiles' width that has columns.
    filled: f64,
}

impl CpuSpmm {
    /// Into how many parts threads cut the rows and the columns, so that the busiest has least to do.
    pub(crate) fn grid(&self, shape: &Spmm) -> [usize; 2] {
        /// Roughly the non-zeros that take as long as ending a run, and as moving a tile's row.
        const RUN_COST: f64 = 2.5;
        const MOVE_COST: f64 = 9.0;
        let threads = usize::from(self.threads.get());
        let work = |grid: &[usize; 2]| {
            let part = self.part(shape, *grid);
            // Where threads cut a row, each prefetches lines of the other's.
            let tiles_moved = 1.0 + f64::from(grid[1] > 1) / part.tiles;
            let moved = (part.copied_rows + part.output_rows) * tiles_moved;
            part.nonzeros + RUN_COST * part.runs + MOVE_COST * moved
        };
        let grids = (1..=threads).map(|rows| [rows, threads / rows]);
        grids.min_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or([1, 1])
    }

    /// The terms where the rows of B, and those of C, lie `pitch` bytes apart.
    pub(crate) fn terms_at(&self, shape: &Spmm, pitch: u64) -> Vec<Term> {
        let grid = self.grid(shape);
        let (part, tile_cols) = (self.part(shape, grid), f64::from(self.tile_cols.get()));
        let moved = part.copied_rows + part.output_rows;
        let row_bytes = tile_cols * pitch as f64 / shape.n as f64 * part.filled;
        // Each strip reads a pass of A again, as values and 32-bit columns, beside its f32 outputs.
        let a_bytes = 8.0 * part.nonzeros;
        let strip_bytes = (a_bytes + 4.0 * tile_cols * part.output_rows) / part.strips;
        let evicted = self.caches.past_l2(strip_bytes);
        let far = (pitch as f64 / PAGE_BYTES as f64).min(1.0);
        let cut_rows = part.copied_rows * f64::from(shape.n as f64 > tile_cols);
        let fetched_bytes = shape.k as f64 * (2.0 * row_bytes / part.filled).min(pitch as f64);
        let mut terms = vec![
            Term::launch(),
            Term::serial("nonzeros", Basis::Flops(2.0 * tile_cols), part.nonzeros),
            Term::serial("runs", Basis::LOOP, part.runs),
            Term::serial(
                "row_blocks",
                Basis::STEP,
                part.output_rows * (shape.k as f64 / f64::from(self.block_depth.get())).ceil(),
            ),
            Term::serial("a_bytes", Basis::DRAM_BYTE, a_bytes / part.tiles),
            Term::serial("a_past_l2", Basis::L2_BYTE, a_bytes * evicted),
            Term::serial("copied_bytes", Basis::DRAM_BYTE, part.copied_rows * row_bytes),
            Term::serial("output_bytes", Basis::DRAM_BYTE, part.output_rows * row_bytes),
            Term::serial("moved_rows", Basis::STEP, moved),
            // Each call clears the accumulators of one pass.
            Term::serial("cleared_rows", Basis::STEP, part.output_rows / part.strips),
            Term::serial("strips", Basis::MISS, part.strips),
            // A row that does not start on a cache line reaches into one more.
            Term::serial(
                "unaligned_rows",
                Basis::STEP,
                moved * f64::from(!pitch.is_multiple_of(CACHE_LINE_BYTES)),
            ),
            // Rows that lie a page or more apart are prefetched by nothing but the kernel.
            Term::serial("far_copied_rows", Basis::LOOP, part.copied_rows * far),
            Term::serial("far_output_rows", Basis::LOOP, part.output_rows * far),
            Term::serial("aliased_rows", Basis::LOOP, moved * aliasing(pitch)),
            // The processor fetches the next tile's lines too, which may be gone when that runs.
            Term::serial("cut_rows", Basis::STEP, cut_rows),
            Term::serial(
                "cut_rows_past_l2",
                Basis::LOOP,
                cut_rows * self.caches.past_l2(fetched_bytes),
            ),
        ];
        if self.threads.get() > 1 {
            let joins = moved / part.tiles * f64::from(grid[1] > 1);
            terms.push(Term::serial("shared_rows", Basis::LOOP, joins));
        }
        terms
    }

    fn part(&self, shape: &Spmm, [row_parts, col_parts]: [usize; 2]) -> Part {
        let [tile_cols, block_depth, pass_rows] =
            [self.tile_cols, self.block_depth, self.pass_rows].map(|size| u64::from(size.get()));
        let tiles = shape.n.div_ceil(tile_cols).div_ceil(col_parts as u64) as f64;
        let rows = shape.m.div_ceil(row_parts as u64);
        let (rows, passes) = (rows as f64, rows.div_ceil(pass_rows) as f64);
        let (k, blocks) = (shape.k as f64, shape.k.div_ceil(block_depth) as f64);
        let density = (shape.nonzeros() as f64 / shape.m as f64 / k).min(1.0);

        let filled_tiles = tiles.min(shape.n as f64 / tile_cols as f64 / col_parts as f64);
        Part {
            nonzeros: tiles * rows * k * density,
            runs: tiles * rows * blocks * (1.0 - (1.0 - density).powf(k / blocks)),
            copied_rows: tiles * passes * k,
            output_rows: tiles * rows,
            strips: tiles * passes,
            tiles,
            filled: filled_tiles / tiles,
        }
    }
}

impl Costs for CpuSpmm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Spmm(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Spmm(shape) = workload.shape() else { return Vec::new() };
        self.terms_at(&shape, workload.act().row_code_bytes(shape.n))
    }

    /// Where the products outweigh the copying of B and the ends of the runs.
    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Spmm(shape) = workload.shape() else { return false };
        shape.m.min(shape.n).min(shape.k) >= 512 && shape.sparsity.get() <= 0.8
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;
    use rstest::rstest;

    fn schedule(threads: u16) -> CpuSpmm {
        let [threads, tile_cols, block_depth, pass_rows] =
            [threads, 64, 96, 1024].map(|count| NonZeroU16::new(count).unwrap());
        CpuSpmm { threads, tile_cols, block_depth, pass_rows, caches: Caches::default() }
    }

    #[rstest]
    #[case::wide(Spmm::new(64, 4096, 4096, 0.9), [1, 4])]
    #[case::narrow(Spmm::new(4096, 64, 512, 0.9), [4, 1])]
    fn threads_cut_where_they_repeat_least(#[case] shape: Spmm, #[case] parts: [usize; 2]) {
        assert_eq!(schedule(4).grid(&shape), parts);
    }

    /// 65 columns take two tiles, and a k of 192 two blocks.
    #[rstest]
    fn the_runs_counted_are_those_of_the_seeded_matrix(#[values(0.5, 0.99, 0.999)] sparsity: f64) {
        let shape = Spmm::new(10_000, 65, 192, sparsity);
        let csr = shape.csr();
        let runs_of_row = |ends: &[u32]| {
            csr.columns[ends[0] as usize..ends[1] as usize]
                .chunk_by(|a, b| a / 96 == b / 96)
                .count()
        };
        let runs: usize = csr.offsets.windows(2).map(runs_of_row).sum();
        let part = schedule(1).part(&shape, [1, 1]);
        assert_relative_eq!(part.nonzeros, 2.0 * csr.columns.len() as f64, max_relative = 1e-9);
        assert_relative_eq!(part.runs, 2.0 * runs as f64, max_relative = 0.03);
    }
}
