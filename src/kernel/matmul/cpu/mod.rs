//! `gemv` and `gemm`: y[m, n] = x[m, k] times W[n, k] transposed, plus any bias. In a `conv2d` the
//! rows of x are patches, gathered one at a time or read in place, and the pairs of the batch are its groups.
//!
//! Threads cut the batch, the rows and the columns by the schedule's grid, and need no barrier. W is laid
//! out beforehand, at its own width, as *panels*: a tile's width of outputs, group after group of k.
//! A thread so reads its weights as one stream, or one for each vector of a tile, once for each block
//! of rows. It prepares a block's x, and then for each panel and each block of k runs a tile over
//! every few rows.

mod activations;
mod ahead;
mod blocks;
mod decoder;
mod outputs;
mod panels;
mod patches;
mod quants;
mod scales;
mod small_floats;
mod tile;
mod weights;

use std::marker::PhantomData;
use std::ops::Range;

use super::cpu_costs::{CpuMatmul, Grid, MatmulPath};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::device::Caches;
use crate::format::{Format, Tensor};
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Bf16, Element, F16, F32};
use crate::kernel::cpu::{CpuKernel, PREFETCH_BYTES};
use crate::op::{Conv2d, Matmul, Shape, Workload};
use activations::{Activations, Addresses, BlockCodes, RowCodes, Widened};
use ahead::{Ahead, Pace};
use decoder::Decoder;
use panels::Part;
use patches::Patches;
use tile::Tile;

/// Enough that a pass over the weights hides behind its arithmetic, and a multiple of any tile
/// that stays in registers.
pub(super) const BLOCK_ROWS: usize = 120;
/// The codes of a row in a block of k. Two blocks of a panel, one in use and one on its way, take
/// about 128 KiB of the second-level cache. Integer accumulators over a block stay far inside 32 bits.
const BLOCK_CODE_BYTES: usize = 1024;
/// Half as many are taken where only those keep a panel's block within this share of the first level.
const BLOCK_SHARE_OF_L1: f64 = 0.7;
/// A few tiles finish a block too soon to hide the fetching of a long one, or to read it from the
/// second-level cache.
const SKINNY_BLOCK_CODE_BYTES: usize = 256;

/// The order of the program's inputs. The first three are those of the workload.
const X: usize = 0;
const WEIGHTS: usize = 1;
const BIAS: usize = 2;
const SCALES: usize = 3;

/// The rows and the vectors of a path's tile.
pub(super) fn tile_size<I: Isa>(path: MatmulPath, format: Format) -> (usize, usize) {
    match path {
        MatmulPath::OneRow => (1, I::OneRow::TILE_VECTORS),
        _ => (Decoder::<I>::of(format).on(path).tile_rows, I::TILE_VECTORS),
    }
}

/// The codes of a row in a block of k, for panels of so many columns.
fn block_code_bytes(path: MatmulPath, panel_cols: usize, caches: Caches) -> usize {
    let fits =
        |bytes| (bytes * panel_cols) as f64 <= BLOCK_SHARE_OF_L1 * caches.l1_bytes.get() as f64;
    match path {
        MatmulPath::Skinny => SKINNY_BLOCK_CODE_BYTES,
        _ if !fits(BLOCK_CODE_BYTES) && fits(BLOCK_CODE_BYTES / 2) => BLOCK_CODE_BYTES / 2,
        _ => BLOCK_CODE_BYTES,
    }
}

pub(crate) fn program<I: Isa>(
    isa: I,
    schedule: &CpuMatmul,
    format: Format,
    shape: Matmul,
    conv: Option<Conv2d>,
) -> Box<dyn CpuProgram> {
    match (schedule.path, isa.one_row()) {
        (MatmulPath::OneRow, Some(isa)) => product(isa, schedule, format, shape, conv),
        _ => product(isa, schedule, format, shape, conv),
    }
}

