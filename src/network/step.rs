//! One step of a network: its operators, its calls in order, and its totals.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use super::cache::KvCache;
use super::gguf::Buffers;
use super::operator::Work;
use super::outline::{Choices, Length};
use super::{Logits, Mix, OperatorKind, Phase, StepOperator};
use crate::format::Format;
use crate::op::Workload;
use crate::units::{Bytes, Flops};

/// The exact counts of one pass through a network.
///
/// It prints as its totals and one line for each distinct operator. The text depends on no device,
/// and no line's layout on another's, so a snapshot of it changes only where the network does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub(super) network: String,
    pub(super) label: String,
    pub(super) choices: Choices,
    pub(super) length: Length,
    pub(super) dims: BTreeMap<String, u64>,
    pub(super) gguf: Option<PathBuf>,
    pub(super) operators: Vec<StepOperator>,
    pub(super) calls: Vec<usize>,
    /// The calls that each node of an ONNX graph leads.
    pub(super) nodes: BTreeMap<String, Range<usize>>,
    pub(super) params: u64,
    pub(super) params_active: u64,
    pub(super) flops: Flops,
    pub(super) bytes: Bytes,
    pub(super) weight_bytes: Bytes,
    pub(super) weight_formats: BTreeSet<Format>,
    pub(super) cache: KvCache,
    pub(super) buffers: Option<Buffers>,
    pub(super) kv_cache_bytes: Bytes,
    pub(super) activation_bytes: Bytes,
    pub(super) runtime_bytes: Bytes,
    pub(super) memory: Bytes,
    pub(super) warnings: Vec<String>,
}

impl Step {
    /// The network's name.
    pub fn network(&self) -> &str {
        &self.network
    }

    /// A name for a test, such as `f16::smollm2-135m::decode_context512` or `f32::resnet-18::pass`.
    /// Any other choice that is not at its default follows, as in `_batch4_kv_q8_0`.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// Such as `a decode step in llama.cpp (context 512, batch 1)`.
    #[cfg(feature = "accuracy")]
    pub(crate) fn in_words(&self) -> String {
        let runtime = self.runtime().map(|own| format!(" in {own}")).unwrap_or_default();
        let context = self.context().map(|own| format!("context {own}, ")).unwrap_or_default();
        format!("a {} step{runtime} ({context}batch {})", self.phase(), self.batch())
    }

    /// Prefill, for a network that generates no tokens.
    pub fn phase(&self) -> Phase {
        self.choices.phase
    }

    /// The sequences or images.
    pub fn batch(&self) -> u64 {
        self.choices.batch
    }

    /// The tokens of each sequence, the new ones included. A CNN has none.
    pub fn context(&self) -> Option<u64> {
        self.choices.context
    }

    /// The sizes that were [given to named axes](super::Network::dim).
    pub fn dims(&self) -> &BTreeMap<String, u64> {
        &self.dims
    }

    /// The format of the weight matrices that name none of their own, or `None` under a plan.
    pub fn format(&self) -> Option<Format> {
        self.choices.plan_digest.is_none().then_some(self.choices.format)
    }

    /// The mix that was asked for.
    pub fn mix(&self) -> Option<Mix> {
        self.choices.mix
    }

    /// Each format that some weight matrix is in.
    pub fn weight_formats(&self) -> impl Iterator<Item = Format> {
        self.weight_formats.iter().copied()
    }

    /// The format of the activations, biases and gains.
    pub fn act(&self) -> Format {
        self.choices.act
    }

    /// The format of keys and values.
    pub fn kv_format(&self) -> Format {
        self.choices.kv_format
    }

    /// The positions at which a head that works on each token is computed.
    pub fn logits(&self) -> Logits {
        self.choices.logits
    }

    /// Each distinct operator, in the order of their first calls.
    pub fn operators(&self) -> &[StepOperator] {
        &self.operators
    }

