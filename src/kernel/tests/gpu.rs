//! The suites and calibration shapes suit every size of GPU, which needs no GPU to check.

use rstest::rstest;

use crate::backend::gpu::driver::{Capabilities, Class, Dialect};
use crate::backend::gpu::machine::{Machine, size};
use crate::backend::gpu::pool::{cold_bytes, ring_sizes};
use crate::backend::gpu::probes::probes;
use crate::device::{DeviceSize, Unit};
use crate::format::Format;
use crate::gate::Suite;
use crate::kernel::conformance::cases::cases;
use crate::kernel::gpu::{GpuKernel, dispatch, variants};
use crate::kernel::matmul::search::trial_shape;
use crate::kernel::variant::Kernel;
use crate::kernel::{GpuSchedule, Schedule};
use crate::model::{DesignSetting, Prices};
use crate::op::{Family, Shape, Workload};
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond};

const fn device(multiprocessors: u32, l2_mib: u64, level: u32, shared_kib: u64) -> Capabilities {
    Capabilities {
        machine: Machine::new(size(multiprocessors), Bytes::new(l2_mib << 20)),
        dialect: Dialect::Cuda,
        level,
        shared_bytes_per_block: shared_kib << 10,
        integrated: multiprocessors < 32,
    }
}

const XAVIER_NX: Capabilities = device(6, 1, 72, 96);
const ORIN_NANO_4GB: Capabilities = device(4, 2, 87, 163);
const ORIN_NANO: Capabilities = device(8, 2, 87, 163);
const AGX_ORIN: Capabilities = device(16, 4, 87, 163);
const THOR: Capabilities = device(20, 32, 110, 227);
const T4: Capabilities = device(40, 4, 75, 64);
const RTX_4090: Capabilities = device(128, 72, 89, 99);
const H100: Capabilities = device(132, 50, 90, 227);
const RX_580: Capabilities = opencl(Class::Gcn, 36);
const POCL: Capabilities = opencl(Class::Cpu, 1);

const fn opencl(class: Class, compute_units: u32) -> Capabilities {
    let device = device(compute_units, 2, 0, 32);
    let machine = Machine { largest_block: size(256), ..device.machine };
    Capabilities { machine, dialect: Dialect::OpenCl(class), integrated: true, ..device }
}

fn kernels(device: Capabilities) -> Vec<Kernel> {
    let of_family =
        |family| variants(family, device).into_iter().map(move |one| one.into_kernel(family));
    Family::runnable().flat_map(of_family).collect()
}

fn suite(name: &str, device: Capabilities) -> Vec<Workload> {
    let size = if device.integrated { DeviceSize::SmallGpu } else { DeviceSize::LargeGpu };
    Suite::load(name).unwrap().workloads(size)
}

/// At the roofs of an Orin Nano, in proportion to the multiprocessors.
fn calibration_shapes(device: Capabilities, kernels: &[Kernel], kernel: &Kernel) -> Vec<Workload> {
    let size = device.machine.multiprocessors() as f64 / 4.0;
    let peak = if kernel.unit == Unit::FmaF32 { 640e9 } else { 5120e9 };
    let prices = Prices::new(FlopsPerSecond::new(peak * size), BytesPerSecond::new(34e9 * size));
    let setting = DesignSetting { prices, most_bytes: Bytes::new(1 << 27), tested: &[] };
    kernel.design(kernels, setting).first_shapes().into_iter().map(|shape| shape.0).collect()
}