/// A convolution in f32 whose groups have whole lines of channels. It copies no patch.
pub(crate) fn indirect_program<I: Isa>(
    isa: I,
    schedule: &CpuMatmul,
    conv: Conv2d,
) -> Box<dyn CpuProgram> {
    Product::<I, Addresses>::boxed(isa, schedule, Format::F32, conv.as_matmul(), Some(conv))
}

fn product<I: Isa>(
    isa: I,
    schedule: &CpuMatmul,
    format: Format,
    shape: Matmul,
    conv: Option<Conv2d>,
) -> Box<dyn CpuProgram> {
    let build = match (format.activation_run(shape.k as usize), format.default_act()) {
        _ if format.has_row_scale() => Product::<I, RowCodes>::boxed,
        (Some(16), _) => Product::<I, BlockCodes<16>>::boxed,
        (Some(_), _) => Product::<I, BlockCodes<32>>::boxed,
        (None, Format::F16) => Product::<I, Widened<F16>>::boxed,
        (None, Format::Bf16) => Product::<I, Widened<Bf16>>::boxed,
        (None, _) => Product::<I, Widened<F32>>::boxed,
    };
    build(isa, schedule, format, shape, conv)
}

struct Product<I, A> {
    isa: I,
    m: usize,
    n: usize,
    k: usize,
    batch: usize,
    bias: bool,
    patches: Option<Patches>,
    /// The elements of x, and those of the output from one pair to the next and one row to the next.
    x_elements: usize,
    output_strides: [usize; 2],
    grid: Grid,
    format: Format,
    decoder: Decoder<I>,
    /// The groups in k and in a block of it, and those blocks.
    groups: usize,
    block_groups: usize,
    k_blocks: usize,
    activations: PhantomData<A>,
}

/// A block of one pair's rows, and the parts of the thread's scratch that hold its state.
struct Block {
    pair: usize,
    first_row: usize,
    rows: usize,
    tiles: usize,
    patch: *mut u8,
    /// A panel's accumulators so far.
    accumulators: *mut u8,
    /// By block of k, then by tile: in the order in which tiles read it.
    x: *mut u8,
    row_scales: *mut f32,
    /// By block of k, then by row.
    starts: *mut i32,
}

impl<I: Isa, A: Activations> CpuProgram for Product<I, A> {
    fn needs(&self) -> Needs {
        let Self { m, n, batch, .. } = *self;
        let mut input_bytes = [0; 4];
        input_bytes[X] = self.x_elements * A::Act::BYTES;
        input_bytes[WEIGHTS] =
            self.panel_offset(batch, 0) + batch * self.grid.cols * Self::PART_SLACK_BYTES;
        input_bytes[BIAS] = usize::from(self.bias) * batch * n * A::Act::BYTES;
        input_bytes[SCALES] = 4 * self.format.outer_scales(batch * n);
        let rows = m.div_ceil(self.grid.rows).min(BLOCK_ROWS);
        Needs {
            input_bytes,
            output_bytes: batch * m * n * A::Act::BYTES,
            scratch_bytes: self.patch_bytes()
                + self.scratch_row_bytes().iter().sum::<usize>() * rows,
            shared_bytes: 0,
        }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        match index {
            WEIGHTS => self.lay_out_weights(&tensors[WEIGHTS], to),
            SCALES => (to.as_chunks_mut().0.iter_mut().zip(tensors[WEIGHTS].scales()))
                .for_each(|(bytes, scale)| *bytes = scale.to_le_bytes()),
            _ => copy_rows(&tensors[index], to),
        }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let Grid { pairs, rows, cols } = self.grid;
        let part = self.part(thread % cols);
        let vectors = &part.vectors;
        if thread >= pairs * rows * cols || vectors.is_empty() {
            return;
        }
        let own_rows = share(self.m, rows, thread / cols % rows);
        let blocks = own_rows.len().div_ceil(BLOCK_ROWS);
        for pair in share(self.batch, pairs, thread / cols / rows) {
            for rows in (0..blocks).map(|block| share(own_rows.len(), blocks, block)) {
                let scratch = operands.scratch_of(thread);
                let block = self.block(scratch, pair, own_rows.start + rows.start, rows.len());
                self.isa.enter(
                    #[inline(always)]
                    // SAFETY: these rows and columns of this pair are this thread's.
                    || unsafe {
                        self.prepare_x(operands, &block, vectors.start);
                        for panel in Self::panels(vectors.clone()) {
                            self.multiply_panel(operands, &block, &part, panel);
                        }
                    },
                );
            }
        }
    }
}

