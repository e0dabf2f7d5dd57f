//! A backend in virtual time, whose every sample a test can script.
//!
//! Its memory moves 1 GB/s. Its kernels reach 80% of that, and a launch takes 5 us.

use std::cell::RefCell;
use std::rc::Rc;

use crate::device::{Access, DeviceSize, DeviceState, Level, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::format::{Tensor, quantise_activations};
use crate::kernel::tests::scripted::ScriptedSchedule;
use crate::kernel::{Backend, Job, Kernel, Request, Schedule};
use crate::op::{Family, Op, Workload};
use crate::timing::{Disturbance, Sample};
use crate::units::{Bytes, Flops, Seconds};

const MEMORY_BYTES: u64 = 100_000_000;

/// A sample about to be reported, for the script to change.
pub(super) struct Moment<'a> {
    pub now_s: f64,
    /// How long the whole sample would take undisturbed.
    pub length_s: f64,
    /// `None` for a probe or a step.
    pub workload: Option<&'a Workload>,
    pub is_step: bool,
    pub is_empty_call: bool,
    pub random: &'a mut fastrand::Rng,
    /// What the nominal time is multiplied by.
    pub slowdown: f64,
    pub clock_hz: Option<f64>,
    pub issue_ratio: Option<f64>,
    pub disturbance: Option<Disturbance>,
}

impl Moment<'_> {
    pub(super) fn is(&self, text: &str) -> bool {
        self.workload == Some(&text.parse().unwrap())
    }
}

/// What the gate has done to the device.
#[derive(Default)]
pub(super) struct Log {
    pub now_s: f64,
    /// The workload of each sample of a kernel.
    pub timed: Vec<Workload>,
    pub verified: usize,
    pub spinning: bool,
}

#[derive(Clone)]
pub(super) struct Scripted {
    pub state: DeviceState,
    /// The kernel drops the last product of each row of this workload.
    pub wrong_on: Option<Workload>,
    pub revision: u32,
    pub log: Rc<RefCell<Log>>,
    script: Rc<dyn Fn(&mut Moment)>,
    pub random: fastrand::Rng,
    jobs: Vec<Job>,
}

impl Scripted {
    pub(super) fn cpu(script: impl Fn(&mut Moment) + 'static) -> Self {
        let state = DeviceState {
            id: "cpu".to_owned(),
            name: "Scripted".to_owned(),
            class: "scripted".to_owned(),
            size: DeviceSize::Cpu,
            threads: Some(1),
            memory_bytes: Bytes::new(MEMORY_BYTES),
            free_memory_bytes: None,
            settings: [("power_mode".to_owned(), "15W".to_owned())].into(),
            readings: Default::default(),
            warnings: Vec::new(),
            model: None,
            datasheet: None,
            emulated: false,
        };
        let (script, random) = (Rc::new(script), fastrand::Rng::with_seed(1));
        Self {
            state,
            wrong_on: None,
            revision: 0,
            log: Rc::default(),
            script,
            random,
            jobs: Vec::new(),
        }
    }

    pub(super) fn gpu(script: impl Fn(&mut Moment) + 'static) -> Self {
        let mut device = Self::cpu(script);
        device.state.id = "cuda:0".to_owned();
        (device.state.size, device.state.threads) = (DeviceSize::SmallGpu, None);
        device
    }
}

fn nominal_s(job: &Job) -> f64 {
    let kernel_s = |workload: &Workload| 5e-6 + workload.cost().bytes().get() as f64 / 0.8e9;
    match job {
        Job::Kernel(_, workload) => kernel_s(workload),
        Job::Step(step) => step.order.iter().map(|index| kernel_s(&step.kernels[*index].1)).sum(),
        Job::Probe(Probe { target: Target::Launch, .. }) => 5e-6,
        Job::Probe(probe) => 1e-3 * f64::from(1 + probe.variant),
    }
}

impl Backend for Scripted {
    fn state(&self) -> DeviceState {
        let mut state = self.state.clone();
        state.readings.insert("samples".to_owned(), self.log.borrow().timed.len().to_string());
        state
    }

