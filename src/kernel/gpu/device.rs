//! A GPU as the gate sees it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::prepared::Prepared;
use super::{GpuKernel, GpuVariant, dispatch, variants};
use crate::backend::gpu::dispatch::{Content, Dispatch, Functions};
use crate::backend::gpu::driver::{Capabilities, Class, Compiled, Dialect, Driver};
use crate::backend::gpu::layout::device_bytes;
use crate::backend::gpu::pool::{Pool, cold_bytes, least_cold_bytes, ring_sizes};
use crate::backend::gpu::timer::{EventTimer, Order, check_timer};
use crate::backend::gpu::{probes, transfer};
use crate::backend::host_memory;
use crate::device::{DeviceState, Probe};
use crate::error::{Error, Result};
use crate::format::Tensor;
use crate::kernel::Schedule;
use crate::kernel::interface::{Backend, Job, PEER_PREFIX, Request};
use crate::kernel::matmul::opencl_variants::{NAIVE, candidate_tiles};
use crate::kernel::matmul::tiled::LocalTile;
use crate::kernel::matmul::{blas_call, search};
use crate::kernel::variant::Kernel;
use crate::model::Costs;
use crate::op::{Family, Op, Workload};
use crate::timing::Sample;
use crate::units::Bytes;

/// Enough to spread the cost of two events thinly, and few enough for the driver's queue.
const MAX_CALLS: u32 = 32;
/// An emulator runs each probe only to show that it can, so it gets this share of the work.
const EMULATED_SHRINK: u64 = 400;
/// What the naive GEMM does on one compute unit in some tens of milliseconds.
const YARDSTICK_FLOPS: u64 = 1 << 28;

/// After a failed allocation, a pool's spare room is halved up to so many times.
const MOST_HALVINGS: u32 = 3;
const SHRUNK_POOL: &str = "an allocation failed, so some cases were timed with a smaller pool of data, which \
    still outgrows the caches";

pub(crate) struct Gpu<D: Driver> {
    functions: Functions<D>,
    pool: Pool<D>,
    has_shrunk_a_pool: bool,
    prepared: Vec<Prepared>,
    timer: EventTimer,
    probes: Vec<(Probe, Dispatch)>,
    emulated: bool,
    device: Capabilities,
    /// The GEMM tile of an OpenCL GPU that has no row in our tables, once a search or a profile chose it.
    tile: Option<LocalTile>,
    /// Whether each variant that needs a trial is kept, by its name, once a trial or a profile has said.
    kept: BTreeMap<(Family, String), bool>,
    driver: D,
}

// A build without a GPU backend has no driver to give it. The rest is compiled all the same, since
// a GPU's profile predicts in any build.
#[cfg_attr(not(any(feature = "cuda", feature = "opencl")), allow(dead_code))]
pub(crate) fn open(driver: impl Driver + 'static) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Gpu::new(driver)?))
}

/// The stand-in for CUDA compiles its kernels, and Oclgrind does not.
fn is_interpreted(driver: &impl Driver) -> bool {
    driver.capabilities().dialect != Dialect::Cuda && driver.state().emulated
}

impl<D: Driver> Gpu<D> {
    pub(crate) fn new(driver: D) -> Result<Self> {
        let emulated = driver.state().emulated;
        Ok(Self {
            functions: Functions::new(),
            pool: Pool::empty(),
            has_shrunk_a_pool: false,
            prepared: Vec::new(),
            timer: EventTimer::new(!is_interpreted(&driver)),
            probes: probes::probes(
                driver.capabilities(),
                if emulated { EMULATED_SHRINK } else { 1 },
            )?,
            emulated,
            device: driver.capabilities(),
            tile: None,
            kept: BTreeMap::new(),
            driver,
        })
    }

    fn ready(&self, job: &Job) -> Result<Prepared> {
        match job {
            Job::Kernel(kernel, workload) => dispatch(kernel, workload).map(Prepared::one),
            Job::Step(step) => Prepared::step(step),
            Job::Probe(probe) => (self.probes.iter().find(|own| own.0 == *probe))
                .map(|own| Prepared::one(own.1.clone()))
                .ok_or_else(|| Error::device(format!("this GPU has no probe {probe:?}"))),
        }
    }

