//! The schedule of `gemm`: tiles of the output, in waves over the multiprocessors.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::quantise::longest_sum;
use crate::backend::gpu::layout::{CHUNK_BYTES, Plane, chunk_elements, row_chunks};
use crate::backend::gpu::machine::{Machine, WARP, count};
use crate::device::evicted_share;
use crate::format::Format;
use crate::kernel::gpu::call::F32_BYTES;
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Matmul, Shape, Workload};

const MOST_BAND_TILES: u64 = 8;
const MOST_SPLITS: u64 = 32;
/// A widened tile of up to so many rows is bound by bandwidth, and takes only an x that it holds whole.
const FEW_ROWS: u64 = 32;
/// Two of its K tiles. A shorter row leaves much of its ring of buffers empty.
const LEAST_STREAMED_K: u64 = 512;

/// What multiplies a tile.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Engine {
    /// The ordinary cores.
    Vector,
    /// The tensor cores of Volta and Turing.
    Wmma,
    /// The tensor cores from Ampere on.
    Mma,
    /// The same in f16 for integer weights, in kernels/matmul/gemm_widened.cu. x is not quantised.
    Widened,
}

/// kernels/matmul/gemm.cu explains each of these.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BlockTile {
    pub m: NonZeroU32,
    pub n: NonZeroU32,
    pub warp_m: NonZeroU32,
    pub warp_n: NonZeroU32,
    pub k_tile_chunks: NonZeroU32,
    pub stages: NonZeroU32,
    pub min_blocks: NonZeroU32,
}

fn has_block_scales(format: Format) -> bool {
    format.block_scale_bytes() > 0
}

impl BlockTile {
    pub(crate) fn threads(&self) -> u64 {
        count(self.m) / count(self.warp_m) * (count(self.n) / count(self.warp_n)) * WARP
    }

    /// The chunks of a row of weights in one K tile.
    fn weight_chunks(&self, format: Format) -> u64 {
        // x is in bytes wherever the weights are narrower.
        count(self.k_tile_chunks).div_ceil(chunk_elements(format).div_ceil(CHUNK_BYTES))
    }

    /// Threads copy a K tile's weights in equal shares of whole chunks, and 2-bit codes make few.
    pub(crate) fn has_weights_for_every_thread(&self, format: Format) -> bool {
        (count(self.n) * self.weight_chunks(format)).is_multiple_of(self.threads())
    }

