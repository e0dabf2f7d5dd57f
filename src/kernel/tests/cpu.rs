//! Every variant, in every instruction set that this processor has, against the f64 reference.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;

use crate::backend::cpu::isa::select::InstructionSet;
use crate::error::ErrorKind;
use crate::format::{Format, Minifloat, Tensor};
use crate::kernel::cpu::device::Cpu;
use crate::kernel::interface::{Backend, Job, Request};
use crate::kernel::variant::Kernel;
use crate::model::{DesignSetting, Prices};
use crate::op::{Family, Shape, Workload};
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond};

const FLOATS: [Format; 3] = [Format::F32, Format::F16, Format::Bf16];
const WEIGHTS: [Format; 7] = {
    use Format::*;
    [F32, F16, Bf16, Int8, Int4, Q8_0, Q4_0]
};
const QUANTS: [Format; 10] = {
    use Format::*;
    [Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K, Iq4Nl, Iq4Xs]
};

const CACHES: [Format; 4] = [Format::F32, Format::F16, Format::Bf16, Format::Q8_0];
const FILTERS: [Format; 4] = [Format::F32, Format::F16, Format::Bf16, Format::Int8];

/// More threads than CPUs are allowed here, so that every machine tests the same splits.
fn cpu(set: InstructionSet, threads: usize) -> Cpu {
    let topology = crate::backend::cpu::this_machine();
    let cpus = topology.cpus().iter().copied().cycle().take(threads).collect();
    Cpu::new(set, topology, cpus).unwrap()
}

/// The verified output of each variant in each instruction set, whether or not it would be chosen.
fn outputs(workload: &Workload, inputs: &[Tensor], threads: usize) -> Vec<Tensor> {
    let mut outputs = Vec::new();
    for set in InstructionSet::available() {
        let mut cpu = cpu(set, threads);
        let kernels = cpu.kernels(&[workload.family()]).unwrap();
        assert_eq!(kernels.iter().filter(|kernel| kernel.rank(workload) == Some(0.0)).count(), 1);
        let is_able = |kernel: &Kernel| match workload.shape() {
            Shape::Conv2d(shape) if kernel.variant == "indirect" => {
                (shape.c_in / shape.groups).is_multiple_of(16)
            }
            _ => !kernel.variant.starts_with("depthwise") || kernel.rank(workload).is_some(),
        };
        for kernel in kernels.into_iter().filter(is_able) {
            let output = cpu.run(&kernel, workload, inputs).unwrap();
            if let Err(mismatch) = workload.verify(inputs, &output) {
                let (set, variant) = (set.name(), kernel.variant);
                panic!("{workload}, {set} {variant} on {threads} threads: {mismatch}");
            }
            outputs.push(output);
        }
    }
    outputs
}

fn verify_in(formats: &[Format], text: &str, threads: usize) {
    for format in formats {
        let workload: Workload = format!("{text},format={format}").parse().unwrap();
        outputs(&workload, &workload.seeded_inputs().unwrap(), threads);
    }
}