    /// The rings that the jobs take their operands from, grown for what any step stores.
    fn rings(&self, jobs: &[Prepared], halvings: u32) -> Result<BTreeMap<Content, u64>> {
        let least = least_cold_bytes(self.device.machine.l2_bytes.get()).min(self.cold_bytes());
        let cold = (self.cold_bytes() >> halvings).max(least);
        let for_calls = ring_sizes(jobs.iter().flat_map(|job| &job.dispatches), cold);
        let mut rings = for_calls.clone();
        // Past the driver's limit layers do share weights, but with gigabytes between two uses.
        let largest = self.driver.largest_buffer().get() / 8 * 7;
        for (content, stored) in jobs.iter().flat_map(|job| &job.stored) {
            let grown = for_calls[content].saturating_add(*stored >> halvings).min(largest);
            rings.entry(*content).and_modify(|ring| *ring = grown.max(*ring));
        }
        let needed = Bytes::new(rings.values().fold(0, |sum, ring| ring.saturating_add(sum)));
        if rings != for_calls {
            let free = self.driver.free_memory()?;
            if needed > free {
                return Err(Error::input(format!(
                    "the step needs {needed} of GPU memory, and {free} is free"
                )));
            }
        }
        Ok(rings)
    }

    fn cold_bytes(&self) -> u64 {
        let by_l2 = cold_bytes(self.device.machine.l2_bytes.get());
        match self.device.dialect {
            _ if self.is_interpreted() => 0,
            // RDNA 2 and 3 have a last cache of up to 128 MB that OpenCL does not report.
            Dialect::OpenCl(Class::OtherGpu) if !self.device.integrated => {
                by_l2.max((self.driver.state().memory_bytes.get() / 16).min(512 << 20))
            }
            _ => by_l2,
        }
    }

    fn lacks_a_tile(&self) -> bool {
        self.device.dialect == Dialect::OpenCl(Class::OtherGpu) && self.tile.is_none()
    }

    fn variants(&self, family: Family) -> Vec<GpuVariant> {
        let mut all = variants(family, self.device);
        if let Some(chosen) = self.tile {
            all.retain(|one| search::candidate_in(&one.schedule).is_none_or(|tile| tile == chosen));
        }
        all
    }

    /// Fills in what only the driver knows: how many blocks fit on a multiprocessor.
    fn with_occupancy(&self, family: Family, mut variant: GpuVariant) -> Result<Kernel> {
        let program = variant.schedule.programs(family).swap_remove(0);
        let resident = |threads: u64, shared_bytes: u64| {
            let function = self.functions.get(&program)?;
            NonZeroU32::new(self.driver.resident_blocks(
                function,
                threads as u32,
                shared_bytes as u32,
            )?)
            .ok_or_else(|| {
                Error::device(format!("{} does not fit on a multiprocessor", program.entry))
            })
        };
        variant.schedule.set_occupancy(family, &resident)?;
        Ok(variant.into_kernel(family))
    }

    /// [`Backend::compile`], before any trial.
    fn compile_all(
        &mut self,
        families: &[Family],
        workloads: Option<&[Workload]>,
        progress: Compiled,
    ) -> Result<Vec<Kernel>> {
        let has_tiles =
            |family: &Family| matches!(family.op, Op::Gemm | Op::Conv2d | Op::ConvTranspose2d);
        // An emulator's times choose nothing, so it keeps every candidate.
        if self.lacks_a_tile() && !self.emulated && families.iter().any(has_tiles) {
            let device = self.device;
            self.tile = Some(search::best_tile(self, device)?);
        }
        let of_family = |family: &Family| {
            let family = *family;
            self.variants(family).into_iter().map(move |variant| (family, variant))
        };
        let all: Vec<(Family, GpuVariant)> = families.iter().flat_map(of_family).collect();
        // The choice among variants depends on their occupancy, which only a compiled program has.
        let may_run = |(family, variant): &(Family, GpuVariant)| {
            let runs =
                |one: &Workload| one.family() == *family && variant.schedule.rank(one).is_some();
            workloads.is_none_or(|workloads| workloads.iter().any(runs))
        };
        let of_variant =
            |(family, variant): &(Family, GpuVariant)| variant.schedule.programs(*family);
        let mut programs =
            Vec::from_iter(all.iter().filter(|one| may_run(one)).flat_map(of_variant));
        // The probes too, so that nothing compiles, and the GPU never idles, between families.
        programs
            .extend(self.probes.iter().map(|(_, dispatch)| dispatch.launches[0].program.clone()));
        self.functions.load(&self.driver, &programs, progress)?;
        let kernel = |one: (Family, GpuVariant)| match may_run(&one) {
            true => self.with_occupancy(one.0, one.1),
            false => Ok(one.1.into_kernel(one.0)),
        };
        all.into_iter().map(kernel).collect()
    }

