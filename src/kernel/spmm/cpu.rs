//! `spmm`: C[m, n] = A[m, k] times B[k, n], with A sparse.
//!
//! Threads cut the rows and the columns by the schedule's grid, and need no barrier. For one pass of rows
//! and one tile of columns, a thread copies each block of B to f32 in its scratch, where it stays in
//! the first-level cache whatever n is. Each run of A adds up the rows of that copy which it names,
//! in registers, and adds the result to its row of accumulators in the second-level cache.
//!
//! So B is read once a pass, A once a tile, and C is written once.

use std::marker::PhantomData;
use std::ops::Range;

use super::cpu_costs::CpuSpmm;
use super::runs::{Run, RunLayout};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::format::Tensor;
use crate::kernel::cpu::CpuKernel;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Element, with_element};
use crate::op::{Shape, Spmm, Workload};

/// Enough to hide the latency of two multiply-add units.
const REGISTER_ACCUMULATORS: usize = 8;
/// Three quarters of the least first-level cache.
const BLOCK_BYTES: usize = 24 << 10;
/// Their accumulators take at most 256 KiB.
pub(super) const PASS_ROWS: usize = 1024;
/// Rows of B and of C are too far apart for the processor to take them for a stream.
const ROWS_AHEAD: usize = 32;

const VALUES: usize = 0;
const B: usize = 1;

pub(super) const fn tile_cols<I: Isa>() -> usize {
    if I::LANES * REGISTER_ACCUMULATORS > 64 { 64 } else { I::LANES * REGISTER_ACCUMULATORS }
}

pub(super) const fn block_depth<I: Isa>() -> usize {
    BLOCK_BYTES / (4 * tile_cols::<I>())
}

pub(super) fn program<I: Isa, E: Element>(
    isa: I,
    schedule: &CpuSpmm,
    shape: Spmm,
) -> Box<dyn CpuProgram> {
    let [row_parts, col_parts] = schedule.grid(&shape);
    let (layout, n) = (RunLayout::new(schedule, shape, row_parts), shape.n as usize);
    Box::new(Product::<I, E> { isa, layout, n, row_parts, col_parts, element: PhantomData })
}

struct Product<I, E> {
    isa: I,
    layout: RunLayout,
    n: usize,
    row_parts: usize,
    col_parts: usize,
    element: PhantomData<E>,
}

/// One tile's columns in some rows of B or of C.
#[derive(Clone, Copy)]
struct Strip {
    start: *mut u8,
    pitch: usize,
    rows: usize,
    cols: usize,
}

impl<I: Isa, E: Element> CpuProgram for Product<I, E> {
    fn needs(&self) -> Needs {
        let (Spmm { m, k, .. }, row_bytes) = (self.layout.shape, self.n * E::BYTES);
        Needs {
            input_bytes: [self.layout.nonzeros * E::BYTES, k as usize * row_bytes, 0, 0],
            output_bytes: m as usize * row_bytes,
            scratch_bytes: BLOCK_BYTES + self.layout.rows(0).len() * Self::TILE_BYTES,
            shared_bytes: 0,
        }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        match index {
            VALUES => self.layout.place_values(&tensors[VALUES], to),
            _ => copy_rows(&tensors[B], to),
        }
    }

    fn most_indices(&self) -> usize {
        self.layout.bounds()[3]
    }

    fn indices(&self) -> Vec<u32> {
        self.layout.indices()
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let Self { layout, row_parts, col_parts, .. } = self;
        if thread >= row_parts * col_parts {
            return;
        }
        let tiles = share(self.n.div_ceil(Self::TILE_COLS), *col_parts, thread % col_parts);
        // A last tile that would be cut short overlaps the one before, if that is this thread's.
        let last_col = if tiles.len() > 1 { self.n - Self::TILE_COLS } else { self.n };
        let first_col = |tile: usize| last_col.min(tile * Self::TILE_COLS);
        let (k, copy) = (layout.shape.k as usize, operands.scratch_of(thread));
        let accumulators = copy.wrapping_add(BLOCK_BYTES);
        self.isa.enter(
            #[inline(always)]
            // SAFETY: these rows and columns are this thread's, as is the scratch.
            || unsafe {
                accumulators.write_bytes(0, layout.rows(0).len() * Self::TILE_BYTES);
                for pass in share(layout.passes, *row_parts, thread / col_parts) {
                    let rows = layout.rows(pass);
                    for col in tiles.clone().map(first_col) {
                        let b = self.strip(operands.inputs[B].cast_mut(), 0..k, col);
                        let c = self.strip(operands.output, rows.clone(), col);
                        (0..ROWS_AHEAD).for_each(|row| self.prefetch(b, row));
                        for block in 0..layout.blocks {
                            self.copy_block(b, layout.depths(block), copy);
                            self.multiply_block(
                                operands,
                                pass * layout.blocks + block,
                                copy,
                                accumulators,
                            );
                        }
                        (0..ROWS_AHEAD).for_each(|row| self.prefetch(c, row));
                        self.move_accumulators_out(accumulators, c);
                    }
                }
            },
        );
    }
}

