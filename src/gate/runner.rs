//! The entry to the gate, which the command line and `cargo test` share.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::baseline::{Reviewed, none_held};
use super::compare::live;
use super::kl_budget::KlBudget;
use super::run::Rules;
use super::session::{EMULATED, RuntimeKind, Session};
use super::subject::{Budget, Subject};
use super::{Baseline, Benchmark, Case, CaseResult, Comparison, Contender, Run, Suite};
use crate::device::{Datasheet, DeviceSize, DeviceState, Spec};
use crate::error::{Error, Result};
use crate::file::FileKind;
use crate::format::Format;
use crate::kernel::{Backend, Device};
use crate::model::runtime::{Flags, Runtime};
use crate::network::{Phase, Setting, Step};
use crate::op::{Family, Workload};
use crate::profile::Profile;
use crate::progress::Progress;
use crate::runtime::llama_cpp::{FORMATS, LlamaBench};
use crate::text::counted;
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
    /// The baseline was found by convention, and need not have this device.
    is_baseline_optional: bool,
    needs_baseline: bool,
    spec: Option<Spec>,
    samples_file: Option<PathBuf>,
    /// Nobody chose the CPU: there was no GPU.
    pub(super) is_fallback: bool,
    on_progress: OnProgress,
}

impl Gate {
    /// The share by which a time may differ from its prediction, unless another is set.
    pub const DEFAULT_TOLERANCE: f64 = crate::model::TOLERANCE;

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
            is_baseline_optional: false,
            needs_baseline: false,
            spec: None,
            samples_file: None,
            is_fallback: false,
            on_progress: Box::new(|_| ()),
        }
    }

    /// The gate of [`Device::preferred`]. If that is the CPU, [`Gate::check_suite`] has no verdict on
    /// a suite with budgets for a GPU, since the GPU may have been meant.
    pub fn preferred() -> Result<Self> {
        let device = Device::preferred()?;
        Ok(Self { is_fallback: device == Device::Cpu, ..Self::new(device) })
    }

    /// The device that it times.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Sets the share, between 0 and 1, by which a time may differ from its prediction.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Whether one inconclusive case leaves the run without a verdict.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Records that the device was named as one that must give a verdict.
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
        Self { baseline: Some(baseline), is_baseline_optional: false, ..self }
    }

    /// The same if the baseline has this device, as one from [`Baselines::load`](super::Baselines::load)
    /// may not. Otherwise drift is not asked.
    pub fn baseline_if_known(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), is_baseline_optional: true, ..self }
    }

    /// Whether a run that no baseline holds has no verdict, as a missing snapshot fails in CI.
    pub fn needs_baseline(self, needs_baseline: bool) -> Self {
        Self { needs_baseline, ..self }
    }

    /// Holds the measured roofs to this datasheet, in the device's power mode if it has modes. A
    /// device that the catalog knows is held to its own without this.
    pub fn spec(self, spec: Spec) -> Self {
        Self { spec: Some(spec), ..self }
    }

    /// Writes every raw sample of a check to this file, as JSON, for a bug report.
    pub fn record_samples(self, path: impl Into<PathBuf>) -> Self {
        Self { samples_file: Some(path.into()), ..self }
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

    /// Checks all of the suite's cases, and says what it or the baseline holds beyond them.
    pub fn check_suite(&self, suite: &Suite) -> Result<Run> {
        let mut run = self.check(&self.cases(suite)?)?;
        self.note_left_out(&mut run, suite);
        Ok(run)
    }

    pub(super) fn note_left_out(&self, run: &mut Run, suite: &Suite) {
        self.note_absent_cases(run);
        let steps = suite.budgets_left_out(run.device.size).join(", ");
        let note = format!(
            "the suite has budgets for other devices only, which were not checked: {steps}"
        );
        match (steps.is_empty(), self.is_fallback) {
            (true, _) => {}
            (false, false) => run.notes.push(note),
            (false, true) => run.add_doubt(format!(
                "{note}; no GPU was found, so say `--device cpu` if the CPU is meant"
            )),
        }
    }

    /// A baseline that was found by convention may serve several suites, unless it is insisted on.
    fn note_absent_cases(&self, run: &mut Run) {
        let reviewed = self.baseline.as_ref().and_then(|baseline| baseline.find(&run.device));
        let names = run.cases().iter().map(CaseResult::name);
        let absent = reviewed.map(|one| one.absent_from(names)).unwrap_or_default();
        let Some(first) = absent.first() else { return };
        let note = format!(
            "the baseline holds {} that this run did not ask for{} {first}",
            counted(absent.len(), "case"),
            if absent.len() == 1 { ":" } else { ", such as" }
        );
        match !self.is_baseline_optional || self.needs_baseline || self.strict {
            true => run.add_doubt(format!("{note}; if they are gone, delete their lines")),
            false => run.notes.push(note),
        }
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

    /// Calibrates the user's llama.cpp for every tensor type, in at most five minutes. A CPU is
    /// calibrated on the threads that were set, or else on all of them.
    pub fn calibrate_llama_cpp(&self, kv_format: Format, flash_attention: bool) -> Result<Profile> {
        let flags = Flags { flash_attention, kv_format };
        self.calibrate_runtime(&[Phase::Prefill, Phase::Decode].map(|phase| RuntimeKind {
            phase,
            flags,
            formats: FORMATS.into(),
        }))
    }

    /// Calibrates only what predicts this step: its kernels, or its phase and types in its runtime.
    pub fn calibrate_for_step(&self, step: &Step) -> Result<Profile> {
        match step.runtime() {
            None => self.calibrate_for(&Vec::from_iter(step.timed_workloads().cloned())),
            Some(Runtime::LlamaCpp) => self.calibrate_runtime(&[RuntimeKind::of(step)]),
            Some(other) => {
                Err(Error::input(format!("{other} is not run here; name a board of the catalog")))
            }
        }
    }

    fn calibrate_runtime(&self, kinds: &[RuntimeKind]) -> Result<Profile> {
        let threads = self.device.thread_counts(self.threads)?.pop().flatten();
        self.size()?;
        let _lock = self.begin_timing()?;
        let (mut backend, mut report) = (self.device.open(threads)?, self.reporter(0));
        let mut session = Session::new(backend.as_mut(), &mut report, None);
        let costs = session.calibrate_runtime(kinds)?;
        Ok(Profile::of_runtime(vec![session.finish().calibration], costs))
    }

    /// Times two GGUF files, or one in two builds of llama.cpp, in alternating rounds. Each ratio is
    /// the second's time over the first's, and `tolerance` is as in [`Comparison::new`].
    pub fn compare_in_llama_cpp(
        &self,
        sides: [Contender; 2],
        setting: &Setting,
        phases: &[Phase],
        tolerance: f64,
    ) -> Result<Comparison> {
        Comparison::check_tolerance(tolerance)?;
        let steps = live::steps(sides, setting, phases)?;
        let threads = self.device.thread_counts(self.threads)?.pop().flatten();
        let state = self.device.open(threads)?.state();
        if state.emulated {
            return Err(Error::unavailable(EMULATED));
        }
        let [a, b] = sides.map(|side| LlamaBench::on(&state, side.llama_cpp));
        let _lock = self.begin_timing()?;
        live::compare([a?, b?], &steps, tolerance, self.reporter(steps.len()))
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
        for case in cases {
            let measure = |budget: Arc<KlBudget>| budget.measure(&*self.on_progress);
            case.subject
                .budget()
                .kl
                .map_or(Ok(()), measure)
                .map_err(|error| error.context(&case.name))?;
        }
        let mut report = self.reporter(cases.len() * Session::STEPS_A_CASE);
        let Self { tolerance, strict, required, .. } = *self;
        let from_profile = self.profile.is_some();
        let mut rules = Rules { tolerance, strict, from_profile, has_baseline: false, required };
        let (mut results, mut sessions, mut recordings) = (Vec::new(), Vec::new(), Vec::new());
        let session_of = |case: &Case| (case.threads, case.is_in_runtime());
        for (threads, is_runtime) in BTreeSet::from_iter(cases.iter().map(session_of)) {
            let own = cases
                .iter()
                .enumerate()
                .filter(|(_, case)| session_of(case) == (threads, is_runtime));
            let (indices, own): (Vec<usize>, Vec<&Case>) = own.unzip();
            let mut backend = open(threads)?;
            let reviewed = self.reviewed(&backend.state())?;
            rules.has_baseline = reviewed.is_some();
            let mut session = Session::new(backend.as_mut(), &mut report, reviewed);
            // A datasheet is of the whole device.
            if Some(&threads) == thread_counts.last() {
                session.datasheet = self.datasheet(&session.state)?;
            }
            let runtime = own[0].step().and_then(Step::runtime);
            let costs = self.profile.as_ref().map(|one| one.costs_of(runtime)).transpose()?;
            let stored = self.profile.as_ref().map(|one| one.calibration_in(&session.state));
            results.extend(indices.into_iter().zip(match is_runtime {
                true => session.check_runtime(&own, costs.flatten(), rules)?,
                false => session.check(&own, stored.transpose()?, rules)?,
            }));
            recordings.extend(self.samples_file.as_ref().map(|_| session.recording()));
            sessions.push(session.finish());
        }
        if sessions.is_empty() {
            return Err(Error::input(format!("the suite has no case for {}", self.device)));
        }
        if let Some(path) = &self.samples_file {
            let json = serde_json::json!({ "schema": 1, "recordings": recordings });
            FileKind::Samples.write(path, &format!("{json}\n"))?;
        }
        results.sort_by_key(|(index, _)| *index);
        let unheld = none_held(results.iter().map(|(_, result)| result));
        let results = results.into_iter().map(|(index, result)| (&cases[index], result));
        let mut run = Run::of(sessions, rules, results.collect(), Vec::new())?;
        self.note_references(&mut run, unheld);
        Ok(run)
    }

    /// Says where a baseline or a datasheet was wanted and did not serve.
    fn note_references(&self, run: &mut Run, unheld: Option<String>) {
        let is_named = self.baseline.is_some() && !self.is_baseline_optional;
        let unheld = match run.rules.has_baseline {
            true => unheld,
            false => Some(
                "this device has no baseline; `rooftest accept` makes one of this run".to_owned(),
            ),
        };
        match unheld.map(|why| format!("drift was not checked: {why}")) {
            Some(doubt) if is_named || self.needs_baseline => run.add_doubt(doubt),
            note => run.notes.extend(note.filter(|_| self.baseline.is_some())),
        }
        if self.spec.is_some() && run.roof_health.is_empty() {
            run.add_doubt("no roof was held to the datasheet".to_owned());
        }
    }

    fn reviewed(&self, state: &DeviceState) -> Result<Option<&Reviewed>> {
        match &self.baseline {
            Some(baseline) if !self.is_baseline_optional => baseline.of(state).map(Some),
            other => Ok(other.as_ref().and_then(|baseline| baseline.find(state))),
        }
    }

    fn datasheet(&self, state: &DeviceState) -> Result<Option<Datasheet>> {
        let Some(spec) = &self.spec else { return Ok(state.datasheet.clone()) };
        let mode = state.settings.get("power_mode").filter(|_| spec.modes().next().is_some());
        let in_mode = mode.map(|mode| {
            spec.with_mode(mode).map_err(|error| error.context("the device's power mode"))
        });
        Ok(Some(in_mode.transpose()?.as_ref().unwrap_or(spec).datasheet()))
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
            let mut session = Session::new(backend.as_mut(), &mut report, None);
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

/// A step's time is held to its budget on the last and largest of `thread_counts`. A runtime runs on that alone.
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
            if let Subject::Step(step, budget) = &mut subject {
                if step.runtime().is_some() && Some(threads) != thread_counts.last() {
                    continue;
                }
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
