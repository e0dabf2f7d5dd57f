//! The rule that turns a case's samples into a verdict.

use super::baseline::Figure;
use super::run::Rules;
use super::standing::Standing;
use super::{Answer, Case, CaseResult, Questions, Verdict};
use crate::network::MOST_SHARE_STOOD_IN;
use crate::timing::{Disturbance, Estimate, median};
use crate::units::Seconds;

/// A kernel may be this much faster than the best sample of any probe.
const ROOF_MARGIN: f64 = 1.1;
/// A known miss may grow by this share of the tolerance, since its error has noise too.
const KNOWN_MISS_MARGIN: f64 = 1.0 / 3.0;
/// The median of fewer is no figure for a baseline.
const FEWEST_UNSHARED: usize = 3;

/// One sample's share of the roof.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    pub of_roof: f64,
    /// No other hardware thread used its core, and a runtime's cores were as near as in the baseline.
    pub is_unshared: bool,
    /// A runtime's cores were much further apart than that.
    pub was_far_apart: bool,
    /// For a runtime on cores that were only partly shared: the most that it would have had alone.
    pub at_most_alone: Option<f64>,
}

/// What the rounds say of one case.
#[derive(Debug, Clone)]
pub(super) struct Evidence {
    /// Measured over predicted, in each round where both are clean, if a prediction is asserted.
    pub ratios: Option<Vec<f64>>,
    /// Of the clean samples.
    pub times_s: Vec<f64>,
    pub shares: Vec<Share>,
    /// The bound under the probes' median times.
    pub bound: Option<Seconds>,
    /// The bound under the probes' best times, for the bytes really touched.
    pub least_possible: Option<Seconds>,
    pub floor: Option<f64>,
    /// Its percentage of the roof in the baseline, and its error there if that is a known miss.
    pub reviewed: Option<Figure>,
    pub known_miss: Option<f64>,
    pub budget: Option<Seconds>,
    /// The bound of a step's work that was not run. It counts against the budget.
    pub unrun: Seconds,
    /// That of the work for which another kernel stood in.
    pub stood_in: Seconds,
    pub shortest_in_range: Seconds,
    pub disturbance: Option<Disturbance>,
    pub limiting_term: Option<String>,
    pub calibration_error: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Assertion {
    Possible,
    Predicted,
    NearTheRoof,
    WithinBudget,
    Undrifted,
}

/// One assertion, checked.
struct Check {
    assertion: Assertion,
    standing: Standing,
    /// What it says unless it passes.
    finding: String,
    likely_cause: &'static str,
}

/// A case's verdict at one look.
#[derive(Debug, Clone)]
pub(super) struct Ruling {
    pub verdict: Verdict,
    reason: Option<String>,
    /// The assertions that did not pass, and those that more samples could still turn.
    pub unmet: Vec<Assertion>,
    pub undecided: Vec<Assertion>,
    /// No number of samples would make it pass.
    pub is_hopeless: bool,
    median_misses: bool,
    questions: Questions,
}

impl Ruling {
    fn plain(verdict: Verdict, reason: String) -> Self {
        let (unmet, undecided, questions) = Default::default();
        Self {
            verdict,
            reason: Some(reason),
            unmet,
            undecided,
            is_hopeless: false,
            median_misses: false,
            questions,
        }
    }
}

impl Evidence {
    pub(super) fn rule(&self, rules: Rules) -> Ruling {
        let counted = self.ratios.as_ref().unwrap_or(&self.times_s);
        let Some(time) = Estimate::of(counted).and(Estimate::of(&self.times_s)) else {
            let rounds = if counted.len() == 1 { "round was" } else { "rounds were" };
            let lack = if counted.len() < self.times_s.len() { " and calibrated" } else { "" };
            let (count, remedy) = (counted.len(), remedy(self.disturbance));
            let reason = format!("only {count} {rounds} clean{lack}; {remedy}");
            let open = |is_asked| if is_asked { Answer::Undecided } else { Answer::NotAsked };
            let (prediction, drift) = (open(self.ratios.is_some()), open(self.reviewed.is_some()));
            return Ruling {
                unmet: vec![Assertion::Predicted],
                undecided: vec![Assertion::Predicted],
                questions: Questions { prediction, drift, ..Questions::default() },
                ..Ruling::plain(Verdict::Inconclusive, reason)
            };
        };
        let budget = self.within_budget(time.median);
        let holds = |check: &Check| check.standing.verdict == Verdict::Pass;
        if self.is_too_short(time.median) && budget.as_ref().is_none_or(holds) {
            let reason =
                format!("outside the kernel's range, which begins at {}", self.shortest_in_range);
            return Ruling::plain(Verdict::Skipped, reason);
        }
        let checks = [
            self.possible(time.median),
            self.predicted(rules),
            self.near_the_roof(),
            budget,
            self.undrifted(),
        ];
        self.ruling_of(&Vec::from_iter(checks.into_iter().flatten()), rules)
    }

