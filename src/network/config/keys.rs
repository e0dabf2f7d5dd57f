//! The keys of a `config.json`, read by their types. It remembers which were asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Deserializer;
use serde::de::{Error as _, MapAccess, Visitor};
use serde_json::Value;

use crate::error::{Error, Result, excerpt};
use crate::file::with_non_finite_quoted;

/// Some sixty times the largest vocabulary. Two sizes multiply within 64 bits with room to spare.
const MOST_SIZE: u64 = 1 << 24;
/// Layers, or the experts of one.
const MOST_REPEATS: u64 = 4096;

pub(super) struct Keys {
    /// By their names in lower case.
    values: BTreeMap<String, Value>,
    asked: RefCell<BTreeSet<&'static str>>,
    /// The keys that the file lacks and that took a default, with that default if it is a size or a switch.
    defaulted: RefCell<BTreeMap<&'static str, Option<u64>>>,
}

impl Keys {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = with_non_finite_quoted(text);
        let mut json = serde_json::Deserializer::from_str(&text);
        let values = (json.deserialize_map(Entries).and_then(|map| json.end().map(|()| map)))
            .map_err(|error| Error::input(format!("is not a config in JSON: {error}")))?;
        Ok(Self::new(values))
    }

    fn new(values: BTreeMap<String, Value>) -> Self {
        Self { values, asked: RefCell::default(), defaulted: RefCell::default() }
    }

    /// The keys of `value`, which stands under `key`.
    pub(super) fn of(key: &str, value: &Value) -> Result<Self> {
        if !value.is_object() {
            return Err(wrong(key, "an object", value));
        }
        let values = value.deserialize_map(Entries);
        values.map(Self::new).map_err(|error| Error::input(error).context(key))
    }

    /// The keys of an object inside this one. There are none if it is missing.
    pub(super) fn part(&self, key: &'static str) -> Result<Self> {
        self.given(key).map_or(Ok(Self::new(BTreeMap::new())), |value| Self::of(key, value))
    }

    /// As [`Self::get`], but the key stays unread.
    pub(super) fn peek(&self, key: &str) -> Option<&Value> {
        self.values.get(key).filter(|value| !value.is_null())
    }

    /// These keys count as read.
    pub(super) fn pass_over(&self, keys: &[&'static str]) {
        self.asked.borrow_mut().extend(keys);
    }

    /// What a key that was read came to, if that is a size.
    pub(super) fn size_taken(&self, key: &str) -> Option<u64> {
        let given = self.peek(key).filter(|_| self.asked.borrow().contains(key));
        given.and_then(Value::as_u64).or_else(|| *self.defaulted.borrow().get(key)?)
    }

    /// As [`Self::get`], for a key that otherwise takes a default which is no size.
    pub(super) fn given(&self, key: &'static str) -> Option<&Value> {
        self.or_default(key, None).filter(|value| !value.is_null())
    }

    /// Null where the file says so, which is not always the same as leaving the key out.
    pub(super) fn raw(&self, key: &'static str) -> Option<&Value> {
        self.asked.borrow_mut().insert(key);
        self.values.get(key)
    }

    /// As [`Self::raw`], for a key that otherwise takes a default.
    fn or_default(&self, key: &'static str, size: Option<u64>) -> Option<&Value> {
        let value = self.raw(key);
        if value.is_none() {
            self.defaulted.borrow_mut().insert(key, size);
        }
        value
    }

    /// The size that this key came to if the file lacks it, where that follows from other keys.
    pub(super) fn note_derived(&self, key: &'static str, size: u64) {
        self.or_default(key, Some(size));
    }

    /// `None` for null too.
    pub(super) fn get(&self, key: &'static str) -> Option<&Value> {
        self.raw(key).filter(|value| !value.is_null())
    }

    /// A whole number from 0.
    pub(super) fn count(&self, key: &'static str, default: u64) -> Result<u64> {
        self.or_default(key, Some(default))
            .map_or(Ok(default), |value| whole(key, value, 0, MOST_SIZE))
    }

    /// A whole number from 1.
    pub(super) fn size(&self, key: &'static str, default: u64) -> Result<u64> {
        self.or_default(key, Some(default)).map_or(Ok(default), |value| size(key, value))
    }

    pub(super) fn repeats(&self, key: &'static str, default: u64) -> Result<u64> {
        self.or_default(key, Some(default))
            .map_or(Ok(default), |value| whole(key, value, 1, MOST_REPEATS))
    }

    /// A size for which null has a meaning. Positions and windows multiply nothing, so any will do.
    pub(super) fn span(&self, key: &'static str, default: Option<u64>) -> Result<Option<u64>> {
        self.nullable(key, default, |value| whole(key, value, 1, u64::MAX))
    }

    pub(super) fn size_or_null(
        &self,
        key: &'static str,
        default: Option<u64>,
    ) -> Result<Option<u64>> {
        self.nullable(key, default, |value| size(key, value))
    }

    pub(super) fn number_or_null(
        &self,
        key: &'static str,
        default: Option<f64>,
    ) -> Result<Option<f64>> {
        self.nullable(key, default, |value| {
            number(value).ok_or_else(|| wrong(key, "a number", value))
        })
    }

    fn nullable<T>(
        &self,
        key: &'static str,
        default: Option<T>,
        read: impl Fn(&Value) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.or_default(key, None) {
            None => Ok(default),
            Some(Value::Null) => Ok(None),
            Some(value) => read(value).map(Some),
        }
    }

    /// Null is off, so it is ambiguous only where the default is on.
    pub(super) fn switch(&self, key: &'static str, default: bool) -> Result<bool> {
        match self.or_default(key, Some(default.into())) {
            None => Ok(default),
            Some(Value::Bool(switch)) => Ok(*switch),
            Some(Value::Null) if !default => Ok(false),
            Some(value) => Err(wrong(key, "true or false", value)),
        }
    }

    pub(super) fn text(&self, key: &'static str) -> Result<Option<&str>> {
        let text = |value| Value::as_str(value).ok_or_else(|| wrong(key, "text", value));
        self.given(key).map(text).transpose()
    }

    pub(super) fn texts(&self, key: &'static str) -> Result<Option<Vec<&str>>> {
        let Some(value) = self.given(key) else { return Ok(None) };
        let texts = value.as_array().and_then(|all| all.iter().map(Value::as_str).collect());
        texts.map(Some).ok_or_else(|| wrong(key, "a list of names", value))
    }

    /// A list of some of so many layers, by their numbers from 0.
    pub(super) fn layer_indices(
        &self,
        key: &'static str,
        layers: usize,
    ) -> Result<Option<Vec<usize>>> {
        let Some(value) = self.given(key) else { return Ok(None) };
        let index =
            |one: &Value| one.as_u64().filter(|at| *at < layers as u64).map(|at| at as usize);
        let indices = value.as_array().and_then(|all| all.iter().map(index).collect());
        let wanted = format!("a list of layers' numbers under `num_hidden_layers` ({layers})");
        indices.map(Some).ok_or_else(|| wrong(key, &wanted, value))
    }

    /// The key under which a setting stands, where the library takes a second name for it.
    pub(super) fn either(&self, key: &'static str, alias: &'static str) -> Result<&'static str> {
        match (self.get(key), self.get(alias)) {
            (Some(one), Some(other)) if one != other => Err(Error::input(format!(
                "`{key}` is {} and its other name `{alias}` is {}",
                shown(one),
                shown(other)
            ))),
            (None, Some(_)) => Ok(alias),
            _ => Ok(key),
        }
    }

    /// A key that this type does not read must not contradict what the type does: the library would
    /// pass over it, and another runtime might not.
    pub(super) fn fixed(&self, key: &'static str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        let is_same = |given: &Value| {
            *given == value || number(given).is_some_and(|n| Some(n) == value.as_f64())
        };
        match self.get(key).filter(|given| !is_same(given)) {
            Some(given) => Err(Error::input(format!(
                "`{key}` is {}, which is not handled: in this `model_type` it is {}",
                shown(given),
                shown(&value)
            ))),
            None => Ok(()),
        }
    }

    /// The keys of the file that nothing has asked for.
    pub(super) fn unread(&self) -> impl Iterator<Item = (&str, &Value)> {
        let all = self.values.iter().map(|(key, value)| (key.as_str(), value));
        all.filter(|(key, _)| !self.asked.borrow().contains(key))
    }

    pub(super) fn defaulted(&self) -> BTreeMap<&'static str, Option<u64>> {
        self.defaulted.borrow().clone()
    }
}

