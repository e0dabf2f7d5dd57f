//! The CPU as a [`Backend`].

use std::collections::BTreeMap;

use super::{Cores, nonzero};
use crate::backend::cpu::indices::IndexCopies;
use crate::backend::cpu::isa::select::InstructionSet;
use crate::backend::cpu::plateau::measured_plateau;
use crate::backend::cpu::pools::Pools;
use crate::backend::cpu::prepared::Prepared;
use crate::backend::cpu::probes::Probes;
use crate::backend::cpu::program::{CpuProgram, Needs};
use crate::backend::cpu::topology::Topology;
use crate::backend::cpu::workers::Workers;
use crate::backend::cpu::{guarded, self_test, this_machine};
use crate::backend::host_memory;
use crate::backend::jetson::Jetson;
use crate::device::{DeviceSize, DeviceState, Probe};
use crate::error::{Error, Result};
use crate::format::Tensor;
use crate::kernel::interface::{Backend, Job, Request};
use crate::kernel::variant::Kernel;
#[cfg(feature = "peers")]
use crate::kernel::{PEER_PREFIX, peers};
use crate::op::{Family, Workload};
use crate::timing::Sample;
use crate::units::Bytes;

/// Raised whenever a kernel's speed changes, so that older profiles are refused.
const KERNEL_VERSION: u32 = 9;

/// A pool is this many times the caches. With less than 3, a part of it stays cached.
const COLD_CACHE_MULTIPLE: usize = 4;
const LEAST_COLD_CACHE_MULTIPLE: usize = 3;
/// The least allows for a system cache that Linux does not list. Past the most, the reported caches
/// are likely those of a whole host, and the size is measured.
const COLD_BYTES: std::ops::RangeInclusive<usize> = 64 << 20..=256 << 20;
/// A pool rotates through at most this share of the free memory, and at least a mebibyte.
const COLD_SHARE_OF_MEMORY: usize = 8;

/// Enough to make a sample of empty calls.
const MOST_CALLS: u32 = 1 << 16;

pub(crate) struct Cpu {
    set: InstructionSet,
    topology: Topology,
    cpus: Vec<usize>,
    cores: Cores,
    workers: Workers,
    probes: Probes,
    pools: Pools,
    prepared: Vec<Prepared>,
    warnings: Vec<String>,
}

impl Cpu {
    pub fn new(set: InstructionSet, topology: Topology, cpus: Vec<usize>) -> Result<Self> {
        let caches = topology.cache_bytes(&cpus);
        let cached: usize = caches.iter().sum();
        let cold = cold_bytes(cached, host_memory::available());
        Ok(Self {
            workers: Workers::new(&cpus)?,
            probes: Probes::new(set, cpus.len(), caches, cold),
            pools: Pools::new(cold, cpus.len()),
            cores: Cores { threads: nonzero(cpus.len()), caches: topology.caches(&cpus) },
            prepared: Vec::new(),
            warnings: Vec::new(),
            set,
            topology,
            cpus,
        })
    }

    fn program(&self, kernel: &Kernel, workload: &Workload) -> Result<Box<dyn CpuProgram>> {
        #[cfg(feature = "peers")]
        if let Some(wanted) = kernel.variant.strip_prefix(PEER_PREFIX) {
            let mut peers = peers::peers(workload, &self.cpus)?.into_iter();
            let missing = || Error::device(format!("{wanted} does not run `{workload}`"));
            return Ok(peers.find(|(name, _)| name == wanted).ok_or_else(missing)?.1);
        }
        super::program(self.set, self.cores, kernel, workload)
    }
}

fn cold_bytes(cache_bytes: usize, free: Bytes) -> usize {
    let wanted = (COLD_CACHE_MULTIPLE * cache_bytes).clamp(*COLD_BYTES.start(), *COLD_BYTES.end());
    wanted.min(affordable_bytes(free)).max(1 << 20)
}

fn affordable_bytes(free: Bytes) -> usize {
    usize::try_from(free.get()).unwrap_or(usize::MAX) / COLD_SHARE_OF_MEMORY
}

