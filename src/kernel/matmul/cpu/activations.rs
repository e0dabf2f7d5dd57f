//! Prepares x inside the timed call: widened to f32, or quantised to 8 bits.
//!
//! Prepared x is in *pieces*: a cache line, the address of one, or the codes of one block and its trailer.

use std::marker::PhantomData;

use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::kernel::cpu::PREFETCH_BYTES;
use crate::kernel::cpu::element::{Element, F16, F32, ROUNDER, fold};

pub(super) trait Activations: Sync + 'static {
    /// The format of x, the bias and the output.
    type Act: Element;

    const PIECE_ELEMENTS: usize;
    const PIECE_BYTES: usize = LINE_BYTES;
    const HAS_ROW_SCALE: bool = false;
    const HAS_BLOCK_SCALE: bool = false;
    const IS_INDIRECT: bool = false;
}

pub(super) struct Widened<E>(PhantomData<E>);

impl<E: Element> Activations for Widened<E> {
    type Act = E;

    const PIECE_ELEMENTS: usize = LINE_BYTES / 4;
}

/// The lines of an image in f32, which stay where they are.
pub(super) struct Addresses;

impl Activations for Addresses {
    type Act = F32;

    const PIECE_ELEMENTS: usize = LINE_BYTES / 4;
    const PIECE_BYTES: usize = size_of::<*const u8>();
    const IS_INDIRECT: bool = true;
}

pub(super) struct RowCodes;

impl Activations for RowCodes {
    type Act = F16;

    const PIECE_ELEMENTS: usize = LINE_BYTES;
    const HAS_ROW_SCALE: bool = true;
}

pub(super) struct BlockCodes<const ELEMENTS: usize>;

impl<const ELEMENTS: usize> Activations for BlockCodes<ELEMENTS> {
    type Act = F16;

    const PIECE_ELEMENTS: usize = ELEMENTS;
    const PIECE_BYTES: usize = ELEMENTS + size_of::<BlockTrailer>();
    const HAS_BLOCK_SCALE: bool = true;
}

#[repr(C)]
pub(super) struct BlockTrailer {
    /// The word that the block's accumulators start from.
    pub start: i32,
    pub scale: f32,
}

/// A scale and its inverse, by the steps of `format::quantise_activations`.
#[inline(always)]
fn scales_for(largest: f32) -> (f32, f32) {
    (largest / 127.0, if largest > 0.0 { 127.0 / largest } else { 0.0 })
}

#[inline(always)]
fn magnitude<I: Isa>(isa: I, x: I::Floats) -> I::Floats {
    isa.max(x, isa.sub(isa.splat(0.0), x))
}

/// A row's scale and its inverse.
///
/// # Safety
/// `row` covers `k` elements and a vector more.
#[inline(always)]
pub(super) unsafe fn row_scales<I: Isa, E: Element>(
    isa: I,
    row: *const u8,
    k: usize,
) -> (f32, f32) {
    let zero = isa.splat(0.0);
    // SAFETY: the caller's contract is the same.
    scales_for(isa.lane_max(unsafe {
        fold::<I, E, _>(
            isa,
            (row, k),
            zero,
            zero,
            #[inline(always)]
            |top, x, index| {
                isa.prefetch(row.wrapping_add(index * E::BYTES + PREFETCH_BYTES));
                isa.max(top, magnitude(isa, x))
            },
            #[inline(always)]
            |a, b| isa.max(a, b),
        )
    }))
}

/// Prepares `len` elements, and zeros after them, into `pieces` pieces `stride` bytes apart.
/// Under a row's scale, it returns the word that their accumulators start from, which takes off the `bias`
/// of the weights' codes.
///
/// # Safety
/// `from` covers the elements and a vector more, and `to` covers the pieces.
#[inline(always)]
pub(super) unsafe fn prepare<I: Isa, X: Activations>(
    isa: I,
    (from, len): (*const u8, usize),
    (inverse, bias): (f32, i32),
    (to, pieces, stride): (*mut u8, usize, usize),
) -> i32 {
    let (whole, mut total) = (len / X::PIECE_ELEMENTS, isa.splat(0.0));
    // SAFETY: the caller's contract is the same.
    unsafe {
        // In one loop with the rest, the wait for each block's scale would not overlap the next.
        for piece in 0..if X::HAS_BLOCK_SCALE { pieces } else { 0 } {
            let values = Piece::<X>::new(isa, (from, len), piece, piece < whole);
            let mut top = magnitude(isa, values.load(isa, 0));
            for vector in 1..X::PIECE_ELEMENTS / I::LANES {
                top = isa.max(top, magnitude(isa, values.load(isa, vector)));
            }
            (*trailer::<X>(to.add(piece * stride))).scale = isa.lane_max(top);
        }
        for piece in 0..if X::HAS_BLOCK_SCALE { pieces } else { 0 } {
            let trailer = trailer::<X>(to.add(piece * stride));
            let (scale, inverse) = scales_for((*trailer).scale);
            // The inverse waits where the start will be.
            trailer.write(BlockTrailer { start: inverse.to_bits() as i32, scale });
        }
        for piece in 0..whole {
            let values = Piece::new(isa, (from, len), piece, true);
            total = store::<I, X>(isa, to.add(piece * stride), &values, (inverse, bias), total);
        }
        for piece in whole..pieces {
            let values = Piece::new(isa, (from, len), piece, false);
            total = store::<I, X>(isa, to.add(piece * stride), &values, (inverse, bias), total);
        }
    }
    if X::HAS_ROW_SCALE { start(isa, total, bias) } else { 0 }
}

