//! The interpreter of a pipeline, over a batch of inputs.

use rayon::prelude::*;

use super::dataset::Batch;
use super::features::Features;
use crate::error::{Error, Result};
use crate::kernel::forward::{Heads, KvCache};
use crate::network::blueprint::{Linear, Norm};
use crate::network::pipeline::{Input, Output, Pipeline, Stage, Tables};
use crate::quantize::forward::rows::{combine, normalise};
use crate::quantize::forward::{Loaded, Observer};

/// The squares of a row of these still add up in f32. Trained models stay under a million.
const LARGEST_VALUE: f32 = 1e15;

impl Loaded<Pipeline> {
    /// The logits or the embedding of each input. The batch is of a dataset that was opened for this model.
    pub fn outputs(&self, batch: &Batch, observe: Observer<'_>) -> Result<Vec<Vec<f32>>> {
        let Pipeline { input, stages, output, .. } = &*self.blueprint;
        let features = match (batch, input) {
            (Batch::Tokens(texts), Input::Text(tables)) => self.embed(texts, *tables),
            (Batch::Pixels(pixels), _) => pixels.clone(),
            (Batch::Tokens(_), _) => unreachable!("only a text encoder's dataset has tokens"),
        };
        let features = self.run(stages, features, observe)?;
        let Features { values, channels, .. } = match output {
            Output::Logits => features,
            Output::Mean => features.mean_rows(),
            Output::FirstToken => features.first_rows(),
        };
        Ok(values.chunks(channels).map(Vec::from).collect())
    }

    fn embed(&self, texts: &[Vec<u32>], tables: Tables) -> Features {
        let channels = self.matrices[tables.tokens].matrix.shape()[1];
        let mut values =
            self.look_up(tables.tokens, texts.iter().flatten().map(|token| *token as usize));
        let positions = texts.iter().flat_map(|text| {
            let first = tables.padding.map_or(0, |token| token + 1);
            text.iter().scan(first, |next, token| match tables.padding {
                Some(padding) if padding == *token as usize => Some(padding),
                _ => Some(std::mem::replace(next, *next + 1)),
            })
        });
        // A single text is all of the first type.
        let types = tables.token_types.map(|table| self.look_up(table, 0..1));
        for rows in types.into_iter().chain([self.look_up(tables.positions, positions)]) {
            combine(self.cpu, &mut values, (&rows, channels), |x, y| x + y);
        }
        Features { values, channels, sides: texts.iter().map(|text| [1, text.len()]).collect() }
    }

    fn run(&self, stages: &[Stage], mut x: Features, observe: Observer<'_>) -> Result<Features> {
        for stage in stages {
            x = self.stage(stage, x, observe)?;
            // The output would not show it: a ReLU makes a zero of a NaN, and a norm of what it cannot square.
            let is_sound =
                |values: &[f32]| values.iter().fold(true, |all, x| all & (x.abs() < LARGEST_VALUE));
            if !x.values.par_chunks(1 << 16).all(is_sound) {
                return Err(Error::input(
                    "the model computes a NaN or overflows; check its inputs, weights and config",
                ));
            }
        }
        Ok(x)
    }

    fn stage(&self, stage: &Stage, mut x: Features, observe: Observer<'_>) -> Result<Features> {
        let (cpu, channels, vectors) = (self.cpu, x.channels, &self.vectors);
        match *stage {
            Stage::Linear(linear) => x = self.product(linear, x, observe),
            Stage::Conv(filters, window) => {
                x = self.product(filters, x.patches(cpu, window), observe)
            }
            Stage::MaxPool(window) => x = x.max_pool(cpu, window),
            Stage::LayerNorm { norm: Norm { gain, bias }, epsilon } => {
                let bias = bias.map(|bias| &vectors[bias][..]);
                normalise(cpu, &mut x.values, &vectors[gain], bias, epsilon);
            }
            Stage::BatchNorm { gain, bias, mean, variance, epsilon } => {
                let scale =
                    |at: usize| vectors[gain][at] / (vectors[variance][at] + epsilon).sqrt();
                let scales = Vec::from_iter((0..channels).map(scale));
                let shift = |at: usize| vectors[bias][at] - vectors[mean][at] * scales[at];
                let shifts = Vec::from_iter((0..channels).map(shift));
                combine(cpu, &mut x.values, (&scales, channels), |x, scale| x * scale);
                combine(cpu, &mut x.values, (&shifts, channels), |x, shift| x + shift);
            }
            Stage::Activation(activation) => activation.apply(cpu, &mut x.values),
            Stage::Tanh => x.values.iter_mut().for_each(|x| *x = libm::tanhf(*x)),
            Stage::Attention(products, heads) => x = self.attend(products, heads, x, observe),
            Stage::Residual { ref body, ref shortcut } => {
                let added = self.run(body, x.clone(), observe)?;
                x = self.run(shortcut, x, observe)?;
                combine(cpu, &mut x.values, (&added.values, added.channels), |x, y| x + y);
            }
            Stage::ClassToken { token, positions } => {
                x = x.after(&vectors[token]);
                let positions = self.look_up(positions, 0..x.sides[0][1]);
                combine(cpu, &mut x.values, (&positions, channels), |x, y| x + y);
            }
            Stage::FirstRow => x = x.first_rows(),
            Stage::MeanRow => x = x.mean_rows(),
        }
        Ok(x)
    }

    fn product(&self, linear: Linear, x: Features, observe: Observer<'_>) -> Features {
        let channels = self.matrices[linear.matrix].matrix.shape()[0];
        Features { values: self.linear(linear, &x.values, observe), channels, sides: x.sides }
    }

    fn attend(
        &self,
        products: [Linear; 3],
        heads: Heads,
        x: Features,
        observe: Observer<'_>,
    ) -> Features {
        let parts = products.map(|linear| self.linear(linear, &x.values, observe));
        let channels = heads.count * heads.width;
        let mixed = Vec::from_iter(x.spans(channels)).into_par_iter().map(|own| {
            let mut mixed = vec![0.0; own.len()];
            let inputs = parts.each_ref().map(|part| &part[own.clone()]);
            KvCache::new(heads, own.len() / channels).attend(self.cpu, inputs, &mut mixed);
            mixed
        });
        Features { values: mixed.collect::<Vec<_>>().concat(), channels, sides: x.sides }
    }
}
