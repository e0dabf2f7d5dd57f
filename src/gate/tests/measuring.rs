//! A disturbed device gives the right verdict or none, and never a false failure.

use std::cell::Cell;

use approx::assert_relative_eq;
use rstest::rstest;

use super::*;
use crate::error::ErrorKind;
use crate::gate::{Answer, Outcome, Verdict};
use crate::timing::Disturbance;

const ROUNDS: usize = 30;
const SUITE: [&str; 6] = [
    LARGE,
    SMALL,
    "gemv:n=300,k=77",
    "gemv:n=512,k=256,format=f16",
    "gemv:n=333,k=512,format=int8",
    "gemv:n=1024,k=512,format=int4",
];

/// Of every 41 samples, 21 are 40% slow and the others exact: the median is off, by a hair.
fn noisy() -> Scripted {
    let taken = Cell::new(0);
    on_large(move |moment| {
        moment.slowdown = if taken.replace(taken.get() + 1) % 41 % 2 == 0 { 1.4 } else { 1.0 };
    })
}

#[test]
fn a_median_that_misses_within_doubt_gets_more_rounds_and_then_no_verdict() {
    let device = noisy();
    let run = check(&device, &[LARGE, SMALL]);
    assert_says(&run.cases()[0], "inconclusive: 40.0% slower than predicted");
    assert!(run.cases()[0].clean_ratios >= 400 && run.cases()[1].clean_ratios == ROUNDS);
    assert_eq!(
        (run.outcome(), run.questions().prediction()),
        (Outcome::NoVerdict, Answer::Undecided)
    );
}

#[test]
fn extra_rounds_are_pooled_with_the_first_until_the_interval_decides() {
    let taken = Cell::new(0);
    let device = on_large(move |moment| {
        moment.slowdown = if taken.replace(taken.get() + 1) < 25 { 1.3 } else { 1.0 };
    });
    let case = check_large(&device);
    // One sample sizes the calls. The median is back inside after 47 rounds, which decides nothing.
    assert_eq!(
        (case.verdict(), case.clean_ratios),
        (Verdict::Pass, samples_of(&device, LARGE) - 1)
    );
    assert!(case.clean_ratios > 80 && case.error_interval.unwrap()[1] < 0.15, "{case:?}");
}

#[test]
fn a_slow_spell_of_a_second_fails_nothing() {
    let device = on_large(|moment| moment.slowdown = if moment.now_s < 1.5 { 1.3 } else { 1.0 });
    assert_eq!(check_large(&device).verdict(), Verdict::Pass);
}

#[test]
fn extra_rounds_end_when_their_time_is_up() {
    let device = on_large(|moment| moment.disturbance = Some(Disturbance::Preempted));
    assert_says(check_large(&device), "inconclusive: only 0 rounds were clean");
    assert!((45.0..48.0).contains(&device.log.borrow().now_s));
}

#[rstest]
#[case(Disturbance::Preempted, "close other programs")]
#[case(Disturbance::Starved, "close other programs")]
#[case(Disturbance::Throttled, "cooling")]
#[case(Disturbance::OffClock, "jetson_clocks")]
fn disturbed_samples_give_no_verdict_and_a_remedy(
    #[case] disturbance: Disturbance,
    #[case] remedy: &str,
) {
    let device = on_large(move |moment| {
        (moment.slowdown, moment.disturbance) = (2.0, Some(disturbance));
    });
    let run = check(&device, &[LARGE]);
    assert_eq!(
        (run.cases()[0].verdict(), run.outcome()),
        (Verdict::Inconclusive, Outcome::NoVerdict)
    );
    assert_says(&run.cases()[0], remedy);
}

#[test]
fn clean_rounds_without_a_calibration_are_not_called_disturbed() {
    let device = Scripted::cpu(|moment| {
        let is_calibration = moment.workload.is_some() && !moment.is(LARGE);
        moment.disturbance = is_calibration.then_some(Disturbance::Preempted);
    });
    assert_says(check_large(&device), "inconclusive: only 0 rounds were clean and calibrated");
}

