//! The schedules of OpenCL's GEMMs for a GPU: tiles in local memory, and the naive yardstick.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::machine::count;
use super::{Machine, longest_sum};
use crate::device::schedule::Costs;
use crate::device::{Basis, Term};
use crate::op::{Matmul, Shape, Workload};

/// The threads that GCN runs in step.
pub(crate) const WAVEFRONT: u64 = 64;
/// Whatever its format, an operand is 32 bits wide in local memory.
const VALUE_BYTES: u64 = 4;
const BANKS: u64 = 32;

/// kernels/opencl/gemm_tiled.cl explains each of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LocalTile {
    pub m: NonZeroU32,
    pub n: NonZeroU32,
    pub thread_m: NonZeroU32,
    pub thread_n: NonZeroU32,
    pub slab: NonZeroU32,
}

impl LocalTile {
    pub(crate) fn threads(&self) -> u64 {
        count(self.m) / count(self.thread_m) * (count(self.n) / count(self.thread_n))
    }

    pub(crate) fn local_bytes(&self) -> u64 {
        ((count(self.m) + count(self.n)) * count(self.slab) + 2 * BANKS) * VALUE_BYTES
    }

    pub(crate) fn blocks(&self, shape: Matmul) -> u64 {
        shape.batch * shape.m.div_ceil(count(self.m)) * shape.n.div_ceil(count(self.n))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TiledSchedule {
    pub machine: Machine,
    pub tile: LocalTile,
    pub resident_blocks: NonZeroU32,
}

impl TiledSchedule {
    /// The tiles and waves of the busiest compute unit, and the slabs of each tile.
    fn load(&self, shape: Matmul) -> [f64; 3] {
        let tiles = self.tile.blocks(shape).div_ceil(self.machine.multiprocessors());
        let waves = tiles.div_ceil(count(self.resident_blocks));
        [tiles, waves, shape.k.div_ceil(count(self.tile.slab))].map(|amount| amount as f64)
    }
}

impl Costs for TiledSchedule {
    /// A rough count of cycles that only chooses among tiles. It follows from GCN's layout, and was
    /// never measured: 64 lanes, and local memory that feeds 32 of them.
    fn rank(&self, workload: &Workload) -> Option<f64> {
        const LEAST_SLAB_CYCLES: f64 = 800.0;
        let Shape::Matmul(shape) = workload.shape() else { return None };
        let [tiles, waves, slabs] = self.load(shape);
        let [m, n, thread_m, thread_n, slab] =
            [self.tile.m, self.tile.n, self.tile.thread_m, self.tile.thread_n, self.tile.slab]
                .map(|size| count(size) as f64);
        let reads_a_product = (thread_m + thread_n) / (thread_m * thread_n);
        let slab_cycles = m * n * slab * (1.0 / WAVEFRONT as f64 + reads_a_product / BANKS as f64);
        (shape.k <= longest_sum(workload.format()))
            .then_some(slabs * (tiles * slab_cycles + waves * LEAST_SLAB_CYCLES))
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let [tiles, waves, slabs] = self.load(shape);
        // One compute unit has its share of the roof.
        let sizes = [self.tile.m, self.tile.n, self.tile.slab, self.machine.multiprocessors];
        let slab_flops = 2.0 * sizes.map(|size| count(size) as f64).iter().product::<f64>();
        let mut terms = vec![
            Term::launch(),
            Term::serial("waves", Basis::WAVE, waves),
            Term::streamed("bytes", workload.footprint().get() as f64),
            Term::compute("tiles", Basis::WAVE, tiles),
            Term::compute("tile_slabs", Basis::Flops(slab_flops), tiles * slabs),
            Term::latency("wave_slabs", Basis::WAVE, waves * slabs),
        ];
        terms.extend(quantised_activations(workload, shape));
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Matmul(shape) = workload.shape() else { return false };
        shape.m.min(shape.n).min(shape.k) >= 1024 && self.load(shape)[0] >= 3.0
    }
}

/// One output to a thread. It runs only what no other variant can.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NaiveSchedule {
    pub machine: Machine,
}

impl NaiveSchedule {
    pub(crate) fn blocks(shape: Matmul) -> u64 {
        shape.batch * shape.m * shape.n.div_ceil(WAVEFRONT)
    }
}

impl Costs for NaiveSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Matmul(_)).then_some(f64::MAX)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let blocks = Self::blocks(shape).div_ceil(self.machine.multiprocessors()) as f64;
        let mut terms = vec![
            Term::launch(),
            Term::compute("block_steps", Basis::STEP, blocks * shape.k as f64),
            Term::latency("thread_steps", Basis::MISS, shape.k as f64),
        ];
        terms.extend(quantised_activations(workload, shape));
        terms
    }

    fn is_large(&self, _: &Workload) -> bool {
        false
    }
}

fn quantised_activations(workload: &Workload, shape: Matmul) -> Option<Term> {
    let activations = (shape.batch * shape.m) as f64 * shape.k as f64;
    (workload.format().has_row_scale())
        .then(|| Term::serial("quantised_activations", Basis::DRAM_BYTE, activations))
}
