//! What the gate says of a case, and of each of its four questions.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What the gate says of one case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Right, predicted, possible, near the roof, and within any budget and baseline.
    Pass,
    /// The output is wrong, or the time is beyond doubt outside what is asserted.
    Fail,
    /// The device was too disturbed to tell.
    Inconclusive,
    /// Nothing is asserted of this case.
    Skipped,
    /// It misses its prediction by no more than the baseline records, and meets all else.
    KnownMiss,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Pass => "pass",
            Verdict::Fail => "fail",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Skipped => "skipped",
            Verdict::KnownMiss => "known miss",
        })
    }
}

/// The answer to one of the [`Questions`]. Of several, the greatest is the answer for them all.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// The run had no reference for it.
    #[default]
    NotAsked,
    /// Nothing that was checked is wrong.
    Passed,
    /// The samples could not tell.
    Undecided,
    /// Something is wrong beyond doubt.
    Failed,
}

impl Answer {
    pub(super) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass | Verdict::KnownMiss => Self::Passed,
            Verdict::Fail => Self::Failed,
            Verdict::Inconclusive => Self::Undecided,
            Verdict::Skipped => Self::NotAsked,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Answer::NotAsked => "not asked",
            Answer::Passed => "passed",
            Answer::Undecided => "undecided",
            Answer::Failed => "failed",
        })
    }
}

/// The four questions of a run. Each has a reference that cannot move with the fault it looks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Questions {
    pub(crate) output: Answer,
    pub(crate) health: Answer,
    pub(crate) prediction: Answer,
    pub(crate) drift: Answer,
}

impl Questions {
    /// Is the output that of the f64 reference?
    pub fn output(&self) -> Answer {
        self.output
    }

    /// Are the roofs those of a healthy board, by its datasheet?
    pub fn health(&self) -> Answer {
        self.health
    }

    /// Does the model, calibrated on other shapes, explain the times?
    pub fn prediction(&self) -> Answer {
        self.prediction
    }

    /// Is nothing slower than its baseline? A case under its floor answers this too.
    pub fn drift(&self) -> Answer {
        self.drift
    }

    pub(crate) fn by_name(&self) -> [(&'static str, Answer); 4] {
        [
            ("output", self.output),
            ("health", self.health),
            ("prediction", self.prediction),
            ("drift", self.drift),
        ]
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            output: self.output.max(other.output),
            health: self.health.max(other.health),
            prediction: self.prediction.max(other.prediction),
            drift: self.drift.max(other.drift),
        }
    }
}

impl fmt::Display for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.by_name().map(|(name, answer)| format!("{name} {answer}")).join(", "))
    }
}
