//! Which samples are taken where each is a start of another program, and takes seconds.
//!
//! A round has every open trial and a share of the calibration shapes, shuffled, so that the device's
//! drift is in both. The roofs are probed just after each trial. On a CPU those probes also tell
//! whether another hardware thread shares a core, which cannot be seen while the program runs. There
//! they also come just before it, since a neighbour that has paused is soon back.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::evidence::Look;
use super::judgement::Judgement;
use super::{Experiment, HostJobs, NEVER_SETTLED, Sampler, Task};
use crate::error::{Error, Result};
use crate::gate::run::Rules;
use crate::gate::session::Report;
use crate::kernel::Backend;
use crate::timing::Sample;

/// The fewest whose interval has ends, so that a case can fail at the first look.
const FIRST_ROUNDS: usize = 11;
/// What is undecided then gets more rounds, up to so many in all, or for this long. A neighbour
/// may stay on a core for a minute, which is over a hundred rounds of a small model.
const MOST_ROUNDS: usize = 300;
const LONGEST_EXTRA: Duration = Duration::from_secs(180);
const SAMPLES_A_SHAPE: usize = 4;
/// Enough for the round's drift factor.
const FEWEST_SHAPES_A_ROUND: usize = 3;
/// A calibration alone takes rounds of all its shapes, as many of these as fit in this time.
const CALIBRATION_ROUNDS: [usize; 2] = [2, 7];
const CALIBRATION_TIME: Duration = Duration::from_secs(270);

pub(in crate::gate) struct Starts<'a> {
    pub backend: &'a mut dyn Backend,
    pub sampler: &'a mut Sampler,
    pub experiment: &'a mut Experiment,
    pub report: Report<'a>,
}

impl Starts<'_> {
    /// On each side of a start.
    pub(in crate::gate) const PROBE_ROUNDS: usize = 6;

    pub(in crate::gate) fn calibrate(&mut self, host_jobs: HostJobs) -> Result<()> {
        let (start, [fewest, most]) = (Instant::now(), CALIBRATION_ROUNDS);
        for round in 1..=most {
            for variant in 0..self.experiment.variants.len() {
                (self.report)(0, &format!("timing llama.cpp, round {round}"));
                let shapes = Vec::from_iter(self.experiment.shape_jobs(variant));
                self.take_round(shapes, host_jobs)?;
            }
            if round >= fewest
                && start.elapsed().mul_f64((round + 1) as f64 / round as f64) > CALIBRATION_TIME
            {
                break;
            }
        }
        Ok(())
    }

    pub(in crate::gate) fn run(&mut self, host_jobs: HostJobs, rules: Rules) -> Result<Judgement> {
        let mut open = BTreeSet::from_iter(0..self.experiment.trials.len());
        (1..=FIRST_ROUNDS).try_for_each(|round| self.round_of(&open, round, host_jobs))?;
        let look_at = |experiment: &Experiment, trials: &BTreeSet<usize>| {
            let mut look = Look::new(experiment);
            Vec::from_iter(
                trials.iter().map(|trial| (*trial, look.evidence(&experiment.trials[*trial]))),
            )
        };
        let mut evidence =
            Vec::from_iter(look_at(self.experiment, &open).into_iter().map(|(_, own)| own));
        let first = Vec::from_iter(evidence.iter().map(|one| one.rule(rules)));
        open.retain(|trial| !first[*trial].is_final_at_once());
        let (start, mut round) = (Instant::now(), FIRST_ROUNDS);
        while !open.is_empty() && round < MOST_ROUNDS && start.elapsed() < LONGEST_EXTRA {
            round += 1;
            self.round_of(&open, round, host_jobs)?;
            look_at(self.experiment, &open)
                .into_iter()
                .for_each(|(trial, own)| evidence[trial] = own);
            open.retain(|trial| !evidence[*trial].rule(rules).is_final_after(&first[*trial], true));
        }
        let results = self
            .experiment
            .trials
            .iter()
            .zip(&evidence)
            .map(|(trial, own)| own.result(&trial.case, rules));
        (self.report)(evidence.len(), "");
        Ok(Judgement { cases: results.collect(), ..self.experiment.judge_device(&evidence) })
    }

    /// Each variant has rounds of its own, since decode and prefill drift apart.
    fn round_of(
        &mut self,
        open: &BTreeSet<usize>,
        round: usize,
        host_jobs: HostJobs,
    ) -> Result<()> {
        (self.report)(0, &format!("timing llama.cpp, round {round}"));
        let variant_of =
            |experiment: &Experiment, trial: usize| experiment.trials[trial].variants().next();
        for variant in
            BTreeSet::from_iter(open.iter().map(|trial| variant_of(self.experiment, *trial)))
        {
            let experiment = &*self.experiment;
            let mut jobs = Vec::from_iter(
                variant.into_iter().flat_map(|variant| experiment.shape_jobs(variant)),
            );
            let count =
                (jobs.len() * SAMPLES_A_SHAPE).div_ceil(FIRST_ROUNDS).max(FEWEST_SHAPES_A_ROUND);
            self.sampler.shuffle(&mut jobs);
            jobs.sort_by_key(|job| experiment.samples.all(*job).len());
            jobs.truncate(count);
            let trials = open.iter().filter(|trial| variant_of(experiment, **trial) == variant);
            jobs.extend(trials.map(|trial| experiment.trials[*trial].job));
            self.take_round(jobs, host_jobs)?;
        }
        Ok(())
    }

    fn take_round(&mut self, mut jobs: Vec<usize>, host_jobs: HostJobs) -> Result<()> {
        self.sampler.shuffle(&mut jobs);
        let round = self.experiment.samples.begin_round();
        for job in jobs {
            let Task::Host(index) = self.experiment.tasks[job] else { continue };
            let has_ratio = self.issue_ratio().is_some();
            let before = if has_ratio { self.probe_beside(job)? } else { None };
            // It runs while the backend rests.
            let sample = host_jobs(index, 1)?;
            let issue_ratio = before.into_iter().chain(self.probe_beside(job)?).reduce(f64::max);
            self.experiment.samples.add_to_last_visit(job, round, Sample { issue_ratio, ..sample });
        }
        Ok(())
    }

    /// Probes the roofs if the job is a trial's, and gives the issue ratio that they had.
    fn probe_beside(&mut self, job: usize) -> Result<Option<f64>> {
        let Some(trial) = self.experiment.trials.iter().find(|trial| trial.job == job) else {
            return Ok(None);
        };
        let rounds = vec![self.experiment.watched().to_vec(); Self::PROBE_ROUNDS];
        let pacer = self.experiment.rate_probe(trial.parts[0].unit)?;
        if !self.sampler.visit(self.backend, None, self.experiment, pacer, &rounds)? {
            return Err(Error::unavailable(NEVER_SETTLED));
        }
        Ok(self.issue_ratio())
    }

    fn issue_ratio(&self) -> Option<f64> {
        self.experiment.samples.issue_ratio_of_last_visit(self.experiment.watched())
    }
}
