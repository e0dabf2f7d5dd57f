//! A network's step and the trials of variants, on a driver that runs nothing and has a queue of limited depth.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rstest::rstest;

use crate::backend::gpu::driver::{
    Argument, BlasCall, Capabilities, Compiled, Dialect, Driver, Geometry, Vitals,
};
use crate::backend::gpu::machine::{Machine, size};
use crate::backend::gpu::program::GpuProgram;
use crate::device::{DeviceSize, DeviceState};
use crate::error::Result;
use crate::format::Format;
use crate::kernel::gpu::device::Gpu;
use crate::kernel::interface::{Backend, Job, Request, StepJob};
use crate::kernel::variant::Kernel;
use crate::op::{Family, Op, Workload};
use crate::timing::{Disturbance, Sample};
use crate::units::{Bytes, Seconds};

const QUEUE_DEPTH: usize = 1024;
const MEMORY: Bytes = Bytes::new(4_000_000_000);
/// Of a launch, on the host, and of a turn of the wait kernel.
const HOST_S: f64 = 2e-6;
const TURN_S: f64 = 4e-9;
const LAYER: [&str; 3] = [
    "rmsnorm:rows=1,cols=1024,format=f16",
    "gemv:n=1024,k=1024,format=f16",
    "attention:heads=16,q_len=1,kv_len=32,head_dim=64,format=f16",
];

#[derive(Default)]
struct Log {
    /// The entry point of each launch, and where its operands start.
    launches: RefCell<Vec<(String, Vec<u64>)>>,
    allocated: Cell<u64>,
    loaded: RefCell<Vec<String>>,
    largest_allocation: Option<u64>,
    /// The entry points that have one of these in their name take ten times as long.
    slow: &'static [&'static str],
}

struct Simulated {
    kernel_s: f64,
    host_s: Cell<f64>,
    /// When each launch ends.
    ends_s: RefCell<Vec<f64>>,
    log: Rc<Log>,
}

impl Simulated {
    fn idle_from_s(&self) -> f64 {
        self.ends_s.borrow().last().map_or(0.0, |end| end.max(self.host_s.get()))
    }
}

#[rustfmt::skip]
impl Driver for Simulated {
    type Buffer = ();
    type Function = String;
    type Event = f64;

    fn capabilities(&self) -> Capabilities {
        let machine = Machine::new(size(8), Bytes::new(2 << 20));
        Capabilities { machine, dialect: Dialect::Cuda, level: 87, shared_bytes_per_block: 163 << 10, integrated: false }
    }

    fn state(&self) -> DeviceState {
        DeviceState {
            id: String::new(), name: String::new(), class: String::new(), size: DeviceSize::SmallGpu,
            threads: None, memory_bytes: MEMORY, free_memory_bytes: None,
            settings: [].into(), readings: [].into(),
            warnings: Vec::new(), model: None, datasheet: None, emulated: false,
        }
    }

    fn allocate(&self, bytes: u64) -> Result<()> {
        if self.log.largest_allocation.is_some_and(|most| bytes > most) {
            return Err(crate::Error::out_of_memory("error 12"));
        }
        self.log.allocated.set(self.log.allocated.get() + bytes);
        Ok(())
    }

    fn launch(&self, entry: &String, _: Geometry, arguments: &[Argument<()>]) -> Result<()> {
        let room_s = self.ends_s.borrow().iter().rev().nth(QUEUE_DEPTH).copied().unwrap_or(0.0);
        self.host_s.set(self.host_s.get().max(room_s) + HOST_S);
        let takes_s = match arguments {
            [Argument::Null, Argument::Number(turns)] => f64::from(*turns) * TURN_S,
            _ if self.log.slow.iter().any(|name| entry.contains(name)) => self.kernel_s * 10.0,
            _ => self.kernel_s,
        };
        let end_s = self.idle_from_s() + takes_s;
        self.ends_s.borrow_mut().push(end_s);
        let starts = arguments.iter().filter_map(|argument| match argument {
            Argument::Memory(_, bytes) => Some(bytes.start),
            _ => None,
        });
        self.log.launches.borrow_mut().push((entry.clone(), starts.collect()));
        Ok(())
    }

    fn time_between(&self, start: &f64, end: &f64) -> Result<Seconds> {
        self.host_s.set(self.host_s.get().max(*end));
        Ok(Seconds::new(end - start))
    }

    fn load(&self, all: &[&GpuProgram], _: Compiled) -> Result<Vec<String>> {
        self.log.loaded.borrow_mut().extend(all.iter().map(|one| one.entry.clone()));
        Ok(all.iter().map(|one| one.entry.clone()).collect())
    }

