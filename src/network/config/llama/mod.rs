//! The decoders of Llama's design: RMS norms, rotary positions and a gated MLP. This file reads the
//! seven types, each with its own defaults and its own keys.

mod layers;

use std::sync::Arc;

use serde_json::Value;

use super::Reading;
use super::keys::{Keys, number, wrong};
use super::parts::{Activation, DecoderHead, equal_heads};
use crate::error::{Error, Result};
use crate::network::outline::Length;
use crate::network::trace::Bias;
use crate::network::weights::TensorNames;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Type {
    Llama,
    Mistral,
    Mixtral,
    Qwen2,
    Qwen3,
    Gemma2,
    Phi3,
}

#[derive(Debug)]
struct Decoder {
    design: Type,
    vocabulary: u64,
    hidden: u64,
    inner: u64,
    heads: u64,
    kv_heads: u64,
    head_dim: u64,
    /// The part of each head that is rotated by its position.
    rotary_dim: u64,
    /// One for each layer.
    windows: Vec<Option<u64>>,
    activation: Activation,
    qkv_bias: Bias,
    output_bias: Bias,
    mlp_bias: Bias,
    experts: Option<Experts>,
    caps_scores: bool,
    caps_logits: bool,
    head: DecoderHead,
}

#[derive(Debug, Clone, Copy)]
struct Experts {
    stored: u64,
    per_token: u64,
}

struct Defaults {
    vocabulary: u64,
    hidden: u64,
    inner: u64,
    layers: u64,
    heads: u64,
    /// Without it, as many as the heads.
    kv_heads: Option<u64>,
    /// Without it, the hidden size over the heads.
    head_dim: Option<u64>,
    positions: u64,
    window: Option<u64>,
}

impl Type {
    fn defaults(self) -> Defaults {
        let llama = Defaults {
            vocabulary: 32_000,
            hidden: 4096,
            inner: 11_008,
            layers: 32,
            heads: 32,
            kv_heads: None,
            head_dim: None,
            positions: 2048,
            window: None,
        };
        let window = Some(4096);
        let mixtral = Defaults { inner: 14_336, kv_heads: Some(8), positions: 131_072, ..llama };
        let qwen = Defaults {
            vocabulary: 151_936,
            inner: 22_016,
            kv_heads: Some(32),
            positions: 32_768,
            window,
            ..llama
        };
        match self {
            Type::Llama => llama,
            Type::Mistral => Defaults { window, ..mixtral },
            Type::Mixtral => mixtral,
            Type::Qwen2 => qwen,
            Type::Qwen3 => Defaults { head_dim: Some(128), ..qwen },
            Type::Phi3 => {
                Defaults { vocabulary: 32_064, hidden: 3072, inner: 8192, positions: 4096, ..llama }
            }
            Type::Gemma2 => Defaults {
                vocabulary: 256_000,
                hidden: 2304,
                inner: 9216,
                layers: 26,
                heads: 8,
                kv_heads: Some(4),
                head_dim: Some(256),
                positions: 8192,
                window,
            },
        }
    }
}

