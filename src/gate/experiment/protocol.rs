//! Which samples are taken, and when the taking stops.
//!
//! The families take turns, a few rounds at a time, so that each case's samples are spread over the
//! whole run and no slow spell has them all. Then comes the first look. What passes there is
//! done. The rest gets more rounds, pooled with the first, until its interval decides or time is up.

use std::collections::{BTreeMap, BTreeSet};

use super::evidence::Look;
use super::judgement::Judgement;
use super::quota::{Quota, ROUNDS};
use super::{Experiment, HostJobs, Sampler};
use crate::device::Unit;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::baseline::FamilyStanding;
use crate::gate::evidence::Evidence;
use crate::gate::run::Rules;
use crate::gate::session::Report;
use crate::gate::{CaseResult, Verdict};
use crate::kernel::Backend;

pub(in crate::gate) const NEVER_SETTLED: &str = "the device's speed never settled: lock its clocks (on a \
    Jetson, `sudo jetson_clocks`), check its cooling and close other programs";

/// Of every probe, before the trials and again after them.
const SURVEY_ROUNDS: usize = 8;
/// Before the first look. A GPU must warm up again for each pass, and is seldom shared.
const CPU_PASSES: usize = 5;
const GPU_PASSES: usize = 3;
/// Calibration adds shapes before so many passes, from the middle one on.
const REFINEMENTS: usize = 2;
/// A calibration alone gets up to so many more, where the host has spread its samples over placements.
const MOST_EXTRA_PASSES: usize = 5;
/// A long trial gets the rounds that fill this time, down to half as many, since a long sample
/// averages much noise by itself.
const TRIAL_S: f64 = 0.5;
/// A baseline wants so many samples from an unshared core. Trials that lack them get more rounds,
/// for at most this long.
const UNSHARED_SAMPLES: usize = 8;
const UNSHARED_WAIT_S: f64 = 4.0;
/// After the first look, what is undecided gets at most this much of the device's time.
pub(in crate::gate) const LONGEST_EXTRA_S: f64 = 45.0;
/// Neighbours come and go within seconds, so nothing fails before it has had this much of that time.
const SHORTEST_EXTRA_S: f64 = 2.0;
/// Each extra pass is twice as long as the last, up to this many rounds.
const MOST_ROUNDS_A_VISIT: usize = 48;
/// A device that did not settle on so many visits in a row is given up.
const MOST_UNSETTLED_VISITS: usize = 3;
/// A trial is given up once its memory could not be had so many times.
const MOST_REFUSALS: usize = 2;

pub(in crate::gate) struct Protocol<'a, 'h> {
    backend: &'a mut dyn Backend,
    host_jobs: Option<HostJobs<'h>>,
    sampler: &'a mut Sampler,
    experiment: &'a mut Experiment,
    passes: usize,
    unsettled_visits: usize,
    /// How often a trial's memory could not be had, and the last error.
    refusals: BTreeMap<usize, (usize, Error)>,
}

impl<'a, 'h> Protocol<'a, 'h> {
    pub(in crate::gate) fn new(
        backend: &'a mut dyn Backend,
        host_jobs: Option<HostJobs<'h>>,
        sampler: &'a mut Sampler,
        experiment: &'a mut Experiment,
    ) -> Self {
        let passes = if backend.state().size.is_gpu() { GPU_PASSES } else { CPU_PASSES };
        Self {
            backend,
            host_jobs,
            sampler,
            experiment,
            passes,
            unsettled_visits: 0,
            refusals: BTreeMap::new(),
        }
    }

    /// Samples every probe until each has a clean sample, or gives up. False if the device never settles.
    pub(in crate::gate) fn survey(&mut self) -> Result<bool> {
        let jobs = Vec::from_iter(0..self.experiment.probes.len());
        let mut has_settled = false;
        for _ in 0..MOST_UNSETTLED_VISITS {
            has_settled |= self.visit(Unit::FmaF32, &vec![jobs.clone(); SURVEY_ROUNDS])?;
            if jobs.iter().all(|job| self.experiment.samples.clean(*job).next().is_some()) {
                break;
            }
        }
        if self.experiment.watched().is_empty() {
            self.experiment.choose_probes();
        }
        Ok(has_settled)
    }

