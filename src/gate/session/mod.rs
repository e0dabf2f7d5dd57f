//! One open backend, from its self-test to its last family.

mod roofs;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub(super) use roofs::Findings;

use super::baseline::{Reviewed, is_steady};
use super::family::FamilyCheck;
use super::floors::Floors;
use super::plan::{Plan, has_unit, units_by_speed};
use super::sampler::{CPU_PROBE_SPACING, EXTRA_ROUNDS, Paces, ROUNDS, Sampler};
use super::verdict::remedy;
use super::verified::{Part, Verified};
use super::{Case, CaseResult, Verdict};
use crate::backend::Backend;
use crate::device::{CalibratedKernel, Calibration, DeviceState, Kernel, Probe, Unit};
use crate::error::{Error, ErrorKind, Result};
use crate::op::{Family, Workload};
use crate::timing::{Estimate, Screened};

pub(super) const NEVER_SETTLED: &str = "the device's speed never settled: lock its clocks (on a Jetson, \
    `sudo jetson_clocks`), check its cooling and close other programs";
pub(super) const EMULATED: &str = "an emulator's times mean nothing";

/// Hears how many more steps are done, and what is being done now.
pub(super) type Report<'a> = &'a mut dyn FnMut(usize, &str);

pub(super) struct Session<'a> {
    pub backend: &'a mut dyn Backend,
    report: Report<'a>,
    pub state: DeviceState,
    self_tests: Vec<String>,
    notes: Vec<String>,
    pub probes: Vec<Probe>,
    pub paces: Paces,
    /// What this session is held to, if there is a baseline.
    reviewed: Option<Reviewed>,
    /// The clean times of each probe, over all families.
    probe_times: HashMap<Probe, Vec<f64>>,
    calibrated: Vec<CalibratedKernel>,
    /// What is wrong with the output of each workload that a case has run, if anything.
    faults: HashMap<Workload, Option<String>>,
}

impl<'a> Session<'a> {
    /// The steps that [`Session::check`] reports for each case: verifying it, and timing it.
    pub(super) const STEPS_A_CASE: usize = 2;

    pub(super) fn new(backend: &'a mut dyn Backend, report: Report<'a>) -> Self {
        Self {
            state: backend.state(),
            backend,
            report,
            self_tests: Vec::new(),
            notes: Vec::new(),
            probes: Vec::new(),
            paces: Paces::new(),
            reviewed: None,
            probe_times: HashMap::new(),
            calibrated: Vec::new(),
            faults: HashMap::new(),
        }
    }

    /// The results, in the order of the cases.
    pub(super) fn check(
        &mut self,
        cases: &[&Case],
        stored: Option<&Calibration>,
        tolerance: f64,
    ) -> Result<Vec<CaseResult>> {
        let mut results = Vec::new();
        for case in cases {
            results.push(match case.subject.memory_excess() {
                Some(excess) => Some(CaseResult::untimed(case, Verdict::Fail, excess)),
                None if case.subject.budget().is_memory_only => Some(CaseResult {
                    reason: None,
                    ..CaseResult::untimed(case, Verdict::Pass, "")
                }),
                None => self.check_fits(case).err().map(|e| too_large(case, e)).transpose()?,
            });
        }
        let calls = cases.iter().flat_map(|case| case.subject.calls());
        let families: BTreeSet<Family> = calls.map(|(workload, _)| workload.family()).collect();
        if let Some(stored) = stored {
            self.backend.adopt(&Vec::from_iter(stored.kernels.iter().map(|one| &one.kernel)));
        }
        let kernels = self.start(&Vec::from_iter(families.iter().copied()))?;
        let floors = Floors::of_class(&self.state.class)?;
        self.notes.extend(floors.note.clone());

        let mut verified = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            (self.report)(0, &format!("verifying {}", case.name));
            if results[index].is_none() {
                match self.admit(case, &kernels, stored, &floors)? {
                    Ok(one) => verified.push((index, one)),
                    Err((verdict, why)) => {
                        results[index] = Some(CaseResult::untimed(case, verdict, why));
                    }
                }
            }
            (self.report)(if results[index].is_some() { Self::STEPS_A_CASE } else { 1 }, "");
        }