fn check_free(bytes: u128, what: impl std::fmt::Display) -> Result<()> {
    let free = host_memory::available();
    if bytes <= u128::from(free.get()) {
        return Ok(());
    }
    let needed = Bytes::new(u64::try_from(bytes).unwrap_or(u64::MAX));
    Err(Error::input(format!("{what} needs {needed} of memory, and {free} is free")))
}

impl Backend for Cpu {
    fn state(&self) -> DeviceState {
        let clock = |(key, file): (&str, &str)| {
            Some((key.to_owned(), self.topology.read(self.cpus[0], &format!("cpufreq/{file}"))?))
        };
        let mut settings = BTreeMap::from([
            ("instruction_set".to_owned(), self.set.name().to_owned()),
            ("kernel_version".to_owned(), KERNEL_VERSION.to_string()),
        ]);
        let limits = [("governor", "scaling_governor"), ("max_clock_khz", "scaling_max_freq")];
        settings.extend(limits.into_iter().filter_map(clock));
        let mut state = DeviceState {
            id: "cpu".to_owned(),
            name: self.topology.name(),
            model: self.topology.model(),
            datasheet: None,
            class: self.set.class(),
            size: DeviceSize::Cpu,
            threads: Some(self.cpus.len()),
            memory_bytes: host_memory::total(),
            free_memory_bytes: Some(host_memory::available()),
            settings,
            readings: clock(("clock_khz", "scaling_cur_freq")).into_iter().collect(),
            warnings: self.warnings.clone(),
            emulated: false,
        };
        if let Some(jetson) = Jetson::detect(&crate::backend::jetson::root()) {
            jetson.record(&mut state);
        }
        state
    }

    fn kernels(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        let variants = |family: &Family| super::variants(self.set, self.cores, *family);
        Ok(families.iter().flat_map(variants).collect())
    }

    #[cfg(feature = "peers")]
    fn peers(&self, kernel: &Kernel, workload: &Workload) -> Result<Vec<Kernel>> {
        let named =
            |(name, _)| Kernel { variant: format!("{PEER_PREFIX}{name}"), ..kernel.clone() };
        Ok(peers::peers(workload, &self.cpus)?.into_iter().map(named).collect())
    }

    fn size_pools(&mut self) -> Result<()> {
        let (caches, free) = (self.topology.cache_bytes(&self.cpus), host_memory::available());
        let cached: usize = caches.iter().sum();
        let (enough, mut cold) = (LEAST_COLD_CACHE_MULTIPLE * cached, cold_bytes(cached, free));
        let most = enough.next_power_of_two().min(affordable_bytes(free));
        if cold < enough && 2 * cold <= most {
            cold = cold.max(measured_plateau(self.set, *COLD_BYTES.start(), most)?);
            self.probes = Probes::new(self.set, self.cpus.len(), caches, cold);
            self.pools = Pools::new(cold, self.cpus.len());
        }
        // A plateau shows only where a larger working set is no slower.
        let is_unproven = cold < enough && 2 * cold > most;
        let [cold, cached] = [cold, cached].map(|bytes| Bytes::new(bytes as u64));
        self.warnings = Vec::from_iter(is_unproven.then(|| {
            format!(
                "memory allows pools of only {cold}, which may stay partly in {cached} of cache"
            )
        }));
        Ok(())
    }

    fn probes(&self) -> Vec<Probe> {
        self.probes.list()
    }

    fn check_fits(&self, workload: &Workload) -> Result<()> {
        // Refused first by a count that cannot overflow, as the sizes of its buffers might.
        let footprint = u128::from(workload.footprint().get());
        check_free(footprint.saturating_sub(self.pools.held()), format_args!("`{workload}`"))?;
        let variants = super::variants(self.set, self.cores, workload.family());
        let Some(kernel) = Kernel::select(&variants, workload) else { return Ok(()) };
        let program = self.program(kernel, workload)?;
        let needs = program.needs();
        // `run` has buffers of its own beside the pools, and returns a copy of the output.
        let inputs: usize = needs.input_bytes.iter().sum();
        let scratch = needs.scratch_bytes * self.cpus.len() + needs.shared_bytes;
        let checked = inputs.max(needs.output_bytes) + needs.output_bytes + scratch;
        let timed = self.pools.growth_for(&[needs]) + IndexCopies::least_bytes(&*program);
        check_free(timed + checked as u128, format_args!("`{workload}`"))
    }

