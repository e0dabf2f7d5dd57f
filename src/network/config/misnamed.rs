//! Refuses a config in which a key took its default while another, unread one seems to give it.

use serde_json::Value;

use super::keys::{Keys, number, shown};
use crate::error::{Error, Result};

/// A size, and how converters and other libraries name it. Names are compared without separators.
struct Size {
    keys: &'static [&'static str],
    /// Another name has one of these in it, and none of `unless`. `^` and `$` are its ends.
    parts: &'static [&'static str],
    unless: &'static [&'static str],
}

const SIZES: &[Size] = &[
    Size {
        keys: &["num_hidden_layers", "n_layer"],
        parts: &["layer", "depth", "blocks", "blockcount"],
        unless: &["window", "norm", "drop", "first", "index"],
    },
    Size {
        keys: &["intermediate_size", "n_inner"],
        parts: &["ffn", "dff", "ffdim", "feedforward", "mlp", "intermediate", "inner", "hiddendim"],
        unless: &["layer", "drop", "multiple"],
    },
    Size {
        keys: &["hidden_size", "n_embd"],
        parts: &[
            "^dim$", "hidden", "embd", "embed", "embdim", "dmodel", "dimmodel", "modeldim",
            "^width$",
        ],
        unless: &["layer", "drop", "position", "ffn", "mlp", "head"],
    },
    Size {
        keys: &["num_key_value_heads"],
        parts: &["kv", "keyvalue", "querygroup", "gqa", "localheads"],
        unless: &["channel", "cache", "dim", "^dkv$"],
    },
    Size {
        keys: &["num_attention_heads", "n_head"],
        parts: &["head"],
        unless: &["dim", "size", "kv", "keyvalue", "local", "^dhead$", "ahead"],
    },
    Size {
        keys: &["head_dim"],
        parts: &[
            "headdim",
            "headsize",
            "dimhead",
            "^dhead$",
            "^dkv$",
            "kvchannels",
            "keylength",
            "perhead",
        ],
        unless: &[],
    },
    Size { keys: &["vocab_size"], parts: &["vocab", "nwords"], unless: &["type"] },
    Size {
        keys: &["max_position_embeddings", "n_positions"],
        parts: &["maxpos", "maxseq", "contextlength", "^nctx$", "positions", "blocksize"],
        unless: &[],
    },
    Size { keys: &["image_size"], parts: &["img", "image", "resolution"], unless: &["token"] },
    Size { keys: &["patch_size"], parts: &["patch"], unless: &["patches"] },
    Size { keys: &["num_channels"], parts: &["chan"], unless: &["kv"] },
    Size { keys: &["num_labels"], parts: &["classes", "labels"], unless: &[] },
];

/// A key with one of these is about another part of the model.
const OTHER_PARTS: [&str; 4] = ["pooler", "classifier", "summary", "tokenid"];
/// Their keys are data, or settings of something else.
const FOREIGN_OBJECTS: [&str; 3] = ["id2label", "label2id", "task_specific_params"];

pub(super) fn refuse_misnamed(keys: &Keys) -> Result<()> {
    let defaulted = keys.defaulted();
    // The library's own notes start with an underscore.
    for (key, value) in keys.unread().filter(|(key, _)| !key.starts_with('_')) {
        let nested = value.as_object().filter(|_| !FOREIGN_OBJECTS.contains(&key));
        let nested = nested.into_iter().flatten().map(|(name, value)| (Some(name.as_str()), value));
        for (inner, value) in [(None, value)].into_iter().chain(nested) {
            let given = squashed(inner.unwrap_or(key));
            let seems_given = |(meant, default): &(&&str, &Option<u64>)| {
                is_misspelling(&given, value, meant)
                    || is_other_name(&given, value, meant, **default)
            };
            if let Some((meant, default)) = defaulted.iter().find(seems_given) {
                let path = inner.map_or(key.to_owned(), |inner| format!("{key}.{inner}"));
                let default = default.map_or(String::new(), |size| format!(" of {size}"));
                return Err(Error::input(format!(
                    "`{path}` is {}, and is not read, while `{meant}` is missing and would take its \
                     default{default}; did you mean `{meant}`? If not, give that key too",
                    shown(value)
                )));
            }
        }
    }
    Ok(())
}

fn squashed(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

fn is_misspelling(given: &str, value: &Value, meant: &str) -> bool {
    // Short keys, such as `n_ctx` and `n_embd`, are near each other without being typing errors.
    let meant = squashed(meant);
    let most_edits = match meant.len() {
        8.. => 2,
        6.. => 1,
        _ => usize::from(value.is_number()),
    };
    !value.is_null()
        && given.len().abs_diff(meant.len()) <= most_edits
        && strsim::osa_distance(given, &meant) <= most_edits
}

/// One that agrees with the default does no harm.
fn is_other_name(given: &str, value: &Value, meant: &str, default: Option<u64>) -> bool {
    let differs = |size: f64| size >= 1.0 && size.fract() == 0.0 && Some(size as u64) != default;
    let given = format!("^{given}$");
    let has = |parts: &[&str]| parts.iter().any(|part| given.contains(part));
    default.is_some()
        && !has(&OTHER_PARTS)
        && number(value).is_some_and(differs)
        && SIZES
            .iter()
            .any(|size| size.keys.contains(&meant) && has(size.parts) && !has(size.unless))
}
