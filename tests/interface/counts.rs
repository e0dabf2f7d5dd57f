//! FLOPs and bytes, against other tools' counts and worked examples.

use approx::assert_abs_diff_eq;
use rooftest::{Format, Op, Workload};
use rstest::rstest;

use crate::{assert_snapshot, rows, workload};

fn counts(text: &str) -> (u64, u64) {
    let cost = workload(text).cost();
    (cost.flops().get(), cost.bytes().get())
}

#[test]
fn products_match_torch() {
    let rows = rows(include_str!("../../fixtures/oracles/products.csv"));
    assert_eq!(rows.len(), 13);
    for [name, op, batch, m, n, k, bias, flops, bytes_f32, bytes_f16] in rows {
        let number = |text: &str| text.parse::<u64>().unwrap();
        let mut shapes = vec![match op {
            "bmm_shared_b" => format!("gemm:m={},n={n},k={k}", number(batch) * number(m)),
            _ => format!("gemm:batch={batch},m={m},n={n},k={k},bias={bias}"),
        }];
        shapes.extend(name.starts_with("gemv").then(|| format!("gemv:n={n},k={k}")));
        for shape in shapes {
            for (format, bytes) in [("f32", bytes_f32), ("f16", bytes_f16)] {
                let found = counts(&format!("{shape},format={format}"));
                assert_eq!(found, (number(flops), number(bytes)), "{name} in {format}");
            }
        }
    }
}

#[test]
fn every_format_has_the_size_of_its_published_blocks() {
    let sizes = rows(include_str!("../../fixtures/oracles/block_sizes.csv"));
    let (rows, cols) = (3, 1024);
    for format in Format::ALL {
        // The oracle's name, how many elements take the place of one there, and other scales.
        let (name, packing, scales) = match format.name() {
            "tf32" => ("f32", 1, 0),
            "fp8_e4m3" => ("e4m3fn", 1, 0),
            "fp8_e5m2" => ("e5m2", 1, 0),
            "int2" => ("int4", 2, 4 * rows),
            name @ ("int8" | "int4") => (name, 1, 4 * rows),
            "nvfp4" => ("nvfp4", 1, 4),
            name => (name.split("_e").next().unwrap(), 1, 0),
        };
        let [_, elements, bytes, _] = sizes.iter().find(|row| row[0] == name).expect(name);
        let blocks = rows * cols / packing / elements.parse::<u64>().unwrap();
        let expected = blocks * bytes.parse::<u64>().unwrap() + scales;
        assert_eq!(format.matrix_bytes(rows, cols).unwrap().get(), expected, "{format}");
    }
}

#[rstest]
#[case("gemm:m=2,n=3,k=4", 48, 104)]
#[case("gemm:m=1024,n=1024,k=1024", 2_147_483_648, 12_582_912)]
#[case("gemv:n=4096,k=4096,format=f16", 33_554_432, 33_570_816)]
#[case("gemv:n=4096,k=4096,format=int8", 33_554_432, 16_809_984)]
#[case("gemv:n=4096,k=4096,format=int4", 33_554_432, 8_421_376)]
#[case("gemv:n=4096,k=4096,format=q4_0", 33_554_432, 9_453_568)]
#[case("softmax:rows=512,cols=2048", 4_194_304, 8_388_608)]
#[case("softmax:rows=512,cols=2048,fused=0", 4_194_304, 12_582_912)]
#[case("layernorm:rows=256,cols=4096", 8_388_608, 8_421_376)]
// Rows of 33 take two blocks of 18 bytes; rows of three nibbles take two bytes and a scale.
#[case("gemv:n=2,k=33,format=q4_0", 132, 2 * 36 + 66 + 4)]
#[case("gemv:n=2,k=3,format=int4,act=f32", 12, 2 * 6 + 12 + 8)]
// 10 non-zeros with a column each, 11 row offsets, B and C.
#[case("spmm:m=10,n=3,k=10,sparsity=0.9", 60, 10 * (4 + 4) + 44 + 120 + 120)]
#[case("spmm:m=10,n=3,k=10,sparsity=0.9,format=f16", 60, 10 * (2 + 4) + 44 + 60 + 60)]
#[case("spmm:m=10,n=3,k=10,sparsity=0.9,format=int8", 60, 10 * (1 + 4) + 40 + 44 + 60 + 60)]
#[case("spmm:m=10,n=3,k=10,sparsity=1", 0, 44 + 120 + 120)]
// A tenth of 15 is exactly 1.5, which rounds up. In floats it comes to 1.4999999999999996.
#[case("spmm:m=3,n=1,k=5,sparsity=0.9", 4, 2 * 8 + 16 + 20 + 12)]
#[case("spmm:m=1000000000,n=1,k=1000000000,sparsity=0.999999999", 2_000_000_000, 20_000_000_004)]
fn worked_examples(#[case] text: &str, #[case] flops: u64, #[case] bytes: u64) {
    assert_eq!(counts(text), (flops, bytes));
}

