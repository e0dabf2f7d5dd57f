//! From cases of our own kernels to trials: which fit, which are right, and what each is held to.

use std::collections::BTreeSet;

use super::{EMULATED, Session};
use crate::device::DeviceSize;
use crate::error::{Error, ErrorKind, Result};
use crate::gate::baseline::{Figure, is_steady};
use crate::gate::experiment::{NEVER_SETTLED, Part, Task, Trial};
use crate::gate::floors::{Floors, Limit};
use crate::gate::run::Rules;
use crate::gate::units::{has_unit, units_by_speed};
use crate::gate::{Answer, Case, CaseResult, Verdict};
use crate::kernel::{Job, Kernel, StepJob};
use crate::model::Point;
use crate::network::StepOperator;
use crate::op::{Family, Workload};
use crate::profile::{CalibratedKernel, Calibration};
use crate::units::{Bytes, Seconds};

const STAND_IN: &str = "this CPU stands in for a GPU, and the cost models of a GPU's kernels do not \
    describe it, so no prediction is asserted";

/// All of a case's calls of one workload, whose output is right.
struct Call<'a> {
    workload: &'a Workload,
    calls: u64,
    kernel: &'a Kernel,
    /// The profile's costs, if predictions come from one.
    stored: Option<&'a CalibratedKernel>,
}

