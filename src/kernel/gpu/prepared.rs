//! A job that is ready to be timed: one dispatch, or those of a network's step in their order.

use std::collections::BTreeMap;

use super::call::dispatch;
use crate::backend::gpu::dispatch::{Content, Dispatch};
use crate::backend::gpu::pool::{ALIGNMENT_BYTES, aligned, lead_in};
use crate::error::{Error, Result};
use crate::kernel::interface::StepJob;
use crate::op::Op;

pub(super) struct Prepared {
    pub dispatches: Vec<Dispatch>,
    order: Vec<usize>,
    /// What each ring must hold of weights and KV cache, besides the operands of any one call.
    pub stored: BTreeMap<Content, u64>,
}

impl Prepared {
    pub(super) fn one(dispatch: Dispatch) -> Self {
        Self { dispatches: vec![dispatch], order: vec![0], stored: BTreeMap::new() }
    }

    pub(super) fn step(step: &StepJob) -> Result<Self> {
        if step.order.is_empty() || step.order.iter().any(|index| *index >= step.kernels.len()) {
            return Err(Error::device(
                "a step's order must name some of its kernels, and no other",
            ));
        }
        let dispatches = step.kernels.iter().map(|(kernel, workload)| dispatch(kernel, workload));
        let dispatches = dispatches.collect::<Result<Vec<_>>>()?;
        let mut stored = BTreeMap::new();
        for &index in &step.order {
            let op = step.kernels[index].1.op();
            // The first input of these is the activations, and the others are stored.
            let skipped = if op.has_weights() || op == Op::Attention { 1 } else { usize::MAX };
            let inputs =
                dispatches[index].regions.iter().take_while(|one| one.content != Content::Output);
            for region in inputs.skip(skipped) {
                let bytes: &mut u64 = stored.entry(region.content).or_default();
                *bytes = bytes.saturating_add(aligned(region.bytes, ALIGNMENT_BYTES));
            }
        }
        // A step need not read all that is stored: embeddings, idle experts.
        let read: f64 = stored.values().map(|bytes| *bytes as f64).sum();
        let growth = (step.stored.get() as f64 / read).max(1.0);
        stored.values_mut().for_each(|bytes| *bytes = (*bytes as f64 * growth).ceil() as u64);
        Ok(Self { dispatches, order: step.order.clone(), stored })
    }

    /// The dispatches of one call.
    pub(super) fn in_order(&self) -> Vec<&Dispatch> {
        self.order.iter().map(|index| &self.dispatches[*index]).collect()
    }

    /// See [`lead_in`]. A step is long enough to need none.
    pub(super) fn lead_in(&self, calls: u32, l2_bytes: u64) -> u32 {
        match self.order[..] {
            [only] => lead_in(&self.dispatches[only], calls, l2_bytes),
            _ => 0,
        }
    }
}
