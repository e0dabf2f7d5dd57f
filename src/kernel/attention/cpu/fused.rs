//! The fused loop: each tile turns a block of scores into weights and uses them at once, so that no
//! score leaves the first-level cache. K and V are read once for each block of tiles.

use std::ops::Range;

use super::online::State;
use super::tile::Earlier;
use super::{BLOCK_TILES, Heads, Rows};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::Operands;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::Element;

/// A tile's rows, with their prepared queries and their states.
#[derive(Clone, Copy)]
struct Work {
    rows: Rows,
    q: *mut u8,
    states: *mut u8,
}

/// The unsafe functions have the contract of `CpuProgram::run`, for a part that is the thread's.
impl<I: Isa, E: Element> Heads<I, E> {
    /// An odd number of lines, so that a tile's rows fall into different sets of the cache.
    #[inline(always)]
    fn scores_bytes(&self) -> usize {
        4 * self.block_keys + LINE_BYTES
    }

    /// Those of a thread's scratch, and those in which threads that cut the keys leave their states.
    pub(super) fn fused_bytes(&self) -> (usize, usize) {
        let block_rows = self.tiles.min(BLOCK_TILES) * I::FLOAT_TILE_ROWS;
        let scratch = I::FLOAT_TILE_ROWS * self.scores_bytes()
            + block_rows * (self.q_bytes() + self.state_bytes());
        let parts = if self.grid.keys > 1 { self.kv_heads * self.grid.keys } else { 0 };
        (scratch, parts * self.rows * self.state_bytes())
    }

    #[inline(always)]
    fn shared_state(&self, operands: &Operands, kv_head: usize, part: usize, row: usize) -> State {
        let index = (part * self.kv_heads + kv_head) * self.rows + row;
        State(operands.shared.wrapping_add(index * self.state_bytes()))
    }

    /// One of the grid's parts of the keys, in whole grains.
    #[inline(always)]
    fn own_keys(&self, part: usize) -> Range<usize> {
        let seen = self.shape.visible(0).start as usize..self.shape.kv_len as usize;
        let seen = Self::whole_grains(&seen);
        let grains = share(seen.len() / Self::GRAIN, self.grid.keys, part);
        seen.start + grains.start * Self::GRAIN..seen.start + grains.end * Self::GRAIN
    }

    #[inline(always)]
    pub(super) unsafe fn attend(
        &self,
        operands: &Operands,
        scratch: *mut u8,
        kv_head: usize,
        part: usize,
    ) {
        let (row_part, key_part) = (part % self.grid.rows, part / self.grid.rows);
        let (q_bytes, state_bytes, is_alone) =
            (self.q_bytes(), self.state_bytes(), self.grid.keys == 1);
        let own_keys = self.own_keys(key_part);
        let mut block = [Work { rows: Rows::default(), q: scratch, states: scratch }; BLOCK_TILES];
        for tiles in self.blocks(row_part) {
            let block = &mut block[..tiles.len()];
            let mut free = scratch.wrapping_add(I::FLOAT_TILE_ROWS * self.scores_bytes());
            // SAFETY: `fused_bytes` counts these queries and states, and the rows are this thread's.
            unsafe {
                for (work, tile) in block.iter_mut().zip(tiles) {
                    let rows = self.rows_of(kv_head, tile);
                    let states = if is_alone {
                        free.add(rows.count * q_bytes)
                    } else {
                        let first_row = share(self.rows, self.tiles, tile).start;
                        self.shared_state(operands, kv_head, key_part, first_row).0
                    };
                    *work = Work { rows, q: free, states };
                    free = free.add(rows.count * (q_bytes + state_bytes));
                    self.prepare_q(operands, &rows, (work.q, q_bytes));
                    for row in 0..rows.count {
                        let cols = self.v_dim().next_multiple_of(Self::GRAIN);
                        State(states.add(row * state_bytes)).clear(self.isa, cols);
                    }
                }
                self.pass(operands, scratch, (kv_head, &own_keys), block);
                for Work { rows, states, .. } in if is_alone { &*block } else { &[] } {
                    for (row, place) in rows.places[..rows.count].iter().enumerate() {
                        let (state, to) = (
                            State(states.add(row * state_bytes)),
                            self.output_at(operands, *place),
                        );
                        state.write::<I, E>(self.isa, to, self.v_dim());
                    }
                }
            }
        }
    }