    fn ruling_of(&self, checks: &[Check], rules: Rules) -> Ruling {
        let with = |verdict| checks.iter().filter(move |check| check.standing.verdict == verdict);
        let failures = Vec::from_iter(
            with(Verdict::Fail).map(|one| format!("{} ({})", one.finding, one.likely_cause)),
        );
        let known_miss = self.error().filter(|error| error.abs() > rules.tolerance);
        let known_miss = known_miss.map(|error| miss_of_prediction(error, rules.tolerance));
        let (mut is_hopeless, mut questions) = (false, Questions::default());
        let (verdict, reason) = if !failures.is_empty() {
            (Verdict::Fail, Some(failures.join("; ")))
        } else if let Some(check) = with(Verdict::Inconclusive).next() {
            let doubt = match check.standing.median {
                Some(_) => "its samples scatter across that limit",
                None if self.shares.is_empty() => "the probes of its roof had no clean sample",
                None if self.was_mostly_far_apart() => {
                    "the host had moved its threads' cores apart"
                }
                None => "another thread shared its core",
            };
            (
                Verdict::Inconclusive,
                Some(format!("{}, but {doubt}; {}", check.finding, remedy(self.disturbance))),
            )
        } else if let Some(reason) = self.too_much_unrun() {
            is_hopeless = true;
            (Verdict::Inconclusive, Some(reason))
        } else if let Some(miss) = known_miss.as_ref().filter(|_| rules.strict) {
            (is_hopeless, questions.prediction) = (true, Answer::Failed);
            (
                Verdict::Fail,
                Some(format!("{miss} (a known miss, which a strict run does not allow)")),
            )
        } else {
            known_miss.map_or((Verdict::Pass, None), |miss| {
                (Verdict::KnownMiss, Some(format!("{miss}, as the baseline records")))
            })
        };
        for Check { assertion, standing, .. } in checks {
            let answer = Answer::of(standing.verdict);
            // Only a prediction or a baseline asks its question. A bound or a floor can still answer it with a no.
            match assertion {
                Assertion::Possible | Assertion::NearTheRoof if answer == Answer::Passed => {}
                Assertion::Possible | Assertion::Predicted => {
                    questions.prediction = questions.prediction.max(answer)
                }
                Assertion::NearTheRoof | Assertion::Undrifted => {
                    questions.drift = questions.drift.max(answer)
                }
                Assertion::WithinBudget => {}
            }
        }
        let assertions = |is_so: fn(&Standing) -> bool| {
            checks.iter().filter(|one| is_so(&one.standing)).map(|one| one.assertion).collect()
        };
        Ruling {
            verdict,
            reason,
            unmet: assertions(|standing| standing.verdict != Verdict::Pass),
            undecided: assertions(|standing| !standing.is_decided),
            is_hopeless,
            median_misses: with(Verdict::Inconclusive).next().is_some(),
            questions,
        }
    }

    fn was_mostly_far_apart(&self) -> bool {
        2 * self.shares.iter().filter(|one| one.was_far_apart).count() > self.shares.len()
    }

    fn error(&self) -> Option<f64> {
        median(self.ratios.iter().flatten().copied()).map(|ratio| ratio - 1.0)
    }

    /// The roofs count too, or a kernel that does next to nothing would escape as too short.
    fn is_too_short(&self, time_s: f64) -> bool {
        let predicted_s = self.error().map(|error| time_s / (1.0 + error));
        let spans_s = [Some(time_s), predicted_s, self.least_possible.map(Seconds::get)];
        spans_s.into_iter().flatten().all(|span_s| span_s < self.shortest_in_range.get())
    }

    fn possible(&self, time_s: f64) -> Option<Check> {
        let least_s = self.least_possible?.get();
        Some(Check {
            assertion: Assertion::Possible,
            standing: Standing::of(&self.times_s, least_s / ROOF_MARGIN, f64::INFINITY),
            finding: format!("beats the roof by {:.0}%", (least_s / time_s - 1.0) * 100.0),
            likely_cause: "its data stayed in a cache, or the count, probe or timer is wrong",
        })
    }

    fn predicted(&self, Rules { tolerance, .. }: Rules) -> Option<Check> {
        let (error, margin) = (self.error()?, KNOWN_MISS_MARGIN * tolerance);
        let known = self.known_miss.unwrap_or(0.0);
        let (least, most) = ((known - margin).min(-tolerance), (known + margin).max(tolerance));
        let recorded =
            self.known_miss.map(|known| format!(", and a known miss of {:+.1}%", known * 100.0));
        Some(Check {
            assertion: Assertion::Predicted,
            standing: Standing::of(self.ratios.as_ref()?, 1.0 + least, 1.0 + most),
            finding: miss_of_prediction(error, tolerance) + &recorded.unwrap_or_default(),
            likely_cause: match error > 0.0 {
                true => "the kernel has a cliff at this shape, or the model lacks a cost",
                false => "the model charges a cost that this shape avoids",
            },
        })
    }

    fn within_budget(&self, time_s: f64) -> Option<Check> {
        let (budget, unrun_s) = (self.budget?, self.unrun.get());
        Some(Check {
            assertion: Assertion::WithinBudget,
            standing: Standing::of(&self.times_s, f64::NEG_INFINITY, budget.get() - unrun_s),
            finding: format!(
                "takes {}, over its budget of {budget}",
                Seconds::new(time_s + unrun_s)
            ),
            likely_cause: "`rooftest model` shows which operators take the time",
        })
    }

