//! What a case runs: one workload, or all the kernels of a network's step.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::network::Step;
use crate::op::{Cost, Workload};
use crate::units::{Bytes, Flops, Seconds};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Subject {
    Workload(Workload),
    Step(Arc<Step>, Budget),
}

/// The most that a step may take.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Budget {
    pub memory: Option<Bytes>,
    pub time: Option<Seconds>,
}

/// What a run's record keeps of a [`Subject`]. Either is one string.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum SubjectText {
    Workload(Workload),
    Step(String),
}

impl Subject {
    pub(super) fn label(&self) -> String {
        match self {
            Self::Workload(workload) => workload.label(),
            Self::Step(step, _) => step.label().to_owned(),
        }
    }

    pub(super) fn text(&self) -> SubjectText {
        match self {
            Self::Workload(workload) => SubjectText::Workload(workload.clone()),
            Self::Step(step, _) => {
                let context = step.context().map(|context| format!(",context={context}"));
                let format = step.format().map(|format| format!(",format={format}"));
                SubjectText::Step(format!(
                    "step:network={},phase={},batch={}{}{}",
                    step.network(),
                    step.phase(),
                    step.batch(),
                    context.unwrap_or_default(),
                    format.unwrap_or_default()
                ))
            }
        }
    }

    /// Each workload that it runs, with the number of its calls.
    pub(super) fn calls(&self) -> Vec<(&Workload, u64)> {
        match self {
            Self::Workload(workload) => vec![(workload, 1)],
            Self::Step(step, _) => step
                .operators()
                .iter()
                .filter_map(|one| Some((one.workload()?, one.calls())))
                .collect(),
        }
    }

    /// Of all that it runs.
    pub(super) fn counts(&self) -> (Flops, Bytes) {
        let total = |of_call: fn(Cost) -> u64| {
            self.calls().iter().map(|(one, calls)| of_call(one.cost()) * calls).sum()
        };
        (Flops::new(total(|cost| cost.flops().get())), Bytes::new(total(|cost| cost.bytes().get())))
    }

    pub(super) fn budget(&self) -> Budget {
        match self {
            Self::Workload(_) => Budget::default(),
            Self::Step(_, budget) => *budget,
        }
    }

    /// By how much it needs more memory than its budget allows, if it does.
    pub(super) fn memory_excess(&self) -> Option<String> {
        let Self::Step(step, budget) = self else { return None };
        let most = budget.memory.filter(|most| step.memory() > *most)?;
        Some(format!(
            "needs {} of memory, {} over its budget of {most} (weights {}, KV cache {}, \
             activations {})",
            step.memory(),
            Bytes::new(step.memory().get() - most.get()),
            step.weight_bytes(),
            step.kv_cache_bytes(),
            step.activation_bytes()
        ))
    }
}