    fn run(&mut self, kernel: &Kernel, workload: &Workload, inputs: &[Tensor]) -> Result<Tensor> {
        let program = self.program(kernel, workload)?;
        let mut run = || {
            let bytes = guarded::call_once(&*program, inputs, &mut self.workers)?;
            program.read_output(&workload.output(), inputs, bytes)
        };
        match program.team() {
            Some(team) => team.while_awake(run),
            None => run(),
        }
    }

    fn prepare(&mut self, jobs: &[Job]) -> Result<()> {
        self.prepared.clear();
        let ready = |job: &Job| match job {
            Job::Kernel(kernel, workload) => self.program(kernel, workload).map(Prepared::one),
            Job::Probe(probe) => self.probes.program(probe).map(Prepared::one),
            Job::Step(step) => {
                let programs = step.kernels.iter().map(|(kernel, one)| self.program(kernel, one));
                let stored = usize::try_from(step.stored.get()).unwrap_or(usize::MAX);
                Ok(Prepared::step(programs.collect::<Result<_>>()?, step.order.clone(), stored))
            }
        };
        let prepared = jobs.iter().map(ready).collect::<Result<Vec<_>>>()?;
        let needs: Vec<Needs> = prepared.iter().flat_map(Prepared::needs).collect();
        let indices: u128 = prepared.iter().map(Prepared::index_bytes).sum();
        check_free(self.pools.growth_for(&needs) + indices, "timing on cold data")?;
        // Pages go to the memory node of the thread that first writes them.
        let _pinned = self.workers.pin_caller();
        self.pools.grow_for(&needs)?;
        self.prepared = prepared;
        Ok(())
    }

    fn time(&mut self, requests: &[Request]) -> Result<Vec<Sample>> {
        let _pinned = self.workers.pin_caller();
        self.workers.set_spinning(true);
        let sample = |request: &Request| {
            let job = (self.prepared.get_mut(request.job))
                .ok_or_else(|| Error::device(format!("job {} was not prepared", request.job)))?;
            // SAFETY: `prepare` grew the pools for this job, and made it for these workers.
            unsafe { job.sample(request.calls, &mut self.pools, &mut self.workers) }
        };
        requests.iter().map(sample).collect()
    }

    fn max_calls(&self) -> u32 {
        MOST_CALLS
    }

    fn stand_aside(&mut self) {
        self.workers.set_spinning(false);
    }

    fn rest(&mut self) {
        self.stand_aside();
    }

    fn self_test(&mut self) -> Result<Vec<String>> {
        let mut checked = self_test::primitives(self.set)?;
        checked.push(self_test::timer()?);
        Ok(checked)
    }
}

/// The CPU, with its kernels on this many threads.
pub(crate) fn open(threads: usize) -> Result<Box<dyn Backend>> {
    let topology = this_machine();
    let most = topology.cpus().len();
    if !(1..=most).contains(&threads) {
        let range = format!("from 1 to {most}, the CPUs that this process may use");
        return Err(Error::input(format!("the number of threads must be {range}, not {threads}")));
    }
    let cpus = topology.cpus()[..threads].to_vec();
    Ok(Box::new(Cpu::new(InstructionSet::from_environment()?, topology, cpus)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::four_times_the_cache(32, 16_000, 128)]
    #[case::small_caches(2, 4000, 64)]
    #[case::a_large_hosts_cache(480, 16_000, 256)]
    #[case::a_small_cgroup(32, 512, 64)]
    #[case::no_memory(32, 0, 1)]
    fn pools_follow_the_cache_and_the_free_memory(
        #[case] cache_mib: usize,
        #[case] free_mib: u64,
        #[case] cold_mib: usize,
    ) {
        assert_eq!(cold_bytes(cache_mib << 20, Bytes::new(free_mib << 20)), cold_mib << 20);
    }
}
