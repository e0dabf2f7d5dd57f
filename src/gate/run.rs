//! The versioned record of a run of the gate. Every report is a view of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::session::Findings;
use super::{CaseResult, RoofDrift, Verdict};
use crate::device::{Calibration, DeviceState, Level, Profile};
use crate::error::{Error, Result};
use crate::file;
use crate::format::Format;

const SCHEMA: u32 = 1;

/// The share of a required device's cases that must be conclusive.
const REQUIRED_SHARE: f64 = 0.9;

/// What a whole run comes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// No case failed, and enough were conclusive.
    Passed,
    /// A case failed, or a roof fell from its baseline.
    Failed,
    /// Too few cases were conclusive, or something that was asked for could not be checked.
    NoVerdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub inconclusive: usize,
    pub skipped: usize,
    /// Those of the skipped that were too short to be judged apart from their step.
    #[serde(skip)]
    pub left_to_steps: usize,
}

impl Summary {
    fn of(cases: &[&CaseResult]) -> Self {
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        Self {
            pass: count(Verdict::Pass),
            fail: count(Verdict::Fail),
            inconclusive: count(Verdict::Inconclusive),
            skipped: count(Verdict::Skipped),
            left_to_steps: cases.iter().filter(|case| case.is_left_to_step()).count(),
        }
    }

    pub(crate) fn outcome(self, rules: Rules) -> Outcome {
        let too_few =
            self.pass == 0 || self.pass < self.inconclusive + self.skipped - self.left_to_steps;
        if self.fail > 0 {
            Outcome::Failed
        } else if too_few || (rules.strict && self.inconclusive > 0) {
            Outcome::NoVerdict
        } else {
            Outcome::Passed
        }
    }
}

/// What the run was asked to assert.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub tolerance: f64,
    pub strict: bool,
    /// Predictions came from a stored profile, not from live calibration.
    pub from_profile: bool,
    #[serde(default)]
    pub has_baseline: bool,
    /// Nearly every case must be conclusive.
    #[serde(default)]
    pub required: bool,
}

/// The record of one run of the gate on one device. It serialises as `check --json` prints it,
/// and displays as the terminal table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    schema: u32,
    pub(crate) device: DeviceState,
    pub(crate) device_after: DeviceState,
    #[serde(flatten)]
    pub(crate) rules: Rules,
    outcome: Outcome,
    pub(crate) summary: Summary,
    pub(crate) notes: Vec<String>,
    pub(crate) self_tests: Vec<String>,
    cases: Vec<CaseResult>,
    /// Each roof of the baseline, if there was one.
    pub(crate) roof_drifts: Vec<RoofDrift>,
    pub(crate) calibrations: Vec<Calibration>,
}

impl Run {
    /// Several times the record of the largest suite.
    pub(crate) const MAX_BYTES: u64 = 64 << 20;

    /// `sessions` has one for each thread count, the fewest threads first.
    pub(super) fn of(
        sessions: Vec<Findings>,
        rules: Rules,
        cases: Vec<CaseResult>,
    ) -> Result<Self> {
        let (first, last) = (sessions.first().zip(sessions.last()))
            .ok_or_else(|| Error::input("there is no case to check"))?;
        let threads = last.state_after.threads;
        let mut run = Self {
            schema: SCHEMA,
            device: DeviceState { threads, ..first.calibration.device.clone() },
            device_after: last.state_after.clone(),
            rules,
            outcome: Outcome::NoVerdict,
            summary: Summary::of(&[]),
            notes: Vec::new(),
            self_tests: last.self_tests.clone(),
            cases,
            roof_drifts: Vec::new(),
            calibrations: Vec::new(),
        };
        for session in sessions {
            let fresh =
                Vec::from_iter(session.notes.into_iter().filter(|one| !run.notes.contains(one)));
            run.notes.extend(fresh);
            run.roof_drifts.extend(session.roof_drifts);
            run.calibrations.push(session.calibration);
        }
        run.conclude();
        Ok(run)
    }

    /// The results, in the order of the cases given.
    pub fn cases(&self) -> &[CaseResult] {
        &self.cases
    }