/// A piece's elements where they lie in x. An array of their vectors would not stay in registers.
struct Piece<X> {
    from: *const u8,
    /// The elements of x from there on, unless they fill the piece.
    left: Option<usize>,
    activations: PhantomData<X>,
}

impl<X: Activations> Piece<X> {
    #[inline(always)]
    fn new<I: Isa>(isa: I, (x, len): (*const u8, usize), index: usize, is_whole: bool) -> Self {
        let first = index * X::PIECE_ELEMENTS;
        let first = if is_whole { first } else { first.min(len) };
        let from = x.wrapping_add(first * X::Act::BYTES);
        if is_whole {
            isa.prefetch(from.wrapping_add(PREFETCH_BYTES));
        }
        Self { from, left: (!is_whole).then(|| len - first), activations: PhantomData }
    }

    #[inline(always)]
    unsafe fn load<I: Isa>(&self, isa: I, vector: usize) -> I::Floats {
        let index = vector * I::LANES;
        // SAFETY: no vector starts past the end of the elements.
        unsafe {
            let Some(left) = self.left else {
                return X::Act::load(isa, self.from.add(index * X::Act::BYTES));
            };
            let loaded = X::Act::load(isa, self.from.add(index.min(left) * X::Act::BYTES));
            isa.first(left.saturating_sub(index).min(I::LANES), loaded, isa.splat(0.0))
        }
    }
}

/// Returns `total` plus any codes under a row's scale.
#[inline(always)]
unsafe fn store<I: Isa, X: Activations>(
    isa: I,
    piece: *mut u8,
    values: &Piece<X>,
    (inverse, bias): (f32, i32),
    total: I::Floats,
) -> I::Floats {
    // SAFETY: the caller vouches for the piece.
    unsafe {
        if X::HAS_ROW_SCALE {
            return quantise(isa, piece, values, inverse, total);
        }
        if X::HAS_BLOCK_SCALE {
            let trailer = trailer::<X>(piece);
            let inverse = f32::from_bits((*trailer).start as u32);
            let codes = quantise(isa, piece, values, inverse, isa.splat(0.0));
            (*trailer).start = start(isa, codes, bias);
        } else {
            for vector in 0..X::PIECE_ELEMENTS / I::LANES {
                isa.store_f32::<false>(piece.add(vector * 4 * I::LANES), values.load(isa, vector));
            }
        }
        total
    }
}

#[inline(always)]
fn trailer<X: Activations>(piece: *mut u8) -> *mut BlockTrailer {
    piece.wrapping_add(X::PIECE_ELEMENTS).cast()
}

/// Returns `total` plus the codes that it stored.
#[inline(always)]
unsafe fn quantise<I: Isa, X: Activations>(
    isa: I,
    to: *mut u8,
    values: &Piece<X>,
    inverse: f32,
    mut total: I::Floats,
) -> I::Floats {
    let (inverse, rounder) = (isa.splat(inverse), isa.splat(ROUNDER));
    for vector in 0..X::PIECE_ELEMENTS / I::LANES {
        // SAFETY: the caller vouches for the values, and for a byte for each.
        unsafe {
            let scaled = isa.mul(values.load(isa, vector), inverse);
            let codes = isa.sub(isa.add(scaled, rounder), rounder);
            isa.store_i8(to.add(vector * I::LANES), codes);
            total = isa.add(total, codes);
        }
    }
    total
}

/// The codes of a block of k sum to less than 2^22, so their sum in f32 is exact.
#[inline(always)]
fn start<I: Isa>(isa: I, codes: I::Floats, bias: i32) -> i32 {
    let sum = (isa.lane_sum(codes) + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
    (sum as i32).wrapping_mul(-bias)
}
