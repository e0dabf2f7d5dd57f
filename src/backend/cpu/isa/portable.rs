//! Plain Rust on arrays, for any processor. The compiler vectorises what it can.

use std::array::from_fn;

use half::{bf16, f16};

use super::{FloatTable, Isa};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Portable;

type Floats = [f32; 4];
type Words = [i32; 4];

/// Exact, without a branch, so that it vectorises where the processor has no f16.
#[inline(always)]
fn widen_f16(code: u16) -> f32 {
    const EXPONENT: u32 = 0x1f << 23;
    const REBIAS: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: f32 = 1.0 / 16384.0;
    let magnitude = u32::from(code & 0x7fff) << 13;
    let subnormal = (f32::from_bits(magnitude + REBIAS + (1 << 23)) - LEAST_NORMAL).to_bits();
    let normal = magnitude + if magnitude >= EXPONENT { 2 * REBIAS } else { REBIAS };
    let bits = if magnitude & EXPONENT == 0 { subnormal } else { normal };
    f32::from_bits(bits | u32::from(code & 0x8000) << 16)
}

/// Implements primitives whose lane `i` is an expression in the arguments.
macro_rules! lanewise {
    ($(fn $name:ident($($argument:tt)*) -> $result:ty = |$i:pat_param| $lane:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument)*) -> $result {
            from_fn(|$i| $lane)
        }
    )*};
}

impl Isa for Portable {
    type Floats = Floats;
    type Words = Words;
    type OneRow = Self;

    const LANES: usize = 4;
    const TILE_VECTORS: usize = 2;
    const FLOAT_TILE_ROWS: usize = 4;
    const INTEGER_TILE_ROWS: usize = 4;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    lanewise! {
        fn splat(value: f32) -> Floats = |_| value;
        fn add(a: Floats, b: Floats) -> Floats = |i| a[i] + b[i];
        fn sub(a: Floats, b: Floats) -> Floats = |i| a[i] - b[i];
        fn mul(a: Floats, b: Floats) -> Floats = |i| a[i] * b[i];
        fn mul_add(a: Floats, b: Floats, c: Floats) -> Floats = |i| a[i] * b[i] + c[i];
        fn div(a: Floats, b: Floats) -> Floats = |i| a[i] / b[i];
        fn min(a: Floats, b: Floats) -> Floats = |i| if a[i] < b[i] { a[i] } else { b[i] };
        fn max(a: Floats, b: Floats) -> Floats = |i| if a[i] > b[i] { a[i] } else { b[i] };
        fn first(count: usize, a: Floats, b: Floats) -> Floats =
            |i| if i < count { a[i] } else { b[i] };
        fn low_bits_as_exponent(a: Floats) -> Floats = |i| f32::from_bits(a[i].to_bits() << 23);
        fn bits_as_floats(bits: Words) -> Floats = |i| f32::from_bits(bits[i] as u32);
        fn even_bf16(pairs: Words) -> Floats = |i| f32::from_bits((pairs[i] as u32) << 16);
        fn odd_bf16(pairs: Words) -> Floats = |i| f32::from_bits(pairs[i] as u32 & !0xffff);
        fn halves_as_f16(pairs: Words) -> [Floats; 2] =
            |half| from_fn(|i| widen_f16((pairs[2 * half + i / 2] >> (i % 2 * 16)) as u16));
        fn look_up_floats(table: &FloatTable, nibbles: Words) -> [Floats; 8] =
            |nibble| from_fn(|i| table.values[(nibbles[i] >> (4 * nibble) & 15) as usize]);
        fn and(a: Words, b: Words) -> Words = |i| a[i] & b[i];
        fn or(a: Words, b: Words) -> Words = |i| a[i] | b[i];
        fn shift_left(a: Words, bits: i32) -> Words = |i| a[i] << bits;
        fn shift_right(a: Words, bits: i32) -> Words = |i| (a[i] as u32 >> bits) as i32;
        fn spread_bytes(a: Words, bits: i32) -> [Words; 2] = |odd| from_fn(|i| {
            let spread = |byte: usize| (a[i] << (24 - 8 * byte) >> 24) << bits;
            spread(odd) & 0xffff | spread(2 + odd) << 16
        });
        fn look_up_bytes(table: &[u8; 16], indices: Words) -> Words =
            |i| i32::from_le_bytes(indices[i].to_le_bytes().map(|at| table[usize::from(at & 15)]));
        fn splat_word(word: i32) -> Words = |_| word;
        fn words_to_floats(a: Words) -> Floats = |i| a[i] as f32;
        fn low_nibbles(a: Words) -> Words = |i| a[i] & 0x0f0f_0f0f;
        fn high_nibbles(a: Words) -> Words = |i| a[i] >> 4 & 0x0f0f_0f0f;
        fn dot_bytes(accumulators: Words, w: Words, x: Words) -> Words = |i| {
            let product = |up: i32| (w[i] << up >> 24) * (x[i] << up >> 24);
            accumulators[i] + (product(0) + product(8)) + (product(16) + product(24))
        };
    }

    #[inline(always)]
    fn lane_sum(self, a: Floats) -> f32 {
        (a[0] + a[2]) + (a[1] + a[3])
    }

    #[inline(always)]
    fn lane_max(self, a: Floats) -> f32 {
        a[0].max(a[2]).max(a[1].max(a[3]))
    }

    #[inline(always)]
    unsafe fn load_words(self, from: *const u8) -> Words {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<Words>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn load_i8(self, from: *const u8) -> Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<[i8; 4]>().read() }.map(f32::from)
    }

    #[inline(always)]
    unsafe fn load_u8(self, from: *const u8) -> Words {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<[u8; 4]>().read() }.map(i32::from)
    }

    #[inline(always)]
    unsafe fn load_f32(self, from: *const u8) -> Floats {
        // SAFETY: the caller vouches for the pointer.
        unsafe { from.cast::<Floats>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u8) -> Floats {
        // SAFETY: the caller vouches for the pointer.
        let codes = unsafe { from.cast::<[u16; 4]>().read_unaligned() };
        from_fn(|i| widen_f16(codes[i]))
    }

    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u8) -> Floats {
        // SAFETY: the caller vouches for the pointer.
        let codes = unsafe { from.cast::<[u16; 4]>().read_unaligned() };
        from_fn(|i| f32::from_bits(u32::from(codes[i]) << 16))
    }

    #[inline(always)]
    unsafe fn store_f32<const STREAM: bool>(self, to: *mut u8, a: Floats) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<Floats>().write_unaligned(a) }
    }

    #[inline(always)]
    unsafe fn store_f16<const STREAM: bool>(self, to: *mut u8, a: Floats) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[f16; 4]>().write_unaligned(a.map(f16::from_f32)) }
    }

    #[inline(always)]
    unsafe fn store_bf16<const STREAM: bool>(self, to: *mut u8, a: Floats) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[bf16; 4]>().write_unaligned(a.map(bf16::from_f32)) }
    }

    #[inline(always)]
    unsafe fn store_i8(self, to: *mut u8, a: Floats) {
        // SAFETY: the caller vouches for the pointer.
        unsafe { to.cast::<[i8; 4]>().write(a.map(|code| code as i8)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_f16_widens_as_the_half_crate_does() {
        for code in 0..=u16::MAX {
            let (found, right) = (widen_f16(code), f16::from_bits(code).to_f32());
            assert!(found.to_bits() == right.to_bits() || (found.is_nan() && right.is_nan()));
        }
    }
}
