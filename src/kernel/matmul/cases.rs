//! The cases on which `gemv` and `gemm` are held to the reference.

use crate::format::Format;
use crate::kernel::conformance::cases::{Cases, Values, ladder};
use crate::op::{Matmul, Op, Shape};

/// So many products of 127 and -128 overflow a sum of 32 bits.
const OVERFLOWING_K: u64 = 140_000;

pub(crate) fn cases(cases: &mut Cases) {
    let (vector, format) = (cases.family.op == Op::Gemv, cases.family.format);
    let shapes = if vector { gemv_shapes() } else { gemm_shapes(format) };
    cases.seeded(shapes.into_iter().map(Shape::Matmul));
    let shape =
        |n, k| Shape::Matmul(if vector { Matmul::gemv(n, k) } else { Matmul::gemm(3, n, k) });
    cases.add(shape(5, 77), Values::Zeros);
    if format.default_act() != format {
        cases.add(shape(256, 131), Values::EveryCode);
    }
    if format.has_row_scale() {
        cases.add(shape(5, 515), Values::ExtremeCodes);
        cases.add_costly(shape(5, OVERFLOWING_K), Values::ExtremeCodes);
    }
    let gemm =
        |m, n, k, batch| Shape::Matmul(Matmul { batch, bias: true, ..Matmul::gemm(m, n, k) });
    cases.interpreted(match vector {
        true => [shape(9, 77), shape(5, 4119)],
        false => [gemm(5, 67, 33, 1), gemm(129, 3, 1, 2)],
    });
}

fn gemv_shapes() -> Vec<Matmul> {
    let rungs = ladder(16).map(|k| (if k < 1000 { 259 } else { 13 }, k));
    let others = [(1, 1), (2, 64), (128, 256), (3, 4096), (2051, 95)];
    others.into_iter().chain(rungs).map(|(n, k)| Matmul::gemv(n, k)).collect()
}

fn gemm_shapes(format: Format) -> Vec<Matmul> {
    // A K-quant pads k to 256, which emulators feel, and its tiles are low enough for fewer rows.
    let tall = if format.quant().is_some() { 581 } else { 2309 };
    let shapes = [
        // m, n, k, batch, bias
        (1, 1, 1, 1, false),
        (2, 3, 4, 1, true),
        (7, 300, 33, 1, false),
        (16, 128, 256, 1, false),
        (17, 9, 129, 3, true),
        (128, 128, 64, 1, true),
        // K goes round any ring of buffers, and ends inside a K tile.
        (33, 65, 777, 1, true),
        (9, 5, 801, 1, false),
        (129, 257, 63, 2, true),
        // So few tiles that K is split, with and without a batch.
        (5, 11, 4111, 1, false),
        (19, 37, 2051, 2, true),
        // Several bands of tile rows, the last one short.
        (tall, 261, 9, 1, false),
        // Wider than a cache block of weights.
        (3, 4133, 17, 1, true),
    ];
    // Seeding a K-quant's row that ends inside a block runs the encoder's slow search.
    let whole = |n, k: u64| match format.quant() {
        Some(quant) if n > 256 => k.next_multiple_of(quant.elements as u64),
        _ => k,
    };
    let of = |(m, n, k, batch, bias)| Matmul { batch, bias, ..Matmul::gemm(m, n, whole(n, k)) };
    shapes.map(of).into()
}
