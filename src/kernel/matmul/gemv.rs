//! `gemv` on a GPU: teams of threads, a few rows to each.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::quantise::{longest_sum, quantiser, quantising_turns};
use crate::backend::gpu::dispatch::{Parameter, index};
use crate::backend::gpu::layout::{padded_cols, row_chunks};
use crate::backend::gpu::machine::{Machine, count};
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::format::Format;
use crate::kernel::gpu::call::{GpuCall, Planes};
use crate::kernel::gpu::team::TEAM_SHARED_BYTES;
use crate::kernel::gpu::{GpuKernel, Resident};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Matmul, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuGemv {
    pub machine: Machine,
    pub threads: NonZeroU32,
    /// The rows that a team takes.
    pub rows: NonZeroU32,
    /// The chunks of each row that a thread loads in one step.
    pub depth: NonZeroU32,
    /// A team covers a row in at most this many steps, unless it is the whole block.
    pub steps: NonZeroU32,
    /// The blocks a multiprocessor that the compiler must leave registers for.
    pub min_blocks: NonZeroU32,
    pub resident_blocks: NonZeroU32,
}

pub(crate) struct GemvGrid {
    pub chunks: u64,
    pub team: u64,
    pub blocks: u64,
}

impl GpuGemv {
    pub(crate) fn grid(&self, shape: Matmul, format: Format) -> GemvGrid {
        let chunks = row_chunks(format, shape.k);
        let (threads, rows) = (count(self.threads), count(self.rows));
        // A team has a member for each row, and at least a cache line of chunks if the row does.
        let least = rows.max(chunks.min(16) / 2);
        let team_for = |steps| {
            chunks.div_ceil(count(self.depth) * steps).max(least).next_power_of_two().min(threads)
        };
        let blocks = |team: u64| shape.n.div_ceil(threads / team * rows);
        // Small teams waste less on a ragged last step, but make fewer and longer blocks.
        let plenty = self.machine.multiprocessors().saturating_mul(2 * count(self.min_blocks));
        let mut teams = (0..=self.steps.ilog2()).rev().map(|power| team_for(1 << power));
        let team = teams.find(|team| blocks(*team) >= plenty).unwrap_or(team_for(1));
        GemvGrid { chunks, team, blocks: blocks(team) }
    }
}

impl Costs for GpuGemv {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let Shape::Matmul(shape) = workload.shape() else { return None };
        let a_thread = shape.k / self.grid(shape, workload.format()).team;
        (a_thread <= longest_sum(workload.format())).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Matmul(shape) = workload.shape() else { return Vec::new() };
        let grid = self.grid(shape, workload.format());
        let steps = grid.chunks.div_ceil(grid.team * count(self.depth)) as f64;
        let busiest = grid.blocks.div_ceil(self.machine.multiprocessors()) as f64;
        let chunks = shape.n as f64 * grid.chunks as f64;
        let in_flight = [
            self.resident_blocks,
            self.threads,
            self.rows,
            self.depth,
            self.machine.multiprocessors,
        ];
        let in_flight: f64 = in_flight.iter().map(|size| f64::from(size.get())).product();
        let row_bytes = |cols| workload.format().row_code_bytes(cols) as f64;
        let padded_bytes = row_bytes(padded_cols(workload.format(), shape.k));
        let padding = shape.n as f64 * (padded_bytes - row_bytes(shape.k));
        let mut terms = vec![
            Term::launch(),
            // The first loads all start together, and nothing overlaps the last arithmetic.
            Term::serial("first_wave", Basis::WAVE, (chunks / in_flight).min(1.0)),
            Term::streamed("bytes", workload.footprint().get() as f64 + padding),
            Term::compute("blocks", Basis::MISS, busiest),
            Term::compute("block_steps", Basis::MISS, busiest * steps),
            Term::latency("team_steps", Basis::WAVE, steps),
        ];
        if workload.format().has_row_scale() {
            terms.push(Term::serial("quantising_turns", Basis::WAVE, quantising_turns(shape.k)));
        }
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let Shape::Matmul(shape) = workload.shape() else { return false };
        let grid = self.grid(shape, workload.format());
        let fills = grid.blocks >= self.machine.multiprocessors() * count(self.resident_blocks);
        fills && grid.chunks >= 64 && self.machine.is_large(workload)
    }
}

impl GpuKernel for GpuGemv {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        [gemv_program(family, self)].into_iter().chain(quantiser(family)).collect()
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Matmul(shape) = workload.shape() else { return Err(call.mismatch()) };
        let ([x, x_scales], Family { format, act, .. }) =
            (call.activations(shape, self.machine)?, call.family);
        let grid = self.grid(shape, format);
        index(grid.chunks.saturating_mul(self.rows.get().into()))?;
        let (w, Planes { scales, tails }, team) =
            (call.inputs[1], call.planes[1], grid.team.ilog2().into());
        let (pointers, numbers): (&[Parameter], &[u64]) = match is_decoded(format) {
            true => (
                &[x, x_scales, w, scales, tails, call.weight_scales, call.output],
                &[shape.n, grid.chunks, row_chunks(act, shape.k), team],
            ),
            false => {
                (&[x, x_scales, w, call.weight_scales, call.output], &[shape.n, grid.chunks, team])
            }
        };
        let geometry = [grid.blocks, self.threads.get().into(), TEAM_SHARED_BYTES];
        call.dispatch.launch(gemv_program(call.family, self), geometry, pointers, numbers)
    }

    fn set_occupancy(&mut self, _: Family, resident: Resident) -> Result<()> {
        self.resident_blocks = resident(self.threads.get().into(), TEAM_SHARED_BYTES)?;
        Ok(())
    }
}

/// Whether its GEMV is kernels/matmul/gemv_blocks.cu.
pub(super) fn is_decoded(format: Format) -> bool {
    !format.has_row_scale() && format != format.default_act()
}

fn gemv_program(family: Family, schedule: &GpuGemv) -> GpuProgram {
    let body = if is_decoded(family.format) { "matmul/gemv_blocks.cu" } else { "matmul/gemv.cu" };
    GpuProgram::for_family("gemv", body, family)
        .define("THREADS", schedule.threads)
        .define("ROWS", schedule.rows)
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}
