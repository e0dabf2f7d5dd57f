//! What the gate found for one case, as a run records it.

use serde::{Deserialize, Serialize};

use super::baseline::BestCores;
use super::subject::SubjectText;
use super::{Answer, Case, ImportedCase, Questions, Verdict};
use crate::device::Unit;
use crate::format::Format;
use crate::network::Step;
use crate::op::Workload;
use crate::units::{Bytes, Flops, Seconds};

/// What the gate found for one [`Case`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseResult {
    pub(crate) name: String,
    pub(super) workload: SubjectText,
    /// That of the weights. Under a plan it is that of the activations, and plain counts have none.
    pub(crate) format: Option<Format>,
    /// It is a shape of a step that is a case too.
    pub(crate) in_step: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) flops: Flops,
    pub(crate) bytes: Bytes,
    pub(crate) bound_s: Option<Seconds>,
    pub(crate) predicted_s: Option<Seconds>,
    pub(crate) measured_s: Option<Seconds>,
    pub(crate) error: Option<f64>,
    /// The 99% interval of `error`.
    pub(crate) error_interval: Option<[f64; 2]>,
    pub(crate) clean_ratios: usize,
    /// The root mean square of the errors of its calibration shapes, each predicted from the others.
    #[serde(default)]
    pub(crate) calibration_error: Option<f64>,
    pub(crate) roof_fraction: Option<f64>,
    /// The same over the samples whose core no other thread shared. A baseline keeps this one.
    #[serde(default)]
    pub(crate) unshared_roof_fraction: Option<f64>,
    /// The least `roof_fraction` that passes, where one is asserted.
    pub(crate) floor: Option<f64>,
    /// The `roof_fraction` that a baseline holds it to.
    pub(crate) baseline_roof_fraction: Option<f64>,
    /// It fails against the baseline, and would pass without.
    pub(crate) only_drifted: bool,
    /// It misses its prediction, and meets all else.
    #[serde(default)]
    pub(crate) only_mispredicted: bool,
    /// A median misses its limit, but not beyond doubt.
    #[serde(default)]
    pub(crate) median_misses: bool,
    #[serde(default)]
    pub(crate) questions: Questions,
    /// What a step needs, and its budgets.
    pub(crate) memory_bytes: Option<Bytes>,
    pub(crate) memory_budget_bytes: Option<Bytes>,
    pub(crate) time_budget_s: Option<Seconds>,
    /// The mean KL divergence of its weights in nats, where it has a budget of that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kl_mean: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rounded_kl_mean: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) kl_budget: Option<f64>,
    pub(crate) variant: Option<String>,
    pub(crate) unit: Option<Unit>,
    /// A unit of this device that multiplies this format faster than `unit` does.
    pub(crate) faster_unit: Option<Unit>,
    /// The cost term that has the largest part of the prediction.
    pub(crate) limiting_term: Option<String>,
    /// That of the runtime in which it was timed, if any. It is empty where that does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) runtime_build: Option<String>,
    /// Those of a runtime on a CPU.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) best_cores: Option<BestCores>,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) imported: Option<Box<ImportedCase>>,
}

impl CaseResult {
    pub(super) fn untimed(case: &Case, verdict: Verdict, reason: impl ToString) -> Self {
        Self {
            format: case
                .workload()
                .map(Workload::format)
                .or_else(|| case.step().map(|step| step.format().unwrap_or(step.act()))),
            in_step: case.in_step,
            threads: case.threads,
            memory_bytes: case.step().map(Step::memory),
            memory_budget_bytes: case.subject.budget().memory,
            time_budget_s: case.subject.budget().time,
            kl_mean: case.subject.budget().kl.and_then(|own| Some(own.measured_nats.get()?.0)),
            rounded_kl_mean: case.subject.budget().kl.and_then(|own| own.measured_nats.get()?.1),
            kl_budget: case.subject.budget().kl.map(|own| own.most_nats),
            verdict,
            reason: Some(reason.to_string()),
            ..Self::of_counts(&case.name, case.subject.text(), case.subject.counts())
        }
    }

    /// One of which nothing else is known, and nothing is asserted.
    pub(super) fn of_counts(
        name: &str,
        workload: SubjectText,
        (flops, bytes): (Flops, Bytes),
    ) -> Self {
        Self {
            name: name.to_owned(),
            workload,
            format: None,
            in_step: false,
            threads: None,
            flops,
            bytes,
            bound_s: None,
            predicted_s: None,
            measured_s: None,
            error: None,
            error_interval: None,
            clean_ratios: 0,
            roof_fraction: None,
            floor: None,
            baseline_roof_fraction: None,
            only_drifted: false,
            only_mispredicted: false,
            median_misses: false,
            questions: Questions::default(),
            calibration_error: None,
            unshared_roof_fraction: None,
            memory_bytes: None,
            memory_budget_bytes: None,
            time_budget_s: None,
            kl_mean: None,
            rounded_kl_mean: None,
            kl_budget: None,
            variant: None,
            unit: None,
            faster_unit: None,
            limiting_term: None,
            runtime_build: None,
            best_cores: None,
            verdict: Verdict::Skipped,
            reason: None,
            imported: None,
        }
    }

    /// For a case whose output was right. That of a user's kernel is not looked at.
    pub(super) fn verified(case: &Case, verdict: Verdict, reason: impl ToString) -> Self {
        let output =
            if case.subject.calls().is_empty() { Answer::NotAsked } else { Answer::Passed };
        Self {
            questions: Questions { output, ..Questions::default() },
            ..Self::untimed(case, verdict, reason)
        }
    }

    /// Whether a baseline may take its share of the roof.
    pub(super) fn is_reviewable(&self) -> bool {
        let is_sound =
            matches!(self.verdict, Verdict::Pass | Verdict::KnownMiss) || self.only_drifted;
        is_sound && self.roof_fraction.is_some() && self.is_steady()
    }

    /// Whether a baseline holds it. A runtime is held on the threads that it is run on.
    pub(crate) fn is_steady(&self) -> bool {
        super::is_steady(self.threads) || self.runtime_build.is_some()
    }

    /// The build of the runtime in which it was timed, such as `8cf427ff (5163)`.
    pub fn runtime_build(&self) -> Option<&str> {
        self.runtime_build.as_deref()
    }

    /// The name of its [`Case`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What was run, unless it was a step or had plain counts.
    pub fn workload(&self) -> Option<&Workload> {
        match &self.workload {
            SubjectText::Workload(workload) => Some(workload),
            SubjectText::Other(_) => None,
        }
    }

    /// Whether it was too short to be judged alone, and a step's case holds it to account.
    pub(crate) fn is_left_to_step(&self) -> bool {
        self.in_step && self.verdict == Verdict::Skipped && self.measured_s.is_some()
    }

    /// Whether every assertion held.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Why the verdict is not a pass, and what to do about it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The roofline's bound under the roofs that were measured beside the case.
    pub fn bound(&self) -> Option<Seconds> {
        self.bound_s
    }

    /// The calibrated prediction.
    pub fn predicted(&self) -> Option<Seconds> {
        self.predicted_s
    }

    /// The median time of one call, or of all the kernels of a step.
    pub fn measured(&self) -> Option<Seconds> {
        self.measured_s
    }

    /// (measured - predicted) / predicted.
    pub fn error(&self) -> Option<f64> {
        self.error
    }

    /// bound / measured.
    pub fn roof_fraction(&self) -> Option<f64> {
        self.roof_fraction
    }
}
