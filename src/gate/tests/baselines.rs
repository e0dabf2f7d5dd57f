//! Drift from a baseline, and how one is accepted.

use rstest::rstest;

use super::*;
use crate::error::ErrorKind;
use crate::gate::{Answer, Outcome, Verdict};

fn reviewed() -> Baseline {
    accepted(&[check(&kernels_slowed(1.0), &[LARGE, SMALL])])
}

fn held(device: &Scripted) -> Run {
    check_with(gate().baseline(reviewed()), device, &[LARGE, SMALL]).unwrap()
}

fn text_of(baseline: &Baseline) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    baseline.save(file.path()).unwrap();
    std::fs::read_to_string(file.path()).unwrap()
}

fn load(text: &str) -> Result<Baseline> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    Baseline::load(file.path())
}

/// 264.192 us of 335.24, and 66.56 of 88.2.
const FILE: &str = "\
# What `rooftest check --baseline` holds each device to. `rooftest accept` rewrites this file.
schema: 1
devices:
- device:
    name: Scripted
    class: scripted
    power_mode: 15W
  settings: {}
  bandwidth_gb_s:
    dram_copy: 1.05
    dram_read: 1.0
  peak_gflop_s:
    fma_f32: 20.0
    tensor_f16: 200.0
  percent_of_roof:
    f32::gemv::128x128: 75.5
    f32::gemv::256x256: 78.8
";

#[test]
fn a_baseline_has_a_line_for_each_figure_and_reads_back() {
    assert_eq!(text_of(&reviewed()), FILE);
    assert_eq!(load(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap(), reviewed());
}

#[rstest]
#[case("Scripted\u{a0}Board", "Scripted Board")]
#[case("Scripted Board\u{a0}", "Scripted Board")]
#[case("Scripted Board", " Scripted  Board ")]
fn the_spaces_in_a_name_make_no_second_device(#[case] in_file: &str, #[case] of_device: &str) {
    let named = |name: &str| FILE.replace("name: Scripted", &format!("name: {name}"));
    let mut baseline = load(&named(in_file)).unwrap();
    let mut device = kernels_slowed(1.0);
    device.state.name = of_device.into();
    let run = check_with(gate().baseline(baseline.clone()), &device, &[LARGE, SMALL]).unwrap();
    assert_eq!(baseline.accept(&[run]).unwrap(), [""; 0]);
    assert_eq!(text_of(&baseline), named("Scripted Board"));
}

#[test]
fn a_kernel_25_percent_slower_fails_although_calibration_absorbs_it() {
    let slower = kernels_slowed(1.25);
    assert_eq!(check(&slower, &[LARGE, SMALL]).outcome(), Outcome::Passed);
    let run = held(&slower);
    assert_eq!((run.outcome(), run.summary.fail), (Outcome::Failed, 2));
    let finding = "25.0% slower than its baseline, at 63.0% of the roof where that has 78.8%";
    assert_says(&run.cases()[0], finding);
    assert!(run.cases()[0].error().unwrap().abs() < FIT);
}

#[rstest]
#[case(0.9)]
#[case(1.14)]
fn a_faster_kernel_passes_and_so_does_a_small_loss(#[case] slowdown: f64) {
    let run = held(&kernels_slowed(slowdown));
    assert_eq!((run.outcome(), run.summary.pass), (Outcome::Passed, 2));
    assert_says(run, "baseline: it has 2 of the timed cases, and lacks 0");
}

#[test]
fn a_slower_device_keeps_its_shares_and_fails_by_its_roofs() {
    let run = held(&Scripted::cpu(|moment| moment.slowdown = 1.25));
    assert_eq!((run.outcome(), run.summary.pass), (Outcome::Failed, 2));
    assert_says(&run, "fail: the roof dram_read is 20.0% under its baseline");
    assert_says(&run, "cpu failed: 2 pass");
}

#[rstest]
#[case(0.3, Some(1.0), Outcome::Passed, "drift passed")]
#[case::of_a_gpu(0.3, None, Outcome::NoVerdict, "16.7% under its baseline in most samples")]
#[case(
    0.05,
    Some(1.0),
    Outcome::NoVerdict,
    "the roof dram_read is 16.7% under its baseline, but not in"
)]
fn a_roof_is_judged_by_its_fastest_samples(
    #[case] lucky: f64,
    #[case] issue_ratio: Option<f64>,
    #[case] outcome: Outcome,
    #[case] finding: &str,
) {
    let run = held(&Scripted::cpu(move |moment| {
        let is_lucky = moment.workload.is_none() && moment.random.f64() < lucky;
        (moment.slowdown, moment.issue_ratio) = (if is_lucky { 1.1 } else { 1.2 }, issue_ratio);
    }));
    assert_eq!(run.outcome(), outcome);
    assert_says(run, finding);
}

