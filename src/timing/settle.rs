//! Decides when a device under steady load has reached the speed that it will keep.

use super::Sample;
use super::statistics::{quantile, same_clock, usual_clock};

/// A cold device must hold its speed for this long. Clock governors step every 25 to 150 ms.
const COLD_HOLD_S: f64 = 0.4;
/// A device that is back at the speed at which it settled before need only hold it this long.
const WARM_HOLD_S: f64 = 0.02;
/// A device that has not settled by now is not going to.
const LONGEST_S: f64 = 4.0;
/// The two halves of the hold may differ in speed by this share.
const STEADY_WITHIN: f64 = 0.04;
/// A device is back at its speed if it is no more than this share slower.
const RESUMED_WITHIN: f64 = 0.1;
/// The share of the hold that must be spent at one clock.
const STEADY_CLOCK_SHARE: f64 = 0.9;

/// The speed at which a device settled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Pace {
    call_s: f64,
    clock_hz: Option<f64>,
}

impl Pace {
    pub(crate) fn clock_hz(&self) -> Option<f64> {
        self.clock_hz
    }
}

/// Samples of one piece of work, repeated. Time is the device's own: the sum of its samples.
#[derive(Debug)]
pub(crate) struct WarmUp {
    earlier: Option<Pace>,
    /// Each sample and the time at which it ended.
    samples: Vec<(f64, Sample)>,
}

impl WarmUp {
    /// `earlier` is where the same work settled before, if it has.
    pub(crate) fn new(earlier: Option<Pace>) -> Self {
        Self { earlier, samples: Vec::new() }
    }

    /// `busy_s` is how long the device has worked since the sample before.
    pub(crate) fn add(&mut self, sample: Sample, busy_s: f64) {
        self.samples.push((self.elapsed_s() + busy_s, sample));
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.elapsed_s() > LONGEST_S
    }

    pub(crate) fn settled(&self) -> Option<Pace> {
        let resumed = |pace: &Pace| {
            self.earlier.is_some_and(|earlier| {
                let clocks = pace.clock_hz.zip(earlier.clock_hz);
                pace.call_s <= earlier.call_s * (1.0 + RESUMED_WITHIN)
                    && clocks.is_none_or(|(now, before)| same_clock(now, before))
            })
        };
        self.held_for(WARM_HOLD_S).filter(resumed).or_else(|| self.held_for(COLD_HOLD_S))
    }

    fn elapsed_s(&self) -> f64 {
        self.samples.last().map_or(0.0, |(end_s, _)| *end_s)
    }

    fn held_for(&self, hold_s: f64) -> Option<Pace> {
        let start_s = Some(self.elapsed_s() - hold_s).filter(|start_s| *start_s >= 0.0)?;
        let held = &self.samples[self.samples.partition_point(|(end_s, _)| *end_s <= start_s)..];
        let clock = usual_clock(held.iter().filter_map(|(_, sample)| sample.clock_hz));
        // The lower quartile, because stalls only ever add time.
        let call_s = |half: &[(f64, Sample)]| {
            quantile(half.iter().map(|(_, sample)| sample.time.get()), 0.25)
        };
        let (first, second) = held.split_at(held.len() / 2);
        let (before_s, call_s) = (call_s(first)?, call_s(second)?);
        let steady = (before_s / call_s - 1.0).abs() <= STEADY_WITHIN
            && clock.is_none_or(|(_, share)| share >= STEADY_CLOCK_SHARE);
        steady.then_some(Pace { call_s, clock_hz: clock.map(|(clock_hz, _)| clock_hz) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Seconds;

    /// Where the device settled, and when.
    fn warm_up(earlier: Option<Pace>, call_s: impl Fn(f64) -> f64) -> (Option<Pace>, f64) {
        let mut warm_up = WarmUp::new(earlier);
        while warm_up.settled().is_none() && !warm_up.is_overdue() {
            let time = Seconds::new(call_s(warm_up.elapsed_s()));
            warm_up.add(
                Sample { time, clock_hz: None, issue_ratio: None, disturbance: None },
                time.get(),
            );
        }
        (warm_up.settled(), warm_up.elapsed_s())
    }

    #[test]
    fn a_slow_start_is_waited_out() {
        let (pace, _) = warm_up(None, |now_s| if now_s < 0.15 { 11.2e-3 } else { 8.8e-3 });
        assert_eq!(pace.unwrap().call_s, 8.8e-3);
    }

    #[test]
    fn a_warm_device_is_not_kept_waiting_but_one_that_cooled_is() {
        let (pace, _) = warm_up(None, |_| 1e-3);
        assert!(warm_up(pace, |_| 1e-3).1 < 0.03);
        assert_eq!(warm_up(pace, |now_s| if now_s < 0.1 { 2e-3 } else { 1e-3 }).0, pace);
    }

    #[test]
    fn a_device_that_keeps_slowing_never_settles() {
        assert_eq!(warm_up(None, |now_s| 1e-4 * now_s.exp()).0, None);
    }
}
