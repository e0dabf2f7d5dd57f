//! Drives a backend through one plan: warm-up, sample sizes and shuffled rounds.

use std::collections::HashMap;

use super::plan::Plan;
use crate::backend::{Backend, Request};
use crate::device::{DeviceSize, Probe};
use crate::error::{Error, Result};
use crate::timing::{Pace, Rounds, Sample, Screened, WarmUp};
use crate::units::Seconds;

pub(super) const ROUNDS: usize = 30;
/// The one block that follows if the first leaves anything open.
pub(super) const EXTRA_ROUNDS: usize = 45;
/// Long against the timer's resolution, and short against a scheduler's time slice.
const SAMPLE_S: f64 = 0.6e-3;
/// On a GPU, the sentinel is sampled after this many other samples.
const SENTINEL_SPACING: usize = 4;
/// Beside a family's cases on a CPU, a probe is in one of this many rounds. Only its median and its
/// best are used, and in every round the probes would take a third of the run.
pub(super) const CPU_PROBE_SPACING: usize = 3;
/// Samples of each warm-up probe in one call to the backend, which keeps it busy between them.
const WARM_UP_BATCH: usize = 8;

/// Where the device settled before, by the probe that paced it.
pub(super) type Paces = HashMap<Probe, Pace>;

/// Takes a sample of so many calls of the host's job with this index.
pub(super) type HostJobs<'a> = &'a mut dyn FnMut(usize, u32) -> Result<Sample>;

/// A backend with a plan prepared. Dropping it lets the backend rest.
pub(super) struct Sampler<'a> {
    backend: &'a mut dyn Backend,
    plan: &'a Plan,
    /// Jobs that the backend does not run. They are numbered after the plan's.
    host_jobs: Option<HostJobs<'a>>,
    /// The calls in one sample of each job.
    calls: Vec<u32>,
    /// The time of one of them, when the samples were sized.
    call_times: Vec<Seconds>,
    /// A GPU cannot tell when it is shared, so a bandwidth probe keeps watch.
    sentinel: Option<usize>,
    /// A probe is in one of this many rounds.
    pub probe_spacing: usize,
    rounds: Rounds,
    random: fastrand::Rng,
}

impl<'a> Sampler<'a> {
    pub(super) fn prepare(
        backend: &'a mut dyn Backend,
        plan: &'a Plan,
        size: DeviceSize,
    ) -> Result<Self> {
        let sampler = Self {
            backend,
            plan,
            host_jobs: None,
            calls: vec![1; plan.jobs.len()],
            call_times: vec![Seconds::default(); plan.jobs.len()],
            sentinel: Some(plan.memory_probe()?.0).filter(|_| size.is_gpu()),
            probe_spacing: 1,
            rounds: Rounds::default(),
            random: fastrand::Rng::with_seed(plan.jobs.len() as u64),
        };
        sampler.backend.prepare(&plan.jobs)?;
        Ok(sampler)
    }

    pub(super) fn add_host_jobs(&mut self, count: usize, jobs: HostJobs<'a>) {
        self.calls.resize(self.plan.jobs.len() + count, 1);
        self.call_times.resize(self.calls.len(), Seconds::default());
        self.host_jobs = Some(jobs);
    }

    /// Loads the device until its speed settles, then sizes the samples. False if it never does.
    pub(super) fn warm_up(&mut self, paces: &mut Paces) -> Result<bool> {
        // A CPU's bandwidth wanders with its neighbours and has no clock to wait for.
        let (compute, key) = self.plan.compute_probe()?;
        let pacers: Vec<usize> = self.sentinel.into_iter().chain([compute]).collect();
        self.size_samples(&pacers)?;
        let mut warm_up = WarmUp::new(paces.get(&key).copied());
        let pace = loop {
            for beat in self.time(&pacers.repeat(WARM_UP_BATCH))?.chunks(pacers.len()) {
                let busy =
                    |(job, one): (&usize, &Sample)| one.time.get() * f64::from(self.calls[*job]);
                let call_s = beat.iter().map(|sample| sample.time.get()).sum();
                let whole = Sample { time: Seconds::new(call_s), ..beat[0] };
                warm_up.add(whole, pacers.iter().zip(beat).map(busy).sum());
            }
            match warm_up.settled() {
                Some(pace) => break pace,
                None if warm_up.is_overdue() => return Ok(false),
                None => {}
            }
        };
        paces.insert(key, pace);
        self.size_samples(&(0..self.calls.len()).collect::<Vec<_>>())?;
        Ok(true)
    }

    /// Roughly, from the warm-up.
    pub(super) fn call_time(&self, job: usize) -> Seconds {
        self.call_times[job]
    }

    /// Adds `count` rounds of these jobs and the probes, and gives all rounds so far.
    pub(super) fn take_rounds(&mut self, jobs: &[usize], count: usize) -> Result<Screened> {
        let probes: Vec<usize> = self.plan.probes.iter().map(|(job, _)| *job).collect();
        let mut jobs = [jobs, &probes].concat();
        jobs.sort_unstable();
        jobs.dedup();
        jobs.retain(|job| Some(*job) != self.sentinel);
        for round in 0..count {
            self.random.shuffle(&mut jobs);
            let is_due = |job: &usize| {
                !probes.contains(job) || (round + job).is_multiple_of(self.probe_spacing)
            };
            let jobs: Vec<usize> = jobs.iter().copied().filter(is_due).collect();
            let watched = |some: &[usize]| [some, self.sentinel.as_slice()].concat();
            let rest = jobs.chunks(SENTINEL_SPACING).flat_map(watched);
            let order: Vec<usize> = self.sentinel.into_iter().chain(rest).collect();
            let samples = self.time(&order)?;
            self.rounds.push(order.into_iter().zip(samples).collect());
        }
        Ok(self.rounds.screen(self.sentinel))
    }

    /// Twice, since a first call is slow and a lone call carries the timer's own cost.
    fn size_samples(&mut self, jobs: &[usize]) -> Result<()> {
        let most = self.backend.max_calls().max(1);
        for _ in 0..2 {
            for (job, sample) in jobs.iter().zip(self.time(jobs)?) {
                let calls = (SAMPLE_S / sample.time.get()).ceil() as u32;
                self.calls[*job] = calls.max(self.calls[*job]).min(most);
                self.call_times[*job] = sample.time;
            }
        }
        Ok(())
    }

    fn time(&mut self, jobs: &[usize]) -> Result<Vec<Sample>> {
        let request = |&job: &usize| Request { job, calls: self.calls[job] };
        let (own_count, mut samples) = (self.plan.jobs.len(), Vec::new());
        for run in jobs.chunk_by(|a, b| a.max(b) < &own_count) {
            match (run[0].checked_sub(own_count), &mut self.host_jobs) {
                (Some(index), Some(sample)) => {
                    // Spinning workers would take cores from a kernel that has threads of its own.
                    self.backend.stand_aside();
                    samples.push(sample(index, self.calls[run[0]])?);
                }
                _ => samples.extend(self.backend.time(&Vec::from_iter(run.iter().map(request)))?),
            }
        }
        assert_eq!(samples.len(), jobs.len(), "a backend gives one sample for each request");
        let mut times = samples.iter().map(|sample| sample.time);
        match times.find(|time| !(time.get().is_finite() && time.get() > 0.0)) {
            Some(time) => Err(Error::device(format!("the timer is broken: a call took {time}"))),
            None => Ok(samples),
        }
    }
}

impl Drop for Sampler<'_> {
    fn drop(&mut self) {
        self.backend.rest();
    }
}
