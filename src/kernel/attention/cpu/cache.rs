//! The KV cache as the kernel keeps it, at its own width, and the two products with it.
//!
//! Each vector of a tile comes from a *plane* of its own, since one core reads several streams
//! faster than one. K is in *panels* of a tile's width of keys, element after element, so that each
//! lane makes one score and no sum runs across lanes. A plane of V has some columns of every row.

use std::ops::Range;

use super::tile::{self, Earlier, Strided, Tile};
use crate::backend::cpu::isa::Isa;
use crate::format::{Format, Tensor};
use crate::kernel::cpu::element::{Bf16, Element, F16, F32};
use crate::kernel::cpu::{CACHE_WAY_BYTES, STREAM_SKEW_BYTES};

/// How a tile reads its vectors. The unsafe functions need the pointers to cover the vector.
pub(super) trait Cached: 'static {
    /// The least that a step of a plane holds.
    const PLANE_ELEMENTS: usize = 1;

    unsafe fn load<I: Isa>(isa: I, codes: *const u8, scales: *const u8) -> I::Floats;

    /// Applies any scales that all steps share.
    #[inline(always)]
    unsafe fn finish<I: Isa>(_: I, accumulators: I::Floats, _scales: *const u8) -> I::Floats {
        accumulators
    }
}

impl<E: Element> Cached for E {
    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, _: *const u8) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { <E as Element>::load(isa, codes) }
    }
}

/// One q8_0 block of each key of a panel: a scale for each lane.
struct BlockKeys;

impl Cached for BlockKeys {
    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, _: *const u8) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { isa.load_i8(codes) }
    }

    #[inline(always)]
    unsafe fn finish<I: Isa>(isa: I, accumulators: I::Floats, scales: *const u8) -> I::Floats {
        // SAFETY: the caller vouches for the pointer.
        isa.mul(accumulators, unsafe { isa.load_f16(scales) })
    }
}

/// A q8_0 block in each step of a plane.
struct BlockValues;

impl Cached for BlockValues {
    const PLANE_ELEMENTS: usize = 32;

    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, codes: *const u8, scales: *const u8) -> I::Floats {
        // SAFETY: the caller vouches for the pointers.
        unsafe { isa.mul(isa.load_i8(codes), F16::splat(isa, scales)) }
    }
}

pub(super) struct Cache<I> {
    isa: I,
    kv_len: usize,
    code_bytes: usize,
    /// Of a block. In a format without blocks, a row of K is one.
    scale_bytes: usize,
    block_elements: usize,
    keys: Planes<I>,
    values: Planes<I>,
    /// The columns in a plane of V.
    plane_cols: usize,
}

/// K or V.
struct Planes<I> {
    dim: usize,
    count: usize,
    /// Of one plane: a panel of K or a row of V, a KV head, and all of them.
    unit_bytes: usize,
    head_bytes: usize,
    plane_bytes: usize,
    multiply: unsafe fn(I, &Tile),
}

impl<I: Isa> Cache<I> {
    const PANEL: usize = I::TILE_VECTORS * I::LANES;
    /// The width of a narrow tile. Keys and outputs are padded to it.
    pub const GRAIN: usize = Self::PANEL / 2;

    /// `kv_heads` are those of the whole batch.
    pub fn new(isa: I, format: Format, [kv_heads, kv_len, head_dim, v_dim]: [usize; 4]) -> Self {
        let [of_keys, of_values]: [unsafe fn(I, &Tile); 2] = match format {
            Format::Q8_0 => [tile::multiply::<I, BlockKeys>, tile::multiply::<I, BlockValues>],
            Format::F16 => [tile::multiply::<I, F16>; 2],
            Format::Bf16 => [tile::multiply::<I, Bf16>; 2],
            _ => [tile::multiply::<I, F32>; 2],
        };
        let planes = |dim, count, unit_bytes: usize, units: usize, multiply| {
            let bytes = kv_heads * units * unit_bytes;
            let plane_bytes = bytes + STREAM_SKEW_BYTES.wrapping_sub(bytes) % CACHE_WAY_BYTES;
            Planes { dim, count, unit_bytes, head_bytes: units * unit_bytes, plane_bytes, multiply }
        };
        let row_bytes = |cols: usize| format.row_code_bytes(cols as u64) as usize;
        let (scale_bytes, plane_cols) =
            (format.block_scale_bytes(), format.block_elements().max(I::LANES));
        let (panels, panel_bytes) = (kv_len.div_ceil(Self::PANEL), I::LANES * row_bytes(head_dim));
        let value_planes = v_dim.next_multiple_of(Self::GRAIN).div_ceil(plane_cols);
        Self {
            isa,
            kv_len,
            code_bytes: (format.block_bytes() - scale_bytes) / format.block_elements(),
            scale_bytes,
            block_elements: if scale_bytes == 0 { head_dim } else { format.block_elements() },
            keys: planes(head_dim, I::TILE_VECTORS, panel_bytes, panels, of_keys),
            values: planes(v_dim, value_planes, row_bytes(plane_cols), kv_len, of_values),
            plane_cols,
        }
    }

