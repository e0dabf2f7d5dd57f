//! NEON, with or without the dot-product extension (Cortex-A55, Cortex-A76 and later).
//!
//! `STREAM` stores are plain ones: Arm cores stop allocating by themselves on a run of whole lines.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{FloatTable, Isa, TRANSPOSE_BYTES};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Neon<const DOT: bool>(());

impl<const DOT: bool> Neon<DOT> {
    pub(crate) fn detect() -> Option<Self> {
        let has_dot = is_aarch64_feature_detected!("dotprod");
        (is_aarch64_feature_detected!("neon") && (has_dot || !DOT)).then_some(Self(()))
    }
}

/// `vdotq_laneq_s32` of the first word of `x`, which is not stable.
#[inline]
#[target_feature(enable = "neon,dotprod")]
fn signed_dot(mut accumulators: int32x4_t, w: int32x4_t, x: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only the registers that it names.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.4b[0]",
            inout(vreg) accumulators, in(vreg) w, in(vreg) x,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    accumulators
}

type Floats = float32x4_t;
type Words = int32x4_t;

impl<const DOT: bool> Isa for Neon<DOT> {
    type Floats = Floats;
    type Words = Words;
    type OneRow = Self;

    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;
    const FLOAT_TILE_ROWS: usize = 5;
    const INTEGER_TILE_ROWS: usize = if DOT { 5 } else { 4 };

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn with_dot<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: where `DOT` holds, `detect` found these features.
        if DOT { unsafe { with_dot(body) } } else { body() }
    }

    primitives! {
        safe {
            fn splat(self, value: f32) -> Floats { vdupq_n_f32(value) }
            fn add(self, a: Floats, b: Floats) -> Floats { vaddq_f32(a, b) }
            fn sub(self, a: Floats, b: Floats) -> Floats { vsubq_f32(a, b) }
            fn mul(self, a: Floats, b: Floats) -> Floats { vmulq_f32(a, b) }
            fn mul_add(self, a: Floats, b: Floats, c: Floats) -> Floats { vfmaq_f32(c, a, b) }
            fn div(self, a: Floats, b: Floats) -> Floats { vdivq_f32(a, b) }
            fn min(self, a: Floats, b: Floats) -> Floats { vminq_f32(a, b) }
            fn max(self, a: Floats, b: Floats) -> Floats { vmaxq_f32(a, b) }
            fn lane_sum(self, a: Floats) -> f32 { vaddvq_f32(a) }
            fn lane_max(self, a: Floats) -> f32 { vmaxvq_f32(a) }
            fn first(self, count: usize, a: Floats, b: Floats) -> Floats {
                let lanes = vld1q_u32([0, 1, 2, 3].as_ptr());
                vbslq_f32(vcltq_u32(lanes, vdupq_n_u32(count as u32)), a, b)
            }
            fn low_bits_as_exponent(self, a: Floats) -> Floats {
                vreinterpretq_f32_s32(vshlq_n_s32::<23>(vreinterpretq_s32_f32(a)))
            }
            fn bits_as_floats(self, bits: Words) -> Floats { vreinterpretq_f32_s32(bits) }
            fn even_bf16(self, pairs: Words) -> Floats {
                vreinterpretq_f32_s32(vshlq_n_s32::<16>(pairs))
            }
            fn odd_bf16(self, pairs: Words) -> Floats {
                vreinterpretq_f32_s32(vandq_s32(pairs, vdupq_n_s32(!0xffff)))
            }
            fn halves_as_f16(self, pairs: Words) -> [Floats; 2] {
                let halves = vreinterpretq_f16_s32(pairs);
                [vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)]
            }
            // Each byte of the floats is looked up apart, 16 at a time, and the four are interleaved.
            fn look_up_floats(self, table: &FloatTable, nibbles: Words) -> [Floats; 8] {
                let order = vld1q_u8(TRANSPOSE_BYTES.as_ptr());
                let bytes = vqtbl1q_u8(vreinterpretq_u8_s32(nibbles), order);
                let mut found = [vdupq_n_f32(0.0); 8];
                for odd in 0..2 {
                    let at = if odd == 0 { vandq_u8(bytes, vdupq_n_u8(15)) } else { vshrq_n_u8::<4>(bytes) };
                    let [a, b, c, d] = table.planes.map(|plane| vqtbl1q_u8(vld1q_u8(plane.as_ptr()), at));
                    let zipped = [(vzip1q_u8(a, b), vzip1q_u8(c, d)), (vzip2q_u8(a, b), vzip2q_u8(c, d))];
                    for (half, (low, high)) in zipped.into_iter().enumerate() {
                        let (low, high) = (vreinterpretq_u16_u8(low), vreinterpretq_u16_u8(high));
                        found[4 * half + odd] = vreinterpretq_f32_u16(vzip1q_u16(low, high));
                        found[4 * half + 2 + odd] = vreinterpretq_f32_u16(vzip2q_u16(low, high));
                    }
                }
                found
            }
            fn and(self, a: Words, b: Words) -> Words { vandq_s32(a, b) }
            fn or(self, a: Words, b: Words) -> Words { vorrq_s32(a, b) }
            fn shift_left(self, a: Words, bits: i32) -> Words { vshlq_s32(a, vdupq_n_s32(bits)) }
            fn shift_right(self, a: Words, bits: i32) -> Words {
                vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(a), vdupq_n_s32(-bits)))
            }
            fn spread_bytes(self, a: Words, bits: i32) -> [Words; 2] {
                let (pairs, down) = (vreinterpretq_s16_s32(a), vdupq_n_s16(bits as i16 - 8));
                let (even, odd) = (vshlq_n_s16::<8>(pairs), vandq_s16(pairs, vdupq_n_s16(!0xff)));
                [vreinterpretq_s32_s16(vshlq_s16(even, down)), vreinterpretq_s32_s16(vshlq_s16(odd, down))]
            }
            fn look_up_bytes(self, table: &[u8; 16], indices: Words) -> Words {
                vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(table.as_ptr()), vreinterpretq_u8_s32(indices)))
            }
            fn splat_word(self, word: i32) -> Words { vdupq_n_s32(word) }
            fn words_to_floats(self, a: Words) -> Floats { vcvtq_f32_s32(a) }
            fn low_nibbles(self, a: Words) -> Words { vandq_s32(a, vdupq_n_s32(0x0f0f_0f0f)) }
            fn high_nibbles(self, a: Words) -> Words {
                vreinterpretq_s32_u8(vshrq_n_u8::<4>(vreinterpretq_u8_s32(a)))
            }
            // A load into every lane takes a turn on a vector pipe, as a dot product does.
            fn dot_operand(self, word: i32) -> Words {
                if DOT { vsetq_lane_s32::<0>(word, vdupq_n_s32(0)) } else { vdupq_n_s32(word) }
            }
            fn dot_bytes(self, accumulators: Words, w: Words, x: Words) -> Words {
                if DOT {
                    return signed_dot(accumulators, w, x);
                }
                // A pair of products reaches 128 x 127 x 2, which fits in 16 bits.
                let (w, x) = (vreinterpretq_s8_s32(w), vreinterpretq_s8_s32(x));
                let low = vmull_s8(vget_low_s8(w), vget_low_s8(x));
                vpadalq_s16(accumulators, vpaddq_s16(low, vmull_high_s8(w, x)))
            }
        }
        memory {
            fn load_words(self, from: *const u8) -> Words { from.cast::<Words>().read_unaligned() }
            fn load_u8(self, from: *const u8) -> Words {
                let bytes = vreinterpret_u8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned()));
                vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(bytes))))
            }
            fn load_i8(self, from: *const u8) -> Floats {
                let bytes = vreinterpret_s8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned()));
                vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
            }
            fn load_f32(self, from: *const u8) -> Floats { from.cast::<Floats>().read_unaligned() }
            fn load_f16(self, from: *const u8) -> Floats {
                vcvt_f32_f16(from.cast::<float16x4_t>().read_unaligned())
            }
            fn load_bf16(self, from: *const u8) -> Floats {
                vreinterpretq_f32_u32(vshll_n_u16::<16>(from.cast::<uint16x4_t>().read_unaligned()))
            }
            fn store_f32<STREAM>(self, to: *mut u8, a: Floats) {
                to.cast::<Floats>().write_unaligned(a)
            }
            fn store_f16<STREAM>(self, to: *mut u8, a: Floats) {
                to.cast::<float16x4_t>().write_unaligned(vcvt_f16_f32(a))
            }
            fn store_bf16<STREAM>(self, to: *mut u8, a: Floats) {
                let bits = vreinterpretq_u32_f32(a);
                let odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
                let codes = vaddhn_u32(vaddq_u32(bits, odd), vdupq_n_u32(0x7fff));
                to.cast::<uint16x4_t>().write_unaligned(codes)
            }
            fn store_i8(self, to: *mut u8, a: Floats) {
                let halves = vmovn_s32(vcvtq_s32_f32(a));
                let bytes = vreinterpret_s32_s8(vmovn_s16(vcombine_s16(halves, halves)));
                to.cast::<i32>().write_unaligned(vget_lane_s32::<0>(bytes))
            }
        }
    }
}
