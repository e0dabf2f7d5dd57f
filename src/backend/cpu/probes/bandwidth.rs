//! Loops that only move memory. Their accesses are volatile, so the compiler keeps each as it is.

use super::super::isa::InstructionSet;
use crate::device::Access;

/// Arrays are whole blocks, so that every loop divides them into streams and unrolled steps.
pub(super) const BLOCK_BYTES: usize = 1024;
/// The bytes of one stream in one step of a loop.
const STEP_BYTES: usize = 256;
/// How far ahead a lone stream from DRAM is prefetched.
const LEAD_BYTES: usize = 8192;

/// Makes `passes` passes over `bytes` of each array that it uses. Arrays start on a cache line.
pub(super) type Loop =
    unsafe fn(a: *const u8, b: *const u8, out: *mut u8, bytes: usize, passes: usize);

/// The variants of one access. In a cache the widest vectors win. For DRAM it depends on the
/// processor how many streams do, and whether its own prefetching beats that of software.
pub(super) fn loops(set: InstructionSet, access: Access, dram: bool) -> Vec<Loop> {
    match set {
        InstructionSet::Portable => portable::loops(access, dram),
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512(_) | InstructionSet::Avx512Floats(..) => match dram {
            // On a shared Skylake, those of many pages have at times fallen a fifth under the kernels.
            true if super::super::isa::is_intel() => {
                let plain = avx2::loops(access, dram).pop();
                many_pages::loops(access).into_iter().chain(plain).collect()
            }
            // Zen 4 reads DRAM faster through 256-bit loads.
            true => avx2::loops(access, dram),
            false => avx512::loops(access, dram),
        },
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2(_) => avx2::loops(access, dram),
        #[cfg(target_arch = "aarch64")]
        InstructionSet::Neon(_) | InstructionSet::NeonDot(_) => portable::loops(access, dram),
    }
}

