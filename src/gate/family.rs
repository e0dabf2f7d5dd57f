//! Times one family's cases, or one step, beside their calibration shapes and the probes, and
//! judges them.

use std::collections::BTreeMap;

use super::fitting::RoundFits;
use super::plan::Plan;
use super::sampler::{EXTRA_ROUNDS, ROUNDS, Sampler};
use super::subject::Subject;
use super::verdict::Evidence;
use super::verified::{Part, Verified};
use super::{CaseResult, Verdict};
use crate::device::{CalibratedKernel, Probe, Unit};
use crate::error::Result;
use crate::model::{predict, term_times};
use crate::timing::{Estimate, Screened, median};
use crate::units::Seconds;

/// A step gets the rounds that fill this time, since a long sample averages much noise by itself.
const STEP_SAMPLES_S: f64 = 0.5;
/// Enough for a verdict where a third of them are disturbed.
const FEWEST_STEP_ROUNDS: usize = 12;

pub(super) struct FamilyCheck<'a> {
    pub plan: Plan,
    cases: Vec<Placed<'a>>,
    tolerance: f64,
}

/// A case with its job, and the index of each part's variant.
struct Placed<'a> {
    one: &'a Verified<'a>,
    job: usize,
    variants: Vec<usize>,
}

/// A variant's parameters in each round, and overall.
struct Fits {
    rounds: RoundFits,
    overall: Option<CalibratedKernel>,
}

impl<'a> FamilyCheck<'a> {
    pub(super) fn new(
        cases: &[&'a Verified<'a>],
        probes: &[Probe],
        tolerance: f64,
    ) -> Result<Self> {
        let parts = || cases.iter().flat_map(|one| &one.parts);
        let mut units: Vec<_> = parts().map(|part| part.kernel.unit).collect();
        // Its roof bounds the work of a step that has no kernel.
        units.extend(cases.iter().any(|one| one.case.step().is_some()).then_some(Unit::FmaF32));
        let tested: Vec<_> = parts().map(|part| part.workload.clone()).collect();
        let mut plan = Plan::for_units(probes, &units)?;
        let place = |&one: &&'a Verified<'a>| {
            let variant = |part: &Part| {
                plan.add_variant(part.kernel, || match part.stored {
                    Some(_) => Vec::new(),
                    None => part.kernel.calibration_shapes(&tested),
                })
            };
            let variants = one.parts.iter().map(variant).collect();
            Placed { one, job: plan.add_job(one.job()), variants }
        };
        let cases = cases.iter().map(place).collect();
        Ok(Self { plan, cases, tolerance })
    }

    /// The results in the order of the cases, and the samples that they rest on.
    pub(super) fn run(&self, sampler: &mut Sampler) -> Result<(Vec<CaseResult>, Screened)> {
        let steps = self.cases.iter().filter(|placed| placed.one.case.step().is_some());
        let steps_s: f64 = steps.map(|placed| sampler.call_time(placed.job).get()).sum();
        let rounds = match steps_s > 0.0 {
            true => ((STEP_SAMPLES_S / steps_s) as usize).clamp(FEWEST_STEP_ROUNDS, ROUNDS),
            false => ROUNDS,
        };
        let mut samples = sampler.take_rounds(&self.jobs_of(|_| true), rounds)?;
        let mut results = self.judge(&samples);
        let open: Vec<bool> = (results.iter())
            .map(|result| matches!(result.verdict, Verdict::Fail | Verdict::Inconclusive))
            .collect();
        if open.contains(&true) {
            let extra_rounds = EXTRA_ROUNDS * rounds / ROUNDS;
            samples = sampler.take_rounds(&self.jobs_of(|index| open[index]), extra_rounds)?;
            for (index, pooled) in self.judge(&samples).into_iter().enumerate() {
                if open[index] {
                    results[index] = pooled;
                }
            }
        }
        Ok((results, samples))
    }

