//! The entry to the gate, which the command line and `cargo test` share.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::run::Rules;
use super::session::Session;
use super::subject::{Budget, Subject};
use super::{Baseline, Benchmark, Case, Run, Suite};
use crate::backend::{Backend, Device};
use crate::device::{DeviceSize, Profile};
use crate::error::{Error, Result};
use crate::network::Step;
use crate::op::{Family, Workload};
use crate::progress::Progress;
use crate::timing::{MachineLock, require_optimised_build};

/// Opens the device on this many threads.
pub(super) type Open<'a> = &'a mut dyn FnMut(Option<usize>) -> Result<Box<dyn Backend>>;

type OnProgress = Box<dyn Fn(Progress<'_>) + Send + Sync>;

/// Verifies, predicts and times kernels on one device.
///
/// ```no_run
/// use rooftest::{Device, Gate, Outcome, Suite};
///
/// let gate = Gate::new(Device::preferred()?);
/// let run = gate.check(&gate.cases(&Suite::load("default")?)?)?;
/// assert_eq!(run.outcome(), Outcome::Passed, "{run}");
/// # Ok::<(), rooftest::Error>(())
/// ```
#[must_use]
pub struct Gate {
    device: Device,
    tolerance: f64,
    strict: bool,
    required: bool,
    threads: Option<usize>,
    profile: Option<Profile>,
    baseline: Option<Baseline>,
    on_progress: OnProgress,
}

impl Gate {
    /// The share by which a time may differ from its prediction, unless another is set.
    pub const DEFAULT_TOLERANCE: f64 = 0.15;

    /// A gate that calibrates live, and times a CPU on one thread and on all of them.
    pub fn new(device: Device) -> Self {
        Self {
            device,
            tolerance: Self::DEFAULT_TOLERANCE,
            strict: false,
            required: false,
            threads: None,
            profile: None,
            baseline: None,
            on_progress: Box::new(|_| ()),
        }
    }

    /// Sets the share, between 0 and 1, by which a time may differ from its prediction.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Whether one inconclusive case leaves the run without a verdict.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Whether a run has no verdict unless 90% of its cases are conclusive. Otherwise half must be.
    pub fn required(self, required: bool) -> Self {
        Self { required, ..self }
    }

    /// Times a CPU on this many threads only.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Predicts from this profile alone. One that was made in another state is refused.
    pub fn profile(self, profile: Profile) -> Self {
        Self { profile: Some(profile), ..self }
    }

    /// Asserts too that neither the roofs nor the cases' shares of them have fallen from this
    /// baseline. One that lacks this device in this power mode is refused.
    pub fn baseline(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// Calls `on_progress` between steps, and never while samples are being taken.
    pub fn on_progress(self, on_progress: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// The suite's cases on this device. It opens the device to learn its size, and times nothing.
    pub fn cases(&self, suite: &Suite) -> Result<Vec<Case>> {
        let thread_counts = self.device.thread_counts(self.threads)?;
        Ok(cases_of(suite, &self.device.to_string(), self.size()?, &thread_counts))
    }

    /// Runs all the kernels of a step in order, and holds their total to its prediction. The run has
    /// that one case. A CPU runs on the threads that were set, or else on all of them.
    pub fn check_step(&self, step: &Step) -> Result<Run> {
        let threads = self.device.thread_counts(self.threads)?.pop().flatten();
        // An absent device is reported at once, and not after a wait for the lock.
        self.size()?;
        let subject = Subject::Step(Arc::new(step.clone()), Budget::default());
        self.check(&[Case::new(&self.device.to_string(), subject, threads)])
    }

    /// Checks these cases. It waits for any other process that is timing on this machine.
    pub fn check(&self, cases: &[Case]) -> Result<Run> {
        check_tolerance(self.tolerance)?;
        self.profile.iter().try_for_each(Profile::check_is_calibrated)?;
        if let Some(case) = cases.iter().find(|case| !case.is_on(&self.device.to_string())) {
            return Err(Error::input(format!("{} is no case of {}", case.name, self.device)));
        }
        let _lock = self.begin_timing()?;
        self.check_on(cases, &mut |threads| self.device.open(threads))
    }

    /// Measures every roof and calibrates every kernel.
    pub fn calibrate(&self) -> Result<Profile> {
        let thread_counts = self.device.thread_counts(self.threads)?;
        let _lock = self.begin_timing()?;
        self.calibrate_on(&thread_counts, &mut |threads| self.device.open(threads))
    }

    /// Measures every roof and calibrates only the kernels of these workloads, on other shapes.
    /// A CPU is calibrated on the threads that were set, or else on all of them.
    pub fn calibrate_for(&self, workloads: &[Workload]) -> Result<Profile> {
        let threads = Vec::from_iter(self.device.thread_counts(self.threads)?.pop());
        let is_needed = |family: &Family| workloads.iter().any(|one| one.family() == *family);
        let families: Vec<Family> = Family::runnable().filter(is_needed).collect();
        // An absent device is reported at once, and not after a wait for the lock.
        self.size()?;
        let _lock = self.begin_timing()?;
        let tested = Suite::of(workloads.iter().cloned());
        self.calibrate_families(&families, &tested, &threads, &mut |count| self.device.open(count))
    }

    /// Times the suite's workloads beside the roofs and any peers: cuBLAS or CLBlast where they are
    /// installed, and on a CPU those in the folder that `ROOFTEST_PEERS` names. A CPU runs on the
    /// threads that were set, or else on all of them.
    pub fn benchmark(&self, suite: &Suite) -> Result<Benchmark> {
        let threads = self.device.thread_counts(self.threads)?.pop().flatten();
        let _lock = self.begin_timing()?;
        let mut backend = self.device.open(threads)?;
        let workloads = suite.workloads(backend.state().size);
        Benchmark::run(backend.as_mut(), &workloads, self.reporter(2 * workloads.len()))
    }

    pub(crate) fn size(&self) -> Result<DeviceSize> {
        match self.device {
            Device::Cpu => Ok(DeviceSize::Cpu),
            device => Ok(device.open(None)?.state().size),
        }
    }

    fn begin_timing(&self) -> Result<MachineLock> {
        begin_timing(|| self.reporter(0)(0, "waiting for another rooftest to finish"))
    }

    fn reporter(&self, total: usize) -> impl FnMut(usize, &str) {
        let mut done = 0;
        move |steps, activity| {
            done += steps;
            if !activity.is_empty() {
                (self.on_progress)(Progress::new(done, total, activity));
            }
        }
    }

    pub(super) fn check_on(&self, cases: &[Case], open: Open) -> Result<Run> {
        let thread_counts: BTreeSet<_> = cases.iter().map(|case| case.threads).collect();
        if let Some(profile) = &self.profile {
            // All of them first, so that a refusal does not come after a minute of timing.
            for threads in &thread_counts {
                profile.calibration_in(&open(*threads)?.state())?;
            }
        }
        let mut report = self.reporter(cases.len() * Session::STEPS_A_CASE);
        let (mut results, mut sessions) = (Vec::new(), Vec::new());
        for threads in thread_counts {
            let own = cases.iter().enumerate().filter(|(_, case)| case.threads == threads);
            let (indices, own): (Vec<usize>, Vec<&Case>) = own.unzip();
            let mut backend = open(threads)?;
            let mut session = Session::new(backend.as_mut(), &mut report);
            session.hold_to(self.baseline.as_ref())?;
            let stored = self.profile.as_ref().map(|one| one.calibration_in(&session.state));
            let checked = session.check(&own, stored.transpose()?, self.tolerance)?;
            results.extend(indices.into_iter().zip(checked));
            sessions.push(session.finish());
        }
        if sessions.is_empty() {
            return Err(Error::input(format!("the suite has no case for {}", self.device)));
        }
        results.sort_by_key(|(index, _)| *index);
        let Self { tolerance, strict, required, .. } = *self;
        let (from_profile, has_baseline) = (self.profile.is_some(), self.baseline.is_some());
        let rules = Rules { tolerance, strict, from_profile, has_baseline, required };
        Run::of(sessions, rules, results.into_iter().map(|(_, result)| result).collect())
    }

    pub(super) fn calibrate_on(
        &self,
        thread_counts: &[Option<usize>],
        open: Open,
    ) -> Result<Profile> {
        let families: Vec<Family> = Family::runnable().collect();
        self.calibrate_families(&families, &Suite::load("full")?, thread_counts, open)
    }

    fn calibrate_families(
        &self,
        families: &[Family],
        suite: &Suite,
        thread_counts: &[Option<usize>],
        open: Open,
    ) -> Result<Profile> {
        let mut report = self.reporter(thread_counts.len() * (families.len() + 1));
        let mut calibrations = Vec::new();
        for threads in thread_counts {
            let mut backend = open(*threads)?;
            let mut session = Session::new(backend.as_mut(), &mut report);
            session.calibrate(families, &suite.workloads(session.state.size))?;
            calibrations.push(session.finish().calibration);
        }
        Ok(Profile::new(calibrations))
    }
}

pub(super) fn check_tolerance(tolerance: f64) -> Result<()> {
    if tolerance > 0.0 && tolerance < 1.0 {
        return Ok(());
    }
    Err(Error::input(format!(
        "the tolerance is a share between 0 and 1, such as 0.15, not {tolerance}"
    )))
}

pub(super) fn begin_timing(on_wait: impl FnOnce()) -> Result<MachineLock> {
    require_optimised_build()?;
    MachineLock::acquire(on_wait)
}

/// A step's time is held to its budget on the last and largest of `thread_counts`.
pub(super) fn cases_of(
    suite: &Suite,
    device: &str,
    size: DeviceSize,
    thread_counts: &[Option<usize>],
) -> Vec<Case> {
    let mut cases = Vec::new();
    for entry in suite.entries(size) {
        for threads in thread_counts {
            let mut subject = entry.subject.clone();
            if let Subject::Step(_, budget) = &mut subject {
                budget.time = budget.time.filter(|_| Some(threads) == thread_counts.last());
            }
            let case = Case::new(device, subject, *threads);
            cases.push(Case { embedded: suite.is_embedded(), in_step: entry.in_step, ..case });
        }
    }
    cases
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("device", &self.device).finish_non_exhaustive()
    }
}
