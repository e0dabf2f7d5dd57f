//! AVX-512: Skylake, Zen 4 and later. Its dot products need VNNI, which Skylake lacks.

use std::arch::x86_64::*;

use super::{FloatTable, Isa};

/// `ONE_ROW` has the tile of a GEMV on Zen 4 and Skylake, which read four distant streams faster than one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Avx512<const ONE_ROW: bool = false> {
    core: Core,
    pub(crate) has_vnni: bool,
}

/// The kinds of core that want their memory read in different ways.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Core {
    /// And Cascade Lake. A window of pages would fill their 32 KiB of first-level cache.
    Skylake,
    /// And Intel's later cores.
    IceLake,
    Zen4,
    Other,
}

impl Core {
    fn detect() -> Self {
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        match super::select::is_intel() {
            true if is_x86_feature_detected!("avx512vbmi2") => Self::IceLake,
            true => Self::Skylake,
            // Of AMD's family 19h only Zen 4 has AVX-512, and no other maker has such a family.
            false if family == 0x19 => Self::Zen4,
            false => Self::Other,
        }
    }
}

impl Avx512 {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl");
        let has_vnni = is_x86_feature_detected!("avx512vnni");
        super::avx2::Avx2::detect().and(present.then(|| Self { core: Core::detect(), has_vnni }))
    }
}

impl<const ONE_ROW: bool> Avx512<ONE_ROW> {
    #[inline(always)]
    unsafe fn store_half<const STREAM: bool>(self, to: *mut u8, a: __m256i) {
        // SAFETY: the token proves AVX, and the caller vouches for the pointer.
        unsafe {
            if STREAM {
                _mm256_stream_si256(to.cast(), a);
            } else {
                _mm256_storeu_si256(to.cast(), a);
            }
        }
    }
}

impl<const ONE_ROW: bool> Isa for Avx512<ONE_ROW> {
    type Floats = __m512;
    type Words = __m512i;
    type OneRow = Avx512<true>;

    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;
    const FLOAT_TILE_ROWS: usize = if ONE_ROW { 1 } else { 6 };
    const INTEGER_TILE_ROWS: usize = if ONE_ROW { 1 } else { 6 };
    const SPLITS_WEIGHTS: bool = ONE_ROW;
    /// Under 1 KiB or from 2 KiB on, Zen 4 loses much of its bandwidth when the host is busy.
    const SPLIT_LEAD_BYTES: usize = 1280;
    /// Otherwise Zen 4 loses a fifth, unless the arithmetic happens to pace the prefetches.
    const LONE_LEAD_IS_NEAR: bool = true;
    const BYTE_BIAS: u8 = 128;

    fn one_row(self) -> Option<Avx512<true>> {
        let Self { core, has_vnni } = self;
        matches!(core, Core::Zen4 | Core::Skylake).then_some(Avx512 { core, has_vnni })
    }

    #[inline(always)]
    fn wants_many_pages(self) -> bool {
        !ONE_ROW && self.core == Core::IceLake
    }

    #[inline(always)]
    fn minds_spare_prefetches(self) -> bool {
        !ONE_ROW && self.core == Core::Skylake
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn enter_dots<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        assert!(self.has_vnni, "dot products are for the set that `for_dots` gives");
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }

