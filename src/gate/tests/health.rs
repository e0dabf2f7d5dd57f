//! Measured roofs against a datasheet.

use approx::assert_relative_eq;
use rstest::rstest;

use super::*;
use crate::device::Spec;
use crate::gate::{Answer, Outcome};

fn spec(keys: &str) -> Result<Spec> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), format!("{{ schema: 1, name: board, {keys} }}")).unwrap();
    Spec::load(file.path())
}

/// The device reaches 1.05 GB/s and 20 GFLOP/s.
#[rstest]
#[case("bandwidth_gb_s: 1.74, peak_tflop_s: { fma_f32: 0.033 }", None)]
#[case(
    "bandwidth_gb_s: 1.76, peak_tflop_s: { fma_f32: 0.02 }",
    Some("dram is 1.05 GB/s, under 60% of the 1.76 GB/s in the datasheet of board (likely causes")
)]
#[case(
    "bandwidth_gb_s: 1, peak_tflop_s: { fma_f32: 0.034 }",
    Some("fma_f32 is 20.0 GFLOP/s, under 60% of the 34.0 GFLOP/s")
)]
#[case(
    "bandwidth_gb_s: 2.6, peak_tflop_s: { fma_f32: 0.02 }, healthy: { bandwidth_share: 0.5 }",
    None
)]
#[case(
    "bandwidth_gb_s: 1.5, peak_tflop_s: { fma_f32: 0.02 }, healthy: { bandwidth_share: 0.9 }",
    Some("dram is 1.05 GB/s, more than 20% under the 1.35 GB/s of a healthy board")
)]
#[case(
    "bandwidth_gb_s: 1, peak_tflop_s: { fma_f32: 0.02, tensor_f16: 9, tensor_fp8: 9 }, unconfirmed: [tensor_f16]",
    None
)]
#[case(
    "bandwidth_gb_s: 9, bus_bits: 8, peak_tflop_s: { fma_f32: 0.02 }, modes: [{ name: 15W, memory_mhz: 600 }]",
    None
)]
fn a_roof_fails_under_its_limit(#[case] keys: &str, #[case] finding: Option<&str>) {
    let run = check_with(gate().spec(spec(keys).unwrap()), &kernels_slowed(1.0), &[LARGE]).unwrap();
    let expected =
        finding.map_or((Answer::Passed, Outcome::Passed), |_| (Answer::Failed, Outcome::Failed));
    assert_eq!((run.questions().health(), run.outcome()), expected, "{run}");
    finding.iter().for_each(|finding| assert_says(&run, &format!("fail: the roof {finding}")));
}

#[test]
fn a_known_board_that_is_four_times_slower_fails_with_no_flag_and_no_baseline() {
    let mut device = Scripted::gpu(|moment| moment.slowdown = 4.0);
    assert_eq!(check(&device, &[LARGE]).questions().health(), Answer::NotAsked);
    device.state.datasheet =
        Some(spec("bandwidth_gb_s: 1.1, peak_tflop_s: { fma_f32: 0.02 }").unwrap().datasheet());
    let run = check(&device, &[LARGE]);
    assert_eq!(
        (run.outcome(), run.questions().health(), run.summary.pass),
        (Outcome::Failed, Answer::Failed, 1)
    );
}

/// STREAM's best rates as branes-ai measured them, in GB/s.
#[rstest]
#[case("jetson-orin-nano-8gb-super", "15W", 62.5)]
#[case("jetson-orin-nano-8gb-super", "25W", 95.5)]
#[case("jetson-orin-nx-16gb", "25W", 43.8)]
#[case("jetson-orin-nx-16gb", "MAXN", 92.6)]
#[case("jetson-agx-orin-64gb", "15W", 81.2)]
#[case("jetson-agx-orin-64gb", "30W", 123.6)]
#[case("jetson-agx-orin-64gb", "50W", 170.8)]
#[case("jetson-agx-orin-64gb", "MAXN", 189.5)]
fn the_catalog_knows_what_a_healthy_orin_reaches(
    #[case] name: &str,
    #[case] mode: &str,
    #[case] gb_s: f64,
) {
    let datasheet = Spec::named(name).unwrap().with_mode(mode).unwrap().datasheet();
    assert_relative_eq!(
        datasheet.roofs["dram"].healthy_per_s.unwrap(),
        gb_s * 1e9,
        max_relative = 0.07
    );
}

#[test]
fn a_card_is_known_by_its_drivers_name_and_its_sibling_is_not() {
    assert_eq!(Spec::named("NVIDIA H100 80GB HBM3").unwrap().name(), "h100-sxm");
    assert!(
        Spec::named("NVIDIA H100 PCIe").is_err()
            && Spec::named("NVIDIA H100 80GB HBM3 MIG 1g.10gb").is_err()
    );
}

#[rstest]
#[case("healthy: { bandwidth_share: 93 }", "at most 1")]
#[case("healthy: { bytes_per_gpu_clock: 100 }", "needs `bandwidth_share`")]
#[case("healthy: { peak_share: { tensor_f16: 0.5 } }", "`tensor_f16` has no peak")]
fn healthy_figures_that_mean_nothing_are_refused(#[case] keys: &str, #[case] cause: &str) {
    assert_says(
        spec(&format!("bandwidth_gb_s: 1, peak_tflop_s: {{ fma_f32: 1 }}, {keys}")).unwrap_err(),
        cause,
    );
}

#[test]
fn a_spec_with_modes_must_have_the_devices() {
    let keys = "bandwidth_gb_s: 1, peak_tflop_s: { fma_f32: 0.02 }, modes: [{ name: 7W }]";
    let refusal = check_with(gate().spec(spec(keys).unwrap()), &kernels_slowed(1.0), &[LARGE]);
    assert_says(refusal.unwrap_err(), "unknown power mode `15W`; board has 7W");
}

#[test]
fn a_roof_that_was_slow_for_a_spell_gets_more_rounds() {
    let device =
        Scripted::cpu(|moment| moment.slowdown = if moment.now_s < 1.2 { 2.0 } else { 1.0 });
    let spec = spec("bandwidth_gb_s: 1, peak_tflop_s: { fma_f32: 0.02 }").unwrap();
    let run = check_with(gate().spec(spec), &device, &[LARGE]).unwrap();
    assert_eq!(run.questions().health(), Answer::Passed, "{run}");
}

#[test]
fn nothing_is_held_to_a_clock_that_is_unconfirmed() {
    let keys = "bandwidth_gb_s: 9, sms: 1, gpu_mhz: 900, flops_per_sm_clock: { fma_f32: 256 }, \
        unconfirmed: [gpu_mhz], modes: [{ name: low, gpu_mhz: 400 }]";
    let top = spec(keys).unwrap();
    assert!(top.datasheet().roofs.is_empty());
    assert_eq!(top.with_mode("low").unwrap().datasheet().roofs.len(), 2);
}
