//! A simulated device as a backend: its true times, with drift, noise, neighbours and any fault.

use super::truth::{Board, Truth, hash_of};
use crate::device::{Access, DeviceSize, DeviceState, Level, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::format::Tensor;
use crate::kernel::{Backend, Job, Kernel, Request};
use crate::op::{Family, Op, Workload};
use crate::timing::{Disturbance, Sample};
use crate::units::{Bytes, Flops, Seconds};

const PROBE_S: f64 = 0.5e-3;

/// What is slower, and by which factor.
#[derive(Debug, Clone)]
pub(in crate::gate::tests) enum Fault {
    None,
    Device(f64),
    Family(Op, f64),
    Case(Workload, f64),
}

#[derive(Clone)]
pub(in crate::gate::tests) struct Simulated {
    pub board: Board,
    pub fault: Fault,
    pub(super) truth: Truth,
    pub(super) weather: Weather,
    /// Each prepared job's seconds in memory, in arithmetic and in neither, and its fault's factor.
    pub(super) jobs: Vec<([f64; 3], f64)>,
}

/// All that changes with time.
#[derive(Clone)]
pub(super) struct Weather {
    random: fastrand::Rng,
    now_s: f64,
    /// The memory's and the core's speeds wander by a few percent over seconds, each in its own phase.
    phases: [f64; 2],
    /// Whether a neighbour is there, and until when that holds.
    neighbour: (bool, f64),
}

impl Simulated {
    /// `unit` seeds the hardware, and `run` all else.
    pub(in crate::gate::tests) fn new(board: Board, unit: u64, run: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(hash_of((board, unit, run)));
        let phases = [(); 2].map(|()| std::f64::consts::TAU * random.f64());
        let weather = Weather { random, now_s: 0.0, phases, neighbour: (false, 0.0) };
        Self {
            board,
            fault: Fault::None,
            truth: Truth::new(board, unit),
            weather,
            jobs: Vec::new(),
        }
    }

    fn sample(&mut self, Request { job, calls }: Request) -> Sample {
        let (([memory_s, compute_s, fixed_s], fault), board) = (self.jobs[job], self.board);
        let Weather { random, now_s, phases, neighbour } = &mut self.weather;
        if *now_s >= neighbour.1 {
            // A tenant stays for a third of a second, and a desktop's frame for 3 ms of every 33.
            let mean_s = match (board, !neighbour.0) {
                (Board::OrinNano, true) => 0.003,
                (Board::OrinNano, false) => 0.03,
                _ => 0.3,
            };
            *neighbour = (!neighbour.0, *now_s - mean_s * random.f64().ln());
        }
        let is_shared = neighbour.0 && matches!(board, Board::SharedXeon | Board::OrinNano);
        let [by_memory, by_compute] = match (is_shared, board) {
            (false, _) => [1.0, 1.0],
            (true, Board::SharedXeon) => [1.15, 1.55],
            (true, _) => [1.6, 1.6],
        };
        // A Jetson's governor climbs in its first third of a second.
        let has_governor = matches!(board, Board::OrinNano | Board::AgxOrin);
        let clock = if has_governor { (0.4 + 0.2 * (*now_s / 0.11).floor()).min(1.0) } else { 1.0 };
        let [memory, core] = phases.map(|phase| 1.0 + 0.03 * (phase + *now_s).sin());
        let steady_s = self.truth.time_s([
            memory_s * memory * by_memory,
            compute_s * core * by_compute,
            fixed_s,
        ]);
        let (noise, luck) = (1.0 - 0.015 * random.f64().ln(), random.f64());
        // One sample in fifty stalls, and half of those are seen to.
        let time_s = steady_s / clock * fault * noise * if luck < 0.02 { 2.5 } else { 1.0 };
        *now_s += time_s * f64::from(calls);
        let issue_ratio = (if is_shared { 1.9 } else { 1.0 }) * (1.0 + 0.02 * random.f64());
        Sample {
            time: Seconds::new(time_s),
            clock_hz: has_governor.then_some(clock * 1e9),
            issue_ratio: (!self.truth.is_gpu()).then_some(issue_ratio),
            disturbance: (luck < 0.01).then_some(Disturbance::Preempted),
        }
    }
}

impl Backend for Simulated {
    fn state(&self) -> DeviceState {
        let (id, size, threads) = match self.truth.multiprocessors {
            1 => ("cpu", DeviceSize::Cpu, Some(1)),
            ..32 => ("cuda:0", DeviceSize::SmallGpu, None),
            _ => ("cuda:0", DeviceSize::LargeGpu, None),
        };
        DeviceState {
            id: id.to_owned(),
            name: format!("{:?}", self.board),
            model: None,
            class: "simulated".to_owned(),
            size,
            threads,
            memory_bytes: Bytes::new(if size == DeviceSize::LargeGpu { 80 << 30 } else { 8 << 30 }),
            free_memory_bytes: None,
            settings: Default::default(),
            readings: Default::default(),
            warnings: Vec::new(),
            datasheet: self.board.spec().map(|spec| spec.datasheet()),
            emulated: false,
        }
    }

    fn kernels(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        Ok(families.iter().map(|family| self.truth.kernel(*family)).collect())
    }

    fn probes(&self) -> Vec<Probe> {
        let Truth { bytes_per_s, fma_per_s, gemm_per_s, .. } = self.truth;
        let bandwidth = |level, access, per_s: f64| {
            let moved = Bytes::new((per_s * PROBE_S) as u64);
            Target::Bandwidth { level, access, working_set: moved, moved }
        };
        let rate =
            |unit, per_s: f64| Target::Rate { unit, flops: Flops::new((per_s * PROBE_S) as u64) };
        let targets = [
            bandwidth(Level::Dram, Access::Read, bytes_per_s),
            bandwidth(Level::Dram, Access::Triad, 0.97 * bytes_per_s),
            bandwidth(Level::L2, Access::Read, 3.0 * bytes_per_s),
            rate(Unit::FmaF32, fma_per_s),
            Target::Launch,
        ];
        let tensor = self.truth.is_gpu().then(|| rate(Unit::TensorF16, gemm_per_s));
        targets.into_iter().chain(tensor).map(|target| Probe { target, variant: 0 }).collect()
    }

    fn check_fits(&self, _: &Workload) -> Result<()> {
        Ok(())
    }

    fn run(&mut self, _: &Kernel, _: &Workload, _: &[Tensor]) -> Result<Tensor> {
        Err(Error::device("only times are simulated"))
    }

    fn verify(&mut self, _: &Kernel, _: &Workload) -> Result<Option<String>> {
        Ok(None)
    }

    fn prepare(&mut self, jobs: &[Job]) -> Result<()> {
        let fault = |workload: Option<&Workload>| match &self.fault {
            Fault::Device(by) => *by,
            Fault::Family(op, by) if workload.is_some_and(|own| own.op() == *op) => *by,
            Fault::Case(case, by) if workload == Some(case) => *by,
            _ => 1.0,
        };
        let ready = |job: &Job| match job {
            Job::Kernel(kernel, workload) => {
                (self.truth.parts_s(kernel, workload), fault(Some(workload)))
            }
            Job::Probe(Probe { target: Target::Bandwidth { .. }, .. }) => {
                ([PROBE_S, 0.0, 0.0], fault(None))
            }
            Job::Probe(Probe { target: Target::Rate { .. }, .. }) => {
                ([0.0, PROBE_S, 0.0], fault(None))
            }
            Job::Probe(_) | Job::Step(_) => ([0.0, 0.0, self.truth.launch_s], fault(None)),
        };
        self.jobs = jobs.iter().map(ready).collect();
        Ok(())
    }

    fn time(&mut self, requests: &[Request]) -> Result<Vec<Sample>> {
        Ok(requests.iter().map(|request| self.sample(*request)).collect())
    }

    fn max_calls(&self) -> u32 {
        32
    }

    fn rest(&mut self) {}

    fn self_test(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