    primitives! {
        safe {
            fn splat(self, value: f32) -> __m512 { _mm512_set1_ps(value) }
            fn add(self, a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
            fn sub(self, a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
            fn mul(self, a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
            fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
            fn div(self, a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
            fn min(self, a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
            fn max(self, a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
            fn lane_sum(self, a: __m512) -> f32 { _mm512_reduce_add_ps(a) }
            fn lane_max(self, a: __m512) -> f32 { _mm512_reduce_max_ps(a) }
            fn first(self, count: usize, a: __m512, b: __m512) -> __m512 {
                _mm512_mask_blend_ps(((1u32 << count) - 1) as u16, b, a)
            }
            fn low_bits_as_exponent(self, a: __m512) -> __m512 {
                _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)))
            }
            fn bits_as_floats(self, bits: __m512i) -> __m512 { _mm512_castsi512_ps(bits) }
            fn even_bf16(self, pairs: __m512i) -> __m512 {
                _mm512_castsi512_ps(_mm512_slli_epi32::<16>(pairs))
            }
            fn odd_bf16(self, pairs: __m512i) -> __m512 {
                _mm512_castsi512_ps(_mm512_and_si512(pairs, _mm512_set1_epi32(!0xffff)))
            }
            fn halves_as_f16(self, pairs: __m512i) -> [__m512; 2] {
                let high = _mm512_extracti64x4_epi64::<1>(pairs);
                [_mm512_cvtph_ps(_mm512_castsi512_si256(pairs)), _mm512_cvtph_ps(high)]
            }
            fn look_up_floats(self, table: &FloatTable, nibbles: __m512i) -> [__m512; 8] {
                let mut found = [_mm512_loadu_ps(table.values.as_ptr()); 8];
                for (nibble, values) in found.iter_mut().enumerate() {
                    let indices = self.shift_right(nibbles, 4 * nibble as i32);
                    *values = _mm512_permutexvar_ps(indices, *values);
                }
                found
            }
            fn and(self, a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
            fn or(self, a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
            fn shift_left(self, a: __m512i, bits: i32) -> __m512i {
                _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits))
            }
            fn shift_right(self, a: __m512i, bits: i32) -> __m512i {
                _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits))
            }
            // Products, since shifts would take the ports that widening f16 needs.
            fn spread_bytes(self, a: __m512i, bits: i32) -> [__m512i; 2] {
                if bits == 8 {
                    return [_mm512_slli_epi16::<8>(a), self.and(a, _mm512_set1_epi16(!0xff))];
                }
                let (even, odd) = (_mm512_set1_epi16(1 << bits), _mm512_set1_epi16(256 << bits));
                [_mm512_maddubs_epi16(even, a), _mm512_maddubs_epi16(odd, a)]
            }
            fn look_up_bytes(self, table: &[u8; 16], indices: __m512i) -> __m512i {
                let table = _mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast()));
                _mm512_shuffle_epi8(table, indices)
            }
            fn splat_word(self, word: i32) -> __m512i { _mm512_set1_epi32(word) }
            fn words_to_floats(self, a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
            fn low_nibbles(self, a: __m512i) -> __m512i { _mm512_and_si512(a, _mm512_set1_epi8(15)) }
            fn high_nibbles(self, a: __m512i) -> __m512i {
                self.low_nibbles(_mm512_srli_epi16::<4>(a))
            }
            fn dot_bytes(self, accumulators: __m512i, w: __m512i, x: __m512i) -> __m512i {
                _mm512_dpbusd_epi32(accumulators, w, x)
            }
        }
        memory {
            fn load_words(self, from: *const u8) -> __m512i { _mm512_loadu_si512(from.cast()) }
            fn load_u8(self, from: *const u8) -> __m512i {
                _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()))
            }
            fn load_i8(self, from: *const u8) -> __m512 {
                _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())))
            }
            fn load_f32(self, from: *const u8) -> __m512 { _mm512_loadu_ps(from.cast()) }
            fn load_f16(self, from: *const u8) -> __m512 {
                _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))
            }
            fn load_bf16(self, from: *const u8) -> __m512 {
                self.even_bf16(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())))
            }
            fn store_f32<STREAM>(self, to: *mut u8, a: __m512) {
                if STREAM { _mm512_stream_ps(to.cast(), a) } else { _mm512_storeu_ps(to.cast(), a) }
            }
            fn store_f16<STREAM>(self, to: *mut u8, a: __m512) {
                self.store_half::<STREAM>(to, _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a))
            }
            fn store_bf16<STREAM>(self, to: *mut u8, a: __m512) {
                let bits = _mm512_castps_si512(a);
                let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
                let rounded = _mm512_add_epi32(_mm512_add_epi32(bits, odd), _mm512_set1_epi32(0x7fff));
                self.store_half::<STREAM>(to, _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(rounded)))
            }
            fn store_i8(self, to: *mut u8, a: __m512) {
                _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(a)))
            }
        }
    }
}
