//! What the operating system is asked for: affinity, thread CPU time and huge pages.
//!
//! Off Linux, threads are not pinned and pages are the system's own.

use std::time::Duration;

/// Keeps the calling thread on one CPU, and gives it back its others when dropped.
pub(crate) struct Pinned {
    before: Option<Vec<usize>>,
}

impl Pinned {
    /// A refusal is no error: the thread may then migrate, and its samples spread wider.
    pub fn to(cpu: usize) -> Self {
        let before = allowed_cpus();
        allow_cpus(&[cpu]);
        Self { before }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.before.as_deref().map(allow_cpus);
    }
}

/// The CPUs that the calling thread may run on.
#[cfg(target_os = "linux")]
pub(crate) fn allowed_cpus() -> Option<Vec<usize>> {
    // SAFETY: all zeros is an empty set, and its true size is passed with it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let known = libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0;
        let cpus = (0..8 * size_of_val(&set)).filter(|cpu| libc::CPU_ISSET(*cpu, &set));
        known.then(|| cpus.collect())
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn allow_cpus(cpus: &[usize]) {
    // SAFETY: all zeros is an empty set, and its true size is passed with it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let in_range = |cpu: &&usize| **cpu < 8 * size_of::<libc::cpu_set_t>();
        cpus.iter().filter(in_range).for_each(|cpu| libc::CPU_SET(*cpu, &mut set));
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

/// Asks for huge pages, so that streaming through a pool is not bound by the TLB.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    // SAFETY: this advice changes no contents, and a range that is not whole pages is refused.
    unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
}

/// How long the calling thread has had a CPU.
#[cfg(unix)]
pub(crate) fn thread_cpu_time() -> Option<Duration> {
    // SAFETY: all zeros is a valid time, and the call only writes to it.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        let known = libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) == 0;
        known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

/// How often the calling thread has given up its CPU by itself.
#[cfg(target_os = "linux")]
pub(crate) fn thread_waits() -> Option<u64> {
    // SAFETY: all zeros is a valid record, and the call only writes to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_THREAD, &mut usage) == 0).then_some(usage.ru_nvcsw as u64)
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_waits() -> Option<u64> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allowed_cpus() -> Option<Vec<usize>> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allow_cpus(_: &[usize]) {}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: *mut u8, _: usize) {}

#[cfg(not(unix))]
pub(crate) fn thread_cpu_time() -> Option<Duration> {
    None
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_thread_gets_its_cpus_back() {
        let before = allowed_cpus().unwrap();
        let pinned = Pinned::to(before[0]);
        assert_eq!(allowed_cpus().unwrap(), before[..1]);
        drop(pinned);
        assert_eq!(allowed_cpus().unwrap(), before);
    }
}
