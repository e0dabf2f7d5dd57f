//! The layers of a transformer that sees all of its input at once.

use super::activation;
use crate::error::Result;
use crate::kernel::forward::{Activation, Heads};
use crate::network::blueprint::Tensors;
use crate::network::config::constants::positive;
use crate::network::config::encoder::Encoder;
use crate::network::config::keys::Keys;
use crate::network::pipeline::Stage;

pub(super) const USUAL_EPSILON: f64 = 1e-12;

pub(super) struct Transformer {
    pub hidden: u64,
    pub layers: u64,
    pub heads: u64,
    pub head_dim: u64,
    pub inner: u64,
    pub activation: Activation,
    pub epsilon: f32,
    pub has_qkv_bias: bool,
}

/// What a checkpoint calls the modules of a layer.
pub(super) struct Layout {
    pub layers: &'static str,
    /// Queries, keys, values and the output.
    pub attention: [&'static str; 4],
    pub mlp: [&'static str; 2],
    /// Of attention, and of the MLP.
    pub norms: [&'static str; 2],
    /// A norm comes before its sublayer, and not after the residual sum.
    pub norms_first: bool,
}

impl Transformer {
    /// From BERT's keys.
    pub(super) fn read(keys: &Keys, head_dim: Option<u64>) -> Result<Self> {
        let Encoder { hidden, layers, heads, head_dim, mlp: (inner, _) } =
            Encoder::read(keys, head_dim)?;
        Ok(Self {
            hidden,
            layers,
            heads,
            head_dim,
            inner,
            activation: activation(keys, "hidden_act", Activation::Gelu)?,
            epsilon: positive(keys, "layer_norm_eps", USUAL_EPSILON)? as f32,
            has_qkv_bias: true,
        })
    }

    pub(super) fn norm(&self, tensors: &mut Tensors, module: &str) -> Stage {
        tensors.layer_norm(module, self.hidden, self.epsilon)
    }

    pub(super) fn stages(&self, tensors: &mut Tensors, layout: &Layout) -> Vec<Stage> {
        let Self { hidden, inner, .. } = *self;
        let (count, width) = (self.heads as usize, self.head_dim as usize);
        let heads = Heads {
            count,
            kv_count: count,
            width,
            is_causal: false,
            window: None,
            score_scale: (width as f32).powf(-0.5),
            score_cap: None,
        };
        let (all_heads, mut stages) = (self.heads * self.head_dim, Vec::new());
        for layer in 0..self.layers {
            let module = |name: &str| format!("{}.{layer}.{name}", layout.layers);
            let ([qkv @ .., output], [up, down]) = (layout.attention, layout.mlp);
            let qkv = qkv.map(|name| {
                tensors.product(&module(name), &[all_heads, hidden], self.has_qkv_bias)
            });
            let attention = vec![
                Stage::Attention(qkv, heads),
                tensors.dense(&module(output), [hidden, all_heads]),
            ];
            let mlp = vec![
                tensors.dense(&module(up), [inner, hidden]),
                Stage::Activation(self.activation),
                tensors.dense(&module(down), [hidden, inner]),
            ];
            for (body, norm) in [attention, mlp].into_iter().zip(layout.norms) {
                let norm = self.norm(tensors, &module(norm));
                match layout.norms_first {
                    true => stages.push(Stage::residual([norm].into_iter().chain(body))),
                    false => stages.extend([Stage::residual(body), norm]),
                }
            }
        }
        stages
    }
}