#[rstest]
#[case(8, Verdict::Pass)]
#[case(7, Verdict::Inconclusive)]
fn eight_clean_ratios_are_needed(#[case] clean: usize, #[case] verdict: Verdict) {
    let taken = Cell::new(0);
    let case = check_large(&on_large(move |moment| {
        let is_clean = (2..2 + clean).contains(&taken.replace(taken.get() + 1));
        moment.disturbance = (!is_clean).then_some(Disturbance::Preempted);
    }));
    assert_eq!((case.clean_ratios, case.verdict()), (clean, verdict));
}

#[test]
fn dirty_calibration_samples_are_left_out_and_the_rest_follow_the_drift() {
    let case = check_large(&Scripted::cpu(|moment| {
        moment.slowdown = if moment.now_s % 0.2 < 0.1 { 1.0 } else { 2.0 };
        if moment.workload.is_some() && !moment.is(LARGE) && moment.random.f64() < 0.25 {
            (moment.slowdown, moment.disturbance) = (9.0, Some(Disturbance::Preempted));
        }
    }));
    assert!(case.verdict() == Verdict::Pass && case.error().unwrap().abs() < 0.01, "{case:?}");
}

#[test]
fn a_neighbour_that_comes_and_goes_within_a_round_cancels() {
    let case = check_large(&Scripted::cpu(|moment| {
        let is_shared = moment.random.f64() < if moment.is(LARGE) { 0.8 } else { 0.3 };
        (moment.slowdown, moment.issue_ratio) =
            if is_shared { (1.5, Some(2.0)) } else { (1.0, Some(1.0)) };
    }));
    assert!(case.error_interval.unwrap().iter().all(|error| error.abs() < FIT), "{case:?}");
    assert_relative_eq!(
        case.unshared_roof_fraction.unwrap(),
        264.192 / 335.24,
        max_relative = 1e-9
    );
}

#[test]
fn a_slow_first_150_ms_are_not_in_the_time() {
    let case = check_large(&Scripted::gpu(|moment| {
        let warm = moment.workload.map_or(1.0, |_| 8.8e-3 / 335.24e-6);
        moment.slowdown = if moment.now_s < 0.15 { warm * 11.2 / 8.8 } else { warm };
    }));
    assert_relative_eq!(case.measured().unwrap().get(), 8.8e-3, max_relative = 1e-9);
}

#[test]
fn bandwidth_that_flips_for_seconds_at_a_time_cancels() {
    let device = Scripted::cpu(|moment| {
        moment.slowdown = if moment.now_s % 0.9 < 0.45 { 1.0 } else { 44.0 / 31.0 };
    });
    for case in check(&device, &SUITE).cases() {
        assert!(case.error().unwrap().abs() < FIT, "{case}");
    }
}

/// An Orin Nano as it comes. Its governor climbs from 306 MHz in steps of 120 ms and dips now and
/// then, and a desktop takes 3 ms from whatever sample spans the start of a 33 ms frame.
fn desktop(moment: &mut Moment) {
    let climbed_mhz = (306.0 + 102.0 * (moment.now_s / 0.12).floor()).min(918.0);
    let mhz = if moment.random.f64() < 0.03 { climbed_mhz - 102.0 } else { climbed_mhz };
    let length_s = moment.length_s * moment.slowdown * 918.0 / mhz;
    let frames = ((moment.now_s + length_s) / 0.033).floor() - (moment.now_s / 0.033).floor();
    let stall = 1.0 + frames * 0.003 / length_s;
    moment.clock_hz = Some(mhz * 1e6);
    moment.slowdown *= 918.0 / mhz * stall * (1.0 + 0.02 * moment.random.f64());
}

