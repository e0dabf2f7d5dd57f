//! A job that is ready to be timed: one plan, or those of a network's step in their order.

use std::collections::BTreeMap;

use super::launches;
use super::plan::{Content, Plan};
use super::pool::{ALIGNMENT_BYTES, aligned, lead_in};
use crate::backend::StepJob;
use crate::error::{Error, Result};
use crate::op::Op;

pub(super) struct Prepared {
    pub plans: Vec<Plan>,
    order: Vec<usize>,
    /// What each ring must hold of weights and KV cache, besides the operands of any one call.
    pub stored: BTreeMap<Content, u64>,
}

impl Prepared {
    pub(super) fn one(plan: Plan) -> Self {
        Self { plans: vec![plan], order: vec![0], stored: BTreeMap::new() }
    }

    pub(super) fn step(step: &StepJob) -> Result<Self> {
        if step.order.is_empty() || step.order.iter().any(|index| *index >= step.kernels.len()) {
            return Err(Error::device(
                "a step's order must name some of its kernels, and no other",
            ));
        }
        let plans = step.kernels.iter().map(|(kernel, workload)| launches::plan(kernel, workload));
        let plans = plans.collect::<Result<Vec<_>>>()?;
        let mut stored = BTreeMap::new();
        for &index in &step.order {
            let op = step.kernels[index].1.op();
            // The first input of these is the activations, and the others are stored.
            let skipped = if op.has_weights() || op == Op::Attention { 1 } else { usize::MAX };
            let inputs =
                plans[index].regions.iter().take_while(|one| one.content != Content::Output);
            for region in inputs.skip(skipped) {
                let bytes: &mut u64 = stored.entry(region.content).or_default();
                *bytes = bytes.saturating_add(aligned(region.bytes, ALIGNMENT_BYTES));
            }
        }
        // A step need not read all that is stored: embeddings, idle experts.
        let read: f64 = stored.values().map(|bytes| *bytes as f64).sum();
        let growth = (step.stored.get() as f64 / read).max(1.0);
        stored.values_mut().for_each(|bytes| *bytes = (*bytes as f64 * growth).ceil() as u64);
        Ok(Self { plans, order: step.order.clone(), stored })
    }

    /// The plans of one call.
    pub(super) fn in_order(&self) -> Vec<&Plan> {
        self.order.iter().map(|index| &self.plans[*index]).collect()
    }

    /// See [`lead_in`]. A step is long enough to need none.
    pub(super) fn lead_in(&self, calls: u32, l2_bytes: u64) -> u32 {
        match self.order[..] {
            [only] => lead_in(&self.plans[only], calls, l2_bytes),
            _ => 0,
        }
    }
}
