//! The hard values are what they are said to be.

use super::cases::{Case, Values, cases};
use super::*;
use crate::device::DeviceSize;

fn case(op: Op, format: Format, values: Values, cols: u64) -> Case {
    let all = cases(Family::new(op, format), DeviceSize::SmallGpu).unwrap();
    let wanted = |case: &Case| case.values == values && case.workload.inputs()[0].cols == cols;
    all.into_iter().find(wanted).unwrap()
}

#[test]
fn a_masked_row_is_4094_times_minus_infinity_and_two_zeros() {
    let row =
        case(Op::Softmax, Format::F16, Values::Masked, 4096).inputs().unwrap()[0].row_values(0);
    assert!(row[..4094].iter().all(|value| *value == f64::NEG_INFINITY));
    assert_eq!(row[4094..], [0.0, 0.0]);
}

#[test]
fn extreme_weights_are_the_least_and_the_greatest_code() {
    for (format, ends) in [(Format::Int8, [-128.0, 127.0]), (Format::Int4, [-8.0, 7.0])] {
        let inputs = case(Op::Gemv, format, Values::ExtremeCodes, 515).inputs().unwrap();
        assert_eq!([inputs[1].value(0, 514), inputs[1].value(1, 514)], ends);
    }
}

#[test]
fn every_code_runs_from_the_least_subnormal_to_the_largest_finite_value() {
    let inputs = case(Op::Gemv, Format::Fp8E5m2, Values::EveryCode, 131).inputs().unwrap();
    let values = [0x01, 0x7b, 0x7c, 0xfb].map(|code| inputs[1].value(code, 130));
    assert_eq!(values, [1.0 / 65536.0, 57344.0, 0.0, -57344.0]);
}

#[test]
fn rows_far_from_zero_still_vary_in_every_format() {
    for format in [Format::F32, Format::F16, Format::Bf16] {
        let inputs = case(Op::Layernorm, format, Values::FarFromZero, 301).inputs().unwrap();
        let row = inputs[0].row_values(1);
        assert!(row.iter().all(|value| (value + 1e4).abs() < 200.0), "{format}");
        assert!(row.iter().any(|value| (value - row[0]).abs() >= 1.0), "{format}");
    }
}

#[test]
fn a_misspelt_check_is_refused_with_the_nearest_name() {
    let error = Device::Cpu.self_test(&["f16:gemv"], |_| {}).unwrap_err();
    assert!(error.to_string().contains("did you mean `f16::gemv`"), "{error}");
}
