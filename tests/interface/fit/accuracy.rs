//! How well a fit predicts, and that the error it reports is honest.

use approx::assert_relative_eq;
use rooftest::{Fit, Op, Seconds, Timings};
use rstest::rstest;

use super::{Row, assert_warns, fit, invented_rows, invented_time, json, spec, tested};
use crate::workload;

fn scaled(rows: Vec<Row>, mut factor: impl FnMut(usize) -> f64) -> Vec<Row> {
    let scale = |(index, (workload, time)): (usize, Row)| {
        (workload, Seconds::new(time.get() * factor(index)))
    };
    rows.into_iter().enumerate().map(scale).collect()
}

#[test]
fn every_operator_in_one_set_of_timings_meets_the_targets() {
    let all = |seed| Op::ALL.iter().flat_map(|op| invented_rows(*op, 60, seed)).collect();
    let report = json(&tested(all(1), all(2)));
    let families = report["families"].as_array().unwrap();
    assert_eq!(families.len(), Op::ALL.len());
    for family in families {
        let figure = |key: &str| family["test"][key].as_f64().unwrap();
        assert!(figure("median_error") <= 0.06 && figure("within_tolerance") >= 0.85, "{family}");
        assert!(family["test"]["bound"]["median_error"].as_f64().unwrap() > 0.4, "{family}");
    }
}

#[test]
fn a_slow_region_that_no_term_explains_is_learnt() {
    let slow = |row: Row| {
        let k: f64 = row.0.to_string().split(['=', ',']).nth(3).unwrap().parse().unwrap();
        let bump = 1.0 + 0.6 * (-(k / 700.0).log2().powi(2) / 2.0).exp();
        (row.0, Seconds::new(row.1.get() * bump))
    };
    let rows = |seed| invented_rows(Op::Gemv, 100, seed).into_iter().map(slow).collect();
    let fit = tested(rows(1), rows(2));
    assert!(fit.median_error().unwrap() < 0.03, "{fit}");
}

#[rstest]
fn wrong_rows_are_listed_first_and_lose_their_say(#[values(1, 2, 3, 4)] seed: u64) {
    let fault = |index| [(17, 10.0), (40, 0.1), (71, 10.0)].into_iter().find(|one| one.0 == index);
    // Ten times slower throughout, so that the fast row does not beat the datasheet and is not refused.
    let factor = |index| 10.0 * fault(index).map_or(1.0, |one| one.1);
    let rows = scaled(invented_rows(Op::Gemm, 100, seed), factor);
    let sound = (0..rows.len()).filter(|index| fault(*index).is_none());
    let without = fit(sound.map(|index| rows[index].clone()).collect());
    let with = fit(rows.clone());
    let worst = Vec::from_iter((0..3).map(|at| json(&with)["worst"][at]["workload"].clone()));
    for (shape, _) in [17, 40, 71].map(|index| &rows[index]) {
        assert!(worst.contains(&shape.to_string().into()), "{with}");
        let [with, without] = [&with, &without]
            .map(|fit| fit.profile().estimate(shape, None).unwrap().predicted().unwrap());
        assert_relative_eq!(with / without, 1.0, epsilon = 0.02);
        // At the invented device's sharp ridge, a fit of sound rows alone is 19% off.
        assert_relative_eq!(with / invented_time(shape) / 10.0, 1.0, epsilon = 0.25);
    }
}

/// A time scattered evenly over a factor of 4 is within 15% of its centre in 22% of the rows.
#[test]
fn noise_cannot_be_predicted_even_where_every_row_is_repeated() {
    let mut random = fastrand::Rng::with_seed(3);
    let rows = scaled(invented_rows(Op::Gemm, 100, 1), |_| 4f64.powf(random.f64()));
    let once = fit(rows.clone());
    assert!(once.within_tolerance().unwrap() < 0.3, "{once}");
    let thrice = fit([rows.clone(), rows.clone(), rows].concat());
    assert_eq!(json(&thrice)["test"]["rows"], 300);
    assert_eq!(thrice.within_tolerance(), once.within_tolerance());
}

#[test]
fn the_order_of_the_rows_changes_nothing() {
    let rows = invented_rows(Op::Gemm, 40, 1);
    let (forward, backward) = (fit(rows.clone()), fit(rows.into_iter().rev().collect()));
    assert_eq!((forward.profile(), json(&forward)), (backward.profile(), json(&backward)));
}

#[test]
fn the_test_rows_are_scored_and_never_fitted() {
    let rows = invented_rows(Op::Add, 50, 1);
    let slower = scaled(invented_rows(Op::Add, 40, 2), |index| if index < 30 { 1.5 } else { 1.0 });
    let fitted = tested(rows.clone(), slower);
    assert_eq!(fitted.profile(), fit(rows).profile());
    assert_relative_eq!(fitted.median_error().unwrap(), 0.5, epsilon = 0.03);
    assert_eq!(fitted.within_tolerance(), Some(0.25));
}

