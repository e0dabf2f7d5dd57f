//! Marks the samples that were taken in a disturbed moment.
//!
//! No rule looks at the time of the sample that it marks, so none favours a side.

use super::statistics::{quantile, same_clock, usual_clock};
use super::{Disturbance, Sample};

/// A sentinel this much slower than usual was sharing the device.
const SENTINEL_SLOWDOWN: f64 = 1.15;
/// With a smaller share of its samples at one clock, a device has no settled clock.
const SETTLED_CLOCK_SHARE: f64 = 0.5;

/// `rounds` has each round's samples in the order taken, with the index of the job that each is of.
/// `sentinel` is a job that was sampled every so often to see whether the device was shared.
pub(crate) fn screen(rounds: &mut [Vec<(usize, Sample)>], sentinel: Option<usize>) {
    mark_off_clock(rounds);
    if let Some(sentinel) = sentinel {
        mark_contended(rounds, sentinel);
    }
}

fn mark_off_clock(rounds: &mut [Vec<(usize, Sample)>]) {
    let clocks = rounds.iter().flatten().filter_map(|(_, sample)| sample.clock_hz);
    let Some((usual_hz, share)) = usual_clock(clocks) else { return };
    for (_, sample) in rounds.iter_mut().flatten() {
        let off = sample.clock_hz.is_some_and(|clock_hz| !same_clock(clock_hz, usual_hz));
        if off || share < SETTLED_CLOCK_SHARE {
            sample.disturbance.get_or_insert(Disturbance::OffClock);
        }
    }
}

/// Marks everything between a slow sentinel and the sentinels on either side of it.
fn mark_contended(rounds: &mut [Vec<(usize, Sample)>], sentinel: usize) {
    let time_of_sentinel = |(job, sample): &(usize, Sample)| {
        (*job == sentinel && sample.disturbance.is_none()).then_some(sample.time.get())
    };
    let times = rounds.iter().flatten().filter_map(time_of_sentinel);
    let Some(usual_s) = quantile(times, 0.25) else { return };
    for round in rounds {
        for index in 0..round.len() {
            if time_of_sentinel(&round[index]).is_some_and(|s| s > usual_s * SENTINEL_SLOWDOWN) {
                let (before, after) = round.split_at_mut(index);
                let between = |(job, _): &&mut (usize, Sample)| *job != sentinel;
                let earlier = before.iter_mut().rev().take_while(between);
                for (_, sample) in earlier.chain(after[1..].iter_mut().take_while(between)) {
                    sample.disturbance.get_or_insert(Disturbance::Contended);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Seconds;

    /// Screens one round of (job, seconds, clock), and gives the jobs from 1 on that stay clean.
    fn clean_jobs(round: &[(usize, f64, f64)], sentinel: Option<usize>) -> Vec<usize> {
        let sample = |&(job, time_s, clock_hz)| {
            let time = Seconds::new(time_s);
            (job, Sample { time, clock_hz: Some(clock_hz), issue_ratio: None, disturbance: None })
        };
        let mut rounds = [Vec::from_iter(round.iter().map(sample))];
        screen(&mut rounds, sentinel);
        let clean = rounds[0].iter().filter(|(job, one)| *job > 0 && one.disturbance.is_none());
        clean.map(|(job, _)| *job).collect()
    }

    #[test]
    fn only_samples_off_the_usual_clock_are_dropped() {
        let round = [(1, 1.0, 306e6), (2, 9.0, 612e6), (3, 1.0, 612e6), (4, 1.0, 612e6)];
        assert_eq!(clean_jobs(&round, None), [2, 3, 4]);
        assert!(clean_jobs(&[(1, 1.0, 306e6), (2, 1.0, 612e6), (3, 1.0, 918e6)], None).is_empty());
    }

    #[test]
    fn only_samples_beside_a_slow_sentinel_are_dropped() {
        let jobs = [0, 1, 0, 2, 3, 0, 4, 0, 5, 0];
        let mut round = jobs.map(|job| (job, 1.0, 1e9));
        round[5].1 = 1.5;
        assert_eq!(clean_jobs(&round, Some(0)), [1, 5]);
    }
}
