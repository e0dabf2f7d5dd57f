//! The keys that change a model's values and none of its counts.

use std::f64::consts::TAU;

use serde_json::Value;

use super::keys::{Keys, number, wrong};
use crate::error::{Error, Result};
use crate::kernel::forward::Activation;
use crate::network::blueprint::{Rope, cannot_run};

/// Sixteen times the widest head. Frequencies are made before any tensor shows a config to be false.
const MOST_ROTATED: u64 = 4096;

/// A finite number above zero, if the key is there.
pub(super) fn given(keys: &Keys, key: &'static str) -> Result<Option<f64>> {
    keys.get(key).map(|value| above_zero(key, value)).transpose()
}

fn above_zero(key: &str, value: &Value) -> Result<f64> {
    let is_usable = |own: &f64| *own > 0.0 && (*own as f32).is_finite();
    number(value).filter(is_usable).ok_or_else(|| wrong(key, "a number above zero", value))
}

pub(super) fn positive(keys: &Keys, key: &'static str, default: f64) -> Result<f64> {
    Ok(given(keys, key)?.unwrap_or(default))
}

fn needed(keys: &Keys, key: &'static str) -> Result<f64> {
    given(keys, key)?.ok_or_else(|| Error::input(format!("its rotary scaling lacks `{key}`")))
}

/// The reader of counts has refused any other name. A default GELU is the one by tanh in every type.
pub(super) fn activation(
    keys: &Keys,
    key: &'static str,
    default: Activation,
) -> Result<Activation> {
    Ok(match keys.text(key)?.map(str::to_lowercase).as_deref() {
        None => default,
        Some("silu" | "swish") => Activation::Silu,
        Some("relu") => Activation::Relu,
        Some("gelu" | "gelu_python") => Activation::Gelu,
        Some(_) => Activation::GeluTanh,
    })
}

pub(super) fn start_token(keys: &Keys, vocabulary: u64) -> Option<u32> {
    let token = keys.get("bos_token_id").and_then(Value::as_u64);
    token.filter(|token| *token < vocabulary).map(|token| token as u32)
}

/// Where a config keeps the rotary settings of some layers.
pub(super) struct RopeKeys {
    /// Their entry in a `rope_parameters` that has one for each type of layer.
    pub layer_type: &'static str,
    /// The key of the base in older configs, and its default.
    pub base: (&'static str, f64),
    /// Whether settings that name no type of layer are for these.
    pub takes_shared: bool,
}

/// The rotation of `width` elements of a head, and the longest sequence for which it holds.
pub(super) fn rope(
    keys: &Keys,
    place: &RopeKeys,
    width: u64,
    positions: u64,
) -> Result<(Rope, u64)> {
    let parent =
        if keys.get("rope_scaling").is_some() { "rope_scaling" } else { "rope_parameters" };
    let shared = keys.part(parent)?;
    let own = match shared.get(place.layer_type).is_some() || !place.takes_shared {
        true => shared.part(place.layer_type)?,
        false => shared,
    };
    let base = given(&own, "rope_theta")?.unwrap_or(positive(keys, place.base.0, place.base.1)?);
    if !width.is_multiple_of(2) || width > MOST_ROTATED {
        return Err(cannot_run(format!(
            "it rotates {width} elements of a head, which is odd or over {MOST_ROTATED}"
        )));
    }
    let plain = (0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64));
    const ORIGINAL: &str = "original_max_position_embeddings";
    let original = given(keys, ORIGINAL)?.or(given(&own, ORIGINAL)?).unwrap_or(positions as f64);
    let stretch = || positive(&own, "factor", positions as f64 / original);
    let kind = own.text("rope_type")?.or(own.text("type")?).unwrap_or("default");
    let (mut amplitude, mut longest) = (1.0, positions);
    let frequencies = match kind.trim().to_lowercase().as_str() {
        // Dynamic scaling starts only past `positions`.
        "default" | "dynamic" => plain.collect(),
        "linear" => {
            let factor = needed(&own, "factor")?;
            plain.map(|frequency| frequency / factor).collect()
        }
        "llama3" => {
            let factor = needed(&own, "factor")?;
            let (low, high) = (needed(&own, "low_freq_factor")?, needed(&own, "high_freq_factor")?);
            let kept = |frequency: f64| (original * frequency / TAU - low) / (high - low);
            plain.map(|frequency| blend(frequency, factor, kept(frequency))).collect()
        }
        "yarn" => {
            let factor = stretch()?;
            let gain = |weight: f64| 1.0 + 0.1 * weight * factor.max(1.0).ln();
            let weights = own.number_or_null("mscale", None)?;
            let weights = weights.zip(own.number_or_null("mscale_all_dim", None)?);
            let weights = weights.filter(|(own, all)| *own != 0.0 && *all != 0.0);
            let usual = weights.map_or(gain(1.0), |(own, all)| gain(own) / gain(all));
            amplitude = positive(&own, "attention_factor", usual)?;
            let pair_of =
                |turns: f64| width as f64 * (original / (turns * TAU)).ln() / (2.0 * base.ln());
            let mut low = pair_of(positive(&own, "beta_fast", 32.0)?);
            let mut high = pair_of(positive(&own, "beta_slow", 1.0)?);
            if own.switch("truncate", true)? {
                (low, high) = (low.floor(), high.ceil());
            }
            let (low, high) = (low.max(0.0), high.min(width as f64 - 1.0));
            let span = if high == low { 0.001 } else { high - low };
            let kept = |pair: usize| 1.0 - (pair as f64 - low) / span;
            plain
                .enumerate()
                .map(|(pair, frequency)| blend(frequency, factor, kept(pair)))
                .collect()
        }
        "longrope" | "su" => {
            const KEY: &str = "short_factor";
            let value = own.get(KEY).unwrap_or(&Value::Null);
            let factors = value.as_array().filter(|all| all.len() as u64 == width / 2);
            let factors =
                factors.ok_or_else(|| wrong(KEY, "a number for each rotated pair", value))?;
            let usual = (1.0 + stretch()?.max(1.0).ln() / original.ln()).sqrt();
            (amplitude, longest) = (positive(&own, "attention_factor", usual)?, original as u64);
            let divided = |(frequency, factor)| Ok(frequency / above_zero(KEY, factor)?);
            plain.zip(factors).map(divided).collect::<Result<_>>()?
        }
        other => return Err(cannot_run(format!("its rotary scaling is `{other}`"))),
    };
    Ok((Rope { frequencies, amplitude }, longest))
}

/// From a frequency that is slowed by `factor` to one that is kept.
fn blend(frequency: f64, factor: f64, kept: f64) -> f64 {
    let kept = kept.clamp(0.0, 1.0);
    frequency * (kept + (1.0 - kept) / factor)
}
