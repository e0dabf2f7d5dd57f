//! The record of a run, and its views.

use std::sync::{Arc, Mutex};

use approx::assert_relative_eq;
use serde_json::json;

use super::*;
use crate::gate::sweep::{Bottleneck, PrecisionSweep};

#[test]
fn the_json_has_the_promised_keys_and_reads_back() {
    let run = check(&Scripted::gpu(|_| ()), &["gemv:n=512,k=256,format=f16", "add:n=9", LARGE]);
    let json = serde_json::to_value(&run).unwrap();
    assert_eq!((&json["schema"], &json["device"]["id"]), (&json!(1), &json!("cuda:0")));
    assert_eq!(json["summary"], json!({"pass": 2, "fail": 0, "inconclusive": 0, "skipped": 1}));
    let questions = json!({"output": "passed", "health": "not_asked", "prediction": "passed", "drift": "not_asked"});
    assert_eq!(json["questions"], questions);
    let [first, skipped, last] = [0, 1, 2].map(|index| &json["cases"][index]);
    assert_eq!(first["name"], "cuda0::f16::gemv::512x256");
    assert_eq!((&first["faster_unit"], &last["faster_unit"]), (&json!("tensor_f16"), &json!(null)));
    assert_eq!((&skipped["verdict"], &skipped["measured_s"]), (&json!("skipped"), &json!(null)));
    assert_eq!(last["workload"], "gemv:n=256,k=256,format=f32");
    assert_eq!((&last["verdict"], &last["limiting_term"]), (&json!("pass"), &json!("bytes")));
    let figures = [
        ("bound_s", 264.192e-6),
        ("predicted_s", 335.24e-6),
        ("measured_s", 335.24e-6),
        ("error", 0.0),
        ("roof_fraction", 264.192 / 335.24),
    ];
    for (key, right) in figures {
        let margin = if key == "error" { FIT } else { 1e-12 };
        assert_relative_eq!(
            last[key].as_f64().unwrap(),
            right,
            epsilon = margin,
            max_relative = FIT
        );
    }
    assert_ne!(json["device"]["readings"], json["device_after"]["readings"]);
    assert_eq!((&last["flops"], &last["bytes"]), (&json!(131_072), &json!(264_192)));
    assert_eq!(json["calibrations"][0]["roofs"]["bandwidth"][0]["level"], "l2");
    assert_eq!(reload(&json.to_string()).unwrap(), run);
    assert_eq!(reload(&format!("\u{feff}{}", json!({"schema": 1, "run": json}))).unwrap(), run);
}

fn reload(text: &str) -> Result<Run> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    Run::load(file.path())
}

#[rstest::rstest]
#[case(r#""schema":1"#, r#""schema":2"#, "use a newer rooftest")]
#[case(r#""measured_s":0.0003"#, r#""measured":0.0003"#, "unknown field `measured`")]
#[case(r#""verdict":"pass""#, r#""verdict":"fail""#, "does not follow from its cases")]
#[case(r#""cases":"#, r#""rows":"#, "missing field `cases`")]
#[case("{", "", "is not the JSON of a run")]
fn a_damaged_run_is_refused(#[case] from: &str, #[case] to: &str, #[case] cause: &str) {
    let text = serde_json::to_string(&check(&Scripted::cpu(|_| ()), &[LARGE])).unwrap();
    assert_says(reload(&text.replace(from, to)).unwrap_err(), cause);
}

#[test]
fn a_failure_shows_its_figures_its_limit_and_a_cause() {
    let run = check(&on_large(|moment| moment.slowdown = 1.5), &[LARGE, SMALL]);
    for part in [
        "cpu::f32::gemv::256x256::t1\n  fail: 50.0% slower than predicted, with 15.0% allowed (the",
        "predicted 335 us, measured 503 us (+50.0%), bound 264 us (53% of the roof)",
        "kernel usual on fma_f32, limited by bytes",
        "measured roofs on 1 thread: dram read 1.00 GB/s, dram copy 1.05 GB/s, fma_f32 20.0 GFLOP/s",
        "cpu failed: 1 pass, 1 fail, 0 inconclusive, 0 skipped",
    ] {
        assert_says(&run, part);
    }
}

