//! Loops that only multiply and add, in registers, on enough chains to hide every latency.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;
use std::hint::black_box;

use super::super::isa::InstructionSet;
use super::super::program::{CpuProgram, Needs, Operands};
use crate::device::Unit;

/// The vector operations in one call: 0.3 to 0.7 ms at one or two a cycle.
const OPERATIONS: u64 = 2_400_000;

pub(super) struct Arithmetic {
    /// The multiply-adds in one vector operation.
    products: u64,
    body: unsafe fn(),
}

impl Arithmetic {
    /// `unit` is f32 multiply-adds, or else int8 dot products.
    pub fn new(set: InstructionSet, unit: Unit) -> Self {
        let (products, body): (u64, unsafe fn()) = match (set, unit == Unit::FmaF32) {
            (InstructionSet::Portable, true) => (4, portable_f32),
            (InstructionSet::Portable, false) => (8, portable_i8),
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx2(_), true) => (8, avx2_f32),
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx2(_) | InstructionSet::Avx512Floats(..), false) => (32, avx2_i8),
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx512(_) | InstructionSet::Avx512Floats(..), true) => {
                (16, avx512_f32)
            }
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx512(_), false) => (64, avx512_i8),
            #[cfg(target_arch = "aarch64")]
            (InstructionSet::Neon(_) | InstructionSet::NeonDot(_), true) => (4, neon_f32),
            #[cfg(target_arch = "aarch64")]
            (InstructionSet::Neon(_), false) => (8, neon_i8),
            #[cfg(target_arch = "aarch64")]
            (InstructionSet::NeonDot(_), false) => (16, neon_dot_i8),
        };
        Self { products, body }
    }

    /// Of one thread's call.
    pub fn flops(&self) -> u64 {
        2 * self.products * OPERATIONS
    }
}

impl CpuProgram for Arithmetic {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    unsafe fn run(&self, _: &Operands, _: usize, _: usize) {
        // SAFETY: the body is of an instruction set that the processor has.
        unsafe { (self.body)() }
    }
}

/// Defines a loop over independent chains. `black_box` hides the values from the compiler, which
/// could otherwise merge chains or lift products out of the loop.
macro_rules! chains {
    ($($(#[$attribute:meta])* $name:ident: $count:literal of $start:expr, $factor:expr,
        |$sum:ident, $a:ident| $step:expr;)*) => {$(
        $(#[$attribute])*
        fn $name() {
            const { assert!(OPERATIONS.is_multiple_of($count)) };
            let $a = black_box($factor);
            let mut accumulators = [$start; $count];
            for sum in &mut accumulators {
                *sum = black_box(*sum);
            }
            for _ in 0..black_box(OPERATIONS / $count) {
                for slot in &mut accumulators {
                    let $sum = *slot;
                    *slot = $step;
                }
            }
            for sum in accumulators {
                black_box(sum);
            }
        }
    )*};
}

// Floats stay clear of subnormals and of infinity. Integers wrap.
chains! {
    portable_f32: 12 of [2f32; 4], [0.5f32; 4],
        |sum, a| from_fn(|i| sum[i] * a[i] + a[i]);
    portable_i8: 12 of [1i16; 8], [3i16; 8],
        |sum, a| from_fn(|i| sum[i].wrapping_mul(a[i]).wrapping_add(a[i]));
}

#[cfg(target_arch = "x86_64")]
chains! {
    #[target_feature(enable = "avx2,fma")]
    avx2_f32: 12 of _mm256_set1_ps(2.0), _mm256_set1_ps(0.5),
        |sum, a| _mm256_fmadd_ps(sum, a, a);
    #[target_feature(enable = "avx2")]
    avx2_i8: 12 of _mm256_set1_epi8(1), _mm256_set1_epi8(3),
        |sum, a| _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_maddubs_epi16(sum, a), a));
    #[target_feature(enable = "avx512f")]
    avx512_f32: 16 of _mm512_set1_ps(2.0), _mm512_set1_ps(0.5),
        |sum, a| _mm512_fmadd_ps(sum, a, a);
    #[target_feature(enable = "avx512f,avx512vnni")]
    avx512_i8: 16 of _mm512_set1_epi8(1), _mm512_set1_epi8(3),
        |sum, a| _mm512_dpbusd_epi32(sum, sum, a);
}

#[cfg(target_arch = "aarch64")]
chains! {
    #[target_feature(enable = "neon")]
    neon_f32: 24 of vdupq_n_f32(2.0), vdupq_n_f32(-0.5),
        |sum, a| vfmaq_f32(sum, a, a);
    #[target_feature(enable = "neon")]
    neon_i8: 24 of vdupq_n_s16(1), vdup_n_s8(3),
        |sum, a| vmlal_s8(sum, vget_low_s8(vreinterpretq_s8_s16(sum)), a);
    #[target_feature(enable = "neon,dotprod")]
    neon_dot_i8: 24 of vdupq_n_s32(1), vdupq_n_s8(3),
        |sum, a| {
        let mut sum = sum;
        // SAFETY: it touches only the registers that it names.
        unsafe {
            std::arch::asm!(
                "sdot {0:v}.4s, {1:v}.16b, {1:v}.16b",
                inout(vreg) sum, in(vreg) a, options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    };
}