impl Session<'_> {
    /// The results, in the order of the cases.
    pub(in crate::gate) fn check(
        &mut self,
        cases: &[&Case],
        stored: Option<&Calibration>,
        rules: Rules,
    ) -> Result<Vec<CaseResult>> {
        let mut results = cases.iter().map(|case| self.unfit(case)).collect::<Result<Vec<_>>>()?;
        let calls = cases.iter().flat_map(|case| case.subject.calls());
        let tested = Vec::from_iter(calls.map(|(workload, _)| workload.clone()));
        let families: BTreeSet<Family> = tested.iter().map(Workload::family).collect();
        if let Some(stored) = stored {
            self.backend.adopt(&Vec::from_iter(stored.kernels.iter().map(|one| &one.kernel)));
        }
        if self.reviewed.is_some() && !is_steady(self.state.threads) {
            self.findings.notes.push("a CPU is held to its baseline on one thread only".to_owned());
        }
        if self.state.size == DeviceSize::OpenclCpu {
            self.findings.notes.push(STAND_IN.to_owned());
        }
        let kernels = match self.start(&Vec::from_iter(families), Some(&tested)) {
            Err(error) if error.is_out_of_memory() => {
                let skipped = |case| CaseResult::untimed(case, Verdict::Skipped, &error);
                return Ok(cases
                    .iter()
                    .zip(results)
                    .map(|(case, own)| own.unwrap_or_else(|| skipped(case)))
                    .collect());
            }
            other => other?,
        };

        let mut verified = Vec::new();
        for (index, case) in cases.iter().enumerate() {
            (self.report)(0, &format!("verifying {}", case.name));
            if results[index].is_none() {
                match self.admit(case, &kernels, stored) {
                    Ok(Ok(calls)) => verified.push((index, calls)),
                    Ok(Err(result)) => results[index] = Some(*result),
                    Err(error) if error.is_out_of_memory() => {
                        results[index] = Some(CaseResult::untimed(case, Verdict::Skipped, error));
                    }
                    Err(error) => return Err(error),
                }
            }
            (self.report)(if results[index].is_some() { Self::STEPS_A_CASE } else { 1 }, "");
        }

        let all = |verdict, why: &str| {
            Vec::from_iter(
                verified.iter().map(|(at, _)| CaseResult::verified(cases[*at], verdict, why)),
            )
        };
        let timed = if verified.is_empty() || self.state.emulated {
            all(Verdict::Skipped, &format!("the output is right, but {EMULATED}"))
        } else {
            match self.survey() {
                Ok(true) => {
                    for (index, calls) in &verified {
                        self.add_case(cases[*index], calls, &kernels, &tested)?;
                    }
                    self.time(rules, None)?
                }
                Ok(false) => all(Verdict::Inconclusive, NEVER_SETTLED),
                Err(error) if error.is_out_of_memory() => {
                    all(Verdict::Skipped, &format!("the probes do not fit: {error}"))
                }
                Err(error) => return Err(error),
            }
        };
        verified.iter().zip(timed).for_each(|((index, _), result)| results[*index] = Some(result));
        Ok(results.into_iter().flatten().map(|result| self.completed(result, &kernels)).collect())
    }

    /// Its result, if its memory or its accuracy alone decides that.
    pub(super) fn unfit(&self, case: &Case) -> Result<Option<CaseResult>> {
        let kl_excess = case.subject.budget().kl.and_then(|budget| budget.excess());
        let excesses = Vec::from_iter(case.subject.memory_excess().into_iter().chain(kl_excess));
        if !excesses.is_empty() {
            return Ok(Some(CaseResult::untimed(case, Verdict::Fail, excesses.join(", and "))));
        }
        if case.subject.budget().is_untimed {
            return Ok(Some(CaseResult {
                reason: None,
                ..CaseResult::untimed(case, Verdict::Pass, "")
            }));
        }
        match self.check_fits(case) {
            Err(error) if case.embedded && error.kind() == ErrorKind::Input => {
                Ok(Some(CaseResult::untimed(case, Verdict::Skipped, error)))
            }
            other => other.map(|()| None),
        }
    }

    fn check_fits(&self, case: &Case) -> Result<()> {
        let memory = self.state.memory();
        if let Some(step) = case.step().filter(|step| step.memory() > memory.usable) {
            let (label, needed, id) = (step.label(), step.memory(), &self.state.id);
            return Err(Error::input(format!(
                "`{label}` needs {needed} of memory, which on {id} is more than {memory}"
            )));
        }
        case.subject.calls().iter().try_for_each(|(workload, _)| self.backend.check_fits(workload))
    }

    /// The case's calls, or its result if it is not to be timed.
    fn admit<'c>(
        &mut self,
        case: &'c Case,
        kernels: &'c [Kernel],
        profile: Option<&'c Calibration>,
    ) -> Result<Result<Vec<Call<'c>>, Box<CaseResult>>> {
        let mut parts = Vec::new();
        for (workload, calls) in case.subject.calls() {
            let family = workload.family();
            let Some(kernel) = Kernel::select(kernels, workload) else {
                let some = kernels.iter().any(|kernel| kernel.family == family);
                let what = if some { "this shape of " } else { "" };
                let why = format!("{} has no kernel for {what}{family}", self.state.id);
                return Ok(Err(CaseResult::untimed(
                    case,
                    Verdict::Skipped,
                    in_case(case, workload, &why),
                )
                .into()));
            };
            let stored = profile.and_then(|profile| profile.find(kernel));
            if profile.is_some() && stored.is_none() {
                return Err(Error::input(format!(
                    "the profile lacks this build's kernel `{}` for {family}; run `rooftest \
                     calibrate` again",
                    kernel.variant
                )));
            }
            parts.push(Call { workload, calls, kernel, stored });
        }
        if case.step().is_some_and(|step| step.workloads().next().is_none()) {
            return Ok(Err(CaseResult::untimed(
                case,
                Verdict::Skipped,
                "none of its operators has a kernel",
            )
            .into()));
        }
        for Call { workload, kernel, .. } in &parts {
            if !self.faults.contains_key(workload) {
                let fault = self.backend.verify(kernel, workload)?;
                self.faults.insert((*workload).clone(), fault);
            }
            if let Some(wrong) = &self.faults[*workload] {
                let mut result =
                    CaseResult::untimed(case, Verdict::Fail, in_case(case, workload, wrong));
                result.questions.output = Answer::Failed;
                return Ok(Err(result.into()));
            }
        }
        let is_fitted = |part: &Call| {
            part.stored
                .is_some_and(|own| own.shapes.iter().any(|one| one.workload == *part.workload))
        };
        if parts.iter().all(is_fitted) {
            let why = "the profile was calibrated on this very shape, so it proves nothing here";
            return Ok(Err(CaseResult::verified(case, Verdict::Skipped, why).into()));
        }
        Ok(Ok(parts))
    }

    fn add_case(
        &mut self,
        case: &Case,
        calls: &[Call],
        kernels: &[Kernel],
        tested: &[Workload],
    ) -> Result<()> {
        let mut parts = Vec::new();
        for &Call { workload, calls, kernel, stored } in calls {
            let variant = (self.state.size != DeviceSize::OpenclCpu)
                .then(|| self.variant_of(kernel, stored, kernels, tested))
                .transpose()?;
            let point = Point::new(kernel.terms(workload), workload);
            parts.push(Part { work: workload.into(), calls, unit: kernel.unit, variant, point });
        }
        let kernel = calls[0].kernel;
        let floor =
            case.workload().filter(|_| case.is_steady()).and_then(|one| self.floor_of(kernel, one));
        self.add_trial(
            case,
            Task::Backend(job_of(case, calls).into()),
            parts,
            floor,
            kernel.shortest_in_range(),
        );
        Ok(())
    }

    pub(in crate::gate) fn add_trial(
        &mut self,
        case: &Case,
        task: Task,
        parts: Vec<Part>,
        floor: Option<f64>,
        shortest_in_range: Seconds,
    ) {
        let reviewed = self.reviewed_figure(case);
        let known_miss = self.reviewed.as_ref().and_then(|one| one.known_miss(&case.name));
        let job = self.experiment.add(task);
        let trial = Trial {
            case: case.clone(),
            job,
            parts,
            floor,
            reviewed,
            known_miss,
            reviewed_cores: self
                .reviewed
                .as_ref()
                .map(|one| one.best_cores(&case.name))
                .unwrap_or_default(),
            shortest_in_range,
        };
        self.experiment.trials.push(trial);
    }

    /// Our own kernels are held to it only where their shares of the roof are steady.
    pub(super) fn reviewed_figure(&self, case: &Case) -> Option<Figure> {
        self.reviewed
            .as_ref()
            .filter(|_| case.is_steady() || case.is_in_runtime())?
            .figure(&case.name)
    }

    fn floor_of(&self, kernel: &Kernel, workload: &Workload) -> Option<f64> {
        let roofs = self.experiment.best_roofs();
        let compute = workload.cost().flops() / roofs.rate(kernel.unit)?;
        let limit = if compute < roofs.bound(workload, kernel.unit)? {
            Limit::Memory
        } else {
            Limit::Compute
        };
        let is_large = kernel.is_large(workload) && !workload.skips_input();
        Floors::embedded().share(&self.state, kernel, limit).filter(|_| is_large)
    }

    /// With its kernel, and with the baseline's figure even if it was not timed.
    fn completed(&self, mut result: CaseResult, kernels: &[Kernel]) -> CaseResult {
        let figure = self.experiment.reviewed.as_ref().and_then(|one| one.figure(&result.name));
        result.baseline_roof_fraction = figure.map(|figure| figure.value / 100.0);
        let kernel = result.workload().and_then(|workload| Kernel::select(kernels, workload));
        let Some(kernel) = kernel else { return result };
        let mut faster = units_by_speed(kernel.family).iter().take_while(|u| **u != kernel.unit);
        CaseResult {
            variant: Some(kernel.variant.clone()),
            unit: Some(kernel.unit),
            faster_unit: faster.find(|unit| has_unit(&self.experiment.probes, **unit)).copied(),
            ..result
        }
    }
}

fn job_of(case: &Case, calls: &[Call]) -> Job {
    let own = |call: &Call| (call.kernel.clone(), call.workload.clone());
    let Some(step) = case.step() else {
        let (kernel, workload) = own(&calls[0]);
        return Job::Kernel(kernel, workload);
    };
    let mut indices = 0..;
    let part_of = |one: &StepOperator| one.timed_as().and_then(|_| indices.next());
    let parts: Vec<Option<usize>> = step.operators().iter().map(part_of).collect();
    Job::Step(StepJob {
        kernels: calls.iter().map(own).collect(),
        order: step.calls().filter_map(|operator| parts[operator]).collect(),
        stored: Bytes::new(step.weight_bytes().get() + step.kv_cache_bytes().get()),
    })
}

/// A finding about one workload, which in a step must be named.
fn in_case(case: &Case, workload: &Workload, finding: &str) -> String {
    case.step().map_or(finding.to_owned(), |_| format!("`{workload}`: {finding}"))
}
