//! A user's kernel on one shape, and how a sample of it is taken.

use std::fmt;
use std::time::{Duration, Instant};

use super::Work;
use crate::backend::cpu::ThreadWatch;
use crate::error::{Error, Result};
use crate::timing::{Disturbance, Sample};
use crate::units::{Bytes, Seconds};

/// More would take longer to make than to time. A call this small is under the gate's range.
const MOST_COPIES: u64 = 4096;

type Closure<'a> = Box<dyn FnMut() -> Result<Option<Duration>, String> + 'a>;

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
    copies: Vec<Closure<'a>>,
    make: Option<Box<dyn FnMut() -> Closure<'a> + 'a>>,
    next: usize,
}

impl<'a> Call<'a> {
    /// For a kernel that is bound by arithmetic, or whose data is several times the caches. On less
    /// data it would beat the memory's roof, and fail; use [`Call::cold`].
    pub fn new<T: Timing>(work: impl Into<Work>, kernel: impl FnMut() -> T + 'a) -> Self {
        Self { work: work.into(), copies: vec![boxed(kernel)], make: None, next: 0 }
    }

    /// `make` allocates the operands and returns the closure that runs on them. It is called until
    /// the copies outgrow the caches, and they take turns, so that no call finds its data there.
    pub fn cold<T: Timing, K: FnMut() -> T + 'a>(
        work: impl Into<Work>,
        mut make: impl FnMut() -> K + 'a,
    ) -> Self {
        let make = Box::new(move || boxed(make()));
        Self { work: work.into(), copies: Vec::new(), make: Some(make), next: 0 }
    }

    /// Those that [`Call::prepare`] will make.
    pub(super) fn copies_for(&self, cold: Bytes) -> u64 {
        let count = cold.get().div_ceil(self.work.footprint().get().max(1));
        if self.make.is_some() { count.clamp(1, MOST_COPIES) } else { 0 }
    }

    /// Makes the copies and runs each, so that their pages exist before any is timed.
    pub(super) fn prepare(&mut self, cold: Bytes) -> Result<()> {
        let count = self.copies_for(cold);
        if let Some(make) = &mut self.make {
            self.copies = (0..count).map(|_| make()).collect();
        }
        self.sample(self.copies.len() as u32).map(drop)
    }

    pub(super) fn sample(&mut self, calls: u32) -> Result<Sample> {
        let mut reported_s = None;
        let (watch, start) = (ThreadWatch::start(), Instant::now());
        for _ in 0..calls {
            let time = (self.copies[self.next])();
            let time = time.map_err(|error| Error::device(error).context(&self.work.label))?;
            if let Some(time) = time {
                *reported_s.get_or_insert(0.0) += time.as_secs_f64();
            }
            self.next = if self.next + 1 == self.copies.len() { 0 } else { self.next + 1 };
        }
        let total_s = reported_s.unwrap_or(start.elapsed().as_secs_f64());
        let is_preempted = reported_s.is_none() && watch.was_preempted();
        Ok(Sample {
            time: Seconds::new(total_s / f64::from(calls)),
            clock_hz: None,
            disturbance: is_preempted.then_some(Disturbance::Preempted),
        })
    }
}

fn boxed<'a, T: Timing>(mut kernel: impl FnMut() -> T + 'a) -> Closure<'a> {
    Box::new(move || {
        // So that the compiler takes what the closure holds to be read, and keeps its stores.
        sealed::Timing::reported(std::hint::black_box(&mut kernel)())
    })
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("work", &self.work).finish_non_exhaustive()
    }
}
