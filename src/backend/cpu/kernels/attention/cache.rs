//! The KV cache as the kernel keeps it, at its own width, and the two products with it.
//!
//! K is in *panels* of a tile's width of keys, element by element, so that each lane makes one score
//! and no sum runs across lanes. V keeps its rows.

use std::ops::Range;

use super::super::super::isa::{Isa, LINE_BYTES};
use super::super::element::{Bf16, Element, F16, F32};
use super::tile::{self, Ahead, Earlier, Strided, Tile};
use crate::format::{Format, Tensor};

/// The elements of a q8_0 block, which follow its f16 scale.
const BLOCK_ELEMENTS: usize = 32;
const SCALE_BYTES: usize = 2;

/// How a tile reads its vectors. The unsafe functions need the pointers to cover the vector.
pub(super) trait Cached: 'static {
    const CODE_BYTES: usize;

    /// One vector of a step.
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, scales: *const u8, vector: usize)
    -> I::Floats;

    /// Applies any scale that all steps share.
    #[inline(always)]
    unsafe fn finish<I: Isa>(_: I, sums: I::Floats, _scales: *const u8, _: usize) -> I::Floats {
        sums
    }
}

impl<E: Element> Cached for E {
    const CODE_BYTES: usize = E::BYTES;

    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, _: *const u8, vector: usize) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { <E as Element>::load(isa, codes.add(vector * I::LANES * E::BYTES)) }
    }
}

/// One block of each key of a panel: a scale for each lane.
struct BlockKeys;

impl Cached for BlockKeys {
    const CODE_BYTES: usize = 1;

    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, _: *const u8, vector: usize) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { isa.load_i8(codes.add(vector * I::LANES)) }
    }

    #[inline(always)]
    unsafe fn finish<I: Isa>(isa: I, sums: I::Floats, scales: *const u8, at: usize) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        isa.mul(sums, unsafe { isa.load_f16(scales.add(at * I::LANES * SCALE_BYTES)) })
    }
}

/// Rows of blocks. A tile starts where a block does, or lies within one.
struct BlockValues;

impl Cached for BlockValues {
    const CODE_BYTES: usize = 1;

    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, scales: *const u8, at: usize) -> I::Floats {
        let (col, block) = (at * I::LANES, at * I::LANES / BLOCK_ELEMENTS);
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            let scale = F16::splat(isa, scales.add(block * (SCALE_BYTES + BLOCK_ELEMENTS)));
            isa.mul(isa.load_i8(codes.add(col + block * SCALE_BYTES)), scale)
        }
    }
}

type Multiply<I> = unsafe fn(I, &Tile, &mut Ahead);

pub(super) struct Cache<I> {
    isa: I,
    kv_len: usize,
    /// Of K, then of V: the elements of a row, and its bytes.
    dims: [usize; 2],
    pub row_bytes: [usize; 2],
    multiply: [Multiply<I>; 2],
    code_bytes: usize,
    /// Of a block. Where there is none, a row is one block.
    scale_bytes: usize,
}

impl<I: Isa> Cache<I> {
    pub const PANEL: usize = I::TILE_VECTORS * I::LANES;
    /// The width of a narrow tile. Keys and outputs are padded to it.
    pub const GRAIN: usize = Self::PANEL / 2;

    pub fn new(isa: I, format: Format, kv_len: usize, dims: [usize; 2]) -> Self {
        let multiply: [Multiply<I>; 2] = match format {
            Format::Q8_0 => [tile::multiply::<I, BlockKeys>, tile::multiply::<I, BlockValues>],
            Format::F16 => [tile::multiply::<I, F16>; 2],
            Format::Bf16 => [tile::multiply::<I, Bf16>; 2],
            _ => [tile::multiply::<I, F32>; 2],
        };
        let scale_bytes = format.block_scale_bytes();
        let code_bytes = (format.block_bytes() - scale_bytes) / format.block_elements();
        let row_bytes = dims.map(|dim| format.row_code_bytes(dim as u64) as usize);
        Self { isa, kv_len, dims, row_bytes, multiply, code_bytes, scale_bytes }
    }

    /// Where a key's row of K, or its panel, starts, and where its row of V does.
    #[inline(always)]
    pub fn offsets(&self, kv_head: usize, key: usize) -> [usize; 2] {
        let rows = [self.kv_len.next_multiple_of(Self::PANEL), self.kv_len];
        [0, 1].map(|at| (kv_head * rows[at] + key) * self.row_bytes[at])
    }

    /// Those of K and of V. The last tile of a row of V may overhang it.
    pub fn bytes(&self, kv_heads: usize) -> [usize; 2] {
        let [keys, values] = self.offsets(kv_heads, 0);
        [keys, values + 2 * LINE_BYTES]
    }

