//! Which variants of `gemm` a CUDA device gets. Tile sizes are data.

use super::gemm::{BlockTile, Engine, GpuGemm};
use super::vector_unit;
use crate::backend::gpu::driver::Capabilities;
use crate::backend::gpu::machine::{count, size};
use crate::device::Unit;
use crate::format::Format;
use crate::kernel::gpu::{GpuVariant, UNKNOWN};
use crate::op::Family;

pub(crate) const fn tile(
    block: [u32; 2],
    warp: [u32; 2],
    k_tile_chunks: u32,
    stages: u32,
    min_blocks: u32,
) -> BlockTile {
    BlockTile {
        m: size(block[0]),
        n: size(block[1]),
        warp_m: size(warp[0]),
        warp_n: size(warp[1]),
        k_tile_chunks: size(k_tile_chunks),
        stages: size(stages),
        min_blocks: size(min_blocks),
    }
}

const MMA_TILES: &[BlockTile] = &[
    tile([128, 256], [64, 64], 8, 3, 1),
    tile([128, 128], [64, 64], 8, 3, 2),
    tile([64, 128], [64, 32], 8, 4, 2),
    tile([32, 128], [32, 32], 8, 4, 2),
];

/// Scales take registers from the accumulators, and their arithmetic hides what a larger tile would save.
const BLOCK_SCALED_TILES: &[BlockTile] =
    &[tile([128, 128], [64, 32], 8, 3, 1), tile([32, 128], [32, 32], 8, 4, 2)];

/// Decoded weights take more room, so K tiles are short. A warp of 64 rows would spill registers.
const DECODED_TILES: &[BlockTile] =
    &[tile([64, 128], [32, 32], 4, 3, 1), tile([32, 128], [32, 32], 4, 3, 2)];

const F32_TILES: &[BlockTile] = &[
    tile([128, 128], [64, 32], 4, 3, 1),
    tile([64, 64], [32, 32], 4, 3, 3),
    tile([32, 128], [32, 32], 4, 4, 3),
    tile([8, 128], [8, 32], 8, 4, 2),
];

const FALLBACK_TILES: &[BlockTile] =
    &[tile([64, 64], [32, 32], 4, 2, 1), tile([16, 128], [16, 32], 4, 2, 1)];

const WMMA_TILES: &[BlockTile] =
    &[tile([128, 128], [64, 32], 4, 2, 1), tile([16, 128], [16, 32], 4, 2, 1)];

/// A warp of 128 rows decodes each weight for sixteen products.
const WIDENED_TILE: BlockTile = tile([128, 256], [128, 32], 16, 2, 1);

/// A K tile is one 128-byte line of each row of 4-bit weights.
const FEW_ROW_TILES: &[BlockTile] =
    &[tile([16, 128], [16, 32], 32, 3, 2), tile([32, 128], [32, 32], 32, 2, 2)];

pub(super) fn gemm_variants(family: Family, device: Capabilities) -> Vec<GpuVariant> {
    let format = family.format;
    let (engine, unit) =
        gemm_engine(format, device.level).unwrap_or((Engine::Vector, vector_unit(format)));
    let tiles = match engine {
        Engine::Mma if format.quant().is_some() => DECODED_TILES,
        Engine::Mma if format.block_scale_bytes() > 0 => BLOCK_SCALED_TILES,
        Engine::Mma if format == Format::Tf32 => &MMA_TILES[1..],
        Engine::Mma => MMA_TILES,
        Engine::Wmma => WMMA_TILES,
        _ if matches!(format, Format::F32 | Format::Tf32) => F32_TILES,
        _ => FALLBACK_TILES,
    };
    let fitting = tiles.iter().filter_map(|tile| shrunk_to_fit(*tile, format, device));
    let fitting = fitting.filter(|tile| tile.has_weights_for_every_thread(format));
    let mut all = Vec::from_iter(fitting.map(|tile| variant(schedule(engine, tile, device), unit)));
    if engine == Engine::Mma && family.act == Format::F16 {
        all.extend(widened_variants(format, device));
    }
    all
}

/// A device keeps each of these only if it wins its trial in [`super::search`].
fn widened_variants(format: Format, device: Capabilities) -> Vec<GpuVariant> {
    let tiles = match format {
        Format::Q8_0 => vec![WIDENED_TILE],
        Format::Q4_0 | Format::Q4K => [&[WIDENED_TILE], FEW_ROW_TILES].concat(),
        // It has no block's sums to scale, so on many rows the int8 tensor cores are twice as fast.
        Format::Int4 => FEW_ROW_TILES.to_vec(),
        _ => Vec::new(),
    };
    // Their K tiles are fixed, so with less shared memory a multiprocessor has one block, or none.
    let fitting = tiles.into_iter().filter_map(|tile| {
        [tile, BlockTile { min_blocks: size(1), ..tile }]
            .map(|tile| schedule(Engine::Widened, tile, device))
            .into_iter()
            .find(|own| fits(own.shared_bytes(format), own.tile, device))
    });
    fitting.map(|schedule| variant(schedule, Unit::TensorF16)).collect()
}

fn schedule(engine: Engine, tile: BlockTile, device: Capabilities) -> GpuGemm {
    GpuGemm { machine: device.machine, engine, tile, resident_blocks: UNKNOWN }
}

fn variant(schedule: GpuGemm, unit: Unit) -> GpuVariant {
    GpuVariant::new(schedule.name(), schedule).on(unit)
}

/// Whether the tile's blocks fit side by side on a multiprocessor, which has 1 KiB more than a block
/// may take and keeps 1 KiB for each. Orin's is a third smaller than Hopper's.
fn fits(shared_bytes: u64, tile: BlockTile, device: Capabilities) -> bool {
    (shared_bytes + 1024) * count(tile.min_blocks) <= device.shared_bytes_per_block + 1024
}

/// The tile with a ring of buffers so small that it fits.
pub(crate) fn shrunk_to_fit(
    tile: BlockTile,
    format: Format,
    device: Capabilities,
) -> Option<BlockTile> {
    let ring = |k_tile_chunks, stages| BlockTile { k_tile_chunks, stages, ..tile };
    let rings =
        [tile, ring(tile.k_tile_chunks, size(3)), ring(size(4), size(4)), ring(size(4), size(3))];
    rings.into_iter().find(|tile| fits(tile.shared_bytes(format), *tile, device))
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