/// 12 bytes an element at the T4's 320 GB/s are 300 us.
#[test]
fn the_datasheet_bound_is_scored_on_the_same_rows() {
    let test =
        [330e-6, 600e-6, 900e-6].map(|time_s| (workload("add:n=8000000"), Seconds::new(time_s)));
    let report = json(&tested(invented_rows(Op::Add, 30, 1), test.to_vec()));
    let bound = |key: &str| report["test"]["bound"][key].as_f64().unwrap();
    assert_relative_eq!(bound("median_error"), 1.0, epsilon = 1e-9);
    assert_relative_eq!(bound("within_tolerance"), 1.0 / 3.0);
}

#[test]
fn a_few_rows_are_enough_for_a_rough_profile() {
    let few = tested(invented_rows(Op::Gemm, 6, 1), invented_rows(Op::Gemm, 100, 2));
    assert!(few.median_error().unwrap() < 0.15, "{few}");
    assert_warns(few.warnings(), "under 20 shapes");
    let single = fit(invented_rows(Op::Gemm, 1, 1));
    assert_eq!((single.median_error(), single.within_tolerance()), (None, None));
    assert_warns(single.warnings(), "leaves out 1 row, with no other timings");
}

#[rstest]
#[case(1e-3, "30 rows beat the datasheet bound of t4")]
#[case(1e3, "30 shapes of gemm in f32 took over 200 times")]
fn a_wrong_unit_of_time_is_refused(#[case] factor: f64, #[case] cause: &str) {
    let rows = invented_rows(Op::Gemm, 30, 1);
    assert_eq!(fit(rows.clone()).warnings().count(), 0);
    let wrong = Timings::new(scaled(rows.clone(), |_| factor)).unwrap();
    let as_test = Fit::tested_on(&spec(), &Timings::new(rows).unwrap(), &wrong);
    for message in [Fit::new(&spec(), &wrong), as_test].map(|fit| fit.unwrap_err().to_string()) {
        assert!(message.contains(cause) && message.contains("`gemm:m="), "{message}");
    }
}

#[test]
fn rows_in_another_unit_than_the_rest_are_refused() {
    let joined = scaled(invented_rows(Op::Gemm, 30, 1), |index| if index < 12 { 1e3 } else { 1.0 });
    let message = Fit::new(&spec(), &Timings::new(joined).unwrap()).unwrap_err().to_string();
    assert!(message.contains("12 shapes of gemm"), "{message}");
}

/// The 3 MB take 9.4 us from a T4's main memory, and fit in its 4 MiB of cache. 300 MB do not.
#[test]
fn only_a_cache_excuses_a_row_that_beats_the_bound() {
    let row = |n: u32, time_s| (workload(&format!("add:n={n}")), Seconds::new(time_s));
    let cached = fit(vec![row(250_000, 5e-6)]);
    assert_warns(cached.warnings(), "warm caches");
    let estimate = cached.profile().estimate(&workload("add:n=250000"), None).unwrap();
    assert_eq!(estimate.predicted(), Some(estimate.bound()));
    assert!(Fit::new(&spec(), &Timings::new([row(25_000_000, 500e-6)]).unwrap()).is_err());
}

#[test]
fn times_that_no_kernel_would_give_are_noticed() {
    let rows = invented_rows(Op::Gemm, 30, 1);
    let flat = Timings::new(rows.iter().map(|(shape, _)| (shape.clone(), Seconds::new(0.1))));
    let message = Fit::new(&spec(), &flat.unwrap()).unwrap_err().to_string();
    assert!(message.contains("did not wait for the device"), "{message}");
    let repeated = |factor| fit([rows.clone(), scaled(rows[..4].to_vec(), |_| factor)].concat());
    assert_eq!(repeated(1.9).warnings().count(), 0);
    assert_warns(repeated(2.1).warnings(), "the repeats of 4 shapes differ over 2-fold");
}

#[test]
fn a_test_that_proves_little_says_so() {
    let (adds, norms) = (invented_rows(Op::Add, 30, 1), invented_rows(Op::Rmsnorm, 4, 1));
    let mixed = tested(adds.clone(), [&adds[..5], &norms].concat());
    assert_warns(mixed.warnings(), "repeats fitted shapes in 5 of its 9 rows");
    assert_warns(mixed.warnings(), "leaves out 4 rows");
    assert_eq!(json(&mixed)["test"]["rows"], 5);
    let [adds, norms] = [adds, norms].map(|rows| Timings::new(rows).unwrap());
    let message = Fit::tested_on(&spec(), &adds, &norms).unwrap_err().to_string();
    assert!(message.contains("of rmsnorm in f32, and the fit is of add in f32"), "{message}");
}

#[test]
fn the_ends_of_all_ranges_give_finite_errors() {
    let shapes = ["m=1,n=1,k=1", "m=300000,n=300000,k=300000", "m=1,n=1,k=1000000000000000"];
    for times_s in [[1e-9, 86_400.0, 30_000.0], [1e-3, 7_000.0, 86_400.0]] {
        let rows = shapes.iter().zip(times_s);
        let fit = fit(rows
            .map(|(keys, s)| (workload(&format!("gemm:{keys}")), Seconds::new(s)))
            .collect());
        assert!(fit.median_error().unwrap().is_finite(), "{fit}");
    }
}
