//! The float formats of data in memory, and walks over runs of them. Arithmetic is always f32.

use crate::backend::cpu::isa::{Isa, LINE_BYTES};

/// Adding this to an f32 of magnitude under 2^22 rounds it to a whole number, ties to even, and
/// leaves that number in the lowest bits.
pub(crate) const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// Its loads and stores have the contract of those of [`Isa`].
pub(crate) trait Element: Sync + 'static {
    const BYTES: usize;

    unsafe fn load<I: Isa>(isa: I, from: *const u8) -> I::Floats;

    unsafe fn store<I: Isa, const STREAM: bool>(isa: I, to: *mut u8, values: I::Floats);

    /// Reads one element into every lane.
    #[inline(always)]
    unsafe fn splat<I: Isa>(isa: I, from: *const u8) -> I::Floats {
        // SAFETY: a line holds any vector, and the caller vouches for one element at `from`.
        unsafe {
            match Self::BYTES {
                4 => isa.splat(from.cast::<f32>().read()),
                _ => Self::load(isa, [from.cast::<u16>().read(); LINE_BYTES / 4].as_ptr().cast()),
            }
        }
    }

    /// Stores the first `count` values, and touches nothing after them.
    #[inline(always)]
    unsafe fn store_first<I: Isa>(isa: I, to: *mut u8, count: usize, values: I::Floats) {
        // SAFETY: a line holds any vector, and the caller vouches for `count` elements at `to`.
        unsafe {
            if count >= I::LANES {
                return Self::store::<I, false>(isa, to, values);
            }
            let mut line = [0; LINE_BYTES];
            Self::store::<I, false>(isa, line.as_mut_ptr(), values);
            to.copy_from_nonoverlapping(line.as_ptr(), count * Self::BYTES);
        }
    }
}

macro_rules! elements {
    ($($name:ident $bytes:literal $load:ident $store:ident;)*) => {$(
        pub(crate) struct $name;

        impl Element for $name {
            const BYTES: usize = $bytes;

            #[inline(always)]
            unsafe fn load<I: Isa>(isa: I, from: *const u8) -> I::Floats {
                // SAFETY: the caller's contract is the same.
                unsafe { isa.$load(from) }
            }

            #[inline(always)]
            unsafe fn store<I: Isa, const STREAM: bool>(isa: I, to: *mut u8, values: I::Floats) {
                // SAFETY: the caller's contract is the same.
                unsafe { isa.$store::<STREAM>(to, values) }
            }
        }
    )*};
}

elements! {
    F32 4 load_f32 store_f32;
    F16 2 load_f16 store_f16;
    Bf16 2 load_bf16 store_bf16;
}

/// Folds `len` elements, at least one, into four independent accumulators, which `merge` then joins.
/// `step` takes a sum, a vector and the index of its first element. Lanes past the end are `filler`.
///
/// # Safety
/// `from` covers the elements and a vector more.
#[inline(always)]
pub(crate) unsafe fn fold<I: Isa, E: Element, S: Copy>(
    isa: I,
    (from, len): (*const u8, usize),
    filler: I::Floats,
    start: S,
    step: impl Fn(S, I::Floats, usize) -> S,
    merge: impl Fn(S, S) -> S,
) -> S {
    let last = (len - 1) / I::LANES * I::LANES;
    // SAFETY: every vector starts within the elements.
    unsafe {
        let tail = isa.first(len - last, E::load(isa, from.add(last * E::BYTES)), filler);
        let mut accumulators = [start; 4];
        let mut index = 0;
        while index + 4 * I::LANES <= last {
            for sum in &mut accumulators {
                *sum = step(*sum, E::load(isa, from.add(index * E::BYTES)), index);
                index += I::LANES;
            }
        }
        for sum in &mut accumulators[..3] {
            if index < last {
                *sum = step(*sum, E::load(isa, from.add(index * E::BYTES)), index);
                index += I::LANES;
            }
        }
        merge(
            merge(accumulators[0], accumulators[1]),
            merge(accumulators[2], step(accumulators[3], tail, last)),
        )
    }
}

/// `Some` of `$body`, in which `$element` is the [`Element`] of a format that has one.
macro_rules! with_element {
    ($format:expr, $element:ident => $body:expr) => {
        with_element!($format, $element, $body, F32 F16 Bf16)
    };
    ($format:expr, $element:ident, $body:expr, $($name:ident)*) => {
        match $format {
            $(crate::format::Format::$name => {
                type $element = crate::kernel::cpu::element::$name;
                Some($body)
            })*
            _ => None,
        }
    };
}

pub(crate) use with_element;