    /// The workload of each operator that has one.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.operators.iter().filter_map(StepOperator::workload)
    }

    /// Those, and the ones that stand in for work without a kernel. A prediction needs them all.
    pub fn timed_workloads(&self) -> impl Iterator<Item = &Workload> {
        self.operators.iter().filter_map(StepOperator::timed_as)
    }

    /// Whether its tokens may go to more experts or to fewer.
    pub(crate) fn is_routed(&self) -> bool {
        self.operators.iter().any(|one| matches!(one.work, Work::Routed { .. }))
    }

    /// Every call in the order of execution, as an index into [`Self::operators`].
    pub(crate) fn calls(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.calls.iter().copied()
    }

    /// The operator of each call that the node of this name leads. One that is fused into another has none.
    pub(crate) fn calls_of_node(
        &self,
        node: &str,
    ) -> impl Iterator<Item = &StepOperator> + use<'_> {
        let calls = self.nodes.get(node).cloned().unwrap_or_default();
        self.calls[calls].iter().map(|index| &self.operators[*index])
    }

    /// The parameters that are stored. A tied tensor counts once.
    pub fn params(&self) -> u64 {
        self.params
    }

    /// The parameters without the experts that one token passes by.
    pub fn params_active(&self) -> u64 {
        self.params_active
    }

    /// The FLOPs of all operators.
    pub fn flops(&self) -> Flops {
        self.flops
    }

    /// The FLOPs of one kind of operator. Attention's are those of its two products.
    pub fn flops_of(&self, kind: OperatorKind) -> Flops {
        let operators = self.operators.iter().filter(|operator| operator.kind == kind);
        Flops::new(operators.map(|operator| operator.flops.get()).sum())
    }

    /// The compulsory traffic of all operators.
    pub fn bytes(&self) -> Bytes {
        self.bytes
    }

    /// The size of all parameters, with scales and padding.
    pub fn weight_bytes(&self) -> Bytes {
        self.weight_bytes
    }

    /// The size of the KV cache after the step. A layer with a window keeps only that.
    pub fn kv_cache_bytes(&self) -> Bytes {
        self.kv_cache_bytes
    }

    /// The most activations that are live at once: one call's inputs and output, and a
    /// transformer's residual stream.
    pub fn activation_bytes(&self) -> Bytes {
        self.activation_bytes
    }

    /// What TensorRT Edge-LLM holds beside those. It is zero for any other runtime.
    pub fn runtime_bytes(&self) -> Bytes {
        self.runtime_bytes
    }

    /// The weights, the KV cache, the live activations and [`Self::runtime_bytes`].
    pub fn memory(&self) -> Bytes {
        self.memory
    }

    /// Whether sizes are those of a GGUF file, and memory is as llama.cpp allocates it. The KV cache is
    /// then rounded up as it does, and the activations are its compute and output buffers.
    pub fn is_gguf(&self) -> bool {
        self.buffers.is_some()
    }

    /// The weights of which a CPU build of llama.cpp makes a rearranged copy. [`Self::memory`] leaves
    /// the copy out, since the system can drop the file's pages that it replaces.
    pub fn repacked_bytes(&self) -> Option<Bytes> {
        self.buffers.map(|buffers| buffers.repacked)
    }

    /// The longest context that the network was made for, if it says.
    pub(crate) fn positions(&self) -> Option<u64> {
        match self.length {
            Length::AtMost(_, most) | Length::TrainedTo(_, most) => Some(most),
            Length::Absent | Length::Fixed(_) | Length::Any => None,
        }
    }

    /// Each window of the KV cache, or none, with the number of layers that have it.
    pub(crate) fn cache_windows(&self) -> impl Iterator<Item = (Option<u64>, u64)> {
        self.cache.windows().into_iter()
    }

    /// What the counts leave out or assume, each in one line for a person.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use crate::network::{Network, Setting};

    #[test]
    fn calls_come_in_the_order_of_execution() {
        let step = Network::load("gpt2").unwrap().step(&Setting::new()).unwrap();
        let names = Vec::from_iter(step.calls().map(|index| &*step.operators[index].names[0]));
        // Calls of one operator go by the name of its first.
        let (norm, add) = ("ln_1", "add_positions");
        let attention = [norm, "attn.c_attn", "kv_cache_write", "attention", "attn.c_proj", add];
        let layer = [&attention[..], &[norm, "mlp.c_fc", "gelu", "mlp.c_proj", add]].concat();
        assert_eq!(
            names,
            [&["wte", "wte", add], &layer.repeat(12)[..], &[norm, "lm_head"]].concat()
        );
    }
}
