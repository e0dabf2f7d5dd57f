//! `spmm` on a GPU: a team of threads for each row of A and panel of columns.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::backend::gpu::dispatch::index;
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::backend::gpu::machine::{Machine, WARP, count};
use crate::backend::gpu::program::GpuProgram;
use crate::backend::gpu::sparse::SparseIndices;
use crate::device::Level;
use crate::error::Result;
use crate::format::Format;
use crate::kernel::gpu::call::GpuCall;
use crate::kernel::gpu::{GpuKernel, Resident};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Shape, Spmm, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuSpmm {
    pub machine: Machine,
    pub threads: NonZeroU32,
    /// The non-zeros that a team takes in one step.
    pub depth: NonZeroU32,
    /// The blocks a multiprocessor that the compiler must leave registers for.
    pub min_blocks: NonZeroU32,
    pub resident_blocks: NonZeroU32,
}

pub(crate) struct SpmmGrid {
    pub chunks: u64,
    pub team: u64,
    pub panels: u64,
    pub panel_blocks: u64,
}

impl GpuSpmm {
    pub(crate) fn grid(&self, shape: Spmm, format: Format) -> SpmmGrid {
        let (chunks, threads) = (row_chunks(format, shape.n), count(self.threads));
        let team = chunks.min(WARP).next_power_of_two().min(threads);
        let panel_blocks = shape.m.div_ceil(threads / team);
        SpmmGrid { chunks, team, panels: chunks.div_ceil(team), panel_blocks }
    }

    /// The share of these bytes that L2 has lost when they are wanted again. Half of it holds
    /// other data, or a second copy.
    fn lost_share(&self, bytes: f64) -> f64 {
        (1.0 - self.machine.l2_bytes.get() as f64 / 2.0 / bytes.max(1.0)).max(0.0)
    }

    /// The steps of the longest of `rows` rows, whose lengths scatter as chance has them.
    fn steps(&self, shape: Spmm, rows: f64) -> f64 {
        let mean = shape.nonzeros() as f64 / shape.m as f64;
        let longest = mean + (1.3 * rows.max(1.0).ln() * mean * shape.sparsity.get()).sqrt();
        let depth = f64::from(self.depth.get());
        (longest + (depth - 1.0) / 2.0 * longest.min(1.0)) / depth
    }

    /// What the threads load of B in all.
    fn gathered_bytes(&self, shape: Spmm, format: Format) -> f64 {
        shape.nonzeros() as f64 * row_chunks(format, shape.n) as f64 * CHUNK_BYTES as f64
    }
}

impl Costs for GpuSpmm {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Spmm(_)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Spmm(shape) = workload.shape() else { return Vec::new() };
        let (format, grid) = (workload.format(), self.grid(shape, workload.format()));
        let (panels, row_bytes) = (grid.panels as f64, grid.chunks as f64 * CHUNK_BYTES as f64);
        let (gathered, b_bytes) =
            (self.gathered_bytes(shape, format), shape.used_rows() * row_bytes);
        let a_bytes =
            shape.nonzeros() as f64 * (4 + format.row_code_bytes(1)) as f64 + 4.0 * shape.m as f64;
        let bytes = a_bytes * (1.0 + (panels - 1.0) * self.lost_share(a_bytes))
            + b_bytes
            + (gathered - b_bytes).max(0.0) * self.lost_share(b_bytes / panels)
            + shape.m as f64 * row_bytes;

        let blocks = panels * grid.panel_blocks as f64;
        let multiprocessors = self.machine.multiprocessors() as f64;
        let busiest = (blocks / multiprocessors).ceil();
        let waves = (busiest / f64::from(self.resident_blocks.get())).max(1.0);
        let steps_of = |threads: u64| self.steps(shape, (threads / grid.team).min(shape.m) as f64);
        vec![
            Term::launch(),
            Term::streamed("bytes", bytes),
            Term::compute(
                "gathered_bytes",
                Basis::Bytes(Level::L2, multiprocessors),
                gathered / blocks * busiest,
            ),
            Term::compute("block_steps", Basis::LOOP, busiest * steps_of(WARP)),
            Term::compute("blocks", Basis::MISS, busiest),
            // A block waits for its offsets, and then twice a step until its longest row ends.
            Term::latency("waves", Basis::WAVE, waves),
            Term::latency("wave_steps", Basis::WAVE, waves * steps_of(count(self.threads))),
        ]
    }

    /// The bound counts each row of B once, so it is within reach only while few are read again.
    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Spmm(shape) = workload.shape() else { return false };
        let (format, footprint) = (workload.format(), workload.footprint().get() as f64);
        row_chunks(format, shape.n) >= WARP
            && shape.m >= 8 * shape.k
            && self.gathered_bytes(shape, format) <= 2.5 * footprint
            && self.machine.is_large(workload)
    }
}

impl GpuKernel for GpuSpmm {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        vec![spmm_program(family, self)]
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Spmm(shape) = workload.shape() else { return Err(call.mismatch()) };
        let grid = self.grid(shape, call.family.format);
        index(shape.m.saturating_add(shape.nonzeros()))?;
        let offsets = call.dispatch.indices(CsrIndices(shape));
        call.dispatch.launch(
            spmm_program(call.family, self),
            [grid.panels.saturating_mul(grid.panel_blocks), self.threads.get().into(), 0],
            &[call.inputs[0], call.inputs[1], offsets, call.output],
            &[shape.m, grid.chunks, grid.team.ilog2().into(), grid.panel_blocks],
        )
    }

    fn set_occupancy(&mut self, _: Family, resident: Resident) -> Result<()> {
        self.resident_blocks = resident(self.threads.get().into(), 0)?;
        Ok(())
    }
}

fn spmm_program(family: Family, schedule: &GpuSpmm) -> GpuProgram {
    GpuProgram::for_family("spmm", "spmm/spmm.cu", family)
        .define("THREADS", schedule.threads)
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}

/// The offsets, and then the columns.
#[derive(Debug, Hash)]
struct CsrIndices(Spmm);

impl SparseIndices for CsrIndices {
    fn bytes(&self) -> u64 {
        size_of::<u32>() as u64 * (self.0.m + 1 + self.0.nonzeros())
    }

    fn words(&self) -> Vec<u32> {
        let csr = self.0.csr();
        [csr.offsets, csr.columns].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Bytes;
    use approx::assert_relative_eq;

    fn amount(l2_mib: u64, name: &str) -> f64 {
        let [multiprocessors, threads, depth, min_blocks, resident_blocks] =
            [4, 128, 4, 8, 8].map(|size| NonZeroU32::new(size).unwrap());
        let machine = Machine::new(multiprocessors, Bytes::new(l2_mib << 20));
        let schedule = GpuSpmm { machine, threads, depth, min_blocks, resident_blocks };
        let terms = schedule.terms(&"spmm:m=64,n=128,k=4096,sparsity=0.5".parse().unwrap());
        terms.iter().find(|term| term.name == name).unwrap().amount / f64::from(1 << 20)
    }

    /// A has 1 MiB, and its 131,072 non-zeros gather 64 MiB from one panel of 2 MiB.
    #[test]
    fn a_panel_that_l2_cannot_keep_is_read_again() {
        assert_eq!(amount(4, "gathered_bytes"), 64.0 / 4.0);
        assert_relative_eq!(amount(4, "bytes"), 3.03, epsilon = 0.01);
        assert_relative_eq!(amount(2, "bytes"), 3.03 + 62.0 / 2.0, epsilon = 0.01);
    }
}
