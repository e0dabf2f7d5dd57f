//! Sizes and workload text that may hold the step's lengths, as in `$tokens*768`.

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::network::outline::DEFAULT_CONTEXT;
use crate::network::product;
use crate::network::trace::Formats;
use crate::op::{Op, Shape, Workload};

const TOKENS: &str = "$tokens";
const CONTEXT: &str = "$context";

/// What the variables stand for, in one sequence.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lengths {
    pub tokens: u64,
    pub context: u64,
}

/// At these, a file's text is tried as it is read, so that a fault is reported with its line.
const TRIAL: Lengths = Lengths { tokens: DEFAULT_CONTEXT, context: DEFAULT_CONTEXT };

/// Whole numbers and variables, multiplied.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Size(String);

impl TryFrom<String> for Size {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        const MOST_BYTES: usize = 128;
        if text.len() > MOST_BYTES {
            return Err(Error::input(format!("a size is at most {MOST_BYTES} bytes long")));
        }
        let text = text.to_lowercase();
        evaluate(&text, TRIAL).map(|_| Self(text))
    }
}

impl Size {
    pub(super) fn at(&self, lengths: Lengths) -> Result<u64> {
        evaluate(&self.0, lengths)
    }

    pub(super) fn varies(&self) -> bool {
        self.0.contains('$')
    }
}

fn evaluate(text: &str, lengths: Lengths) -> Result<u64> {
    let factor = |text: &str| match text.trim() {
        TOKENS => Ok(lengths.tokens),
        CONTEXT => Ok(lengths.context),
        name if name.starts_with('$') => Err(Error::unknown("variable", name, [TOKENS, CONTEXT])),
        digits => digits.replace('_', "").parse().map_err(|_| {
            Error::input(format!("`{digits}` is not a whole number, {TOKENS} or {CONTEXT}"))
        }),
    };
    product(&text.split('*').map(factor).collect::<Result<Vec<u64>>>()?)
}

/// Workload text whose values may be such products.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Template {
    text: String,
    trial: Workload,
}

impl TryFrom<String> for Template {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let text = text.to_lowercase();
        let trial = fill(&text, TRIAL).map_err(|error| match is_cut_short(&text) {
            true => error.and("inside { }, quote a workload, or YAML cuts it at its commas"),
            false => error,
        })?;
        Ok(Self { trial, text })
    }
}

impl Template {
    pub(super) fn at(&self, lengths: Lengths) -> Result<Shape> {
        Ok(if self.varies() { fill(&self.text, lengths)?.shape() } else { self.trial.shape() })
    }

    /// The shape at some lengths, for what does not depend on them.
    pub(super) fn trial(&self) -> Shape {
        self.trial.shape()
    }

    pub(super) fn varies(&self) -> bool {
        self.text.contains('$')
    }

    pub(super) fn own_formats(&self) -> Formats {
        Formats {
            format: self.value("format").map(|_| self.trial.format()),
            act: self.value("act").map(|_| self.trial.act()),
        }
    }

    /// Causal attention over the whole context is a decoder's.
    pub(super) fn keeps_cache(&self) -> bool {
        matches!(self.trial(), Shape::Attention(shape) if shape.causal)
            && self.value("kv_len") == Some(CONTEXT)
    }

    fn value(&self, key: &str) -> Option<&str> {
        let mut pairs = self.text.split([':', ',']).filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0.trim() == key).map(|pair| pair.1.trim())
    }
}

/// Whether it ends after one key, though its operator has more.
fn is_cut_short(text: &str) -> bool {
    let op = text.split_once(':').and_then(|(op, _)| op.parse::<Op>().ok());
    !text.contains(',') && op.is_some_and(|op| op.keys().len() > 1)
}

fn fill(text: &str, lengths: Lengths) -> Result<Workload> {
    let pair = |pair: &str| match pair.split_once('=') {
        Some((key, value)) if value.contains(['$', '*']) => {
            Ok(format!("{key}={}", evaluate(value, lengths)?))
        }
        _ => Ok(pair.to_owned()),
    };
    text.split(',').map(pair).collect::<Result<Vec<_>>>()?.join(",").parse()
}