#[test]
fn results_keep_their_order_across_thread_counts_and_progress_only_grows() {
    let cases: Vec<Case> = [(LARGE, 1), (LARGE, 4), (SMALL, 1), (SMALL, 4)]
        .map(|(text, threads)| case("cpu", text, Some(threads)))
        .into();
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&steps);
    let gate = gate().on_progress(move |at| seen.lock().unwrap().push((at.done(), at.total())));
    let run = gate.check_on(&cases, &mut |threads| {
        let mut device = Scripted::cpu(|_| ());
        device.state.threads = threads;
        Ok(Box::new(device))
    });
    let run = run.unwrap();
    assert!(run.cases().iter().map(CaseResult::name).eq(cases.iter().map(Case::name)));
    assert_eq!(run.calibrations.len(), 2);
    let steps = steps.lock().unwrap();
    assert!(steps.is_sorted());
    assert_eq!(steps.last(), Some(&(8, 8)));
}

/// f16 moves 526,336 bytes in 662.92 us, and int4 135,168 bytes in 173.96 us, made 10% slower.
#[test]
fn a_sweep_gives_speed_ups_over_f16() {
    let workloads = ["gemv:n=512,k=512,format=f16", "gemv:n=512,k=512,format=int4"];
    let device = Scripted::gpu(move |moment| {
        moment.slowdown = if moment.is(workloads[1]) { 1.1 } else { 1.0 };
    });
    let sweep = PrecisionSweep::of(check(&device, &workloads));
    let row = &sweep.rows[1];
    assert_eq!(sweep.rows[0].measured_speedup, Some(1.0));
    assert_relative_eq!(row.bound_speedup.unwrap(), 3.8939, epsilon = 1e-4);
    assert_relative_eq!(row.predicted_speedup.unwrap(), 3.8108, max_relative = FIT);
    assert_relative_eq!(row.measured_speedup.unwrap(), 3.4643, epsilon = 1e-4);
    assert_eq!((row.bytes.get(), row.limit), (135_168, Some(Bottleneck::Memory)));
    // The largest of 512 normal values is about 3.23, so a step is 3.23 / 7, and noise 0.29 of it.
    assert_relative_eq!(row.output_error.unwrap(), 0.133, max_relative = 0.03);
    assert_says(sweep, "3.46x");
}

/// The scripted roofs make both memory-bound.
#[test]
fn a_sweep_does_not_blame_memory_for_a_kernel_far_under_its_roof() {
    let device = Scripted::gpu(|moment| {
        let is_swept = ["f16", "bf16"]
            .iter()
            .any(|format| moment.is(&format!("gemv:n=512,k=512,format={format}")));
        moment.slowdown = if is_swept { 3.0 } else { 1.0 };
    });
    let workloads = ["gemv:n=512,k=512,format=f16", "gemv:n=512,k=512,format=bf16"];
    let sweep = PrecisionSweep::of(check(&device, &workloads));
    assert!(sweep.rows.iter().all(|row| row.limit == Some(Bottleneck::Compute)));
}

#[test]
fn a_sweep_says_when_decoding_is_the_limit() {
    let workloads = ["gemv:n=512,k=512,format=f16", "gemv:n=512,k=512,format=int4"];
    let device = Scripted::gpu(move |moment| {
        moment.slowdown = if moment.is(workloads[1]) { 1.4 } else { 1.0 };
    });
    let sweep = PrecisionSweep::of(check(&device, &workloads));
    let limits: Vec<_> = sweep.rows.iter().map(|row| row.limit).collect();
    assert_eq!(limits, [Some(Bottleneck::Memory), Some(Bottleneck::Decoding)]);
    assert_says(sweep, "unpacking its weights is the limit, not memory");
}
