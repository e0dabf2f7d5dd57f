//! The record of a search: the plan, its check, and the frontier around it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use crate::format::{Format, Plan};
use crate::quantize::Accuracy;
use crate::units::{Bytes, Seconds};

/// Other text of the same kind differs by less.
const UNSEEN_TOLERANCE: f64 = 0.15;

/// What a [`Planner`](super::Planner) found. It serialises as `plan --json` prints it, and displays as tables.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Planned {
    pub(crate) model: String,
    #[serde(flatten)]
    pub(crate) accuracy: Accuracy,
    /// On the text that the search saw.
    pub(crate) search_kl_mean: f64,
    pub(crate) max_kl: Option<f64>,
    pub(crate) max_bytes: Option<Bytes>,
    pub(crate) max_s: Option<Seconds>,
    pub(crate) within_budget: bool,
    pub(crate) device: Option<String>,
    /// The label of the step that is timed.
    pub(crate) step: Option<String>,
    /// The same for a person.
    #[serde(skip)]
    pub(crate) step_in_words: Option<String>,
    pub(crate) time_s: Option<Seconds>,
    /// It is `time_s`, unless that is from a datasheet alone.
    pub(crate) predicted_s: Option<Seconds>,
    pub(crate) matrices_by_format: BTreeMap<Format, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) llama_quantize_args: Option<Vec<String>>,
    pub(crate) frontier: Vec<Point>,
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) plan: Plan,
    /// The model's file, if it is one that `llama-quantize` reads.
    #[serde(skip)]
    pub(crate) gguf: Option<PathBuf>,
}

/// One way to quantise the model, run on the text of the check.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Point {
    pub name: String,
    pub kind: Kind,
    pub weight_bytes: Bytes,
    pub time_s: Option<Seconds>,
    pub kl_mean: f64,
    pub kl_mean_error: f64,
    pub rounded_kl_mean: Option<f64>,
    pub top1_agreement: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub llama_quantize_args: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// The plan for the budget.
    Chosen,
    /// The plan for what a label costs.
    Plan,
    Format,
    Mix,
}

impl Planned {
    /// The format of each matrix, by its name in the model's files.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The plan's figures on text that the search did not see.
    pub fn accuracy(&self) -> &Accuracy {
        &self.accuracy
    }

    /// It is false only where the check finds more divergence than the budget, which the search's own text met.
    pub fn is_within_budget(&self) -> bool {
        self.within_budget
    }

    /// The check is over a budget of divergence by more than 15% and two standard errors, so the
    /// search's text does not stand for other text.
    pub fn has_failed_check(&self) -> bool {
        let least = self.accuracy.least_limit() - 2.0 * self.accuracy.kl_mean_error;
        self.max_kl.is_some_and(|most| least > (1.0 + UNSEEN_TOLERANCE) * most)
    }

    /// The time of the plan's step, after [`Planner::timed`](super::Planner::timed).
    pub fn time(&self) -> Option<Seconds> {
        self.time_s
    }

    /// The options and the base type for `llama-quantize`, in a plan for llama.cpp. The input and the
    /// output file go before the last item.
    pub fn llama_quantize_args(&self) -> Option<&[String]> {
        self.llama_quantize_args.as_deref()
    }

    /// Reasons to trust the plan less, each in one line for a person.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}