pub(super) fn size(key: &str, value: &Value) -> Result<u64> {
    whole(key, value, 1, MOST_SIZE)
}

/// Some tools quote their numbers, or write 4096.0.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn whole(key: &str, value: &Value, least: u64, most: u64) -> Result<u64> {
    let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..1e15).contains(number);
    let whole = value.as_u64().or_else(|| Some(number(value).filter(is_whole)? as u64));
    whole.filter(|whole| (least..=most).contains(whole)).ok_or_else(|| {
        let limit = if most == u64::MAX { String::new() } else { format!(" to {most}") };
        wrong(key, &format!("a whole number from {least}{limit}"), value)
    })
}

pub(super) fn wrong(key: &str, wanted: &str, value: &Value) -> Error {
    Error::input(format!("`{key}` must be {wanted}, not {}", shown(value)))
}

/// Short enough for a message.
pub(super) fn shown(value: &Value) -> String {
    const MOST_CHARS: usize = 60;
    excerpt(&value.to_string(), MOST_CHARS)
}

/// A parser would keep the last of two values, and an edit to the first would go unseen.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = BTreeMap<String, Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with a `model_type`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut values = BTreeMap::new();
        while let Some((key, value)) = entries.next_entry::<String, Value>()? {
            if values
                .insert(key.trim().to_lowercase(), value.clone())
                .is_some_and(|old| old != value)
            {
                return Err(A::Error::custom(format!("`{key}` is given two values")));
            }
        }
        Ok(values)
    }
}