    fn jobs_of(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<usize> {
        let chosen = self.cases.iter().enumerate().filter(|(index, _)| is_chosen(*index));
        chosen.flat_map(|(_, placed)| self.jobs_behind(placed)).collect()
    }

    /// The case's own job, and those of its calibration shapes.
    fn jobs_behind(&self, placed: &Placed) -> impl Iterator<Item = usize> {
        let shapes = placed.variants.iter().flat_map(|index| self.plan.variants[*index].jobs());
        shapes.chain([placed.job])
    }

    fn judge(&self, samples: &Screened) -> Vec<CaseResult> {
        let fits: Vec<Fits> = (self.plan.variants.iter())
            .map(|one| Fits { rounds: one.fit_rounds(samples), overall: one.calibrated(samples) })
            .collect();
        let result = |placed: &Placed| {
            let own: Vec<&Fits> = placed.variants.iter().map(|index| &fits[*index]).collect();
            let evidence = self.evidence(placed, &own, samples);
            CaseResult {
                limiting_term: limiting_term(placed.one, &own),
                ..self.result(placed.one, &evidence)
            }
        };
        self.cases.iter().map(result).collect()
    }

    /// `fits` has those of each part's variant.
    fn evidence(&self, placed: &Placed, fits: &[&Fits], samples: &Screened) -> Evidence {
        let Placed { one, job, .. } = *placed;
        // Only the rounds that the case was in, so that its roof saw the same device as it did.
        let own_rounds = 0..samples.rounds_with(job);
        let predictions_s = |(part, fits): (&Part, &&Fits)| {
            let terms = part.kernel.terms(part.workload);
            match part.stored.map(|stored| predict(&terms, &stored.parameters(part.workload))) {
                Some(time) => vec![Some(time.get()); own_rounds.end],
                None => fits.rounds.predictions_s(&terms),
            }
        };
        let calls_s: Vec<_> = one.parts.iter().zip(fits).map(predictions_s).collect();
        let ratio = |round: usize| {
            let of_part = |(part, call_s): (&Part, &Vec<Option<f64>>)| {
                Some((*call_s.get(round)?)? * part.calls as f64)
            };
            let predicted_s = one.parts.iter().zip(&calls_s).map(of_part).sum::<Option<f64>>()?;
            Some(samples.clean(round, job)? / predicted_s)
        };
        let usual = self
            .plan
            .roofs(|probe| median(own_rounds.clone().filter_map(|r| samples.clean(r, probe))));
        let best = self.plan.roofs(|probe| samples.best(probe));
        Evidence {
            ratios: own_rounds.clone().filter_map(ratio).collect(),
            times: samples.clean_times(job).collect(),
            bound: one.total(|part| usual.bound(part.workload, part.kernel.unit)),
            least_possible: one.total(|part| best.least_possible(part.workload, part.kernel.unit)),
            floor: one.floor,
            budget: one.case.subject.budget().time,
            shortest_in_range: one.parts[0].kernel.shortest_in_range(),
            disturbance: samples.main_disturbance(self.jobs_behind(placed)),
        }
    }

    fn result(&self, one: &Verified, evidence: &Evidence) -> CaseResult {
        let (verdict, reason) = evidence.judge(self.tolerance);
        let measured = median(evidence.times.iter().copied()).map(Seconds::new);
        let ratio = median(evidence.ratios.iter().copied());
        CaseResult {
            bound_s: evidence.bound,
            // Each round has its own prediction. This is theirs at the speed of the median sample.
            predicted_s: measured.zip(ratio).map(|(time, ratio)| Seconds::new(time.get() / ratio)),
            measured_s: measured,
            error: ratio.map(|ratio| ratio - 1.0),
            error_interval: Estimate::of(&evidence.ratios).map(|r| [r.low - 1.0, r.high - 1.0]),
            clean_ratios: evidence.ratios.len(),
            roof_fraction: evidence.bound.zip(measured).map(|(bound, time)| bound / time),
            floor: one.floor,
            reason,
            ..CaseResult::untimed(one.case, verdict, "")
        }
    }
}

/// The term with the largest part of the prediction. In a step it is that of one operator.
fn limiting_term(one: &Verified, fits: &[&Fits]) -> Option<String> {
    let mut times_s = BTreeMap::<_, f64>::new();
    for (part, fits) in one.parts.iter().zip(fits) {
        let (terms, costs) =
            (part.kernel.terms(part.workload), part.stored.or(fits.overall.as_ref())?);
        for (term, time) in terms.iter().zip(term_times(&terms, &costs.parameters(part.workload))) {
            *times_s.entry((part.workload.op(), term.name)).or_default() +=
                time.get() * part.calls as f64;
        }
    }
    let ((op, name), _) = times_s.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(match one.case.subject {
        Subject::Workload(_) => name.to_owned(),
        Subject::Step(..) => format!("{op} {name}"),
    })
}