fn tensor(format: Format, rows: usize, cols: usize, value: impl Fn(usize) -> f32) -> Tensor {
    Tensor::from_fn(format, rows, cols, |_, col| value(col)).unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    })]

    #[test]
    fn gemv_is_right(n in 1..200u32, k in prop_oneof![1..70u32, 1..4500u32], threads in 1..4usize) {
        verify_in(Format::ALL, &format!("gemv:n={n},k={k}"), threads);
    }

    #[test]
    fn gemm_is_right(
        (m, n, k) in prop_oneof![
            (1..15u32, 1..150u32, 1..70u32),
            (1..15u32, 1..20u32, 200..2300u32),
            (100..270u32, 1..20u32, 1..20u32),
        ],
        batch in 1..4u32,
        bias in 0..2u32,
        threads in 1..5usize,
        quant in select(&QUANTS[..]),
    ) {
        let text = format!("gemm:m={m},n={n},k={k},batch={batch},bias={bias}");
        verify_in(&[&WEIGHTS[..], &[quant]].concat(), &text, threads);
    }

    #[test]
    fn spmm_is_right(
        (m, n, k) in prop_oneof![(1..40u32, 1..200u32, 1..70u32), (1..12u32, 1..80u32, 500..3200u32)],
        thousandths in prop_oneof![0..=1000u32, 950..=1000u32],
        threads in 1..5usize,
    ) {
        let sparsity = f64::from(thousandths) / 1000.0;
        verify_in(&FLOATS, &format!("spmm:m={m},n={n},k={k},sparsity={sparsity}"), threads);
    }

    #[test]
    fn elementwise_operators_are_right(n in prop_oneof![1..70u32, 1..3000u32], threads in 1..4usize) {
        for op in ["add", "add_mul", "gelu", "silu_mul"] {
            verify_in(&FLOATS, &format!("{op}:n={n}"), threads);
        }
    }

    #[test]
    fn attention_is_right(
        (batch, kv_heads, group) in (1..3u32, 1..4u32, 1..5u32),
        (q_len, earlier) in prop_oneof![(1..4u32, 0..600u32), (1..60u32, 0..70u32)],
        (head_dim, v_dim) in (1..70u32, 1..140u32),
        (causal, window, fused) in (0..2u32, prop::option::of(1..100u32), 0..2u32),
        format in select(&FLOATS[..]),
        threads in 1..5usize,
    ) {
        let (heads, kv_len) = (kv_heads * group, q_len + earlier);
        let window = window.map_or("none".to_owned(), |window| window.to_string());
        let text = format!(
            "attention:batch={batch},heads={heads},kv_heads={kv_heads},q_len={q_len},\
             kv_len={kv_len},head_dim={head_dim},v_dim={v_dim},causal={causal},window={window},\
             fused={fused}"
        );
        verify_in(&[format, Format::Q8_0], &text, threads);
    }

    #[test]
    fn conv2d_is_right(
        (groups, channels, filters) in prop_oneof![(1..4u32, 1..20u32, 1..20u32), (2..40u32, Just(1), Just(1))],
        (batch, h, w) in (1..3u32, 7..10u32, 7..24u32),
        [kernel, stride, pad, dilation] in prop::array::uniform4((1..4u32, 1..4u32)),
        bias in 0..2u32,
        format in select(&FLOATS[..]),
        threads in 1..5usize,
    ) {
        let [kernel, stride, pad, dilation] =
            [kernel, stride, (pad.0 - 1, pad.1 - 1), dilation].map(|(y, x)| format!("{y}x{x}"));
        let (c_in, c_out) = (groups * channels, groups * filters);
        let text = format!(
            "conv2d:batch={batch},c_in={c_in},h={h},w={w},c_out={c_out},kernel={kernel},\
             stride={stride},pad={pad},dilation={dilation},groups={groups},bias={bias}"
        );
        verify_in(&[format, Format::Int8], &text, threads);
    }

    #[test]
    fn row_operators_are_right(
        (rows, cols) in prop_oneof![(1..60u32, 1..40u32), (1..8u32, 1..700u32), (6..40u32, 513..1500u32), (1..6u32, 2000..7000u32)],
        threads in 1..5usize,
    ) {
        for op in ["softmax", "layernorm", "rmsnorm"] {
            verify_in(&FLOATS, &format!("{op}:rows={rows},cols={cols}"), threads);
        }
    }
}

