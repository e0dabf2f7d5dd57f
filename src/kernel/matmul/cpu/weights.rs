//! The codes of weights: how each kind is laid out, and how a vector of it is multiplied.
//!
//! A vector of weights holds one 32-bit word from each of `LANES` rows of W, so each lane makes one
//! output and no sum runs across lanes. Weights keep their width. A *step* is a word of each row, or
//! three where the codes have six bits. It meets some words of prepared activations, its *parts*: an
//! f32 each, or four 8-bit codes each.

use std::ops::Index;

use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::{Bf16, F16, F32};

/// An array of any length.
pub(super) trait Parts<V>: Index<usize, Output = V> {}

impl<V, const PARTS: usize> Parts<V> for [V; PARTS] {}

pub(super) trait Weights: Sync + 'static {
    /// A decoded part of a vector of weights, a broadcast word of x, or a vector of accumulators.
    type Vector<I: Isa>: Copy;

    const INTEGER: bool;
    const PARTS: usize;
    const STEP_WORDS: usize = 1;
    const STEP_ELEMENTS: usize = Self::PARTS * if Self::INTEGER { 4 } else { 1 };
    /// What a decoded 1 stands for. Only the outputs are multiplied by it.
    const UNIT: f32 = 1.0;
    /// Whether each piece of x is the address of a line.
    const X_IS_INDIRECT: bool = false;

    /// What is added to each stored code. The accumulators start with it taken off.
    fn bias<I: Isa>() -> i32 {
        0
    }

    /// Puts a step of one row's codes, the first in the lowest bits, into its lane.
    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        vectors.as_chunks_mut().0[lane] = words[0];
    }

    /// A word in every lane.
    fn splat<I: Isa>(isa: I, word: i32) -> Self::Vector<I>;

    /// A word of prepared x, as [`Weights::multiply_add`] takes it.
    #[inline(always)]
    fn operand<I: Isa>(isa: I, word: i32) -> Self::Vector<I> {
        Self::splat(isa, word)
    }

    /// The parts of a step.
    ///
    /// # Safety
    /// `step` covers `STEP_WORDS` vectors.
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<Self::Vector<I>>;

    fn multiply_add<I: Isa>(
        isa: I,
        accumulators: Self::Vector<I>,
        w: Self::Vector<I>,
        x: Self::Vector<I>,
    ) -> Self::Vector<I>;

    fn to_floats<I: Isa>(isa: I, accumulators: Self::Vector<I>) -> I::Floats;
}

macro_rules! float_arithmetic {
    ($parts:expr) => {
        type Vector<I: Isa> = I::Floats;

        const INTEGER: bool = false;
        const PARTS: usize = $parts;

        #[inline(always)]
        fn splat<I: Isa>(isa: I, word: i32) -> I::Floats {
            isa.splat(f32::from_bits(word as u32))
        }

        #[inline(always)]
        fn multiply_add<I: Isa>(
            isa: I,
            accumulators: I::Floats,
            w: I::Floats,
            x: I::Floats,
        ) -> I::Floats {
            isa.mul_add(w, x, accumulators)
        }

        #[inline(always)]
        fn to_floats<I: Isa>(_: I, accumulators: I::Floats) -> I::Floats {
            accumulators
        }
    };
}

macro_rules! integer_arithmetic {
    ($parts:literal, $dot:ident) => {
        type Vector<I: Isa> = I::Words;

        const INTEGER: bool = true;
        const PARTS: usize = $parts;

        #[inline(always)]
        fn splat<I: Isa>(isa: I, word: i32) -> I::Words {
            isa.splat_word(word)
        }

        #[inline(always)]
        fn operand<I: Isa>(isa: I, word: i32) -> I::Words {
            isa.dot_operand(word)
        }

        #[inline(always)]
        fn multiply_add<I: Isa>(
            isa: I,
            accumulators: I::Words,
            w: I::Words,
            x: I::Words,
        ) -> I::Words {
            isa.$dot(accumulators, w, x)
        }

        #[inline(always)]
        fn to_floats<I: Isa>(isa: I, accumulators: I::Words) -> I::Floats {
            isa.words_to_floats(accumulators)
        }
    };
}

