//! Times calls on the wall clock, and notices when any thread lost its core meanwhile.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::openmp::OpenMpTeam;
use super::sharing::issue_ratio;
use super::system::{thread_cpu_time, thread_waits};
use super::workers::Workers;
use crate::timing::{Disturbance, Sample};
use crate::units::Seconds;

/// Workers spin while they wait, so an undisturbed one has its CPU for all of a sample.
const LEAST_CPU_SHARE: f64 = 0.95;

/// One thread's two clocks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    wall: Instant,
    cpu: Option<Duration>,
}

impl Reading {
    /// Of the calling thread.
    pub(crate) fn now() -> Self {
        // Reading the CPU time makes the scheduler look at the thread, and may end its turn. The
        // wall clock comes second, so that such a wait before the sample is not held against it.
        let cpu = thread_cpu_time();
        Self { wall: Instant::now(), cpu }
    }

    pub(crate) fn was_preempted_since(self, start: Self) -> bool {
        let Some((from, to)) = start.cpu.zip(self.cpu) else { return false };
        to.saturating_sub(from) < (self.wall - start.wall).mul_f64(LEAST_CPU_SHARE)
    }
}

/// Watches the calling thread while it runs code that may wait, for a device or for other threads.
pub(crate) struct ThreadWatch {
    waits: Option<u64>,
    start: Reading,
}

impl ThreadWatch {
    pub(crate) fn start() -> Self {
        Self { waits: thread_waits(), start: Reading::now() }
    }

    /// If the thread gave up its core by itself, its CPU time says nothing.
    pub(crate) fn was_preempted(&self) -> bool {
        Reading::now().was_preempted_since(self.start)
            && self.waits.is_some()
            && self.waits == thread_waits()
    }
}

/// Looks at the cores between the kernels of a long step, in which a neighbour may come and go.
pub(crate) struct Glances {
    last: Instant,
    /// It is left out of the sample.
    spent: Duration,
    ratios: Vec<f64>,
}

impl Glances {
    const SPACING: Duration = Duration::from_millis(2);

    pub(crate) fn take_if_due(&mut self, workers: &mut Workers) {
        let now = Instant::now();
        if now - self.last >= Self::SPACING {
            self.ratios.push(highest_ratio(&read_each(workers, None)));
            self.last = Instant::now();
            self.spent += self.last - now;
        }
    }
}

/// A call ends when its slowest thread does.
fn highest_ratio(readings: &[(Reading, f64)]) -> f64 {
    readings.iter().map(|(_, ratio)| *ratio).fold(0.0, f64::max)
}

/// One sample of `calls` calls of `call`, which runs on the workers unless it has a team.
pub(crate) fn sample(
    workers: &mut Workers,
    team: Option<&OpenMpTeam>,
    calls: u32,
    mut call: impl FnMut(&mut Workers, &mut Glances),
) -> Sample {
    let starts = read_each(workers, team);
    let start = Instant::now();
    let mut glances = Glances { last: start, spent: Duration::ZERO, ratios: Vec::new() };
    (0..calls).for_each(|_| call(workers, &mut glances));
    let elapsed = start.elapsed() - glances.spent;
    let ends = read_each(workers, team);
    let threads = || ends.iter().zip(&starts);
    let preempted = threads().any(|((end, _), (start, _))| end.was_preempted_since(*start));
    let ratios = [glances.ratios, vec![highest_ratio(&starts), highest_ratio(&ends)]].concat();
    Sample {
        time: Seconds::new(elapsed.as_secs_f64() / f64::from(calls.max(1))),
        clock_hz: None,
        issue_ratio: Some(ratios.iter().sum::<f64>() / ratios.len() as f64),
        disturbance: preempted.then_some(Disturbance::Preempted),
    }
}

/// Each thread's clocks and its [`issue_ratio`].
fn read_each(workers: &mut Workers, team: Option<&OpenMpTeam>) -> Vec<(Reading, f64)> {
    let slots: Vec<Mutex<Option<(Reading, f64)>>> =
        (0..workers.count()).map(|_| Mutex::default()).collect();
    let read = |thread: usize| {
        let reading = (Reading::now(), issue_ratio());
        if let Ok(mut slot) = slots[thread].lock() {
            *slot = Some(reading);
        }
    };
    match team {
        Some(team) => team.each(&read),
        None => workers.each(&read),
    }
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[test]
    fn a_thread_that_waits_by_itself_was_not_preempted() {
        let watch = ThreadWatch::start();
        std::thread::sleep(Duration::from_millis(2));
        assert!(!watch.was_preempted());
    }

    #[rstest]
    #[case(Some(1000), false)]
    #[case(Some(960), false)]
    #[case(Some(940), true)]
    #[case(None, false)]
    fn under_95_percent_of_the_wall_time_is_preemption(
        #[case] cpu_us: Option<u64>,
        #[case] preempted: bool,
    ) {
        let start = Reading { wall: Instant::now(), cpu: Some(Duration::ZERO) };
        let wall = start.wall + Duration::from_millis(1);
        let end = Reading { wall, cpu: cpu_us.map(Duration::from_micros) };
        assert_eq!(end.was_preempted_since(start), preempted);
    }
}
