//! The one sampling loop: warm-up, sample sizes and shuffled rounds.

use std::collections::{BTreeSet, HashMap};

use super::{Experiment, Task};
use crate::error::{Error, Result};
use crate::kernel::{Backend, Job, Request};
use crate::timing::{Pace, Sample, WarmUp, median, screen};
use crate::units::Seconds;

/// Long against the timer's resolution, and short against a scheduler's time slice.
const SAMPLE_S: f64 = 0.4e-3;
/// On a GPU, the sentinel is sampled after this many other samples.
const SENTINEL_SPACING: usize = 4;
/// Samples of each warm-up probe in one call to the backend, which keeps it busy between them.
const WARM_UP_BATCH: usize = 8;

/// Takes a sample of so many calls of the user's closure with this index.
pub(in crate::gate) type HostJobs<'a> = &'a mut dyn FnMut(usize, u32) -> Result<Sample>;

/// What is kept from one visit to the next.
pub(in crate::gate) struct Sampler {
    is_gpu: bool,
    /// The calls in one sample of each job that has been sized, and roughly the time of one.
    sizes: HashMap<usize, (u32, Seconds)>,
    /// Where the device settled before, by the job that paced it.
    paces: HashMap<usize, Pace>,
    /// The sum of all samples. It stands in for the clock, so that a simulated device has one too.
    pub busy_s: f64,
    random: fastrand::Rng,
}

/// A backend with some jobs prepared. Dropping it lets the backend rest.
struct Visit<'a, 'h> {
    sampler: &'a mut Sampler,
    backend: &'a mut dyn Backend,
    host_jobs: Option<HostJobs<'h>>,
    tasks: &'a [Task],
    /// The backend's jobs, in the order in which it knows them.
    prepared: Vec<usize>,
}

impl Sampler {
    pub(in crate::gate) fn new(is_gpu: bool) -> Self {
        let (sizes, paces) = Default::default();
        Self { is_gpu, sizes, paces, busy_s: 0.0, random: fastrand::Rng::with_seed(0) }
    }

    pub(super) fn call_time(&self, job: usize) -> Option<Seconds> {
        self.sizes.get(&job).map(|(_, time)| *time)
    }

    pub(in crate::gate) fn settled_clock_hz(&self) -> Option<f64> {
        median(self.paces.values().filter_map(Pace::clock_hz))
    }

    pub(super) fn shuffle(&mut self, jobs: &mut [usize]) {
        self.random.shuffle(jobs);
    }

    /// Takes these rounds, each a shuffle of its jobs, and adds them to the experiment's samples.
    /// `pacer` is a probe of arithmetic. False, with no round taken, if the device never settles.
    pub(in crate::gate) fn visit(
        &mut self,
        backend: &mut dyn Backend,
        host_jobs: Option<HostJobs>,
        experiment: &mut Experiment,
        pacer: usize,
        rounds: &[Vec<usize>],
    ) -> Result<bool> {
        // A GPU cannot tell when it is shared, so a bandwidth probe keeps watch.
        let sentinel = Some(experiment.memory_probe()?).filter(|_| self.is_gpu);
        // Each round has an empty call, which shows where the host has put the threads' cores.
        let launch = experiment.samples.launch;
        let with_launch =
            |own: &Vec<usize>| [own, launch.filter(|job| !own.contains(job)).as_slice()].concat();
        let rounds = Vec::from_iter(rounds.iter().map(with_launch));
        let jobs = BTreeSet::from_iter(rounds.concat().into_iter().chain(sentinel).chain([pacer]));
        let backend_job = |job: &usize| match &experiment.tasks[*job] {
            Task::Backend(own) => Some((*job, Job::clone(own))),
            Task::Host(_) => None,
        };
        let (prepared, own): (Vec<_>, Vec<_>) = jobs.iter().filter_map(backend_job).unzip();
        let mut visit =
            Visit { sampler: self, backend, host_jobs, tasks: &experiment.tasks, prepared };
        visit.backend.prepare(&own)?;
        // A GPU cools while its memory is laid out. A CPU is busy with that, and stays warm.
        let is_cold = visit.sampler.is_gpu || visit.sampler.paces.is_empty();
        if is_cold && !visit.warm_up(sentinel, pacer)? {
            return Ok(false);
        }
        let fresh = jobs.into_iter().filter(|job| !visit.sampler.sizes.contains_key(job));
        visit.size_samples(Vec::from_iter(fresh))?;
        let taken = rounds.iter().map(|jobs| visit.take_round(jobs, sentinel));
        let mut taken = taken.collect::<Result<Vec<_>>>()?;
        drop(visit);
        screen(&mut taken, sentinel);
        experiment.samples.add_visit(taken);
        Ok(true)
    }
}