#[rstest]
#[case(Format::ALL, "gemv:n=1,k=1")]
#[case(Format::ALL, "gemv:n=65,k=4096")]
#[case(&WEIGHTS, "gemm:m=1,n=1,k=1")]
#[case(&WEIGHTS, "gemm:m=6,n=64,k=2048")]
#[case(&WEIGHTS, "gemm:m=245,n=67,k=2100,bias=1")]
#[case(&QUANTS, "gemm:m=1,n=70,k=300,bias=1")]
#[case(&QUANTS, "gemm:m=16,n=64,k=256")]
#[case(&QUANTS, "gemm:m=35,n=19,k=4200,batch=2,bias=1")]
#[case(&FLOATS, "spmm:m=1,n=1,k=1,sparsity=0")]
#[case(&FLOATS, "spmm:m=5,n=70,k=2049,sparsity=1")]
#[case(&FLOATS, "spmm:m=12301,n=2,k=1025,sparsity=0.998")]
#[case(&FLOATS, "add:n=1")]
#[case(&FLOATS, "softmax:rows=1,cols=1")]
#[case(&FLOATS, "softmax:rows=3,cols=257,fused=0")]
#[case(&FLOATS, "softmax:rows=7,cols=1024")]
#[case(&FLOATS, "layernorm:rows=7,cols=544")]
#[case(&FLOATS, "layernorm:rows=67,cols=4099")]
#[case(&FLOATS, "layernorm:rows=29,cols=1056")]
#[case(&FLOATS, "layernorm:rows=1,cols=1")]
#[case(&FLOATS, "layernorm:rows=2,cols=40001")]
#[case(&FLOATS, "rmsnorm:rows=1,cols=1")]
#[case(&FLOATS, "rmsnorm:rows=2,cols=40001")]
#[case(&CACHES, "attention:heads=1,q_len=1,head_dim=1")]
#[case(&CACHES, "attention:heads=2,q_len=37,kv_len=5,head_dim=7")]
#[case(&CACHES, "attention:heads=1,q_len=70,head_dim=8,causal=1,window=1")]
#[case(&CACHES, "attention:heads=1,q_len=9,head_dim=8,window=18446744073709551615,fused=0")]
// Several blocks of keys, and several of tiles.
#[case(&CACHES, "attention:heads=3,kv_heads=1,q_len=2,kv_len=2051,head_dim=33,window=1100")]
#[case(&CACHES, "attention:heads=1,q_len=301,kv_len=600,head_dim=3,causal=1,window=70,fused=0")]
#[case(&FILTERS, "conv2d:c_in=1,h=1,w=1,c_out=1,kernel=1")]
#[case(&FILTERS, "conv2d:c_in=65,h=5,w=5,c_out=67,kernel=1,stride=2")]
#[case(&FILTERS, "conv2d:c_in=264,h=4,w=5,c_out=7,kernel=3,pad=1,bias=1")]
#[case(&FILTERS, "conv2d:batch=2,c_in=34,h=9,w=15,c_out=6,kernel=3,pad=1,groups=2,bias=1")]
#[case(&FILTERS, "conv2d:c_in=7,h=5,w=5,c_out=14,kernel=3,groups=7,bias=1")]
#[case(&FILTERS, "conv2d:batch=2,c_in=32,h=3,w=25,c_out=32,kernel=3,pad=1,groups=32,bias=1")]
// Whole lines of channels, which are read in place.
#[case(&FILTERS, "conv2d:c_in=16,h=1,w=1,c_out=1,kernel=1")]
#[case(&FILTERS, "conv2d:c_in=272,h=12,w=11,c_out=67,kernel=3,pad=1,bias=1")]
#[case(&FILTERS, "conv2d:batch=2,c_in=96,h=9,w=7,c_out=6,kernel=2x3,stride=2,pad=4,dilation=3,groups=2")]
// Most outputs see only padding: in a product, then depthwise, then as far out as is allowed.
#[case(&FILTERS, "conv2d:c_in=5,h=2,w=3,c_out=4,kernel=2,pad=4,bias=1")]
#[case(&FILTERS, "conv2d:c_in=5,h=2,w=3,c_out=5,kernel=2,pad=4,groups=5,bias=1")]
#[case(&FILTERS, "conv2d:c_in=4,h=1,w=1,c_out=4,kernel=1,stride=65536,pad=65536,groups=4")]
#[case(&FILTERS, "conv2d:c_in=4,h=2,w=2,c_out=4,kernel=3,pad=65536,dilation=65536,groups=2")]
fn the_ends_of_the_ranges_are_right(#[case] formats: &[Format], #[case] text: &str) {
    verify_in(formats, text, 1);
    verify_in(formats, text, 3);
}

