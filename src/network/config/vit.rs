//! The vision transformer: a convolution that cuts patches, then an encoder with layer norms
//! before each block.

use std::sync::Arc;

use serde_json::Value;

use super::encoder::Encoder;
use super::keys::{Keys, size, wrong};
use super::parts::{Stream, labels};
use super::{Reading, head};
use crate::error::{Error, Result};
use crate::network::outline::Length;
use crate::network::trace::{Bias, Trace};
use crate::network::weights::TensorNames;
use crate::network::{Layers, OperatorKind, product};
use crate::op::{Axis, Conv2d, Op};

#[derive(Debug)]
struct Vit {
    encoder: Encoder,
    channels: u64,
    axes: [Axis; 2],
    qkv_bias: Bias,
    /// A classifier, or else the pooler.
    classifies: bool,
    outputs: u64,
}

pub(super) fn read(keys: &Keys, stem: &str) -> Result<Reading> {
    let encoder = Encoder::read(keys, keys.size_or_null("head_dim", None)?)?;
    let (image, patch) = (pair(keys, "image_size", 224)?, pair(keys, "patch_size", 16)?);
    let axes = [0, 1].map(|at| Axis::new(image[at], patch[at], patch[at]));
    let patches = axes[0].outputs() * axes[1].outputs();
    if patches == 0 {
        return Err(Error::input("`patch_size` cannot exceed `image_size`"));
    }
    let classifies = head(keys, stem, &[("ForImageClassification", true), ("Model", false)])?;
    let outputs = if classifies {
        labels(keys)?
    } else {
        keys.fixed("pooler_act", "tanh")?;
        keys.size_or_null("pooler_output_size", None)?.unwrap_or(encoder.hidden)
    };
    let (channels, qkv_bias) =
        (keys.size("num_channels", 3)?, keys.switch("qkv_bias", true)?.into());
    Ok(Reading {
        generates: false,
        length: Length::Fixed(patches + 1),
        tensor_names: TensorNames { prefix: "vit.", spare: &["pooler.dense.weight"], others: None },
        layers: Arc::new(Vit { encoder, channels, axes, qkv_bias, classifies, outputs }),
    })
}

/// A height and a width, or one size for both.
pub(super) fn pair(keys: &Keys, key: &'static str, default: u64) -> Result<[u64; 2]> {
    match keys.raw(key) {
        Some(value @ Value::Array(sides)) => match &sides[..] {
            [height, width] => Ok([size(key, height)?, size(key, width)?]),
            _ => Err(wrong(key, "one size or two", value)),
        },
        _ => Ok([keys.size(key, default)?; 2]),
    }
}

impl Layers for Vit {
    fn trace(&self, trace: &mut Trace<'_>) -> Result<()> {
        let encoder = &self.encoder;
        let stream = Stream::begin(trace, encoder.hidden)?;
        self.embed(trace, stream)?;
        for layer in 0..encoder.layers {
            stream.norm(trace, "layernorm", Op::Layernorm)?;
            encoder.attention(trace, stream, (layer, "attention"), self.qkv_bias)?;
            stream.norm(trace, "layernorm", Op::Layernorm)?;
            encoder.mlp(trace, stream)?;
        }
        trace.scope.clear();
        stream.norm(trace, "layernorm", Op::Layernorm)?;
        match self.classifies {
            true => encoder.classify(trace, "classifier", [1, self.outputs]),
            false => encoder.pooler(trace, self.outputs),
        }
    }
}

impl Vit {
    /// The patches and the class token, each with its position added.
    fn embed(&self, trace: &mut Trace<'_>, stream: Stream) -> Result<()> {
        let (c_in, c_out, axes) = (self.channels, stream.width, self.axes);
        let patch = product(&[c_in, axes[0].kernel, axes[1].kernel])?;
        let filters = trace.store("embeddings.patch_embeddings.projection", [c_out, patch])?;
        let conv = Conv2d { batch: trace.choices.batch, c_in, c_out, axes, groups: 1, bias: true };
        trace.conv(("patch_embeddings", OperatorKind::Conv), conv, (filters, false), None)?;
        trace.weights.vector(stream.width)?;
        let (name, shape) = ("embeddings.position_embeddings".into(), [trace.context(), c_out]);
        let positions = trace.weights.matrix(name, shape, None)?;
        trace.lookup("position_embeddings", positions, stream.rows)?;
        stream.add(trace, "add_positions")
    }
}
