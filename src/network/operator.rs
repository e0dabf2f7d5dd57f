//! One distinct operator of a step, with all of its calls.

use std::fmt;

use serde::Serialize;

use crate::op::Workload;
use crate::units::{Bytes, Flops};

/// The width of [`StepOperator::name`], unless the first name alone is longer.
const NAME_CHARS: usize = 40;

/// What an operator does in its network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OperatorKind {
    /// A matrix product in the body: a projection, an MLP, an expert or a router.
    Linear,
    /// A matrix product that gives the network's output.
    Head,
    /// Attention's two products, with its softmax.
    Attention,
    /// A convolution.
    Conv,
    /// A layer norm, an RMS norm or a softmax.
    Norm,
    /// A residual sum, an activation, a gate or a rotation by position.
    Elementwise,
    /// A lookup of rows in a table.
    Embedding,
    /// Writing the KV cache.
    Cache,
    /// Pooling.
    Pooling,
    /// Work that a list of layers gives by its counts.
    Other,
}

impl fmt::Display for OperatorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What one call does.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Kernel(Workload),
    /// One expert's product, for its even share of the tokens, and the same for all the tokens. The
    /// least work is that of a routing which sends every token to the same experts.
    Routed {
        own: Workload,
        pooled: Workload,
    },
    /// No operator of ours describes it. A simple pass over memory has a workload to stand in for it.
    Counted(Flops, Bytes, Option<Workload>),
}

impl Work {
    pub(super) fn counts(&self) -> (Flops, Bytes) {
        match self {
            Work::Kernel(workload) => (workload.cost().flops(), workload.cost().bytes()),
            Work::Routed { own, pooled } => {
                let bytes = pooled.cost().bytes().get() as f64 * share_of(own, pooled);
                (own.cost().flops(), Bytes::new(bytes as u64))
            }
            Work::Counted(flops, bytes, _) => (*flops, *bytes),
        }
    }
}

/// The part of the `pooled` product that is an expert's `own`.
pub(super) fn share_of(own: &Workload, pooled: &Workload) -> f64 {
    own.cost().flops().get() as f64 / pooled.cost().flops().get() as f64
}

/// The calls of a step that are of one kind and do the same work, each on its own data.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StepOperator {
    pub(super) names: Vec<String>,
    pub(super) kind: OperatorKind,
    pub(super) work: Work,
    pub(super) calls: u64,
    pub(super) flops: Flops,
    pub(super) bytes: Bytes,
}

impl StepOperator {
    /// The names of its layers in a short line, such as `k_proj, v_proj` or `conv1, conv2 +5`.
    pub fn name(&self) -> String {
        let listed = |count: usize| match self.names.len() - count {
            0 => self.names.join(", "),
            more => format!("{} +{more}", self.names[..count].join(", ")),
        };
        let longer = (2..=self.names.len().min(NAME_CHARS)).rev().map(listed);
        longer.into_iter().find(|text| text.len() <= NAME_CHARS).unwrap_or_else(|| listed(1))
    }

    /// The names of all its layers, in the order of their first calls.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    /// What it does in the network.
    pub fn kind(&self) -> OperatorKind {
        self.kind
    }

    /// One call. Work such as a lookup has none, and so no kernel of its own.
    pub fn workload(&self) -> Option<&Workload> {
        match &self.work {
            Work::Kernel(workload) | Work::Routed { own: workload, .. } => Some(workload),
            Work::Counted(..) => None,
        }
    }

    /// What is run and predicted for one call: its workload, or else an elementwise one that moves
    /// as many bytes. Work that a list of layers gives by its `counts` has neither.
    pub fn timed_as(&self) -> Option<&Workload> {
        match &self.work {
            Work::Counted(.., stand_in) => stand_in.as_ref(),
            _ => self.workload(),
        }
    }

    /// How many times a step calls it.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// The FLOPs of all its calls.
    pub fn flops(&self) -> Flops {
        self.flops
    }

    /// The compulsory traffic of all its calls.
    pub fn bytes(&self) -> Bytes {
        self.bytes
    }
}