    fn kernels(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        let kernel = |family: &Family| Kernel {
            variant: "usual".to_owned(),
            family: *family,
            unit: Unit::FmaF32,
            schedule: Schedule::Scripted(ScriptedSchedule { revision: self.revision }),
        };
        Ok(families.iter().filter(|family| family.op == Op::Gemv).map(kernel).collect())
    }

    fn probes(&self) -> Vec<Probe> {
        let bandwidth = |level, access, moved| {
            let (working_set, moved) = (Bytes::new(1 << 20), Bytes::new(moved));
            Target::Bandwidth { level, access, working_set, moved }
        };
        let rate = |unit, flops| Target::Rate { unit, flops: Flops::new(flops) };
        let probes = [
            (bandwidth(Level::Dram, Access::Read, 1_000_000), 0),
            (bandwidth(Level::Dram, Access::Read, 1_000_000), 1),
            (bandwidth(Level::Dram, Access::Copy, 1_050_000), 0),
            (bandwidth(Level::L2, Access::Read, 9_000_000), 0),
            (rate(Unit::FmaF32, 20_000_000), 0),
            (rate(Unit::TensorF16, 200_000_000), 0),
            (Target::Launch, 0),
        ];
        probes.map(|(target, variant)| Probe { target, variant }).into()
    }

    fn check_fits(&self, workload: &Workload) -> Result<()> {
        let fits = workload.footprint().get() <= MEMORY_BYTES;
        fits.then_some(()).ok_or_else(|| Error::input("it does not fit"))
    }

    fn run(&mut self, _: &Kernel, workload: &Workload, inputs: &[Tensor]) -> Result<Tensor> {
        self.log.borrow_mut().verified += 1;
        let (mut x, weights) = (inputs[0].row_values(0), &inputs[1]);
        if weights.format().has_row_scale() {
            let narrow: Vec<f32> = x.iter().map(|x| *x as f32).collect();
            let (codes, scale) = quantise_activations(&narrow);
            x = codes.iter().map(|code| f64::from(*code) * f64::from(scale)).collect();
        }
        x.truncate(x.len() - usize::from(self.wrong_on.as_ref() == Some(workload)));
        let dot = |row| x.iter().zip(weights.row_values(row)).map(|(x, w)| x * w).sum::<f64>();
        Tensor::from_fn(workload.act(), 1, weights.rows(), |_, col| dot(col) as f32)
    }

    fn prepare(&mut self, jobs: &[Job]) -> Result<()> {
        self.jobs = jobs.to_vec();
        self.log.borrow_mut().spinning = true;
        Ok(())
    }

    fn time(&mut self, requests: &[Request]) -> Result<Vec<Sample>> {
        let mut log = self.log.borrow_mut();
        let mut samples = Vec::new();
        for request in requests {
            assert!((1..=self.max_calls()).contains(&request.calls));
            let job = &self.jobs[request.job];
            let workload = if let Job::Kernel(_, workload) = job { Some(workload) } else { None };
            let mut moment = Moment {
                now_s: log.now_s,
                length_s: nominal_s(job) * f64::from(request.calls),
                workload,
                is_step: matches!(job, Job::Step(_)),
                is_empty_call: matches!(job, Job::Probe(Probe { target: Target::Launch, .. })),
                random: &mut self.random,
                slowdown: 1.0,
                clock_hz: None,
                issue_ratio: None,
                disturbance: None,
            };
            (self.script)(&mut moment);
            let Moment { slowdown, clock_hz, issue_ratio, disturbance, .. } = moment;
            let time = Seconds::new(nominal_s(job) * slowdown);
            log.now_s += time.get() * f64::from(request.calls);
            log.timed.extend(workload.cloned());
            samples.push(Sample { time, clock_hz, issue_ratio, disturbance });
        }
        Ok(samples)
    }

    fn max_calls(&self) -> u32 {
        64
    }

    fn stand_aside(&mut self) {
        self.log.borrow_mut().spinning = false;
    }

    /// As a GPU does.
    fn rest(&mut self) {
        self.stand_aside();
        self.jobs.clear();
    }

    fn self_test(&mut self) -> Result<Vec<String>> {
        Ok(vec!["script".to_owned()])
    }
}
