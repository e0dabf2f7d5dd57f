//! Other people's kernels, which here report scripted times of their own.

use std::cell::RefCell;
use std::time::Duration;

use approx::assert_relative_eq;
use rstest::rstest;

use super::*;
use crate::device::{DeviceSize, Unit};
use crate::error::ErrorKind;
use crate::gate::{Call, KernelTest, Outcome, Verdict, Work};
use crate::op::Workload;

/// A launch of 10 us and 0.7 GB/s, under a roof of 1.05.
fn copy(bytes: u64, slowdown: f64) -> Call<'static> {
    let time = Duration::from_secs_f64((10e-6 + bytes as f64 / 0.7e9) * slowdown);
    Call::new(Work::new(bytes, 0, bytes), move || time)
}

fn calibrated(slowdown: f64) -> KernelTest<'static> {
    let shapes = [70_000, 350_000, 2_800_000].map(|bytes| copy(bytes, slowdown));
    KernelTest::new("copy").calibrate_on(shapes)
}

fn run(test: KernelTest) -> Result<Run> {
    test.validate()?;
    test.run_on(&mut Scripted::cpu(|_| ()))
}

#[test]
fn a_case_is_predicted_from_the_users_own_shapes() {
    let run = run(calibrated(1.0).case(copy(700_000, 1.0)).floor(0.65)).unwrap();
    let case = &run.cases()[0];
    assert_eq!((case.name(), run.outcome()), ("cpu::copy::700000::t1", Outcome::Passed));
    assert_relative_eq!(case.predicted().unwrap().get(), 1010e-6, max_relative = FIT);
    assert_relative_eq!(case.roof_fraction().unwrap(), 666.667 / 1010.0, max_relative = 1e-4);
}

#[rstest]
#[case(calibrated(1.0), 1.2, "fail: 20.0% slower than predicted, with 15.0% allowed")]
#[case(calibrated(1.0).tolerance(0.25), 1.2, "pass: ")]
#[case(KernelTest::new("copy").floor(0.6), 1.2, "fail: reaches 55.0% of the roof, under its floor")]
#[case(KernelTest::new("copy").floor(0.6), 0.5, "fail: beats the roof by 32%")]
#[case(KernelTest::new("copy").floor(0.6), 0.01, "fail: beats the roof")]
fn it_gets_the_gates_verdicts(
    #[case] test: KernelTest,
    #[case] slowdown: f64,
    #[case] finding: &str,
) {
    assert_says(&run(test.case(copy(700_000, slowdown))).unwrap().cases()[0], finding);
}

#[test]
fn a_case_is_too_short_only_if_its_roof_says_so_too() {
    let run = run(KernelTest::new("copy").case(copy(3500, 1.0)).floor(0.6)).unwrap();
    assert_says(&run.cases()[0], "skipped: outside the kernel's range");
    assert_eq!(run.outcome(), Outcome::NoVerdict);
}

/// The call takes 40 us.
#[rstest]
#[case(DeviceSize::Cpu, "pass")]
#[case(DeviceSize::OpenclCpu, "skipped: outside the kernel's range, which begins at 50.0 us")]
#[case(DeviceSize::SmallGpu, "skipped: outside the kernel's range, which begins at 50.0 us")]
fn the_range_is_that_of_the_kind_of_device(#[case] size: DeviceSize, #[case] finding: &str) {
    let mut device = Scripted::cpu(|_| ());
    device.state.size = size;
    let test = KernelTest::new("copy").case(copy(21_000, 1.0)).floor(0.4);
    assert_says(&test.run_on(&mut device).unwrap().cases()[0], finding);
}

#[test]
fn a_baseline_catches_what_its_calibration_absorbs() {
    let at = |slowdown| calibrated(slowdown).case(copy(700_000, slowdown));
    let mut baseline = Baseline::new();
    baseline.accept(&[run(at(1.0)).unwrap()]).unwrap();
    assert_eq!(run(at(1.25)).unwrap().outcome(), Outcome::Passed);
    assert_says(run(at(1.25).baseline(baseline)).unwrap(), "25.0% slower than its baseline");
}

