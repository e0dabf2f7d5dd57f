//! `attention`, fused with an online softmax or with its scores stored.
//!
//! The queries of all heads that share a KV head are the *rows* of one product, position after
//! position, so K and V are read once for all of them. Threads cut the KV heads by the schedule's
//! grid, and then either take turns at the tiles of rows or, where rows are few, cut the keys. A
//! tile meets only the keys that one of its rows sees.

mod cache;
mod fused;
mod online;
mod tile;
mod unfused;

use std::marker::PhantomData;
use std::ops::Range;

use super::cpu_costs::{AttentionPath, CpuAttention, ThreadGrid};
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::format::{Format, Tensor};
use crate::kernel::cpu::CpuKernel;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Bf16, Element, F16, F32};
use crate::op::{Attention, Shape, Workload};
use cache::Cache;
use online::State;
use tile::{MOST_ROWS, Strided};

/// The tiles that share one pass over K and V.
pub(super) const BLOCK_TILES: usize = 16;

/// The keys that a row takes in at a time.
pub(super) fn block_keys<I: Isa>(path: AttentionPath) -> usize {
    match path {
        AttentionPath::FewRows if 4 * I::LANES == LINE_BYTES => 128,
        // Narrower vectors make more planes, and each must be read for long enough to be a stream.
        AttentionPath::FewRows => 1024,
        AttentionPath::Blocked => 512,
        AttentionPath::Unfused | AttentionPath::UnfusedFewRows => 256,
    }
}

const Q: usize = 0;
const K: usize = 1;
const V: usize = 2;

pub(super) fn program<I: Isa>(
    isa: I,
    schedule: &CpuAttention,
    format: Format,
    shape: Attention,
) -> Box<dyn CpuProgram> {
    let build = match format.default_act() {
        Format::F16 => Heads::<I, F16>::boxed,
        Format::Bf16 => Heads::<I, Bf16>::boxed,
        _ => Heads::<I, F32>::boxed,
    };
    build(isa, schedule, format, shape)
}

/// `E` is the format of Q and of the output.
struct Heads<I, E> {
    isa: I,
    shape: Attention,
    cache: Cache<I>,
    is_fused: bool,
    grid: ThreadGrid,
    /// In the whole batch.
    kv_heads: usize,
    /// Of one KV head.
    rows: usize,
    tiles: usize,
    block_keys: usize,
    element: PhantomData<E>,
}

/// A tile's rows of one KV head.
#[derive(Clone, Copy, Default)]
struct Rows {
    count: usize,
    /// For each, its row in Q and in the output, and the first and the end of the keys that it sees.
    places: [usize; MOST_ROWS],
    visible: [(usize, usize); MOST_ROWS],
}

impl Rows {
    /// The keys that any of them sees.
    #[inline(always)]
    fn keys(&self) -> Range<usize> {
        self.visible[0].0..self.visible[self.count - 1].1
    }

    /// What one of them sees of `keys`, counted from their start.
    #[inline(always)]
    fn visible_in(&self, row: usize, keys: &Range<usize>) -> Range<usize> {
        let within = |key: usize| key.saturating_sub(keys.start).min(keys.len());
        within(self.visible[row].0)..within(self.visible[row].1)
    }
}

impl<I: Isa, E: Element> CpuProgram for Heads<I, E> {
    fn needs(&self) -> Needs {
        let all_rows = self.kv_heads * self.rows;
        let [keys, values] = self.cache.bytes();
        let (scratch_bytes, shared_bytes) =
            if self.is_fused { self.fused_bytes() } else { self.unfused_bytes() };
        Needs {
            input_bytes: [all_rows * self.shape.head_dim as usize * E::BYTES, keys, values, 0],
            output_bytes: all_rows * self.v_dim() * E::BYTES,
            scratch_bytes,
            shared_bytes,
        }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        let tensor = &tensors[index];
        match index {
            K => self.cache.lay_out_keys(tensor, to),
            V => self.cache.lay_out_values(tensor, to),
            _ => copy_rows(tensor, to),
        }
    }

    fn phases(&self) -> usize {
        if self.is_fused { 1 + usize::from(self.grid.keys > 1) } else { unfused::PHASES }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, phase: usize) {
        let ThreadGrid { heads, rows, keys } = self.grid;
        let part = thread % (rows * keys);
        let kv_heads = share(self.kv_heads, heads, thread / (rows * keys));
        let scratch = operands.scratch_of(thread);
        if self.is_fused && phase == 1 {
            self.isa.enter(|| {
                kv_heads.clone().for_each(|one| self.prefetch_states(operands, one, part))
            });
        }
        for kv_head in kv_heads {
            self.isa.enter(
                #[inline(always)]
                // SAFETY: this part of this KV head is this thread's, in every phase.
                || unsafe {
                    match (self.is_fused, phase) {
                        (false, _) => self.run_unfused(operands, scratch, (kv_head, part), phase),
                        (_, 0) => self.attend(operands, scratch, kv_head, part),
                        _ => self.merge(operands, kv_head, part),
                    }
                },
            );
        }
    }
}

impl<I: Isa, E: Element> Heads<I, E> {
    const GRAIN: usize = Cache::<I>::GRAIN;

