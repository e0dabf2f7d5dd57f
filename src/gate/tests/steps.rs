//! Networks in a suite: their steps, their shapes and their budgets.

use approx::assert_relative_eq;
use rstest::rstest;

use super::*;
use crate::device::DeviceSize;
use crate::error::ErrorKind;
use crate::gate::runner::cases_of;
use crate::gate::{Outcome, Suite, Verdict};

/// Three calls of 335.24 us, five of 5.4 us and one of 88.2 us: 1120.92 us on the scripted device.
const NETWORK: &str = "schema: 1
layers:
  - name: block
    repeat: 3
    layers: [{ name: large, workload: 'gemv:n=256,k=256' }]
  - name: side
    repeat: 5
    layers: [{ name: tiny, workload: 'gemv:n=8,k=8' }]
  - { name: shuffle, counts: { flops: 0, reads: 1000, writes: 1000 } }
  - { name: head, workload: 'gemv:n=128,k=128' }";
const STEP_S: f64 = 1120.92e-6;

/// The network lies beside the suite, and not in the working folder.
fn load(networks: &str, network: &str) -> Result<Suite> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ours.yaml"), network).unwrap();
    let path = folder.path().join("suite.yaml");
    std::fs::write(&path, format!("schema: 1\nnetworks: [{networks}]")).unwrap();
    Suite::load(path)
}

fn check_suite(gate: Gate, device: &Scripted, suite: &Suite) -> Result<Run> {
    let cases = cases_of(suite, "cpu", DeviceSize::Cpu, &[Some(1)]);
    gate.check_on(&cases, &mut |_| Ok(Box::new(device.clone())))
}

fn check_step(device: &Scripted, keys: &str) -> CaseResult {
    let suite = load(&format!("{{ network: ours.yaml, shapes: false, {keys} }}"), NETWORK).unwrap();
    let run = check_suite(gate(), device, &suite).unwrap();
    assert_eq!(run.cases().len(), 1);
    run.cases()[0].clone()
}

fn steady() -> Scripted {
    Scripted::cpu(|_| ())
}

#[test]
fn a_step_is_predicted_from_other_shapes_as_the_sum_of_its_calls() {
    let device = steady();
    let step = check_step(&device, "");
    assert_eq!((step.name(), step.verdict()), ("cpu::f32::ours::pass::t1", Verdict::Pass));
    assert_relative_eq!(step.measured().unwrap().get(), STEP_S, max_relative = 1e-9);
    assert_relative_eq!(step.predicted().unwrap().get(), STEP_S, max_relative = FIT);
    assert_eq!((samples_of(&device, LARGE), device.log.borrow().verified), (0, 3));
    assert_eq!((step.workload(), step.limiting_term.as_deref()), (None, Some("gemv bytes")));
}

#[rstest]
#[case(1.14, "pass: ")]
#[case(1.2, "fail: 20.0% slower")]
#[case(0.83, "fail: 17.0% faster")]
fn a_step_is_held_to_the_tolerance(#[case] slowdown: f64, #[case] finding: &str) {
    let device =
        Scripted::cpu(move |moment| moment.slowdown = if moment.is_step { slowdown } else { 1.0 });
    assert_says(check_step(&device, ""), finding);
}

#[test]
fn a_long_step_gets_fewer_rounds() {
    let slow = Scripted::cpu(|moment| moment.slowdown = 100.0);
    let rounds = [steady(), slow].map(|device| check_step(&device, "").clean_ratios);
    assert_eq!(rounds, [27, 15]);
}

#[test]
fn a_step_with_a_wrong_kernel_fails_untimed_and_names_it() {
    let mut device = steady();
    device.wrong_on = Some(SMALL.parse().unwrap());
    let step = check_step(&device, "");
    assert_says(&step, "fail: `gemv:n=128,k=128,format=f32`: kernel `usual` is wrong");
    assert_eq!(device.log.borrow().now_s, 0.0);
}

