//! The scales that blocks of weights carry, in the width in which they are stored.

use crate::backend::cpu::isa::Isa;

pub(super) trait BlockScale: 'static {
    const BYTES: usize;
    const BLOCK_ELEMENTS: usize;
    /// What a loaded 1 stands for. Only the outputs are multiplied by it.
    const UNIT: f32 = 1.0;

    /// # Safety
    /// `from` covers a scale for each lane.
    unsafe fn load<I: Isa>(isa: I, from: *const u8) -> I::Floats;
}

macro_rules! scales {
    ($($(#[$doc:meta])* $name:ident: $bytes:literal for $elements:literal, $(unit $unit:literal,)?
        |$isa:ident, $from:pat_param| $load:expr;)*) => {$(
        $(#[$doc])*
        pub(super) struct $name;

        impl BlockScale for $name {
            const BYTES: usize = $bytes;
            const BLOCK_ELEMENTS: usize = $elements;
            $(const UNIT: f32 = $unit;)?

            #[inline(always)]
            #[allow(unused_unsafe, reason = "`Unscaled` loads nothing")]
            unsafe fn load<I: Isa>($isa: I, $from: *const u8) -> I::Floats {
                // SAFETY: the caller vouches for the pointer.
                unsafe { $load }
            }
        }
    )*};
}

scales! {
    /// Of a format without blocks.
    Unscaled: 0 for 0, |isa, _| isa.splat(1.0);
    F16Scale: 2 for 32, |isa, from| isa.load_f16(from);
    F32Scale: 4 for 64, |isa, from| isa.load_f32(from);
    /// The least, 2^-127, is read as 0. No output in f16 can tell.
    E8m0Scale: 1 for 32, |isa, from| isa.bits_as_floats(isa.shift_left(isa.load_u8(from), 23));
    /// Never negative.
    E4m3Scale: 1 for 16, unit -256.0, |isa, from| negated_e4m3(isa, isa.load_u8(from));
}

/// The values over -256, by way of normal numbers alone: subnormal ones stall some processors.
#[inline(always)]
fn negated_e4m3<I: Isa>(isa: I, codes: I::Words) -> I::Floats {
    const LEAST_NORMAL: f32 = 1.0 / 16384.0;
    let exponent = isa.splat_word((-LEAST_NORMAL / 2.0).to_bits() as i32);
    let normal = isa.bits_as_floats(isa.or(isa.shift_left(codes, 20), exponent));
    // This is nearer to zero exactly where the code is subnormal.
    let subnormal = isa.mul_add(normal, isa.splat(2.0), isa.splat(LEAST_NORMAL));
    isa.max(normal, subnormal)
}
