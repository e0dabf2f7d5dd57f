//! Other people's kernels under the gate.

mod call;
mod timing;
mod work;

use std::collections::HashSet;

use super::runner::{begin_timing, check_tolerance};
use super::{Baseline, Gate, Outcome, Run};
use crate::device::Unit;
use crate::error::{Error, Result};
use crate::kernel::Device;

pub use call::{Call, Timing};
pub use work::Work;

/// One for each of the costs that are fitted: of a launch, a byte and a FLOP.
const FEWEST_CALIBRATION_CALLS: usize = 3;

/// Holds a kernel of your own to a share of the measured roof or to a prediction,
/// by the rules of the [`Gate`]. Whether its output is right is for your other tests to say.
///
/// ```no_run
/// use rooftest::{Call, KernelTest, Work};
///
/// let saxpy = |n: u64| {
///     Call::cold(Work::new(n, 2 * n, 12 * n), move || {
///         let (x, mut y) = (vec![1.0f32; n as usize], vec![2.0f32; n as usize]);
///         move || y.iter_mut().zip(&x).for_each(|(y, x)| *y += 0.5 * x)
///     })
/// };
/// KernelTest::new("saxpy")
///     .case(saxpy(1_000_000))
///     .floor(0.4)
///     .calibrate_on([100_000, 400_000, 3_000_000].map(saxpy))
///     .assert();
/// ```
#[derive(Debug)]
#[must_use = "nothing is timed before `assert` or `run`"]
pub struct KernelTest<'a> {
    name: String,
    device: Device,
    threads: Option<usize>,
    unit: Option<Unit>,
    floor: Option<f64>,
    tolerance: f64,
    strict: bool,
    baseline: Option<Baseline>,
    cases: Vec<Call<'a>>,
    calibration: Vec<Call<'a>>,
}

impl<'a> KernelTest<'a> {
    /// A test on one thread of the CPU. Its cases are named like `cpu::NAME::LABEL::t1`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            device: Device::Cpu,
            threads: None,
            unit: None,
            floor: None,
            tolerance: Gate::DEFAULT_TOLERANCE,
            strict: false,
            baseline: None,
            cases: Vec::new(),
            calibration: Vec::new(),
        }
    }

    /// The device that the kernel runs on, and whose roofs are measured beside it.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// The threads that a CPU kernel uses. The roofs are measured on as many.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// The arithmetic that the kernel uses. By default it is the device's fastest for a workload's
    /// format, and [`Unit::FmaF32`] for plain counts.
    pub fn unit(self, unit: Unit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    /// Adds a shape to be judged.
    pub fn case(self, call: Call<'a>) -> Self {
        self.cases([call])
    }

    /// Adds several.
    pub fn cases(mut self, calls: impl IntoIterator<Item = Call<'a>>) -> Self {
        self.cases.extend(calls);
        self
    }

    /// Asserts that each case reaches this share, between 0 and 1, of the measured roof.
    pub fn floor(self, share: f64) -> Self {
        Self { floor: Some(share), ..self }
    }

    /// Asserts that each case's time is what these other shapes, three or more, predict. They fix
    /// the costs of a launch, a byte and a FLOP, so they should lie on all sides of the cases.
    pub fn calibrate_on(mut self, calls: impl IntoIterator<Item = Call<'a>>) -> Self {
        self.calibration.extend(calls);
        self
    }

    /// Sets the share, between 0 and 1, by which a time may differ from its prediction.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Whether one inconclusive case leaves the run without a verdict.
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Asserts too that neither the roofs nor the cases' shares of them have fallen from this baseline.
    pub fn baseline(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    /// Times and judges the cases. It waits for any other test that is timing on this machine.
    pub fn run(self) -> Result<Run> {
        self.validate().map_err(|error| error.context(&self.name))?;
        let is_cpu = self.device == Device::Cpu;
        let threads = self.device.thread_counts(self.threads.or(is_cpu.then_some(1)))?.pop();
        let _lock = begin_timing(|| ())?;
        let mut backend = self.device.open(threads.flatten())?;
        self.run_on(backend.as_mut())
    }

    /// Runs it, and prints the table of its cases.
    ///
    /// # Panics
    /// Unless the run passes. A test cannot ignore itself, so one without a verdict panics too.
    #[track_caller]
    pub fn assert(self) {
        match self.run() {
            Ok(run) if run.outcome() == Outcome::Passed => println!("{run}"),
            Ok(run) => panic!("{run}"),
            Err(error) => panic!("{error}"),
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        check_tolerance(self.tolerance)?;
        let refuse = |cause: &str| Err(Error::input(cause));
        if self.cases.is_empty() {
            return refuse("it has no `case`");
        }
        if self.floor.is_none() && self.calibration.is_empty() {
            return refuse("it asserts nothing; give it a `floor` or shapes to `calibrate_on`");
        }
        if let Some(share) = self.floor.filter(|share| !(*share > 0.0 && *share <= 1.0)) {
            return refuse(&format!(
                "a floor is a share between 0 and 1, such as 0.5, not {share}"
            ));
        }
        let counts = |call: &Call| (call.work.flops, call.work.bytes);
        let calibrated: HashSet<_> = self.calibration.iter().map(counts).collect();
        if (1..FEWEST_CALIBRATION_CALLS).contains(&calibrated.len()) {
            return refuse("`calibrate_on` needs three or more shapes of different counts");
        }
        let mut all = self.cases.iter().chain(&self.calibration);
        if let Some(call) = all.find(|call| counts(call) == Default::default()) {
            return refuse(&format!("`{}` has no FLOPs and no bytes", call.work.label));
        }
        let mut labels = HashSet::new();
        for call in &self.cases {
            let label = &call.work.label;
            if calibrated.contains(&counts(call)) {
                return refuse(&format!(
                    "`{label}` has the counts of a calibration shape, so its prediction would \
                     prove nothing"
                ));
            }
            if !labels.insert(label) {
                return refuse(&format!("two cases are labelled `{label}`"));
            }
        }
        Ok(())
    }
}