/// A neighbour has the core for this share of the samples, and then doubles a kernel's time.
fn shared(share: f64, slowdown: f64) -> Scripted {
    Scripted::cpu(move |moment| {
        let sharing = if moment.random.f64() < share { 2.0 } else { 1.0 };
        moment.issue_ratio = Some(sharing);
        moment.slowdown = moment.workload.map_or(1.0, |_| sharing * slowdown);
    })
}

#[rstest]
#[case(0.8, 1.0, Outcome::Passed, "drift passed")]
#[case(0.8, 1.25, Outcome::Failed, "25.0% slower than its baseline")]
#[case(1.0, 1.0, Outcome::NoVerdict, "but another thread shared its core")]
fn a_neighbour_is_told_from_slower_code(
    #[case] share: f64,
    #[case] slowdown: f64,
    #[case] outcome: Outcome,
    #[case] finding: &str,
) {
    let baseline = accepted(&[check(&shared(0.5, 1.0), &[LARGE])]);
    assert_says(text_of(&baseline), "issue_ratio: 1.0\n");
    assert_says(text_of(&baseline), "256x256: 78.8\n");
    let run = check_with(gate().baseline(baseline), &shared(share, slowdown), &[LARGE]).unwrap();
    assert_eq!(run.outcome(), outcome, "{run}");
    assert_says(run, finding);
}

const FAMILY: [&str; 3] = [LARGE, SMALL, "gemv:n=300,k=77"];

#[rstest]
#[case(1.09, Answer::Passed)]
#[case(1.12, Answer::Failed)]
fn a_family_is_judged_as_a_whole(#[case] slowdown: f64, #[case] drift: Answer) {
    let baseline = accepted(&[check(&kernels_slowed(1.0), &FAMILY)]);
    let run = check_with(gate().baseline(baseline), &kernels_slowed(slowdown), &FAMILY).unwrap();
    assert_eq!((run.summary.pass, run.questions().drift()), (3, drift));
    assert_eq!(run.outcome() == Outcome::Failed, drift == Answer::Failed);
    assert_eq!(
        run.to_string().contains("fail: the family f32::gemv is 12.0% slower"),
        drift == Answer::Failed
    );
}

/// The runs have 78.8, 71.6 and 63.0% of the roof, which is a range of 22% of their median.
#[rstest]
#[case(1.1 * 1.21, Outcome::Passed)]
#[case(1.1 * 1.23, Outcome::Failed)]
fn a_case_may_vary_as_much_as_its_runs_did(#[case] slowdown: f64, #[case] outcome: Outcome) {
    let text = text_of(&accepted(&[1.0, 1.25, 1.1].map(|by| check(&kernels_slowed(by), &[LARGE]))));
    assert_says(&text, "f32::gemv::256x256: 71.6 +- 7.9\n");
    let gate = gate().baseline(load(&text.replace("+-", "±")).unwrap());
    assert_eq!(check_with(gate, &kernels_slowed(slowdown), &[LARGE]).unwrap().outcome(), outcome);
}

#[test]
fn two_designs_of_one_name_are_two_devices_and_an_entry_without_one_serves_both() {
    let of_model = |model: &str| {
        let mut device = kernels_slowed(1.0);
        device.state.model = Some(model.into());
        device
    };
    let mut baseline = reviewed();
    let check_on = |baseline: &Baseline, model| {
        check_with(gate().baseline(baseline.clone()), &of_model(model), &[LARGE])
    };
    let run = check_on(&baseline, "25 1").unwrap();
    baseline.accept(&[run]).unwrap();
    assert_eq!(text_of(&baseline), FILE.replace("    class:", "    model: 25 1\n    class:"));
    assert_says(
        check_on(&baseline, "26 2").unwrap_err(),
        "nothing for Scripted (scripted, model 26 2",
    );
}

