//! The schedule of `softmax` and the norms: a team of threads holds a row in registers.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::machine::count;
use super::{CHUNK_BYTES, Machine, WARP, row_chunks};
use crate::device::schedule::Costs;
use crate::device::{Basis, Term};
use crate::format::Operand;
use crate::op::Workload;

const LARGEST_TEAM: u64 = 1024;
const LARGEST_NARROW_TEAM: u64 = 256;
/// The block that teams of up to a warp share.
const SHARED_BLOCK_THREADS: u64 = 128;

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
pub(crate) struct RowsSchedule {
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

/// The threads that share a row, as kernels/rows/team.h describes them.
pub(crate) struct Team {
    pub size: u64,
    pub block_threads: u64,
}

impl Team {
    /// The smallest team of at least this many threads, or else the largest.
    pub(crate) fn of(threads: u64) -> Self {
        if threads <= WARP {
            return Self {
                size: threads.next_power_of_two().max(2),
                block_threads: SHARED_BLOCK_THREADS,
            };
        }
        let size = threads.min(LARGEST_TEAM).next_multiple_of(WARP);
        Self { size, block_threads: size }
    }

    pub(crate) fn blocks(&self, teams: u64) -> u64 {
        teams.div_ceil(self.block_threads / self.size)
    }
}

pub(crate) struct RowsGrid {
    pub rows: u64,
    pub cols: u64,
    pub chunks: u64,
    pub segments: u64,
    pub team: Team,
}

impl RowsSchedule {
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

impl Costs for RowsSchedule {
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
