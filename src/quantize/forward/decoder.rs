//! The interpreter of a blueprint: embeddings, blocks and the head, over a batch of sequences.

use std::ops::Range;

use rayon::prelude::*;

use super::loaded::{Loaded, Observer};
use super::rows::{Rotation, combine, each_row, normalise};
use crate::kernel::forward::KvCache;
use crate::network::blueprint::{Block, Blueprint, Norm, Sublayer};

pub(in crate::quantize) type Decoder = Loaded<Blueprint>;

/// The residual stream of sequences that are at the same positions, one sequence after the other.
#[derive(Clone)]
pub(in crate::quantize) struct Stream {
    values: Vec<f32>,
    positions: Range<usize>,
}

impl Decoder {
    /// `tokens` are in the vocabulary, and `positions` within the model's.
    pub fn embed(&self, tokens: &[u32], positions: Range<usize>) -> Stream {
        let Blueprint { hidden, token_table, position_table, embedding_scale, .. } =
            *self.blueprint;
        let mut values = self.look_up(token_table, tokens.iter().map(|token| *token as usize));
        values.iter_mut().for_each(|value| *value *= embedding_scale);
        if let Some(table) = position_table {
            let learned = self.look_up(table, positions.clone());
            combine(self.cpu, &mut values, (&learned, hidden), |x, position| x + position);
        }
        Stream { values, positions }
    }

    /// Runs some blocks on whole sequences.
    pub fn run(&self, blocks: Range<usize>, stream: &mut Stream, observe: Observer<'_>) {
        let length = stream.positions.len();
        let sequences = stream.values.len() / self.blueprint.hidden / length;
        for block in &self.blueprint.blocks[blocks] {
            let mut caches =
                Vec::from_iter((0..sequences).map(|_| KvCache::new(block.heads, length)));
            self.block(block, stream, &mut caches, observe);
        }
    }

    /// Runs one block on the next tokens of sequences that have a cache each.
    pub fn block(
        &self,
        block: &Block,
        stream: &mut Stream,
        caches: &mut [KvCache],
        observe: Observer<'_>,
    ) {
        let Self { cpu, .. } = *self;
        let (heads, positions) = (block.heads, stream.positions.clone());
        let [query_width, kv_width] =
            [heads.count, heads.kv_count].map(|count| count * heads.width);
        let [mut queries, mut keys, values] =
            self.enter(&block.attention, stream, [query_width, kv_width, kv_width], observe);
        if let Some([of_queries, of_keys]) = block.qk_norms {
            self.normalise(of_queries, &mut queries);
            self.normalise(of_keys, &mut keys);
        }
        if let Some(rope) = &block.rope {
            let rotation = Rotation::new(rope, positions.clone(), self.blueprint.interleaves_pairs);
            rotation.apply(cpu, &mut queries, heads.count, heads.width);
            rotation.apply(cpu, &mut keys, heads.kv_count, heads.width);
        }
        let mut mixed = vec![0.0; queries.len()];
        let sequences =
            caches.par_iter_mut().zip(mixed.par_chunks_mut(positions.len() * query_width));
        sequences.enumerate().for_each(|(index, (cache, mixed))| {
            let own = |width: usize| {
                index * positions.len() * width..(index + 1) * positions.len() * width
            };
            let inputs = [&queries[own(query_width)], &keys[own(kv_width)], &values[own(kv_width)]];
            cache.attend(cpu, inputs, mixed);
        });
        self.leave(&block.attention, &mixed, stream, observe);
        drop((queries, keys, values, mixed));

        let inner = self.matrices[block.mlp.output.matrix].matrix.shape()[1];
        let activated = if block.is_gated {
            let [mut gate, up] = self.enter(&block.mlp, stream, [inner; 2], observe);
            self.blueprint.activation.apply(cpu, &mut gate);
            combine(cpu, &mut gate, (&up, inner), |gate, up| gate * up);
            gate
        } else {
            let [mut up] = self.enter(&block.mlp, stream, [inner], observe);
            self.blueprint.activation.apply(cpu, &mut up);
            up
        };
        self.leave(&block.mlp, &activated, stream, observe);
    }

    /// What the head multiplies, for these tokens of each sequence.
    pub fn head_inputs(
        &self,
        stream: &Stream,
        tokens: Range<usize>,
        observe: Observer<'_>,
    ) -> Vec<f32> {
        let Blueprint { hidden, last_norm, head, .. } = *self.blueprint;
        let sequences = stream.values.chunks(stream.positions.len() * hidden);
        let rows = sequences.map(|sequence| &sequence[tokens.start * hidden..tokens.end * hidden]);
        let mut rows = Vec::from_iter(rows).concat();
        self.normalise(last_norm, &mut rows);
        observe(head, &rows);
        self.rounded(head, &rows).into_owned()
    }

    /// The logits of some tokens of the vocabulary, the first of which starts a panel.
    pub fn logits(&self, head_inputs: &[f32], tokens: Range<usize>) -> Vec<f32> {
        let Blueprint { head, logit_scale, logit_cap, .. } = *self.blueprint;
        let width = tokens.len();
        let mut logits = self.matrices[head].matrix.multiply(self.cpu, head_inputs, tokens);
        if logit_scale != 1.0 || logit_cap.is_some() {
            let capped = |x: f32| logit_cap.map_or(x, |cap| cap * libm::tanhf(x / cap));
            each_row(self.cpu, &mut logits, width, |_, row| {
                row.iter_mut().for_each(|logit| *logit = capped(*logit * logit_scale));
            });
        }
        logits
    }

    /// The parts that a sublayer's first products give, which have these widths.
    fn enter<const PARTS: usize>(
        &self,
        sublayer: &Sublayer,
        stream: &Stream,
        widths: [usize; PARTS],
        observe: Observer<'_>,
    ) -> [Vec<f32>; PARTS] {
        let mut inputs = stream.values.clone();
        sublayer.norm_before.into_iter().for_each(|norm| self.normalise(norm, &mut inputs));
        if sublayer.inputs.len() == PARTS {
            return std::array::from_fn(|part| {
                self.linear(sublayer.inputs[part], &inputs, observe)
            });
        }
        let fused = self.linear(sublayer.inputs[0], &inputs, observe);
        std::array::from_fn(|part| {
            let first: usize = widths[..part].iter().sum();
            let rows = fused.chunks(widths.iter().sum()).map(|row| &row[first..][..widths[part]]);
            Vec::from_iter(rows).concat()
        })
    }

    fn leave(
        &self,
        sublayer: &Sublayer,
        inputs: &[f32],
        stream: &mut Stream,
        observe: Observer<'_>,
    ) {
        let Blueprint { hidden, residual_scale, .. } = *self.blueprint;
        let mut outputs = self.linear(sublayer.output, inputs, observe);
        sublayer.norm_after.into_iter().for_each(|norm| self.normalise(norm, &mut outputs));
        combine(self.cpu, &mut stream.values, (&outputs, hidden), |x, y| x + y * residual_scale);
    }

    fn normalise(&self, Norm { gain, bias }: Norm, values: &mut [f32]) {
        let gain =
            Vec::from_iter(self.vectors[gain].iter().map(|own| own + self.blueprint.gain_offset));
        let bias = bias.map(|bias| &self.vectors[bias][..]);
        normalise(self.cpu, values, &gain, bias, self.blueprint.epsilon);
    }
}
