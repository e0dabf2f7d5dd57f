//! From a panel's finished accumulators to the outputs: their scales and bias, and the prefetching of both.

use std::ops::Range;

use super::activations::Activations;
use super::tile::MOST_VECTORS;
use super::{BIAS, Block, Product, SCALES};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::Operands;
use crate::kernel::cpu::element::Element;

impl<I: Isa, A: Activations> Product<I, A> {
    #[inline(always)]
    pub(super) fn output_at(
        &self,
        operands: &Operands,
        block: &Block,
        row: usize,
        col: usize,
    ) -> *mut u8 {
        let [pair_stride, row_stride] = self.output_strides;
        let first = block.pair * pair_stride + (block.first_row + row) * row_stride;
        operands.output.wrapping_add((first + col) * A::Act::BYTES)
    }

    /// The scales and the bias of the panel that starts at `vector`. They are read too seldom for
    /// the processor to take them for streams.
    #[inline(always)]
    pub(super) fn prefetch_per_column_inputs(
        &self,
        operands: &Operands,
        pair: usize,
        vector: usize,
    ) {
        let col = pair * self.n + vector * I::LANES;
        for (input, bytes, is_used) in
            [(SCALES, 4, A::HAS_ROW_SCALE), (BIAS, A::Act::BYTES, self.bias)]
        {
            let start = operands.inputs[input].wrapping_add(col * bytes);
            let len = if is_used { I::TILE_VECTORS * I::LANES * bytes } else { 0 };
            for offset in (0..len).step_by(LINE_BYTES) {
                self.isa.prefetch(start.wrapping_add(offset));
            }
        }
    }

    /// A panel writes a little to each of many rows, which the processor does not foresee.
    #[inline(always)]
    pub(super) fn prefetch_outputs(
        &self,
        operands: &Operands,
        block: &Block,
        rows: Range<usize>,
        vector: usize,
    ) {
        for row in rows {
            let start = self.output_at(operands, block, row, vector * I::LANES);
            for line in 0..(I::TILE_VECTORS * I::LANES * A::Act::BYTES).div_ceil(LINE_BYTES) {
                self.isa.prefetch(start.wrapping_add(line * LINE_BYTES + LINE_BYTES - 1));
            }
        }
    }

    #[inline(always)]
    pub(super) unsafe fn write_outputs(
        &self,
        operands: &Operands,
        block: &Block,
        rows: Range<usize>,
        panel: Range<usize>,
    ) {
        let isa = self.isa;
        let (first_col, parameter) = (panel.start * I::LANES, block.pair * self.n);
        let mut per_column = [(isa.splat(1.0), isa.splat(0.0)); MOST_VECTORS];
        // SAFETY: each vector starts within its input, and only outputs before `n` are stored.
        unsafe {
            for (index, (scales, bias)) in per_column[..I::TILE_VECTORS].iter_mut().enumerate() {
                let parameter = parameter + first_col + index.min(panel.len() - 1) * I::LANES;
                if A::HAS_ROW_SCALE {
                    *scales = isa.load_f32(operands.inputs[SCALES].add(4 * parameter));
                }
                if self.bias {
                    *bias = A::Act::load(isa, operands.inputs[BIAS].add(parameter * A::Act::BYTES));
                }
            }
            let cols = (self.n - first_col).min(panel.len() * I::LANES);
            for row in rows {
                let accumulators = block.accumulators.add(row * Self::ACCUMULATORS_ROW_BYTES);
                let to = self.output_at(operands, block, row, first_col);
                let row_scale = isa.splat(block.row_scales.add(row).read());
                for (index, (scales, bias)) in per_column[..I::TILE_VECTORS].iter().enumerate() {
                    let col = index * I::LANES;
                    if col >= cols {
                        break;
                    }
                    let sum = isa.load_f32(accumulators.add(4 * col));
                    let y = match A::HAS_ROW_SCALE {
                        true => isa.mul_add(sum, isa.mul(*scales, row_scale), *bias),
                        false => isa.mul_add(sum, row_scale, *bias),
                    };
                    A::Act::store_first(isa, to.add(col * A::Act::BYTES), cols - col, y);
                }
            }
        }
    }
}
