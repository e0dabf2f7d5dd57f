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

/// `nvidia-smi` shows 15,360 MiB on a T4, and `tegrastats` 7,620 on an Orin Nano, of which Linux has a part.
#[rstest]
#[case("t4", "llama-3-8b", Format::F16, 4096, false)]
#[case("t4", "llama-3-8b", Format::Q8_0, 4096, true)]
#[case("jetson-orin-nano-8gb", "llama-3-8b", Format::Q8_0, 256, false)]
#[case("jetson-orin-nano-8gb", "mistral-7b", Format::Q8_0, 256, false)]
#[case("jetson-orin-nano-8gb", "llama-3-8b", Format::Q4_0, 4096, true)]
fn a_step_fits_only_in_what_a_process_can_get(
    #[case] device: &str,
    #[case] network: &str,
    #[case] format: Format,
    #[case] context: u64,
    #[case] fits: bool,
) {
    let step = step(network, Setting::new().context(context).format(format));
    let estimate = Spec::named(device).unwrap().estimate_step(&step);
    assert_eq!(estimate.fits(), Some(fits));
    assert!(estimate.to_string().contains("allowed for the system and the runtime"));
}

#[test]
fn every_catalog_device_has_less_than_its_name_says_and_a_spec_file_can_say_so() {
    assert!(
        Spec::catalog().iter().all(|spec| spec.usable_memory().unwrap() < spec.memory().unwrap())
    );
    let own = spec("memory_gib: 8, reported_memory_mib: 7000, memory_allowance_mib: 500");
    assert_eq!(own.usable_memory().unwrap().get(), 6500 << 20);
}

/// Four tokens may all choose the same two experts, and then read no more weights than one token.
#[test]
fn a_mixture_is_bounded_by_its_fastest_routing() {
    let (t4, setting) = (Spec::named("t4").unwrap(), Setting::new().context(1));
    let [one, four] =
        [1, 4].map(|batch| t4.estimate_step(&step("mixtral-8x7b", setting.clone().batch(batch))));
    assert_relative_eq!(four.bound().get(), one.bound().get(), max_relative = 0.01);
    assert_relative_eq!(
        four.step().bytes().get() as f64,
        one.step().bytes().get() as f64,
        max_relative = 0.01
    );
    // What is predicted and run is the slowest, with all eight.
    assert_eq!(super::operator(four.step(), "experts.w2").calls(), 32 * 8);
}

#[test]
fn a_pool_reads_only_the_pixels_under_its_windows() {
    let network = list("{name: a, pool: {channels: 1, h: 8, w: 8, kernel: 1, stride: 4}}");
    assert_eq!(network.unwrap().step(&Setting::new()).unwrap().bytes().get(), 4 * (4 + 4));
}

#[test]
fn the_heading_names_every_format_that_runs() {
    let network = list(
        "{name: a, workload: 'gemv:n=32,k=32,format=q4_0'}, {name: b, workload: 'gemv:n=32,k=32'}",
    );
    let text = network.unwrap().step(&Setting::new()).unwrap().to_string();
    assert!(
        text.starts_with("net: batch 1, f32 and q4_0 weights, f32 and f16 activations\n"),
        "{text}"
    );
}

#[test]
fn a_step_may_have_exactly_the_most_calls_and_matrices() {
    let most = "{name: a, repeat: 400, layers: [{name: b, repeat: 500, workload: 'gemv:n=1,k=1'}]}";
    let step = list(most).unwrap().step(&Setting::new()).unwrap();
    assert_eq!(step.operators()[0].calls(), 200_000);
    let more = list(&format!("{most}, {{name: c, workload: 'add:n=1'}}"));
    super::assert_refused(more, Setting::new(), "limit of 200000 calls");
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
