//! Which kernel variants a device gets. Tile sizes are data.

mod attention;
mod conv2d;
mod opencl;

use std::num::NonZeroU32;

pub(super) use opencl::{NAIVE, candidate_tiles, tiled};

use super::driver::{Capabilities, Dialect};
use crate::device::schedule::Schedule;
use crate::device::schedule::gpu::{
    ElementwiseSchedule, Engine, GemmSchedule, GemvSchedule, GpuSchedule, RowsSchedule, Span,
    SpmmSchedule, Tile,
};
use crate::device::{Kernel, Unit};
use crate::format::Format;
use crate::op::{Family, Op};

pub(super) const fn size(size: u32) -> NonZeroU32 {
    NonZeroU32::new(size).expect("sizes in these tables are not zero")
}

/// Occupancy, until the driver has been asked.
const UNKNOWN: NonZeroU32 = size(1);

const fn tile(
    block: [u32; 2],
    warp: [u32; 2],
    slab_chunks: u32,
    stages: u32,
    min_blocks: u32,
) -> Tile {
    Tile {
        m: size(block[0]),
        n: size(block[1]),
        warp_m: size(warp[0]),
        warp_n: size(warp[1]),
        slab_chunks: size(slab_chunks),
        stages: size(stages),
        min_blocks: size(min_blocks),
    }
}

const MMA_TILES: &[Tile] = &[
    tile([128, 256], [64, 64], 8, 3, 1),
    tile([128, 128], [64, 64], 8, 3, 2),
    tile([64, 128], [64, 32], 8, 4, 2),
    tile([32, 128], [32, 32], 8, 4, 2),
];
/// Scales take registers from the sums, and their arithmetic hides what a larger tile would save.
const BLOCK_SCALED_TILES: &[Tile] =
    &[tile([128, 128], [64, 32], 8, 3, 1), tile([32, 128], [32, 32], 8, 4, 2)];
const F32_TILES: &[Tile] = &[
    tile([128, 128], [64, 32], 4, 3, 1),
    tile([64, 64], [32, 32], 4, 3, 3),
    tile([32, 128], [32, 32], 4, 4, 3),
    tile([8, 128], [8, 32], 8, 4, 2),
];
const FALLBACK_TILES: &[Tile] =
    &[tile([64, 64], [32, 32], 4, 2, 1), tile([16, 128], [16, 32], 4, 2, 1)];
const WMMA_TILES: &[Tile] =
    &[tile([128, 128], [64, 32], 4, 2, 1), tile([16, 128], [16, 32], 4, 2, 1)];

/// A kernel whose occupancy is still to be asked of the driver.
pub(super) struct Variant {
    pub name: String,
    pub unit: Unit,
    pub schedule: GpuSchedule,
}

impl Variant {
    pub(super) fn into_kernel(self, family: Family) -> Kernel {
        Kernel {
            variant: self.name,
            family,
            unit: self.unit,
            schedule: Schedule::Gpu(self.schedule),
        }
    }
}

/// None for a family that has no kernel.
pub(super) fn variants(family: Family, device: Capabilities) -> Vec<Variant> {
    let Family { op, format, act } = family;
    let takes_any_float = matches!(op, Op::Gemv | Op::Gemm)
        && matches!(format, Format::Int8 | Format::Int4)
        && matches!(act, Format::F32 | Format::Bf16);
    let is_runnable = Family::runnable().any(|runnable| runnable == Family::new(op, format));
    if !is_runnable || !(act == format.default_act() || takes_any_float) {
        return Vec::new();
    }
    match (op, device.dialect) {
        (Op::Attention, _) => attention::variants(format, device),
        (Op::Conv2d, _) => {
            conv2d::variants(variants(Family { op: Op::Gemm, ..family }, device), format, device)
        }
        (_, Dialect::Cuda) => cuda_variants(family, device),
        (_, Dialect::OpenCl(class)) => {
            // Whether CUDA's tiles would fit is no matter, since OpenCL has its own.
            let roomy = Capabilities { shared_bytes_per_block: u32::MAX.into(), ..device };
            opencl::variants(cuda_variants(family, roomy), family, class, device)
        }
    }
}