fn with_a_cliff(slowdown: f64) -> Scripted {
    on_large(move |moment| moment.slowdown = slowdown)
}

#[rstest]
#[case(1.3, false, Verdict::KnownMiss, Outcome::Passed)]
#[case(1.3, true, Verdict::Fail, Outcome::Failed)]
#[case(1.36, false, Verdict::Fail, Outcome::Failed)]
#[case(1.1, false, Verdict::Pass, Outcome::Passed)]
fn a_reviewed_miss_is_held_to_its_error_and_is_never_a_pass(
    #[case] slowdown: f64,
    #[case] strict: bool,
    #[case] verdict: Verdict,
    #[case] outcome: Outcome,
) {
    let (runs, mut baseline) = ([check(&with_a_cliff(1.3), &[LARGE, SMALL])], Baseline::new());
    assert!(!text_of(&accepted(&runs)).contains("256x256"));
    baseline.accept_with_misses(&runs).unwrap();
    assert_says(text_of(&baseline), "known_miss_percent:\n    f32::gemv::256x256: 30.0\n");
    let run = check_with(
        gate().baseline(baseline.clone()).strict(strict),
        &with_a_cliff(slowdown),
        &[LARGE, SMALL],
    )
    .unwrap();
    assert_eq!((run.cases()[0].verdict(), run.outcome()), (verdict, outcome));
    assert_eq!(run.summary.pass, 1 + usize::from(verdict == Verdict::Pass));
    baseline.accept(&[run]).unwrap();
    assert_eq!(text_of(&baseline).contains("known_miss"), verdict != Verdict::Pass);
}

#[test]
fn several_threads_are_not_held_to_it_and_so_give_no_verdict() {
    let mut device = kernels_slowed(1.25);
    device.state.threads = Some(4);
    let run = held(&device);
    assert_eq!(run.outcome(), Outcome::NoVerdict);
    assert_says(&run, "no verdict: drift was not checked: no case was held to the baseline");
    assert_says(&run, "on one thread only");
    assert_says(Baseline::new().accept(&[run]).unwrap_err(), "nothing to accept");
}

#[test]
fn another_power_mode_is_refused_untimed_until_it_is_accepted_beside_the_first() {
    let mut device = Scripted::cpu(|moment| moment.slowdown = 2.0);
    device.state.settings.insert("power_mode".into(), "7W".into());
    let mut baseline = reviewed();
    let error = check_with(gate().baseline(baseline.clone()), &device, &[LARGE]).unwrap_err();
    assert_eq!((error.kind(), device.log.borrow().now_s), (ErrorKind::Input, 0.0));
    assert_says(error, "power mode 7W); it has: Scripted (scripted, power mode 15W)");
    baseline.accept(&[check(&device, &[LARGE])]).unwrap();
    assert!(text_of(&baseline).starts_with(FILE));
    let run = check_with(gate().baseline(baseline), &device, &[LARGE]).unwrap();
    assert_eq!(run.outcome(), Outcome::Passed);
}

#[test]
fn a_new_driver_is_held_to_the_old_figures_and_named() {
    let with_driver = |mut device: Scripted, version: &str| {
        device.state.settings.insert("driver".into(), version.into());
        device
    };
    let baseline = accepted(&[check(&with_driver(kernels_slowed(1.0), "12.2"), &[LARGE])]);
    let device = with_driver(kernels_slowed(1.25), "12.6");
    let run = check_with(gate().baseline(baseline), &device, &[LARGE, SMALL]).unwrap();
    assert_says(&run, "driver was 12.2 in the baseline, and is 12.6");
    assert_says(&run, "it has 1 of the timed cases, and lacks 1");
    assert_eq!((run.summary.fail, run.summary.pass), (1, 1));
}

#[test]
fn accepting_a_drift_changes_its_line_alone_and_noise_changes_none() {
    let mut baseline = reviewed();
    assert_eq!(baseline.accept(&[held(&kernels_slowed(1.04))]).unwrap(), [""; 0]);
    let slower = kernels_slowed(1.25);
    let run = check_with(gate().baseline(reviewed()), &slower, &[LARGE]).unwrap();
    assert_says(&baseline.accept(&[run]).unwrap()[0], "256x256 goes from 78.8 to 63% of the roof");
    assert_eq!(text_of(&baseline), FILE.replace("78.8", "63.0"));
}