/// The unsafe functions have the contract of [`CpuProgram::run`], for a part that is the thread's.
impl<I: Isa, E: Element> Product<I, E> {
    const TILE_COLS: usize = tile_cols::<I>();
    const VECTORS: usize = Self::TILE_COLS / I::LANES;
    const VECTOR_BYTES: usize = 4 * I::LANES;
    const TILE_BYTES: usize = 4 * Self::TILE_COLS;

    #[inline(always)]
    fn strip(&self, matrix: *mut u8, rows: Range<usize>, col: usize) -> Strip {
        let pitch = self.n * E::BYTES;
        let start = matrix.wrapping_add(rows.start * pitch + col * E::BYTES);
        Strip { start, pitch, rows: rows.len(), cols: Self::TILE_COLS.min(self.n - col) }
    }

    /// The lines of a row, if there is one. It starts anywhere in the first.
    #[inline(always)]
    fn prefetch(&self, strip: Strip, row: usize) {
        if row < strip.rows {
            for line in 0..=(Self::TILE_COLS * E::BYTES).div_ceil(LINE_BYTES) {
                let byte = (line * LINE_BYTES).min(strip.cols * E::BYTES - 1);
                self.isa.prefetch(strip.start.wrapping_add(row * strip.pitch + byte));
            }
        }
    }

    /// Vectors past the last column repeat the last vector. Their accumulators are never stored.
    #[inline(always)]
    unsafe fn copy_block(&self, b: Strip, rows: Range<usize>, copy: *mut u8) {
        let (isa, last) = (self.isa, (b.cols - 1) / I::LANES);
        for (index, row) in rows.enumerate() {
            self.prefetch(b, row + ROWS_AHEAD);
            for vector in 0..Self::VECTORS {
                // SAFETY: the vector starts within B, and `needs` counts the block in the scratch.
                unsafe {
                    let from = b.start.add(row * b.pitch + vector.min(last) * I::LANES * E::BYTES);
                    let to = copy.add(index * Self::TILE_BYTES + vector * Self::VECTOR_BYTES);
                    isa.store_f32::<false>(to, E::load(isa, from));
                }
            }
        }
    }

    /// `block` counts through the blocks of all passes.
    #[inline(always)]
    unsafe fn multiply_block(
        &self,
        operands: &Operands,
        block: usize,
        copy: *const u8,
        accumulators: *mut u8,
    ) {
        let (isa, values) = (self.isa, operands.inputs[VALUES]);
        let [before, columns, runs, _] =
            self.layout.bounds().map(|start| operands.indices.wrapping_add(start));
        let runs = runs.cast::<Run>();
        // SAFETY: the indices are the layout's, so they name only rows of the copy and of the accumulators.
        unsafe {
            let [first, last] = [block, block + 1].map(|at| before.add(at).read() as usize);
            let mut place = runs.add(first).read().end as usize;
            for run in (first + 1..=last).map(|run| runs.add(run).read()) {
                // A tile of few vectors has several sets of accumulators, which take non-zeros in turn.
                let mut own = [isa.splat(0.0); REGISTER_ACCUMULATORS];
                'run: loop {
                    for set in own.chunks_exact_mut(Self::VECTORS) {
                        let a = E::splat(isa, values.add(place * E::BYTES));
                        let b = copy.add(columns.add(place).read() as usize);
                        for (vector, sum) in set.iter_mut().enumerate() {
                            let b = isa.load_f32(b.add(vector * Self::VECTOR_BYTES));
                            *sum = isa.mul_add(a, b, *sum);
                        }
                        place += 1;
                        if place == run.end as usize {
                            break 'run;
                        }
                    }
                }
                for vector in 0..Self::VECTORS {
                    let at = accumulators.add(run.row_byte as usize + vector * Self::VECTOR_BYTES);
                    let mut total = isa.load_f32(at);
                    for set in own.chunks_exact(Self::VECTORS) {
                        total = isa.add(total, set[vector]);
                    }
                    isa.store_f32::<false>(at, total);
                }
            }
        }
    }

    /// It leaves the accumulators at zero.
    #[inline(always)]
    unsafe fn move_accumulators_out(&self, accumulators: *mut u8, c: Strip) {
        let isa = self.isa;
        for row in 0..c.rows {
            self.prefetch(c, row + ROWS_AHEAD);
            for lane in (0..Self::VECTORS).map(|vector| vector * I::LANES) {
                // SAFETY: `needs` counts the accumulators, and only the strip's outputs are stored.
                unsafe {
                    let at = accumulators.add(row * Self::TILE_BYTES + 4 * lane);
                    if lane < c.cols {
                        let to = c.start.add(row * c.pitch + lane * E::BYTES);
                        E::store_first(isa, to, c.cols - lane, isa.load_f32(at));
                    }
                    isa.store_f32::<false>(at, isa.splat(0.0));
                }
            }
        }
    }
}

impl CpuKernel for CpuSpmm {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Shape::Spmm(shape) = workload.shape() else { return None };
        with_element!(workload.format(), E => program::<I, E>(isa, self, shape))
    }
}
