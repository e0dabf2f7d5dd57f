//! What the gate asks of a live device.

use super::variant::Kernel;
use crate::backend::gpu::driver::Compiled;
use crate::device::{DeviceState, Probe};
use crate::error::Result;
use crate::format::Tensor;
use crate::op::{Family, Workload};
use crate::timing::Sample;
use crate::units::Bytes;

pub(crate) const PEER_PREFIX: &str = "peer ";

/// Something to time.
#[derive(Debug, Clone, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every job is a kernel")]
pub(crate) enum Job {
    /// This variant on this workload, even where another variant would be selected for it.
    Kernel(Kernel, Workload),
    Probe(Probe),
    Step(StepJob),
}

/// A network's step: one call of the job runs all of its kernels, in order.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct StepJob {
    /// The distinct kernels.
    pub kernels: Vec<(Kernel, Workload)>,
    /// Indices into `kernels`, in the order of their calls.
    pub order: Vec<usize>,
    /// The weights and the KV cache. Inputs come in turn from a pool that is larger than this, so
    /// no two layers share their weights.
    pub stored: Bytes,
}

/// One sample: `calls` back-to-back calls of the prepared job with this index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Request {
    pub job: usize,
    pub calls: u32,
}

pub(crate) trait Backend {
    /// The device as it is now.
    fn state(&self) -> DeviceState;

    /// Takes over the choices that a profile's kernels were made with, in place of a search.
    fn adopt(&mut self, _stored: &[&Kernel]) {}

    /// The variants of these families, compiled and ready. A family without kernels adds none.
    fn kernels(&mut self, families: &[Family]) -> Result<Vec<Kernel>>;

    /// The same, with progress. Given `workloads`, it compiles only the variants that can run one of them.
    fn compile(
        &mut self,
        families: &[Family],
        _workloads: Option<&[Workload]>,
        _progress: Compiled,
    ) -> Result<Vec<Kernel>> {
        self.kernels(families)
    }

    /// [`Backend::kernels`], with the variants that a trial by timing might leave out.
    fn candidates(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        self.kernels(families)
    }

    /// Installed libraries that do the same job in the place of `kernel`, to be run and timed like it.
    /// The name of each variant starts with [`PEER_PREFIX`].
    fn peers(&self, _kernel: &Kernel, _workload: &Workload) -> Result<Vec<Kernel>> {
        Ok(Vec::new())
    }

    /// The naive one of `kernels`, if there is one and the workload is small enough to time it on.
    fn yardstick<'a>(&self, _kernels: &'a [Kernel], _workload: &Workload) -> Option<&'a Kernel> {
        None
    }

    /// Whether it runs only about a million instructions a second, and so gets few and small cases.
    fn is_interpreted(&self) -> bool {
        false
    }

    /// Measures how much data it takes to outgrow the caches, where their reported sizes do not say.
    /// It may change the probes.
    fn size_pools(&mut self) -> Result<()> {
        Ok(())
    }

    /// Every probe: each memory level and access, each arithmetic unit, and the launch cost.
    fn probes(&self) -> Vec<Probe>;

    /// Refuses, without allocating, a workload that could not be run and timed in the memory
    /// that is free.
    fn check_fits(&self, workload: &Workload) -> Result<()>;

    /// Runs the kernel once on an output filled with NaNs, and returns that output.
    fn run(&mut self, kernel: &Kernel, workload: &Workload, inputs: &[Tensor]) -> Result<Tensor>;

    /// What is wrong with the kernel's output on seeded inputs, if anything.
    fn verify(&mut self, kernel: &Kernel, workload: &Workload) -> Result<Option<String>> {
        let inputs = workload.seeded_inputs()?;
        let output = self.run(kernel, workload, &inputs);
        let mismatch = workload.verify(&inputs, &output.map_err(|e| e.context(workload))?).err();
        Ok(mismatch.map(|mismatch| format!("kernel `{}` is wrong: {mismatch}", kernel.variant)))
    }

    /// Readies one family's jobs for [`Backend::time`], in place of any before them: seeded
    /// data in pools so large that every call finds its operands in no cache.
    fn prepare(&mut self, jobs: &[Job]) -> Result<()>;

    /// Takes one sample for each request, in order, keeping the device busy throughout.
    fn time(&mut self, requests: &[Request]) -> Result<Vec<Sample>>;

    /// The most calls that one sample may have.
    fn max_calls(&self) -> u32;

    /// Leaves the cores to other code until the next [`Backend::time`]. The jobs stay prepared.
    fn stand_aside(&mut self) {}

    /// Ends the timing that [`Backend::prepare`] began. Its jobs and their memory may be gone after it.
    fn rest(&mut self);

    /// Checks each primitive that the kernels are built on against its specification, and the
    /// timer against the wall clock. Returns the names of what was checked.
    fn self_test(&mut self) -> Result<Vec<String>>;
}
