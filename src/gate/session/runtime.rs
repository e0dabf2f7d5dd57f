//! Steps in llama.cpp as trials, and the calibration that predicts them.

use std::collections::BTreeSet;

use super::{EMULATED, Session};
use crate::device::{Level, Unit};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Format;
use crate::gate::experiment::{NEVER_SETTLED, Part, Starts, Task, Variant};
use crate::gate::run::Rules;
use crate::gate::units::{has_unit, units_by_speed};
use crate::gate::{Case, CaseResult, Verdict, Work};
use crate::model::runtime::{Demand, Flags, PhaseCosts, Runtime, RuntimeCosts, calibrated_terms};
use crate::model::{CostModel, Point, Term};
use crate::network::{Phase, Step};
use crate::op::{Family, Op};
use crate::runtime::llama_cpp::{LlamaBench, calibration_steps};
use crate::timing::Sample;
use crate::units::Seconds;

/// The factors on a calibrated prediction between which 9 of 10 validation rows lie.
const VALIDATED_RANGE: [f64; 2] = [0.85, 1.15];
/// A build with its CPU's vector instructions streams q4_0 and q8_0 at twice this share of the roof.
const LEAST_SHARE_OF_BANDWIDTH: f64 = 0.35;

/// The steps of one phase that are run with the same flags. They share a cost model.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::gate) struct Kind {
    pub phase: Phase,
    pub flags: Flags,
    /// All that their products have.
    pub formats: BTreeSet<Format>,
}

impl Kind {
    pub(in crate::gate) fn of(step: &Step) -> Self {
        Self { phase: step.phase(), flags: step.flags(), formats: step.demand().formats() }
    }

    fn has(&self, step: &Step) -> bool {
        (self.phase, self.flags) == (step.phase(), step.flags())
    }

    fn point(&self, demand: &Demand, threads: Option<usize>) -> Point {
        // Every calibration has models in q8_0.
        let formats = BTreeSet::from_iter(self.formats.iter().copied().chain([Format::Q8_0]));
        point_of(calibrated_terms(demand, &Vec::from_iter(formats), self.flags, threads))
    }
}

/// A step is of many shapes, so it has no place among others.
fn point_of(terms: Vec<Term>) -> Point {
    Point { terms, position: Vec::new() }
}

/// The program, and the step of each host job.
struct Jobs {
    bench: LlamaBench,
    steps: Vec<Step>,
}

impl Jobs {
    fn add(&mut self, step: Step) -> Task {
        self.steps.push(step);
        Task::Host(self.steps.len() - 1)
    }

    fn sample(&mut self, index: usize) -> Result<Sample> {
        let step = &self.steps[index];
        let time = self.bench.time(step).map_err(|error| error.context(step.network()))?;
        Ok(Sample { time, clock_hz: None, issue_ratio: None, disturbance: None })
    }
}