#[test]
fn several_runs_give_their_median_and_a_case_that_failed_otherwise_is_left_out() {
    let runs = [1.0, 1.5, 1.25].map(|slowdown| check(&kernels_slowed(slowdown), &[LARGE]));
    assert_says(text_of(&accepted(&runs)), "256x256: 63 +- 13");
    let mut baseline = reviewed();
    let changes = baseline.accept(&[held(&on_large(|moment| moment.slowdown = 1.5))]).unwrap();
    assert_says(changes.concat(), "f32::gemv::256x256 is left out: fail");
    assert_eq!(baseline, reviewed());
}

#[rstest]
#[case("dram_read", "dram_raed", "did you mean `dram_read`")]
#[case("fma_f32", "fma_32", "did you mean `fma_f32`")]
#[case("percent_of_roof", "percent_of_roofs", "`percent_of_roof`")]
#[case("78.8", "0", "must be above zero")]
#[case("78.8", "78,8", "line 17")]
#[case("78.8", "78.8 +- -1", "spread must be zero or more")]
#[case("78.8", "78.8 +-", "is no figure such as")]
#[case("schema: 1", "schema: 2", "use a newer rooftest")]
fn a_damaged_baseline_is_refused(#[case] from: &str, #[case] to: &str, #[case] cause: &str) {
    assert_says(load(&FILE.replace(from, to)).unwrap_err(), cause);
}

#[test]
fn a_run_that_is_mostly_inconclusive_is_not_accepted() {
    let run = check(&kernels_slowed(1.0), &[LARGE, "add:n=1", "add:n=2"]);
    assert_says(reviewed().accept(&[run]).unwrap_err(), "cannot be trusted");
}

#[test]
fn a_device_that_is_there_twice_is_refused() {
    let twice = format!("{FILE}{}", &FILE[FILE.find("- device").unwrap()..]);
    assert_says(load(&twice).unwrap_err(), "is there twice");
}

#[test]
fn lucky_samples_on_a_shared_core_pass_no_slower_kernel() {
    let baseline = accepted(&[check(&shared(0.0, 1.0), &[LARGE])]);
    let device = Scripted::cpu(|moment| {
        moment.issue_ratio = Some(2.0);
        if moment.workload.is_some() {
            moment.slowdown = if moment.random.f64() < 0.15 { 1.1 } else { 1.25 };
        }
    });
    let run = check_with(gate().baseline(baseline), &device, &[LARGE]).unwrap();
    assert_eq!(run.outcome(), Outcome::NoVerdict, "{run}");
}

#[rstest]
#[case::named(gate().baseline(reviewed()), Outcome::NoVerdict)]
#[case::in_ci(gate().baseline_if_known(reviewed()).needs_baseline(true), Outcome::NoVerdict)]
#[case::strict(gate().baseline_if_known(reviewed()).strict(true), Outcome::NoVerdict)]
#[case::found(gate().baseline_if_known(reviewed()), Outcome::Passed)]
fn a_suite_that_leaves_out_a_case_of_the_baseline_says_so(
    #[case] gate: Gate,
    #[case] outcome: Outcome,
) {
    let (device, suite) = (kernels_slowed(1.0), crate::Suite::of([LARGE.parse().unwrap()]));
    let cases = cases(&device, &[LARGE]);
    let mut run = gate.check_on(&cases, &mut |_| Ok(Box::new(device.clone()))).unwrap();
    gate.note_left_out(&mut run, &suite);
    assert_eq!(run.outcome(), outcome);
    assert_says(run, "holds 1 case that this run did not ask for: f32::gemv::128x128");
}

#[rstest]
#[case(1.25, "inconclusive: the roof dram_read is 20.0% under its baseline, but other programs")]
#[case(2.0, "fail: the roof dram_read is 50.0% under its baseline")]
fn a_cpus_memory_fails_only_past_what_a_neighbour_takes(#[case] by: f64, #[case] finding: &str) {
    let device =
        Scripted::cpu(move |moment| (moment.slowdown, moment.issue_ratio) = (by, Some(1.0)));
    let run = held(&device);
    assert_says(&run, finding);
    assert_says(&run, "fail: the roof fma_f32");
}