    /// Holds the kernel's trial, if it needs one and has had none.
    fn keeps(
        &mut self,
        kernel: &Kernel,
        all: &[Kernel],
        workloads: Option<&[Workload]>,
    ) -> Result<bool> {
        let Some(shape) = search::trial_shape(kernel) else { return Ok(true) };
        let key = (kernel.family, kernel.variant.clone());
        if let Some(is_kept) = self.kept.get(&key) {
            return Ok(*is_kept);
        }
        // An emulator's times choose nothing, so it keeps every variant.
        if self.emulated {
            return Ok(true);
        }
        let runs = |one: &Workload| one.family() == kernel.family && kernel.rank(one).is_some();
        if workloads.is_some_and(|workloads| !workloads.iter().any(runs)) {
            return Ok(false);
        }
        let wins = search::wins_trial(self, kernel, shape, all)?;
        self.kept.insert(key, wins);
        Ok(wins)
    }
}

impl<D: Driver> Backend for Gpu<D> {
    fn state(&self) -> DeviceState {
        let mut state = self.driver.state();
        state.warnings.extend(self.has_shrunk_a_pool.then(|| SHRUNK_POOL.to_owned()));
        DeviceState { free_memory_bytes: self.driver.free_memory().ok(), ..state }
    }

    fn adopt(&mut self, stored: &[&Kernel]) {
        if self.lacks_a_tile() {
            let tiles = stored.iter().filter_map(|kernel| match &kernel.schedule {
                Schedule::Gpu(schedule) => search::candidate_in(schedule),
                _ => None,
            });
            let fitting = candidate_tiles(self.device);
            self.tile = tiles.into_iter().find(|tile| fitting.contains(tile));
        }
        for family in stored.iter().map(|kernel| kernel.family) {
            for variant in self.variants(family) {
                let is_own = |one: &&Kernel| one.family == family && one.variant == variant.name;
                self.kept.insert((family, variant.name.clone()), stored.iter().any(is_own));
            }
        }
    }

    fn kernels(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        self.compile(families, None, &mut |_, _| ())
    }

    fn compile(
        &mut self,
        families: &[Family],
        workloads: Option<&[Workload]>,
        progress: Compiled,
    ) -> Result<Vec<Kernel>> {
        let all = self.compile_all(families, workloads, progress)?;
        let mut kept = Vec::new();
        for kernel in &all {
            if self.keeps(kernel, &all, workloads)? {
                kept.push(kernel.clone());
            }
        }
        Ok(kept)
    }

    fn candidates(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        self.compile_all(families, None, &mut |_, _| ())
    }

    fn peers(&self, kernel: &Kernel, workload: &Workload) -> Result<Vec<Kernel>> {
        let named = |name| Kernel { variant: format!("{PEER_PREFIX}{name}"), ..kernel.clone() };
        Ok(blas_call(workload)
            .and_then(|call| self.driver.peer(call))
            .into_iter()
            .map(named)
            .collect())
    }