    fn boxed(
        isa: I,
        schedule: &CpuAttention,
        format: Format,
        shape: Attention,
    ) -> Box<dyn CpuProgram> {
        let sizes = [shape.batch * shape.kv_heads, shape.kv_len, shape.head_dim, shape.v_dim]
            .map(|size| size as usize);
        let rows = (shape.group() * shape.q_len) as usize;
        Box::new(Self {
            isa,
            shape,
            cache: Cache::new(isa, format, sizes),
            is_fused: schedule.path.is_fused(),
            grid: schedule.grid(&shape),
            kv_heads: sizes[0],
            rows,
            tiles: rows.div_ceil(I::FLOAT_TILE_ROWS),
            block_keys: schedule.block_keys.get().into(),
            element: PhantomData,
        })
    }

    #[inline(always)]
    fn v_dim(&self) -> usize {
        self.shape.v_dim as usize
    }

    /// Of a row of prepared Q, and of a row's state.
    #[inline(always)]
    fn q_bytes(&self) -> usize {
        (4 * self.shape.head_dim as usize).next_multiple_of(LINE_BYTES)
    }

    #[inline(always)]
    fn state_bytes(&self) -> usize {
        let accumulators = 4 * self.v_dim().next_multiple_of(Self::GRAIN);
        State::HEADER_BYTES + accumulators.next_multiple_of(LINE_BYTES)
    }

    #[inline(always)]
    fn whole_grains(keys: &Range<usize>) -> Range<usize> {
        keys.start / Self::GRAIN * Self::GRAIN..keys.end.next_multiple_of(Self::GRAIN)
    }

    /// The blocks of tiles of one of the grid's parts of the rows. Parts take turns at the tiles, so
    /// that a causal mask gives each as much to do.
    #[inline(always)]
    fn blocks(&self, part: usize) -> impl Iterator<Item = impl ExactSizeIterator<Item = usize>> {
        let parts = self.grid.rows;
        let own = self.tiles.saturating_sub(part).div_ceil(parts);
        let blocks = own.div_ceil(BLOCK_TILES);
        (0..blocks).map(move |block| share(own, blocks, block).map(move |at| at * parts + part))
    }

    #[inline(always)]
    fn rows_of(&self, kv_head: usize, tile: usize) -> Rows {
        let (group, q_len) = (self.shape.group() as usize, self.shape.q_len as usize);
        let range = share(self.rows, self.tiles, tile);
        let mut rows = Rows { count: range.len(), ..Rows::default() };
        let (mut query, mut head) = (range.start / group, range.start % group);
        for row in 0..rows.count {
            let visible = self.shape.visible(query as u64);
            rows.places[row] = (kv_head * group + head) * q_len + query;
            rows.visible[row] = (visible.start as usize, visible.end as usize);
            (query, head) = if head + 1 == group { (query + 1, 0) } else { (query, head + 1) };
        }
        rows
    }

    /// Where a KV head starts in K and in V.
    #[inline(always)]
    fn cached(&self, operands: &Operands, kv_head: usize) -> [*const u8; 2] {
        let [keys, values] = self.cache.offsets(kv_head);
        [operands.inputs[K].wrapping_add(keys), operands.inputs[V].wrapping_add(values)]
    }

    #[inline(always)]
    fn prefetch_row(&self, start: *const u8, elements: usize) {
        for offset in (0..elements * E::BYTES).step_by(LINE_BYTES) {
            self.isa.prefetch(start.wrapping_add(offset));
        }
    }

    /// Widens the rows' queries and scales them, and prefetches their outputs.
    ///
    /// # Safety
    /// `operands` meet the program's needs, and `to` has room for the rows.
    #[inline(always)]
    unsafe fn prepare_q(&self, operands: &Operands, rows: &Rows, to: Strided<*mut u8>) {
        /// Each head's queries are a stream of their own, too slow for the processor to notice.
        const LEAD_ROWS: usize = 8;
        let (isa, dim) = (self.isa, self.shape.head_dim as usize);
        let scale = isa.splat((dim as f32).sqrt().recip());
        for (row, place) in rows.places[..rows.count].iter().enumerate() {
            let from = operands.inputs[Q].wrapping_add(place * dim * E::BYTES);
            self.prefetch_row(from.wrapping_add(LEAD_ROWS * dim * E::BYTES), dim);
            self.prefetch_row(self.output_at(operands, *place), self.v_dim());
            for col in (0..dim).step_by(I::LANES) {
                // SAFETY: each vector starts within Q, and prepared rows are whole lines.
                unsafe {
                    let scaled = isa.mul(E::load(isa, from.add(col * E::BYTES)), scale);
                    isa.store_f32::<false>(to.0.add(row * to.1 + 4 * col), scaled);
                }
            }
        }
    }

    #[inline(always)]
    fn output_at(&self, operands: &Operands, place: usize) -> *mut u8 {
        operands.output.wrapping_add(place * self.v_dim() * E::BYTES)
    }
}

impl CpuKernel for CpuAttention {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Shape::Attention(shape) = workload.shape() else { return None };
        Some(program(isa, self, workload.format(), shape))
    }
}