/// 2,000,000 FLOPs take 100 us on `fma_f32`, and 10 us on `tensor_f16`. The bytes take 114.3 us in
/// f32, and 57.1 us in f16.
#[rstest]
#[case("f32", None, 114.286e-6)]
#[case("f16", None, 57.143e-6)]
#[case("f16", Some(Unit::FmaF32), 100e-6)]
fn a_workload_is_bound_by_the_fastest_unit_unless_one_is_named(
    #[case] format: &str,
    #[case] unit: Option<Unit>,
    #[case] bound_s: f64,
) {
    let workload: Workload = format!("gemm:m=100,n=100,k=100,format={format}").parse().unwrap();
    let call = Call::new(&workload, || Duration::from_micros(400));
    let test =
        unit.into_iter().fold(KernelTest::new("ours").case(call).floor(0.1), KernelTest::unit);
    let case = run(test).unwrap().cases()[0].clone();
    assert_relative_eq!(case.bound().unwrap().get(), bound_s, max_relative = 1e-4);
    assert_eq!((case.workload(), case.predicted()), (Some(&workload), None));
}

#[test]
fn cold_copies_outgrow_the_caches_and_take_turns() {
    let (turns, mut made) = (&RefCell::new(Vec::new()), 0..);
    let call = Call::cold(Work::new("small", 0, 300_000), || {
        let copy = made.next().unwrap();
        move || {
            turns.borrow_mut().push(copy);
            Duration::from_micros(400)
        }
    });
    run(KernelTest::new("ours").case(call).floor(0.5)).unwrap();
    // The probes rotate through 1,048,576 bytes.
    let turns = turns.borrow();
    assert!(turns.len() > 30 && turns.iter().enumerate().all(|(turn, copy)| turn % 4 == *copy));
}

#[test]
fn a_closures_error_ends_the_test_with_its_name() {
    let call = Call::new(Work::new("n=5", 1, 1), || Err::<(), _>("out of memory"));
    let error = run(KernelTest::new("ours").case(call).floor(0.5)).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Device, "ours: n=5: out of memory".into())
    );
}

#[test]
fn an_emulator_times_nothing() {
    let mut device = Scripted::gpu(|_| ());
    device.state.emulated = true;
    let run = calibrated(1.0).case(copy(700_000, 1.0)).run_on(&mut device).unwrap();
    assert_eq!((run.cases()[0].verdict(), run.outcome()), (Verdict::Skipped, Outcome::NoVerdict));
}

fn one_case() -> KernelTest<'static> {
    KernelTest::new("copy").case(copy(700_000, 1.0))
}

#[rstest]
#[case(calibrated(1.0), "no `case`")]
#[case(one_case(), "asserts nothing")]
#[case(one_case().floor(50.0), "between 0 and 1")]
#[case(one_case().floor(f64::NAN), "between 0 and 1")]
#[case(one_case().floor(0.5).tolerance(15.0), "between 0 and 1")]
#[case(one_case().floor(0.5).unit(Unit::TensorFp4), "has no unit `tensor_fp4`")]
#[case(one_case().floor(0.5).case(copy(700_000, 1.0)), "two cases are labelled")]
#[case(one_case().floor(0.5).case(copy(0, 1.0)), "no FLOPs and no bytes")]
#[case(one_case().calibrate_on([9, 8, 8].map(|bytes| copy(bytes, 1.0))), "three or more")]
#[case(calibrated(1.0).case(copy(350_000, 1.0)), "would prove nothing")]
fn a_test_that_could_not_mean_anything_is_refused(#[case] test: KernelTest, #[case] cause: &str) {
    let error = run(test).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_says(error, cause);
}
