//! `concat` on a CPU.
//!
//! Each thread takes an equal run of the output's elements, which may start and end within a row. It
//! collects short bursts of them in the first-level cache, and writes those past the caches.
//!
//! A row takes a little from each part, which the processor's own prefetching follows badly. So the
//! parts are prefetched in tiles of rows, a page of each in turn.

use std::marker::PhantomData;
use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::FEWEST_LARGE_COLS;
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands};
use crate::format::Tensor;
use crate::kernel::cpu::costs::{CACHE_LINE_BYTES, LARGE_BYTES, element_bytes, share};
use crate::kernel::cpu::element::{Element, with_element};
use crate::kernel::cpu::staging::{STAGING_BYTES, Staging};
use crate::kernel::cpu::{CpuKernel, PREFETCH_BYTES};
use crate::model::{Basis, Costs, Role, Term};
use crate::op::{Concat, Shape, Workload};

/// The output is written once so much has collected: little enough that loads and stores still overlap.
const BURST_BYTES: usize = 512;
/// Two tiles must stay in the second-level cache.
const MOST_TILE_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuConcat {
    pub threads: NonZeroU16,
}

/// The rows of a single part follow each other on both sides, and so are one row.
fn shape_of(workload: &Workload) -> Option<Concat> {
    match workload.shape() {
        Shape::Concat(Concat { rows, cols, parts: 1 }) => {
            Some(Concat { rows: 1, cols: rows.saturating_mul(cols), parts: 1 })
        }
        Shape::Concat(shape) => Some(shape),
        _ => None,
    }
}

/// The rows of a tile, and the bytes by which the prefetching runs ahead.
fn tile(shape: Concat, element_bytes: usize) -> (usize, usize) {
    let row_bytes = (shape.cols as usize).saturating_mul(element_bytes);
    let tile_bytes = (shape.parts as usize).saturating_mul(PREFETCH_BYTES).min(MOST_TILE_BYTES);
    ((tile_bytes / row_bytes).clamp(1, shape.rows as usize), tile_bytes + PREFETCH_BYTES)
}

/// Long parts lie at uneven distances, as separate tensors do. At even ones, a row's loads have a
/// stride, which the processor may follow past the last part, and can share sets of its caches.
#[inline(always)]
fn part_start(part: usize, part_bytes: usize) -> usize {
    /// Before each of eight parts in turn: the gaps so far, in lines. The last is that of a whole turn.
    const GAPS: [usize; 9] = [0, 17, 46, 53, 94, 105, 140, 163, 200];
    let lines = part / 8 * GAPS[8] + GAPS[part % 8];
    part * part_bytes + if part_bytes < PREFETCH_BYTES { 0 } else { lines * LINE_BYTES }
}

impl Costs for CpuConcat {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Some(shape @ Concat { rows, cols, parts }) = shape_of(workload) else {
            return Vec::new();
        };
        let threads = f64::from(self.threads.get());
        let bytes = workload.cost().bytes().get() as f64 / threads;
        let runs = rows as f64 * parts as f64 / threads;
        let run_bytes = workload.act().row_code_bytes(cols / parts);
        let is_ragged = !(cols.is_multiple_of(parts) && run_bytes.is_multiple_of(CACHE_LINE_BYTES));
        let (_, lead) = tile(shape, element_bytes(workload.act()) as usize);
        vec![
            Term::launch(),
            Term::streamed("bytes", bytes),
            // Loads that straddle lines keep fewer misses in flight.
            Term::new("ragged_bytes", Role::Memory, Basis::L2_BYTE, bytes * f64::from(is_ragged)),
            Term::compute("lines", Basis::STEP, bytes / CACHE_LINE_BYTES as f64),
            Term::compute("runs", Basis::STEP, runs),
            // Their lines are put together from several stores.
            Term::compute("ragged_runs", Basis::STEP, runs * f64::from(is_ragged)),
            Term::serial("starting_bytes", Basis::L3_BYTE, bytes.min(2.0 * lead as f64)),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        shape_of(workload).is_some_and(|shape| shape.cols / shape.parts >= FEWEST_LARGE_COLS)
            && workload.cost().bytes().get() >= LARGE_BYTES
    }
}

impl CpuKernel for CpuConcat {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let (shape, threads) = (shape_of(workload)?, self.threads.get().into());
        with_element!(workload.format(), E => Box::new(Program::<I, E> { isa, shape, threads, element: PhantomData }) as _)
    }
}

struct Program<I, E> {
    isa: I,
    shape: Concat,
    threads: usize,
    element: PhantomData<E>,
}

