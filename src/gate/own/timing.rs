//! Times a user's calls beside the probes, and judges them.

use super::{KernelTest, Work};
use crate::backend::{Backend, host_memory};
use crate::device::schedule::cpu;
use crate::device::schedule::gpu::serial;
use crate::device::{DeviceSize, Level, Target, Unit};
use crate::error::{Error, Result};
use crate::gate::fitting::Shapes;
use crate::gate::judging::{OwnRounds, judge_in_rounds};
use crate::gate::plan::{Plan, has_unit, units_by_speed};
use crate::gate::run::Rules;
use crate::gate::sampler::{ROUNDS, Sampler};
use crate::gate::session::{EMULATED, NEVER_SETTLED, Session};
use crate::gate::subject::Subject;
use crate::gate::verdict::Evidence;
use crate::gate::{Case, CaseResult, Run, Verdict};
use crate::timing::Screened;
use crate::units::{Bytes, Seconds};

/// Our GPU kernels are queued ahead and have no such limit. A user's launch waits for the one before.
const SHORTEST_ON_GPU: Seconds = Seconds::new(50e-6);

/// Below it the cost of a call hides that of its work.
fn shortest_in_range(size: DeviceSize) -> Seconds {
    match size {
        DeviceSize::Cpu => cpu::SHORTEST_IN_RANGE,
        DeviceSize::OpenclCpu => serial::SHORTEST_IN_RANGE,
        DeviceSize::SmallGpu | DeviceSize::LargeGpu => SHORTEST_ON_GPU,
    }
}

/// A case with what it is judged by.
struct Judged {
    case: Case,
    work: Work,
    unit: Unit,
    reviewed_share: Option<f64>,
}