    /// Takes a block of tiles through the keys that they see.
    #[inline(always)]
    unsafe fn pass(
        &self,
        operands: &Operands,
        scores: *mut u8,
        (kv_head, own_keys): (usize, &Range<usize>),
        block: &[Work],
    ) {
        let (isa, head) = (self.isa, self.cached(operands, kv_head));
        let (scores_bytes, state_bytes) = (self.scores_bytes(), self.state_bytes());
        let seen = block[0].rows.keys().start..block[block.len() - 1].rows.keys().end;
        let seen = overlap(&seen, own_keys);
        let mut start = seen.start - seen.start % self.block_keys;
        while start < seen.end {
            let keys = overlap(&(start..start + self.block_keys), &seen);
            start += self.block_keys;
            for Work { rows, q, states } in block {
                let keys = overlap(&keys, &rows.keys());
                if keys.is_empty() {
                    continue;
                }
                let (grains, first) = (Self::whole_grains(&keys), State(*states));
                // SAFETY: the keys are within the head, and a block of them fits the scores.
                unsafe {
                    let q = (rows.count, (q.cast_const(), self.q_bytes()));
                    self.cache.score(q, (head[0], grains.clone()), (scores, scores_bytes));
                    let of = |row| {
                        (State(states.add(row * state_bytes)), scores.add(row * scores_bytes))
                    };
                    // In two loops, so that one row's maximum across lanes overlaps the next's.
                    for (row, (state, scores)) in (0..rows.count).map(|row| (row, of(row))) {
                        state.update(isa, scores, grains.len(), rows.visible_in(row, &grains));
                    }
                    for (state, scores) in (0..rows.count).map(of) {
                        state.weigh(isa, scores, grains.len(), |_| ());
                    }
                    let weights = scores.add(4 * (keys.start - grains.start)).cast_const();
                    let accumulators =
                        ((first.accumulators(), state_bytes), Earlier::Scaled(first.factor()));
                    self.cache.mix(
                        (rows.count, (weights, scores_bytes)),
                        (head[1], keys),
                        accumulators,
                    );
                }
            }
        }
    }

    /// Asks for all that [`Self::merge`] will read of other threads at once, since each line is slow
    /// to come from another core.
    #[inline(always)]
    pub(super) fn prefetch_states(&self, operands: &Operands, kv_head: usize, part: usize) {
        let rows = share(self.rows, self.grid.keys, part);
        for other in (0..self.grid.keys).filter(|other| *other != part) {
            let first = self.shared_state(operands, kv_head, other, rows.start).0;
            self.prefetch_row(first, rows.len() * self.state_bytes() / E::BYTES);
        }
    }

    /// Joins the parts of the keys, for this part's share of the rows.
    #[inline(always)]
    pub(super) unsafe fn merge(&self, operands: &Operands, kv_head: usize, part: usize) {
        let (group, q_len) = (self.shape.group() as usize, self.shape.q_len as usize);
        for row in share(self.rows, self.grid.keys, part) {
            let state = |part| self.shared_state(operands, kv_head, part, row);
            let place = (kv_head * group + row % group) * q_len + row / group;
            // SAFETY: every part left its state in the phase before, and this row is this thread's.
            unsafe {
                for other in (0..self.grid.keys).filter(|other| *other != part) {
                    state(part).merge(self.isa, state(other), self.v_dim());
                }
                state(part).write::<I, E>(self.isa, self.output_at(operands, place), self.v_dim());
            }
        }
    }
}

#[inline(always)]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}