impl Session<'_> {
    /// The results of steps in llama.cpp, in the order of the cases.
    pub(in crate::gate) fn check_runtime(
        &mut self,
        cases: &[&Case],
        stored: Option<&RuntimeCosts>,
        rules: Rules,
    ) -> Result<Vec<CaseResult>> {
        let mut jobs = self.jobs()?;
        let mut results = Vec::new();
        for case in cases {
            results.push(
                self.unfit(case)?
                    .map_or_else(|| self.unrunnable(case, &mut jobs.bench), |own| Ok(Some(own)))?,
            );
        }
        let open = cases.iter().zip(&results).filter(|(_, result)| result.is_none());
        let open = Vec::from_iter(open.filter_map(|(case, _)| Some((*case, case.step()?))));
        let mut timed = Vec::new();
        if !open.is_empty() {
            self.start(&[], None)?;
            timed = match self.survey()? {
                true => self.time_steps(&open, &mut jobs, stored, rules)?,
                false => Vec::from_iter(open.iter().map(|(case, _)| {
                    CaseResult::untimed(case, Verdict::Inconclusive, NEVER_SETTLED)
                })),
            };
        }
        let mut timed = timed.into_iter();
        let best_cores = self.experiment.best_cores();
        let with_build = |result| CaseResult {
            best_cores,
            runtime_build: Some(jobs.bench.build.clone().unwrap_or_default()),
            ..result
        };
        let results =
            results.into_iter().filter_map(|own| own.or_else(|| timed.next().map(with_build)));
        let held = |(result, case): (CaseResult, &&Case)| {
            let baseline_roof_fraction =
                self.reviewed_figure(case).map(|figure| figure.value / 100.0);
            CaseResult { baseline_roof_fraction, ..result }
        };
        Ok(results.zip(cases).map(held).collect())
    }

    /// Calibrates llama.cpp for these kinds of step, which have the same flags.
    pub(in crate::gate) fn calibrate_runtime(&mut self, kinds: &[Kind]) -> Result<RuntimeCosts> {
        let mut jobs = self.jobs()?;
        self.start(&[], None)?;
        if self.state.emulated || !self.survey()? {
            return Err(Error::unavailable(if self.state.emulated {
                EMULATED
            } else {
                NEVER_SETTLED
            }));
        }
        kinds.iter().try_for_each(|kind| self.add_calibration(kind, &mut jobs))?;
        self.starts().calibrate(&mut |index, _| jobs.sample(index))?;
        let costs = |phase| {
            let (kind, variant) = kinds
                .iter()
                .zip(&self.experiment.variants)
                .find(|(kind, _)| kind.phase == phase)?;
            self.costs_of(kind, variant)
        };
        let (prefill, decode) = (costs(Phase::Prefill), costs(Phase::Decode));
        let warnings = Vec::from_iter(self.far_from_the_roof(decode.as_ref()));
        let (name, build, flags) = (Runtime::LlamaCpp, jobs.bench.build, kinds[0].flags);
        Ok(RuntimeCosts {
            name,
            build,
            flags,
            threads: self.state.threads,
            datasheet: None,
            steps: Vec::new(),
            prefill,
            decode,
            warnings,
        })
    }

    fn costs_of(&self, kind: &Kind, variant: &Variant) -> Option<PhaseCosts> {
        let mut costs = variant.phase_costs(&self.experiment.samples, VALIDATED_RANGE)?;
        // What the tiny models alone say of q8_0 is no cost of a real one.
        costs
            .seconds_per
            .retain(|name, _| kind.formats.contains(&Format::Q8_0) || !name.starts_with("q8_0"));
        Some(costs)
    }

    fn jobs(&self) -> Result<Jobs> {
        Ok(Jobs { bench: LlamaBench::on(&self.state, None)?, steps: Vec::new() })
    }

    fn starts(&mut self) -> Starts<'_> {
        Starts {
            backend: self.backend,
            sampler: &mut self.sampler,
            experiment: &mut self.experiment,
            report: self.report,
        }
    }

    /// Its result, if one run shows that it cannot be timed. That run also brings its file into memory.
    fn unrunnable(&mut self, case: &Case, bench: &mut LlamaBench) -> Result<Option<CaseResult>> {
        let Some(step) = case.step() else { return Ok(None) };
        if step.runtime() != Some(Runtime::LlamaCpp) {
            return Err(Error::input(
                "only llama.cpp can be run; for another runtime, name a board of the catalog",
            ));
        }
        (self.report)(1, &format!("starting llama.cpp on {}", step.network()));
        let (verdict, reason) = match bench.time(step) {
            Ok(_) if self.state.emulated => (Verdict::Skipped, EMULATED.to_owned()),
            Ok(_) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Input => {
                return Err(error.context(step.label()));
            }
            Err(error) if error.kind() == ErrorKind::Device => (Verdict::Fail, error.to_string()),
            Err(error) => (Verdict::Skipped, error.to_string()),
        };
        Ok(Some(CaseResult::untimed(case, verdict, reason)))
    }

    fn time_steps(
        &mut self,
        open: &[(&Case, &Step)],
        jobs: &mut Jobs,
        stored: Option<&RuntimeCosts>,
        rules: Rules,
    ) -> Result<Vec<CaseResult>> {
        let is_gpu = self.state.size.is_gpu();
        let is_predicted = |step: &Step| !(is_gpu && step.is_split());
        let mut kinds = Vec::<Kind>::new();
        for (_, step) in open.iter().filter(|(_, step)| is_predicted(step) && stored.is_none()) {
            match kinds.iter_mut().find(|kind| kind.has(step)) {
                Some(kind) => kind.formats.extend(step.demand().formats()),
                None => kinds.push(Kind::of(step)),
            }
        }
        kinds.iter().try_for_each(|kind| self.add_calibration(kind, jobs))?;
        for (case, step) in open {
            let demand = step.demand();
            let (variant, point) = match stored {
                _ if !is_predicted(step) => {
                    self.findings.notes.push(format!(
                        "{} is split between the CPU and the GPU, so no prediction is asserted",
                        case.name
                    ));
                    (None, point_of(Vec::new()))
                }
                Some(stored) => {
                    let (costs, terms) = stored.of(&demand, step.flags())?;
                    let stored = Some(CostModel::new(costs.parameters(&terms), Vec::new()));
                    self.experiment
                        .variants
                        .push(Variant { stored, ..Variant::new(None, self.prices(Unit::FmaF32)?) });
                    (Some(self.experiment.variants.len() - 1), point_of(terms))
                }
                None => {
                    let index = kinds.iter().position(|kind| kind.has(step)).unwrap_or(0);
                    (Some(index), kinds[index].point(&demand, self.state.threads))
                }
            };
            let part = Part {
                work: work_of(step, &demand),
                calls: 1,
                unit: self.fastest_unit(&demand),
                variant,
                point,
            };
            self.add_trial(case, jobs.add((*step).clone()), vec![part], None, Seconds::new(0.0));
        }
        let judgement = self.starts().run(&mut |index, _| jobs.sample(index), rules)?;
        let decode = kinds
            .iter()
            .zip(&self.experiment.variants)
            .find(|(kind, _)| kind.phase == Phase::Decode);
        let costs = decode.and_then(|(kind, variant)| self.costs_of(kind, variant));
        self.findings.notes.extend(self.far_from_the_roof(costs.as_ref()));
        if let Some((then, now)) = stored
            .and_then(|own| own.build.as_ref())
            .zip(jobs.bench.build.as_ref())
            .filter(|(then, now)| then != now)
        {
            self.findings
                .notes
                .push(format!("the profile is of llama.cpp {then}, and this is {now}"));
        }
        Ok(self.keep(judgement))
    }

    /// Adds its variant, with its synthetic models as shapes.
    fn add_calibration(&mut self, kind: &Kind, jobs: &mut Jobs) -> Result<()> {
        let (formats, cold) =
            (Vec::from_iter(kind.formats.iter().copied()), self.experiment.cold_bytes());
        let mut variant =
            Variant { pools_placements: true, ..Variant::new(None, self.prices(Unit::FmaF32)?) };
        for step in calibration_steps(jobs.bench.scratch(), kind.phase, &formats, kind.flags, cold)?
        {
            let point = kind.point(&step.demand(), self.state.threads);
            variant.add_shape(self.experiment.add(jobs.add(step)), None, point);
        }
        self.experiment.variants.push(variant);
        Ok(())
    }

    /// No product of the step could run on a faster one.
    fn fastest_unit(&self, demand: &Demand) -> Unit {
        let family = |format: Format| Family { op: Op::Gemm, format, act: format.default_act() };
        let units =
            demand.formats().into_iter().flat_map(|format| units_by_speed(family(format))).copied();
        let (probes, roofs) = (&self.experiment.probes, self.experiment.best_roofs());
        let rate = |unit: &Unit| roofs.rate(*unit).map_or(0.0, |rate| rate.get());
        units
            .filter(|unit| has_unit(probes, *unit))
            .max_by(|a, b| rate(a).total_cmp(&rate(b)))
            .unwrap_or(Unit::FmaF32)
    }

    /// Decode is bound by memory in any build that uses its device well.
    fn far_from_the_roof(&self, decode: Option<&PhaseCosts>) -> Option<String> {
        let roof = self.experiment.usual_roofs().fastest(Level::Dram)?.get();
        let share = |format: Format| {
            Some((format, 1.0 / (decode?.seconds_per.get(&format!("{format}_bytes"))? * roof)))
        };
        let shares = [Format::Q4_0, Format::Q4K, Format::Q5_0, Format::Q8_0, Format::F16]
            .into_iter()
            .filter_map(share);
        let (format, share) = shares
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .filter(|(_, share)| *share < LEAST_SHARE_OF_BANDWIDTH)?;
        let cause = match self.state.size.is_gpu() {
            true => "it may have been built for another GPU",
            false => {
                "it may lack this CPU's vector instructions, which a build with -DGGML_NATIVE=ON has"
            }
        };
        Some(format!(
            "llama.cpp decodes {format} at {:.0}% of the memory's bandwidth; {cause}",
            share * 100.0
        ))
    }
}

/// The least that llama.cpp must do: its products and attention, and one read of the weights and the cache.
fn work_of(step: &Step, demand: &Demand) -> Work {
    let flops = demand.over_products(|one| one.flops()) + demand.attention_flops();
    let bytes = demand.over_products(|one| one.weight_bytes()) + demand.kv_bytes();
    Work::new(step.label(), flops as u64, bytes as u64)
}
