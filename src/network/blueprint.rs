//! All that it takes to compute a dense decoder's output: its tensors, their order, and its constants.
//! The readers that count a network make it, so both have the same shapes.

use super::gguf::Place;
use super::weights::TensorNames;
use super::{Network, Setting, runtime};
use crate::error::{Error, Result};
use crate::format::Scheme;
use crate::kernel::forward::{Activation, Heads};
use crate::network::storage::Storage;

#[derive(Debug, Clone)]
pub(crate) struct Blueprint {
    pub tensors: Tensors,
    pub hidden: usize,
    pub vocabulary: usize,
    /// The longest sequence that it was made for.
    pub positions: usize,
    /// The token that a text starts with.
    pub start_token: Option<u32>,
    /// Matrices that are looked up.
    pub token_table: usize,
    pub position_table: Option<usize>,
    pub blocks: Vec<Block>,
    pub last_norm: Norm,
    /// It is `token_table` if they are tied.
    pub head: usize,
    pub activation: Activation,
    pub epsilon: f32,
    /// Gemma's checkpoints store each gain less one.
    pub gain_offset: f32,
    pub embedding_scale: f32,
    pub residual_scale: f32,
    pub logit_scale: f32,
    pub logit_cap: Option<f32>,
    /// Rotated pairs are neighbours, and not half a head apart.
    pub interleaves_pairs: bool,
    /// GPT-2's checkpoints store the matrices of their blocks as inputs by outputs.
    pub transposes_blocks: bool,
    /// The vector of a GGUF file that divides each rotary frequency.
    pub frequency_divisors: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Block {
    pub attention: Sublayer,
    pub heads: Heads,
    /// Of the queries and of the keys.
    pub qk_norms: Option<[Norm; 2]>,
    pub rope: Option<Rope>,
    pub mlp: Sublayer,
    /// The first half of the MLP's inner values gates the second.
    pub is_gated: bool,
}

/// What is added to the residual stream.
#[derive(Debug, Clone)]
pub(crate) struct Sublayer {
    pub norm_before: Option<Norm>,
    /// One fused product, or one for each part.
    pub inputs: Vec<Linear>,
    pub output: Linear,
    pub norm_after: Option<Norm>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Linear {
    pub matrix: usize,
    pub bias: Option<usize>,
}

/// A layer norm if it has a bias, and otherwise an RMS norm.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Norm {
    pub gain: usize,
    pub bias: Option<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Rope {
    /// Of each pair, in radians a position.
    pub frequencies: Vec<f64>,
    pub amplitude: f64,
}

/// The tensors that the indices of a blueprint stand for.
#[derive(Debug, Clone)]
pub(crate) struct Tensors {
    pub matrices: Vec<Slot>,
    pub vectors: Vec<Slot>,
    names: TensorNames,
}

#[derive(Debug, Clone)]
pub(crate) struct Slot {
    /// In a checkpoint, without its prefix.
    pub name: String,
    /// Empty in a model that is read from checkpoints only.
    pub gguf_name: String,
    /// A vector has one row.
    pub shape: [usize; 2],
    /// Its shape in a checkpoint, where that may be other than `shape`.
    pub axes: Option<Vec<usize>>,
}

impl Tensors {
    pub(super) fn new(prefix: &'static str) -> Self {
        let names = TensorNames { prefix, ..TensorNames::default() };
        Self { matrices: Vec::new(), vectors: Vec::new(), names }
    }

    /// A checkpoint's name for a tensor, as a slot has it.
    pub(crate) fn bare(&self, name: &str) -> String {
        let name = self.names.bare(name);
        // The first BERT checkpoints have TensorFlow's names.
        name.replace("LayerNorm.gamma", "LayerNorm.weight")
            .replace("LayerNorm.beta", "LayerNorm.bias")
    }

    pub(super) fn matrix(&mut self, module: &str, shape: [u64; 2]) -> usize {
        let name = format!("{module}.weight");
        let gguf_name = Place::of(&name).and_then(|place| place.tensors().next());
        let gguf_name = gguf_name.expect("GGUF has a place for each matrix of a dense decoder");
        let shape = shape.map(|size| size as usize);
        self.matrices.push(Slot { name, gguf_name, shape, axes: None });
        self.matrices.len() - 1
    }

    /// The matrix that predicts tokens, which has the shape of their table.
    pub(super) fn head(&mut self, token_table: usize, is_tied: bool) -> usize {
        let shape = self.matrices[token_table].shape.map(|size| size as u64);
        if is_tied { token_table } else { self.matrix("lm_head", shape) }
    }

    pub(super) fn vector(&mut self, name: String, gguf_name: String, length: u64) -> usize {
        self.vectors.push(Slot { name, gguf_name, shape: [1, length as usize], axes: None });
        self.vectors.len() - 1
    }

    pub(super) fn linear(&mut self, module: &str, shape: [u64; 2], has_bias: bool) -> Linear {
        let matrix = self.matrix(module, shape);
        let gguf_name = self.matrices[matrix].gguf_name.replace(".weight", ".bias");
        let bias = has_bias.then(|| self.vector(format!("{module}.bias"), gguf_name, shape[0]));
        Linear { matrix, bias }
    }

    /// `modules` are its names in a checkpoint and in a GGUF file.
    pub(super) fn norm(&mut self, modules: [&str; 2], width: u64, has_bias: bool) -> Norm {
        let mut vector = |kind: &str| {
            let [name, gguf_name] = modules.map(|module| format!("{module}.{kind}"));
            self.vector(name, gguf_name, width)
        };
        Norm { gain: vector("weight"), bias: has_bias.then(|| vector("bias")) }
    }
}

impl AsRef<Tensors> for Blueprint {
    fn as_ref(&self) -> &Tensors {
        &self.tensors
    }
}

impl Blueprint {
    /// From the text of a Hugging Face `config.json`.
    pub(crate) fn of_config(text: &str) -> Result<Self> {
        super::config::blueprint(text)
    }

    pub(crate) fn of_gguf(file: &crate::gguf::Gguf) -> Result<Self> {
        super::gguf::blueprint(file)
    }

    /// The block that multiplies by a matrix, if one does.
    pub(crate) fn block_of(&self, matrix: usize) -> Option<usize> {
        let has =
            |own: &Sublayer| own.inputs.iter().chain([&own.output]).any(|one| one.matrix == matrix);
        self.blocks.iter().position(|block| has(&block.attention) || has(&block.mlp))
    }
}

/// `why` goes on from "since".
pub(crate) fn cannot_run(why: impl std::fmt::Display) -> Error {
    Error::input(format!("the forward pass cannot run it, since {why}"))
}

impl Network {
    /// The scheme that a setting gives each matrix of this network's blueprint.
    pub(crate) fn schemes(&self, setting: &Setting, blueprint: &Blueprint) -> Result<Vec<Scheme>> {
        // It refuses a plan for another network.
        self.step(setting)?;
        let setting = &runtime::adapted(setting, &self.outline)?;
        let mixed = setting.mix.map(|mix| self.mixed(mix)).transpose()?;
        let storage = mixed.as_ref().map(|mixed| mixed as &dyn Storage);
        let (trace, _) = self.trace(setting, storage.or(self.outline.storage_under(setting)))?;
        let scheme = |slot: &Slot| {
            let scheme = trace.weights.scheme(&slot.name);
            scheme.ok_or_else(|| Error::input(format!("{} has no `{}`", self.name(), slot.name)))
        };
        blueprint.tensors.matrices.iter().map(scheme).collect()
    }
}
