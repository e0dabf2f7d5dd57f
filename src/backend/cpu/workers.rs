//! Pinned threads that run one task together, and spin between tasks while they are being timed.

use std::hint::spin_loop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::thread::{self, JoinHandle};

use super::system::Pinned;
use crate::error::{Error, Result};

pub(crate) type Task<'a> = &'a (dyn Fn(usize) + Sync);

/// On cache lines of its own, so that spinning on it slows no other thread.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Orders {
    /// The number of tasks begun. A null task ends the helpers.
    begun: AtomicU64,
    task: AtomicPtr<()>,
    spinning: AtomicBool,
    panicked: AtomicBool,
}

struct Shared {
    orders: Apart<Orders>,
    /// The number of tasks that each helper has ended.
    ended: Vec<Apart<AtomicU64>>,
}

/// The calling thread is worker 0, and helpers are the rest.
pub(crate) struct Workers {
    shared: Arc<Shared>,
    helpers: Vec<JoinHandle<()>>,
    first_cpu: usize,
}

impl Workers {
    /// One worker for each of `cpus`, of which there is at least one.
    pub fn new(cpus: &[usize]) -> Result<Self> {
        let ended = cpus[1..].iter().map(|_| Apart::default()).collect();
        let shared = Arc::new(Shared { orders: Apart::default(), ended });
        let mut workers = Self { shared, helpers: Vec::new(), first_cpu: cpus[0] };
        for (index, &cpu) in cpus.iter().enumerate().skip(1) {
            let shared = Arc::clone(&workers.shared);
            let helper =
                thread::Builder::new().name(format!("rooftest-{index}")).spawn(move || {
                    let _pinned = Pinned::to(cpu);
                    shared.serve(index);
                });
            let failed = |error| Error::device(format!("cannot start thread {index}: {error}"));
            workers.helpers.push(helper.map_err(failed)?);
        }
        Ok(workers)
    }

    pub fn count(&self) -> usize {
        self.helpers.len() + 1
    }

    /// Pins the calling thread to worker 0's CPU until the guard is dropped.
    pub fn pin_caller(&self) -> Pinned {
        Pinned::to(self.first_cpu)
    }

    /// Waking a parked thread takes tens of microseconds, which would swamp a small kernel.
    pub fn set_spinning(&mut self, spinning: bool) {
        self.shared.orders.0.spinning.store(spinning, Relaxed);
        self.wake();
    }

    /// Calls `task` with each worker's index, on that worker, and returns when all have ended.
    pub fn each(&mut self, task: Task) {
        let orders = &self.shared.orders.0;
        let number = self.begin((&raw const task).cast_mut().cast());
        let spinning = orders.spinning.load(Relaxed);
        if !spinning {
            self.wake();
        }
        // Even after a panic the helpers must end first, since they borrow the task.
        orders.perform(task, 0);
        for ended in &self.shared.ended {
            while ended.0.load(Acquire) != number {
                if spinning { spin_loop() } else { thread::yield_now() }
            }
        }
        assert!(!orders.panicked.load(Relaxed), "a worker panicked");
    }

    fn begin(&self, task: *mut ()) -> u64 {
        let orders = &self.shared.orders.0;
        let number = orders.begun.load(Relaxed) + 1;
        orders.task.store(task, Relaxed);
        orders.begun.store(number, Release);
        number
    }

    fn wake(&self) {
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.begin(std::ptr::null_mut());
        self.wake();
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

impl Orders {
    fn perform(&self, task: Task, index: usize) {
        if catch_unwind(AssertUnwindSafe(|| task(index))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }
}

impl Shared {
    fn serve(&self, index: usize) {
        let orders = &self.orders.0;
        for number in 1.. {
            while orders.begun.load(Acquire) < number {
                if orders.spinning.load(Relaxed) { spin_loop() } else { thread::park() }
            }
            // SAFETY: `each` keeps the task alive until this thread reports that it has ended.
            let task = unsafe { orders.task.load(Relaxed).cast::<Task>().as_ref() };
            let Some(task) = task else { return };
            orders.perform(*task, index);
            self.ended[index - 1].0.store(number, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_worker_runs_every_task_once_parked_or_spinning() {
        let mut workers = Workers::new(&[0, 1, 0]).unwrap();
        let runs = [const { AtomicU64::new(0) }; 3];
        for (round, spinning) in (1..).zip([false, true, true, false, false, true]) {
            workers.set_spinning(spinning);
            workers.each(&|index| _ = runs[index].fetch_add(1, Relaxed));
            assert_eq!(runs.each_ref().map(|runs| runs.load(Relaxed)), [round; 3]);
        }
    }

    #[test]
    #[should_panic(expected = "a worker panicked")]
    fn a_panic_on_a_helper_reaches_the_caller() {
        Workers::new(&[0, 1]).unwrap().each(&|index| assert_eq!(index, 0));
    }
}
