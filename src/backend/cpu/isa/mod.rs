//! The vector primitives that kernels are written over, once for each instruction set.

/// Implements primitives with intrinsics, always inlined into the caller of [`Isa::enter`].
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! primitives {
    (
        safe { $(fn $safe:ident($($a:tt)*) -> $a_result:ty $a_body:block)* }
        memory { $(
            fn $memory:ident $(<$stream:ident>)? ($($b:tt)*) $(-> $b_result:ty)? $b_body:block
        )* }
    ) => {
        $(
            #[inline(always)]
            fn $safe($($a)*) -> $a_result {
                // SAFETY: a token exists only where its instructions do.
                unsafe { $a_body }
            }
        )*
        $(
            #[inline(always)]
            unsafe fn $memory $(<const $stream: bool>)? ($($b)*) $(-> $b_result)? {
                // SAFETY: as above, and the caller vouches for the pointer.
                unsafe { $b_body }
            }
        )*
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
pub(crate) mod select;

#[cfg(target_arch = "x86_64")]
pub(crate) use select::is_intel;
pub(crate) use select::{InstructionSet, WithIsa};

/// The unit in which memory moves, and the widest vector.
pub(crate) const LINE_BYTES: usize = 64;

/// Sixteen floats for nibbles to index, in the two forms that instruction sets look them up in.
pub(crate) struct FloatTable {
    values: [f32; 16],
    /// The first byte of every value, then the second, and so on.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    planes: [[u8; 16]; 4],
}

impl FloatTable {
    pub const fn new(values: [f32; 16]) -> Self {
        let mut planes = [[0; 16]; 4];
        let mut byte = 0;
        while byte < 64 {
            planes[byte % 4][byte / 4] = values[byte / 4].to_le_bytes()[byte % 4];
            byte += 1;
        }
        Self { values, planes }
    }
}

/// Takes four words to four others: their first bytes, their second bytes, and so on.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const TRANSPOSE_BYTES: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

/// A token: a value of the type proves that the processor has the instructions.
///
/// Loads and stores move one whole vector's elements, which the pointer must cover. They need no
/// alignment, except that a `STREAM` store, which bypasses the caches, is aligned to its size.
pub(crate) trait Isa: Copy + Send + Sync + 'static {
    /// `LANES` values in f32.
    type Floats: Copy;
    /// `LANES` 32-bit words: each an i32, or four bytes.
    type Words: Copy;
    /// The same instructions, with the tile that suits a GEMV.
    type OneRow: Isa;

    const LANES: usize;
    /// The width of a matmul tile in vectors, and its height for floats and for integers.
    const TILE_VECTORS: usize;
    const FLOAT_TILE_ROWS: usize;
    const INTEGER_TILE_ROWS: usize;
    /// Whether each vector of a tile has its own stream of weights, far from the others.
    const SPLITS_WEIGHTS: bool = false;
    /// How far ahead each such stream is prefetched, and whether to the first-level cache.
    const SPLIT_LEAD_BYTES: usize = 0;
    const SPLIT_LEAD_IS_NEAR: bool = false;
    /// Whether a tile of several rows prefetches to that cache when no other reads its weights.
    const LONE_LEAD_IS_NEAR: bool = false;
    /// What [`Isa::dot_bytes`] wants added to each weight: 128 makes it unsigned.
    const BYTE_BIAS: u8 = 0;

    /// None where the usual tile is as wide, and suits this processor's GEMV better.
    fn one_row(self) -> Option<Self::OneRow> {
        None
    }

    /// Whether one stream falls well short of the core's bandwidth, however it is prefetched. Ice Lake's
    /// own prefetcher runs only a little way ahead, but does so in many pages at once.
    #[inline(always)]
    fn wants_many_pages(self) -> bool {
        false
    }

    /// Whether two or three tiles must share out the prefetches of a block with none to spare.
    #[inline(always)]
    fn minds_spare_prefetches(self) -> bool {
        false
    }

    /// Runs `body` with the instructions enabled. It and all that it calls must be inlined.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    /// The same with [`Isa::dot_bytes`] and [`Isa::dot_nibbles`], which must be used nowhere else.
    /// The token is one from [`InstructionSet::for_dots`].
    #[inline(always)]
    fn enter_dots<R>(self, body: impl FnOnce() -> R) -> R {
        self.enter(body)
    }

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once or twice.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn lane_sum(self, a: Self::Floats) -> f32;
    fn lane_max(self, a: Self::Floats) -> f32;
    /// The first `count` lanes of `a`, at most `LANES`, then the rest of `b`.
    fn first(self, count: usize, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// Shifts each lane's lowest bits up into its exponent.
    fn low_bits_as_exponent(self, a: Self::Floats) -> Self::Floats;
    fn bits_as_floats(self, bits: Self::Words) -> Self::Floats;
    fn even_bf16(self, pairs: Self::Words) -> Self::Floats;
    fn odd_bf16(self, pairs: Self::Words) -> Self::Floats;
    /// The f16 values in the first half of a vector, and those in the second.
    fn halves_as_f16(self, pairs: Self::Words) -> [Self::Floats; 2];
    /// What each word's lowest nibble indexes, what its next does, and so on.
    fn look_up_floats(self, table: &FloatTable, nibbles: Self::Words) -> [Self::Floats; 8];

    fn splat_word(self, word: i32) -> Self::Words;
    fn words_to_floats(self, a: Self::Words) -> Self::Floats;
    fn and(self, a: Self::Words, b: Self::Words) -> Self::Words;
    fn or(self, a: Self::Words, b: Self::Words) -> Self::Words;
    /// Both shift each word by under 32 bits, and shift zeros in.
    fn shift_left(self, a: Self::Words, bits: i32) -> Self::Words;
    fn shift_right(self, a: Self::Words, bits: i32) -> Self::Words;
    /// The even bytes and the odd ones, each as an i8 shifted up by 0 to 8 bits within its 16.
    fn spread_bytes(self, a: Self::Words, bits: i32) -> [Self::Words; 2];
    /// Each byte of `indices` is from 0 to 15.
    fn look_up_bytes(self, table: &[u8; 16], indices: Self::Words) -> Self::Words;
    fn low_nibbles(self, a: Self::Words) -> Self::Words;
    fn high_nibbles(self, a: Self::Words) -> Self::Words;
    /// Four bytes as the `x` of a dot product.
    #[inline(always)]
    fn dot_operand(self, word: i32) -> Self::Words {
        self.splat_word(word)
    }
    /// Adds to each word of `accumulators` the exact products of its bytes in `w` with the four of `x`.
    /// Those of `w` are any i8 plus `BYTE_BIAS`; those of `x` are from -127 to 127.
    fn dot_bytes(self, accumulators: Self::Words, w: Self::Words, x: Self::Words) -> Self::Words;
    /// The same where the bytes of `w` are from 0 to 127, without a bias.
    #[inline(always)]
    fn dot_nibbles(self, accumulators: Self::Words, w: Self::Words, x: Self::Words) -> Self::Words {
        self.dot_bytes(accumulators, w, x)
    }
    /// The same for several vectors, where 16 bits hold the sum of a pair of products from each.
    #[inline(always)]
    fn dot_small(
        self,
        mut accumulators: Self::Words,
        w: impl Fn(usize) -> Self::Words,
        x: &[Self::Words],
    ) -> Self::Words {
        for (index, x) in x.iter().enumerate() {
            accumulators = self.dot_nibbles(accumulators, w(index), *x);
        }
        accumulators
    }

    unsafe fn load_words(self, from: *const u8) -> Self::Words;
    /// `LANES` unsigned bytes, a word each.
    unsafe fn load_u8(self, from: *const u8) -> Self::Words;
    /// `LANES` signed bytes.
    unsafe fn load_i8(self, from: *const u8) -> Self::Floats;
    unsafe fn load_f32(self, from: *const u8) -> Self::Floats;
    unsafe fn load_f16(self, from: *const u8) -> Self::Floats;
    unsafe fn load_bf16(self, from: *const u8) -> Self::Floats;
    unsafe fn store_f32<const STREAM: bool>(self, to: *mut u8, a: Self::Floats);
    unsafe fn store_f16<const STREAM: bool>(self, to: *mut u8, a: Self::Floats);
    unsafe fn store_bf16<const STREAM: bool>(self, to: *mut u8, a: Self::Floats);
    /// Stores whole numbers from -127 to 127, a byte each.
    unsafe fn store_i8(self, to: *mut u8, a: Self::Floats);

    /// Starts to bring a line into the second-level cache. Any address is allowed.
    #[inline(always)]
    fn prefetch(self, at: *const u8) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch cannot fault.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(at.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch cannot fault.
        unsafe {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
        }
        let _ = at;
    }

    /// The same into the first-level cache, for a line that is read once and soon.
    #[inline(always)]
    fn prefetch_near(self, at: *const u8) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch cannot fault.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(at.cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        self.prefetch(at);
    }

    /// Makes this thread's `STREAM` stores visible, as it must before anything reads them.
    #[inline(always)]
    fn end_streaming(self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}