/// The unsafe functions have the contract of [`CpuProgram::run`], for a part that is the thread's.
impl<I: Isa, A: Activations> Product<I, A> {
    const VECTOR_BYTES: usize = 4 * I::LANES;
    const ACCUMULATORS_ROW_BYTES: usize = I::TILE_VECTORS * Self::VECTOR_BYTES;

    fn boxed(
        isa: I,
        schedule: &CpuMatmul,
        format: Format,
        shape: Matmul,
        conv: Option<Conv2d>,
    ) -> Box<dyn CpuProgram> {
        let [m, n, k, batch] = [shape.m, shape.n, shape.k, shape.batch].map(|size| size as usize);
        let decoder = if A::IS_INDIRECT {
            Decoder::indirect()
        } else {
            Decoder::of(format).on(schedule.path)
        };
        let groups = k.div_ceil(decoder.group_elements);
        let block_bytes =
            block_code_bytes(schedule.path, I::TILE_VECTORS * I::LANES, schedule.caches);
        let block_groups = block_bytes / decoder.code_bytes;
        Box::new(Self {
            isa,
            m,
            n,
            k,
            batch,
            bias: shape.bias,
            patches: conv.map(|conv| Patches::new(&conv, A::Act::BYTES)),
            x_elements: conv.map_or(batch * m * k, |conv| conv.input_elements() as usize),
            output_strides: if conv.is_some() { [n, batch * n] } else { [m * n, n] },
            grid: schedule.grid(&shape),
            format,
            decoder,
            groups,
            block_groups,
            k_blocks: groups.div_ceil(block_groups),
            activations: PhantomData,
        })
    }

    /// The groups in block `index` of k.
    #[inline(always)]
    fn groups_in(&self, index: usize) -> usize {
        (self.groups - index * self.block_groups).min(self.block_groups)
    }

    /// The pieces of a row of prepared x that meet so many groups.
    #[inline(always)]
    fn pieces(&self, groups: usize) -> usize {
        (groups * self.decoder.group_elements).div_ceil(A::PIECE_ELEMENTS)
    }

    #[inline]
    fn patch_bytes(&self) -> usize {
        self.patches.as_ref().map_or(0, Patches::scratch_bytes)
    }

    #[inline]
    fn scratch_row_bytes(&self) -> [usize; 4] {
        let x = (self.pieces(self.groups) * A::PIECE_BYTES).next_multiple_of(LINE_BYTES);
        [x, Self::ACCUMULATORS_ROW_BYTES, 4, 4 * self.k_blocks]
    }

    #[inline]
    fn block(&self, scratch: *mut u8, pair: usize, first_row: usize, rows: usize) -> Block {
        let mut next = scratch.wrapping_add(self.patch_bytes());
        let [x, accumulators, row_scales, starts] = self.scratch_row_bytes().map(|bytes| {
            let start = next;
            next = next.wrapping_add(rows * bytes);
            start
        });
        let (row_scales, starts) = (row_scales.cast(), starts.cast());
        let tiles = rows.div_ceil(self.decoder.tile_rows);
        Block { pair, first_row, rows, tiles, patch: scratch, accumulators, x, row_scales, starts }
    }

    /// The prepared x, in block `index` of k, of the tile that starts at `row`.
    #[inline(always)]
    fn prepared(&self, block: &Block, index: usize, row: usize) -> *mut u8 {
        let before = index * block.rows * self.pieces(self.block_groups);
        block.x.wrapping_add((before + row * self.pieces(self.groups_in(index))) * A::PIECE_BYTES)
    }

