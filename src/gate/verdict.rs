//! The rule that turns a case's samples into a verdict.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::baseline::DRIFT_TOLERANCE;
use crate::timing::{Disturbance, Estimate};
use crate::units::Seconds;

/// A kernel may be this much faster than the best sample of any probe.
const ROOF_MARGIN: f64 = 1.1;

/// What the gate says of one case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Right, predicted, possible, near the roof, and within any budget and baseline.
    Pass,
    /// The output is wrong, or the time is beyond doubt outside what is asserted.
    Fail,
    /// The device was too disturbed to tell.
    Inconclusive,
    /// Nothing is asserted of this case.
    Skipped,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Pass => "pass",
            Verdict::Fail => "fail",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Skipped => "skipped",
        })
    }
}

/// What the rounds say of one case.
#[derive(Debug, Clone)]
pub(super) struct Evidence {
    /// Measured over predicted, in each round where both are clean, if a prediction is asserted.
    pub ratios: Option<Vec<f64>>,
    /// The clean times, in seconds.
    pub times: Vec<f64>,
    /// The bound under the probes' median times.
    pub bound: Option<Seconds>,
    /// The bound under the probes' best times, for the bytes really touched.
    pub least_possible: Option<Seconds>,
    pub floor: Option<f64>,
    pub budget: Option<Seconds>,
    /// The bound of a step's work that has no kernel. It counts against the budget.
    pub unrun: Seconds,
    /// The share of the roof in the baseline.
    pub reviewed_share: Option<f64>,
    /// The core's other hardware thread was busy, which slows a kernel more than its probes.
    pub core_was_shared: bool,
    pub shortest_in_range: Seconds,
    pub disturbance: Option<Disturbance>,
}

/// An assertion that the median does not meet.
struct Miss {
    /// The median's whole interval misses too.
    certain: bool,
    finding: String,
    likely_cause: &'static str,
}

impl Evidence {
    /// The verdict and, unless it is a pass, the reason.
    pub(super) fn judge(&self, tolerance: f64) -> (Verdict, Option<String>) {
        let unsure = |finding: &str| {
            (Verdict::Inconclusive, Some(format!("{finding}; {}", remedy(self.disturbance))))
        };
        let counted = self.ratios.as_ref().unwrap_or(&self.times);
        let Some(time) = Estimate::of(counted).and(Estimate::of(&self.times)) else {
            return unsure(&format!("only {} rounds were clean", counted.len()));
        };
        let ratio = self.ratios.as_deref().and_then(Estimate::of);
        let predicted_s = ratio.map(|ratio| time.median / ratio.median);
        // The roofs count too, or a kernel that does next to nothing would escape as too short.
        let mut spans_s = [time.median]
            .into_iter()
            .chain(predicted_s)
            .chain(self.least_possible.map(Seconds::get));
        let is_short = spans_s.all(|span_s| span_s < self.shortest_in_range.get());
        if is_short && self.within_budget(time).is_none() {
            let shortest = self.shortest_in_range;
            let reason = format!("outside the kernel's range, which begins at {shortest}");
            return (Verdict::Skipped, Some(reason));
        }
        let misses = [
            self.possible(time),
            ratio.and_then(|ratio| predicted(ratio, tolerance)),
            self.near_the_roof(time),
            self.within_budget(time),
            self.undrifted(time),
        ];
        let (certain, doubtful): (Vec<_>, Vec<_>) =
            misses.into_iter().flatten().partition(|miss| miss.certain);
        if !certain.is_empty() {
            let explain = |miss: &Miss| format!("{} ({})", miss.finding, miss.likely_cause);
            (Verdict::Fail, Some(certain.iter().map(explain).collect::<Vec<_>>().join("; ")))
        } else if let Some(miss) = doubtful.first() {
            let doubt = match self.core_was_shared {
                true => "another thread shared its core",
                false => "its samples scatter across that limit",
            };
            unsure(&format!("{}, but {doubt}", miss.finding))
        } else if self.floor.or(self.reviewed_share).is_some() && self.bound.is_none() {
            unsure("the probes of its roof had no clean sample")
        } else {
            (Verdict::Pass, None)
        }
    }

    fn possible(&self, time: Estimate) -> Option<Miss> {
        let least = self.least_possible?.get();
        (time.median * ROOF_MARGIN < least).then(|| Miss {
            certain: time.high * ROOF_MARGIN < least,
            finding: format!("beats the roof by {:.0}%", (least / time.median - 1.0) * 100.0),
            likely_cause: "its data stayed in a cache, or the count, probe or timer is wrong",
        })
    }

    fn within_budget(&self, time: Estimate) -> Option<Miss> {
        let (budget, unrun_s) = (self.budget?, self.unrun.get());
        (time.median + unrun_s > budget.get()).then(|| Miss {
            certain: time.low + unrun_s > budget.get(),
            finding: format!(
                "takes {}, over its budget of {budget}",
                Seconds::new(time.median + unrun_s)
            ),
            likely_cause: "`rooftest model` shows which operators take the time",
        })
    }

    fn undrifted(&self, time: Estimate) -> Option<Miss> {
        let (bound, then) = (self.bound?.get(), self.reviewed_share?);
        let longest_s = bound / then * (1.0 + DRIFT_TOLERANCE);
        (time.median > longest_s).then(|| Miss {
            certain: time.low > longest_s && !self.core_was_shared,
            finding: format!(
                "{:.1}% slower than its baseline, at {:.1}% of the roof where that has {:.1}%",
                (time.median * then / bound - 1.0) * 100.0,
                bound / time.median * 100.0,
                then * 100.0
            ),
            likely_cause: "the kernel has become slower; if that is meant, `rooftest accept` the run",
        })
    }

    fn near_the_roof(&self, time: Estimate) -> Option<Miss> {
        let (bound, floor) = (self.bound?.get(), self.floor?);
        (bound / time.median < floor).then(|| Miss {
            certain: bound / time.low < floor,
            finding: format!(
                "reaches {:.1}% of the roof, under its floor of {:.0}%",
                bound / time.median * 100.0,
                floor * 100.0
            ),
            likely_cause: "the kernel has become slower, or is not tuned for this device",
        })
    }
}

fn predicted(ratio: Estimate, tolerance: f64) -> Option<Miss> {
    let error = ratio.median - 1.0;
    let (side, likely_cause) = if error > 0.0 {
        ("slower", "the kernel has a cliff at this shape, or the model lacks a cost")
    } else {
        ("faster", "the model charges a cost that this shape avoids")
    };
    (error.abs() > tolerance).then(|| Miss {
        certain: ratio.low > 1.0 + tolerance || ratio.high < 1.0 - tolerance,
        finding: format!(
            "{:.1}% {side} than predicted, with {:.1}% allowed",
            error.abs() * 100.0,
            tolerance * 100.0
        ),
        likely_cause,
    })
}

/// What went wrong with the samples, and what a person can do about it.
pub(super) fn remedy(disturbance: Option<Disturbance>) -> &'static str {
    match disturbance {
        None => "close other programs and run it again",
        Some(Disturbance::Preempted) => "threads lost their cores: close other programs",
        Some(Disturbance::Starved) => "the host did not keep the GPU fed: close other programs",
        Some(Disturbance::Contended) => {
            "something else used the GPU or its memory: close other programs"
        }
        Some(Disturbance::OffClock) => {
            "the clock did not hold still: lock it (on a Jetson, `sudo jetson_clocks`)"
        }
        Some(Disturbance::Throttled) => {
            "the device throttled: improve its cooling or power supply, or lower its power mode"
        }
    }
}
