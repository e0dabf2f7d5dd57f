//! Each assertion fails when it should, and only then.

use approx::assert_relative_eq;
use rstest::rstest;

use super::*;
use crate::error::ErrorKind;
use crate::gate::{Answer, Outcome, Verdict};

#[rstest]
#[case(1.16, Verdict::Fail)]
#[case(0.84, Verdict::Fail)]
#[case(1.14, Verdict::Pass)]
#[case(0.86, Verdict::Pass)]
fn the_tolerance_holds_both_ways(#[case] slowdown: f64, #[case] verdict: Verdict) {
    let run = check(&on_large(move |moment| moment.slowdown = slowdown), &[LARGE, SMALL]);
    let case = &run.cases()[0];
    assert_eq!((case.verdict(), run.cases()[1].verdict()), (verdict, Verdict::Pass));
    assert_eq!(run.outcome() == Outcome::Failed, verdict == Verdict::Fail);
    assert_relative_eq!(case.error().unwrap(), slowdown - 1.0, epsilon = FIT);
    assert_relative_eq!(case.predicted().unwrap().get(), 335.24e-6, max_relative = FIT);
    assert_relative_eq!(case.bound().unwrap().get(), 264.192e-6, max_relative = 1e-9);
}

#[test]
fn a_time_of_139_against_145_is_an_error_of_minus_4_point_1_percent() {
    let case = check_large(&on_large(|moment| moment.slowdown = 139.0 / 145.0));
    assert_says(case, "(-4.1%)");
}

#[test]
fn a_narrower_tolerance_is_used() {
    let device = on_large(|moment| moment.slowdown = 1.06);
    let run = check_with(gate().tolerance(0.05), &device, &[LARGE]).unwrap();
    assert_eq!(run.outcome(), Outcome::Failed);
}

#[rstest]
fn a_tolerance_that_is_no_share_is_refused(#[values(0.0, -0.1, 15.0, f64::NAN)] tolerance: f64) {
    let error = gate().tolerance(tolerance).check(&[]).unwrap_err();
    assert_says(error, "between 0 and 1");
}

#[test]
fn a_wrong_output_fails_and_is_never_timed() {
    let mut device = Scripted::cpu(|_| ());
    device.wrong_on = Some(LARGE.parse().unwrap());
    let run = check(&device, &[SMALL, LARGE]);
    assert_eq!((run.outcome(), run.cases()[0].verdict()), (Outcome::Failed, Verdict::Pass));
    assert_says(&run.cases()[1], "fail: kernel `usual` is wrong: output [0, ");
    assert_eq!((run.cases()[1].measured(), samples_of(&device, LARGE)), (None, 0));
}

/// The kernel nominally reaches 78.8% of the roof, and the floor of an f32 GEMV is 50%.
#[rstest]
#[case(1.55, 1, LARGE, Verdict::Pass)]
#[case(1.6, 1, LARGE, Verdict::Fail)]
#[case(1.6, 1, SMALL, Verdict::Pass)]
#[case(1.6, 2, LARGE, Verdict::Pass)]
fn a_uniformly_slow_kernel_fails_only_its_floor(
    #[case] slowdown: f64,
    #[case] threads: usize,
    #[case] workload: &str,
    #[case] verdict: Verdict,
) {
    let mut device = kernels_slowed(slowdown);
    device.state.threads = Some(threads);
    let run = check(&device, &[workload]);
    assert_eq!(run.cases()[0].verdict(), verdict);
    assert!(run.cases()[0].error().unwrap().abs() < FIT);
    if verdict == Verdict::Fail {
        assert_says(&run.cases()[0], "reaches 49.3% of the roof, under its floor of 50%");
        assert_eq!(run.questions().drift(), Answer::Failed);
    }
}

/// The copy probe is the fastest, at 1.05 GB/s, so the least time allowed is 228.7 us.
#[rstest]
#[case(0.69, Verdict::Pass)]
#[case(0.67, Verdict::Fail)]
fn a_kernel_cannot_beat_the_fastest_probe(#[case] slowdown: f64, #[case] verdict: Verdict) {
    let case = check_large(&kernels_slowed(slowdown));
    assert_eq!(case.verdict(), verdict);
    assert_eq!(case.to_string().contains("beats the roof by 12%"), verdict == Verdict::Fail);
}

/// Its prediction is 10.4 us, and the range begins at 20 us.
#[rstest]
#[case(1.5, Verdict::Skipped, Outcome::NoVerdict)]
#[case(2.5, Verdict::Fail, Outcome::Failed)]
fn a_case_is_out_of_range_only_if_its_time_is_too(
    #[case] slowdown: f64,
    #[case] verdict: Verdict,
    #[case] outcome: Outcome,
) {
    const TINY: &str = "gemv:n=32,k=32";
    let script =
        move |moment: &mut Moment| moment.slowdown = if moment.is(TINY) { slowdown } else { 1.0 };
    let run = check(&Scripted::cpu(script), &[TINY]);
    assert_eq!((run.cases()[0].verdict(), run.outcome()), (verdict, outcome));
}

#[test]
fn calibration_is_the_same_for_any_case_but_never_has_the_cases_own_shape() {
    let device = Scripted::cpu(|_| ());
    let shapes = calibration_shapes(&check(&device, &[LARGE]));
    assert_eq!(
        calibration_shapes(&check(&on_large(|moment| moment.slowdown = 1.5), &[LARGE])),
        shapes
    );
    assert_eq!(calibration_shapes(&check(&device, &[SMALL])), shapes);
    let moved = calibration_shapes(&check(&device, &[&shapes[0]]));
    assert!(moved.len() == shapes.len() && !moved.contains(&shapes[0]), "{moved:?}");
}

#[test]
fn a_workload_that_does_not_fit_is_refused_before_anything_runs_unless_it_is_embedded() {
    let (device, workloads) = (Scripted::cpu(|_| ()), [LARGE, "gemv:n=99999,k=99999"]);
    assert_eq!(check_with(gate(), &device, &workloads).unwrap_err().kind(), ErrorKind::Input);
    assert_eq!(device.log.borrow().verified, 0);

    let mut cases = cases(&device, &workloads);
    cases[1].embedded = true;
    let run = gate().check_on(&cases, &mut |_| Ok(Box::new(device.clone()))).unwrap();
    assert_eq!(run.cases()[1].to_string(), "skipped: it does not fit");
}

#[test]
fn an_emulated_device_is_verified_and_gives_no_time_and_no_verdict() {
    let mut device = Scripted::gpu(|_| ());
    device.state.emulated = true;
    let run = check(&device, &[LARGE]);
    assert_eq!((run.outcome(), run.cases()[0].measured()), (Outcome::NoVerdict, None));
    assert_eq!(run.calibrations[0].roofs, Default::default());
    device.wrong_on = Some(LARGE.parse().unwrap());
    assert_eq!(check(&device, &[LARGE]).outcome(), Outcome::Failed);
}
