//! The operators that normalise each row: `softmax`, `layernorm` and `rmsnorm`.

mod cpu;
mod cpu_costs;
mod gpu;
mod pass;

pub(super) use cpu_costs::CpuRows;
pub(super) use gpu::GpuRows;

use super::conformance::cases::{Cases, Values, ladder};
use super::cpu::{Cores, CpuVariant, nonzero};
use super::gpu::{GpuVariant, UNKNOWN};
use crate::backend::cpu::isa::Isa;
use crate::backend::gpu::driver::{Capabilities, Dialect};
use crate::backend::gpu::machine::size;
use crate::format::Format;
use crate::op::{Family, Norm, Op, Shape, Softmax};
use cpu_costs::RowsPath;
use gpu::Span;

pub(super) fn cpu_variants<I: Isa>(family: Family, cores: Cores) -> Vec<CpuVariant> {
    let Cores { threads, caches } = cores;
    let last = match family.op {
        Op::Softmax => ("unfused", RowsPath::Unfused),
        _ => ("tiled_rows", RowsPath::TiledRows),
    };
    let paths = [
        ("short_rows", RowsPath::ShortRows),
        ("whole_rows", RowsPath::WholeRows),
        ("aligned_rows", RowsPath::AlignedRows),
        ("split_rows", RowsPath::SplitRows),
        last,
    ];
    let lanes = nonzero(I::LANES);
    paths.map(|(name, path)| CpuVariant::new(name, CpuRows { path, threads, lanes, caches })).into()
}

pub(super) fn gpu_variants(_: Family, device: Capabilities) -> Vec<GpuVariant> {
    let spans = [
        ("warp", Span::Warp, 2),
        ("block", Span::Block, 4),
        ("wide_block", Span::WideBlock, 4),
        ("segments", Span::Segments, 4),
    ];
    // OpenCL's blocks may have no more than 256 threads.
    let fitting = spans
        .into_iter()
        .filter(|(_, span, _)| *span != Span::WideBlock || device.dialect == Dialect::Cuda);
    let of_span = |(name, span, depth)| {
        let schedule = GpuRows {
            machine: device.machine,
            span,
            depth: size(depth),
            min_blocks: size(1),
            segment_threads: size(256),
            resident_threads: UNKNOWN,
        };
        GpuVariant::new(name, schedule)
    };
    fitting.map(of_span).collect()
}

pub(super) fn cases(cases: &mut Cases) {
    let Family { op, format, .. } = cases.family;
    let unfused = |rows, cols| Shape::Softmax(Softmax { rows, cols, fused: false });
    let shape = |(rows, cols)| match op {
        Op::Softmax => Shape::Softmax(Softmax { rows, cols, fused: true }),
        _ => Shape::Norm(Norm::of(op, rows, cols)),
    };
    cases.seeded(
        [(1, 1), (130, 1), (4, 512), (4, 1024), (1, 16_384), (1, 32_768), (2, 300_007)].map(shape),
    );
    // Several tiles of rows for each thread, in a number of whole lines that a tile's rows do not divide.
    cases.seeded([shape((37, 1056))]);
    cases.seeded(ladder(15).map(|cols| shape((if cols < 300 { 67 } else { 5 }, cols))));
    for cols in [13, 301, 4096, 20_001] {
        cases.add(shape((2, cols)), Values::Zeros);
        cases.add(shape((2, cols)), Values::FarFromZero);
        if op == Op::Softmax {
            cases.add(shape((2, cols)), Values::Masked);
            cases.seeded([unfused(3, cols)]);
        }
    }
    // More segments than a block has threads. f32 gets there with the fewest elements.
    if cases.device.is_gpu() && format == Format::F32 {
        cases.add_costly(shape((1, 4_300_001)), Values::Seeded);
    }
    cases.interpreted([(5, 13), (2, 1101), (1, 8201)].map(shape));
    cases.interpreted((op == Op::Softmax).then(|| unfused(2, 67)));
}
