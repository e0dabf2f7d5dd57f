//! All that it takes to compute the output of an encoder or a classifier: its tensors, and the stages
//! that an input goes through.

use std::fmt;

use serde::Serialize;

use super::blueprint::{Linear, Norm, Slot, Tensors};
use crate::error::Result;
use crate::kernel::forward::{Activation, Heads};

#[derive(Debug, Clone)]
pub(crate) struct Pipeline {
    pub tensors: Tensors,
    pub input: Input,
    pub stages: Vec<Stage>,
    pub output: Output,
    /// How the names start of tensors that a checkpoint may hold, and that the output does not depend on.
    pub spare: &'static [&'static str],
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Input {
    Text(Tables),
    /// `sides` are a height and a width, if the model takes no others.
    Images {
        channels: usize,
        sides: Option<[usize; 2]>,
    },
}

/// The matrices whose rows add up to a token's embedding.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tables {
    pub tokens: usize,
    pub positions: usize,
    pub token_types: Option<usize>,
    /// RoBERTa's positions start after the number of its padding token.
    pub padding: Option<usize>,
    pub most_tokens: usize,
}

/// Each works on a row of channels for each token or pixel.
#[derive(Debug, Clone)]
pub(crate) enum Stage {
    Linear(Linear),
    Conv(Linear, Window),
    MaxPool(Window),
    LayerNorm {
        norm: Norm,
        epsilon: f32,
    },
    BatchNorm {
        gain: usize,
        bias: usize,
        mean: usize,
        variance: usize,
        epsilon: f32,
    },
    Activation(Activation),
    Tanh,
    /// With the products that give its queries, keys and values.
    Attention([Linear; 3], Heads),
    /// The sum of what two lists of stages make of the same rows.
    Residual {
        body: Vec<Stage>,
        shortcut: Vec<Stage>,
    },
    /// Puts a vector before each image's patches, and adds a row of a matrix to each of them.
    ClassToken {
        token: usize,
        positions: usize,
    },
    /// These two leave one row of each input.
    FirstRow,
    MeanRow,
}

/// Each is for the height and for the width.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub pad: [usize; 2],
}

/// What the stages give, or how an embedding is pooled from that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Output {
    Logits,
    Mean,
    FirstToken,
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Logits => "logits",
            Self::Mean => "mean pooling",
            Self::FirstToken => "first token",
        })
    }
}

impl Pipeline {
    /// From the text of a `config.json`. There is none for a type that is no encoder or classifier.
    pub(crate) fn of_config(text: &str) -> Result<Option<Self>> {
        super::config::pipeline::read(text)
    }
}

impl AsRef<Tensors> for Pipeline {
    fn as_ref(&self) -> &Tensors {
        &self.tensors
    }
}

impl Stage {
    /// Adds what `body` makes of the rows to them.
    pub(super) fn residual(body: impl IntoIterator<Item = Self>) -> Self {
        Self::Residual { body: Vec::from_iter(body), shortcut: Vec::new() }
    }
}

impl Window {
    /// A square that is centred on its pixel.
    pub(super) fn centred(kernel: usize, stride: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], pad: [kernel / 2; 2] }
    }

    /// Of an image that, with its padding, is no smaller than the kernel.
    pub(crate) fn outputs(&self, sides: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|at| (sides[at] + 2 * self.pad[at] - self.kernel[at]) / self.stride[at] + 1)
    }
}

/// Slots that no GGUF file has a place for.
impl Tensors {
    /// The first `row_axes` of its axes count its rows.
    pub(super) fn stored_matrix(&mut self, name: String, axes: &[u64], row_axes: usize) -> usize {
        self.matrices.push(slot(name, axes, row_axes));
        self.matrices.len() - 1
    }

    pub(super) fn stored_vector(&mut self, name: String, axes: &[u64]) -> usize {
        self.vectors.push(slot(name, axes, 0));
        self.vectors.len() - 1
    }

    /// A linear layer's or a convolution's. The first of `axes` are its outputs.
    pub(super) fn product(&mut self, module: &str, axes: &[u64], has_bias: bool) -> Linear {
        let matrix = self.stored_matrix(format!("{module}.weight"), axes, 1);
        let bias = has_bias.then(|| self.stored_vector(format!("{module}.bias"), &axes[..1]));
        Linear { matrix, bias }
    }

    pub(super) fn dense(&mut self, module: &str, shape: [u64; 2]) -> Stage {
        Stage::Linear(self.product(module, &shape, true))
    }

    pub(super) fn layer_norm(&mut self, module: &str, width: u64, epsilon: f32) -> Stage {
        let [gain, bias] = self.parts(module, ["weight", "bias"], width);
        Stage::LayerNorm { norm: Norm { gain, bias: Some(bias) }, epsilon }
    }

    pub(super) fn batch_norm(&mut self, module: &str, width: u64, epsilon: f32) -> Stage {
        let [gain, bias, mean, variance] =
            self.parts(module, ["weight", "bias", "running_mean", "running_var"], width);
        Stage::BatchNorm { gain, bias, mean, variance, epsilon }
    }

    fn parts<const N: usize>(&mut self, module: &str, parts: [&str; N], width: u64) -> [usize; N] {
        parts.map(|part| self.stored_vector(format!("{module}.{part}"), &[width]))
    }
}

fn slot(name: String, axes: &[u64], row_axes: usize) -> Slot {
    let axes = Vec::from_iter(axes.iter().map(|size| *size as usize));
    // No file has a tensor whose size overflows, so the check of its axes refuses one.
    let size = |axes: &[usize]| axes.iter().copied().fold(1, usize::saturating_mul);
    let shape = [size(&axes[..row_axes]), size(&axes[row_axes..])];
    Slot { name, gguf_name: String::new(), shape, axes: Some(axes) }
}
