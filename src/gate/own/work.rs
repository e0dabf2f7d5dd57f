//! What one call of a user's kernel does.

use crate::device::{MeasuredRoofs, Unit};
use crate::model::{Basis, Point, Term};
use crate::op::Workload;
use crate::units::{Bytes, Flops, Seconds};

/// The FLOPs and bytes of one call: those of a [`Workload`], or your own counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Work {
    pub(in crate::gate) label: String,
    pub(in crate::gate) flops: Flops,
    pub(in crate::gate) bytes: Bytes,
    pub(in crate::gate) workload: Option<Workload>,
}

impl Work {
    /// `bytes` is the compulsory traffic: each input read once, and each output written once.
    /// `label` tells this shape from the test's others.
    pub fn new(label: impl ToString, flops: u64, bytes: u64) -> Self {
        let (flops, bytes) = (Flops::new(flops), Bytes::new(bytes));
        Self { label: label.to_string(), flops, bytes, workload: None }
    }

    pub(in crate::gate) fn point(&self) -> Point {
        let [bytes, flops] = [self.bytes.get(), self.flops.get()].map(|count| count as f64);
        Point {
            terms: vec![
                Term::launch(),
                Term::streamed("bytes", bytes),
                Term::compute("flops", Basis::FLOP, flops),
            ],
            position: vec![bytes.max(1.0).log2(), flops.max(1.0).log2()],
        }
    }

    /// The memory that one call passes through.
    pub(super) fn footprint(&self) -> Bytes {
        self.workload.as_ref().map_or(self.bytes, Workload::touched)
    }

    /// Plain counts do not say how much is written, so they get the fastest mix of reads and writes.
    pub(in crate::gate) fn bound(&self, roofs: &MeasuredRoofs, unit: Unit) -> Option<Seconds> {
        match &self.workload {
            Some(workload) => roofs.bound(workload, unit),
            None => self.least_possible(roofs, unit),
        }
    }

    /// What no kernel can beat: every touched byte moved once, as fast as any probe moved anything.
    pub(in crate::gate) fn least_possible(
        &self,
        roofs: &MeasuredRoofs,
        unit: Unit,
    ) -> Option<Seconds> {
        let flops = self.workload.as_ref().map_or(self.flops, |one| one.cost().needed_flops());
        roofs.bound_of_counts(flops, self.footprint(), unit)
    }
}

impl From<Workload> for Work {
    fn from(workload: Workload) -> Self {
        let (label, cost) = (workload.label(), workload.cost());
        Self { label, flops: cost.flops(), bytes: cost.bytes(), workload: Some(workload) }
    }
}

impl From<&Workload> for Work {
    fn from(workload: &Workload) -> Self {
        workload.clone().into()
    }
}