    #[inline(always)]
    unsafe fn prepare_x(&self, operands: &Operands, block: &Block, first_vector: usize) {
        let (isa, k, bias) = (self.isa, self.k, self.decoder.bias);
        let block_elements = self.block_groups * self.decoder.group_elements;
        for tile in (0..block.tiles).map(|tile| share(block.rows, block.tiles, tile)) {
            self.prefetch_outputs(operands, block, tile.clone(), first_vector);
            for row in tile.clone() {
                // The line in which the row starts: for later panels, the one before has fetched it.
                isa.prefetch(self.output_at(operands, block, row, first_vector * I::LANES));
                let (x, place) = (operands.inputs[X], (block.pair, block.first_row + row));
                // SAFETY: the row is within x, and `needs` counts its part of the scratch.
                unsafe {
                    let from = match &self.patches {
                        Some(patches) if A::IS_INDIRECT => {
                            self.point_at_patch(patches, x, block, &tile, row);
                            continue;
                        }
                        Some(patches) => patches.gather(isa, x, place, block.patch),
                        None => x.add((place.0 * self.m + place.1) * k * A::Act::BYTES),
                    };
                    let (scale, inverse) = if A::HAS_ROW_SCALE {
                        activations::row_scales::<I, A::Act>(isa, from, k)
                    } else if self.format.has_tensor_scale() {
                        (operands.inputs[SCALES].cast::<f32>().read(), 1.0)
                    } else {
                        (1.0, 1.0)
                    };
                    block.row_scales.add(row).write(scale * self.decoder.unit);
                    for index in 0..self.k_blocks {
                        let first = index * block_elements;
                        let from = (from.add(first * A::Act::BYTES), block_elements.min(k - first));
                        let x = self.prepared(block, index, tile.start);
                        let x = x.add((row - tile.start) * A::PIECE_BYTES);
                        let to =
                            (x, self.pieces(self.groups_in(index)), tile.len() * A::PIECE_BYTES);
                        // Stores that miss L2 wait in turn, and their stride hides them from the processor.
                        let next_row = match row + 1 < tile.end {
                            true => x.add(A::PIECE_BYTES),
                            false => self.prepared(block, index, tile.end),
                        };
                        for piece in 0..if block.rows > 1 { to.1 } else { 0 } {
                            isa.prefetch(next_row.wrapping_add(piece * to.2));
                        }
                        let start = activations::prepare::<I, A>(isa, from, (inverse, bias), to);
                        block.starts.add(index * block.rows + row).write(start);
                    }
                }
            }
        }
    }