fn cuda_variants(family: Family, device: Capabilities) -> Vec<Variant> {
    let Family { op, format, .. } = family;
    let integer = format.has_integer_codes();
    let machine = device.machine;
    let vector_unit = if integer { Unit::DotI8 } else { Unit::FmaF32 };
    let variant =
        |name: &str, schedule| Variant { name: name.to_owned(), unit: vector_unit, schedule };
    match op {
        Op::Gemv => {
            let [threads, rows, min_blocks] = gemv_block(format);
            let schedule = GemvSchedule {
                machine,
                threads: size(threads),
                rows: size(rows),
                depth: size(8 / rows),
                steps: size(rows),
                min_blocks: size(min_blocks),
                resident_blocks: UNKNOWN,
            };
            vec![variant("teams", GpuSchedule::Gemv(schedule))]
        }
        Op::Gemm => {
            let (engine, unit) =
                gemm_engine(format, device.level).unwrap_or((Engine::Vector, vector_unit));
            let (name, tiles) = match engine {
                Engine::Mma if format.block_scale_bytes() > 0 => ("mma", BLOCK_SCALED_TILES),
                Engine::Mma if format == Format::Tf32 => ("mma", &MMA_TILES[1..]),
                Engine::Mma => ("mma", MMA_TILES),
                Engine::Wmma => ("wmma", WMMA_TILES),
                Engine::Vector if matches!(format, Format::F32 | Format::Tf32) => {
                    ("vector", F32_TILES)
                }
                Engine::Vector => ("vector", FALLBACK_TILES),
            };
            let fitting = tiles.iter().filter_map(|tile| fitted(*tile, format, device));
            let of_tile = |tile: Tile| Variant {
                name: format!("{name}_{}x{}", tile.m, tile.n),
                unit,
                schedule: GpuSchedule::Gemm(GemmSchedule {
                    machine,
                    engine,
                    tile,
                    resident_blocks: UNKNOWN,
                }),
            };
            fitting.map(of_tile).collect()
        }
        // These have files of their own.
        Op::Attention | Op::Conv2d => Vec::new(),
        Op::Spmm => {
            let schedule = SpmmSchedule {
                machine,
                threads: size(128),
                depth: size(4),
                min_blocks: size(8),
                resident_blocks: UNKNOWN,
            };
            vec![variant("gather", GpuSchedule::Spmm(schedule))]
        }
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
            let schedule = ElementwiseSchedule { machine, threads: size(256), depth: size(1) };
            vec![variant("stream", GpuSchedule::Elementwise(schedule))]
        }
        Op::Softmax | Op::Layernorm | Op::Rmsnorm => {
            let spans = [
                ("warp", Span::Warp, 2),
                ("block", Span::Block, 4),
                ("wide_block", Span::WideBlock, 4),
                ("segments", Span::Segments, 4),
            ];
            let of_span = |(name, span, depth)| {
                let schedule = RowsSchedule {
                    machine,
                    span,
                    depth: size(depth),
                    min_blocks: size(1),
                    segment_threads: size(256),
                    resident_threads: UNKNOWN,
                };
                variant(name, GpuSchedule::Rows(schedule))
            };
            spans.map(of_span).into()
        }
    }
}

/// The threads of a GEMV's block, the rows of a team, and the blocks that must fit side by side.
/// Scales and more activations a chunk take registers, and so leave room for fewer threads.
fn gemv_block(format: Format) -> [u32; 3] {
    match format {
        Format::F32 | Format::Tf32 | Format::F16 | Format::Bf16 | Format::Int8 => [256, 4, 4],
        Format::Int4 => [128, 4, 7],
        // Four chunks of x meet one of these, so more rows share them.
        Format::Int2 => [128, 8, 5],
        Format::Nf4 | Format::Mxfp6E3m2 | Format::Mxfp6E2m3 => [128, 8, 4],
        _ => [128, 4, 5],
    }
}

/// The tile with a ring of buffers so small that its blocks fit side by side on a multiprocessor,
/// which has 1 KiB more than a block may take and keeps 1 KiB for each. Orin's is a third smaller
/// than Hopper's.
fn fitted(tile: Tile, format: Format, device: Capabilities) -> Option<Tile> {
    let ring = |slab_chunks, stages| Tile { slab_chunks, stages, ..tile };
    let rings =
        [tile, ring(tile.slab_chunks, size(3)), ring(size(4), size(4)), ring(size(4), size(3))];
    rings.into_iter().find(|tile| {
        (tile.shared_bytes(format) + 1024) * u64::from(tile.min_blocks.get())
            <= device.shared_bytes_per_block + 1024
    })
}

/// The tensor cores that take a format at this compute capability.
fn gemm_engine(format: Format, level: u32) -> Option<(Engine, Unit)> {
    match (format, level) {
        (Format::F16, 80..) => Some((Engine::Mma, Unit::TensorF16)),
        (Format::Bf16, 80..) => Some((Engine::Mma, Unit::TensorBf16)),
        (Format::Tf32, 80..) => Some((Engine::Mma, Unit::TensorTf32)),
        (_, 80..) if format.has_integer_codes() => Some((Engine::Mma, Unit::TensorI8)),
        (Format::F16, 70..) => Some((Engine::Wmma, Unit::TensorF16)),
        (Format::Int8, 72..) => Some((Engine::Wmma, Unit::TensorI8)),
        _ => None,
    }
}