    /// Those of K and of V.
    pub fn bytes(&self) -> [usize; 2] {
        [&self.keys, &self.values].map(|planes| planes.count * planes.plane_bytes)
    }

    /// Where a KV head starts in K and in V.
    #[inline(always)]
    pub fn offsets(&self, kv_head: usize) -> [usize; 2] {
        [kv_head * self.keys.head_bytes, kv_head * self.values.head_bytes]
    }

    /// Lanes past the last key are left as they are: their scores are masked.
    pub fn lay_out_keys(&self, keys: &Tensor, to: &mut [u8]) {
        let Planes { unit_bytes, head_bytes, plane_bytes, .. } = self.keys;
        let block_bytes = self.scale_bytes + self.block_elements * self.code_bytes;
        let mut codes = vec![0; keys.row_bytes()];
        for row in 0..keys.rows() {
            keys.read_codes(row, 0, &mut codes);
            let (kv_head, key) = (row / self.kv_len, row % self.kv_len);
            let (plane, lane) = (key % Self::PANEL / I::LANES, key % I::LANES);
            let mut at =
                plane * plane_bytes + kv_head * head_bytes + key / Self::PANEL * unit_bytes;
            for block in codes.chunks(block_bytes) {
                let (scale, codes) = block.split_at(self.scale_bytes);
                for part in [scale].into_iter().chain(codes.chunks(self.code_bytes)) {
                    to[at + lane * part.len()..][..part.len()].copy_from_slice(part);
                    at += I::LANES * part.len();
                }
            }
        }
    }

    /// Columns past the last are left as they are: their accumulators are never stored.
    pub fn lay_out_values(&self, values: &Tensor, to: &mut [u8]) {
        let Planes { unit_bytes, plane_bytes, .. } = self.values;
        let mut codes = vec![0; values.row_bytes()];
        for row in 0..values.rows() {
            values.read_codes(row, 0, &mut codes);
            for (plane, part) in codes.chunks(unit_bytes).enumerate() {
                to[plane * plane_bytes + row * unit_bytes..][..part.len()].copy_from_slice(part);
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
    ) {
        let Planes { dim, unit_bytes, plane_bytes, multiply, .. } = self.keys;
        let (step_bytes, mut key) = (I::LANES * self.code_bytes, keys.start);
        while key < keys.end {
            let plane = key % Self::PANEL / I::LANES;
            let is_wide = plane == 0 && key + Self::PANEL <= keys.end;
            let mut scales =
                head.wrapping_add(plane * plane_bytes + key / Self::PANEL * unit_bytes);
            let mut first = 0;
            while first < dim {
                let codes = scales.wrapping_add(I::LANES * self.scale_bytes);
                let tile = Tile {
                    rows,
                    is_wide,
                    steps: self.block_elements.min(dim - first),
                    x: (q.0.wrapping_add(4 * first), q.1),
                    codes: (codes, step_bytes),
                    scales,
                    plane_bytes,
                    accumulators: (scores.0.wrapping_add(4 * (key - keys.start)), scores.1),
                    earlier: if first == 0 { Earlier::Replaced } else { Earlier::Kept },
                };
                // SAFETY: the tile is within what the caller vouches for.
                unsafe { multiply(self.isa, &tile) };
                scales = codes.wrapping_add(self.block_elements * step_bytes);
                first += self.block_elements;
            }
            key += if is_wide { Self::PANEL } else { Self::GRAIN };
        }
    }

    /// The products of `rows` rows of `weights` with these rows of a head's V.
    ///
    /// # Safety
    /// The pointers cover that, the rows of `accumulators` in whole grains, and the rows fit a tile.
    #[inline(always)]
    pub unsafe fn mix(
        &self,
        (rows, weights): (usize, Strided<*const u8>),
        (head, keys): (*const u8, Range<usize>),
        (accumulators, earlier): (Strided<*mut u8>, Earlier),
    ) {
        let Planes { dim, unit_bytes, plane_bytes, multiply, .. } = self.values;
        for col in (0..dim).step_by(Self::PANEL) {
            let (plane, place) = (col / self.plane_cols, col % self.plane_cols);
            let scales = head.wrapping_add(plane * plane_bytes + keys.start * unit_bytes);
            let tile = Tile {
                rows,
                is_wide: col + Self::GRAIN < dim,
                steps: keys.len(),
                x: weights,
                codes: (
                    scales.wrapping_add(self.scale_bytes + place * self.code_bytes),
                    unit_bytes,
                ),
                scales,
                plane_bytes,
                accumulators: (accumulators.0.wrapping_add(4 * col), accumulators.1),
                earlier,
            };
            // SAFETY: the tile is within what the caller vouches for.
            unsafe { multiply(self.isa, &tile) };
        }
    }
}