pub(super) fn read(keys: &Keys, stem: &str) -> Result<Reading> {
    let design = match stem {
        "Mistral" => Type::Mistral,
        "Mixtral" => Type::Mixtral,
        "Qwen2" => Type::Qwen2,
        "Qwen3" => Type::Qwen3,
        "Gemma2" => Type::Gemma2,
        "Phi3" => Type::Phi3,
        _ => Type::Llama,
    };
    let (defaults, is_gemma) = (design.defaults(), design == Type::Gemma2);
    let hidden = keys.size("hidden_size", defaults.hidden)?;
    let [heads, kv_heads, head_dim] = heads(keys, &defaults, hidden)?;
    let [qkv_bias, output_bias, mlp_bias] = biases(keys, design)?.map(Bias::from);
    let is_capped =
        |key| Ok::<_, Error>(is_gemma && keys.number_or_null(key, Some(1.0))?.is_some());
    keys.fixed("is_causal", true)?;
    let decoder = Decoder {
        design,
        vocabulary: keys.size("vocab_size", defaults.vocabulary)?,
        hidden,
        inner: keys.size("intermediate_size", defaults.inner)?,
        heads,
        kv_heads,
        head_dim,
        rotary_dim: rotary_dim(keys, design, head_dim)?,
        windows: windows(keys, design, &defaults)?,
        // Gemma 2's configs have a `hidden_act` too, which its code does not read.
        activation: match is_gemma {
            true => Activation::read(keys, "hidden_activation", Activation::Gelu)?,
            false => Activation::read(keys, "hidden_act", Activation::Silu)?,
        },
        qkv_bias,
        output_bias,
        mlp_bias,
        experts: (design == Type::Mixtral).then(|| experts(keys)).transpose()?,
        caps_scores: is_capped("attn_logit_softcapping")?,
        caps_logits: is_capped("final_logit_softcapping")?,
        head: DecoderHead::read(keys, [stem, "ForCausalLM"], is_gemma)?,
    };
    Ok(Reading {
        generates: decoder.head.generates(),
        length: length(keys, &defaults)?,
        tensor_names: TensorNames {
            prefix: "model.",
            spare: &[],
            others: Some(names_since_transformers_5),
        },
        layers: Arc::new(decoder),
    })
}

/// That release calls a mixture `mlp`, and stacks the matrices of all its experts in two tensors.
fn names_since_transformers_5(tensor: &str) -> Vec<String> {
    let Some((layer, own)) = tensor.split_once(".block_sparse_moe.") else { return Vec::new() };
    let mut names = vec![own.to_owned()];
    if let ["experts", expert, matrix, _] = Vec::from_iter(own.split('.'))[..] {
        let (alone, stack) = match matrix {
            "w1" => ("gate_proj", "gate_up_proj"),
            "w3" => ("up_proj", "gate_up_proj"),
            _ => ("down_proj", "down_proj"),
        };
        names.extend([format!("experts.{expert}.{alone}.weight"), format!("experts.{stack}")]);
        names.push(format!("experts.{stack}.weight"));
    }
    let under = |module| names.iter().map(move |name| format!("{layer}.{module}.{name}"));
    under("mlp").chain(under("block_sparse_moe")).collect()
}

/// The heads, the KV heads and the width of each.
fn heads(keys: &Keys, defaults: &Defaults, hidden: u64) -> Result<[u64; 3]> {
    let heads = keys.size("num_attention_heads", defaults.heads)?;
    let kv_heads = keys.size_or_null("num_key_value_heads", defaults.kv_heads)?.unwrap_or(heads);
    equal_heads(("num_attention_heads", heads), ("num_key_value_heads", kv_heads))?;
    let head_dim = match keys.size_or_null("head_dim", defaults.head_dim)? {
        Some(head_dim) => head_dim,
        None => equal_heads(("hidden_size", hidden), ("num_attention_heads", heads))?,
    };
    keys.note_derived("num_key_value_heads", kv_heads);
    keys.note_derived("head_dim", head_dim);
    Ok([heads, kv_heads, head_dim])
}

/// `linear`, `dynamic` and `yarn` scaling stretch the positions by their factor. Under the other
/// kinds, `max_position_embeddings` is the stretched length already.
fn length(keys: &Keys, defaults: &Defaults) -> Result<Length> {
    const KEY: &str = "max_position_embeddings";
    let Some(stated) = keys.span(KEY, Some(defaults.positions))? else { return Ok(Length::Any) };
    let stretched = |parent| {
        let scaling = keys.get(parent)?;
        let kind = ["rope_type", "type"].iter().find_map(|key| scaling.get(key)?.as_str())?;
        let original = scaling.get("original_max_position_embeddings").and_then(number);
        let most = original.unwrap_or(stated as f64) * number(scaling.get("factor")?)?;
        let stretches =
            ["linear", "dynamic", "yarn"].contains(&kind.trim().to_lowercase().as_str());
        (stretches && most.is_finite() && most > stated as f64).then_some(most as u64)
    };
    Ok(match stretched("rope_scaling").or_else(|| stretched("rope_parameters")) {
        Some(most) => Length::TrainedTo("scaled `max_position_embeddings`", most),
        None => Length::TrainedTo("`max_position_embeddings`", stated),
    })
}