impl<I: Isa, E: Element> CpuProgram for Program<I, E> {
    fn needs(&self) -> Needs {
        let [wide, narrow] = self.shape.stacks().map(|[parts, width]| {
            let part_bytes = (self.shape.rows * width) as usize * E::BYTES;
            parts
                .checked_sub(1)
                .map_or(0, |last| part_start(last as usize, part_bytes) + part_bytes)
        });
        Needs {
            input_bytes: [wide, narrow, 0, 0],
            output_bytes: (self.shape.rows * self.shape.cols) as usize * E::BYTES,
            // A burst, the run that ends it, and a last vector that overhangs that.
            scratch_bytes: STAGING_BYTES + 2 * BURST_BYTES + LINE_BYTES,
            shared_bytes: 0,
        }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        let (rows, row_bytes) = (self.shape.rows as usize, tensors[index].row_bytes());
        for row in 0..tensors[index].rows() {
            let start = part_start(row / rows, rows * row_bytes) + row % rows * row_bytes;
            tensors[index].read_codes(row, 0, &mut to[start..start + row_bytes]);
        }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let (isa, [rows, cols]) =
            (self.isa, [self.shape.rows, self.shape.cols].map(|size| size as usize));
        let own = share(rows * cols, self.threads, thread);
        let (tile_rows, lead) = tile(self.shape, E::BYTES);
        let [mut reading, mut ahead] =
            [1, tile_rows].map(|step| Walk::new(self.shape, operands, E::BYTES, own.start, step));
        let (scratch, output) =
            (operands.scratch_of(thread), operands.output.wrapping_add(own.start * E::BYTES));
        let (mut staging, burst) =
            (Staging::new(scratch, output), scratch.wrapping_add(STAGING_BYTES));
        isa.enter(
            #[inline(always)]
            // SAFETY: these elements of the output are this thread's, and each vector starts within its part.
            move || unsafe {
                let (mut read, mut fetched, all) = (0, 0, own.len() * E::BYTES);
                // Past its last tile, the prefetching would cost a small call more than its own bytes do.
                let end = all.next_multiple_of(tile_rows * cols * E::BYTES).min(all + lead);
                while read < all {
                    while fetched < end.min(read + lead) {
                        let (line, bytes) = ahead.take(LINE_BYTES);
                        isa.prefetch(line);
                        fetched += bytes;
                    }
                    let mut filled = 0;
                    while filled < BURST_BYTES && read < all {
                        let (from, bytes) = reading.take(BURST_BYTES.min(all - read));
                        // Whole vectors: what overhangs a run is written over by the next.
                        for offset in (0..bytes).step_by(4 * I::LANES) {
                            isa.store_f32::<false>(
                                burst.add(filled + offset),
                                isa.load_f32(from.add(offset)),
                            );
                        }
                        (filled, read) = (filled + bytes, read + bytes);
                    }
                    staging.append::<I, E>(
                        isa,
                        filled / E::BYTES,
                        #[inline(always)]
                        |index| E::load(isa, burst.add(index * E::BYTES)),
                        |_| (),
                    );
                }
                staging.finish(isa);
            },
        );
    }
}

/// A pass over the inputs that takes `step` rows of each part in turn.
struct Walk {
    /// Of each input: where it starts, its parts, and the bytes of a row.
    stacks: [(*const u8, usize, usize); 2],
    rows: usize,
    step: usize,
    input: usize,
    part: usize,
    row: usize,
    /// What is left of this part's turn.
    next: *const u8,
    left: usize,
}

impl Walk {
    /// From the source of the output's element `first`.
    #[inline]
    fn new(
        shape: Concat,
        operands: &Operands,
        element_bytes: usize,
        first: usize,
        step: usize,
    ) -> Self {
        let stacks = [0, 1].map(|input| {
            let [parts, width] = shape.stacks()[input];
            (operands.inputs[input], parts as usize, width as usize * element_bytes)
        });
        let [input, part, col] =
            shape.source(first as u64 % shape.cols).map(|index| index as usize);
        let (rows, row) = (shape.rows as usize, first / shape.cols as usize);
        let mut walk =
            Self { stacks, rows, step, input, part, row, next: std::ptr::null(), left: 0 };
        walk.start_turn();
        walk.take(col * element_bytes);
        walk
    }

    #[inline(always)]
    fn start_turn(&mut self) {
        let (start, _, row_bytes) = self.stacks[self.input];
        self.next =
            start.wrapping_add(part_start(self.part, self.rows * row_bytes) + self.row * row_bytes);
        self.left = self.step * row_bytes;
    }

    /// The next bytes that lie side by side, up to `most`.
    #[inline(always)]
    fn take(&mut self, most: usize) -> (*const u8, usize) {
        if self.left == 0 {
            self.part += 1;
            if self.part == self.stacks[self.input].1 {
                let ends_row = self.input == 1 || self.stacks[1].1 == 0;
                (self.input, self.part) = (usize::from(!ends_row), 0);
                self.row += usize::from(ends_row) * self.step;
            }
            self.start_turn();
        }
        let (from, bytes) = (self.next, self.left.min(most));
        (self.next, self.left) = (from.wrapping_add(bytes), self.left - bytes);
        (from, bytes)
    }
}
