//! Datasheet bounds, ridges, limits and advice.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use rooftest::{Estimate, Limit, Spec, Unit};
use rstest::rstest;

use crate::{assert_snapshot, workload};

const GEMV: &str = "gemv:n=4096,k=4096";
const GEMM: &str = "gemm:m=4096,n=4096,k=4096";

fn estimate(device: &str, shape: &str, format: &str) -> Estimate {
    Spec::named(device).unwrap().estimate(&workload(&format!("{shape},format={format}")))
}

#[rstest]
#[case("f32", 9.56, 0.005)]
#[case("f16", 153.0, 0.05)]
fn the_ridge_of_an_a100(#[case] format: &str, #[case] ridge: f64, #[case] within: f64) {
    for shape in [GEMV, GEMM] {
        assert_abs_diff_eq!(estimate("a100-80gb", shape, format).ridge(), ridge, epsilon = within);
    }
}

#[rstest]
#[case("jetson-orin-nano-8gb", "15W", 491.0)]
#[case("jetson-orin-nano-8gb-super", "25W", 328.0)]
fn a_large_gemv_is_bound_by_memory(#[case] device: &str, #[case] mode: &str, #[case] micros: f64) {
    assert_eq!(Spec::named(device).unwrap().mode(), Some(mode));
    let estimate = estimate(device, GEMV, "f16");
    assert_abs_diff_eq!(estimate.bound().get() * 1e6, micros, epsilon = 0.6);
    assert_eq!((estimate.limit(), estimate.predicted()), (Limit::Memory, None));
}

#[test]
fn a_large_gemm_is_bound_by_the_dense_peak() {
    let estimate = estimate("h200", GEMM, "bf16");
    assert_relative_eq!(estimate.bound().get(), 137_438_953_472.0 / 989.4e12, max_relative = 1e-12);
    assert_eq!(estimate.limit(), Limit::Compute);
}

#[rstest]
#[case("a100-80gb", GEMM, "f32", Unit::FmaF32)]
#[case("a100-80gb", GEMM, "tf32", Unit::TensorTf32)]
#[case("a100-80gb", GEMM, "f16,act=f32", Unit::FmaF32)]
#[case("a100-80gb", GEMM, "f32,act=f16", Unit::FmaF32)]
#[case("a100-80gb", GEMM, "fp8_e4m3", Unit::TensorF16)]
#[case("a100-80gb", GEMM, "nf4,act=bf16", Unit::TensorBf16)]
#[case("a100-80gb", "add:n=1024", "f16", Unit::FmaF16)]
#[case("a100-80gb", GEMM, "mxfp4", Unit::TensorI8)]
#[case("h100-sxm", GEMM, "fp8_e4m3", Unit::TensorFp8)]
#[case("t4", GEMM, "bf16", Unit::FmaF32)]
#[case("v100", GEMM, "int8", Unit::TensorF16)]
#[case("rx-580", GEMM, "int4", Unit::FmaF16)]
#[case("jetson-orin-nano-8gb", GEMM, "int4", Unit::TensorI8)]
#[case("jetson-orin-nano-8gb", GEMM, "int4,act=int4", Unit::TensorI4)]
#[case("jetson-agx-thor", GEMM, "nvfp4", Unit::TensorFp4)]
fn a_format_is_not_a_unit(
    #[case] device: &str,
    #[case] shape: &str,
    #[case] format: &str,
    #[case] unit: Unit,
) {
    assert_eq!(estimate(device, shape, format).unit(), unit);
}

/// 2 x 8192^3 over the datasheets' dense rates, and for the RTX 4090 over that with f16 accumulation.
#[rstest]
#[case("a100-80gb", "int4,act=int4", "881 us")]
#[case("t4", "int4,act=int4", "4.23 ms")]
#[case("rtx-4090", "f16", "3.33 ms")]
#[case("rtx-4090", "bf16", "6.66 ms")]
fn the_bound_takes_the_fastest_rate_of_the_datasheet(
    #[case] device: &str,
    #[case] format: &str,
    #[case] bound: &str,
) {
    assert_eq!(estimate(device, "gemm:m=8192,n=8192,k=8192", format).bound().to_string(), bound);
}

/// Q, the output, and 16 keys and values; a sixteenth of the pixels; one weight and its row of B.
#[rstest]
#[case("attention:heads=1,q_len=1,kv_len=9000,head_dim=64,causal=1,window=16", 4 * 64 * (2 + 32))]
#[case("conv2d:c_in=8,h=64,w=64,c_out=1,kernel=1,stride=4", 4 * (256 * 8 + 8 + 256))]
#[case("spmm:m=1,n=100,k=10000,sparsity=0.9999", 4 * (2 + 2 + 100 + 100))]
fn data_that_need_not_be_touched_is_not_in_the_bound(#[case] shape: &str, #[case] bytes: u32) {
    assert_relative_eq!(
        estimate("t4", shape, "f32").bound().get(),
        f64::from(bytes) / 320e9,
        epsilon = 0.0,
        max_relative = 1e-12
    );
}

