//! A host that moves the threads' cores between dies gives the verdicts of one that does not.

use std::cell::Cell;

use rstest::rstest;

use super::*;
use crate::gate::Verdict;
use crate::op::Workload;

/// Its cores are far apart for some of the samples of [`LARGE`], which is `slowdown` times too slow.
/// A call then takes 100 us more to start, and its bytes 0.6 times as long.
fn moving(is_far: impl Fn(usize) -> bool + 'static, slowdown: f64) -> Scripted {
    let taken = Cell::new(0);
    let mut device = Scripted::cpu(move |moment| {
        if is_far(taken.get()) {
            let bytes_s = |workload: &Workload| workload.cost().bytes().get() as f64 / 0.8e9;
            let bytes_s = moment.workload.map(bytes_s).or(moment.is_empty_call.then_some(0.0));
            moment.slowdown = bytes_s.map_or(1.0, |own| (105e-6 + 0.6 * own) / (5e-6 + own));
        }
        if moment.is(LARGE) {
            taken.set(taken.get() + 1);
            moment.slowdown *= slowdown;
        }
    });
    device.state.threads = Some(2);
    device
}

#[rstest]
fn each_placement_is_predicted_from_its_own_calibration(
    #[values(|at| at >= 7, |at| at >= 16, |at| at < 22, |at| (13..25).contains(&at))]
    is_far: fn(usize) -> bool,
    #[values((1.0, Verdict::Pass), (1.2, Verdict::Fail), (0.8, Verdict::Fail))] (slowdown, verdict): (f64, Verdict),
) {
    let case = check_large(&moving(is_far, slowdown));
    assert_eq!(case.verdict(), verdict, "{case}");
    assert!((case.error.unwrap() + 1.0 - slowdown).abs() < 0.02, "{case:?}");
}

/// With the cores near, [`LARGE`] takes 335.24 us, and with them far apart 303.14 us.
#[test]
fn a_profile_is_of_one_placement_however_often_the_cores_move() {
    let samples = Cell::new(0);
    let device = moving(move |_| samples.replace(samples.get() + 1) / 170 % 2 == 1, 1.0);
    let profile = gate().calibrate_on(&[Some(2)], &mut |_| Ok(Box::new(device.clone()))).unwrap();
    let time = profile.estimate(&LARGE.parse().unwrap(), None).unwrap().predicted().unwrap();
    let is_near = |time_s: &f64| (time.get() / time_s - 1.0).abs() < 0.01;
    assert!([335.24e-6, 303.14e-6].iter().any(is_near), "{time}");
}