impl KernelTest<'_> {
    pub(in crate::gate) fn run_on(mut self, backend: &mut dyn Backend) -> Result<Run> {
        let (baseline, mut report) = (self.baseline.take(), |_, _: &str| ());
        let mut session = Session::new(backend, &mut report);
        session.hold_to(baseline.as_ref())?;
        session.start(&[])?;
        let cases = self.cases.iter().map(|call| self.judged(&call.work, &session));
        let cases = cases.collect::<Result<Vec<_>>>().map_err(|error| error.context(&self.name))?;
        let results = self.time(&cases, &mut session).map_err(|error| error.context(&self.name))?;
        session.survey_roofs()?;
        let rules = Rules {
            tolerance: self.tolerance,
            strict: self.strict,
            from_profile: false,
            has_baseline: baseline.is_some(),
            required: false,
        };
        Run::of(vec![session.finish()], rules, results)
    }

    fn judged(&self, work: &Work, session: &Session) -> Result<Judged> {
        let subject = Subject::Own(self.name.clone(), work.clone());
        let case = Case::new(&session.state.id, subject, session.state.threads);
        let by_speed = work.workload.iter().flat_map(|one| units_by_speed(one.family())).copied();
        let fastest = by_speed.into_iter().find(|unit| has_unit(&session.probes, *unit));
        let unit = self.unit.or(fastest).unwrap_or(Unit::FmaF32);
        if !has_unit(&session.probes, unit) {
            return Err(Error::input(format!("{} has no unit `{unit}`", session.state.id)));
        }
        let reviewed_share = session.reviewed_share(&case);
        Ok(Judged { reviewed_share, case, work: work.clone(), unit })
    }

    fn time(&mut self, cases: &[Judged], session: &mut Session) -> Result<Vec<CaseResult>> {
        let all = |verdict, why: &str| {
            Ok(cases.iter().map(|one| CaseResult::untimed(&one.case, verdict, why)).collect())
        };
        if session.state.emulated {
            return all(Verdict::Skipped, EMULATED);
        }
        let units = Vec::from_iter(cases.iter().map(|one| one.unit));
        let plan = session.watched(Plan::for_units(&session.probes, &units)?);
        let (size, fastest_issue_s) = (session.state.size, session.fastest_issue_s());
        self.prepare_calls(&plan, size)?;

        // The calls are the jobs after the plan's own: the cases, and then the calibration.
        let (first_case, first_shape) = (plan.jobs.len(), plan.jobs.len() + cases.len());
        let terms = self.calibration.iter().map(|call| call.work.terms());
        let shapes = Shapes((first_shape..).zip(terms).collect());
        let jobs_of = |job| shapes.jobs().chain([job]).collect();
        let jobs: Vec<Vec<usize>> = (first_case..first_shape).map(jobs_of).collect();
        let (floor, tolerance) = (self.floor, self.tolerance);
        let judge = |samples: &Screened| {
            let fits = (!shapes.0.is_empty()).then(|| shapes.fit_rounds(samples));
            let result = |(index, one): (usize, &Judged)| {
                let rounds = OwnRounds { plan: &plan, samples, job: first_case + index };
                let terms = one.work.terms();
                let predictions_s = fits.as_ref().map(|fits| fits.predictions_s(&terms));
                let usual_roofs = rounds.usual_roofs();
                let evidence = Evidence {
                    ratios: predictions_s.map(|times| rounds.ratios(|round| *times.get(round)?)),
                    times: rounds.times_s(),
                    bound: one.work.bound(&usual_roofs, one.unit),
                    least_possible: one.work.least_possible(&rounds.best_roofs(), one.unit),
                    floor,
                    budget: None,
                    unrun: Seconds::default(),
                    reviewed_share: one.reviewed_share,
                    core_was_shared: rounds.core_was_shared(fastest_issue_s),
                    shortest_in_range: shortest_in_range(size),
                    disturbance: samples.main_disturbance(jobs[index].iter().copied()),
                };
                let compute = usual_roofs.rate(one.unit).map(|rate| one.work.flops / rate);
                let limit = if compute < evidence.bound { "bytes" } else { "flops" };
                CaseResult {
                    unit: Some(one.unit),
                    limiting_term: evidence.bound.map(|_| limit.to_owned()),
                    ..evidence.result(&one.case, tolerance)
                }
            };
            cases.iter().enumerate().map(result).collect()
        };
        let mut calls = Vec::from_iter(self.cases.iter_mut().chain(&mut self.calibration));
        let count = calls.len();
        let mut sample = |index: usize, repeats| calls[index].sample(repeats);
        let mut sampler = Sampler::prepare(session.backend, &plan, size)?;
        sampler.add_host_jobs(count, &mut sample);
        if !sampler.warm_up(&mut session.paces)? {
            return all(Verdict::Inconclusive, NEVER_SETTLED);
        }
        let (results, samples) = judge_in_rounds(&mut sampler, ROUNDS, &jobs, judge)?;
        drop(sampler);
        session.keep(&plan, &samples);
        Ok(results)
    }

    /// Each call gets as much data as the probes of main memory rotate through.
    fn prepare_calls(&mut self, plan: &Plan, size: DeviceSize) -> Result<()> {
        let working_sets = plan.probes.iter().filter_map(|(_, probe)| match probe.target {
            Target::Bandwidth { level: Level::Dram, working_set, .. } => Some(working_set),
            _ => None,
        });
        let cold = working_sets.min().unwrap_or_default();
        let calls = self.cases.iter().chain(&self.calibration);
        let sizes = calls.map(|call| call.fresh_bytes(cold));
        let (needed, free) =
            (Bytes::new(sizes.fold(0, u64::saturating_add)), host_memory::available());
        if !size.is_gpu() && needed > free {
            return Err(Error::input(format!("its cold data needs {needed}, and {free} is free")));
        }
        // In turns, since the first pages that the system hands out may be the most scattered.
        const PARTS: u64 = 32;
        (0..PARTS).try_for_each(|part| {
            let mut calls = self.cases.iter_mut().chain(&mut self.calibration);
            calls.try_for_each(|call| call.prepare(cold, part, PARTS))
        })
    }
}