impl Visit<'_, '_> {
    /// Loads the device until its speed settles. False if it never does.
    fn warm_up(&mut self, sentinel: Option<usize>, pacer: usize) -> Result<bool> {
        // A CPU's bandwidth wanders with its neighbours and has no clock to wait for.
        let pacers: Vec<usize> = sentinel.into_iter().chain([pacer]).collect();
        self.size_samples(pacers.clone())?;
        let mut warm_up = WarmUp::new(self.sampler.paces.get(&pacer).copied());
        loop {
            for beat in self.time(&pacers.repeat(WARM_UP_BATCH))?.chunks(pacers.len()) {
                let busy =
                    |(job, one): (&usize, &Sample)| one.time.get() * f64::from(self.calls(*job));
                let call_s = beat.iter().map(|sample| sample.time.get()).sum();
                let whole = Sample { time: Seconds::new(call_s), ..beat[0] };
                warm_up.add(whole, pacers.iter().zip(beat).map(busy).sum());
            }
            if let Some(pace) = warm_up.settled() {
                self.sampler.paces.insert(pacer, pace);
                return Ok(true);
            }
            if warm_up.is_overdue() {
                return Ok(false);
            }
        }
    }

    /// Short jobs twice, since a first call is slow and a lone call carries the timer's own cost.
    fn size_samples(&mut self, mut jobs: Vec<usize>) -> Result<()> {
        let most = self.backend.max_calls().max(1);
        for _ in 0..2 {
            for (job, sample) in jobs.iter().zip(self.time(&jobs)?) {
                let calls = ((SAMPLE_S / sample.time.get()).ceil() as u32).max(self.calls(*job));
                self.sampler.sizes.insert(*job, (calls.min(most), sample.time));
            }
            jobs.retain(|job| self.calls(*job) > 1);
        }
        Ok(())
    }

    fn take_round(
        &mut self,
        jobs: &[usize],
        sentinel: Option<usize>,
    ) -> Result<Vec<(usize, Sample)>> {
        let mut jobs = Vec::from_iter(jobs.iter().copied().filter(|job| Some(*job) != sentinel));
        self.sampler.random.shuffle(&mut jobs);
        let watched = |some: &[usize]| [some, sentinel.as_slice()].concat();
        let rest = jobs.chunks(SENTINEL_SPACING).flat_map(watched);
        let order: Vec<usize> = sentinel.into_iter().chain(rest).collect();
        let samples = self.time(&order)?;
        Ok(order.into_iter().zip(samples).collect())
    }

    fn calls(&self, job: usize) -> u32 {
        self.sampler.sizes.get(&job).map_or(1, |(calls, _)| *calls)
    }

    fn time(&mut self, jobs: &[usize]) -> Result<Vec<Sample>> {
        let (tasks, mut samples) = (self.tasks, Vec::new());
        let is_backends = |job: &usize| matches!(tasks[*job], Task::Backend(_));
        for run in jobs.chunk_by(|a, b| is_backends(a) && is_backends(b)) {
            let calls = self.calls(run[0]);
            if let (Task::Host(index), Some(sample)) = (&tasks[run[0]], &mut self.host_jobs) {
                // Spinning workers would take cores from a kernel that has threads of its own.
                self.backend.stand_aside();
                samples.push(sample(*index, calls)?);
                continue;
            }
            let request = |job: &usize| Request {
                job: self.prepared.partition_point(|earlier| earlier < job),
                calls: self.calls(*job),
            };
            let requests = Vec::from_iter(run.iter().map(request));
            samples.extend(self.backend.time(&requests)?);
        }
        assert_eq!(samples.len(), jobs.len(), "a backend gives one sample for each request");
        for (job, Sample { time, .. }) in jobs.iter().zip(&samples) {
            if !(time.get().is_finite() && time.get() > 0.0) {
                return Err(Error::device(format!("the timer is broken: a call took {time}")));
            }
            self.sampler.busy_s += time.get() * f64::from(self.calls(*job));
        }
        Ok(samples)
    }
}

impl Drop for Visit<'_, '_> {
    fn drop(&mut self) {
        self.backend.rest();
    }
}
