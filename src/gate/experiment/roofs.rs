//! The roofs that follow from the probes' samples.

use std::collections::{BTreeMap, BTreeSet};

use super::{Experiment, Trial};
use crate::device::{Access, Level, MeasuredRoofs, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::gate::roofs::{RoofSamples, name_of};
use crate::timing::{Disturbance, Observation, Unshared, median};
use crate::units::{Bytes, Seconds};

/// So many samples of a probe in one visit say more of that moment than all of the run's do.
const FEWEST_IN_VISIT: usize = 2;

impl Experiment {
    fn roofs(
        &self,
        jobs: impl IntoIterator<Item = usize>,
        time_s: impl Fn(usize) -> Option<f64>,
    ) -> MeasuredRoofs {
        let timed = |job: usize| Some((self.probes[job], Seconds::new(time_s(job)?)));
        MeasuredRoofs::from_times(jobs.into_iter().filter_map(timed))
    }

    /// By each probe's median over the run.
    pub(in crate::gate) fn usual_roofs(&self) -> MeasuredRoofs {
        self.roofs(0..self.probes.len(), |job| self.samples.median_s(job))
    }

    /// By each probe's best sample.
    pub(in crate::gate) fn best_roofs(&self) -> MeasuredRoofs {
        self.roofs(0..self.probes.len(), |job| self.samples.best_s(job))
    }

    /// Of the probes of each roof that has a name, takes the fastest so far. Only those are sampled
    /// beside the trials.
    pub(super) fn choose_probes(&mut self) {
        let mut best = BTreeMap::<String, (f64, usize)>::new();
        for (job, probe) in self.probes.iter().enumerate() {
            let Some(name) = name_of(probe.target) else { continue };
            let rate = (self.samples.median_s(job).or(self.samples.best_s(job)))
                .map_or(0.0, |time_s| probe.target.work() / time_s);
            let known = best.entry(name).or_insert((rate, job));
            *known = if rate > known.0 { (rate, job) } else { *known };
        }
        self.watched = best.into_values().map(|(_, job)| job).collect();
    }

    /// As much data as the probes of main memory rotate through.
    pub(in crate::gate) fn cold_bytes(&self) -> Bytes {
        let working_sets = self.probes.iter().filter_map(|probe| match probe.target {
            Target::Bandwidth { level: Level::Dram, working_set, .. } => Some(working_set),
            _ => None,
        });
        working_sets.min().unwrap_or_default()
    }

    pub(in crate::gate) fn watched(&self) -> &[usize] {
        &self.watched
    }

    /// Those of the watched probes that the trial's bound rests on.
    pub(super) fn probes_of(&self, trial: &Trial) -> BTreeSet<usize> {
        let kinds = self.roofs(self.watched.iter().copied(), |_| Some(1.0));
        let is_needed = |job: &usize| {
            trial.parts.iter().any(|part| match self.probes[*job].target {
                Target::Bandwidth { access, .. } => {
                    (part.work.workload.as_ref()).is_none_or(|workload| {
                        kinds.dram_roof_for(workload).is_some_and(|roof| roof.access == access)
                    })
                }
                // That of f32 bounds the work of a step that has no kernel.
                Target::Rate { unit, .. } => {
                    unit == part.unit || (unit == Unit::FmaF32 && trial.case.step().is_some())
                }
                Target::Launch => false,
            })
        };
        self.watched.iter().copied().filter(is_needed).collect()
    }

    /// By these probes' medians over these visits, so that they saw the same device as a trial did.
    pub(super) fn roofs_during(
        &self,
        probes: &BTreeSet<usize>,
        visits: &BTreeSet<u32>,
    ) -> MeasuredRoofs {
        self.roofs(probes.iter().copied(), |job| {
            let own = visits.iter().flat_map(|visit| self.samples.clean_in(job, *visit));
            median(own.map(|one| one.time_s)).or_else(|| self.samples.median_s(job))
        })
    }

    /// For each of these visits, the roofs of a core that was not shared, as near to it as they were seen.
    pub(super) fn unshared_roofs(
        &self,
        probes: &BTreeSet<usize>,
        visits: &BTreeSet<u32>,
        unshared: Unshared,
    ) -> BTreeMap<u32, MeasuredRoofs> {
        let times_s = |samples: &mut dyn Iterator<Item = &Observation>| {
            Vec::from_iter(samples.filter(|one| unshared.holds_for(one)).map(|one| one.time_s))
        };
        let overall = |job: &usize| {
            (
                *job,
                median(times_s(&mut self.samples.clean(*job)))
                    .or_else(|| self.samples.median_s(*job)),
            )
        };
        let overall = BTreeMap::from_iter(probes.iter().map(overall));
        let of_visit = |visit: &u32| {
            let time_s = |job| match times_s(&mut self.samples.clean_in(job, *visit)) {
                own if own.len() >= FEWEST_IN_VISIT => median(own),
                _ => overall[&job],
            };
            (*visit, self.roofs(probes.iter().copied(), time_s))
        };
        visits.iter().map(of_visit).collect()
    }

    /// The clean samples of each named roof, as rates.
    pub(in crate::gate) fn roof_samples(&self) -> BTreeMap<String, RoofSamples> {
        let unshared = self.unshared();
        let of_job = |job: &usize| {
            let (target, clean) = (self.probes[*job].target, self.samples.clean(*job));
            let throttled = self
                .samples
                .all(*job)
                .iter()
                .filter(|one| one.disturbance == Some(Disturbance::Throttled));
            let samples = RoofSamples {
                throttled_rates_per_s: throttled.map(|one| target.work() / one.time_s).collect(),
                rates_per_s: clean.clone().map(|one| target.work() / one.time_s).collect(),
                has_neighbours: clean.clone().any(|one| one.issue_ratio.is_some()),
                unshared: clean.filter(|one| unshared.holds_for(one)).count(),
            };
            Some((name_of(target)?, samples))
        };
        self.watched.iter().filter_map(of_job).collect()
    }

    pub(in crate::gate) fn unshared(&self) -> Unshared {
        self.samples.unshared().or_as_known(self.reviewed.as_ref().and_then(|one| one.issue_ratio))
    }

    /// A probe whose time follows the memory's clock, and shows any other user of the memory.
    pub(super) fn memory_probe(&self) -> Result<usize> {
        self.first_probe("DRAM reads", |target| {
            matches!(target, Target::Bandwidth { level: Level::Dram, access: Access::Read, .. })
        })
    }

    /// A probe whose time follows the cores' clock, under the load of this unit.
    pub(in crate::gate) fn rate_probe(&self, of: Unit) -> Result<usize> {
        self.first_probe(
            of.name(),
            |target| matches!(target, Target::Rate { unit, .. } if unit == of),
        )
    }

    /// The watched one, if there is one.
    fn first_probe(&self, what: &str, is: impl Fn(Target) -> bool) -> Result<usize> {
        let is_it = |probe: &Probe| is(probe.target);
        let mut jobs = self.watched.iter().copied().chain(0..self.probes.len());
        let found = jobs.find(|job| is_it(&self.probes[*job]));
        found.ok_or_else(|| Error::device(format!("the device has no probe of {what}")))
    }
}
