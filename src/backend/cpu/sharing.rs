//! Sees whether another hardware thread is using this core, as another tenant's may on a shared host.

use std::hint::black_box;
use std::time::Instant;

/// The time of a loop that needs the core's whole width, over that of one that waits for its own
/// results. A second thread takes up to half of the width and leaves the waits alone, so it raises
/// this ratio. The core's clock, and any error of the timer, cancel.
pub(crate) fn issue_ratio() -> f64 {
    // The middle one of three, since the first is cold and any may be interrupted.
    let mut ratios = [(); 3].map(|()| seconds_of(no_ops) / seconds_of(dependent_products));
    ratios.sort_by(f64::total_cmp);
    ratios[1]
}

fn seconds_of(body: fn()) -> f64 {
    let start = Instant::now();
    body();
    start.elapsed().as_secs_f64().max(1e-9)
}

/// About a microsecond. The body is so long that its place in the program does not change its speed.
#[inline(never)]
fn no_ops() {
    for _ in 0..black_box(30) {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        // SAFETY: these instructions do nothing.
        unsafe {
            std::arch::asm!(".rept 512", "nop", ".endr", options(nomem, nostack, preserves_flags));
        }
    }
}

#[inline(never)]
fn dependent_products() {
    black_box((0..black_box(750)).fold(black_box(3u64), |x, _| x.wrapping_mul(x).wrapping_add(1)));
}
