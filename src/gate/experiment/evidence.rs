//! From the samples to what they say of each trial.

use std::collections::{BTreeMap, BTreeSet};

use super::variant::{Fit, Fits};
use super::{Experiment, Trial};
use crate::device::{MeasuredRoofs, Unit};
use crate::gate::evidence::{Evidence, Share};
use crate::network::{Step, StepOperator};
use crate::timing::{Observation, Placement, Placements, Unshared};
use crate::units::Seconds;

/// One look at the samples so far. What trials have in common is worked out once.
pub(super) struct Look<'a> {
    experiment: &'a Experiment,
    placements: Placements,
    fits: BTreeMap<usize, Fits>,
    best_roofs: MeasuredRoofs,
    unshared: Unshared,
}

impl<'a> Look<'a> {
    pub(super) fn new(experiment: &'a Experiment) -> Self {
        let (best_roofs, unshared) = (experiment.best_roofs(), experiment.unshared());
        let placements = experiment.samples.placements();
        Self { experiment, placements, fits: BTreeMap::new(), best_roofs, unshared }
    }

    pub(super) fn evidence(&mut self, trial: &Trial) -> Evidence {
        let Experiment { samples, variants, .. } = self.experiment;
        for variant in trial.variants() {
            self.fits.entry(variant).or_insert_with(|| variants[variant].fits(samples));
        }
        let all_fits = Vec::from_iter(trial.parts.iter().map(|part| self.fits.get(&part.variant?)));
        let fits = Vec::from_iter(all_fits.iter().map(|own| (*own)?.main()));
        let mut usual_s = BTreeMap::<(usize, Placement), f64>::new();
        let ratio = |one: &Observation| {
            let placement = self.placements.of(one);
            let predicted_s = trial.total_s(|at, part| {
                let fit = all_fits[at]?.of(placement)?;
                let usual_s = usual_s
                    .entry((at, placement))
                    .or_insert_with(|| fit.model.time(&part.point).get());
                Some(*usual_s * fit.factor_at(one)?)
            });
            Some(one.time_s / predicted_s?)
        };

        let (clean, probes) = (samples.clean(trial.job), self.experiment.probes_of(trial));
        let visits = BTreeSet::from_iter(samples.all(trial.job).iter().map(|one| one.visit));
        let roofs = self.experiment.roofs_during(&probes, &visits);
        let bound_s = |roofs: &MeasuredRoofs| {
            trial.total_s(|_, part| Some(part.work.bound(roofs, part.unit)?.get()))
        };
        let unshared = self.unshared.or_as_known(trial.reviewed_cores.issue_ratio);
        let by_visit = self.experiment.unshared_roofs(&probes, &visits, unshared);
        let bounds_s =
            BTreeMap::from_iter(by_visit.iter().map(|(visit, roofs)| (*visit, bound_s(roofs))));
        let share = |one: &Observation| {
            let of_roof = bounds_s[&one.visit]? / one.time_s;
            let was_far_apart = trial.reviewed_cores.were_nearer_than(one, &self.placements);
            // Our own kernels are near enough to their roofs to lose more than that loop does.
            let slowdown = unshared.slight_slowdown(one).filter(|_| trial.case.is_in_runtime());
            Some(Share {
                of_roof,
                is_unshared: !was_far_apart && unshared.holds_for(one),
                was_far_apart,
                at_most_alone: slowdown.filter(|_| !was_far_apart).map(|factor| of_roof * factor),
            })
        };
        let least_s = trial
            .total_s(|_, part| Some(part.work.least_possible(&self.best_roofs, part.unit)?.get()));
        let calibration = trial.variants().flat_map(|variant| variants[variant].jobs());
        Evidence {
            ratios: trial.variants().next().map(|_| clean.clone().filter_map(ratio).collect()),
            times_s: samples.clean_times_s(trial.job),
            shares: clean.filter_map(share).collect(),
            bound: bound_s(&roofs).map(Seconds::new),
            // A runtime may keep a small model in a large cache, or use a unit that no probe has.
            least_possible: least_s.filter(|_| !trial.case.is_in_runtime()).map(Seconds::new),
            floor: trial.floor,
            reviewed: trial.reviewed,
            known_miss: trial.known_miss,
            budget: trial.case.subject.budget().time,
            unrun: bound_without_kernel(trial, &roofs, false),
            stood_in: bound_without_kernel(trial, &roofs, true),
            shortest_in_range: trial.shortest_in_range,
            disturbance: samples.main_disturbance(calibration.chain([trial.job])),
            limiting_term: limiting_term(trial, &fits).or_else(|| limiting_roof(trial, &roofs)),
            calibration_error: calibration_error(&fits),
        }
    }
}

/// The bound of a step's operators that have no kernel, and that have a stand-in or lack one.
fn bound_without_kernel(trial: &Trial, roofs: &MeasuredRoofs, has_stand_in: bool) -> Seconds {
    let bound = |one: &StepOperator| roofs.bound_of_counts(one.flops(), one.bytes(), Unit::FmaF32);
    let own = trial.case.step().filter(|_| !trial.case.is_in_runtime());
    let operators = own.into_iter().flat_map(Step::operators);
    let wanted = operators
        .filter(|one| one.workload().is_none() && one.timed_as().is_some() == has_stand_in);
    Seconds::new(wanted.filter_map(bound).map(Seconds::get).sum())
}

/// The term with the largest part of the prediction. In a step it is that of one operator.
fn limiting_term(trial: &Trial, fits: &[Option<&Fit>]) -> Option<String> {
    let mut times_s = BTreeMap::<_, f64>::new();
    for (part, fit) in trial.parts.iter().zip(fits) {
        let (terms, op) = (&part.point.terms, part.work.workload.as_ref().map(|one| one.op()));
        for (term, time) in terms.iter().zip((*fit)?.model.parameters.term_times(terms)) {
            *times_s.entry((op, term.name)).or_default() += time.get() * part.calls as f64;
        }
    }
    let ((op, name), _) = times_s.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(
        op.filter(|_| trial.case.step().is_some())
            .map_or(name.to_owned(), |op| format!("{op} {name}")),
    )
}

/// For a trial without a prediction.
fn limiting_roof(trial: &Trial, roofs: &MeasuredRoofs) -> Option<String> {
    let [part] = &trial.parts[..] else { return None };
    let (compute, bound) =
        (part.work.flops / roofs.rate(part.unit)?, part.work.bound(roofs, part.unit)?);
    Some(if compute < bound { "bytes" } else { "flops" }.to_owned())
}

/// The root mean square of the left-out errors of all the shapes that the prediction rests on.
fn calibration_error(fits: &[Option<&Fit>]) -> Option<f64> {
    let errors = Vec::from_iter(fits.iter().flatten().flat_map(|fit| &fit.left_out_errors));
    let squares: f64 = errors.iter().map(|error| error.powi(2)).sum();
    (!errors.is_empty()).then(|| (squares / errors.len() as f64).sqrt())
}
