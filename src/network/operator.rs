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
    /// No operator of ours describes it.
    Counted(Flops, Bytes),
}

impl Work {
    pub(super) fn counts(&self) -> (Flops, Bytes) {
        match self {
            Work::Kernel(workload) => (workload.cost().flops(), workload.cost().bytes()),
            Work::Counted(flops, bytes) => (*flops, *bytes),
        }
    }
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

    /// One call. Work such as a lookup has none, and so no kernel: it counts at its bound.
    pub fn workload(&self) -> Option<&Workload> {
        match &self.work {
            Work::Kernel(workload) => Some(workload),
            Work::Counted(..) => None,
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
