//! What is wrong in a YAML file and where, as one message: line, key, cause, nearest name.

use std::fmt::{self, Display};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde::de::{Expected, Unexpected, Visitor};

use crate::error::{Error, excerpt};

/// A message quotes no more of a file than this.
const MAX_QUOTED_CHARS: usize = 300;

/// One step down the tree.
#[derive(Debug, Clone)]
pub(super) enum Step {
    Key(String),
    Index(usize),
}

/// A value that does not suit the type being read.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Fault {
    cause: String,
    /// From the root to the value.
    path: Vec<Step>,
    /// The keys that are allowed, where the fault is a key that is not.
    known: &'static [&'static str],
}

impl Fault {
    pub(super) fn under(mut self, step: Step) -> Self {
        self.path.insert(0, step);
        self
    }

    /// The keys that the whole file may have, if the fault is that it has another.
    pub(super) fn known_at_root(&self) -> &[&str] {
        if self.path.len() == 1 { self.known } else { &[] }
    }

    /// The tree has no line numbers, so `text` is walked again to the place of the fault.
    pub(super) fn into_error(self, text: &str) -> Error {
        let error = Error::input(self.cause);
        if self.path.is_empty() {
            return error;
        }
        let step = |step: &Step| match step {
            Step::Key(key) => format!(".{key}"),
            Step::Index(index) => format!("[{index}]"),
        };
        let path: String = self.path.iter().map(step).collect();
        let error = error.context(shorten(path.trim_start_matches('.')));
        let stop = Seek(&self.path).deserialize(serde_yaml::Deserializer::from_str(text));
        match stop.err().and_then(|stop| stop.location()) {
            Some(place) => error.context(format!("line {}", place.line())),
            None => error,
        }
    }
}

impl de::Error for Fault {
    fn custom<T: Display>(cause: T) -> Self {
        Self { cause: cause.to_string(), path: Vec::new(), known: &[] }
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Unit => "nothing".into(),
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "keys with values".into(),
            Unexpected::Str(text) => format!("the text `{}`", shorten(text)),
            Unexpected::Unsigned(number) => number.to_string(),
            Unexpected::Signed(number) => number.to_string(),
            Unexpected::Float(number) => format!("{number:?}"),
            other => other.to_string(),
        };
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "f32" | "f64" => "a number such as 1024 or 68.3, without a unit or a comma",
            "u8" => "a whole number from 0 to 255",
            "u32" => "a whole number from 0 to 4294967295",
            "u64" | "usize" => "a whole number that is not negative",
            "a string" => "text",
            "a boolean" => "true or false",
            "a sequence" => "a list",
            name if name == "a map" || name.starts_with("struct ") => "keys with values",
            name if name.starts_with("enum ") => "a name",
            other => other,
        };
        Self::custom(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(given: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(Error::unknown("name", &shorten(given), valid.iter().copied()))
    }

    fn unknown_field(given: &str, valid: &'static [&'static str]) -> Self {
        let cause = Error::unknown("key", &shorten(given), valid.iter().copied());
        Self { known: valid, ..Self::custom(cause) }
    }

    fn missing_field(key: &'static str) -> Self {
        let remedy = if key == "schema" { "; start the file with `schema: 1`" } else { "" };
        Self::custom(format!("`{key}` is missing{remedy}"))
    }

    fn duplicate_field(key: &'static str) -> Self {
        Self::custom(format!("`{key}` is given twice"))
    }
}

/// The parser's own message, with the line first as in all others.
pub(super) fn syntax_error(error: &serde_yaml::Error, text: &str) -> Error {
    let message = error.to_string();
    let Some(place) = error.location() else {
        return Error::input(match message.as_str() {
            "repetition limit exceeded" => "its aliases expand past the limit",
            other if other.contains("more than one document") => "has more than one document",
            other => other,
        });
    };
    let (line, column) = (place.line(), place.column());
    let cause = message.replacen(&format!(" at line {line} column {column}"), "", 1);
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let cause = match source.trim_start_matches(' ') {
        start if start.starts_with('\t') => "indent with spaces, not tabs",
        start if start.starts_with("```") => "remove the Markdown fence",
        _ => &cause,
    };
    Error::input(format!("line {line}: {}", shorten(cause)))
}

fn shorten(text: &str) -> String {
    excerpt(text, MAX_QUOTED_CHARS)
}

/// Follows a path and fails at its end, since only the parser's errors carry a position. It
/// also fails at whatever it cannot enter, which is then the nearest place there is.
struct Seek<'a>(&'a [Step]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if let [Step::Index(index), rest @ ..] = self.0 {
            (0..*index).try_for_each(|_| items.next_element::<IgnoredAny>().map(drop))?;
            items.next_element_seed(Seek(rest))?;
        }
        Err(de::Error::custom("here"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        if let [Step::Key(key), rest @ ..] = self.0 {
            let seek_key = || SeekKey { key, is_last: rest.is_empty() };
            while let Some(is_found) = entries.next_key_seed(seek_key())? {
                if is_found {
                    return entries.next_value_seed(Seek(rest));
                }
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Err(de::Error::custom("here"))
    }
}

/// Fails at the path's last key, whose value may start on a later line.
struct SeekKey<'a> {
    key: &'a str,
    is_last: bool,
}

impl<'de> DeserializeSeed<'de> for SeekKey<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for SeekKey<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        match key == self.key {
            true if self.is_last => Err(E::custom("here")),
            is_found => Ok(is_found),
        }
    }
}