#[rstest]
#[case(XAVIER_NX, Format::F16)]
#[case(AGX_ORIN, Format::Q4_0)]
#[case(ORIN_NANO_4GB, Format::Q6K)]
#[case(THOR, Format::Bf16)]
#[case(T4, Format::Int8)]
#[case(RTX_4090, Format::F32)]
#[case(H100, Format::F16)]
#[case(RX_580, Format::F16)]
#[case(POCL, Format::F32)]
fn calibration_has_two_shapes_a_cost_and_the_device_can_launch_them(
    #[case] device: Capabilities,
    #[case] format: Format,
) {
    let kernels = kernels(device);
    for kernel in kernels.iter().filter(|kernel| kernel.family.format == format) {
        let shapes = calibration_shapes(device, &kernels, kernel);
        assert!(shapes.len() > 2 * kernel.terms(&shapes[0]).len(), "{kernel:?}");
        for shape in &shapes {
            for launch in dispatch(kernel, shape).unwrap().launches {
                assert!(u64::from(launch.geometry.threads) <= device.machine.largest_block());
            }
        }
    }
}

#[rstest]
fn the_suites_hold_every_family_to_a_floor(
    #[values(XAVIER_NX, ORIN_NANO_4GB, AGX_ORIN, THOR, T4, RTX_4090, H100)] device: Capabilities,
) {
    let (kernels, workloads) = (kernels(device), suite("default", device));
    let full = suite("full", device);
    // Four places are kept for the steps of networks.
    assert!((100..=256).contains(&workloads.len()));
    for family in Family::runnable() {
        let is_own = |workload: &&Workload| workload.family() == family;
        let first = if workloads.iter().any(|one| is_own(&one)) { &workloads } else { &full };
        let mut own = first.iter().filter(is_own);
        assert!(own.any(|one| Kernel::select(&kernels, one).unwrap().is_large(one)), "{family}");
    }
}

#[test]
fn the_full_suite_suits_the_smallest_orin() {
    // Half of the peaks of 4 multiprocessors at 624.75 MHz.
    let slow_flops_per_s = |unit| if unit == Unit::FmaF32 { 320e9 } else { 2560e9 };
    let (device, tested) = (ORIN_NANO_4GB, suite("full", ORIN_NANO_4GB));
    let kernels = kernels(device);
    for family in Family::runnable() {
        let mut dispatches: Vec<_> =
            probes(device, 1).unwrap().into_iter().map(|probe| probe.1).collect();
        let mut timed: Vec<(&Kernel, Workload)> = Vec::new();
        for case in tested.iter().filter(|workload| workload.family() == family) {
            let kernel = Kernel::select(&kernels, case).unwrap();
            if timed.iter().all(|other| other.0 != kernel) {
                let shapes = calibration_shapes(device, &kernels, kernel);
                timed.extend(shapes.into_iter().map(|shape| (kernel, shape)));
            }
            timed.push((kernel, case.clone()));
        }
        for (kernel, workload) in timed {
            let time_s = workload.cost().flops().get() as f64 / slow_flops_per_s(kernel.unit);
            assert!(time_s < 0.05, "{workload}");
            dispatches.push(dispatch(kernel, &workload).unwrap());
        }
        let bytes: u64 =
            ring_sizes(&dispatches, cold_bytes(device.machine.l2_bytes.get())).values().sum();
        assert!(bytes < 500_000_000, "{family} takes {bytes} bytes");
    }
}

