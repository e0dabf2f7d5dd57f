//! Crossovers from invented times.

use approx::assert_abs_diff_eq;
use rstest::rstest;

use super::*;
use crate::backend::Device;
use crate::error::ErrorKind;

/// A sparse product that takes `fixed + slope x density` of the dense one's time.
fn speedups(fixed: f64, slope: f64) -> [(f64, f64); SPARSITIES.len()] {
    SPARSITIES.map(|sparsity| (sparsity, 1.0 / (fixed + slope * (1.0 - sparsity))))
}

#[rstest]
#[case::between_two_points(0.1, 2.0, 0.55)]
#[case::on_a_point(0.0, 2.0, 0.5)]
#[case::near_the_end(0.4, 20.0, 0.97)]
#[case::always_faster(0.1, 0.5, 0.0)]
fn the_crossover_is_where_the_times_meet(#[case] fixed: f64, #[case] slope: f64, #[case] at: f64) {
    assert_abs_diff_eq!(crossover(&speedups(fixed, slope)).unwrap(), at, epsilon = 1e-12);
}

#[test]
fn there_is_none_unless_sparse_wins_at_the_end() {
    assert_eq!(crossover(&speedups(0.9, 20.0)), None);
    assert_eq!(crossover(&[(0.5, 2.0), (0.9, 0.5)]), None);
    assert_eq!(crossover(&[]), None);
}

#[test]
fn an_early_win_that_does_not_last_is_no_crossover() {
    let found = crossover(&[(0.0, 1.1), (0.5, 2.0 / 3.0), (0.7, 2.0)]).unwrap();
    assert_abs_diff_eq!(found, 0.6, epsilon = 1e-12);
}

#[rstest]
#[case(0, Format::F32, "the size must be at least 1")]
#[case(70_000, Format::F32, "size 70000: its count of non-zeros does not fit")]
#[case(512, Format::Int8, "no kernel runs spmm in int8")]
fn what_cannot_be_swept_is_refused(#[case] size: u64, #[case] format: Format, #[case] why: &str) {
    let error = Gate::new(Device::Cpu).sweep_sparsity(Some(size), format).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains(why), "{error}");
}
