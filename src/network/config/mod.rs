//! Reads a Hugging Face `config.json`. An omitted key takes its type's default in the transformers
//! library, and tensors have the names that they have in checkpoints.

mod bert;
#[cfg(feature = "accuracy")]
mod constants;
mod decoder;
mod encoder;
mod gpt2;
mod keys;
mod misnamed;
mod multimodal;
mod parts;
#[cfg(feature = "accuracy")]
pub(super) mod pipeline;
mod quantised;
mod unhandled;
mod vit;

use std::sync::Arc;

use self::decoder::designs::{DESIGNS, Design};
use self::keys::Keys;
use self::multimodal::{MULTIMODAL, Multimodal};
pub(super) use self::quantised::read_beside;
use super::outline::{Length, Outline};
use super::weights::TensorNames;
use super::{Layers, Network};
use crate::error::{Error, Result};
use crate::format::Format;

/// What a type's reader finds in a config.
struct Reading {
    layers: Arc<dyn Layers>,
    generates: bool,
    length: Length,
    tensor_names: TensorNames,
}

/// A `model_type`.
#[derive(Clone, Copy)]
struct Type {
    name: &'static str,
    /// How its classes' names start, and how the usual one ends.
    stem: &'static str,
    usual_class: &'static str,
    reader: Reader,
}

#[derive(Clone, Copy)]
enum Reader {
    Decoder(&'static Design),
    Multimodal(&'static Multimodal),
    /// It takes the stem.
    Own(fn(&Keys, &str) -> Result<Reading>),
}

fn types() -> impl Iterator<Item = Type> {
    let of = |name, stem, usual_class, reader| Type { name, stem, usual_class, reader };
    let decoders = (DESIGNS.iter())
        .map(move |own| of(own.model_type, own.stem, decoder::GENERATOR, Reader::Decoder(own)));
    let multimodal = MULTIMODAL.iter().map(move |own| {
        of(own.text.model_type, own.text.stem, multimodal::GENERATOR, Reader::Multimodal(own))
    });
    decoders.chain(multimodal).chain([
        of("gpt2", "GPT2", "LMHeadModel", Reader::Own(gpt2::read)),
        of("bert", "Bert", "ForMaskedLM", Reader::Own(bert::read)),
        of("vit", "ViT", "ForImageClassification", Reader::Own(vit::read)),
    ])
}

pub(super) fn read(text: &str, name: String) -> Result<Network> {
    let keys = Keys::parse(text)?;
    let all = || Vec::from_iter(types().map(|own| own.name)).join(", ");
    let given = (keys.text("model_type")?)
        .ok_or_else(|| Error::input(format!("`model_type` is missing; it is one of {}", all())))?;
    // All are listed: the nearest name is another architecture, which must not stand in for it.
    let Type { name: model_type, stem, usual_class, reader } =
        (types().find(|own| own.name.eq_ignore_ascii_case(given.trim()))).ok_or_else(|| {
            Error::input(format!(
                "unknown `model_type` `{given}`; those that are read are {}, and any other network \
                 can be written as a YAML list of layers",
                all()
            ))
        })?;
    unhandled::refuse_own_code(&keys, model_type, stem)?;
    let Reading { layers, generates, length, tensor_names } = match reader {
        Reader::Decoder(design) => decoder::read(&keys, design),
        Reader::Multimodal(own) => own.read(&keys),
        Reader::Own(read) => read(&keys, stem),
    }?;
    let format = stored_format(&keys)?;
    let mut warnings = Vec::new();
    if keys.texts("architectures")?.unwrap_or_default().is_empty() {
        warnings.push(format!("`architectures` is missing, so it counts as {stem}{usual_class}"));
    }
    let mut outline =
        Outline { generates, tensor_names, warnings, ..Outline::new(name, format, length) };
    quantised::read(&keys, &mut outline);
    refuse_unread(&keys)?;
    Ok(Network { outline, layers })
}

#[cfg(feature = "accuracy")]
pub(super) fn blueprint(text: &str) -> Result<super::blueprint::Blueprint> {
    let (network, keys) = (read(text, String::new())?, Keys::parse(text)?);
    let model_type = keys.text("model_type")?.unwrap_or_default();
    let refusal =
        || super::blueprint::cannot_run(format!("`{model_type}` is no decoder of text alone"));
    network.layers.blueprint(text).ok_or_else(refusal)?
}

fn refuse_unread(keys: &Keys) -> Result<()> {
    unhandled::refuse_unhandled(keys)?;
    misnamed::refuse_misnamed(keys)
}

/// The library has renamed `torch_dtype` to `dtype`, which wins where a file has both.
fn stored_format(keys: &Keys) -> Result<Format> {
    let given = [("dtype", keys.text("dtype")?), ("torch_dtype", keys.text("torch_dtype")?)];
    match given.into_iter().find_map(|(key, name)| Some((key, name?))) {
        Some((key, name)) => name.parse().map_err(|error: Error| error.context(key)),
        None => match keys.peek("text_config") {
            Some(text) => stored_format(&Keys::of("text_config", text)?),
            None => Ok(Format::F32),
        },
    }
}

/// Training under PyTorch's FSDP2 leaves that before the class's name.
fn unwrapped(class: &str) -> &str {
    class.trim().trim_start_matches("FSDP").trim_start_matches("fsdp")
}

/// The head that `architectures` names, of those listed by the ends of their classes' names. The
/// first is the usual one.
fn head<Head: Copy>(keys: &Keys, stem: &str, heads: &[(&str, Head)]) -> Result<Head> {
    let classes = Vec::from_iter(heads.iter().map(|(end, _)| format!("{stem}{end}")));
    match keys.texts("architectures")?.unwrap_or_default()[..] {
        [] => Ok(heads[0].1),
        [given] => {
            match classes.iter().position(|class| class.eq_ignore_ascii_case(unwrapped(given))) {
                Some(index) => Ok(heads[index].1),
                None => Err(Error::input(format!(
                    "`architectures` names `{given}`, which is not handled; this `model_type` has {}",
                    classes.join(", ")
                ))),
            }
        }
        ref several => {
            Err(Error::input(format!("`architectures` names {} classes; keep one", several.len())))
        }
    }
}