/// With x of one magnitude every code is 127 or -127, and the output is k times w times x.
#[rstest]
fn integer_products_do_not_saturate(
    #[values((Format::Int8, -128.0), (Format::Int8, 127.0), (Format::Int4, -8.0), (Format::Int4, 7.0))]
    weights: (Format, f32),
    #[values(-1.0 / 1024.0, 1.0 / 1024.0)] x: f32,
    // The longer one overflows a single 32-bit sum of -128 x 127.
    #[values(256, 1 << 18)] k: usize,
) {
    let (format, w) = weights;
    let workload = format!("gemv:n=1,k={k},format={format}").parse().unwrap();
    let inputs = [tensor(Format::F16, 1, k, |_| x), tensor(format, 1, k, |_| w)];
    for output in outputs(&workload, &inputs, 1) {
        assert_eq!(output.value(0, 0), f64::from(k as f32 * w * x));
    }
}

/// All but the first weight of each 16 have the highest code, and every code of x is 127 or -127.
#[rstest]
fn sums_in_16_bits_do_not_overflow(#[values(-1.0 / 64.0, 1.0 / 64.0)] x: f32) {
    for format in QUANTS {
        let workload = format!("gemv:n=1,k=256,format={format}").parse().unwrap();
        let weights = tensor(format, 1, 256, |col| if col % 16 == 0 { -1.0 } else { 0.96 });
        let expected = weights.row_values(0).iter().sum::<f64>() * f64::from(x);
        for output in outputs(&workload, &[tensor(Format::F16, 1, 256, |_| x), weights], 1) {
            approx::assert_relative_eq!(output.value(0, 0), expected, max_relative = 2e-3);
        }
    }
}

#[rstest]
fn activations_round_to_even_and_zeros_give_zeros(
    #[values(Format::Int8, Format::Int4, Format::Q4_0)] format: Format,
) {
    let workload = format!("gemm:m=2,n=3,k=5,format={format}").parse().unwrap();
    let rows = [[-127.0, 0.5, 1.5, 2.5, -3.5], [0.0; 5]];
    let x = Tensor::from_fn(Format::F16, 2, 5, |row, col| rows[row][col]).unwrap();
    for output in outputs(&workload, &[x, tensor(format, 3, 5, |_| 1.0)], 1) {
        assert_eq!([output.row_values(0), output.row_values(1)], [[-127.0; 3], [0.0; 3]]);
    }
}

/// With x one at a single place, each output is one weight, which f16 holds or rounds.
#[test]
fn every_code_decodes_at_every_place_of_a_step() {
    let bytes: Vec<u8> = (0..=u8::MAX).collect();
    for &format in Format::ALL.iter().filter(|format| format.default_act() != **format) {
        let all = Tensor::repeating(format, &bytes, 64).unwrap();
        let is_finite = |byte: &u8| all.value(usize::from(*byte), 0).is_finite();
        let finite: Vec<u8> = bytes.iter().copied().filter(is_finite).collect();
        let weights = Tensor::repeating(format, &finite, 64).unwrap();
        let workload = format!("gemv:n={},k=64,format={format}", finite.len()).parse().unwrap();
        for place in 48..64 {
            let x = tensor(Format::F16, 1, 64, |col| f32::from(col == place));
            let right =
                tensor(Format::F16, 1, finite.len(), |row| weights.value(row, place) as f32);
            for output in outputs(&workload, &[x, weights.clone()], 1) {
                assert_eq!(output.row_values(0), right.row_values(0), "{format} at {place}");
            }
        }
    }
}

/// Each row is one block of ones under its own scale.
#[rstest]
#[case(Format::Nvfp4, 0x22, 0..0x7f, |code| Minifloat::E4M3.decode(code))]
#[case(Format::Mxfp4, 0x22, 0..143, |code| 2f32.powi(i32::from(code) - 127))]
fn every_scale_that_f16_can_show_decodes(
    #[case] format: Format,
    #[case] ones: u8,
    #[case] scales: std::ops::Range<u8>,
    #[case] value: fn(u8) -> f32,
) {
    let (n, k) = (scales.len(), format.block_elements());
    let codes = scales.flat_map(|scale| [vec![scale], vec![ones; k / 2]].concat());
    let weights = Tensor::from_codes(format, n, k, codes.collect()).unwrap();
    let x = tensor(Format::F16, 1, k, |col| f32::from(col == 0));
    let workload = format!("gemv:n={n},k={k},format={format}").parse().unwrap();
    let right = tensor(Format::F16, 1, n, |code| value(code as u8));
    for output in outputs(&workload, &[x, weights], 1) {
        assert_eq!(output.row_values(0), right.row_values(0));
    }
}