#[test]
fn a_filter_of_which_only_the_centre_meets_the_input_is_bounded_as_that_one_tap() {
    let bound = |keys| {
        estimate("t4", &format!("conv2d:batch=64,c_in=2048,h=16,w=16,c_out=256,{keys}"), "f32")
            .bound()
    };
    assert_eq!(bound("kernel=3,pad=18,dilation=18"), bound("kernel=1"));
}

#[test]
fn a_card_is_known_by_the_name_that_its_driver_prints_and_its_sibling_is_not() {
    for (name, bound) in [
        ("NVIDIA H100 80GB HBM3", "10.0 us"),
        ("Tesla T4", "105 us"),
        ("NVIDIA Tesla T4", "105 us"),
    ] {
        assert_eq!(estimate(name, GEMV, "f16").bound().to_string(), bound);
    }
    for sibling in ["NVIDIA H100 PCIe", "NVIDIA A100-SXM4-40GB", "NVIDIA H200 NVL", "NVIDIA L40"] {
        assert!(Spec::named(sibling).is_err(), "{sibling}");
    }
}

#[test]
fn each_level_has_its_own_roof() {
    // 33.6 MB at 19, 5 and 2.039 TB/s. Shared memory holds 18 MB, and L2 42 MB.
    let estimate = estimate("a100-80gb", GEMV, "f16");
    let levels = estimate.levels().iter();
    let levels: Vec<_> = levels.map(|at| (at.name(), at.bound().to_string(), at.fits())).collect();
    let expected =
        [("shared", "1.77 us", false), ("l2", "6.71 us", true), ("dram", "16.5 us", true)];
    assert_eq!(levels, expected.map(|(name, bound, fits)| (name, bound.into(), Some(fits))));
}

#[rstest]
#[case(
    GEMV,
    "f16",
    "quantise the weights to int8 (up to 2.0x), or batch up to 166 rows over the same weights"
)]
#[case(GEMV, "int4", "batch up to 91 rows over the same weights")]
#[case(
    "gemm:m=100000,n=16,k=16",
    "f16",
    "fuse it with its neighbours, so that activations stay on the chip"
)]
#[case(GEMM, "f32", "store it in f16 and use the matrix units, tensor_f16 (up to 16.0x)")]
#[case(GEMM, "int8", "no unit here is much faster, so only fewer FLOPs would help")]
#[case(
    "add:n=1000000",
    "f32",
    "fuse it into the kernel that makes its input, or store the data in f16 (up to 2.0x)"
)]
#[case("softmax:rows=512,cols=2048,fused=0", "f16", "fuse its passes (up to 1.5x)")]
fn advice_names_what_would_help(#[case] shape: &str, #[case] format: &str, #[case] advice: &str) {
    assert_eq!(estimate("a100-80gb", shape, format).advice(), advice);
}

#[test]
fn the_advised_batch_is_the_first_that_is_bound_by_compute() {
    for (format, rows) in [("f16", 166), ("int4", 91)] {
        let limit = |m| estimate("a100-80gb", &format!("gemm:m={m},n=4096,k=4096"), format).limit();
        assert_eq!([limit(rows - 1), limit(rows)], [Limit::Memory, Limit::Compute]);
    }
}

#[rstest]
#[case("t4", "gemv:n=100000,k=40000", "f32", &[
    "its 16.0 GB do not fit in the 15.7 GB that a process can get (16.1 GB, less 419 MB allowed for the system and the runtime)"
])]
#[case("jetson-orin-nano-8gb", GEMM, "tf32", &["the datasheet's `tensor_tf32` is unconfirmed"])]
#[case("jetson-orin-nano-8gb", GEMM, "f16", &[])]
fn doubts_are_stated_where_they_apply(
    #[case] device: &str,
    #[case] shape: &str,
    #[case] format: &str,
    #[case] warnings: &[&str],
) {
    assert_eq!(Vec::from_iter(estimate(device, shape, format).warnings()), warnings);
}

#[test]
fn a_snapshot_has_one_line_a_device_and_mode() {
    let line = |spec: &Spec| {
        let peaks = spec.peaks().into_iter();
        let peaks: String =
            peaks.map(|(unit, rate)| format!(" {unit}={:.3}", rate.get() / 1e12)).collect();
        let (name, mode) = (spec.name(), spec.mode().unwrap_or("-"));
        format!("{name:<27}{mode:<11}{:>6.1} GB/s; TFLOP/s:{peaks}\n", spec.bandwidth().get() / 1e9)
    };
    let lines = |spec: &Spec| match spec.modes().count() {
        0 => line(spec),
        _ => spec.modes().map(|mode| line(&spec.with_mode(mode).unwrap())).collect(),
    };
    assert_snapshot("catalog", &Spec::catalog().iter().map(lines).collect::<String>());
}
