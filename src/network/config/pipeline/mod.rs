//! Reads the config of an encoder or a classifier for its forward pass.

mod resnet;
mod text;
mod transformer;
mod vit;

use super::keys::Keys;
use super::{constants, parts, refuse_unread, unhandled};
use crate::error::Result;
use crate::kernel::forward::Activation;
use crate::network::blueprint::cannot_run;
use crate::network::pipeline::Pipeline;

/// It takes the start of the names of the type's classes.
type Reader = fn(&Keys, &str) -> Result<Pipeline>;

const TYPES: [(&str, &str, Reader); 6] = [
    ("bert", "Bert", text::bert),
    ("distilbert", "DistilBert", text::distilbert),
    ("roberta", "Roberta", text::roberta),
    ("xlm-roberta", "XLMRoberta", text::roberta),
    ("vit", "ViT", vit::read),
    ("resnet", "ResNet", resnet::of_transformers),
];

pub(in crate::network) fn read(text: &str) -> Result<Option<Pipeline>> {
    let keys = Keys::parse(text)?;
    let given = keys.text("model_type")?.map(str::trim);
    let found =
        TYPES.iter().find(|own| given.is_some_and(|given| own.0.eq_ignore_ascii_case(given)));
    let pipeline = match (found, given, keys.peek("architecture")) {
        (Some((model_type, stem, read)), ..) => {
            unhandled::refuse_own_code(&keys, &model_type.replace('-', "_"), stem)?;
            read(&keys, stem)?
        }
        (None, None | Some("timm_wrapper"), Some(_)) => resnet::of_timm(&keys)?,
        _ => return Ok(None),
    };
    refuse_unread(&keys)?;
    Ok(Some(pipeline))
}

fn activation(keys: &Keys, key: &'static str, default: Activation) -> Result<Activation> {
    // It refuses a name that is not known.
    parts::Activation::read(keys, key, parts::Activation::Gelu)?;
    constants::activation(keys, key, default)
}

/// Refuses a head whose answer is not its top class, since any plan could agree on that.
fn classes(keys: &Keys, outputs: u64) -> Result<u64> {
    match keys.text("problem_type")? {
        _ if outputs == 1 => Err(cannot_run("its head gives one score, and so has no top class")),
        None | Some("single_label_classification") => Ok(outputs),
        Some(other) => {
            Err(cannot_run(format!("its `problem_type` is `{other}`, which has no top class")))
        }
    }
}
