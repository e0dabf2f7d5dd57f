//! From the rounds' samples to a case's result, with one block of extra rounds where it is open.

use super::plan::Plan;
use super::sampler::{EXTRA_ROUNDS, ROUNDS, Sampler};
use super::verdict::Evidence;
use super::{Case, CaseResult, Verdict};
use crate::device::{MeasuredRoofs, Target};
use crate::error::Result;
use crate::timing::{Estimate, Screened, median};
use crate::units::Seconds;

/// A core issues instructions 60% more slowly while its other hardware thread is busy.
const SHARED_CORE_SLOWDOWN: f64 = 1.15;

/// `jobs` has each case's own job and those of its calibration shapes, and `judge` gives each case's
/// result. Returns those results, and the samples that they rest on.
pub(super) fn judge_in_rounds(
    sampler: &mut Sampler,
    rounds: usize,
    jobs: &[Vec<usize>],
    judge: impl Fn(&Screened) -> Vec<CaseResult>,
) -> Result<(Vec<CaseResult>, Screened)> {
    let samples = sampler.take_rounds(&jobs.concat(), rounds)?;
    let first = judge(&samples);
    let is_open =
        |result: &CaseResult| matches!(result.verdict, Verdict::Fail | Verdict::Inconclusive);
    let open = jobs.iter().zip(&first).filter(|(_, result)| is_open(result));
    let open_jobs: Vec<usize> = open.flat_map(|(jobs, _)| jobs).copied().collect();
    if open_jobs.is_empty() {
        return Ok((first, samples));
    }
    let samples = sampler.take_rounds(&open_jobs, EXTRA_ROUNDS * rounds / ROUNDS)?;
    let latest = |(first, pooled)| if is_open(&first) { pooled } else { first };
    Ok((first.into_iter().zip(judge(&samples)).map(latest).collect(), samples))
}

/// The rounds that one case was in, so that its roofs saw the same device as it did.
pub(super) struct OwnRounds<'a> {
    pub plan: &'a Plan,
    pub samples: &'a Screened,
    pub job: usize,
}

impl OwnRounds<'_> {
    pub(super) fn count(&self) -> usize {
        self.samples.rounds_with(self.job)
    }

    /// Measured over predicted, in each round that has both.
    pub(super) fn ratios(&self, predicted_s: impl Fn(usize) -> Option<f64>) -> Vec<f64> {
        let ratio = |round| Some(self.samples.clean(round, self.job)? / predicted_s(round)?);
        (0..self.count()).filter_map(ratio).collect()
    }

    pub(super) fn times_s(&self) -> Vec<f64> {
        self.samples.clean_times(self.job).collect()
    }

    pub(super) fn usual_roofs(&self) -> MeasuredRoofs {
        self.plan.roofs(|probe| self.median_s(probe))
    }

    pub(super) fn best_roofs(&self) -> MeasuredRoofs {
        self.plan.roofs(|probe| self.samples.best(probe))
    }

    /// Whether the core mostly issued instructions more slowly than it has been seen to.
    pub(super) fn core_was_shared(&self, fastest_issue_s: f64) -> bool {
        let mut controls =
            self.plan.probes.iter().filter(|(_, probe)| probe.target == Target::Issue);
        controls.any(|(job, _)| {
            let fastest_s = fastest_issue_s.min(self.samples.best(*job).unwrap_or(f64::INFINITY));
            self.median_s(*job).is_some_and(|usual_s| usual_s > SHARED_CORE_SLOWDOWN * fastest_s)
        })
    }

    fn median_s(&self, job: usize) -> Option<f64> {
        median((0..self.count()).filter_map(|round| self.samples.clean(round, job)))
    }
}

impl Evidence {
    pub(super) fn result(&self, case: &Case, tolerance: f64) -> CaseResult {
        let (verdict, reason) = self.judge(tolerance);
        let unreviewed = Evidence { reviewed_share: None, ..self.clone() };
        let ratios = self.ratios.as_deref();
        let measured = median(self.times.iter().copied()).map(Seconds::new);
        let ratio = ratios.and_then(|ratios| median(ratios.iter().copied()));
        CaseResult {
            bound_s: self.bound,
            // Each round has its own prediction. This is theirs at the speed of the median sample.
            predicted_s: measured.zip(ratio).map(|(time, ratio)| Seconds::new(time.get() / ratio)),
            measured_s: measured,
            error: ratio.map(|ratio| ratio - 1.0),
            error_interval: ratios.and_then(Estimate::of).map(|r| [r.low - 1.0, r.high - 1.0]),
            clean_ratios: ratios.unwrap_or(&self.times).len(),
            roof_fraction: self.bound.zip(measured).map(|(bound, time)| bound / time),
            floor: self.floor,
            baseline_roof_fraction: self.reviewed_share,
            only_drifted: verdict == Verdict::Fail
                && unreviewed.judge(tolerance).0 == Verdict::Pass,
            reason,
            ..CaseResult::untimed(case, verdict, "")
        }
    }
}