/// The weights are 853,248 bytes, and the largest call's activations 8,000: 0.82135 MiB. The work
/// without a kernel adds 7.6 us at least.
#[rstest]
#[case("memory_budget_mib: 0.822", "pass: ")]
#[case("time_budget_ms: 900", "inconclusive: 1% of the step has no kernel and was not run")]
#[case("time_budget_ms: 1.11", "fail: takes 1.13 ms, over its budget of 1.11 ms")]
#[case("memory_budget_mib: 0.821", "fail: needs 861 kB of memory, 368 B over its budget")]
fn a_step_fails_past_a_budget(#[case] keys: &str, #[case] finding: &str) {
    assert_says(check_step(&steady(), keys), finding);
}

#[rstest]
#[case(1.13, "pass: ")]
#[case(1.11, "fail: takes 1.12 ms")]
fn a_step_that_ran_whole_is_held_to_its_budget(#[case] budget_ms: f64, #[case] finding: &str) {
    let whole = Vec::from_iter(NETWORK.lines().filter(|line| !line.contains("counts"))).join("\n");
    let suite = format!("{{ network: ours.yaml, shapes: false, time_budget_ms: {budget_ms} }}");
    let run = check_suite(gate(), &steady(), &load(&suite, &whole).unwrap()).unwrap();
    assert_says(&run.cases()[0], finding);
}

#[test]
fn work_without_a_kernel_counts_against_the_time_budget_at_its_bound() {
    // 2,100,000 bytes at 1 GB/s.
    let network = NETWORK.replace("reads: 1000,", "reads: 524000,");
    let suite = load("{ network: ours.yaml, shapes: false, time_budget_ms: 3 }", &network).unwrap();
    assert_says(check_suite(gate(), &steady(), &suite).unwrap(), "takes 3.22 ms, over its budget");
}

#[test]
fn a_time_budget_that_was_not_checked_leaves_no_verdict() {
    let network = format!("{NETWORK}\n  - {{ name: sum, workload: 'add:n=128' }}");
    let outcome = |keys| {
        let suite = load(&format!("{{ network: ours.yaml, {keys} }}"), &network).unwrap();
        check_suite(gate(), &steady(), &suite).unwrap()
    };
    assert_says(
        outcome("time_budget_ms: 9"),
        "no verdict: a time budget was not checked: cpu::f32::ours",
    );
}

#[test]
fn a_budget_is_not_met_by_a_step_that_mostly_has_no_kernel() {
    let network = NETWORK.replace("reads: 1000,", "reads: 850000,");
    let suite =
        load("{ network: ours.yaml, shapes: false, time_budget_ms: 900 }", &network).unwrap();
    let run = check_suite(gate(), &steady(), &suite).unwrap();
    // 3,404,000 bytes beside 860,736.
    assert_says(&run.cases()[0], "inconclusive: 80% of the step has no kernel and was not run");
    assert_eq!(run.outcome(), Outcome::NoVerdict);
}

#[test]
fn budgets_for_other_devices_are_named_and_keep_a_fallback_from_passing() {
    let networks = "{ network: ours.yaml, shapes: false }, { network: gpt2, devices: [small_gpu], time_budget_ms: 9 }";
    let suite = load(networks, NETWORK).unwrap();
    for (is_fallback, outcome) in [(false, Outcome::Passed), (true, Outcome::NoVerdict)] {
        let (mut run, mut gate) = (check_suite(gate(), &steady(), &suite).unwrap(), gate());
        gate.is_fallback = is_fallback;
        gate.note_left_out(&mut run, &suite);
        assert_eq!(run.outcome(), outcome);
        assert_says(
            run,
            "budgets for other devices only, which were not checked: f32::gpt2::decode",
        );
    }
}

#[test]
fn the_time_budget_is_for_the_most_threads() {
    let suite = load("{ network: ours.yaml, shapes: false, time_budget_ms: 2 }", NETWORK).unwrap();
    let cases = cases_of(&suite, "cpu", DeviceSize::Cpu, &[Some(1), Some(4)]);
    let budgets = cases.iter().map(|case| case.subject.budget().time.map(|time| time.get()));
    assert_eq!(Vec::from_iter(budgets), [None, Some(2e-3)]);
}