    /// The device that it ran on, such as `cpu` or `cuda:0`.
    pub fn device_id(&self) -> &str {
        &self.device.id
    }

    /// What the run comes to.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The counts of each format's cases.
    pub(crate) fn by_format(&self) -> BTreeMap<Format, Summary> {
        let summary = |format| {
            let own = self.cases.iter().filter(|case| case.format == Some(format));
            (format, Summary::of(&own.collect::<Vec<_>>()))
        };
        let formats: BTreeSet<Format> = self.cases.iter().filter_map(|case| case.format).collect();
        formats.into_iter().map(summary).collect()
    }

    /// The share of the cases that passed or failed. A skipped case counts against it, unless it is
    /// a shape that is too short to be judged apart from its step.
    pub fn conclusive_share(&self) -> f64 {
        let Summary { pass, fail, left_to_steps, .. } = self.summary;
        (pass + fail) as f64 / (self.cases.len() - left_to_steps).max(1) as f64
    }

    /// The roofs and the kernels' costs that were measured beside the cases, if any were timed.
    pub fn profile(&self) -> Option<Profile> {
        let has_roofs = |one: &&Calibration| one.roofs.fastest(Level::Dram).is_some();
        let calibrations = Vec::from_iter(self.calibrations.iter().filter(has_roofs).cloned());
        (!calibrations.is_empty()).then(|| Profile::new(calibrations))
    }

    /// Reads a run that [`Run::save`] or `check --json` wrote, or the run in a sweep's JSON.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let text = file::read_text_within(path.as_ref(), Self::MAX_BYTES)?;
        Self::parse(&text).map_err(|error| error.context(path.as_ref().display()))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            schema: u32,
            run: Option<serde_json::Value>,
        }
        let refuse = |error| Error::input(format!("is not the JSON of a run: {error}"));
        let outline: Outline = serde_json::from_str(text).map_err(refuse)?;
        file::check_schema(outline.schema, SCHEMA)?;
        let read = outline.run.map_or_else(|| serde_json::from_str(text), serde_json::from_value);
        let mut run: Self = read.map_err(refuse)?;
        file::check_schema(run.schema, SCHEMA)?;
        let stated = run.outcome;
        run.conclude();
        match run.outcome == stated {
            true => Ok(run),
            false => Err(Error::input("its `outcome` does not follow from its cases")),
        }
    }

    /// What keeps a run from passing although its counts of verdicts would let it.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let is_open = |verdict| matches!(verdict, Verdict::Inconclusive | Verdict::Skipped);
        let unchecked =
            self.cases.iter().filter(|case| case.time_budget_s.is_some() && is_open(case.verdict));
        let mut doubts = Vec::from_iter(
            unchecked.map(|case| format!("the time budget of {} was not checked", case.name)),
        );
        let Rules { strict, has_baseline, required, .. } = self.rules;
        if has_baseline && self.cases.iter().all(|case| case.baseline_roof_fraction.is_none()) {
            doubts.push("no case was held to the baseline".to_owned());
        }
        if strict && self.roof_drifts.iter().any(|roof| is_open(roof.verdict)) {
            doubts.push("a roof is inconclusive, and the run is strict".to_owned());
        }
        if required && self.conclusive_share() < REQUIRED_SHARE {
            doubts.push(format!(
                "a required backend must be {:.0}% conclusive",
                REQUIRED_SHARE * 100.0
            ));
        }
        doubts
    }

    /// Sums up what has been found so far.
    fn conclude(&mut self) {
        self.summary = Summary::of(&Vec::from_iter(&self.cases));
        let any_roof = |verdict| self.roof_drifts.iter().any(|roof| roof.verdict == verdict);
        self.outcome = match self.summary.outcome(self.rules) {
            _ if any_roof(Verdict::Fail) => Outcome::Failed,
            Outcome::Passed if !self.doubts().is_empty() => Outcome::NoVerdict,
            of_cases => of_cases,
        };
    }

    /// Writes the run as JSON, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let json = serde_json::to_string_pretty(self).map_err(Error::input)?;
        file::write_whole(path.as_ref(), (json + "\n").as_bytes())
    }
}