#[rstest]
#[case("gemm:m=1024,n=1024,k=1024", 170.67, 0.005)]
#[case("gemm:m=4096,n=4096,k=4096", 682.67, 0.005)]
#[case("add:n=1000", 1.0 / 12.0, 0.0)]
#[case("add_mul:n=1000", 1.0 / 8.0, 0.0)]
fn intensity_counts_the_output_too(#[case] text: &str, #[case] expected: f64, #[case] within: f64) {
    assert_abs_diff_eq!(workload(text).cost().intensity(), expected, epsilon = within);
}

#[rstest]
#[case("gemm:m=2097152,n=2097152,k=2097152")]
#[case("gemm:m=4294967296,n=1,k=1,batch=4294967296")]
#[case("gemv:n=4294967296,k=1073741824")]
#[case("add:n=1537228672809129302")]
#[case("add_mul:n=18446744073709551615,format=int2,act=int2")]
#[case("softmax:rows=2,cols=1000000000000000000,fused=0")]
#[case("layernorm:rows=4294967296,cols=536870912,format=int2,act=int2")]
#[case("add:n=18446744073709551616")]
fn a_count_past_64_bits_is_refused(#[case] text: &str) {
    let error = text.parse::<Workload>().unwrap_err();
    assert!(error.to_string().ends_with("does not fit in 64 bits"), "{error}");
}

#[test]
fn the_largest_count_is_exact() {
    assert_eq!(counts("add:n=1537228672809129301").1, u64::MAX - 3);
}

#[test]
fn snapshots_have_one_line_a_workload() {
    for op in Op::ALL {
        let shapes: &[&str] = match op.name() {
            "gemv" => &["n=4096,k=4096", "n=1001,k=777"],
            "gemm" => {
                &["m=1024,n=1024,k=1024", "m=7,n=13,k=31,bias=1", "m=128,n=128,k=64,batch=12"]
            }
            "add" | "add_mul" => &["n=1048576", "n=1001"],
            "softmax" => &["rows=512,cols=2048", "rows=512,cols=2048,fused=0", "rows=3,cols=50257"],
            "layernorm" => &["rows=256,cols=4096", "rows=197,cols=768"],
            "spmm" => &[
                "m=1024,n=1024,k=1024,sparsity=0.9",
                "m=4096,n=64,k=4096,sparsity=0.99",
                "m=7,n=13,k=31,sparsity=0",
                "m=7,n=13,k=31,sparsity=1",
            ],
            other => panic!("{other} has no shapes in the snapshots"),
        };
        let formats = match op {
            Op::Gemv => Format::ALL,
            Op::Gemm => &[Format::F32, Format::F16, Format::Bf16, Format::Int8, Format::Int4],
            _ => &[Format::F32, Format::F16, Format::Bf16],
        };
        let line = |shape: &str, format: &Format| {
            let workload = workload(&format!("{op}:{shape},format={format}"));
            let cost = workload.cost();
            let (flops, bytes) = (cost.flops().get(), cost.bytes().get());
            format!(
                "{workload:<48}{flops:>11} FLOP{bytes:>10} B{:>10.4} FLOP/B\n",
                cost.intensity()
            )
        };
        let lines =
            shapes.iter().flat_map(|shape| formats.iter().map(|format| line(shape, format)));
        assert_snapshot(&format!("counts_{op}"), &lines.collect::<String>());
    }
}