#[test]
fn distinct_shapes_are_cases_and_the_step_answers_for_the_short_ones() {
    let device = steady();
    let run = check_suite(gate(), &device, &load("{ network: ours.yaml }", NETWORK).unwrap());
    let run = run.unwrap();
    let found = run.cases().iter().map(|case| format!("{} {}", case.name(), case.verdict()));
    let expected = [
        "cpu::f32::gemv::256x256::t1 pass",
        "cpu::f32::gemv::8x8::t1 skipped",
        "cpu::f32::gemv::128x128::t1 pass",
        "cpu::f32::ours::pass::t1 pass",
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!((run.outcome(), run.summary.conclusive_share()), (Outcome::Passed, 1.0));
    assert_eq!((device.log.borrow().verified, run.calibrations[0].kernels.len()), (3, 1));
}

#[test]
fn a_step_that_lacks_a_kernel_is_skipped_and_gives_no_verdict() {
    let network = format!("{NETWORK}\n  - {{ name: sum, workload: 'add:n=128' }}");
    let suite = load("{ network: ours.yaml, shapes: false }", &network).unwrap();
    let run = check_suite(gate(), &steady(), &suite).unwrap();
    assert_says(&run.cases()[0], "skipped: `add:n=128,format=f32`: cpu has no kernel for add");
    assert_eq!((run.outcome(), run.profile()), (Outcome::NoVerdict, None));
}

#[test]
fn a_profile_predicts_a_step_alone() {
    let suite = load("{ network: ours.yaml, shapes: false }", NETWORK).unwrap();
    let profile = check_suite(gate(), &steady(), &suite).unwrap().profile().unwrap();
    let slower = Scripted::cpu(|moment| moment.slowdown = 1.2);
    let run = check_suite(gate().profile(profile), &slower, &suite).unwrap();
    assert_says(&run.cases()[0], "fail: 20.0% slower");
}

#[test]
fn a_step_that_cannot_fit_is_refused_before_anything_runs_unless_its_budget_fails_first() {
    let device = steady();
    let check = |keys| {
        let suite = load(&format!("{{ network: gpt2, shapes: false, {keys} }}"), "").unwrap();
        check_suite(gate(), &device, &suite)
    };
    let error = check("").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_says(error, "more than the device's whole 100 MB");
    assert_eq!(check("memory_budget_mib: 90").unwrap().outcome(), Outcome::Failed);
    assert_eq!(check("memory_budget_mib: 900, measure: false").unwrap().outcome(), Outcome::Passed);
    assert_eq!(device.log.borrow().verified, 0);
}

#[rstest]
#[case("{ network: gpt3 }", "did you mean `gpt2`")]
#[case("{ network: absent.json }", "absent.json")]
#[case("{ network: gpt2, format: f16 }", "`formats`")]
#[case("{ network: gpt2, formats: [] }", "`formats` is empty")]
#[case("{ network: gpt2, time_budget_ms: 0 }", "`time_budget_ms` must be above zero")]
#[case("{ network: gpt2, memory_budget_mib: .inf }", "memory_budget_mib")]
#[case("{ network: gpt2, time_budget_ms: }", "time_budget_ms")]
#[case("{ network: gpt2, measure: false }", "needs a `memory_budget_mib`")]
#[case("{ network: gpt2, plan: absent.yaml }", "absent.yaml")]
#[case("{ network: resnet-18, phase: decode }", "networks[0]")]
#[case("{ network: gpt2 }, { network: GPT2, devices: [cpu] }", "two steps are called")]
fn a_bad_network_is_refused_with_its_suite_and_cause(#[case] networks: &str, #[case] cause: &str) {
    let error = load(networks, NETWORK).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_says(&error, "suite.yaml");
    assert_says(&error, cause);
}

#[test]
fn one_step_may_have_a_budget_for_each_size_of_device() {
    let networks = "{ network: gpt2, devices: [cpu], time_budget_ms: 50 },
        { network: gpt2, devices: [small_gpu], time_budget_ms: 9 }";
    let cases = cases_of(&load(networks, "").unwrap(), "cuda:0", DeviceSize::SmallGpu, &[None]);
    let budgets = cases.iter().filter_map(|case| case.subject.budget().time);
    assert_eq!(Vec::from_iter(budgets.map(|time| time.get())), [9e-3]);
}