    fn yardstick<'a>(&self, kernels: &'a [Kernel], workload: &Workload) -> Option<&'a Kernel> {
        let flops = workload.cost().flops().get() / self.device.machine.multiprocessors();
        let is_naive = |one: &&Kernel| one.family == workload.family() && one.variant == NAIVE;
        kernels.iter().find(is_naive).filter(|_| flops <= YARDSTICK_FLOPS)
    }

    fn is_interpreted(&self) -> bool {
        is_interpreted(&self.driver)
    }

    fn probes(&self) -> Vec<Probe> {
        self.probes.iter().map(|(probe, _)| *probe).collect()
    }

    fn check_fits(&self, workload: &Workload) -> Result<()> {
        let refuse = |needed: u64, free: Bytes, place: &str| match Bytes::new(needed) {
            needed if needed > free => Err(Error::input(format!(
                "{workload} needs {needed} of {place} memory, and {free} is free"
            ))),
            _ => Ok(()),
        };
        let free = self.driver.free_memory()?;
        refuse(workload.footprint().get(), free, "GPU")?;
        // Verification keeps the output on the host, and decodes a row of each input to f64.
        let row_bytes: u64 = workload.inputs().iter().map(|input| input.cols * 8).sum();
        let decoded =
            if workload.output().rows > 1 || workload.op().has_weights() { row_bytes } else { 0 };
        let on_host = device_bytes(&workload.output()).saturating_add(decoded);
        refuse(on_host, host_memory::available(), "host")?;

        let family = workload.family();
        let kernels: Vec<Kernel> = (self.variants(family).into_iter())
            .map(|variant| variant.into_kernel(family))
            .collect();
        let Some(kernel) = Kernel::select(&kernels, workload) else { return Ok(()) };
        let dispatch = super::dispatch(kernel, workload)?;
        let dispatches = self.probes.iter().map(|(_, dispatch)| dispatch).chain([&dispatch]);
        let rings = ring_sizes(dispatches, self.cold_bytes());
        let pool = rings.values().fold(0, |sum: u64, ring| sum.saturating_add(*ring));
        // Where the two share their memory, the host's copy comes out of the same budget.
        let verified = workload
            .footprint()
            .get()
            .saturating_add(if self.driver.capabilities().integrated { on_host } else { 0 });
        refuse(pool.max(verified), free, "GPU")?;
        let largest = rings.into_values().max().unwrap_or(0);
        refuse(largest, self.driver.largest_buffer(), "one buffer's")
    }

    fn run(&mut self, kernel: &Kernel, workload: &Workload, inputs: &[Tensor]) -> Result<Tensor> {
        self.rest();
        let dispatch = super::dispatch(kernel, workload)?;
        self.functions.load_dispatches(&self.driver, [&dispatch])?;
        transfer::run_once(&self.driver, &dispatch, inputs, &workload.output(), |places| {
            self.functions.call(&self.driver, &dispatch, places)
        })
        .map_err(|error| error.context(workload))
    }

    fn prepare(&mut self, jobs: &[Job]) -> Result<()> {
        self.rest();
        let jobs = jobs.iter().map(|job| self.ready(job)).collect::<Result<Vec<_>>>()?;
        let dispatches = Vec::from_iter(jobs.iter().flat_map(|job| &job.dispatches));
        self.functions
            .load_dispatches(&self.driver, dispatches.iter().copied().chain([&probes::wait(0)?]))?;
        let mut halvings = 0;
        self.pool = loop {
            // A Jetson's allocator can fail with memory to spare.
            match Pool::new(&self.driver, self.rings(&jobs, halvings)?, &dispatches) {
                Err(error) if error.is_out_of_memory() && halvings < MOST_HALVINGS => halvings += 1,
                other => break other?,
            }
        };
        self.has_shrunk_a_pool |= halvings > 0;
        self.prepared = jobs;
        Ok(())
    }

    fn time(&mut self, requests: &[Request]) -> Result<Vec<Sample>> {
        let this = &*self;
        let l2_bytes = this.driver.capabilities().machine.l2_bytes.get();
        let orders = requests.iter().map(|request| {
            let (job, calls) = (&this.prepared[request.job], request.calls);
            let queue = move |dispatch: &Dispatch| {
                this.functions.call(&this.driver, dispatch, &this.pool.next_places(dispatch))
            };
            Order {
                calls,
                lead_in: job.lead_in(calls, l2_bytes),
                dispatches: job.in_order(),
                queue,
            }
        });
        this.timer.take(&this.driver, &this.functions, orders)
    }

    fn max_calls(&self) -> u32 {
        MAX_CALLS
    }

    fn rest(&mut self) {
        self.pool = Pool::empty();
        self.prepared.clear();
    }

    fn self_test(&mut self) -> Result<Vec<String>> {
        let mut checked = self.driver.test_primitives()?;
        if !self.emulated {
            self.functions.load_dispatches(&self.driver, [&probes::wait(0)?])?;
            check_timer(&self.driver, &self.functions)?;
            checked.push("event timer".to_owned());
        }
        Ok(checked)
    }
}