    /// Padding is a line of zeros, in the room for a patch.
    #[inline(always)]
    unsafe fn point_at_patch(
        &self,
        patches: &Patches,
        x: *const u8,
        block: &Block,
        tile: &Range<usize>,
        row: usize,
    ) {
        let (mut index, mut left, mut to) = (0, 0, std::ptr::null_mut::<*const u8>());
        // SAFETY: the patch has a line for each of the row's pieces.
        unsafe {
            block.patch.write_bytes(0, LINE_BYTES);
            block.row_scales.add(row).write(1.0);
            patches.for_each_run(
                self.isa,
                x,
                (block.pair, block.first_row + row),
                #[inline(always)]
                |from, mut lines| {
                    let (mut line, step) =
                        from.map_or((block.patch.cast_const(), 0), |at| (at, LINE_BYTES));
                    while lines > 0 {
                        if left == 0 {
                            to = self
                                .prepared(block, index, tile.start)
                                .cast::<*const u8>()
                                .add(row - tile.start);
                            (left, index) = (self.pieces(self.block_groups), index + 1);
                        }
                        let count = lines.min(left);
                        for _ in 0..count {
                            to.write(line);
                            (to, line) = (to.wrapping_add(tile.len()), line.wrapping_add(step));
                        }
                        (lines, left) = (lines - count, left - count);
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn multiply_panel(
        &self,
        operands: &Operands,
        block: &Block,
        part: &Part,
        panel: Range<usize>,
    ) {
        let is_last_panel = panel.end == part.vectors.end;
        let (start, split_bytes) = self.locate(block.pair, part, &panel);
        let Decoder { group_bytes, steps, step_lines, scale_lines, multiply, .. } = self.decoder;
        let group_bytes = tile::interleaved::<I>(panel.len()) * I::LANES * group_bytes;
        let mut w = operands.inputs[WEIGHTS].wrapping_add(start);
        let end = match self.grid.cols {
            1 => self.panel_offset(self.batch, 0),
            _ => self.panel_offset(block.pair, part.vectors.end),
        };
        let end = operands.inputs[WEIGHTS].wrapping_add(end);
        // Only the first tile can have a pace of its own.
        let pace_of = |tile| Pace::of(self.isa, tile, block.tiles, &self.decoder);
        let (first_pace, later_pace, is_alone) = (pace_of(0), pace_of(1), block.tiles == 1);
        let per_group =
            |pace: Pace| steps * pace.prefetches(step_lines) + pace.prefetches(scale_lines);
        let block_bytes = PREFETCH_BYTES.max(self.groups_in(0) * group_bytes);
        let lead = first_pace.lead_bytes(is_alone, block_bytes);
        let stride =
            group_bytes.div_ceil(per_group(first_pace) + (block.tiles - 1) * per_group(later_pace));
        // As `share` cuts them, without a division for each tile.
        let (tile_rows, taller_tiles) = (block.rows / block.tiles, block.rows % block.tiles);
        self.prefetch_per_column_inputs(operands, block.pair, panel.end);
        for index in 0..self.k_blocks {
            let (is_last_block, groups) = (index + 1 == self.k_blocks, self.groups_in(index));
            let is_end = is_last_panel && is_last_block;
            let (next, stride) =
                (w.wrapping_add(lead), if is_end && !is_alone { 0 } else { stride });
            let mut ahead = Ahead { pace: first_pace, next, stride, end, is_alone };
            let mut rows = 0..0;
            for tile in 0..block.tiles {
                rows = rows.end..rows.end + tile_rows + usize::from(tile < taller_tiles);
                let tile = Tile {
                    x: self.prepared(block, index, rows.start),
                    starts: block.starts.wrapping_add(index * block.rows + rows.start),
                    w,
                    vectors: panel.len(),
                    split_bytes,
                    groups,
                    accumulators: block
                        .accumulators
                        .wrapping_add(rows.start * Self::ACCUMULATORS_ROW_BYTES),
                    is_first_block: index == 0,
                    ahead,
                };
                // SAFETY: the tile is within the panel and the prepared block.
                unsafe {
                    if is_last_block && !is_last_panel {
                        self.prefetch_outputs(operands, block, rows.clone(), panel.end);
                    }
                    multiply(self.isa, rows.len(), &tile);
                    if is_last_block {
                        self.write_outputs(operands, block, rows.clone(), panel.clone());
                    }
                }
                ahead.next = ahead.next.wrapping_add(groups * per_group(ahead.pace) * stride);
                ahead.pace = later_pace;
            }
            w = w.wrapping_add(groups * group_bytes);
        }
    }
}

impl CpuKernel for CpuMatmul {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Shape::Matmul(shape) = workload.shape() else { return None };
        Some(program(isa, self, workload.format(), shape, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Bytes;

    #[rstest::rstest]
    #[case::all_of_it_fits(16, 32, 1024)]
    #[case::half_of_it_fits(64, 48, 512)]
    #[case::neither_fits(64, 32, 1024)]
    fn a_block_follows_the_first_level_cache(
        #[case] panel_cols: usize,
        #[case] l1_kib: u64,
        #[case] bytes: usize,
    ) {
        let caches = Caches { l1_bytes: Bytes::new(l1_kib << 10), ..Caches::default() };
        assert_eq!(block_code_bytes(MatmulPath::Blocked, panel_cols, caches), bytes);
    }
}