/// Of the query, key and value projections; of the output projection; and of the MLP.
fn biases(keys: &Keys, design: Type) -> Result<[bool; 3]> {
    let mlp = design == Type::Llama && keys.switch("mlp_bias", false)?;
    match design {
        Type::Llama | Type::Qwen3 | Type::Gemma2 => {
            keys.switch("attention_bias", false).map(|attention| [attention, attention, mlp])
        }
        Type::Qwen2 => {
            keys.fixed("attention_bias", true)?;
            keys.fixed("qkv_bias", true).map(|()| [true, false, false])
        }
        Type::Mistral | Type::Mixtral | Type::Phi3 => Ok([false; 3]),
    }
}

/// The other rotary settings change the angles, and not the work.
fn rotary_dim(keys: &Keys, design: Type, head_dim: u64) -> Result<u64> {
    const KEY: &str = "partial_rotary_factor";
    let nested = |parent| keys.get(parent)?.get(KEY).filter(|value| !value.is_null());
    let given = [nested("rope_scaling"), nested("rope_parameters"), keys.get(KEY)];
    let Some(value) = given.into_iter().flatten().next() else { return Ok(head_dim) };
    match value.as_f64() {
        Some(1.0) => Ok(head_dim),
        Some(share @ 0.0..1.0) if design == Type::Phi3 => Ok((head_dim as f64 * share) as u64),
        _ if design == Type::Phi3 => Err(wrong(KEY, "from 0 to 1", value)),
        _ => Err(wrong(KEY, "1 in this `model_type`", value)),
    }
}

fn windows(keys: &Keys, design: Type, defaults: &Defaults) -> Result<Vec<Option<u64>>> {
    let layers = keys.repeats("num_hidden_layers", defaults.layers)?;
    let is_qwen = matches!(design, Type::Qwen2 | Type::Qwen3);
    let window = match design {
        Type::Llama => keys.fixed("sliding_window", Value::Null).map(|()| None)?,
        _ if is_qwen && !keys.switch("use_sliding_window", false)? => None,
        _ => {
            let window = keys.span("sliding_window", defaults.window)?;
            keys.note_derived("sliding_window", window.unwrap_or(0));
            window
        }
    };
    if window.is_some() && !is_qwen {
        keys.fixed("use_sliding_window", true)?;
    }
    let first = if is_qwen && window.is_some() { keys.count("max_window_layers", 28)? } else { 0 };
    let slides = |layer: u64| layer >= first && (design != Type::Gemma2 || layer.is_multiple_of(2));
    let usual = Vec::from_iter((0..layers).map(|layer| window.filter(|_| slides(layer))));
    let Some(types) = keys.texts("layer_types")? else { return Ok(usual) };
    if types.len() != usual.len() {
        let listed = types.len();
        return Err(Error::input(format!(
            "`layer_types` lists {listed} layers, and `num_hidden_layers` is {layers}"
        )));
    }
    let window_of = |name: &&str| match (*name, window) {
        ("full_attention", _) => Ok(None),
        ("sliding_attention", Some(_)) => Ok(window),
        ("sliding_attention", None) => Err(Error::input(
            "`layer_types` has `sliding_attention`, and `sliding_window` is null or turned off",
        )),
        _ => Err(Error::input(format!("`layer_types` has `{name}`, which is not handled"))),
    };
    let listed = types.iter().map(window_of).collect::<Result<Vec<_>>>()?;
    if matches!(design, Type::Mixtral | Type::Phi3) && listed != usual {
        return Err(Error::input(
            "`layer_types` is not handled: in this `model_type` all layers have the window",
        ));
    }
    Ok(listed)
}

fn experts(keys: &Keys) -> Result<Experts> {
    let key = keys.either("num_local_experts", "num_experts")?;
    let (stored, per_token) = (keys.repeats(key, 8)?, keys.repeats("num_experts_per_tok", 2)?);
    if per_token > stored {
        return Err(Error::input(format!(
            "`num_experts_per_tok` ({per_token}) cannot exceed `{key}` ({stored})"
        )));
    }
    Ok(Experts { stored, per_token })
}
