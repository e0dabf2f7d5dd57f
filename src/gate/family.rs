//! Times one family's cases, or one step, beside their calibration shapes and the probes, and
//! judges them.

use std::collections::BTreeMap;

use super::CaseResult;
use super::fitting::RoundFits;
use super::judging::{OwnRounds, judge_in_rounds};
use super::plan::Plan;
use super::sampler::{ROUNDS, Sampler};
use super::session::Session;
use super::subject::Subject;
use super::verdict::Evidence;
use super::verified::{Part, Verified};
use crate::device::{CalibratedKernel, Unit};
use crate::error::Result;
use crate::model::{predict, term_times};
use crate::timing::Screened;

/// A step gets the rounds that fill this time, since a long sample averages much noise by itself.
const STEP_SAMPLES_S: f64 = 0.5;
/// Enough for a verdict where a third of them are disturbed.
const FEWEST_STEP_ROUNDS: usize = 12;

pub(super) struct FamilyCheck<'a> {
    pub plan: Plan,
    cases: Vec<Placed<'a>>,
    tolerance: f64,
    fastest_issue_s: f64,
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
        session: &Session,
        tolerance: f64,
    ) -> Result<Self> {
        let parts = || cases.iter().flat_map(|one| &one.parts);
        let mut units: Vec<_> = parts().map(|part| part.kernel.unit).collect();
        // Its roof bounds the work of a step that has no kernel.
        units.extend(cases.iter().any(|one| one.case.step().is_some()).then_some(Unit::FmaF32));
        let tested: Vec<_> = parts().map(|part| part.workload.clone()).collect();
        let mut plan = session.watched(Plan::for_units(&session.probes, &units)?);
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
        Ok(Self { plan, cases, tolerance, fastest_issue_s: session.fastest_issue_s() })
    }

    /// The results in the order of the cases, and the samples that they rest on.
    pub(super) fn run(&self, sampler: &mut Sampler) -> Result<(Vec<CaseResult>, Screened)> {
        let steps = self.cases.iter().filter(|placed| placed.one.case.step().is_some());
        let steps_s: f64 = steps.map(|placed| sampler.call_time(placed.job).get()).sum();
        let rounds = match steps_s > 0.0 {
            true => ((STEP_SAMPLES_S / steps_s) as usize).clamp(FEWEST_STEP_ROUNDS, ROUNDS),
            false => ROUNDS,
        };
        let jobs =
            Vec::from_iter(self.cases.iter().map(|placed| self.jobs_behind(placed).collect()));
        judge_in_rounds(sampler, rounds, &jobs, |samples| self.judge(samples))
    }

    /// The case's own job, and those of its calibration shapes.
    fn jobs_behind(&self, placed: &Placed) -> impl Iterator<Item = usize> {
        let shapes = placed.variants.iter().flat_map(|index| self.plan.variants[*index].jobs());
        shapes.chain([placed.job])
    }

    fn judge(&self, samples: &Screened) -> Vec<CaseResult> {
        let fits: Vec<Fits> = (self.plan.variants.iter())
            .map(|one| Fits {
                rounds: one.terms().fit_rounds(samples),
                overall: one.calibrated(samples),
            })
            .collect();
        let result = |placed: &Placed| {
            let own: Vec<&Fits> = placed.variants.iter().map(|index| &fits[*index]).collect();
            let evidence = self.evidence(placed, &own, samples);
            CaseResult {
                limiting_term: limiting_term(placed.one, &own),
                ..evidence.result(placed.one.case, self.tolerance)
            }
        };
        self.cases.iter().map(result).collect()
    }

    /// `fits` has those of each part's variant.
    fn evidence(&self, placed: &Placed, fits: &[&Fits], samples: &Screened) -> Evidence {
        let Placed { one, job, .. } = *placed;
        let rounds = OwnRounds { plan: &self.plan, samples, job };
        let predictions_s = |(part, fits): (&Part, &&Fits)| {
            let terms = part.kernel.terms(part.workload);
            match part.stored.map(|stored| predict(&terms, &stored.parameters(part.workload))) {
                Some(time) => vec![Some(time.get()); rounds.count()],
                None => fits.rounds.predictions_s(&terms),
            }
        };
        let calls_s: Vec<_> = one.parts.iter().zip(fits).map(predictions_s).collect();
        let predicted_s = |round: usize| {
            let of_part = |(part, call_s): (&Part, &Vec<Option<f64>>)| {
                Some((*call_s.get(round)?)? * part.calls as f64)
            };
            one.parts.iter().zip(&calls_s).map(of_part).sum()
        };
        let (usual, best) = (rounds.usual_roofs(), rounds.best_roofs());
        Evidence {
            ratios: Some(rounds.ratios(predicted_s)),
            times: rounds.times_s(),
            bound: one.total(|part| usual.bound(part.workload, part.kernel.unit)),
            least_possible: one.total(|part| best.least_possible(part.workload, part.kernel.unit)),
            reviewed_share: one.reviewed_share,
            core_was_shared: rounds.core_was_shared(self.fastest_issue_s),
            floor: one.floor,
            unrun: one.unrun(&usual),
            budget: one.case.subject.budget().time,
            shortest_in_range: one.parts[0].kernel.shortest_in_range(),
            disturbance: samples.main_disturbance(self.jobs_behind(placed)),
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
        Subject::Step(..) => format!("{op} {name}"),
        _ => name.to_owned(),
    })
}