    /// Samples the shapes of these variants, which are of one family. False if the device never settles.
    pub(in crate::gate) fn calibrate(
        &mut self,
        variants: &BTreeSet<usize>,
        unit: Unit,
    ) -> Result<bool> {
        for pass in 0..self.passes + MOST_EXTRA_PASSES {
            let Experiment { variants: all, samples, .. } = &*self.experiment;
            if pass >= self.passes && variants.iter().all(|one| all[*one].is_well_sampled(samples))
            {
                break;
            }
            if self.refines_before(pass) {
                variants.iter().for_each(|variant| self.experiment.refine_calibration(*variant));
            }
            let mut rounds = vec![Vec::new(); ROUNDS / self.passes];
            self.add_calibration(&mut rounds, variants, self.quota(pass));
            self.visit(unit, &rounds)?;
        }
        Ok(!self.has_given_up())
    }

    /// Times and judges the trials. It reports a step for each of them.
    pub(in crate::gate) fn run(&mut self, rules: Rules, report: Report) -> Result<Judgement> {
        self.first_passes(report)?;
        let timed = Vec::from_iter(
            (0..self.experiment.trials.len()).filter(|trial| !self.is_refused(*trial)),
        );
        self.wait_for_unshared_cores(&timed)?;
        unless_out_of_memory(self.survey())?;

        let mut look = Look::new(self.experiment);
        let mut evidence =
            Vec::from_iter(self.experiment.trials.iter().map(|one| look.evidence(one)));
        let first = Vec::from_iter(evidence.iter().map(|one| one.rule(rules)));
        let mut open = BTreeSet::from_iter(
            timed.into_iter().filter(|trial| !first[*trial].is_final_at_once()),
        );
        // A family's samples may grow after its cases have been decided.
        let mut pooled = evidence.clone();
        let mut judgement = self.experiment.judge_device(&pooled);
        let mut open_families = BTreeSet::from_iter(judgement.open_families());
        let (start_s, mut rounds) = (self.sampler.busy_s, ROUNDS / self.passes);
        loop {
            let spent_s = self.sampler.busy_s - start_s;
            let are_roofs_open = judgement.has_open_roofs(spent_s >= SHORTEST_EXTRA_S);
            let families =
                judgement.families.iter().filter(|one| open_families.contains(&one.drift.family));
            let due = BTreeSet::from_iter(
                families.flat_map(|one| one.trials.clone()).chain(open.clone()),
            );
            if (due.is_empty() && !are_roofs_open)
                || spent_s >= LONGEST_EXTRA_S
                || self.has_given_up()
            {
                break;
            }
            report(0, &format!("taking more rounds of {} undecided cases", due.len()));
            rounds = (2 * rounds).min(MOST_ROUNDS_A_VISIT);
            for group in self.groups(due.iter().copied()) {
                if self.sampler.busy_s - start_s < LONGEST_EXTRA_S {
                    self.visit_group(
                        &group,
                        self.rounds_for(&group, rounds, TRIAL_S),
                        Quota::Steady,
                    )?;
                }
            }
            if are_roofs_open {
                let rounds = vec![self.experiment.watched().to_vec(); rounds];
                unless_out_of_memory(self.visit(Unit::FmaF32, &rounds))?;
            }
            if self.sampler.busy_s - start_s == spent_s {
                break;
            }

            let may_fail = self.sampler.busy_s - start_s >= SHORTEST_EXTRA_S;
            let mut look = Look::new(self.experiment);
            for trial in due {
                pooled[trial] = look.evidence(&self.experiment.trials[trial]);
                if open.contains(&trial) {
                    evidence[trial] = pooled[trial].clone();
                }
            }
            open.retain(|trial| {
                !evidence[*trial].rule(rules).is_final_after(&first[*trial], may_fail)
            });
            judgement = self.experiment.judge_device(&pooled);
            let is_decided = |one: &&FamilyStanding| {
                one.is_decided && (may_fail || one.drift.verdict != Verdict::Fail)
            };
            judgement
                .families
                .iter()
                .filter(is_decided)
                .for_each(|one| _ = open_families.remove(&one.drift.family));
        }
        let result = |(index, evidence): (usize, &Evidence)| {
            let case = &self.experiment.trials[index].case;
            let result = evidence.result(case, rules);
            match self.refusals.get(&index) {
                Some((_, error))
                    if result.verdict == Verdict::Inconclusive && !result.median_misses =>
                {
                    CaseResult::verified(case, Verdict::Skipped, error)
                }
                // Nothing fails on its first rounds alone.
                Some((_, error))
                    if result.verdict == Verdict::Fail
                        && (open.contains(&index) || self.is_refused(index)) =>
                {
                    let why = format!(
                        "its first rounds miss an assertion, and no more could be taken: {error}"
                    );
                    CaseResult {
                        median_misses: true,
                        ..CaseResult::verified(case, Verdict::Inconclusive, why)
                    }
                }
                _ if self.has_given_up() && evidence.times_s.is_empty() => {
                    CaseResult::verified(case, Verdict::Inconclusive, NEVER_SETTLED)
                }
                _ => result,
            }
        };
        Ok(Judgement { cases: evidence.iter().enumerate().map(result).collect(), ..judgement })
    }

