//! The codecs of the formats that have no scale in their blocks: floats, and integers.

use half::{bf16, f16};

use super::Minifloat;
use super::blocks::nearest_code;

/// The f32 whose bits are the largest tf32.
pub(super) const TF32_LARGEST: f32 = f32::from_bits(0x7f7f_e000);

/// A NaN stays one.
#[inline(always)]
fn saturate(value: f32, largest: f32) -> f32 {
    value.clamp(-largest, largest)
}

#[inline(always)]
fn round_to_tf32(value: f32) -> f32 {
    const DROPPED_BITS: u32 = 13;
    let bits = saturate(value, TF32_LARGEST).to_bits();
    let rounded = bits.wrapping_add((1 << (DROPPED_BITS - 1)) - 1 + (bits >> DROPPED_BITS & 1));
    if value.is_nan() { f32::NAN } else { f32::from_bits(rounded >> DROPPED_BITS << DROPPED_BITS) }
}

#[inline(always)]
pub(super) fn encode_f32([value]: &[f32; 1], code: &mut [u8; 4]) {
    *code = value.to_le_bytes();
}

#[inline(always)]
pub(super) fn decode_f32(code: &[u8; 4], [value]: &mut [f32; 1]) {
    *value = f32::from_le_bytes(*code);
}

#[inline(always)]
pub(super) fn encode_tf32([value]: &[f32; 1], code: &mut [u8; 4]) {
    *code = round_to_tf32(*value).to_le_bytes();
}

#[inline(always)]
pub(super) fn encode_f16([value]: &[f32; 1], code: &mut [u8; 2]) {
    *code = f16::from_f32(saturate(*value, f16::MAX.to_f32_const())).to_le_bytes();
}

#[inline(always)]
pub(super) fn decode_f16(code: &[u8; 2], [value]: &mut [f32; 1]) {
    *value = f16::from_le_bytes(*code).to_f32();
}

#[inline(always)]
pub(super) fn encode_bf16([value]: &[f32; 1], code: &mut [u8; 2]) {
    *code = bf16::from_f32(saturate(*value, bf16::MAX.to_f32_const())).to_le_bytes();
}

#[inline(always)]
pub(super) fn decode_bf16(code: &[u8; 2], [value]: &mut [f32; 1]) {
    *value = bf16::from_le_bytes(*code).to_f32();
}

#[inline(always)]
pub(super) fn encode_fp8(element: Minifloat, [value]: &[f32; 1], [code]: &mut [u8; 1]) {
    *code = element.encode(*value);
}

#[inline(always)]
pub(super) fn decode_fp8(element: Minifloat, [code]: &[u8; 1], [value]: &mut [f32; 1]) {
    *value = element.decode(*code);
}

/// The `N` two's complement codes of one byte, the first in its low bits. The most negative code
/// is left unused, so that the range is symmetric.
#[inline(always)]
pub(super) fn encode_integers<const N: usize>(values: &[f32; N], scale: f32, [byte]: &mut [u8; 1]) {
    let bits = 8 / N;
    let divisor = if scale > 0.0 { scale } else { f32::INFINITY };
    let code = |value: f32| nearest_code(value / divisor, ((1 << (bits - 1)) - 1) as f32);
    *byte =
        (0..N).fold(0, |byte, at| byte | (code(values[at]) & 0xff >> (8 - bits)) << (bits * at));
}

#[inline(always)]
pub(super) fn decode_integers<const N: usize>([byte]: &[u8; 1], scale: f32, values: &mut [f32; N]) {
    let bits = 8 / N;
    let code = |at| (byte << (8 - bits * (at + 1))) as i8 >> (8 - bits);
    *values = std::array::from_fn(|at| f32::from(code(at)) * scale);
}
