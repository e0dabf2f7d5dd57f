//! The order in which the sparse kernels for a CPU read A, found once before any call.
//!
//! A is cut into *passes* of rows and *blocks* of k. The non-zeros of one row in one block are a
//! *run*. Empty runs are left out, and a block's others are sorted by length, so that the processor
//! foresees where each ends.

use std::ops::Range;

use super::cpu_costs::CpuSpmm;
use crate::format::Tensor;
use crate::kernel::cpu::costs::share;
use crate::op::{Csr, Spmm};

#[derive(Debug, Clone, Copy, Hash)]
pub(super) struct RunLayout {
    pub shape: Spmm,
    pub passes: usize,
    pub blocks: usize,
    pub nonzeros: usize,
    /// Of a row of the copied block of B, and of a row of accumulators.
    tile_bytes: usize,
}

/// A run as it is stored. It starts where the one before it ends.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Run {
    pub end: u32,
    /// Where its row lies among the accumulators of its pass.
    pub row_byte: u32,
}

impl RunLayout {
    /// Each of `row_parts` threads gets as many passes.
    pub fn new(schedule: &CpuSpmm, shape: Spmm, row_parts: usize) -> Self {
        let [tile_cols, block_depth, pass_rows] =
            [schedule.tile_cols, schedule.block_depth, schedule.pass_rows]
                .map(|size| usize::from(size.get()));
        Self {
            shape,
            passes: row_parts * (shape.m as usize).div_ceil(row_parts * pass_rows),
            blocks: (shape.k as usize).div_ceil(block_depth),
            nonzeros: shape.nonzeros() as usize,
            tile_bytes: size_of::<f32>() * tile_cols,
        }
    }

    #[inline]
    pub fn rows(&self, pass: usize) -> Range<usize> {
        share(self.shape.m as usize, self.passes, pass)
    }

    #[inline]
    pub fn depths(&self, block: usize) -> Range<usize> {
        share(self.shape.k as usize, self.blocks, block)
    }

    /// Where the three parts of [`RunLayout::indices`] start, and the most that there can be in all.
    #[inline]
    pub fn bounds(&self) -> [usize; 4] {
        let columns = self.passes.saturating_mul(self.blocks).saturating_add(1);
        let runs = columns.saturating_add(self.nonzeros);
        let most_runs = self.nonzeros.min(self.blocks.saturating_mul(self.shape.m as usize));
        [0, columns, runs, runs.saturating_add(2 * (1 + most_runs))]
    }

    /// For each block of each pass, the runs before it. Then, for each non-zero, where its row of B
    /// lies in the copied block. Then an empty [`Run`], and all the others.
    pub fn indices(&self) -> Vec<u32> {
        let (csr, tile_bytes) = (self.shape.csr(), self.tile_bytes as u32);
        let (mut before, mut columns, mut runs) = (vec![0], Vec::new(), vec![0, 0]);
        self.for_each_block(&csr, &mut |first_column, block| {
            for (row, places) in block {
                let byte = |column: &u32| (column - first_column as u32) * tile_bytes;
                columns.extend(csr.columns[places.clone()].iter().map(byte));
                runs.extend([columns.len() as u32, *row as u32 * tile_bytes]);
            }
            before.push((runs.len() / 2 - 1) as u32);
        });
        [before, columns, runs].concat()
    }

    /// Writes the values of the plain CSR matrix in the order of the runs.
    pub fn place_values(&self, values: &Tensor, mut to: &mut [u8]) {
        let bytes = values.format().row_code_bytes(1) as usize;
        self.for_each_block(&self.shape.csr(), &mut |_, block| {
            for (_, places) in block {
                let (run, rest) = std::mem::take(&mut to).split_at_mut(places.len() * bytes);
                values.read_codes(0, places.start * bytes, run);
                to = rest;
            }
        });
    }

    /// `visit` gets the block's first column and, for each run, its row in the pass and its places.
    fn for_each_block(&self, csr: &Csr, visit: &mut dyn FnMut(usize, &[RowPlaces])) {
        let mut blocks = vec![Vec::new(); self.blocks];
        let depths = Vec::from_iter((0..self.blocks).map(|block| self.depths(block)));
        for rows in (0..self.passes).map(|pass| self.rows(pass)) {
            for (row, ends) in csr.offsets[rows.start..=rows.end].windows(2).enumerate() {
                let (mut start, end) = (ends[0] as usize, ends[1] as usize);
                while start < end {
                    let column = csr.columns[start] as usize;
                    let block = depths.partition_point(|depth| depth.end <= column);
                    let is_inside = |column: &&u32| (**column as usize) < depths[block].end;
                    let len = csr.columns[start..end].iter().take_while(is_inside).count();
                    blocks[block].push((row, start..start + len));
                    start += len;
                }
            }
            for (block, runs) in blocks.iter_mut().enumerate() {
                runs.sort_by_key(|(_, places)| places.len());
                visit(depths[block].start, runs);
                runs.clear();
            }
        }
    }
}

type RowPlaces = (usize, Range<usize>);
