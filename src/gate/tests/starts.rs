//! Trials whose samples are starts of another program.

use std::cell::Cell;
use std::rc::Rc;

use rstest::rstest;

use super::{LARGE, Scripted, case};
use crate::device::Unit;
use crate::gate::baseline::Figure;
use crate::gate::experiment::{Experiment, Part, Protocol, Sampler, Starts, Task, Trial};
use crate::gate::run::Rules;
use crate::gate::{Verdict, Work};
use crate::kernel::Backend;
use crate::model::Point;
use crate::timing::Sample;
use crate::units::Seconds;

/// Another program's samples have no issue ratio of their own.
#[rstest]
#[case(1.0, Verdict::Fail)]
#[case(2.0, Verdict::Inconclusive)]
fn a_neighbour_is_told_from_a_slower_runtime(#[case] later_ratio: f64, #[case] verdict: Verdict) {
    let ratio = Rc::new(Cell::new(1.0));
    let read = Rc::clone(&ratio);
    let backend = &mut Scripted::cpu(move |moment| moment.issue_ratio = Some(read.get()));
    let (sampler, experiment) = (&mut Sampler::new(false), &mut Experiment::new(backend.probes()));
    assert!(Protocol::new(backend, None, sampler, experiment).survey().unwrap());
    ratio.set(later_ratio);
    // The roof allows 1 ms, and it took 2 ms when it was reviewed.
    let (work, point) =
        (Work::new("step", 1, 1_000_000), Point { terms: vec![], position: vec![] });
    let job = experiment.add(Task::Host(0));
    experiment.trials.push(Trial {
        case: case("cpu", LARGE, Some(1)),
        job,
        parts: vec![Part { work, calls: 1, unit: Unit::FmaF32, variant: None, point }],
        floor: None,
        reviewed: Some(Figure { value: 50.0, spread: 0.0 }),
        known_miss: None,
        shortest_in_range: Seconds::new(0.0),
    });
    let time = Seconds::new(2.5e-3);
    let mut start =
        |_, _| Ok(Sample { time, clock_hz: None, issue_ratio: None, disturbance: None });
    let rules = Rules {
        tolerance: 0.15,
        strict: false,
        from_profile: false,
        has_baseline: true,
        required: false,
    };
    let judgement =
        Starts { backend, sampler, experiment, report: &mut |_, _| {} }.run(&mut start, rules);
    assert_eq!(judgement.unwrap().cases[0].verdict(), verdict);
}