    fn record(&self) -> Result<f64> { Ok(self.idle_from_s()) }
    fn has_happened(&self, event: &f64) -> Result<bool> { Ok(*event <= self.host_s.get()) }
    fn vitals(&self) -> Vitals { Vitals::default() }
    fn resident_blocks(&self, _: &String, _: u32, _: u32) -> Result<u32> { Ok(2) }
    fn free_memory(&self) -> Result<Bytes> { Ok(MEMORY) }
    fn write(&self, _: &(), _: u64, _: &[u8]) -> Result<()> { Ok(()) }
    fn read(&self, _: &(), _: u64, _: &mut [u8]) -> Result<()> { Ok(()) }
    fn fill(&self, _: &(), _: u8) -> Result<()> { Ok(()) }
    fn repeat(&self, _: &(), _: u64, _: u64) -> Result<()> { Ok(()) }
    fn peer(&self, _: BlasCall) -> Option<String> { None }
    fn call_peer(&self, _: BlasCall, _: &[(&(), u64)]) -> Result<()> { Ok(()) }
    fn test_primitives(&self) -> Result<Vec<String>> { Ok(Vec::new()) }
}

/// Of `layers` layers, each of which has 2 MiB of weights.
pub(super) fn step(backend: &mut dyn Backend, layers: usize, stored: u64) -> Job {
    let with_kernel = |text: &str| {
        let workload: Workload = text.parse().unwrap();
        let kernels = backend.kernels(&[workload.family()]).unwrap();
        (Kernel::select(&kernels, &workload).unwrap().clone(), workload)
    };
    let (kernels, order) = (LAYER.map(with_kernel).into(), [0, 1, 2].repeat(layers));
    Job::Step(StepJob { kernels, order, stored: Bytes::new(stored) })
}

fn time_step(
    kernel_s: f64,
    layers: usize,
    stored: u64,
    samples: usize,
) -> (Result<Vec<Sample>>, Rc<Log>) {
    let log = Rc::<Log>::default();
    let driver = Simulated {
        kernel_s,
        host_s: Cell::new(0.0),
        ends_s: RefCell::default(),
        log: log.clone(),
    };
    let mut gpu = Gpu::new(driver).unwrap();
    let job = step(&mut gpu, layers, stored);
    let requests = vec![Request { job: 0, calls: 1 }; samples];
    (gpu.prepare(&[job]).and_then(|()| gpu.time(&requests)), log)
}

#[test]
fn a_call_runs_every_kernel_in_order_and_no_two_layers_share_their_weights() {
    let (samples, log) = time_step(1e-5, 100, 0, 1);
    samples.unwrap();
    let mut launches = log.launches.take();
    launches.retain(|(entry, _)| entry != "wait");
    let entries: Vec<&str> = launches.iter().map(|(entry, _)| entry.as_str()).collect();
    assert_eq!(entries, ["rmsnorm_f16", "gemv_f16", "attention_streams_f16"].repeat(100));
    let mut weights: Vec<u64> = launches.chunks(3).map(|layer| layer[1].1[1]).collect();
    weights.sort_unstable();
    assert!(weights.windows(2).all(|pair| pair[1] - pair[0] >= 2 << 20), "{weights:?}");
}

#[test]
fn the_pool_is_larger_than_what_is_stored_unless_that_does_not_fit() {
    let (samples, log) = time_step(1e-5, 2, 3_000_000_000, 1);
    assert!(samples.is_ok() && (3_000_000_000..3_100_000_000).contains(&log.allocated.get()));
    let (samples, log) = time_step(1e-5, 2, MEMORY.get(), 1);
    assert!(samples.unwrap_err().to_string().contains("of GPU memory"));
    assert_eq!(log.allocated.get(), 0);
}

#[rstest]
#[case::all_held_though_the_host_is_the_slower(1e-6, 250, None)]
#[case::longer_than_the_queue(1e-5, 1500, None)]
#[case::the_device_catches_up(1e-6, 1500, Some(Disturbance::Starved))]
fn a_sample_is_clean_only_if_the_device_never_waited_for_the_host(
    #[case] kernel_s: f64,
    #[case] layers: usize,
    #[case] right: Option<Disturbance>,
) {
    for sample in time_step(kernel_s, layers, 0, 4).0.unwrap() {
        let has_waited = sample.time.get() > 1.001 * kernel_s * 3.0 * layers as f64;
        assert_eq!((sample.disturbance, has_waited), (right, right.is_some()));
    }
}

fn open(log: &Rc<Log>) -> Gpu<Simulated> {
    let (host_s, ends_s) = Default::default();
    Gpu::new(Simulated { kernel_s: 1e-5, host_s, ends_s, log: log.clone() }).unwrap()
}

