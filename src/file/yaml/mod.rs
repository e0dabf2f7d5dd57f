//! YAML in and out. serde_yaml is no longer maintained, so no other module names it.

mod fault;
mod kind;
mod limits;
mod node;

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

/// As [`parse_yaml`], from the tree that a migration has made of `text`.
pub(crate) fn parse_migrated<T: DeserializeOwned>(
    tree: &serde_json::Value,
    text: &str,
    origin: &str,
) -> Result<T> {
    let tree = serde_yaml::to_value(tree).map_err(Error::input)?;
    T::deserialize(node::Node(&tree)).map_err(|fault| explain(fault, &tree, text).context(origin))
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rstest::rstest;
    use serde::Deserialize;

    use super::*;
    use crate::{ErrorKind, Workload};

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        schema: u32,
        name: Option<String>,
        #[serde(default)]
        rates: BTreeMap<String, f64>,
        #[serde(default)]
        groups: Vec<Group>,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Group {
        tile: Tile,
        #[serde(default)]
        workloads: Vec<Workload>,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Tile {
        Whole,
        Square(u32),
        Oblong { rows: u32, cols: u32 },
    }

    fn refusal(text: &str) -> String {
        let error = parse_yaml::<Sample>(text, "f.yaml").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        error.to_string()
    }

    #[test]
    fn keys_and_variants_match_in_any_case_and_data_keeps_its_own() {
        let text = "Schema: 1\nNAME: 4090\nRates: {MAXN: 2}\ngroups: [{Tile: WHOLE}]";
        let expected = Sample {
            schema: 1,
            name: Some("4090".into()),
            rates: [("MAXN".into(), 2.0)].into(),
            groups: vec![Group { tile: Tile::Whole, workloads: vec![] }],
        };
        assert_eq!(parse_yaml(text, "f.yaml"), Ok(expected));
    }

    #[test]
    fn what_is_written_reads_back() {
        let group = |tile| Group { tile, workloads: vec!["add:n=8".parse().unwrap()] };
        let sample = Sample {
            schema: 1,
            name: Some("[".repeat(100) + "it's \"#"),
            rates: [("1".into(), 0.1 + 0.2), ("tiny".into(), 1e-300)].into(),
            groups: [Tile::Whole, Tile::Square(8), Tile::Oblong { rows: 6, cols: 16 }]
                .map(group)
                .into(),
        };
        assert_eq!(parse_yaml(&to_yaml(&sample).unwrap(), "f.yaml"), Ok(sample));
    }

    #[rstest]
    #[case("schema: '1'\nrates:\n  a: \"2.5e3\"")]
    #[case("schema:\u{a0}1\nrates:\n\u{a0}\u{a0}a:\u{a0}2500")]
    #[case("{\"schema\": 1, \"rates\": {\"a\": 2500.0}}")]
    fn quoted_numbers_no_break_spaces_and_json_are_read(#[case] text: &str) {
        let sample: Sample = parse_yaml(text, "f.yaml").unwrap();
        assert_eq!((sample.schema, sample.rates["a"]), (1, 2500.0));
    }

    #[test]
    fn aliases_and_merges_work() {
        let text = "schema: 1\ngroups: [&first {tile: whole}, *first, {<<: *first}]";
        assert_eq!(parse_yaml::<Sample>(text, "f.yaml").unwrap().groups.len(), 3);
    }

    #[rstest]
    #[case("", "is empty")]
    #[case("# only a comment\n", "is empty")]
    #[case("name: x", "`schema` is missing; start the file with `schema: 1`")]
    #[case("[1, x]", "expected keys with values, found a list")]
    #[case(
        "schema: 1\ngruops:\n\n- tile: whole",
        "line 2: gruops: unknown key `gruops`; did you mean `groups`?"
    )]
    #[case(
        "schema: 1\ngroups:\n- tile: whole\n- tile: hole",
        "line 4: groups[1].tile: unknown name `hole`; did you mean `whole`?"
    )]
    #[case(
        "schema: 1\ngroups:\n- tile: whole\n- workloads: []",
        "line 4: groups[1]: `tile` is missing"
    )]
    #[case(
        "schema: 1\nrates:\n  a: 68,3",
        "line 3: rates.a: expected a number such as 1024 or 68.3, without a unit or a comma, found the text `68,3`"
    )]
    #[case("schema: 1\nname: a\nName: b", "line 3: Name: is given twice")]
    #[case(
        "schema: 1\ngroups:\n- tile: whole\n  workloads:\n  - add:n=8\n  - add:n=0",
        "line 6: groups[0].workloads[1]: workload `add:n=0`: `n` must be at least 1"
    )]
    #[case(
        "schema: 7\nnew_key: 1",
        "`schema` is 7, and this rooftest reads up to 1; use a newer rooftest"
    )]
    #[case("schema: 1\n---\nschema: 1", "has more than one document")]
    fn a_message_has_the_file_the_place_and_the_cause(#[case] text: &str, #[case] message: &str) {
        assert_eq!(refusal(text), format!("f.yaml: {message}"));
    }

    #[rstest]
    #[case("schema: 1\nrates:\n\ta: 1".into(), "indent with spaces")]
    #[case("```yaml\nschema: 1\n```".into(), "line 1: remove the Markdown fence")]
    #[case("schema: 1\nschema: 1".into(), "duplicate entry")]
    #[case("schema: 99999999999999999999999".into(), "fit in 64 bits")]
    #[case("[".repeat(1 << 20), "line 1: nesting is over the limit of 64 levels")]
    #[case("[\"]\",".repeat(1 << 18), "nesting is over the limit")]
    #[case("- ".repeat(1000) + "x", "nesting is over the limit")]
    #[case("a: &a [*a]".into(), "nesting is over the limit")]
    #[case(format!("a: &a [{}]\nb: [{}]", "0,".repeat(20_000), "*a,".repeat(20_000)), "500000 values")]
    #[case(format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(20_000)), "500000 values")]
    #[case((1..40).fold("a0: &a0 x\n".into(), |text: String, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)), "aliases expand")]
    fn broken_and_oversized_text_is_refused(#[case] text: String, #[case] cause: &str) {
        let message = refusal(&text);
        assert!(message.contains(cause) && message.len() < 500, "{message}");
    }
}