    pub(crate) fn shared_bytes(&self, format: Format) -> u64 {
        let x_bytes = count(self.k_tile_chunks) * CHUNK_BYTES;
        let scale_bytes = if has_block_scales(format) { CHUNK_BYTES } else { 0 };
        let w_bytes = match format.quant() {
            // Decoded to a byte for each level, and an f32 for each step and offset.
            Some(quant) => {
                let sub_blocks = x_bytes / quant.sub_block_elements as u64;
                x_bytes + sub_blocks * F32_BYTES * (1 + u64::from(quant.has_offsets()))
            }
            None => self.weight_chunks(format) * CHUNK_BYTES + scale_bytes,
        };
        (count(self.m) * (x_bytes + scale_bytes) + count(self.n) * w_bytes) * count(self.stages)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuGemm {
    pub machine: Machine,
    pub engine: Engine,
    pub tile: BlockTile,
    pub resident_blocks: NonZeroU32,
}

pub(crate) struct GemmGrid {
    /// Of a row of weights.
    pub chunks: u64,
    /// The shares into which K is cut.
    pub splits: u64,
    /// In one share.
    pub k_tiles: u64,
    /// One for each share of each tile.
    pub tasks: u64,
    /// The tasks that run at the same time.
    pub concurrent: u64,
    pub blocks: u64,
    /// The tile rows that run side by side, and share their weights through L2.
    pub band: u64,
}

/// The work of a grid. The counts are those of the multiprocessor that has the most.
struct Load {
    tasks: f64,
    waves: f64,
    k_tiles: f64,
    /// Zero where K is not split.
    splits: f64,
    partial_bytes: f64,
    bytes: f64,
}

impl GpuGemm {
    /// That of its variant.
    pub(crate) fn name(&self) -> String {
        let engine = match self.engine {
            Engine::Vector => "vector",
            Engine::Wmma => "wmma",
            Engine::Mma => "mma",
            Engine::Widened => "widened",
        };
        format!("{engine}_{}x{}", self.tile.m, self.tile.n)
    }

    pub(crate) fn is_for_few_rows(&self) -> bool {
        self.engine == Engine::Widened && count(self.tile.m) <= FEW_ROWS
    }

    /// The chunks of a row of weights in one K tile.
    fn weight_chunks(&self, format: Format) -> u64 {
        match self.engine {
            Engine::Widened => {
                let elements = count(self.tile.k_tile_chunks) * chunk_elements(Format::F16);
                elements.div_ceil(chunk_elements(format))
            }
            _ => self.tile.weight_chunks(format),
        }
    }

    pub(crate) fn shared_bytes(&self, format: Format) -> u64 {
        if self.engine != Engine::Widened {
            return self.tile.shared_bytes(format);
        }
        // Rows of x are padded by half of the format's `F16_RUN`, and those of W by one chunk.
        let padding = if matches!(format, Format::Q8_0 | Format::Q4_0) { 2 } else { 4 };
        let chunks = count(self.tile.m) * (count(self.tile.k_tile_chunks) + padding)
            + count(self.tile.n) * (self.weight_chunks(format) + 1);
        chunks * CHUNK_BYTES * count(self.tile.stages)
    }

    /// With K split so that the multiprocessors have even loads, where that is worth its cost.
    pub(crate) fn grid(&self, shape: Matmul, family: Family) -> GemmGrid {
        let cycles = |splits: &u64| {
            self.nominal_cycles(shape, family, &self.split(shape, family.format, *splits))
        };
        let best = (1..=MOST_SPLITS).min_by(|a, b| cycles(a).total_cmp(&cycles(b)));
        self.split(shape, family.format, best.unwrap_or(1))
    }

    fn split(&self, shape: Matmul, format: Format, wanted: u64) -> GemmGrid {
        let chunks = row_chunks(format, shape.k);
        let all_k_tiles = chunks.div_ceil(self.weight_chunks(format));
        let tiles = shape.batch
            * shape.m.div_ceil(count(self.tile.m))
            * shape.n.div_ceil(count(self.tile.n));
        let k_tiles = all_k_tiles.div_ceil(wanted.max(shape.k.div_ceil(longest_sum(format))));
        let splits = all_k_tiles.div_ceil(k_tiles);
        let tasks = tiles.saturating_mul(splits);
        let concurrent = tasks.min(self.machine.multiprocessors() * count(self.resident_blocks));
        // A block alone on its multiprocessor stays, to load its next tile while it stores the
        // last. Where several share one, which of them do is unknown, and fixed shares of the
        // tasks have made one multiprocessor a quarter late; there the hardware deals them out.
        let stays = count(self.resident_blocks) == 1 && self.engine != Engine::Widened;
        let blocks = if stays { concurrent } else { tasks };
        // A wave reads least when its tiles cover a square.
        let band = (concurrent.saturating_mul(count(self.tile.n)) / count(self.tile.m)).isqrt();
        GemmGrid {
            chunks,
            splits,
            k_tiles,
            tasks,
            concurrent,
            blocks,
            band: band.clamp(1, MOST_BAND_TILES),
        }
    }

    fn load(&self, shape: Matmul, family: Family, grid: &GemmGrid) -> Load {
        let tasks = grid.tasks.div_ceil(self.machine.multiprocessors());
        let splits = if grid.splits > 1 { grid.splits as f64 } else { 0.0 };
        let rows = (shape.batch * shape.m) as f64;
        let chunks = self.chunks_read(shape, family.format, grid)
            + rows * row_chunks(family.act, shape.n) as f64;
        Load {
            tasks: tasks as f64,
            waves: tasks.div_ceil(count(self.resident_blocks)) as f64,
            k_tiles: grid.k_tiles as f64,
            splits,
            partial_bytes: splits * rows * shape.n as f64 * 4.0,
            bytes: chunks * CHUNK_BYTES as f64,
        }
    }

    /// What comes from DRAM. Tiles that run together share their operands, but a band reads the
    /// weights again, and a wave reads the band's rows of x again, unless L2 has kept them.
    fn chunks_read(&self, shape: Matmul, format: Format, grid: &GemmGrid) -> f64 {
        let reads = |passes: f64, chunks_between: f64| {
            let between = chunks_between * CHUNK_BYTES as f64 / grid.splits as f64;
            1.0 + (passes - 1.0).max(0.0) * evicted_share(between, self.machine.l2_bytes)
        };
        let x_per_w = count(self.tile.k_tile_chunks) as f64 / self.weight_chunks(format) as f64;
        // A K-quant has up to half of its bytes in the planes beside its codes.
        let planes = match format.quant().is_some() || self.engine == Engine::Widened {
            true => format.block_bytes() as f64 / Plane::Codes.of_block(format).len() as f64,
            false => 1.0,
        };
        let x = shape.m as f64 * x_per_w * grid.chunks as f64;
        let w = shape.n as f64 * planes * grid.chunks as f64;
        let tile_rows = shape.m.div_ceil(count(self.tile.m)) as f64;
        let bands = (tile_rows / grid.band as f64).ceil();
        let waves =
            grid.tasks as f64 / grid.concurrent as f64 / grid.splits as f64 / shape.batch as f64;
        let waves_a_band = (waves / bands).max(1.0);
        let x_reads = reads(waves_a_band, x / bands + w / waves_a_band);
        shape.batch as f64 * (x * x_reads + w * reads(bands.min(waves), x / bands + w))
    }

    /// A rough time that only chooses among tiles and splits; it is no part of any prediction.
    /// The figures are an H200's, in cycles of one multiprocessor, which is how they carry over
    /// to other GPUs: those differ in number and clock far more than in balance.
    fn nominal_cycles(&self, shape: Matmul, family: Family, grid: &GemmGrid) -> f64 {
        const BYTES_PER_CYCLE: f64 = 16.0;
        const PARTIAL_BYTES_PER_CYCLE: f64 = 7.0;
        const CYCLES_TO_COPY_A_CHUNK: f64 = 0.16;
        const CYCLES_TO_STORE_AN_OUTPUT: f64 = 0.09;
        /// The wait for memory that the ring of buffers leaves exposed.
        const LEAST_K_TILE_CYCLES: f64 = 600.0;
        const WAVE_CYCLES: f64 = 2000.0;
        const FINISH_CYCLES: f64 = 3500.0;
        const FINISH_CYCLES_PER_SPLIT: f64 = 170.0;
        let cycles_per_output_and_chunk = match self.engine {
            // Scaling each block's accumulators takes as long again. This figure is counted, not measured.
            Engine::Mma if has_block_scales(family.format) => 0.0114,
            Engine::Mma => 0.0057,
            // A chunk of x has half as many elements, and a device has this engine only where it is the faster.
            Engine::Widened => 0.005,
            Engine::Wmma => 0.015,
            Engine::Vector => 0.0435,
        };
        let load = self.load(shape, family, grid);
        let multiprocessors = self.machine.multiprocessors() as f64;
        let (m, n) = (count(self.tile.m) as f64, count(self.tile.n) as f64);
        let w_per_x =
            self.weight_chunks(family.format) as f64 / count(self.tile.k_tile_chunks) as f64;
        let copies = m + if self.engine == Engine::Widened { n * w_per_x } else { n };
        let chunk = cycles_per_output_and_chunk * m * n + CYCLES_TO_COPY_A_CHUNK * copies;
        let k_tile = chunk * count(self.tile.k_tile_chunks) as f64;
        let overlapping = [
            load.bytes / BYTES_PER_CYCLE / multiprocessors,
            load.tasks * (load.k_tiles * k_tile + CYCLES_TO_STORE_AN_OUTPUT * m * n),
            load.waves * load.k_tiles * LEAST_K_TILE_CYCLES,
        ];
        overlapping.iter().map(|cycles| cycles.powi(3)).sum::<f64>().cbrt()
            + load.waves * WAVE_CYCLES
            + load.splits.min(1.0) * FINISH_CYCLES
            + load.splits * FINISH_CYCLES_PER_SPLIT
            + load.partial_bytes / PARTIAL_BYTES_PER_CYCLE / multiprocessors
    }
}

impl Costs for GpuGemm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let Shape::Matmul(shape) = workload.shape() else { return None };
        let (family, rows) = (workload.family(), count(self.tile.m));
        match self.is_for_few_rows() {
            true if shape.m > rows => None,
            // It is there only if it was timed to be the fastest on such a shape, so no estimate counts.
            true if shape.k >= LEAST_STREAMED_K => Some(rows as f64),
            _ => Some(self.nominal_cycles(shape, family, &self.grid(shape, family))),
        }
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let load = self.load(shape, workload.family(), &self.grid(shape, workload.family()));
        let format = workload.format();
        let k_tile = self.weight_chunks(format) * chunk_elements(format);
        // One multiprocessor has its share of the roof.
        let sizes =
            [self.tile.m, self.tile.n, self.machine.multiprocessors].map(|size| count(size) as f64);
        let k_tile_flops = 2.0 * k_tile as f64 * sizes.iter().product::<f64>();
        let mut terms = vec![
            Term::launch(),
            Term::serial("waves", Basis::WAVE, load.waves),
            Term::serial("finishing_launches", Basis::Launch, load.splits.min(1.0)),
            Term::serial("splits", Basis::MISS, load.splits),
            Term::serial("partial_bytes", Basis::L2_BYTE, load.partial_bytes),
            Term::streamed("bytes", load.bytes),
            Term::compute("tiles", Basis::WAVE, load.tasks),
            Term::compute("block_k_tiles", Basis::Flops(k_tile_flops), load.tasks * load.k_tiles),
            Term::latency("wave_k_tiles", Basis::MISS, load.waves * load.k_tiles),
        ];
        if format.has_integer_codes() && self.engine != Engine::Widened {
            let activations = (shape.batch * shape.m) as f64 * shape.k as f64;
            terms.push(Term::serial("quantised_activations", Basis::DRAM_BYTE, activations));
        }
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Matmul(shape) = workload.shape() else { return false };
        if self.is_for_few_rows() {
            return shape.n.min(shape.k) >= 1024 && self.machine.is_large(workload);
        }
        let tasks = self.grid(shape, workload.family()).tasks;
        shape.m.min(shape.n).min(shape.k) >= 1024 && tasks >= 3 * self.machine.multiprocessors()
    }
}
