//! The unfused loop: all scores are stored in f32, then all become weights, then all meet V.

use std::ops::Range;

use super::fused::overlap;
use super::online::State;
use super::tile::Earlier;
use super::{BLOCK_TILES, Heads, Rows};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::Operands;
use crate::kernel::cpu::element::Element;

pub(super) const PHASES: usize = 3;

/// A tile's rows, the first of their records, and the keys that those have scores for.
struct Stored {
    rows: Rows,
    records: *mut u8,
    keys: Range<usize>,
}

/// Each row has a *record*: its state, then its scores. The unsafe functions have the contract of
/// `CpuProgram::run`, for a part that is the thread's.
impl<I: Isa, E: Element> Heads<I, E> {
    /// An odd number of lines, so that a tile's rows fall into different sets of the cache.
    #[inline(always)]
    fn record_bytes(&self) -> usize {
        let kv_len = self.shape.kv_len as usize;
        let reach = self.shape.window.map_or(kv_len, |window| window.min(kv_len as u64) as usize);
        let widest = kv_len.min(2 * reach + I::FLOAT_TILE_ROWS) + 2 * Self::GRAIN;
        ((self.state_bytes() + 4 * widest).div_ceil(LINE_BYTES) | 1) * LINE_BYTES
    }

    /// The records that a tile has room for, and those of one part of a KV head.
    #[inline(always)]
    fn record_counts(&self) -> (usize, usize) {
        let of_tile = self.rows.div_ceil(self.tiles);
        (of_tile, of_tile * self.tiles.div_ceil(self.grid.rows))
    }

    /// Those of a thread's scratch, and of the records.
    pub(super) fn unfused_bytes(&self) -> (usize, usize) {
        let records = self.grid.rows * self.kv_heads * self.record_counts().1;
        let records = records.saturating_mul(self.record_bytes());
        (BLOCK_TILES * I::FLOAT_TILE_ROWS * self.q_bytes(), records)
    }

    #[inline(always)]
    pub(super) unsafe fn run_unfused(
        &self,
        operands: &Operands,
        scratch: *mut u8,
        (kv_head, part): (usize, usize),
        phase: usize,
    ) {
        // A part's records lie together, or prefetching would take lines from another thread.
        let (of_tile, of_part) = self.record_counts();
        let stored = |tile| {
            let rows = self.rows_of(kv_head, tile);
            let first_row =
                (part * self.kv_heads + kv_head) * of_part + tile / self.grid.rows * of_tile;
            let records = operands.shared.wrapping_add(first_row * self.record_bytes());
            Stored { rows, records, keys: Self::whole_grains(&rows.keys()) }
        };
        let mut block: [Stored; BLOCK_TILES] =
            std::array::from_fn(|_| Stored { rows: Rows::default(), records: scratch, keys: 0..0 });
        for tiles in self.blocks(part) {
            let block = &mut block[..tiles.len()];
            block.iter_mut().zip(tiles).for_each(|(slot, tile)| *slot = stored(tile));
            // SAFETY: the caller's contract is the same, and the phases come in this order.
            unsafe {
                match phase {
                    0 => self.store_scores(operands, scratch, kv_head, block),
                    1 => self.weigh_scores(block),
                    _ => self.mix_values(operands, kv_head, block),
                }
            }
        }
    }

    /// Each tile with each block of its keys, in the order that reads K or V once. The next tile's
    /// scores are prefetched meanwhile.
    #[inline(always)]
    fn for_each_piece(
        &self,
        block: &[Stored],
        mut visit: impl FnMut(usize, Range<usize>, *mut u8),
    ) {
        let seen = block[0].keys.start..block[block.len() - 1].keys.end;
        let scores = |tile: &Stored, key: usize| {
            let offset = self.state_bytes() + 4 * key.saturating_sub(tile.keys.start);
            tile.records.wrapping_add(offset)
        };
        for start in (seen.start - seen.start % self.block_keys..seen.end).step_by(self.block_keys)
        {
            let end = start + self.block_keys;
            for (index, tile) in block.iter().enumerate() {
                let keys = overlap(&(start..end), &tile.keys);
                if keys.is_empty() {
                    continue;
                }
                let (next, key) = block.get(index + 1).map_or((&block[0], end), |one| (one, start));
                for row in 0..next.rows.count {
                    let at = scores(next, key).wrapping_add(row * self.record_bytes());
                    self.prefetch_row(at, 4 * keys.len() / E::BYTES);
                }
                visit(index, keys.clone(), scores(tile, keys.start));
            }
        }
    }

    #[inline(always)]
    unsafe fn store_scores(
        &self,
        operands: &Operands,
        q: *mut u8,
        kv_head: usize,
        block: &[Stored],
    ) {
        let (q_bytes, [head, _]) = (self.q_bytes(), self.cached(operands, kv_head));
        let q_of = |index: usize| q.wrapping_add(index * I::FLOAT_TILE_ROWS * q_bytes);
        // SAFETY: `unfused_bytes` counts these queries and scores.
        unsafe {
            for (index, tile) in block.iter().enumerate() {
                self.prepare_q(operands, &tile.rows, (q_of(index), q_bytes));
            }
            self.for_each_piece(
                block,
                #[inline(always)]
                |index, keys, scores| {
                    let q = (block[index].rows.count, (q_of(index).cast_const(), q_bytes));
                    self.cache.score(q, (head, keys), (scores, self.record_bytes()));
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn weigh_scores(&self, block: &[Stored]) {
        let (isa, record_bytes) = (self.isa, self.record_bytes());
        for Stored { rows, records, keys } in block {
            for row in 0..rows.count {
                // SAFETY: the record is this thread's, and the phase before wrote its scores.
                unsafe {
                    let state = State(records.add(row * record_bytes));
                    let scores = state.0.add(self.state_bytes());
                    self.prefetch_row(
                        state.0.wrapping_add(2 * record_bytes),
                        self.state_bytes() / E::BYTES,
                    );
                    state.clear(isa, self.v_dim().next_multiple_of(Self::GRAIN));
                    state.update(isa, scores, keys.len(), rows.visible_in(row, keys));
                    state.weigh(
                        isa,
                        scores,
                        keys.len(),
                        #[inline(always)]
                        |offset| isa.prefetch(scores.wrapping_add(2 * record_bytes + offset)),
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn mix_values(&self, operands: &Operands, kv_head: usize, block: &[Stored]) {
        let (record_bytes, [_, head]) = (self.record_bytes(), self.cached(operands, kv_head));
        // SAFETY: the records are this thread's, and so are their rows of the output.
        unsafe {
            self.for_each_piece(
                block,
                #[inline(always)]
                |index, grains, scores| {
                    let Stored { rows, records, .. } = &block[index];
                    let keys = overlap(&grains, &rows.keys());
                    let weights = scores.add(4 * (keys.start - grains.start)).cast_const();
                    let accumulators =
                        ((State(*records).accumulators(), record_bytes), Earlier::Kept);
                    self.cache.mix(
                        (rows.count, (weights, record_bytes)),
                        (head, keys),
                        accumulators,
                    );
                },
            );
            for Stored { rows, records, .. } in block {
                for (row, place) in rows.places[..rows.count].iter().enumerate() {
                    let (state, to) =
                        (State(records.add(row * record_bytes)), self.output_at(operands, *place));
                    state.write::<I, E>(self.isa, to, self.v_dim());
                }
            }
        }
    }
}