#[rstest]
#[case("gemm:m=8,n=4096,k=4096,format=f16", "mma_32x128", 2)]
#[case("gemm:m=8192,n=8192,k=8192,format=f16", "mma_128x256", 1)]
#[case::an_int32_sum_would_overflow("gemm:m=4096,n=4096,k=131200,format=int8", "mma_128x256", 3)]
#[case("gemm:m=4096,n=4096,k=4096,format=q8_0", "widened_128x256", 1)]
#[case::split_and_not_quantised("gemm:m=2,n=4096,k=4096,format=q4_0", "widened_16x128", 2)]
#[case("gemm:m=32,n=33792,k=4096,format=int4", "widened_32x128", 1)]
#[case("gemm:m=33,n=33792,k=4096,format=int4", "mma_64x128", 2)]
#[case("softmax:rows=64,cols=16384", "wide_block", 1)]
#[case("softmax:rows=64,cols=16385", "segments", 3)]
#[case("softmax:rows=64,cols=64,fused=0", "segments", 3)]
#[case::few_heads_split_their_keys(
    "attention:heads=32,kv_heads=4,q_len=1,kv_len=8192,head_dim=64,format=f16",
    "streams",
    2
)]
#[case("attention:batch=64,heads=32,kv_heads=8,q_len=1,kv_len=8192,head_dim=128", "streams", 1)]
#[case("attention:heads=32,q_len=4096,head_dim=64,causal=1,format=f16", "mma_64", 1)]
#[case("attention:heads=32,q_len=4096,head_dim=256,format=bf16", "mma_128", 1)]
#[case("attention:heads=32,q_len=4096,head_dim=257,format=f16", "tiles", 1)]
#[case("attention:heads=32,q_len=4096,head_dim=64,fused=0,format=f16", "unfused", 3)]
#[case("conv2d:batch=8,c_in=64,h=56,w=56,c_out=64,kernel=3,pad=1,format=f16", "implicit_128x64", 1)]
#[case("conv2d:c_in=96,h=56,w=56,c_out=96,kernel=7,groups=96,format=int8", "depthwise", 1)]
fn a_shape_gets_the_variant_that_suits_it(
    #[case] text: &str,
    #[case] variant: &str,
    #[case] launches: usize,
) {
    let (kernels, workload) = (kernels(H100), text.parse().unwrap());
    let kernel = Kernel::select(&kernels, &workload).unwrap();
    assert_eq!(
        (kernel.variant.as_str(), dispatch(kernel, &workload).unwrap().launches.len()),
        (variant, launches)
    );
}

#[rstest]
#[case(ORIN_NANO_4GB, 164, 9)]
#[case(RTX_4090, 100, 6)]
#[case(H100, 228, 9)]
fn every_tile_is_there_and_reaches_its_occupancy(
    #[case] device: Capabilities,
    #[case] multiprocessor_kib: u64,
    #[case] widened: u32,
) {
    let mut tiles = 0;
    for kernel in kernels(device) {
        let Schedule::Gpu(GpuSchedule::Gemm(gemm)) = kernel.schedule else { continue };
        let block_bytes = gemm.shared_bytes(kernel.family.format) + 1024;
        assert!(block_bytes * u64::from(gemm.tile.min_blocks.get()) <= multiprocessor_kib << 10);
        tiles += 1;
    }
    assert_eq!(tiles, 4 * 5 + 3 + 2 * 10 + 2 + widened);
}

#[rstest]
fn no_case_of_the_self_test_takes_more_shared_memory_than_a_block_may_have(
    #[values(XAVIER_NX, T4, RTX_4090, RX_580)] device: Capabilities,
) {
    for kernel in kernels(device) {
        let cases = cases(kernel.family, DeviceSize::SmallGpu).unwrap();
        for case in cases.iter().filter(|case| kernel.rank(&case.workload).is_some()) {
            for launch in dispatch(&kernel, &case.workload).unwrap().launches {
                // OpenCL has a float for each thread besides.
                let bytes = launch.geometry.shared_bytes + 4 * launch.geometry.threads;
                assert!(u64::from(bytes) <= device.shared_bytes_per_block, "{}", case.workload);
            }
        }
    }
}

#[rstest]
#[case("attention:heads=32,q_len=4096,head_dim=64,causal=1,format=f16", 0.52)]
#[case("attention:heads=32,q_len=4096,head_dim=64,causal=1,window=129,format=f16", 0.06)]
fn attention_skips_the_keys_that_no_query_of_a_tile_sees(#[case] text: &str, #[case] share: f64) {
    let steps = |text: &str| {
        let (kernels, workload) = (kernels(ORIN_NANO_4GB), text.parse().unwrap());
        let terms = Kernel::select(&kernels, &workload).unwrap().terms(&workload);
        terms.iter().find(|term| term.name == "block_steps").unwrap().amount
    };
    let unmasked = steps("attention:heads=32,q_len=4096,head_dim=64,format=f16");
    approx::assert_abs_diff_eq!(steps(text) / unmasked, share, epsilon = 0.005);
}

