//! `softmax` and the norms on a GPU: a team of threads holds a row in registers.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::pass::Pass;
use crate::backend::gpu::dispatch::{Content, Parameter, index};
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::backend::gpu::machine::{Machine, WARP, count, size};
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::format::Operand;
use crate::kernel::gpu::call::GpuCall;
use crate::kernel::gpu::team::{LARGEST_TEAM, SUMMARY_BYTES, TEAM_SHARED_BYTES, Team};
use crate::kernel::gpu::{GpuKernel, Resident};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Workload};

const LARGEST_NARROW_TEAM: u64 = 256;

/// How much of the device one row takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Span {
    /// A warp or part of one.
    Warp,
    /// A block so small that several share a multiprocessor.
    Block,
    /// A block that may have a multiprocessor to itself.
    WideBlock,
    /// Several blocks, which meet through memory and so read the row twice.
    Segments,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuRows {
    pub machine: Machine,
    pub span: Span,
    /// The chunks that a thread holds.
    pub depth: NonZeroU32,
    pub min_blocks: NonZeroU32,
    /// The largest team of a segment.
    pub segment_threads: NonZeroU32,
    /// The threads that a multiprocessor has registers for.
    pub resident_threads: NonZeroU32,
}

pub(crate) struct RowsGrid {
    pub rows: u64,
    pub cols: u64,
    pub chunks: u64,
    pub segments: u64,
    pub team: Team,
}

impl GpuRows {
    pub(crate) fn grid(&self, workload: &Workload) -> RowsGrid {
        let Operand { rows, cols, format, .. } = workload.output();
        let chunks = row_chunks(format, cols);
        let threads = chunks.div_ceil(count(self.depth));
        let segments = match self.span {
            Span::Segments => threads.div_ceil(count(self.segment_threads)),
            Span::Warp | Span::Block | Span::WideBlock => 1,
        };
        RowsGrid { rows, cols, chunks, segments, team: Team::of(threads.div_ceil(segments)) }
    }
}

impl Costs for GpuRows {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let threads = self.grid(workload).chunks.div_ceil(count(self.depth));
        let one_pass = workload.cost().bytes() == workload.footprint();
        let largest_team = match self.span {
            Span::Warp => WARP,
            Span::Block => LARGEST_NARROW_TEAM,
            Span::WideBlock => LARGEST_TEAM,
            Span::Segments => return Some(f64::MAX),
        };
        (one_pass && threads <= largest_team).then_some(largest_team as f64)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let grid = self.grid(workload);
        let passes = if self.span == Span::Segments { 3.0 } else { 2.0 };
        let bytes = passes * grid.rows as f64 * grid.chunks as f64 * CHUNK_BYTES as f64;
        let blocks = grid.team.blocks(grid.rows * grid.segments);
        let busiest = blocks.div_ceil(self.machine.multiprocessors());
        let resident = (count(self.resident_threads) / grid.team.block_threads).max(1);
        let warps = (grid.team.block_threads / WARP) as f64;
        let waves = busiest.div_ceil(resident) as f64;
        let mut terms = vec![
            Term::launch(),
            Term::serial("first_wave_warps", Basis::LOOP, busiest.min(resident) as f64 * warps),
            Term::streamed("bytes", bytes),
            Term::compute("warps", Basis::LOOP, busiest as f64 * warps),
        ];
        // Even one block more than fit waits for another's whole round trip to memory.
        if self.span != Span::Segments {
            terms.push(Term::serial("second_wave", Basis::WAVE, (waves - 1.0).min(1.0)));
        }
        if matches!(self.span, Span::Block | Span::WideBlock) {
            // A team is as slow as its slowest warp, and has more of a gain and shift to fetch.
            terms.push(Term::serial("team_warps", Basis::LOOP, warps));
        }
        if self.span == Span::WideBlock {
            // With no second block beside it, a block's loads wait for its arithmetic.
            terms.push(Term::serial(
                "lone_blocks",
                Basis::WAVE,
                if resident == 1 { waves } else { 0.0 },
            ));
        }
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        self.grid(workload).chunks >= 32 && self.machine.is_large(workload)
    }
}

impl GpuKernel for GpuRows {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        let passes: &[Pass] = match self.span {
            Span::Segments => &[Pass::Finish, Pass::Summarise, Pass::Merge],
            Span::Warp | Span::Block | Span::WideBlock => &[Pass::Whole],
        };
        passes.iter().map(|pass| rows_program(family, self, *pass)).collect()
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let grid = self.grid(workload);
        let pieces = u64::from(index(grid.rows * grid.segments)?);
        let summaries = match self.span {
            Span::Segments => call.dispatch.region(Content::Scratch, pieces * SUMMARY_BYTES),
            Span::Warp | Span::Block | Span::WideBlock => Parameter::Null,
        };
        let family = call.family;
        let program = |pass| rows_program(family, self, pass);
        let geometry = [grid.team.blocks(pieces), grid.team.block_threads, TEAM_SHARED_BYTES];
        let pointers = [call.inputs[0], call.inputs[1], call.inputs[2], call.output, summaries];
        let numbers = [grid.rows, grid.cols, grid.chunks, grid.segments, grid.team.size];
        if self.span != Span::Segments {
            return call.dispatch.launch(program(Pass::Whole), geometry, &pointers, &numbers);
        }
        call.dispatch.launch(program(Pass::Summarise), geometry, &pointers, &numbers)?;
        let team = Team::of(grid.segments.min(self.machine.largest_block()));
        call.dispatch.launch(
            program(Pass::Merge),
            [team.blocks(grid.rows), team.block_threads, TEAM_SHARED_BYTES],
            &[summaries],
            &[grid.rows, grid.segments, team.size],
        )?;
        call.dispatch.launch(program(Pass::Finish), geometry, &pointers, &numbers)
    }

    fn set_occupancy(&mut self, _: Family, resident: Resident) -> Result<()> {
        self.resident_threads = resident(128, TEAM_SHARED_BYTES)?.saturating_mul(size(128));
        Ok(())
    }
}

fn rows_program(family: Family, schedule: &GpuRows, pass: Pass) -> GpuProgram {
    pass.program(family.op, |stem| GpuProgram::for_family(stem, "rows/rows.cu", family))
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}
