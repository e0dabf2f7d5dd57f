//! What an experiment found, and which of its findings more samples could still change.

use super::Experiment;
use crate::gate::baseline::{FamilyStanding, RoofDrift, family_drifts};
use crate::gate::evidence::{Evidence, Ruling};
use crate::gate::health::{RoofHealth, roof_health};
use crate::gate::{CaseResult, Verdict};

/// `cases` are in the order of the trials.
#[derive(Default)]
pub(in crate::gate) struct Judgement {
    pub cases: Vec<CaseResult>,
    pub families: Vec<FamilyStanding>,
    pub roofs: Vec<RoofDrift>,
    pub health: Vec<RoofHealth>,
}

impl Experiment {
    /// The families and the roofs, against the baseline and the datasheet. `evidence` has that of each trial.
    pub(super) fn judge_device(&self, evidence: &[Evidence]) -> Judgement {
        let (samples, mut judgement) = (self.roof_samples(), Judgement::default());
        if let Some((datasheet, state)) = &self.datasheet {
            judgement.health = roof_health(datasheet, state, &samples);
        }
        if let Some(reviewed) = &self.reviewed {
            let cases = self.trials.iter().map(|trial| &trial.case);
            judgement.families = family_drifts(cases.zip(evidence));
            judgement.roofs = reviewed.roof_drifts(&samples);
        }
        judgement
    }
}

impl Judgement {
    pub(super) fn open_families(&self) -> impl Iterator<Item = String> {
        let open = self.families.iter().filter(|one| one.drift.verdict != Verdict::Pass);
        open.map(|one| one.drift.family.clone())
    }

    pub(super) fn has_open_roofs(&self, may_fail: bool) -> bool {
        let drifts = self.roofs.iter().filter(|roof| roof.measured_per_s.is_some());
        let health = self.health.iter().map(|roof| roof.verdict);
        let mut verdicts = drifts.map(|roof| roof.verdict).chain(health);
        !verdicts.all(|verdict| verdict == Verdict::Pass || (verdict == Verdict::Fail && may_fail))
    }
}

impl Ruling {
    pub(super) fn is_final_at_once(&self) -> bool {
        !matches!(self.verdict, Verdict::Fail | Verdict::Inconclusive) || self.is_hopeless
    }

    /// A median that has only wandered back across its limit decides nothing.
    pub(super) fn is_final_after(&self, first: &Self, may_fail: bool) -> bool {
        let is_met = |open| !first.unmet.contains(open) && !self.unmet.contains(open);
        match self.verdict {
            Verdict::Fail => may_fail,
            Verdict::Inconclusive if !may_fail => false,
            _ => self.undecided.iter().all(is_met),
        }
    }
}