#[rstest]
#[case::room(1000 << 20, Some(false))]
#[case::a_smaller_pool(100 << 20, Some(true))]
#[case::too_little_to_stay_cold(12 << 20, None)]
fn a_pool_shrinks_when_it_cannot_be_allocated(#[case] most: u64, #[case] is_shrunk: Option<bool>) {
    let mut gpu = open(&Rc::new(Log { largest_allocation: Some(most), ..Log::default() }));
    let job = step(&mut gpu, 100, 200 << 20);
    let prepared = gpu.prepare(&[job]).inspect_err(|error| assert!(error.is_out_of_memory()));
    let says_so = || gpu.state().warnings.iter().any(|warning| warning.contains("smaller pool"));
    assert_eq!(prepared.ok().map(|()| says_so()), is_shrunk);
}

#[test]
fn only_variants_that_can_run_a_workload_are_compiled() {
    let (log, decode) = (Rc::default(), LAYER[2].parse::<Workload>().unwrap());
    open(&log).compile(&[decode.family()], Some(&[decode]), &mut |_, _| ()).unwrap();
    let has = |name: &str| log.loaded.borrow().iter().any(|entry| entry.contains(name));
    assert_eq!(
        (has("attention_streams"), has("attention_scores")),
        (true, false),
        "{:?}",
        log.loaded
    );
}

const OLD_GEMMS: [&str; 2] = ["mma_128x128", "mma_32x128"];
const NEW_GEMMS: [&str; 3] = ["widened_128x256", "widened_16x128", "widened_32x128"];

fn q4_0_gemm() -> [Family; 1] {
    [Family::new(Op::Gemm, Format::Q4_0)]
}

fn names(kernels: Result<Vec<Kernel>>) -> Vec<String> {
    kernels.unwrap().into_iter().map(|kernel| kernel.variant).collect()
}

#[rstest]
#[case::all_win(&["mma"], &NEW_GEMMS)]
#[case::all_lose(&["widened"], &[])]
#[case::two_win(&["mma_32", "widened_128"], &NEW_GEMMS[1..])]
#[case::one_wins(&["mma_128", "widened_16", "widened_32"], &NEW_GEMMS[..1])]
fn a_variant_is_kept_if_it_wins_its_one_trial(
    #[case] slow: &'static [&'static str],
    #[case] winners: &[&str],
) {
    let log = Rc::new(Log { slow, ..Log::default() });
    let mut gpu = open(&log);
    assert_eq!(names(gpu.kernels(&q4_0_gemm())), [&OLD_GEMMS, winners].concat());
    log.launches.take();
    assert_eq!(names(gpu.kernels(&q4_0_gemm())), [&OLD_GEMMS, winners].concat());
    assert_eq!(names(gpu.candidates(&q4_0_gemm())), [&OLD_GEMMS[..], &NEW_GEMMS].concat());
    assert_eq!(log.launches.take(), []);
}

#[rstest]
#[case::from_before_the_trials(2)]
#[case::with_two_winners(4)]
fn a_profile_decides_in_the_place_of_the_trials(#[case] count: usize) {
    let log = Rc::new(Log { slow: &["mma"], ..Log::default() });
    let written = crate::file::to_yaml(&open(&log).candidates(&q4_0_gemm()).unwrap()).unwrap();
    let stored: Vec<Kernel> = crate::file::parse_yaml(&written, "").unwrap();
    let mut gpu = open(&log);
    gpu.adopt(&Vec::from_iter(&stored[..count]));
    assert_eq!(gpu.kernels(&q4_0_gemm()).unwrap(), stored[..count]);
    assert_eq!(log.launches.take(), []);
}

#[test]
fn no_trial_is_held_for_a_variant_that_no_workload_needs() {
    let log = Rc::new(Log { slow: &["mma"], ..Log::default() });
    let prefill = ["gemm:m=512,n=512,k=512,format=q4_0".parse().unwrap()];
    let kernels = open(&log).compile(&q4_0_gemm(), Some(&prefill), &mut |_, _| ());
    assert_eq!(names(kernels), [&OLD_GEMMS[..], &NEW_GEMMS[..1]].concat());
    assert!(log.launches.take().iter().all(|(entry, _)| !entry.contains("widened_16")));
}

#[test]
fn a_trial_that_does_not_fit_in_memory_is_lost() {
    let log = Log { slow: &["mma"], largest_allocation: Some(1 << 20), ..Log::default() };
    assert_eq!(names(open(&Rc::new(log)).kernels(&q4_0_gemm())), OLD_GEMMS);
}