    fn first_passes(&mut self, report: Report) -> Result<()> {
        let count = self.experiment.trials.len();
        let (mut visited, mut reported) = (0, 0);
        for pass in 0..self.passes {
            if self.refines_before(pass) {
                (0..self.experiment.variants.len())
                    .for_each(|one| self.experiment.refine_calibration(one));
            }
            for group in self.groups(0..count) {
                let case = self.experiment.trials[group[0]].case.clone();
                let name = case
                    .rounds_of
                    .map_or_else(|| case.subject.label(), |family| family.to_string());
                report(0, &format!("timing {name}"));
                let most = ROUNDS / self.passes;
                let rounds =
                    self.rounds_for(&group, most, TRIAL_S / self.passes as f64).max(most / 2);
                match self.visit_group(&group, rounds, self.quota(pass)) {
                    Err(error) if self.host_jobs.is_none() => return Err(error.context(name)),
                    other => other?,
                }
                visited += group.len();
                report(visited / self.passes - reported, "");
                reported = visited / self.passes;
            }
        }
        report(count - reported, "measuring the roofs again");
        Ok(())
    }

    /// Which trials get these rounds follows from when their core was shared, and not from their times.
    fn wait_for_unshared_cores(&mut self, trials: &[usize]) -> Result<()> {
        let start_s = self.sampler.busy_s;
        while self.sampler.busy_s - start_s < UNSHARED_WAIT_S && !self.has_given_up() {
            let (Experiment { samples, .. }, unshared) =
                (&*self.experiment, self.experiment.unshared());
            let lacks = |trial: &usize| {
                let own = &self.experiment.trials[*trial];
                let shared =
                    samples.all(own.job).iter().filter(|one| !unshared.holds_for(one)).count();
                own.case.is_steady()
                    && shared > 0
                    && samples.all(own.job).len() - shared < UNSHARED_SAMPLES
            };
            let groups = self.groups(trials.iter().copied().filter(lacks));
            if groups.is_empty() {
                break;
            }
            for group in groups {
                let rounds =
                    self.rounds_for(&group, UNSHARED_SAMPLES, TRIAL_S / self.passes as f64);
                self.visit_group(&group, rounds, Quota::Least)?;
            }
        }
        Ok(())
    }

    /// A family's trials share their rounds, and so do a user's. The steps follow, one by one.
    fn groups(&self, trials: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for trial in trials.into_iter().filter(|trial| !self.is_refused(*trial)) {
            let case = &self.experiment.trials[trial].case;
            groups.entry((case.step().map(|_| trial), case.rounds_of)).or_default().push(trial);
        }
        groups.into_values().collect()
    }

