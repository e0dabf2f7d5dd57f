//! The jobs that are timed together, and the part that each plays.

use crate::backend::Job;
use crate::device::{Access, Kernel, Level, MeasuredRoofs, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::op::{Family, Op, Workload};
use crate::units::Seconds;

/// A kernel variant and its calibration shapes, each with its job.
#[derive(Debug)]
pub(super) struct Variant {
    pub kernel: Kernel,
    pub shapes: Vec<(usize, Workload)>,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub jobs: Vec<Job>,
    pub variants: Vec<Variant>,
    pub probes: Vec<(usize, Probe)>,
}

impl Plan {
    /// With the probes of DRAM, of these units and of the launch cost.
    pub(super) fn for_units(probes: &[Probe], units: &[Unit]) -> Result<Self> {
        let plan = Self::of_probes(probes.iter().copied().filter(|probe| match probe.target {
            Target::Bandwidth { level, .. } => level == Level::Dram,
            Target::Rate { unit, .. } => units.contains(&unit),
            Target::Launch => true,
            Target::Issue => false,
        }));
        match units.iter().find(|unit| !has_unit(probes, **unit)) {
            Some(unit) => Err(Error::device(format!("a kernel uses {unit}, which has no probe"))),
            None => Ok(plan),
        }
    }

    pub(super) fn of_probes(probes: impl IntoIterator<Item = Probe>) -> Self {
        let probes: Vec<(usize, Probe)> = probes.into_iter().enumerate().collect();
        let jobs = probes.iter().map(|(_, probe)| Job::Probe(*probe)).collect();
        Self { jobs, probes, variants: Vec::new() }
    }

    pub(super) fn add_probe(&mut self, probe: Probe) {
        let job = self.add_job(Job::Probe(probe));
        self.probes.push((job, probe));
    }

    /// Returns the job's index.
    pub(super) fn add(&mut self, kernel: &Kernel, workload: &Workload) -> usize {
        self.add_job(Job::Kernel(kernel.clone(), workload.clone()))
    }

    /// Returns its index.
    pub(super) fn add_job(&mut self, job: Job) -> usize {
        self.jobs.push(job);
        self.jobs.len() - 1
    }

    /// Returns the variant's index. `shapes` is called only for a variant not yet in the plan.
    pub(super) fn add_variant(
        &mut self,
        kernel: &Kernel,
        shapes: impl FnOnce() -> Vec<Workload>,
    ) -> usize {
        self.variants.iter().position(|variant| variant.kernel == *kernel).unwrap_or_else(|| {
            let shapes = shapes().into_iter().map(|one| (self.add(kernel, &one), one)).collect();
            self.variants.push(Variant { kernel: kernel.clone(), shapes });
            self.variants.len() - 1
        })
    }

    /// The roofs that follow from the time of each probe's job.
    pub(super) fn roofs(&self, time_s: impl Fn(usize) -> Option<f64>) -> MeasuredRoofs {
        let timed = |(job, probe): &(usize, Probe)| Some((*probe, Seconds::new(time_s(*job)?)));
        MeasuredRoofs::from_times(self.probes.iter().filter_map(timed))
    }

    /// A probe whose time follows the memory's clock, and shows any other user of the memory.
    pub(super) fn memory_probe(&self) -> Result<(usize, Probe)> {
        self.first_probe("DRAM reads", |target| {
            matches!(target, Target::Bandwidth { level: Level::Dram, access: Access::Read, .. })
        })
    }

    /// A probe whose time follows the cores' clock.
    pub(super) fn compute_probe(&self) -> Result<(usize, Probe)> {
        self.first_probe("arithmetic", |target| matches!(target, Target::Rate { .. }))
    }

    fn first_probe(&self, what: &str, is: impl Fn(Target) -> bool) -> Result<(usize, Probe)> {
        let found = self.probes.iter().find(|(_, probe)| is(probe.target));
        found.copied().ok_or_else(|| Error::device(format!("the device has no probe of {what}")))
    }
}

impl Variant {
    pub(super) fn jobs(&self) -> impl Iterator<Item = usize> {
        self.shapes.iter().map(|(job, _)| *job)
    }
}

pub(super) fn has_unit(probes: &[Probe], unit: Unit) -> bool {
    probes.iter().any(|probe| matches!(probe.target, Target::Rate { unit: own, .. } if own == unit))
}

/// The units that could do a family's products in its own precision, fastest first, down to the
/// last that is faster than f32 arithmetic.
pub(super) fn units_by_speed(family: Family) -> &'static [Unit] {
    match family.format {
        _ if !(family.op.has_weights() || family.op == Op::Attention) => &[],
        Format::Tf32 => &[Unit::TensorTf32],
        Format::F16 => &[Unit::TensorF16, Unit::FmaF16],
        Format::Bf16 => &[Unit::TensorBf16],
        format if format.has_integer_codes() => &[Unit::TensorI8, Unit::DotI8],
        _ => &[],
    }
}
