//! What a run comes to: nothing that was asked for and not checked may pass.

use rstest::rstest;

use super::*;
use crate::gate::{Answer, Outcome};
use crate::timing::Disturbance;

const NO_KERNEL: &str = "add:n=1000";

/// `passing` workloads, and the others, as an embedded suite has them.
fn check_embedded(gate: Gate, device: &Scripted, passing: u64, others: &[&str]) -> Run {
    let texts = Vec::from_iter((0..passing).map(|index| format!("gemv:n={},k=100", 101 + index)));
    let mut cases = cases(
        device,
        &Vec::from_iter(texts.iter().map(String::as_str).chain(others.iter().copied())),
    );
    cases.iter_mut().for_each(|case| case.embedded = true);
    gate.check_on(&cases, &mut |_| Ok(Box::new(device.clone()))).unwrap()
}

#[rstest]
#[case(19, Outcome::Passed)]
#[case(18, Outcome::NoVerdict)]
fn nineteen_in_twenty_cases_must_be_conclusive(#[case] passing: u64, #[case] outcome: Outcome) {
    let run = check_embedded(gate(), &kernels_slowed(1.0), passing, &[NO_KERNEL]);
    assert_eq!(run.outcome(), outcome);
    assert_eq!(run.cases().last().unwrap().reason(), Some("cpu has no kernel for add in f32"));
}

#[rstest]
fn a_named_workload_that_is_skipped_leaves_no_verdict(
    #[values(NO_KERNEL, "gemv:n=8,k=8")] skipped: &str,
) {
    let texts = Vec::from_iter((0..40).map(|index| format!("gemv:n={},k=100", 101 + index)));
    let run = check(
        &kernels_slowed(1.0),
        &Vec::from_iter(texts.iter().map(String::as_str).chain([skipped])),
    );
    assert_eq!((run.outcome(), run.summary.pass), (Outcome::NoVerdict, 40));
    assert_says(&run, &format!("no verdict: named, but not checked: {}", run.cases()[40].name()));
}

#[test]
fn one_inconclusive_case_of_many_counts_only_if_it_is_in_the_baseline_or_the_run_is_strict() {
    let disturbed = on_large(|moment| moment.disturbance = Some(Disturbance::Preempted));
    let baseline = accepted(&[check(&kernels_slowed(1.0), &[LARGE])]);
    let run = |gate| check_embedded(gate, &disturbed, 19, &[LARGE]);
    assert_eq!(run(gate()).outcome(), Outcome::Passed);
    assert_eq!(run(gate().strict(true)).outcome(), Outcome::NoVerdict);
    assert_says(
        run(gate().baseline(baseline)),
        "no verdict: in the baseline, but not judged: cpu::f32::gemv::256x256",
    );
}

#[rstest]
#[case(false, Outcome::Passed, "note: drift was not checked")]
#[case(true, Outcome::NoVerdict, "no verdict: drift was not checked")]
fn a_missing_baseline_is_said_and_may_be_needed(
    #[case] is_needed: bool,
    #[case] outcome: Outcome,
    #[case] line: &str,
) {
    let gate = gate().baseline_if_known(Baseline::new()).needs_baseline(is_needed);
    let run = check_with(gate, &kernels_slowed(1.0), &[LARGE]).unwrap();
    assert_eq!((run.outcome(), run.questions().drift()), (outcome, Answer::NotAsked));
    assert_says(run, line);
}

#[test]
fn a_wrong_output_answers_its_own_question_only() {
    let mut device = kernels_slowed(1.0);
    device.wrong_on = Some(LARGE.parse().unwrap());
    let questions = check(&device, &[LARGE, SMALL]).questions();
    assert_eq!((questions.output(), questions.prediction()), (Answer::Failed, Answer::Passed));
}