    /// The steps of both products for one key, where the tiles of the first are wide.
    pub fn steps_a_key(&self) -> f64 {
        self.dims[0] as f64 / Self::PANEL as f64 + self.dims[1].div_ceil(Self::PANEL) as f64
    }

    fn block_elements(&self) -> usize {
        if self.scale_bytes == 0 { self.dims[0] } else { BLOCK_ELEMENTS }
    }

    pub fn lay_out_keys(&self, keys: &Tensor, to: &mut [u8]) {
        let (mut row, padded) = (vec![0; self.row_bytes[0]], Self::PANEL * self.row_bytes[0]);
        let block_bytes = self.scale_bytes + self.block_elements() * self.code_bytes;
        let panels = self.kv_len.div_ceil(Self::PANEL);
        for (index, panel) in to.chunks_exact_mut(padded).enumerate() {
            for lane in 0..Self::PANEL {
                // Lanes past the last key repeat it. Their scores are masked.
                let key = (index % panels * Self::PANEL + lane).min(self.kv_len - 1);
                keys.read_codes(index / panels * self.kv_len + key, 0, &mut row);
                let mut at = 0;
                for block in row.chunks(block_bytes) {
                    let (scale, codes) = block.split_at(self.scale_bytes);
                    for part in [scale].into_iter().chain(codes.chunks(self.code_bytes)) {
                        panel[at + lane * part.len()..][..part.len()].copy_from_slice(part);
                        at += Self::PANEL * part.len();
                    }
                }
            }
        }
    }

    /// The scores of `rows` rows of `q` with these keys, which are whole grains of a head's K.
    ///
    /// # Safety
    /// The pointers cover that, and the rows fit a tile.
    #[inline(always)]
    pub unsafe fn score(
        &self,
        (rows, q): (usize, Strided<*const u8>),
        (head, keys): (*const u8, Range<usize>),
        scores: Strided<*mut u8>,
        ahead: &mut Ahead,
    ) {
        let (block_elements, mut key) = (self.block_elements(), keys.start);
        let step_bytes = Self::PANEL * self.code_bytes;
        while key < keys.end {
            let lane = key % Self::PANEL;
            let is_wide = lane == 0 && key + Self::PANEL <= keys.end;
            let mut block = head.wrapping_add((key - lane) * self.row_bytes[0]);
            let mut first = 0;
            while first < self.dims[0] {
                let codes = block.wrapping_add(Self::PANEL * self.scale_bytes);
                let tile = Tile {
                    rows,
                    is_wide,
                    steps: block_elements.min(self.dims[0] - first),
                    x: (q.0.wrapping_add(4 * first), q.1),
                    codes: (codes.wrapping_add(lane * self.code_bytes), step_bytes),
                    scales: block.wrapping_add(lane * self.scale_bytes),
                    sums: (scores.0.wrapping_add(4 * (key - keys.start)), scores.1),
                    earlier: if first == 0 { Earlier::Replaced } else { Earlier::Kept },
                };
                // SAFETY: the tile is within what the caller vouches for.
                unsafe { self.multiply[0](self.isa, &tile, ahead) };
                block = codes.wrapping_add(block_elements * step_bytes);
                first += block_elements;
            }
            key += if is_wide { Self::PANEL } else { Self::GRAIN };
        }
    }

    /// The products of `rows` rows of `weights` with these rows of a head's V.
    ///
    /// # Safety
    /// The pointers cover that, the rows of `sums` in whole grains, and the rows fit a tile.
    #[inline(always)]
    pub unsafe fn mix(
        &self,
        (rows, weights): (usize, Strided<*const u8>),
        (head, keys): (*const u8, Range<usize>),
        (sums, earlier): (Strided<*mut u8>, Earlier),
        ahead: &mut Ahead,
    ) {
        let first_row = head.wrapping_add(keys.start * self.row_bytes[1]);
        for col in (0..self.dims[1]).step_by(Self::PANEL) {
            let blocks = col / BLOCK_ELEMENTS;
            let codes = col * self.code_bytes + (blocks + 1) * self.scale_bytes;
            let tile = Tile {
                rows,
                is_wide: col + Self::GRAIN < self.dims[1],
                steps: keys.len(),
                x: weights,
                codes: (first_row.wrapping_add(codes), self.row_bytes[1]),
                scales: first_row.wrapping_add(blocks * (SCALE_BYTES + BLOCK_ELEMENTS)),
                sums: (sums.0.wrapping_add(4 * col), sums.1),
                earlier,
            };
            // SAFETY: the tile is within what the caller vouches for.
            unsafe { self.multiply[1](self.isa, &tile, ahead) };
        }
    }
}
