//! A user's kernel on one shape, and how a sample of it is taken.

use std::fmt;
use std::time::{Duration, Instant};

use super::Work;
use crate::backend::cpu::{ThreadWatch, issue_ratio};
use crate::error::{Error, Result};
use crate::timing::{Disturbance, Sample};
use crate::units::{Bytes, Seconds};

/// More would take longer to make than to time. A call this small is under the gate's range.
const MOST_COPIES: u64 = 4096;

/// What a kernel's closure may return: `()`, to be timed by the host; a [`Duration`], which is its
/// own time on the device; or a `Result` of either, whose error ends the test.
pub trait Timing: sealed::Timing {}

impl<T: sealed::Timing> Timing for T {}

mod sealed {
    use super::*;

    pub trait Timing {
        fn reported(self) -> Result<Option<Duration>, String>;
    }

    impl Timing for () {
        fn reported(self) -> Result<Option<Duration>, String> {
            Ok(None)
        }
    }

    impl Timing for Duration {
        fn reported(self) -> Result<Option<Duration>, String> {
            Ok(Some(self))
        }
    }

    impl<T: Timing, E: fmt::Display> Timing for Result<T, E> {
        fn reported(self) -> Result<Option<Duration>, String> {
            self.map_err(|error| error.to_string())?.reported()
        }
    }
}

/// Your kernel on one shape: its [`Work`], and a closure that runs it once.
pub struct Call<'a> {
    pub(super) work: Work,
    is_cold: bool,
    copies: Box<dyn Turns + 'a>,
}

/// Copies of a kernel, each on its own operands.
trait Turns {
    fn make(&mut self, count: u64);

    /// Runs the next copy, and gives the time that it reports.
    fn call(&mut self) -> Result<Option<Duration>, String>;
}

struct Copies<M, K> {
    make: M,
    kernels: Vec<K>,
    next: usize,
}

impl<M: FnMut() -> Option<K>, K: FnMut() -> T, T: Timing> Turns for Copies<M, K> {
    fn make(&mut self, count: u64) {
        self.kernels.extend((0..count).filter_map(|_| (self.make)()));
    }

    fn call(&mut self) -> Result<Option<Duration>, String> {
        self.next = if self.next == self.kernels.len() { 1 } else { self.next + 1 };
        // So that the compiler takes what the closure holds to be read, and keeps its stores.
        sealed::Timing::reported(std::hint::black_box(&mut self.kernels[self.next - 1])())
    }
}

impl<'a> Call<'a> {
    /// For a kernel that is bound by arithmetic, or whose data is several times the caches. On less
    /// data it would beat the memory's roof, and fail; use [`Call::cold`].
    pub fn new<T: Timing>(work: impl Into<Work>, kernel: impl FnMut() -> T + 'a) -> Self {
        let mut only = Some(kernel);
        let copies = Copies { make: move || only.take(), kernels: Vec::new(), next: 0 };
        Self { work: work.into(), is_cold: false, copies: Box::new(copies) }
    }

    /// `make` allocates the operands and returns the closure that runs on them. It is called until
    /// the copies outgrow the caches, and they take turns, so that no call finds its data there.
    pub fn cold<T: Timing, K: FnMut() -> T + 'a>(
        work: impl Into<Work>,
        mut make: impl FnMut() -> K + 'a,
    ) -> Self {
        let copies = Copies { make: move || Some(make()), kernels: Vec::new(), next: 0 };
        Self { work: work.into(), is_cold: true, copies: Box::new(copies) }
    }

    /// What [`Call::prepare`] will allocate.
    pub(super) fn fresh_bytes(&self, cold: Bytes) -> u64 {
        u64::from(self.is_cold) * self.copy_count(cold).saturating_mul(self.work.footprint().get())
    }

    fn copy_count(&self, cold: Bytes) -> u64 {
        let count = cold.get().div_ceil(self.work.footprint().get().max(1));
        if self.is_cold { count.clamp(1, MOST_COPIES) } else { 1 }
    }

    /// Makes one of `parts` parts of the copies, the last of which runs them all, so that their pages
    /// exist before any is timed.
    pub(super) fn prepare(&mut self, cold: Bytes, part: u64, parts: u64) -> Result<()> {
        let count = self.copy_count(cold);
        self.copies.make(count * (part + 1) / parts - count * part / parts);
        if part + 1 == parts { self.sample(count as u32).map(drop) } else { Ok(()) }
    }

    pub(super) fn sample(&mut self, calls: u32) -> Result<Sample> {
        let (mut reported_s, issue_before) = (None, issue_ratio());
        let (watch, start) = (ThreadWatch::start(), Instant::now());
        for _ in 0..calls {
            let time = self.copies.call();
            let time = time.map_err(|error| Error::device(error).context(&self.work.label))?;
            if let Some(time) = time {
                *reported_s.get_or_insert(0.0) += time.as_secs_f64();
            }
        }
        let total_s = reported_s.unwrap_or(start.elapsed().as_secs_f64());
        let is_preempted = reported_s.is_none() && watch.was_preempted();
        Ok(Sample {
            time: Seconds::new(total_s / f64::from(calls)),
            clock_hz: None,
            issue_ratio: reported_s.is_none().then(|| (issue_before + issue_ratio()) / 2.0),
            disturbance: is_preempted.then_some(Disturbance::Preempted),
        })
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("work", &self.work).finish_non_exhaustive()
    }
}
