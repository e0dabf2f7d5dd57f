//! How far apart the cores of a case's threads were.
//!
//! A hypervisor moves virtual CPUs between dies. On two dies of a Zen 5 an empty call took four times
//! as long, and llama.cpp a fifth longer, though no core was shared and no roof was lower. Memory was
//! half as fast again, so shapes move in both directions, and no one factor of drift follows them.

use std::collections::BTreeSet;

use super::{Experiment, Trial};
use crate::device::Target;
use crate::gate::baseline::BestCores;
use crate::timing::{Observation, median};

/// On one die, an empty call varies by less than this factor, whoever shares its cores.
const FAR_FACTOR: f64 = 3.0;

impl Experiment {
    /// The job of the empty call, if that is made on several threads.
    pub(super) fn launch_probe(&self, threads: Option<usize>) -> Option<usize> {
        let job = self.probes.iter().position(|probe| matches!(probe.target, Target::Launch));
        job.filter(|_| threads > Some(1))
    }

    /// Those of this run, on a device that has an issue ratio.
    pub(in crate::gate) fn best_cores(&self, threads: Option<usize>) -> Option<BestCores> {
        let issue_ratio = Some(self.samples.unshared().issue_ratio?);
        let launch_ns = self.launch_probe(threads).and_then(|job| self.least_launch_ns(job));
        Some(BestCores { issue_ratio, launch_ns })
    }

    /// Tells the starts around which the cores were much further apart than in the baseline.
    pub(super) fn was_far_apart(&self, trial: &Trial, start: &Observation) -> bool {
        let job = self.launch_probe(trial.case.threads);
        let Some((job, then_ns)) = job.zip(trial.reviewed_cores.launch_ns) else { return false };
        let around = start.visit.saturating_sub(1)..=start.visit;
        around.filter_map(|visit| self.launch_ns(job, visit)).any(|ns| ns > FAR_FACTOR * then_ns)
    }

    /// Whether the host moved the cores together or apart between the samples of these jobs.
    pub(super) fn cores_moved(&self, trial: &Trial, jobs: impl Iterator<Item = usize>) -> bool {
        let Some(launch) = self.launch_probe(trial.case.threads) else { return false };
        let visits =
            BTreeSet::from_iter(jobs.flat_map(|job| self.samples.all(job)).map(|one| one.visit));
        let times_ns =
            Vec::from_iter(visits.into_iter().filter_map(|visit| self.launch_ns(launch, visit)));
        let least_ns = times_ns.iter().copied().fold(f64::INFINITY, f64::min);
        times_ns.iter().any(|ns| *ns > FAR_FACTOR * least_ns)
    }

    fn least_launch_ns(&self, job: usize) -> Option<f64> {
        let visits = self.samples.all(job).chunk_by(|a, b| a.visit == b.visit);
        visits.filter_map(|own| self.launch_ns(job, own[0].visit)).reduce(f64::min)
    }

    fn launch_ns(&self, job: usize, visit: u32) -> Option<f64> {
        median(self.samples.clean_in(job, visit).map(|one| one.time_s * 1e9))
    }
}
