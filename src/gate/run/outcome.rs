//! What a run's cases come to.

use serde::{Deserialize, Serialize};

use super::Rules;
use crate::gate::{Case, CaseResult, Verdict};
use crate::text::counted;

/// The share of a run's cases that must be conclusive.
const CONCLUSIVE_SHARE: f64 = 0.95;
/// A doubt names no more cases than this.
const MOST_NAMED: usize = 3;

/// What a whole run comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// No median misses any assertion, 95% of the cases are conclusive, and all that was named was checked.
    Passed,
    /// A case, a family or a roof misses beyond doubt.
    Failed,
    /// Anything else. It may be run again, which a failure may not.
    NoVerdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub inconclusive: usize,
    pub skipped: usize,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub known_miss: usize,
    /// Those of the skipped that were too short to be judged apart from their step.
    #[serde(skip)]
    pub left_to_steps: usize,
    /// Those of the inconclusive whose median misses an assertion.
    #[serde(skip)]
    missing: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Summary {
    pub(super) fn of<'a>(cases: impl IntoIterator<Item = &'a CaseResult>) -> Self {
        let cases = Vec::from_iter(cases);
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        Self {
            pass: count(Verdict::Pass),
            fail: count(Verdict::Fail),
            inconclusive: count(Verdict::Inconclusive),
            skipped: count(Verdict::Skipped),
            known_miss: count(Verdict::KnownMiss),
            left_to_steps: cases.iter().filter(|case| case.is_left_to_step()).count(),
            missing: cases
                .iter()
                .filter(|case| case.verdict == Verdict::Inconclusive && case.median_misses)
                .count(),
        }
    }

    /// A shape that is too short to be judged apart from its step does not count.
    pub(crate) fn total(self) -> usize {
        self.conclusive() + self.inconclusive + self.skipped - self.left_to_steps
    }

    fn conclusive(self) -> usize {
        self.pass + self.fail + self.known_miss
    }

    pub(crate) fn conclusive_share(self) -> f64 {
        self.conclusive() as f64 / self.total().max(1) as f64
    }

    /// Why these counts are not those of a pass, failures apart.
    pub(super) fn doubt(self, rules: Rules) -> Option<String> {
        let (conclusive, total) = (self.conclusive(), counted(self.total(), "case"));
        if self.missing > 0 {
            Some(format!(
                "{} of {total} {} an assertion, but not beyond doubt",
                self.missing,
                if self.missing == 1 { "misses" } else { "miss" }
            ))
        } else if self.conclusive_share() < CONCLUSIVE_SHARE {
            Some(format!(
                "{conclusive} of {total} {} conclusive, and {:.0}% must be",
                if conclusive == 1 { "is" } else { "are" },
                CONCLUSIVE_SHARE * 100.0
            ))
        } else {
            (rules.strict && self.inconclusive > 0)
                .then(|| "a case is inconclusive, and the run is strict".to_owned())
        }
    }

    pub(crate) fn outcome(self, rules: Rules) -> Outcome {
        match self.doubt(rules) {
            _ if self.fail > 0 => Outcome::Failed,
            Some(_) => Outcome::NoVerdict,
            None => Outcome::Passed,
        }
    }
}

/// Such as `a, b, c and 2 more`, or `None` of no names.
pub(in crate::gate) fn first_few(names: &[&str]) -> Option<String> {
    let more =
        names.len().checked_sub(MOST_NAMED + 1).map(|more| format!(" and {} more", more + 1));
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    (!names.is_empty()).then(|| named + &more.unwrap_or_default())
}

/// What the user named, or gave a reference for, and the run did not judge.
pub(super) fn unchecked(results: &[(&Case, CaseResult)]) -> Vec<String> {
    let is_open =
        |result: &CaseResult| matches!(result.verdict, Verdict::Inconclusive | Verdict::Skipped);
    let doubt = |what: &str, is_so: fn(&Case, &CaseResult) -> bool| {
        let own = results.iter().filter(|(case, result)| is_open(result) && is_so(case, result));
        let names = Vec::from_iter(own.map(|(case, _)| case.name()));
        first_few(&names).map(|named| format!("{what}: {named}"))
    };
    let doubts = [
        doubt("named, but not checked", |case, result| {
            !case.embedded && !result.is_left_to_step() && !result.median_misses
        }),
        doubt("a time budget was not checked", |_, result| result.time_budget_s.is_some()),
        doubt("in the baseline, but not judged", |_, result| {
            result.baseline_roof_fraction.is_some() && !result.is_left_to_step()
        }),
    ];
    doubts.into_iter().flatten().collect()
}
