//! AVX2 with FMA and F16C: Haswell, Zen and later.

use std::arch::x86_64::*;

use super::{FloatTable, Isa, TRANSPOSE_BYTES};

/// `ONE_ROW` has the tile of a GEMV. Zen 3 reads four distant streams from DRAM a third faster than one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Avx2<const ONE_ROW: bool = false>(());

impl Avx2 {
    pub(crate) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        present.then_some(Self(()))
    }
}

impl<const ONE_ROW: bool> Avx2<ONE_ROW> {
    #[inline(always)]
    unsafe fn store_half<const STREAM: bool>(self, to: *mut u8, a: __m128i) {
        // SAFETY: the caller vouches for the pointer.
        unsafe {
            if STREAM { _mm_stream_si128(to.cast(), a) } else { _mm_storeu_si128(to.cast(), a) }
        }
    }
}

impl<const ONE_ROW: bool> Isa for Avx2<ONE_ROW> {
    type Floats = __m256;
    type Words = __m256i;
    type OneRow = Avx2<true>;

    const LANES: usize = 8;
    const TILE_VECTORS: usize = if ONE_ROW { 4 } else { 2 };
    const FLOAT_TILE_ROWS: usize = if ONE_ROW { 1 } else { 6 };
    /// The dot product's temporaries take the registers of the other two rows.
    const INTEGER_TILE_ROWS: usize = if ONE_ROW { 1 } else { 4 };
    const SPLITS_WEIGHTS: bool = ONE_ROW;
    /// Zen 3 gains from a few lines, and loses from 1 KiB on.
    const SPLIT_LEAD_BYTES: usize = 384;
    const SPLIT_LEAD_IS_NEAR: bool = true;

