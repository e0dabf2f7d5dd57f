//! `rooftest model` from outside.

use std::fs;

use approx::assert_relative_eq;
use rstest::rstest;
use serde_json::{Value, json};

use crate::assert_snapshot;
use crate::commands::{PROFILE, assert_refused, json_beside, stdout_beside};

#[test]
fn without_a_device_it_gives_the_counts() {
    let flags =
        "--phase Prefill --batch 4 --context 512 --format FP32 --kv-format f16 --logits all";
    let report = json_beside("", &format!("model smollm2-135m {flags}"));
    let expected = json!({
        "params": 134_515_008,
        "params_active": 134_515_008,
        "linear_flops": 434_865_438_720_u64,
        "head_flops": 115_964_116_992_u64,
        "attention_flops": 36_309_565_440_u64,
        "conv_flops": 0,
        "weight_bytes": 4 * 134_515_008,
        "kv_cache_bytes": 47_185_920,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&report[key], value));
    assert_eq!((report.get("bound_s"), report.get("fits")), (None, None));
    let (lookup, head) = (&report["operators"][0], &report["operators"][11]);
    assert_eq!(
        (&lookup["kind"], lookup.get("workload")),
        (&json!("embedding"), Some(&Value::Null))
    );
    assert_eq!(head["workload"], "gemm:m=2048,n=49152,k=576,format=f32");
}

#[test]
fn a_datasheet_gives_a_bound_and_whether_it_fits() {
    let report = json_beside("", "model llama-3-8b --context 1 --device jetson-orin-nano-8gb");
    assert_eq!((&report["fits"], report.get("predicted_s")), (&json!(false), Some(&Value::Null)));
    let bound = report["bound_s"].as_f64().unwrap();
    assert_relative_eq!(bound, 2.0 * 7_504_658_432.0 / 68.256e9, max_relative = 5e-3);
    assert_eq!(report["amdahl"][0]["kind"], "linear");
}

#[rstest]
// Three sums of 2 us and 12,000 bytes at 10 GB/s, and one more that moves the pool's 20,004 bytes.
#[case("add", Some(3.0 * 3.2e-6 + 2e-6 + 20_004.0 / 10e9))]
#[case("gelu", None)]
fn a_profile_predicts_only_if_it_has_every_kernel(#[case] op: &str, #[case] seconds: Option<f64>) {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("net.yaml");
    let layers = format!(
        "{{name: a, repeat: 2, workload: 'add:n=1000'}}, {{name: b, workload: '{op}:n=1000'}},
         {{name: c, pool: {{channels: 1, h: 50, w: 100}}}}"
    );
    fs::write(&path, format!("{{schema: 1, layers: [{layers}]}}")).unwrap();
    let report =
        json_beside(PROFILE, &format!("model {} --profile f.yaml --threads 1", path.display()));
    assert_eq!(report["predicted_s"].is_null(), seconds.is_none());
    if let Some(seconds) = seconds {
        assert_relative_eq!(report["predicted_s"].as_f64().unwrap(), seconds, max_relative = 1e-9);
        let share = report["operators"][0]["share"].as_f64().unwrap();
        assert_relative_eq!(share, 9.6e-6 / seconds, max_relative = 1e-9);
    }
}

/// Beside 1.202 ms of sums, 200,000 bytes take 10 us at their bound and 22 us as a sum.
#[rstest]
#[case("pool: {channels: 1, h: 1, w: 49999}", Some("whole"))]
#[case("pool: {channels: 1, h: 1, w: 999999}", Some("partial"))]
#[case("counts: {flops: 0, reads: 50000, writes: 0}", Some("partial"))]
#[case("counts: {flops: 0, reads: 7000000, writes: 0}", None)]
fn a_prediction_says_whose_it_is_and_whether_it_covers_the_step(
    #[case] rest: &str,
    #[case] covers: Option<&str>,
) {
    let network = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    let layers = format!("{{name: a, workload: 'add:n=1000000'}}, {{name: b, {rest}}}");
    fs::write(&network, format!("{{schema: 1, layers: [{layers}]}}")).unwrap();
    let arguments = format!("model {} --profile f.yaml --threads 1", network.path().display());
    let report = json_beside(PROFILE, &arguments);
    assert_eq!(
        (report["prediction_covers"].as_str(), report["predicted_s"].is_null()),
        (covers, covers.is_none())
    );
    assert_eq!(report["prediction_of"].as_str(), covers.map(|_| "rooftest_kernels"));
    let text = stdout_beside(PROFILE.as_bytes(), &arguments);
    assert_eq!(text.contains("partial"), covers == Some("partial"), "{text}");
    assert_eq!(text.contains("rooftest's own kernels"), covers.is_some(), "{text}");
}

#[test]
fn a_calibrated_device_offers_only_the_memory_that_it_had_free() {
    let profile = PROFILE.replace("settings:", "free_memory_bytes: 400000000, settings:");
    let report = json_beside(&profile, "model gpt2 --profile f.yaml");
    let figures =
        ["fits", "device_memory_bytes", "device_total_memory_bytes"].map(|key| &report[key]);
    assert_eq!(figures, [&json!(false), &json!(400_000_000), &json!(8_000_000_000_u64)]);
}

#[test]
fn the_table_on_a_device() {
    let arguments =
        "model tinyllama-1.1b --format q4_0 --context 2048 --device jetson-orin-nano-8gb";
    assert_snapshot("model_table", &stdout_beside(b"", arguments));
}

#[rstest]
#[case("", "model resnet-81", "did you mean `resnet-18`?")]
#[case("", "model gpt2 --phase decod", "did you mean `decode`?")]
#[case("", "model gpt2 --context 1025", "gpt2: `context` is 1025")]
#[case(
    "{schema: 1, layers: {fc.weight: q8_0}}",
    "model gpt2 --plan f.yaml",
    "the plan has `fc.weight`"
)]
#[case("schema: 1\nlayers:\n- nam: a", "model f.yaml", "f.yaml: line 3")]
fn bad_input_gets_exit_code_2(#[case] file: &str, #[case] arguments: &str, #[case] cause: &str) {
    assert_refused(file, arguments, 2, cause);
}