pub(super) use {float_arithmetic, integer_arithmetic};

impl Weights for F32 {
    float_arithmetic!(1);

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        // SAFETY: the caller vouches for the pointer.
        [isa.bits_as_floats(unsafe { isa.load_words(step) })]
    }
}

/// The filters of a convolution that reads its image in place.
pub(super) struct Filters;

impl Weights for Filters {
    float_arithmetic!(1);

    const X_IS_INDIRECT: bool = true;

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        // SAFETY: the caller's contract is the same.
        unsafe { F32::decode(isa, step) }
    }
}

/// The even elements fill the first half of a vector and the odd ones the second.
impl Weights for F16 {
    float_arithmetic!(2);

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        let [a, b, c, d] = words[0];
        let halves = vectors.as_chunks_mut().0;
        (halves[lane], halves[I::LANES + lane]) = ([a, b], [c, d]);
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        // SAFETY: the caller vouches for the pointer.
        unsafe { [isa.load_f16(step), isa.load_f16(step.add(2 * I::LANES))] }
    }
}

impl Weights for Bf16 {
    float_arithmetic!(2);

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        // SAFETY: the caller vouches for the pointer.
        let pairs = unsafe { isa.load_words(step) };
        [isa.even_bf16(pairs), isa.odd_bf16(pairs)]
    }
}

pub(super) struct Int8;

impl Weights for Int8 {
    integer_arithmetic!(1, dot_bytes);

    fn bias<I: Isa>() -> i32 {
        I::BYTE_BIAS.into()
    }

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        vectors.as_chunks_mut().0[lane] = words[0].map(|code| code.wrapping_add(I::BYTE_BIAS));
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Words> {
        // SAFETY: the caller vouches for the pointer.
        [unsafe { isa.load_words(step) }]
    }
}

/// Deals codes out to the four bytes in turn, so that a shift and a mask give four neighbours.
#[inline(always)]
pub(super) fn deal_to_bytes<const BITS: u32>(codes: u32) -> [u8; 4] {
    let code = |index: u32| codes >> (index * BITS) & ((1 << BITS) - 1);
    let dealt = |index: u32| code(index) << (index % 4 * 8 + index / 4 * BITS);
    (0..32 / BITS).fold(0, |word, index| word | dealt(index)).to_le_bytes()
}

pub(super) struct Int4;

impl Weights for Int4 {
    integer_arithmetic!(2, dot_nibbles);

    fn bias<I: Isa>() -> i32 {
        8
    }

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        // Flipping the top bit of a two's complement nibble adds 8.
        let codes = u32::from_le_bytes(words[0]) ^ 0x8888_8888;
        vectors.as_chunks_mut().0[lane] = deal_to_bytes::<4>(codes);
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Words> {
        // SAFETY: the caller vouches for the pointer.
        let codes = unsafe { isa.load_words(step) };
        [isa.low_nibbles(codes), isa.high_nibbles(codes)]
    }
}

pub(super) struct Int2;

impl Weights for Int2 {
    integer_arithmetic!(4, dot_nibbles);

    fn bias<I: Isa>() -> i32 {
        2
    }

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        let codes = u32::from_le_bytes(words[0]) ^ 0xaaaa_aaaa;
        vectors.as_chunks_mut().0[lane] = deal_to_bytes::<2>(codes);
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Words> {
        // SAFETY: the caller vouches for the pointer.
        let mut parts = [unsafe { isa.load_words(step) }; 4];
        for (index, part) in parts.iter_mut().enumerate() {
            *part = isa.and(isa.shift_right(*part, 2 * index as i32), isa.splat_word(0x0303_0303));
        }
        parts
    }
}
