//! Weights of 8, 6 and 4 bits that are not integers. Every code but a NaN decodes exactly.

use super::weights::{Parts, Weights, deal_to_bytes, float_arithmetic, integer_arithmetic};
use crate::backend::cpu::isa::{FloatTable, Isa};
use crate::format::{Minifloat, NF4_LEVELS};
use crate::kernel::cpu::element::F16;

/// Widens floats that fill the top `bits` of each byte, which were placed as f16 places its bytes.
///
/// With its exponent at the bottom of an f16's, a small float is that f16 times a power of two.
/// That holds for subnormals too, and the processor widens those of f16 at full speed.
#[inline(always)]
fn widen<I: Isa>(isa: I, bytes: I::Words, bits: i32, exponent_bits: i32) -> [I::Floats; 4] {
    let up = 3 + exponent_bits;
    let kept = 0x8000 | (0x80 - (0x100 >> bits)) << up;
    let mut spread = isa.spread_bytes(bytes, up);
    // E5M2 is the top of an f16 as it is. The others have copies of their sign to clear.
    for codes in &mut spread[..if up < 8 { 2 } else { 0 }] {
        *codes = isa.and(*codes, isa.splat_word(kept << 16 | kept));
    }
    let (even, odd) = (isa.halves_as_f16(spread[0]), isa.halves_as_f16(spread[1]));
    [even[0], odd[0], even[1], odd[1]]
}

/// That power of two: 2 to the difference between the biases of the exponents.
const fn widened_unit(exponent_bits: i32) -> f32 {
    (1 << (16 - (1 << (exponent_bits - 1)))) as f32
}

pub(super) struct Fp8<const EXPONENT_BITS: i32>;

impl<const EXPONENT_BITS: i32> Weights for Fp8<EXPONENT_BITS> {
    float_arithmetic!(4);

    const UNIT: f32 = widened_unit(EXPONENT_BITS);

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        F16::place::<I>(words, lane, vectors);
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        // SAFETY: the caller vouches for the pointer.
        widen(isa, unsafe { isa.load_words(step) }, 8, EXPONENT_BITS)
    }
}

/// Twelve codes fill the tops of a step's bytes. Four more lie under them, two bits to a word.
pub(super) struct Fp6<const EXPONENT_BITS: i32>;

impl<const EXPONENT_BITS: i32> Weights for Fp6<EXPONENT_BITS> {
    float_arithmetic!(16);

    const STEP_WORDS: usize = 3;
    const UNIT: f32 = widened_unit(EXPONENT_BITS);

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        let mut stream = [0; 16];
        stream[..12].copy_from_slice(words.as_flattened());
        let code = |index: usize| (u128::from_le_bytes(stream) >> (6 * index)) as u8 & 0x3f;
        for word in 0..3 {
            let byte = |byte| code(4 * word + byte) << 2 | code(12 + byte) >> (2 * word) & 3;
            F16::place::<I>(&[[0, 1, 2, 3].map(byte)], lane, &mut vectors[word * 4 * I::LANES..]);
        }
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        let (mut parts, mut last) = ([isa.splat(0.0); 16], isa.splat_word(0));
        let fours = parts.as_chunks_mut().0;
        for (word, four) in fours[..3].iter_mut().enumerate() {
            // SAFETY: the caller vouches for the pointer.
            let bytes = unsafe { isa.load_words(step.add(word * 4 * I::LANES)) };
            *four = widen(isa, bytes, 6, EXPONENT_BITS);
            let under = isa.and(bytes, isa.splat_word(0x0303_0303));
            last = isa.or(last, isa.shift_left(under, 2 + 2 * word as i32));
        }
        fours[3] = widen(isa, last, 6, EXPONENT_BITS);
        parts
    }
}

/// E2M1. Twice its values are whole numbers from -12 to 12, so they suit integer dot products.
pub(super) struct Fp4;

impl Fp4 {
    const BIAS: i32 = 12;
    const BIASED_DOUBLES: [u8; 16] = {
        let (mut table, mut code) = ([0; 16], 0);
        while code < 16 {
            table[code] = ((2.0 * Minifloat::E2M1.decode(code as u8)) as i32 + Self::BIAS) as u8;
            code += 1;
        }
        table
    };
}

impl Weights for Fp4 {
    integer_arithmetic!(2, dot_nibbles);

    const UNIT: f32 = 0.5;

    fn bias<I: Isa>() -> i32 {
        Self::BIAS
    }

    #[inline(always)]
    fn place<I: Isa>(words: &[[u8; 4]], lane: usize, vectors: &mut [u8]) {
        vectors.as_chunks_mut().0[lane] = deal_to_bytes::<4>(u32::from_le_bytes(words[0]));
    }

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Words> {
        // SAFETY: the caller vouches for the pointer.
        let (codes, table) = (unsafe { isa.load_words(step) }, &Self::BIASED_DOUBLES);
        [
            isa.look_up_bytes(table, isa.low_nibbles(codes)),
            isa.look_up_bytes(table, isa.high_nibbles(codes)),
        ]
    }
}

pub(super) struct Nf4;

impl Weights for Nf4 {
    float_arithmetic!(8);

    #[inline(always)]
    unsafe fn decode<I: Isa>(isa: I, step: *const u8) -> impl Parts<I::Floats> {
        const LEVELS: &FloatTable = &FloatTable::new(NF4_LEVELS);
        // SAFETY: the caller vouches for the pointer.
        isa.look_up_floats(LEVELS, unsafe { isa.load_words(step) })
    }
}
