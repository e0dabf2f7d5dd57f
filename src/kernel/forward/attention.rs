//! Attention of one sequence over its KV cache, a tile of queries and a head at a time.

use rayon::prelude::*;

use super::tile::{Product, TILE_COLS, TILE_ROWS};
use super::{Cpu, Task, greatest, load, store};
use crate::backend::cpu::isa::Isa;
use crate::kernel::cpu::element::F32;
use crate::kernel::cpu::exponential::exp;

/// The queries that a thread takes at once. They reuse a head's keys and values from its cache.
const TASK_QUERIES: usize = 8 * TILE_ROWS;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Heads {
    pub count: usize,
    pub kv_count: usize,
    pub width: usize,
    /// Otherwise a query also sees the tokens after it.
    pub is_causal: bool,
    /// How many tokens a query sees, itself included.
    pub window: Option<usize>,
    pub score_scale: f32,
    pub score_cap: Option<f32>,
}

/// The keys and values of one layer and one sequence.
pub(crate) struct KvCache {
    heads: Heads,
    /// Transposed: a row for each element of each head.
    keys: Vec<f32>,
    key_stride: usize,
    values: Vec<f32>,
    tokens: usize,
    capacity: usize,
}

impl KvCache {
    pub(crate) fn new(heads: Heads, capacity: usize) -> Self {
        // Tiles read past the last column. An odd number of lines keeps rows in different cache sets.
        let key_stride = (capacity + TILE_COLS).next_multiple_of(32) + 16;
        let width = heads.kv_count * heads.width;
        let (keys, values) =
            (vec![0.0; width * key_stride], vec![0.0; capacity * width + TILE_COLS]);
        Self { heads, keys, key_stride, values, tokens: 0, capacity }
    }

    /// Appends the keys and values of some tokens, and writes what their queries make of the cache.
    pub(crate) fn attend(
        &mut self,
        cpu: Cpu,
        [queries, keys, values]: [&[f32]; 3],
        out: &mut [f32],
    ) {
        let Heads { count, kv_count, width, .. } = self.heads;
        let (first, kv_width) = (self.tokens, kv_count * width);
        let new = keys.len() / kv_width;
        assert!(first + new <= self.capacity && values.len() == new * kv_width);
        assert!(queries.len() == new * count * width && out.len() == queries.len());
        self.values[first * kv_width..][..values.len()].copy_from_slice(values);
        for (element, row) in self.keys.chunks_mut(self.key_stride).enumerate() {
            let column = keys[element..].iter().step_by(kv_width);
            row[first..].iter_mut().zip(column).for_each(|(to, key)| *to = *key);
        }
        self.tokens += new;
        let (cache, elements) = (&*self, TASK_QUERIES * count * width);
        let tasks = out.par_chunks_mut(elements).zip(queries.par_chunks(elements)).enumerate();
        tasks.for_each(|(index, (out, queries))| {
            cpu.run(Queries { cache, position: first + index * TASK_QUERIES, queries, out });
        });
    }
}

struct Queries<'a> {
    cache: &'a KvCache,
    /// Of the first.
    position: usize,
    queries: &'a [f32],
    out: &'a mut [f32],
}

impl Task for Queries<'_> {
    #[inline(always)]
    fn run<I: Isa>(self, isa: I) {
        let Self { cache, position, queries, out } = self;
        let Heads { count, kv_count, width, is_causal, window, .. } = cache.heads;
        let (stride, tokens) = (count * width, queries.len() / (count * width));
        let first_seen =
            |position: usize| window.map_or(0, |own| (position + 1).saturating_sub(own));
        let end_seen = |position: usize| if is_causal { position + 1 } else { cache.tokens };
        let mut scores = vec![0.0; TILE_ROWS * end_seen(position + tokens - 1)];
        for head in 0..count {
            let kv_start = head / (count / kv_count) * width;
            for token in (0..tokens).step_by(TILE_ROWS) {
                let (rows, own) = (TILE_ROWS.min(tokens - token), token * stride + head * width);
                let first_key = first_seen(position + token);
                let keys = end_seen(position + token + rows - 1) - first_key;
                let w = cache.keys[kv_start * cache.key_stride + first_key..].as_ptr().cast();
                let (x, y) = ((queries[own..].as_ptr(), stride), (scores.as_mut_ptr(), keys));
                let product =
                    Product { x, w: (w, cache.key_stride), y, rows, depth: width, cols: keys };
                // SAFETY: the cache holds these keys, and each of its rows has a tile to spare.
                unsafe { product.run::<I, F32>(isa) };
                for (row, scores) in scores.chunks_mut(keys).take(rows).enumerate() {
                    let position = position + token + row;
                    let seen = first_seen(position) - first_key..end_seen(position) - first_key;
                    scores[..seen.start].fill(0.0);
                    scores[seen.end..].fill(0.0);
                    softmax(isa, &mut scores[seen], cache.heads);
                }
                let w = cache.values[first_key * kv_count * width + kv_start..].as_ptr().cast();
                let (x, y) = ((scores.as_ptr(), keys), (out[own..].as_mut_ptr(), stride));
                let product =
                    Product { x, w: (w, kv_count * width), y, rows, depth: keys, cols: width };
                // SAFETY: the cache holds these values, and a tile to spare after its last.
                unsafe { product.run::<I, F32>(isa) };
            }
        }
    }
}

#[inline(always)]
fn softmax<I: Isa>(isa: I, scores: &mut [f32], heads: Heads) {
    for score in &mut *scores {
        *score *= heads.score_scale;
    }
    if let Some(cap) = heads.score_cap {
        scores.iter_mut().for_each(|score| *score = cap * libm::tanhf(*score / cap));
    }
    let (top, mut sum) = (isa.splat(greatest(isa, scores)), isa.splat(0.0));
    for scores in scores.chunks_mut(I::LANES) {
        let powers = exp(isa, isa.sub(load(isa, scores, f32::NEG_INFINITY), top));
        sum = isa.add(sum, powers);
        store(isa, scores, powers);
    }
    let inverse = 1.0 / isa.lane_sum(sum);
    for score in scores {
        *score *= inverse;
    }
}