/// Under one scale for the row, the second block of x would round to zeros.
#[test]
fn an_outlier_in_x_coarsens_only_its_own_block() {
    let workload = "gemv:n=1,k=64,format=q8_0".parse().unwrap();
    let x = tensor(Format::F16, 1, 64, |col| if col == 0 { 1000.0 } else { 0.5 });
    let weights = tensor(Format::Q8_0, 1, 64, |col| if col < 32 { 0.0 } else { 127.0 });
    for output in outputs(&workload, &[x, weights], 1) {
        assert_eq!(output.value(0, 0), 32.0 * 127.0 * 0.5);
    }
}

#[rstest]
fn softmax_gives_masked_elements_exactly_zero(
    #[values(Format::F32, Format::F16, Format::Bf16)] format: Format,
    #[values(1, 3)] threads: usize,
) {
    let workload = format!("softmax:rows=1,cols=4096,format={format}").parse().unwrap();
    let x = tensor(format, 1, 4096, |col| if col < 4094 { f32::NEG_INFINITY } else { 0.0 });
    for output in outputs(&workload, &[x], threads) {
        assert_eq!(output.row_values(0), [vec![0.0; 4094], vec![0.5; 2]].concat());
    }
}

#[rstest]
fn layernorm_survives_a_row_that_starts_far_from_its_mean(#[values(300, 16_000)] cols: usize) {
    let noise = |col| fastrand::Rng::with_seed(col as u64).f32();
    let value = |col| noise(col) + if col < 32 { 3e4 } else { 0.0 };
    let [gain, shift] = [1.0, 0.0].map(|value| tensor(Format::F32, 1, cols, |_| value));
    let inputs = [tensor(Format::F32, 3, cols, value), gain, shift];
    let workload = format!("layernorm:rows=3,cols={cols}").parse().unwrap();
    for output in outputs(&workload, &inputs, 1) {
        let mean_square = output.row_values(2).iter().map(|y| y * y).sum::<f64>() / cols as f64;
        assert!((mean_square - 1.0).abs() < 4e-6, "{mean_square}");
    }
}

#[rstest]
fn values_far_from_zero_lose_no_accuracy(#[values(1001, 5001)] cols: usize) {
    // Uniform over 2 sqrt(3), for a deviation of 1.
    let near_1e4 = |col| 1e4 + 12f32.sqrt() * (fastrand::Rng::with_seed(col as u64).f32() - 0.5);
    let x = tensor(Format::F32, 1, cols, near_1e4);
    let softmax = format!("softmax:rows=1,cols={cols}").parse().unwrap();
    assert!(!outputs(&softmax, std::slice::from_ref(&x), 2).is_empty());
    let layernorm = format!("layernorm:rows=1,cols={cols}").parse().unwrap();
    let [gain, shift] = [1.0, 0.0].map(|value| tensor(Format::F32, 1, cols, |_| value));
    assert!(!outputs(&layernorm, &[x, gain, shift], 2).is_empty());
}

/// Each block of keys outweighs all before it, or is outweighed, by far more than f32 can hold.
#[rstest]
fn attention_follows_scores_that_keep_rising_or_falling(
    #[values(1.0, -1.0)] q: f32,
    #[values(1, 3)] threads: usize,
) {
    let workload: Workload = "attention:heads=1,q_len=7,kv_len=1500,head_dim=1".parse().unwrap();
    let keys = Tensor::from_fn(Format::F32, 1500, 1, |key, _| 1000.0 + key as f32).unwrap();
    let values = workload.seeded_inputs().unwrap().remove(2);
    let inputs = [tensor(Format::F32, 7, 1, |_| q), keys, values];
    assert!(!outputs(&workload, &inputs, threads).is_empty());
}