    fn one_row(self) -> Option<Avx2<true>> {
        Some(Avx2(()))
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(body) }
    }

    primitives! {
        safe {
            fn splat(self, value: f32) -> __m256 { _mm256_set1_ps(value) }
            fn add(self, a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
            fn sub(self, a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
            fn mul(self, a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
            fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
            fn div(self, a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
            fn min(self, a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
            fn max(self, a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
            fn lane_sum(self, a: __m256) -> f32 {
                let four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
                let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
                _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
            }
            fn lane_max(self, a: __m256) -> f32 {
                let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
                let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
                _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
            }
            fn first(self, count: usize, a: __m256, b: __m256) -> __m256 {
                let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
                let kept = _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes);
                _mm256_blendv_ps(b, a, _mm256_castsi256_ps(kept))
            }
            fn low_bits_as_exponent(self, a: __m256) -> __m256 {
                _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)))
            }
            fn bits_as_floats(self, bits: __m256i) -> __m256 { _mm256_castsi256_ps(bits) }
            fn even_bf16(self, pairs: __m256i) -> __m256 {
                _mm256_castsi256_ps(_mm256_slli_epi32::<16>(pairs))
            }
            fn odd_bf16(self, pairs: __m256i) -> __m256 {
                // A blend with zero, since a full tile leaves no register for a mask.
                _mm256_castsi256_ps(_mm256_blend_epi16::<0x55>(pairs, _mm256_setzero_si256()))
            }
            fn halves_as_f16(self, pairs: __m256i) -> [__m256; 2] {
                let high = _mm256_extracti128_si256::<1>(pairs);
                [_mm256_cvtph_ps(_mm256_castsi256_si128(pairs)), _mm256_cvtph_ps(high)]
            }
            // Each byte of the floats is looked up apart, 32 at a time, and the four are interleaved.
            fn look_up_floats(self, table: &FloatTable, nibbles: __m256i) -> [__m256; 8] {
                let order = _mm_loadu_si128(TRANSPOSE_BYTES.as_ptr().cast());
                let bytes = _mm256_shuffle_epi8(nibbles, _mm256_broadcastsi128_si256(order));
                let mut found = [_mm256_setzero_ps(); 8];
                for odd in 0..2 {
                    let at = if odd == 0 { self.low_nibbles(bytes) } else { self.high_nibbles(bytes) };
                    let [a, b, c, d] = &table.planes;
                    let (a, b) = (self.look_up_bytes(a, at), self.look_up_bytes(b, at));
                    let (c, d) = (self.look_up_bytes(c, at), self.look_up_bytes(d, at));
                    let (low, high) = (_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
                    found[odd] = _mm256_castsi256_ps(_mm256_unpacklo_epi16(low, high));
                    found[2 + odd] = _mm256_castsi256_ps(_mm256_unpackhi_epi16(low, high));
                    let (low, high) = (_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
                    found[4 + odd] = _mm256_castsi256_ps(_mm256_unpacklo_epi16(low, high));
                    found[6 + odd] = _mm256_castsi256_ps(_mm256_unpackhi_epi16(low, high));
                }
                found
            }
            fn and(self, a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
            fn or(self, a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
            fn shift_left(self, a: __m256i, bits: i32) -> __m256i {
                _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits))
            }
            fn shift_right(self, a: __m256i, bits: i32) -> __m256i {
                _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits))
            }
            fn spread_bytes(self, a: __m256i, bits: i32) -> [__m256i; 2] {
                if bits == 8 {
                    return [_mm256_slli_epi16::<8>(a), self.and(a, _mm256_set1_epi16(!0xff))];
                }
                let (even, odd) = (_mm256_set1_epi16(1 << bits), _mm256_set1_epi16(256 << bits));
                [_mm256_maddubs_epi16(even, a), _mm256_maddubs_epi16(odd, a)]
            }
            fn look_up_bytes(self, table: &[u8; 16], indices: __m256i) -> __m256i {
                let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
                _mm256_shuffle_epi8(table, indices)
            }
            fn splat_word(self, word: i32) -> __m256i { _mm256_set1_epi32(word) }
            fn words_to_floats(self, a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
            fn low_nibbles(self, a: __m256i) -> __m256i { _mm256_and_si256(a, _mm256_set1_epi8(15)) }
            fn high_nibbles(self, a: __m256i) -> __m256i {
                self.low_nibbles(_mm256_srli_epi16::<4>(a))
            }
            // Pairs of products saturate at 16 bits, as 255 x 127 x 2 would. With the weight's sign
            // moved to x they reach 128 x 127 x 2, which fits, and x is never -128.
            fn dot_bytes(self, accumulators: __m256i, w: __m256i, x: __m256i) -> __m256i {
                self.dot_nibbles(accumulators, _mm256_abs_epi8(w), _mm256_sign_epi8(x, w))
            }
            fn dot_small(self, accumulators: __m256i, w: impl Fn(usize) -> __m256i, x: &[__m256i]) -> __m256i {
                let mut pairs = _mm256_setzero_si256();
                for (index, x) in x.iter().enumerate() {
                    pairs = _mm256_add_epi16(pairs, _mm256_maddubs_epi16(w(index), *x));
                }
                _mm256_add_epi32(accumulators, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            }
            fn dot_nibbles(self, accumulators: __m256i, w: __m256i, x: __m256i) -> __m256i {
                let pairs = _mm256_maddubs_epi16(w, x);
                _mm256_add_epi32(accumulators, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            }
        }
        memory {
            fn load_words(self, from: *const u8) -> __m256i { _mm256_loadu_si256(from.cast()) }
            fn load_u8(self, from: *const u8) -> __m256i { _mm256_cvtepu8_epi32(_mm_loadu_si64(from)) }
            fn load_i8(self, from: *const u8) -> __m256 {
                _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)))
            }
            fn load_f32(self, from: *const u8) -> __m256 { _mm256_loadu_ps(from.cast()) }
            fn load_f16(self, from: *const u8) -> __m256 {
                _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))
            }
            fn load_bf16(self, from: *const u8) -> __m256 {
                self.even_bf16(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())))
            }
            fn store_f32<STREAM>(self, to: *mut u8, a: __m256) {
                if STREAM { _mm256_stream_ps(to.cast(), a) } else { _mm256_storeu_ps(to.cast(), a) }
            }
            fn store_f16<STREAM>(self, to: *mut u8, a: __m256) {
                self.store_half::<STREAM>(to, _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a))
            }
            fn store_bf16<STREAM>(self, to: *mut u8, a: __m256) {
                let bits = _mm256_castps_si256(a);
                let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
                let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff));
                let codes = _mm256_srli_epi32::<16>(rounded);
                let high = _mm256_extracti128_si256::<1>(codes);
                self.store_half::<STREAM>(to, _mm_packus_epi32(_mm256_castsi256_si128(codes), high))
            }
            fn store_i8(self, to: *mut u8, a: __m256) {
                let words = _mm256_cvtps_epi32(a);
                let high = _mm256_extracti128_si256::<1>(words);
                let halves = _mm_packs_epi32(_mm256_castsi256_si128(words), high);
                _mm_storeu_si64(to, _mm_packs_epi16(halves, halves))
            }
        }
    }
}