    /// Work that was not run counts at its bound, which can show that a budget is missed, but not
    /// that it is met.
    fn too_much_unrun(&self) -> Option<String> {
        let (budget, unrun_s, run_s) = (self.budget?, self.unrun.get(), self.bound?.get());
        let (share, fate) = match self.stood_in.get() / run_s {
            _ if unrun_s > 0.0 => (unrun_s / (unrun_s + run_s), "was not run"),
            share if share > MOST_SHARE_STOOD_IN => (share, "was only stood in for"),
            _ => return None,
        };
        Some(format!(
            "{}% of the step has no kernel and {fate}, so its time is partial and cannot meet its \
             budget of {budget}",
            (share * 100.0).ceil()
        ))
    }

    /// How the share of the roof stands to this least one, and its median.
    fn share_against(&self, least: f64) -> (Standing, f64) {
        let all = Vec::from_iter(self.shares.iter().map(|share| share.of_roof));
        let standing = Standing::of_shares(&all, &self.unshared_shares(), least);
        let share = standing.median.or_else(|| median(all)).unwrap_or(0.0);
        // A start is long, and on a busy host few have every core to themselves.
        let alone = Vec::from_iter(self.shares.iter().filter_map(|one| one.at_most_alone));
        match (standing.verdict, Standing::of(&alone, least, f64::INFINITY)) {
            (Verdict::Inconclusive, alone) if alone.verdict == Verdict::Fail => (alone, share),
            _ => (standing, share),
        }
    }

    fn unshared_shares(&self) -> Vec<f64> {
        Vec::from_iter(self.shares.iter().filter(|one| one.is_unshared).map(|one| one.of_roof))
    }

    fn near_the_roof(&self) -> Option<Check> {
        let floor = self.floor?;
        let (standing, share) = self.share_against(floor);
        Some(Check {
            assertion: Assertion::NearTheRoof,
            standing,
            finding: format!(
                "reaches {:.1}% of the roof, under its floor of {:.0}%",
                share * 100.0,
                floor * 100.0
            ),
            likely_cause: "the kernel has become slower, or is not tuned for this device",
        })
    }

    fn undrifted(&self) -> Option<Check> {
        let reviewed = self.reviewed?;
        let then = reviewed.value / 100.0;
        let (standing, share) = self.share_against(then / (1.0 + reviewed.allowed_slowdown()));
        Some(Check {
            assertion: Assertion::Undrifted,
            standing,
            finding: format!(
                "{:.1}% slower than its baseline, at {:.1}% of the roof where that has {:.1}%",
                (then / share - 1.0) * 100.0,
                share * 100.0,
                then * 100.0
            ),
            likely_cause: "the kernel has become slower; if that is meant, `rooftest accept` the run",
        })
    }

    pub(super) fn result(&self, case: &Case, rules: Rules) -> CaseResult {
        let ruling = self.rule(rules);
        let (measured, error) =
            (median(self.times_s.iter().copied()).map(Seconds::new), self.error());
        let interval =
            self.ratios.as_deref().and_then(Estimate::of).filter(|ratio| ratio.low.is_finite());
        let unshared = self.unshared_shares();
        let verified = CaseResult::verified(case, ruling.verdict, "");
        CaseResult {
            bound_s: self.bound,
            // Each round has its own factor. This is the prediction at the speed of the median sample.
            predicted_s: measured
                .zip(error)
                .map(|(time, error)| Seconds::new(time.get() / (1.0 + error))),
            measured_s: measured,
            error,
            error_interval: interval.map(|ratio| [ratio.low - 1.0, ratio.high - 1.0]),
            clean_ratios: self.ratios.as_ref().unwrap_or(&self.times_s).len(),
            calibration_error: self.calibration_error,
            roof_fraction: self.bound.zip(measured).map(|(bound, time)| bound / time),
            unshared_roof_fraction: median(unshared.clone())
                .filter(|_| unshared.len() >= FEWEST_UNSHARED),
            floor: self.floor,
            baseline_roof_fraction: self.reviewed.map(|figure| figure.value / 100.0),
            only_drifted: ruling.verdict == Verdict::Fail && ruling.unmet == [Assertion::Undrifted],
            only_mispredicted: ruling.unmet == [Assertion::Predicted]
                && (ruling.median_misses || ruling.verdict == Verdict::Fail),
            median_misses: ruling.median_misses,
            questions: Questions { output: verified.questions.output, ..ruling.questions },
            limiting_term: self.limiting_term.clone(),
            reason: ruling.reason,
            ..verified
        }
    }
}

fn miss_of_prediction(error: f64, tolerance: f64) -> String {
    let side = if error > 0.0 { "slower" } else { "faster" };
    format!(
        "{:.1}% {side} than predicted, with {:.1}% allowed",
        error.abs() * 100.0,
        tolerance * 100.0
    )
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
            "the device throttled: improve its cooling, or lower its power mode"
        }
    }
}
