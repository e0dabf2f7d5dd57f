//! A case whose kernels gave right outputs, and so may be timed.

use super::Case;
use super::subject::Subject;
use crate::backend::{Job, StepJob};
use crate::device::{CalibratedKernel, Kernel, MeasuredRoofs, Unit};
use crate::network::{Step, StepOperator};
use crate::op::Workload;
use crate::units::{Bytes, Seconds};

pub(super) struct Verified<'a> {
    pub case: &'a Case,
    /// One for each of [`Subject::calls`], and never none.
    pub parts: Vec<Part<'a>>,
    pub floor: Option<f64>,
    /// Its share of the roof in the baseline.
    pub reviewed_share: Option<f64>,
}

/// All of a case's calls of one workload.
pub(super) struct Part<'a> {
    pub workload: &'a Workload,
    pub calls: u64,
    pub kernel: &'a Kernel,
    /// The profile's costs, if predictions come from one.
    pub stored: Option<&'a CalibratedKernel>,
}

impl Verified<'_> {
    pub(super) fn job(&self) -> Job {
        let own = |part: &Part| (part.kernel.clone(), part.workload.clone());
        let Subject::Step(step, _) = &self.case.subject else {
            let (kernel, workload) = own(&self.parts[0]);
            return Job::Kernel(kernel, workload);
        };
        let mut indices = 0..;
        let part_of = |one: &StepOperator| one.workload().and_then(|_| indices.next());
        let parts: Vec<Option<usize>> = step.operators().iter().map(part_of).collect();
        Job::Step(StepJob {
            kernels: self.parts.iter().map(own).collect(),
            order: step.calls().filter_map(|operator| parts[operator]).collect(),
            stored: Bytes::new(step.weight_bytes().get() + step.kv_cache_bytes().get()),
        })
    }

    /// The bound of a step's operators that have no kernel.
    pub(super) fn unrun(&self, roofs: &MeasuredRoofs) -> Seconds {
        let bound =
            |one: &StepOperator| roofs.bound_of_counts(one.flops(), one.bytes(), Unit::FmaF32);
        let operators = self.case.step().into_iter().flat_map(Step::operators);
        let unrun = operators.filter(|one| one.workload().is_none());
        Seconds::new(unrun.filter_map(bound).map(Seconds::get).sum())
    }

    /// The time of all calls, if `of_call` has one for every part.
    pub(super) fn total(&self, of_call: impl Fn(&Part) -> Option<Seconds>) -> Option<Seconds> {
        let of_part = |part: &Part| Some(of_call(part)?.get() * part.calls as f64);
        self.parts.iter().map(of_part).sum::<Option<f64>>().map(Seconds::new)
    }
}