    /// At most `most`, and no more than fill `time_s` with the longest of these trials.
    fn rounds_for(&self, group: &[usize], most: usize, time_s: f64) -> usize {
        let times = group
            .iter()
            .filter_map(|trial| self.sampler.call_time(self.experiment.trials[*trial].job));
        let longest_s = times.map(|time| time.get()).fold(0.0, f64::max);
        // A step's length is not known before its first visit.
        let is_unknown_step =
            longest_s == 0.0 && self.experiment.trials[group[0]].case.step().is_some();
        if is_unknown_step { 1 } else { ((time_s / longest_s) as usize).clamp(1, most) }
    }

    fn refines_before(&self, pass: usize) -> bool {
        (self.passes / 2..self.passes / 2 + REFINEMENTS).contains(&pass)
    }

    fn quota(&self, pass: usize) -> Quota {
        if pass < self.passes {
            Quota::Pass { index: pass, of: self.passes }
        } else {
            Quota::Steady
        }
    }

    fn is_refused(&self, trial: usize) -> bool {
        self.refusals.get(&trial).is_some_and(|(times, _)| *times >= MOST_REFUSALS)
    }

    /// Where the group's memory cannot be had, its trials are tried one by one, and then without their
    /// largest calibration shapes.
    fn visit_group(&mut self, group: &[usize], rounds: usize, quota: Quota) -> Result<()> {
        let oversized = self.experiment.oversized.clone();
        loop {
            let Err(error) = self.visit_together(group, rounds, quota) else { return Ok(()) };
            // Only now is it known what a step needs with its pools.
            let is_step = self.experiment.trials[group[0]].case.step().is_some();
            match *group {
                _ if !(error.is_out_of_memory()
                    || (is_step && error.kind() == ErrorKind::Input)) =>
                {
                    return Err(error);
                }
                [trial] if self.experiment.drop_largest_shape(trial) => {}
                [trial] => {
                    // They were not the cause.
                    self.experiment.oversized = oversized;
                    let times = self.refusals.get(&trial).map_or(0, |(times, _)| *times);
                    self.refusals.insert(trial, (times + 1, error));
                    return Ok(());
                }
                _ => {
                    return group
                        .chunks(1)
                        .try_for_each(|one| self.visit_group(one, rounds, quota));
                }
            }
        }
    }

    fn visit_together(&mut self, group: &[usize], rounds: usize, quota: Quota) -> Result<()> {
        let trials = || group.iter().map(|trial| &self.experiment.trials[*trial]);
        let probes =
            BTreeSet::from_iter(trials().flat_map(|trial| self.experiment.probes_of(trial)));
        let variants = BTreeSet::from_iter(trials().flat_map(|trial| trial.variants()));
        let unit = self.experiment.trials[group[0]].parts[0].unit;
        let jobs = trials().map(|trial| trial.job).chain(probes);
        let mut rounds = vec![Vec::from_iter(jobs); rounds];
        self.add_calibration(&mut rounds, &variants, quota);
        self.visit(unit, &rounds).map(drop)
    }

    fn add_calibration(&self, rounds: &mut [Vec<usize>], variants: &BTreeSet<usize>, quota: Quota) {
        let with_taken = |job| (job, self.experiment.samples.all(job).len());
        for variant in variants {
            let shapes = self.experiment.shape_jobs(*variant).map(with_taken).collect();
            quota.deal(shapes, rounds, self.sampler.busy_s.to_bits());
        }
    }

    fn visit(&mut self, unit: Unit, rounds: &[Vec<usize>]) -> Result<bool> {
        if self.has_given_up() {
            return Ok(false);
        }
        let pacer = self.experiment.rate_probe(unit)?;
        let host_jobs = self.host_jobs.as_mut().map(|jobs| &mut **jobs as HostJobs);
        let has_settled =
            self.sampler.visit(self.backend, host_jobs, self.experiment, pacer, rounds)?;
        self.unsettled_visits = if has_settled { 0 } else { self.unsettled_visits + 1 };
        Ok(has_settled)
    }

    fn has_given_up(&self) -> bool {
        self.unsettled_visits >= MOST_UNSETTLED_VISITS
    }
}

/// For a visit that only adds to samples which there are already.
fn unless_out_of_memory(visit: Result<bool>) -> Result<()> {
    match visit {
        Err(error) if !error.is_out_of_memory() => Err(error),
        _ => Ok(()),
    }
}
