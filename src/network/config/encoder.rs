//! The layers of an encoder, which BERT and ViT share.

use super::keys::Keys;
use super::parts::{Activation, Stream, equal_heads, fix_plain_attention, in_place};
use crate::error::Result;
use crate::network::trace::{Bias, Formats, Trace};
use crate::network::{OperatorKind, product};

#[derive(Debug)]
pub(super) struct Encoder {
    pub hidden: u64,
    pub layers: u64,
    pub heads: u64,
    pub head_dim: u64,
    pub mlp: (u64, Activation),
}

impl Encoder {
    pub(super) fn read(keys: &Keys, head_dim: Option<u64>) -> Result<Self> {
        let (hidden, heads) =
            (keys.size("hidden_size", 768)?, keys.size("num_attention_heads", 12)?);
        fix_plain_attention(keys, heads, false)?;
        keys.fixed("is_decoder", false)?;
        let shared = || equal_heads(("hidden_size", hidden), ("num_attention_heads", heads));
        let activation = Activation::read(keys, "hidden_act", Activation::Gelu)?;
        Ok(Self {
            hidden,
            layers: keys.repeats("num_hidden_layers", 12)?,
            heads,
            head_dim: head_dim.map_or_else(shared, Ok)?,
            mlp: (keys.size("intermediate_size", 3072)?, activation),
        })
    }

    /// A layer's attention, with its residual sum. `module` holds its projections.
    pub(super) fn attention(
        &self,
        trace: &mut Trace<'_>,
        stream: Stream,
        (layer, module): (u64, &str),
        qkv_bias: Bias,
    ) -> Result<()> {
        let Self { heads, head_dim, .. } = *self;
        trace.scope = format!("encoder.layer.{layer}.attention.{module}.");
        for name in ["query", "key", "value"] {
            stream.project(trace, name, heads * head_dim, qkv_bias)?;
        }
        let shape = trace.self_attention(heads, heads, head_dim);
        trace.attention("attention", shape, false, Formats::default())?;
        trace.scope = format!("encoder.layer.{layer}.");
        stream.gather(trace, "attention.output.dense", heads * head_dim, Bias::With)?;
        stream.add(trace, "residual")
    }

    pub(super) fn mlp(&self, trace: &mut Trace<'_>, stream: Stream) -> Result<()> {
        stream.mlp(trace, ["intermediate.dense", "output.dense"], self.mlp)
    }

    /// A product and a tanh on the first token of each sequence.
    pub(super) fn pooler(&self, trace: &mut Trace<'_>, outputs: u64) -> Result<()> {
        let (layer, rows) = (("pooler.dense", OperatorKind::Head), trace.choices.batch);
        trace.linear(layer, rows, [outputs, self.hidden], Bias::With)?;
        in_place(trace, "pooler.tanh", 1, product(&[rows, outputs])?)
    }

    /// A product that gives so many outputs for each of so many tokens of each sequence.
    pub(super) fn classify(
        &self,
        trace: &mut Trace<'_>,
        name: &str,
        [tokens, outputs]: [u64; 2],
    ) -> Result<()> {
        let rows = trace.batched(tokens)?;
        trace.linear((name, OperatorKind::Head), rows, [outputs, self.hidden], Bias::With)
    }
}