#[rstest]
fn a_ramping_governor_and_a_desktop_pass(#[values(1, 2, 3, 4, 5)] seed: u64) {
    let mut device = Scripted::gpu(desktop);
    device.random.seed(seed);
    let run = check(&device, &SUITE);
    for case in run.cases() {
        assert!(case.verdict() == Verdict::Pass && case.error().unwrap().abs() < 0.03, "{run}");
    }
    assert_relative_eq!(run.cases()[0].measured().unwrap().get(), 338.6e-6, max_relative = 0.01);
}

/// The default suite's longest calls on the smallest board.
#[test]
fn calls_of_several_milliseconds_are_predicted_beside_a_desktop_and_their_clock_is_recorded() {
    let run = check(&Scripted::gpu(desktop), &["gemv:n=1200,k=1000"]);
    let case = &run.cases()[0];
    assert!(case.error().unwrap().abs() < 0.03, "{run}");
    assert_relative_eq!(case.measured().unwrap().get(), 6.06e-3, max_relative = 0.01);
    assert_eq!(run.device.readings["gpu_settled_mhz"], "918");
}

#[test]
fn a_format_whose_samples_were_all_throttled_has_no_verdict_of_its_own() {
    let device = Scripted::gpu(|moment| {
        let f16 = moment.workload.is_some_and(|one| one.format() == crate::Format::F16);
        moment.disturbance = f16.then_some(Disturbance::Throttled);
    });
    let summary = check(&device, &[LARGE, "gemv:n=256,k=256,format=f16"]).summary();
    assert!(
        summary.contains("f32 passed: 1 pass") && summary.contains("f16 has no verdict"),
        "{summary}"
    );
}

#[test]
fn a_desktop_does_not_hide_a_slow_kernel() {
    let device = Scripted::gpu(|moment| {
        desktop(moment);
        moment.slowdown *= if moment.is(LARGE) { 1.25 } else { 1.0 };
    });
    assert_eq!(check_large(&device).verdict(), Verdict::Fail);
}

/// From the start, or only once the warm-up is over.
#[rstest]
fn a_clock_that_never_settles_gives_no_verdict(#[values(0.0, 0.45)] from_s: f64) {
    let device = Scripted::gpu(move |moment| {
        let step = if moment.now_s < from_s { 0 } else { (moment.now_s / 0.05) as usize % 4 };
        let mhz = [918.0, 612.0, 816.0, 408.0][step];
        (moment.clock_hz, moment.slowdown) = (Some(mhz * 1e6), 918.0 / mhz);
    });
    let run = check(&device, &SUITE);
    assert_eq!(run.outcome(), Outcome::NoVerdict);
    let mut unpassed = run.cases().iter().filter(|case| case.verdict() != Verdict::Pass);
    assert!(unpassed.all(|case| case.to_string().contains("jetson_clocks")), "{run}");
    assert!(!device.log.borrow().spinning);
}

#[test]
fn only_the_first_visit_waits_for_a_cold_device() {
    let idle_s = |workloads: &[&str]| {
        let in_probes_s = std::rc::Rc::new(Cell::new(0.0));
        let sum_s = in_probes_s.clone();
        let device = Scripted::gpu(move |moment| {
            sum_s.set(sum_s.get() + moment.workload.map_or(moment.length_s, |_| 0.0))
        });
        check(&device, workloads);
        in_probes_s.get()
    };
    let (first, both) = (idle_s(&[LARGE]), idle_s(&[LARGE, "gemv:n=256,k=256,format=f16"]));
    assert!(both - first < 0.4 && first > 0.4, "{first} s, then {} s", both - first);
}

#[rstest]
fn a_time_that_cannot_be_rejects_the_timer(#[values(0.0, -1.0, f64::NAN)] slowdown: f64) {
    let device = on_large(move |moment| moment.slowdown = slowdown);
    let error = check_with(gate(), &device, &[LARGE]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert_says(error, "the timer is broken");
    assert!(!device.log.borrow().spinning);
}
