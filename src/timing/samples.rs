//! All the samples of a run, by job. None is ever dropped or taken afresh.

use std::collections::BTreeMap;

use super::statistics::{median, quantile};
use super::{Disturbance, Placements, Sample};

/// The lowest issue ratios are those of a core that was not shared, but for a stray reading.
const UNSHARED_QUANTILE: f64 = 0.002;
/// A visit had its cores to itself if this share of its samples did.
const VISIT_QUANTILE: f64 = 0.9;
/// An unshared core's ratio is steady within a few percent, and a shared one's is about twice as high.
const UNSHARED_WITHIN: f64 = 1.1;
/// Up to this, it was shared for half of the time at most.
const PARTLY_SHARED_WITHIN: f64 = 1.5;

/// A sample, and when it was taken.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Observation {
    /// A visit is some rounds in a row. Both are counted over the whole run.
    pub visit: u32,
    pub round: u32,
    pub time_s: f64,
    /// See [`Sample::issue_ratio`].
    pub issue_ratio: Option<f64>,
    pub disturbance: Option<Disturbance>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Samples {
    jobs: Vec<Vec<Observation>>,
    /// The job of the empty call, if that is made on several threads.
    pub launch: Option<usize>,
    visits: u32,
    rounds: u32,
}

/// Tells the samples that had a core to themselves.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Unshared {
    /// The issue ratio of such a core, on a device that has one.
    pub issue_ratio: Option<f64>,
}

impl Unshared {
    /// `known` is the issue ratio of these cores when an earlier run had them alone. Without that, a
    /// core that is shared all through a run cannot be told from a slower one.
    pub(crate) fn or_as_known(self, known: Option<f64>) -> Self {
        Self { issue_ratio: self.issue_ratio.map(|own| known.map_or(own, |known| own.min(known))) }
    }

    /// The factor by which a neighbour slowed a loop that needs the core's whole width, unless it was
    /// there for most of this sample.
    pub(crate) fn slight_slowdown(self, one: &Observation) -> Option<f64> {
        let factor = one.issue_ratio? / self.issue_ratio?;
        (factor <= PARTLY_SHARED_WITHIN).then_some(factor.max(1.0))
    }

    pub(crate) fn holds_for(self, one: &Observation) -> bool {
        one.issue_ratio
            .zip(self.issue_ratio)
            .is_none_or(|(own, least)| own <= least * UNSHARED_WITHIN)
    }
}

impl Samples {
    pub(crate) fn new(launch: Option<usize>) -> Self {
        Self { launch, ..Self::default() }
    }

    /// Each round has its screened samples, with the index of the job that each is of.
    pub(crate) fn add_visit(&mut self, rounds: Vec<Vec<(usize, Sample)>>) {
        for samples in rounds {
            // A sentinel is in a round many times, and counts once.
            for (job, Sample { time, issue_ratio, disturbance, .. }) in BTreeMap::from_iter(samples)
            {
                let (visit, round) = (self.visits, self.rounds);
                self.add(
                    job,
                    Observation { visit, round, time_s: time.get(), issue_ratio, disturbance },
                );
            }
            self.rounds += 1;
        }
        self.visits += 1;
    }

    /// The number of a round whose samples are added one by one.
    pub(crate) fn begin_round(&mut self) -> u32 {
        self.rounds += 1;
        self.rounds - 1
    }

    pub(crate) fn add_to_last_visit(&mut self, job: usize, round: u32, sample: Sample) {
        let (Sample { time, issue_ratio, disturbance, .. }, visit) =
            (sample, self.visits.saturating_sub(1));
        self.add(job, Observation { visit, round, time_s: time.get(), issue_ratio, disturbance });
    }

    pub(crate) fn add(&mut self, job: usize, one: Observation) {
        self.jobs.resize_with(self.jobs.len().max(job + 1), Vec::new);
        self.jobs[job].push(one);
    }

    /// In the order taken.
    pub(crate) fn all(&self, job: usize) -> &[Observation] {
        self.jobs.get(job).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn clean(&self, job: usize) -> impl Iterator<Item = &Observation> + Clone {
        self.all(job).iter().filter(|one| one.disturbance.is_none())
    }

    pub(crate) fn clean_in(&self, job: usize, visit: u32) -> impl Iterator<Item = &Observation> {
        let all = self.all(job);
        let own = all[all.partition_point(|one| one.visit < visit)..].iter();
        own.take_while(move |one| one.visit == visit).filter(|one| one.disturbance.is_none())
    }

    pub(crate) fn clean_times_s(&self, job: usize) -> Vec<f64> {
        self.clean(job).map(|one| one.time_s).collect()
    }

    pub(crate) fn median_s(&self, job: usize) -> Option<f64> {
        median(self.clean_times_s(job))
    }

    /// The shortest time, clean or not: whatever disturbed it, the device was that fast.
    pub(crate) fn best_s(&self, job: usize) -> Option<f64> {
        self.all(job).iter().map(|one| one.time_s).min_by(f64::total_cmp)
    }

    pub(crate) fn placements(&self) -> Placements {
        Placements::new(self.launch.into_iter().flat_map(|job| self.clean(job)))
    }

    /// By the lowest issue ratios of this run.
    pub(crate) fn unshared(&self) -> Unshared {
        let ratios = self.jobs.iter().flatten().filter_map(|one| one.issue_ratio);
        Unshared { issue_ratio: quantile(ratios, UNSHARED_QUANTILE) }
    }

    /// The highest that these jobs had but for a stray reading, on a device that has such a ratio.
    pub(crate) fn issue_ratio_of_last_visit(&self, jobs: &[usize]) -> Option<f64> {
        let is_last = |one: &&Observation| one.visit + 1 == self.visits;
        let own = jobs.iter().flat_map(|job| self.all(*job).iter().rev().take_while(is_last));
        quantile(own.filter_map(|one| one.issue_ratio), VISIT_QUANTILE)
    }

    /// What spoilt the most samples of these jobs.
    pub(crate) fn main_disturbance(
        &self,
        jobs: impl IntoIterator<Item = usize>,
    ) -> Option<Disturbance> {
        let mut counts = BTreeMap::<Disturbance, usize>::new();
        let samples = jobs.into_iter().flat_map(|job| self.all(job));
        for disturbance in samples.filter_map(|sample| sample.disturbance) {
            *counts.entry(disturbance).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(disturbance, _)| disturbance)
    }
}
