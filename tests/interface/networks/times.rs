//! A step's time on invented devices, against sums worked by hand.

use std::fs;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use rooftest::{Format, Limit, OperatorKind, Setting, Spec, StepEstimate};
use rstest::rstest;

use super::{list, prefill, step};

/// 1 GB/s, 10 GFLOP/s, and `keys`.
fn spec(keys: &str) -> Spec {
    let file = tempfile::NamedTempFile::new().unwrap();
    let roofs = "bandwidth_gb_s: 1, peak_tflop_s: {fma_f32: 0.01}";
    fs::write(&file, format!("{{schema: 1, name: invented, {roofs}, {keys}}}")).unwrap();
    Spec::load(&file).unwrap()
}

/// 70 ms of arithmetic in two calls, then 15 ms of traffic, then 15 ms of arithmetic.
fn three_kinds() -> StepEstimate {
    let network = list(
        "{name: a, repeat: 2, workload: 'gemm:m=700,n=500,k=500'},
         {name: b, workload: 'add:n=1250000'},
         {name: c, counts: {flops: 150_000_000, reads: 1, writes: 1}}",
    );
    spec("").estimate_step(&network.unwrap().step(&Setting::new()).unwrap())
}

#[test]
fn the_bound_is_the_sum_of_the_operators() {
    let estimate = three_kinds();
    assert_relative_eq!(estimate.bound().get(), 0.1, max_relative = 1e-12);
    let expected = [(0.70, Limit::Compute), (0.15, Limit::Memory), (0.15, Limit::Compute)];
    assert_eq!(estimate.operators().len(), 3);
    for (operator, (share, limit)) in estimate.operators().iter().zip(expected) {
        assert_relative_eq!(operator.share(), share, max_relative = 1e-12);
        assert_eq!(operator.limit(), limit);
    }
    assert_eq!((estimate.predicted(), estimate.fits()), (None, None));
    assert_eq!((estimate.tokens_per_second(), estimate.time_to_first_token()), (None, None));
}

#[rstest]
#[case(OperatorKind::Linear, 10.0, 2.70)]
#[case(OperatorKind::Elementwise, 5.0, 1.14)]
#[case(OperatorKind::Linear, f64::INFINITY, 3.33)]
fn gains_follow_amdahls_law(#[case] kind: OperatorKind, #[case] factor: f64, #[case] gain: f64) {
    let kinds = three_kinds().kinds();
    assert_eq!(kinds[0].kind(), OperatorKind::Linear);
    let share = kinds.iter().find(|share| share.kind() == kind).unwrap();
    assert_abs_diff_eq!(share.speedup(factor), gain, epsilon = 0.005);
}

#[test]
fn decode_gives_a_token_for_each_sequence_and_prefill_the_first_token() {
    let decode = spec("").estimate_step(&step("llama-3-8b", Setting::new().context(1).batch(2)));
    // Each multiplied weight is read once, and the rest is under a thousandth of that.
    let seconds = 2.0 * 7_504_658_432.0 / 1e9;
    assert_relative_eq!(decode.tokens_per_second().unwrap(), 2.0 / seconds, max_relative = 3e-3);
    assert_eq!(decode.time_to_first_token(), None);

    let prompt = spec("").estimate_step(&step("llama-3-8b", prefill(128)));
    let seconds = (1_786_706_395_136.0 + 4_328_521_728.0) / 1e10 + 1_050_673_152.0 / 1e9;
    assert_relative_eq!(prompt.time_to_first_token().unwrap().get(), seconds, max_relative = 1e-2);
    assert_relative_eq!(prompt.tokens_per_second().unwrap(), 128.0 / seconds, max_relative = 1e-2);
}

#[rstest]
#[case(Format::F16, 1, false)]
#[case(Format::Q4_0, 1, true)]
// 4.5 GB of weights, and 1.07 GB of cache for each sequence.
#[case(Format::Q4_0, 3, true)]
#[case(Format::Q4_0, 4, false)]
fn weights_and_cache_must_both_fit(#[case] format: Format, #[case] batch: u64, #[case] fits: bool) {
    let step = step("llama-3-8b", Setting::new().context(8192).format(format).batch(batch));
    assert_eq!(spec("memory_gib: 8").estimate_step(&step).fits(), Some(fits));
}

#[test]
fn images_pass_as_samples_and_not_as_tokens() {
    let estimate = spec("").estimate_step(&step("vit-base", Setting::new().batch(4)));
    assert_eq!((estimate.tokens_per_second(), estimate.time_to_first_token()), (None, None));
    assert_relative_eq!(estimate.samples_per_second(), 4.0 / estimate.bound().get());
}

#[test]
fn attention_is_bound_by_the_tensor_cores() {
    let step = step("llama-3-8b", prefill(8192));
    let estimate = Spec::named("a100-80gb").unwrap().estimate_step(&step);
    let kinds = estimate.kinds();
    let attention = kinds.iter().find(|one| one.kind() == OperatorKind::Attention).unwrap();
    let seconds = attention.share() * estimate.bound().get();
    assert_relative_eq!(seconds, 17_594_333_528_064.0 / 312e12, max_relative = 1e-3);
}