        // Each family's cases share their rounds. The steps follow, one by one.
        let mut groups = BTreeMap::<_, (Vec<usize>, Vec<&Verified>)>::new();
        for (index, one) in &verified {
            let (indices, own) = groups.entry(one.case.rounds_of.ok_or(*index)).or_default();
            indices.push(*index);
            own.push(one);
        }
        for (key, (indices, own)) in groups {
            let name =
                key.map_or_else(|_| own[0].case.subject.label(), |family| family.to_string());
            (self.report)(0, &format!("timing {name}"));
            let timed = match self.time_family(&own, tolerance) {
                // Only now is it known what a step needs with its pools.
                Err(error) if key.is_err() => vec![too_large(own[0].case, error.context(name))?],
                timed => timed.map_err(|error| error.context(name))?,
            };
            for (index, result) in indices.into_iter().zip(timed) {
                results[index] = Some(result);
            }
            (self.report)(own.len(), "");
        }
        self.survey_roofs()?;
        Ok(results.into_iter().flatten().map(|result| self.with_kernel(result, &kernels)).collect())
    }

    /// Measures every roof and every variant of these families, on shapes other than `tested`.
    /// It reports a step for the roofs and one for each family.
    pub(super) fn calibrate(&mut self, families: &[Family], tested: &[Workload]) -> Result<()> {
        if self.state.emulated {
            return Err(Error::unavailable("an emulated device cannot be calibrated"));
        }
        let kernels = self.start(families)?;
        (self.report)(0, "measuring the roofs");
        self.measure(&Plan::of_probes(self.probes.clone()))?;
        (self.report)(1, "");
        for family in families {
            (self.report)(0, &format!("calibrating {family}"));
            let own: Vec<&Kernel> = kernels.iter().filter(|one| one.family == *family).collect();
            let units: Vec<Unit> = own.iter().map(|kernel| kernel.unit).collect();
            let mut plan = Plan::for_units(&self.probes, &units)?;
            for kernel in own {
                let shapes = kernel.calibration_shapes(tested);
                for shape in &shapes {
                    self.backend.check_fits(shape)?;
                    if let Some(wrong) = self.verify(kernel, shape)? {
                        return Err(Error::device(wrong).context(shape));
                    }
                }
                plan.add_variant(kernel, || shapes);
            }
            if !plan.variants.is_empty() {
                self.measure(&plan).map_err(|error| error.context(family))?;
            }
            (self.report)(1, "");
        }
        Ok(())
    }

    pub(super) fn start(&mut self, families: &[Family]) -> Result<Vec<Kernel>> {
        (self.report)(0, "preparing the kernels");
        let kernels = self.backend.kernels(families)?;
        self.self_tests = self.backend.self_test()?;
        self.probes = self.backend.probes();
        Ok(kernels)
    }

    fn check_fits(&self, case: &Case) -> Result<()> {
        let memory = self.state.memory_bytes;
        if let Some(step) = case.step().filter(|step| step.memory() > memory) {
            let (label, needed, id) = (step.label(), step.memory(), &self.state.id);
            return Err(Error::input(format!(
                "`{label}` needs {needed} of memory, and {id} has {memory}"
            )));
        }
        case.subject.calls().iter().try_for_each(|(workload, _)| self.backend.check_fits(workload))
    }

    /// The case ready to be timed, or its verdict if it is not to be.
    fn admit<'c>(
        &mut self,
        case: &'c Case,
        kernels: &'c [Kernel],
        profile: Option<&'c Calibration>,
        floors: &Floors,
    ) -> Result<Result<Verified<'c>, (Verdict, String)>> {
        let mut parts = Vec::new();
        for (workload, calls) in case.subject.calls() {
            let family = workload.family();
            let Some(kernel) = Kernel::select(kernels, workload) else {
                let some = kernels.iter().any(|kernel| kernel.family == family);
                let what = if some { "this shape of " } else { "" };
                let why = format!("{} has no kernel for {what}{family}", self.state.id);
                return Ok(Err((Verdict::Skipped, in_case(case, workload, &why))));
            };
            let stored = profile.and_then(|profile| profile.find(kernel));
            if profile.is_some() && stored.is_none() {
                return Err(Error::input(format!(
                    "the profile lacks this build's kernel `{}` for {family}; run `rooftest \
                     calibrate` again",
                    kernel.variant
                )));
            }
            parts.push(Part { workload, calls, kernel, stored });
        }
        for Part { workload, kernel, .. } in &parts {
            if !self.faults.contains_key(workload) {
                let fault = self.verify(kernel, workload)?;
                self.faults.insert((*workload).clone(), fault);
            }
            if let Some(wrong) = &self.faults[*workload] {
                return Ok(Err((Verdict::Fail, in_case(case, workload, wrong))));
            }
        }
        let is_fitted = |part: &Part| {
            part.stored
                .is_some_and(|own| own.shapes.iter().any(|one| one.workload == *part.workload))
        };
        if parts.iter().all(is_fitted) {
            let why = match parts.is_empty() {
                true => "none of its operators has a kernel",
                false => "the profile was calibrated on this very shape, so it proves nothing here",
            };
            return Ok(Err((Verdict::Skipped, why.to_owned())));
        }
        let is_large = |one: &&Workload| parts[0].kernel.is_large(one) && !one.skips_input();
        let large = case.workload().filter(|_| is_steady(self.state.threads)).filter(is_large);
        let floor = large.map(|_| floors.share(parts[0].kernel));
        Ok(Ok(Verified { case, parts, floor, reviewed_share: self.reviewed_share(case) }))
    }

    /// What is wrong with the kernel's output, if anything.
    fn verify(&mut self, kernel: &Kernel, workload: &Workload) -> Result<Option<String>> {
        let inputs = workload.seeded_inputs()?;
        let output = self.backend.run(kernel, workload, &inputs);
        let mismatch = workload.verify(&inputs, &output.map_err(|e| e.context(workload))?).err();
        Ok(mismatch.map(|mismatch| format!("kernel `{}` is wrong: {mismatch}", kernel.variant)))
    }

    fn time_family(&mut self, cases: &[&Verified], tolerance: f64) -> Result<Vec<CaseResult>> {
        let all = |verdict, why: &str| {
            Ok(cases.iter().map(|one| CaseResult::untimed(one.case, verdict, why)).collect())
        };
        let check = FamilyCheck::new(cases, self, tolerance)?;
        if self.state.emulated {
            return all(Verdict::Skipped, &format!("the output is right, but {EMULATED}"));
        }
        let mut sampler = Sampler::prepare(self.backend, &check.plan, self.state.size)?;
        if !sampler.warm_up(&mut self.paces)? {
            return all(Verdict::Inconclusive, NEVER_SETTLED);
        }
        if !self.state.size.is_gpu() && cases[0].case.step().is_none() {
            sampler.probe_spacing = CPU_PROBE_SPACING;
        }
        let (results, samples) = check.run(&mut sampler)?;
        drop(sampler);
        self.keep(&check.plan, &samples);
        Ok(results)
    }

    /// Times every job of the plan, or says why its times cannot be trusted.
    fn measure(&mut self, plan: &Plan) -> Result<()> {
        let jobs: Vec<usize> = (0..plan.jobs.len()).collect();
        let enough = |samples: &Screened| {
            let times = |job: &usize| samples.clean_times(*job).collect::<Vec<_>>();
            jobs.iter().all(|job| Estimate::of(&times(job)).is_some())
        };
        let mut sampler = Sampler::prepare(self.backend, plan, self.state.size)?;
        if !sampler.warm_up(&mut self.paces)? {
            return Err(Error::unavailable(NEVER_SETTLED));
        }
        let mut samples = sampler.take_rounds(&jobs, ROUNDS)?;
        if !enough(&samples) {
            samples = sampler.take_rounds(&jobs, EXTRA_ROUNDS)?;
        }
        drop(sampler);
        if !enough(&samples) {
            let remedy = remedy(samples.main_disturbance(jobs));
            return Err(Error::unavailable(format!("too few samples were clean; {remedy}")));
        }
        self.keep(plan, &samples);
        Ok(())
    }

    fn with_kernel(&self, result: CaseResult, kernels: &[Kernel]) -> CaseResult {
        let kernel = result.workload().and_then(|workload| Kernel::select(kernels, workload));
        let Some(kernel) = kernel else { return result };
        let mut faster = units_by_speed(kernel.family).iter().take_while(|u| **u != kernel.unit);
        CaseResult {
            variant: Some(kernel.variant.clone()),
            unit: Some(kernel.unit),
            faster_unit: faster.find(|unit| has_unit(&self.probes, **unit)).copied(),
            ..result
        }
    }
}

/// An embedded case that does not fit is skipped. Any other error ends the run.
fn too_large(case: &Case, error: Error) -> Result<CaseResult> {
    match case.embedded && error.kind() == ErrorKind::Input {
        true => Ok(CaseResult::untimed(case, Verdict::Skipped, error)),
        false => Err(error),
    }
}

/// A finding about one workload, which in a step must be named.
fn in_case(case: &Case, workload: &Workload, finding: &str) -> String {
    case.step().map_or(finding.to_owned(), |_| format!("`{workload}`: {finding}"))
}
