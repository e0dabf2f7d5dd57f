//! Trials whose samples are starts of another program.

use std::cell::Cell;
use std::rc::Rc;

use rstest::rstest;

use super::{LARGE, Scripted, accepted, assert_says, check};
use crate::device::Unit;
use crate::gate::baseline::{BestCores, Figure};
use crate::gate::experiment::{Experiment, Part, Protocol, Sampler, Starts, Task, Trial};
use crate::gate::run::Rules;
use crate::gate::subject::Subject;
use crate::gate::{Case, CaseResult, Run, Verdict, Work};
use crate::kernel::Backend;
use crate::model::Point;
use crate::model::runtime::Runtime;
use crate::network::{Network, Setting};
use crate::timing::Sample;
use crate::units::Seconds;

/// Another program's samples have no issue ratio of their own. Each case has that of the probes in
/// the survey, before each start and after it, that of the baseline, and how much longer a start takes.
#[rstest]
#[case::alone([1.0, 1.0, 1.0], Some(1.0), 1.25, Verdict::Fail)]
#[case::once_the_run_has_begun([1.0, 2.0, 2.0], None, 1.25, Verdict::Inconclusive)]
#[case::gone_when_it_ends([1.0, 2.0, 1.0], None, 1.25, Verdict::Inconclusive)]
#[case::back_when_it_ends([1.0, 1.0, 2.0], None, 1.25, Verdict::Inconclusive)]
#[case::all_through_the_run([2.0, 2.0, 2.0], Some(1.0), 1.25, Verdict::Inconclusive)]
#[case::its_own_threads([2.0, 2.0, 2.0], Some(2.0), 1.25, Verdict::Fail)]
#[case::partly_and_by_no_more([1.0, 1.3, 1.3], None, 1.4, Verdict::Inconclusive)]
#[case::partly_but_by_more([1.0, 1.3, 1.3], None, 1.6, Verdict::Fail)]
#[case::mostly([1.0, 1.6, 1.6], None, 3.0, Verdict::Inconclusive)]
fn a_neighbour_is_told_from_a_slower_runtime(
    #[case] ratios: [f64; 3],
    #[case] reviewed_issue_ratio: Option<f64>,
    #[case] slowdown: f64,
    #[case] verdict: Verdict,
) {
    let cores = BestCores { issue_ratio: reviewed_issue_ratio, launch_ns: None };
    assert_eq!(judged(ratios, 1, cores, slowdown).verdict(), verdict);
}

/// An empty call takes 5,000 ns here.
#[rstest]
#[case(4000.0, "25.0% slower than its baseline, at 40.0% of the roof where that has 50.0% (")]
#[case(1250.0, "but the host had moved its threads' cores apart")]
fn cores_that_have_moved_apart_fail_no_runtime(#[case] launch_ns: f64, #[case] reason: &str) {
    let cores = BestCores { issue_ratio: Some(1.0), launch_ns: Some(launch_ns) };
    assert_says(judged([1.0; 3], 2, cores, 1.25).reason().unwrap(), reason);
}

fn judged(
    ratios: [f64; 3],
    threads: usize,
    reviewed_cores: BestCores,
    slowdown: f64,
) -> CaseResult {
    let [survey, before, after] = ratios;
    let (ratio, left_after) = (Rc::new(Cell::new(survey)), Rc::new(Cell::new(0)));
    let (read, left) = (Rc::clone(&ratio), Rc::clone(&left_after));
    let backend = &mut Scripted::cpu(move |moment| {
        let is_after = left.replace(usize::saturating_sub(left.get(), 1)) > 0;
        moment.issue_ratio = Some(if is_after { after } else { read.get() });
    });
    let (sampler, experiment) =
        (&mut Sampler::new(false), &mut Experiment::new(backend.probes(), Some(threads)));
    assert!(Protocol::new(backend, None, sampler, experiment).survey().unwrap());
    ratio.set(before);
    let samples_a_visit = Starts::PROBE_ROUNDS * experiment.watched().len();
    // The roof allows 1 ms, and it took 2 ms when it was reviewed.
    let (work, point) =
        (Work::new("step", 1, 1_050_000), Point { terms: vec![], position: vec![] });
    let setting = Setting::new().runtime(Runtime::LlamaCpp);
    let step = Network::load("smollm2-135m").unwrap().step(&setting).unwrap();
    let job = experiment.add(Task::Host(0));
    experiment.trials.push(Trial {
        case: Case::new("cpu", Subject::Step(step.into(), Default::default()), Some(threads)),
        job,
        parts: vec![Part { work, calls: 1, unit: Unit::FmaF32, variant: None, point }],
        floor: None,
        reviewed: Some(Figure { value: 50.0, spread: 0.0 }),
        known_miss: None,
        reviewed_cores,
        shortest_in_range: Seconds::new(0.0),
    });
    let time = Seconds::new(2e-3 * slowdown);
    let mut start = |_, _| {
        left_after.set(samples_a_visit);
        Ok(Sample { time, clock_hz: None, issue_ratio: None, disturbance: None })
    };
    let rules = Rules {
        tolerance: 0.15,
        strict: false,
        from_profile: false,
        has_baseline: true,
        required: false,
    };
    let judgement =
        Starts { backend, sampler, experiment, report: &mut |_, _| {} }.run(&mut start, rules);
    let launch_ns = experiment.best_cores().unwrap().launch_ns;
    assert_eq!(launch_ns.map(f64::round), (threads > 1).then_some(5000.0));
    judgement.unwrap().cases.remove(0)
}

#[test]
fn a_baseline_keeps_the_best_cores_of_a_runtime_on_several_threads() {
    let runs = [(1.46, 180.0), (0.73, 720.0)].map(|(ratio, launch_ns)| {
        let mut run = serde_json::json!(check(&Scripted::cpu(|_| {}), &[LARGE]));
        let own = &mut run["cases"][0];
        (own["threads"], own["runtime_build"]) = (2.into(), "b1".into());
        own["best_cores"] = serde_json::json!({ "issue_ratio": ratio, "launch_ns": launch_ns });
        Run::parse(&run.to_string()).unwrap()
    });
    let mut baseline = accepted(&runs);
    baseline.accept(&runs[..1]).unwrap();
    let reviewed = baseline.find(&runs[0].device).unwrap();
    let best = BestCores { issue_ratio: Some(0.73), launch_ns: Some(180.0) };
    assert_eq!(reviewed.best_cores(&runs[0].cases()[0].name), best);
}
