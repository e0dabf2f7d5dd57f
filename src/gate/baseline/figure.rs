//! A reviewed figure with its spread, written as `96.1 +- 1.2`, or as a plain number without one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::timing::median;

/// A kernel or a probe may take this much longer than it did.
pub(super) const DRIFT_TOLERANCE: f64 = 0.15;
/// Where the accepted runs differed by more, it may take that much longer, but never more than this.
pub(super) const WIDEST_DRIFT_TOLERANCE: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub(in crate::gate) struct Figure {
    /// The median of the accepted runs.
    pub value: f64,
    /// Half of their range.
    pub spread: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a figure such as `96.1` or `96.1 +- 1.2`")]
enum Written {
    Number(f64),
    Text(String),
}

impl Figure {
    /// To three digits, and its spread to two.
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let rounded =
            |exact: f64, decimals: usize| format!("{exact:.decimals$e}").parse().unwrap_or(exact);
        let ends = [f64::min, f64::max].map(|end| values.iter().copied().reduce(end));
        let spread = rounded((ends[1]? - ends[0]?) / 2.0, 1);
        let value = rounded(median(values.iter().copied())?, 2);
        // Under a thousandth it is the rounding of the value.
        Some(Self { value, spread: if spread < value * 1e-3 { 0.0 } else { spread } })
    }

    /// The range of the accepted runs, as a share of their median.
    pub(super) fn relative_range(self) -> f64 {
        (2.0 * self.spread / self.value).min(WIDEST_DRIFT_TOLERANCE)
    }

    pub(in crate::gate) fn allowed_slowdown(self) -> f64 {
        self.relative_range().max(DRIFT_TOLERANCE)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spread > 0.0 {
            true => write!(f, "{} +- {}", self.value, self.spread),
            false => write!(f, "{}", self.value),
        }
    }
}

impl From<Figure> for Written {
    fn from(figure: Figure) -> Self {
        if figure.spread > 0.0 {
            Self::Text(figure.to_string())
        } else {
            Self::Number(figure.value)
        }
    }
}

impl TryFrom<Written> for Figure {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let (value, spread) = match written {
            Written::Number(value) => (value, 0.0),
            Written::Text(text) => {
                let plain = text.replace('±', "+-");
                let (value, spread) = plain.split_once("+-").unwrap_or((&plain, "0"));
                (value.trim().parse().ok().zip(spread.trim().parse().ok())).ok_or_else(|| {
                    format!("`{text}` is no figure such as `96.1` or `96.1 +- 1.2`")
                })?
            }
        };
        match (value.is_finite() && value > 0.0, f64::is_finite(spread) && spread >= 0.0) {
            (false, _) => Err(format!("must be above zero, not {value}")),
            (_, false) => Err(format!("its spread must be zero or more, not {spread}")),
            _ => Ok(Self { value, spread }),
        }
    }
}
