//! YAML in and out. serde_yaml is no longer maintained, so no other module names it.

mod fault;
mod kind;
mod limits;
mod node;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_yaml::Value;
use serde_yaml::value::{Tag, TaggedValue};

use crate::error::{Error, Result};

/// The newest schema of any kind of file. A file past it is refused for that, and not for the
/// first of its keys that this version does not know.
const NEWEST_SCHEMA: u32 = 1;

/// A map whose keys are another program's names, so that `w` and `W` are two keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ExactKeys<M>(pub M);

/// Reads a file, in whatever encoding it was saved, as [`parse_yaml`] reads text.
pub(crate) fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse_yaml(&super::read_text(path)?, &path.display().to_string())
}

/// Keys and variants match in any letter case, and a key that `T` lacks is an error. Messages
/// start with `origin`, the line and the key, even those of a `#[serde(try_from)]`.
pub(crate) fn parse_yaml<T: DeserializeOwned>(text: &str, origin: &str) -> Result<T> {
    let text = &with_plain_spaces(text);
    let parse = || {
        let tree = parse_tree(text)?;
        T::deserialize(node::Node(&tree)).map_err(|fault| explain(fault, &tree, text))
    };
    parse().map_err(|error| error.context(origin))
}

/// Such as `a plan`, for one of rooftest's own files.
pub(super) fn kind_of(text: &str) -> Option<&'static str> {
    kind::name_of_own(&parse_tree(&with_plain_spaces(text)).ok()?)
}

/// The likeliest cause of a fault: another kind of file, a newer one, or else the fault itself.
fn explain(fault: fault::Fault, tree: &Value, text: &str) -> Error {
    let newer = || check_schema(schema_of(tree)?, NEWEST_SCHEMA).err();
    let cause = kind::mistaken_kind(tree, fault.known_at_root()).or_else(newer);
    cause.unwrap_or_else(|| fault.into_error(text))
}

pub(crate) fn to_yaml<T: Serialize>(value: &T) -> Result<String> {
    serde_yaml::to_string(value)
        .map_err(|error| Error::input(format!("cannot be written as YAML: {error}")))
}

/// Refuses a file's `schema` number unless this version reads it.
pub(crate) fn check_schema(found: u32, newest: u32) -> Result<()> {
    match found {
        0 => Err(Error::input("`schema` is 0, and schemas start at 1")),
        _ if found > newest => Err(Error::input(format!(
            "`schema` is {found}, and this rooftest reads up to {newest}; use a newer rooftest"
        ))),
        _ => Ok(()),
    }
}

/// Text that was copied from a web page has no-break spaces where YAML needs plain ones.
fn with_plain_spaces(text: &str) -> String {
    let plain = |before: &mut char, letter| {
        let is_separator = letter == '\u{a0}' && "\n :-,[{".contains(*before);
        *before = if is_separator { ' ' } else { letter };
        Some(*before)
    };
    text.chars().scan('\n', plain).collect()
}

fn parse_tree(text: &str) -> Result<Value> {
    limits::check_brackets(text)?;
    let parse = || {
        limits::check_expansion(text)?;
        let mut tree: Value = serde_yaml::from_str(text)?;
        tag_false_merges(&mut tree);
        tree.apply_merge().map(|()| tree)
    };
    match parse() {
        Ok(Value::Null) => Err(Error::input("is empty")),
        Ok(tree) => Ok(tree),
        Err(error) => Err(fault::syntax_error(&error, text)),
    }
}

/// Text cannot be merged, so a `<<` before it is a plain key. The tag keeps it from `apply_merge`.
fn tag_false_merges(tree: &mut Value) {
    let Value::Mapping(mapping) = tree else { return };
    if mapping.get("<<").is_some_and(Value::is_string)
        && let Some((value, text)) = mapping.shift_remove_entry("<<")
    {
        mapping.insert(Value::Tagged(Box::new(TaggedValue { tag: Tag::new("key"), value })), text);
    }
    mapping.values_mut().for_each(tag_false_merges);
}

fn schema_of(tree: &Value) -> Option<u32> {
    let is_schema =
        |key: &Value| key.as_str().is_some_and(|key| key.eq_ignore_ascii_case("schema"));
    let (_, schema) = tree.as_mapping()?.iter().find(|(key, _)| is_schema(key))?;
    schema.as_u64()?.try_into().ok()
}
