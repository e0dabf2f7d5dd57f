//! Drift from a baseline, and how one is accepted.

use rstest::rstest;

use super::*;
use crate::error::ErrorKind;
use crate::gate::{Baseline, Outcome, Verdict};

fn accepted(runs: &[Run]) -> Baseline {
    let mut baseline = Baseline::new();
    baseline.accept(runs).unwrap();
    baseline
}

fn reviewed() -> Baseline {
    accepted(&[check(&kernels_slowed(1.0), &[LARGE, SMALL])])
}

fn kernels_slowed(by: f64) -> Scripted {
    Scripted::cpu(move |moment| moment.slowdown = moment.workload.map_or(1.0, |_| by))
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
    assert!(run.cases()[0].error().unwrap().abs() < 1e-6);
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

#[test]
fn a_roof_that_is_sometimes_as_it_was_is_inconclusive() {
    let wandering = || {
        Scripted::cpu(|moment| {
            let is_lucky = moment.workload.is_none() && moment.random.f64() < 0.3;
            moment.slowdown = if is_lucky { 1.1 } else { 1.2 };
        })
    };
    let run = held(&wandering());
    assert_eq!(run.outcome(), Outcome::Passed);
    assert_says(run, "inconclusive: the roof dram_read is 16.7% under its baseline, but not in");
    let strict = check_with(gate().baseline(reviewed()).strict(true), &wandering(), &[LARGE]);
    assert_eq!(strict.unwrap().outcome(), Outcome::NoVerdict);
}

#[test]
fn a_kernel_that_is_slow_while_its_core_is_shared_is_inconclusive() {
    let shared = Scripted::cpu(|moment| {
        let is_free = moment.is_issue && moment.random.f64() < 0.2;
        let is_hindered = moment.workload.is_some() || (moment.is_issue && !is_free);
        moment.slowdown = if is_hindered { 1.3 } else { 1.0 };
    });
    let run = held(&shared);
    assert_eq!(run.cases()[0].verdict(), Verdict::Inconclusive);
    assert_says(&run.cases()[0], "but another thread shared its core");
}

#[test]
fn several_threads_are_not_held_to_it_and_so_give_no_verdict() {
    let mut device = kernels_slowed(1.25);
    device.state.threads = Some(4);
    let run = held(&device);
    assert_eq!(run.outcome(), Outcome::NoVerdict);
    assert_says(&run, "no verdict: no case was held to the baseline");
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
    let runs = [1.0, 2.0, 1.25].map(|slowdown| check(&kernels_slowed(slowdown), &[LARGE]));
    assert_says(text_of(&accepted(&runs)), "256x256: 63.0");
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