/// The heads are those of Gemma 3 1B, Qwen2.5 0.5B, TinyLlama and Llama 3 8B.
#[rstest]
fn decoding_a_long_context_gives_nearly_every_multiprocessor_a_block(
    #[values(ORIN_NANO, AGX_ORIN, H100)] device: Capabilities,
    #[values([4, 1, 256], [14, 2, 64], [32, 4, 64], [32, 8, 128])] heads: [u64; 3],
) {
    let ([heads, kv_heads, head_dim], multiprocessors) = (heads, device.machine.multiprocessors());
    let keys = format!("heads={heads},kv_heads={kv_heads},head_dim={head_dim},q_len=1,format=f16");
    let workload: Workload =
        format!("attention:{keys},kv_len={}", 128 * multiprocessors).parse().unwrap();
    let mut streams = variants(workload.family(), device).swap_remove(0);
    streams.schedule.set_occupancy(workload.family(), &|_, _| Ok(size(3))).unwrap();
    let launches = dispatch(&streams.into_kernel(workload.family()), &workload).unwrap().launches;
    let blocks = u64::from(launches[0].geometry.blocks);
    assert!(10 * blocks >= 9 * multiprocessors, "{blocks}");
}

#[rstest]
fn a_kernel_that_wins_its_trial_is_selected_for_that_shape(
    #[values(ORIN_NANO_4GB, AGX_ORIN, THOR, H100)] device: Capabilities,
) {
    let kernels = kernels(device);
    for kernel in &kernels {
        let Some(shape) = trial_shape(kernel) else { continue };
        let Family { format, act, .. } = kernel.family;
        let workload = Workload::new(Shape::Matmul(shape), format, act).unwrap();
        assert_eq!(Kernel::select(&kernels, &workload), Some(kernel), "{workload}");
    }
}

#[rstest]
fn only_cuda_from_ampere_on_has_kernels_that_need_a_trial(
    #[values(XAVIER_NX, T4, RX_580, POCL)] device: Capabilities,
) {
    assert!(kernels(device).iter().all(|kernel| trial_shape(kernel).is_none()));
}

/// 1024 cubed in f16 has three matrices of 2 MiB.
#[test]
fn a_gemm_reads_again_what_l2_cannot_keep() {
    let mebibytes = |device| {
        let (kernels, workload) =
            (kernels(device), "gemm:m=1024,n=1024,k=1024,format=f16".parse().unwrap());
        let terms = Kernel::select(&kernels, &workload).unwrap().terms(&workload);
        terms.iter().find(|term| term.name == "bytes").unwrap().amount / f64::from(1 << 20)
    };
    assert_eq!(mebibytes(H100), 6.0);
    assert!(mebibytes(XAVIER_NX) > 12.0);
}

#[rstest]
#[case("gemv:n=3000000000,k=1")]
#[case("attention:heads=1,q_len=1,kv_len=3000000000,head_dim=1")]
#[case("attention:heads=70000,q_len=70000,kv_len=1,head_dim=1,fused=0")]
#[case("conv2d:c_in=8,h=70000,w=70000,c_out=1,kernel=1,stride=1000")]
#[case("conv_transpose2d:c_in=1,h=1,w=70000,c_out=1,kernel=1,stride=65536")]
#[case("max_pool2d:c=1,h=70000,w=70000,kernel=2")]
#[case("resize:c=1,h=1,w=70001,out_h=1,out_w=70003")]
#[case("concat:rows=3000000000,cols=2")]
#[case("conv2d:c_in=1,h=1,w=2147480000,c_out=1,kernel=1,stride=65536,pad=65536")]
fn a_shape_past_32_bit_indices_is_refused(
    #[case] text: &str,
    #[values(H100, POCL)] device: Capabilities,
) {
    let (kernels, workload) = (kernels(device), text.parse().unwrap());
    let error = dispatch(Kernel::select(&kernels, &workload).unwrap(), &workload).unwrap_err();
    assert!(error.to_string().contains("2^31"), "{error}");
}
