//! The peers' threads. They and our workers must never spin on the same cores at once.

use std::ffi::{c_int, c_uint, c_void};

use super::library::functions;
use super::system::allow_cpus;
use super::workers::Task;

/// `omp_pause_soft`.
const SOFT_PAUSE: c_int = 1;

functions! { OpenMp in "libgomp.so.1" {
    fn GOMP_parallel(unsafe extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);
    fn omp_get_num_procs() -> c_int;
    fn omp_get_thread_num() -> c_int;
    fn omp_set_num_threads(c_int);
    fn omp_pause_resource_all(c_int) -> c_int;
}}

impl OpenMp {
    /// The libraries plan their work for this team from now on.
    pub(crate) fn team(&'static self, cpus: &[usize]) -> OpenMpTeam {
        // SAFETY: neither has a precondition. The first makes the runtime start up.
        unsafe {
            (self.omp_get_num_procs)();
            (self.omp_set_num_threads)(cpus.len() as c_int);
        }
        OpenMpTeam { openmp: self, cpus: cpus.to_vec() }
    }
}

/// The calling thread, and one of OpenMP's for each further CPU.
#[derive(Clone)]
pub(crate) struct OpenMpTeam {
    openmp: &'static OpenMp,
    cpus: Vec<usize>,
}

impl OpenMpTeam {
    pub fn count(&self) -> usize {
        self.cpus.len()
    }

    /// Calls `task` with each thread's index, on that thread.
    pub fn each(&self, task: Task) {
        unsafe extern "C" fn perform(data: *mut c_void) {
            // SAFETY: `each` passes this pair, which outlives the parallel region.
            unsafe {
                let (openmp, task) = *data.cast::<(&OpenMp, Task)>();
                task((openmp.omp_get_thread_num)() as usize);
            }
        }
        let mut data = (self.openmp, task);
        // SAFETY: it returns when every thread has ended `perform`.
        unsafe {
            (self.openmp.GOMP_parallel)(perform, (&raw mut data).cast(), self.count() as c_uint, 0);
        }
    }

    /// Runs `body` with the threads awake and pinned, and then puts them to sleep.
    pub fn while_awake<R>(&self, body: impl FnOnce() -> R) -> R {
        self.each(&|thread| {
            if thread > 0 {
                allow_cpus(&self.cpus[thread..=thread]);
            }
        });
        let result = body();
        // SAFETY: no parallel region is running.
        unsafe { (self.openmp.omp_pause_resource_all)(SOFT_PAUSE) };
        result
    }
}