#[rstest]
fn activations_are_right_far_out_in_both_tails(#[values("gelu", "silu_mul")] op: &str) {
    let workload: Workload = format!("{op}:n=200").parse().unwrap();
    let mut inputs = workload.seeded_inputs().unwrap();
    // From 1e-30 to 1e30, in both signs.
    inputs[0] = tensor(Format::F32, 1, 200, |col| (-2f32).powi(col as i32 - 100));
    assert!(!outputs(&workload, &inputs, 1).is_empty());
}

#[test]
fn the_exponential_is_right_over_its_whole_range() {
    let workload = "softmax:rows=4000,cols=2".parse().unwrap();
    let x = Tensor::from_fn(Format::F32, 4000, 2, |row, col| (row * col) as f32 * -0.0277).unwrap();
    assert!(!outputs(&workload, &[x], 1).is_empty());
}

#[test]
fn every_instruction_set_passes_its_self_test() {
    for set in InstructionSet::available() {
        assert_eq!(crate::backend::cpu::self_test::primitives(set).unwrap().len(), 4);
    }
}

#[test]
fn each_variant_is_calibrated_on_shapes_of_its_own_that_are_not_tested() {
    let families = Vec::from_iter(Family::runnable().filter(|one| one.format == Format::F16));
    let prices = Prices::new(FlopsPerSecond::new(1e12), BytesPerSecond::new(5e10));
    for set in InstructionSet::available() {
        let kernels = cpu(set, 12).kernels(&families).unwrap();
        let shapes = |kernel: &Kernel, tested: &[Workload]| {
            let most_bytes = Bytes::new(1 << 28);
            let setting = DesignSetting { prices, most_bytes, tested };
            Vec::from_iter(
                kernel.design(&kernels, setting).first_shapes().into_iter().map(|one| one.0),
            )
        };
        for kernel in &kernels {
            let usual = shapes(kernel, &[]);
            assert!(usual.len() > 2 * kernel.terms(&usual[0]).len(), "{kernel:?}");
            assert!(shapes(kernel, &usual).iter().all(|shape| !usual.contains(shape)));
            assert!(usual.iter().all(|shape| Kernel::select(&kernels, shape) == Some(kernel)));
        }
    }
}

#[test]
fn every_probe_and_kernel_can_be_sampled() {
    let mut cpu = cpu(
        InstructionSet::from_environment().unwrap(),
        crate::backend::cpu::available_threads().min(2),
    );
    let workload: Workload = "gemm:m=9,n=70,k=33,bias=1,format=int4".parse().unwrap();
    let kernels = cpu.kernels(&[workload.family()]).unwrap();
    let mut jobs: Vec<Job> = cpu.probes().into_iter().map(Job::Probe).collect();
    jobs.extend(kernels.into_iter().map(|kernel| Job::Kernel(kernel, workload.clone())));
    let sparse: Workload = "spmm:m=9,n=70,k=1033,sparsity=0.9".parse().unwrap();
    jobs.push(Job::Kernel(cpu.kernels(&[sparse.family()]).unwrap().remove(0), sparse));
    cpu.prepare(&jobs).unwrap();
    let requests: Vec<Request> = (0..jobs.len()).map(|job| Request { job, calls: 2 }).collect();
    assert_eq!(cpu.time(&requests).unwrap().len(), jobs.len());
    assert!(cpu.time(&[Request { job: jobs.len(), calls: 1 }]).is_err());
    cpu.rest();
}

#[rstest]
#[case("gemv:n=4000000,k=4000000")]
#[case("add:n=1000000000000000000,format=f16")]
#[case("spmm:m=100000000,n=1,k=100000000,sparsity=1")]
fn what_cannot_fit_is_refused(#[case] text: &str) {
    let error =
        crate::kernel::cpu::open(1).unwrap().check_fits(&text.parse().unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("of memory"), "{error}");
}

#[rstest]
fn a_number_of_threads_that_the_machine_lacks_is_refused(#[values(0, 100_000)] threads: usize) {
    assert_eq!(
        crate::kernel::cpu::open(threads).err().map(|error| error.kind()),
        Some(ErrorKind::Input)
    );
}