macro_rules! loops_over {
    ($(#[$features:meta])? $vector:ty, $add:expr, $stream:expr) => {
        use super::{Access, Loop, STEP_BYTES, fence, prefetch};

        const WIDTH: usize = size_of::<$vector>();

        pub(super) fn loops(access: Access, dram: bool) -> Vec<Loop> {
            match (access, dram) {
                (Access::Read, false) => vec![read::<1, false>],
                (Access::Read, true) => vec![read::<1, true>, read::<2, false>, read::<4, false>],
                (Access::Copy, false) => vec![write::<false, false>],
                (Access::Copy, true) => vec![write::<false, true>],
                (Access::Triad, false) => vec![write::<true, false>],
                (Access::Triad, true) => vec![write::<true, true>],
            }
        }

        $(#[$features])?
        unsafe fn read<const STREAMS: usize, const PREFETCH: bool>(
            a: *const u8,
            _: *const u8,
            _: *mut u8,
            bytes: usize,
            passes: usize,
        ) {
            let stream_bytes = bytes / STREAMS;
            for _ in 0..passes {
                for step in 0..stream_bytes / STEP_BYTES {
                    for index in 0..STEP_BYTES / WIDTH {
                        for stream in 0..STREAMS {
                            let offset = stream * stream_bytes + step * STEP_BYTES + index * WIDTH;
                            if PREFETCH && (index * WIDTH).is_multiple_of(64) {
                                prefetch(a.wrapping_add(offset + super::LEAD_BYTES));
                            }
                            // SAFETY: the offset is within the array, and aligned.
                            unsafe { a.add(offset).cast::<$vector>().read_volatile() };
                        }
                    }
                }
            }
        }

        /// `BYPASS` stores past the caches, so that no line is read only to be overwritten.
        $(#[$features])?
        unsafe fn write<const TRIAD: bool, const BYPASS: bool>(
            a: *const u8,
            b: *const u8,
            out: *mut u8,
            bytes: usize,
            passes: usize,
        ) {
            for _ in 0..passes {
                for step in 0..bytes / STEP_BYTES {
                    for index in 0..STEP_BYTES / WIDTH {
                        let offset = step * STEP_BYTES + index * WIDTH;
                        // SAFETY: the offset is within each array, and aligned.
                        unsafe {
                            let load = |array: *const u8| {
                                array.add(offset).cast::<$vector>().read_volatile()
                            };
                            let value = if TRIAD { $add(load(a), load(b)) } else { load(a) };
                            let to = out.add(offset).cast::<$vector>();
                            if BYPASS { $stream(to, value) } else { to.write_volatile(value) }
                        }
                    }
                }
            }
            fence();
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    loops_over!(
        #[target_feature(enable = "avx512f")]
        __m512i,
        _mm512_add_epi32,
        _mm512_stream_si512
    );
}

/// For a Xeon, which moves a quarter more through many pages at once than through one.
#[cfg(target_arch = "x86_64")]
mod many_pages {
    use std::arch::x86_64::*;

    use super::{Access, Loop, fence, prefetch};

    const WIDTH: usize = size_of::<__m512i>();
    const PAGE_BYTES: usize = 4096;

    pub(super) fn loops(access: Access) -> Vec<Loop> {
        match access {
            Access::Read => vec![streams::<16, 1>, read_ahead_by_pages::<8>],
            Access::Copy => vec![streams::<8, 2>],
            Access::Triad => vec![streams::<4, 3>],
        }
    }

    #[target_feature(enable = "avx512f")]
    unsafe fn streams<const STREAMS: usize, const ARRAYS: usize>(
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        bytes: usize,
        passes: usize,
    ) {
        let stream_bytes = bytes / STREAMS;
        for _ in 0..passes {
            for line in 0..stream_bytes / WIDTH {
                for stream in 0..STREAMS {
                    let offset = stream * stream_bytes + line * WIDTH;
                    // SAFETY: the offset is within each array, and aligned.
                    unsafe {
                        let mut value = a.add(offset).cast::<__m512i>().read_volatile();
                        if ARRAYS == 3 {
                            let other = b.add(offset).cast::<__m512i>().read_volatile();
                            value = _mm512_add_epi32(value, other);
                        }
                        if ARRAYS > 1 {
                            _mm512_stream_si512(out.add(offset).cast(), value);
                        }
                    }
                }
            }
        }
        fence();
    }

    /// Reads some pages in order, while it prefetches the next as that many streams.
    #[target_feature(enable = "avx512f")]
    unsafe fn read_ahead_by_pages<const PAGES: usize>(
        a: *const u8,
        _: *const u8,
        _: *mut u8,
        bytes: usize,
        passes: usize,
    ) {
        let window = PAGES * PAGE_BYTES;
        for _ in 0..passes {
            for line in 0..bytes / WIDTH {
                let next = (line * WIDTH / window + 1) * window - a.addr() % PAGE_BYTES;
                let within = line % PAGES * PAGE_BYTES + line / PAGES * WIDTH % PAGE_BYTES;
                prefetch(a.wrapping_add((next + within).min(bytes)));
                // SAFETY: the line is within the array, and aligned.
                unsafe { a.add(line * WIDTH).cast::<__m512i>().read_volatile() };
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    loops_over!(
        #[target_feature(enable = "avx2")]
        __m256i,
        _mm256_add_epi32,
        _mm256_stream_si256
    );
}

/// The widest loads that every processor of the architecture has.
mod portable {
    #[cfg(target_arch = "aarch64")]
    use std::arch::aarch64::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;
    #[cfg(target_arch = "x86_64")]
    loops_over!(__m128i, _mm_add_epi32, _mm_stream_si128);
    #[cfg(target_arch = "aarch64")]
    loops_over!(uint32x4_t, vaddq_u32, std::ptr::write_volatile);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    loops_over!(u64, u64::wrapping_add, std::ptr::write_volatile);
}

#[inline(always)]
fn prefetch(at: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(at.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
    let _ = at;
}

#[inline(always)]
fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
