//! The files in which sentence-transformers says how a text encoder's embedding is made.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::file;
use crate::network::blueprint::cannot_run;
use crate::network::pipeline::{Input, Output, Pipeline};

#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    max_seq_length: Option<NonZero<usize>>,
    do_lower_case: bool,
}

/// Sets the pooling and the longest input, where `folder` gives them. The answer is whether text is put
/// in lower case.
pub(super) fn apply(folder: &Path, pipeline: &mut Pipeline) -> Result<bool> {
    let (Input::Text(tables), Output::Mean) = (&mut pipeline.input, pipeline.output) else {
        return Ok(false);
    };
    let list = folder.join("modules.json");
    let mut pooling = Some(folder.join("1_Pooling/config.json")).filter(|usual| usual.exists());
    for Module { path, class } in read_if_there::<Vec<_>>(&list)? {
        match class.rsplit('.').next() {
            // A length changes no cosine.
            Some("Transformer" | "Normalize") => (),
            Some("Pooling") => pooling = Some(folder.join(path).join("config.json")),
            _ => return Err(cannot_run(format!("it has a `{class}`")).context(list.display())),
        }
    }
    if let Some(path) = pooling {
        pipeline.output = output(&read(&path)?).map_err(|error| error.context(path.display()))?;
    }
    let settings: Settings = read_if_there(&folder.join("sentence_bert_config.json"))?;
    tables.most_tokens =
        settings.max_seq_length.map_or(usize::MAX, NonZero::get).min(tables.most_tokens);
    Ok(settings.do_lower_case)
}

/// Older files have a switch for each mode, and newer ones name it.
fn output(keys: &BTreeMap<String, Value>) -> Result<Output> {
    if keys.get("include_prompt").is_some_and(|own| own == false) {
        return Err(cannot_run("its pooling leaves out a prompt"));
    }
    let on = keys.iter().filter(|(_, value)| **value == true);
    let modes = match keys.get("pooling_mode") {
        Some(Value::Array(all)) => Vec::from_iter(all.iter().filter_map(Value::as_str)),
        Some(Value::String(one)) => vec![&**one],
        _ => Vec::from_iter(on.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"))),
    };
    match modes[..] {
        ["mean" | "mean_tokens"] => Ok(Output::Mean),
        ["cls" | "cls_token"] => Ok(Output::FirstToken),
        _ => Err(cannot_run(format!(
            "it pools by {modes:?}, and not by the mean or the first token"
        ))),
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&file::read_text(path)?).map_err(|error| {
        Error::input(format!("is not as sentence-transformers writes it: {error}"))
            .context(path.display())
    })
}

fn read_if_there<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { read(path) } else { Ok(T::default()) }
}
