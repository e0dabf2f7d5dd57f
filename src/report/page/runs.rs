//! The runs of a page: each by itself, and how they stand to each other.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::failures::{Failure, failures, next_step_after_doubts};
use super::roofs::name_of;
use crate::device::DeviceState;
use crate::gate::{CaseResult, Change, Comparison, FamilyHistory, Outcome, Run};

/// A page opens with the charts of no more runs. Each of the others can be chosen.
const MOST_OPENING_RUNS: usize = 6;
/// The keys of a case that a page shows. A hundred whole records would be slow to open.
const CASE_KEYS: [&str; 18] = [
    "name",
    "workload",
    "flops",
    "bytes",
    "bound_s",
    "predicted_s",
    "measured_s",
    "error",
    "roof_fraction",
    "floor",
    "baseline_roof_fraction",
    "kl_mean",
    "kl_budget",
    "variant",
    "unit",
    "limiting_term",
    "verdict",
    "reason",
];

#[derive(Debug, Clone)]
pub(super) struct PageRun {
    run: Run,
    /// Its own, among the page's.
    devices: Vec<usize>,
    failures: Vec<Failure>,
    /// A sweep has a view of its own, and is no part of a board's history.
    pub is_sweep: bool,
    pub file: Option<String>,
    /// It dates a run whose record has no date.
    pub file_changed_unix_s: Option<u64>,
}

#[derive(Serialize)]
struct History {
    board: String,
    /// Indices into the page's runs, the oldest first.
    runs: Vec<usize>,
    families: Vec<FamilyHistory>,
}

impl PageRun {
    pub(super) fn new(run: &Run, first_case: usize, devices: Vec<usize>) -> Self {
        let failures = failures(run, first_case, &devices);
        let (is_sweep, file, file_changed_unix_s) = Default::default();
        Self { run: run.clone(), devices, failures, is_sweep, file, file_changed_unix_s }
    }

    fn name(&self) -> String {
        let board = name_of(&DeviceState { threads: None, ..self.run.device.clone() });
        match self.run.import {
            Some(_) => format!("{} on {board}", self.run.device.class),
            None => board,
        }
    }

    /// What a baseline tells devices apart by.
    fn board(&self) -> impl Ord {
        let DeviceState { name, model, class, settings, .. } = &self.run.device;
        (name, model, class, settings.get("module"), settings.get("power_mode"))
    }

    fn figures(&self) -> Value {
        let run = &self.run;
        json!({
            "name": self.name(),
            "file": self.file,
            "ended_unix_s": run.ended_unix_s,
            "file_changed_unix_s": self.file_changed_unix_s,
            "devices": self.devices,
            "settings": run.device.settings,
            "tolerance": run.rules.tolerance,
            "outcome": run.outcome(),
            "questions": run.questions(),
            "counts": run.summary,
            "summary": run.summary(),
            "warnings": BTreeSet::from_iter(run.device.warnings.iter().chain(&run.device_after.warnings)),
            "notes": run.lines_of_import(),
            "failures": self.failures,
            "doubts": run.doubts(),
            "after_doubts": next_step_after_doubts(run),
        })
    }
}

/// An imported case also has its intensity at each level of memory whose traffic is known.
pub(super) fn case_figures(case: &CaseResult, device: usize) -> Value {
    let mut record = json!(case);
    let mut shown = json!({ "device": device, "format": case.format });
    for key in CASE_KEYS.into_iter().chain(["imported"]) {
        if let Some(value) = record.get_mut(key).filter(|value| !value.is_null()) {
            shown[key] = value.take();
        }
    }
    for (at, level) in case.imported.iter().flat_map(|own| own.levels.iter().enumerate()) {
        let intensity = level.bytes.map(|bytes| case.flops.get() as f64 / bytes.get() as f64);
        shown["imported"]["levels"][at]["intensity"] = json!(intensity);
    }
    shown
}

/// Adds `runs`, and `opening_runs`, `comparison` and `histories`, to a page's figures.
pub(super) fn add_to(figures: &mut Value, runs: &[PageRun]) {
    let histories = if runs.len() > 2 { histories(runs) } else { Vec::new() };
    figures["runs"] = runs.iter().map(PageRun::figures).collect();
    figures["opening_runs"] = json!(opening_runs(runs, &histories));
    figures["comparison"] = json!(comparison(runs));
    figures["histories"] = json!(histories);
}

/// The latest of each board, and of too many, those that did not pass.
fn opening_runs(runs: &[PageRun], histories: &[History]) -> Vec<usize> {
    let is_earlier =
        |at: &usize| histories.iter().any(|own| own.runs.iter().rev().skip(1).any(|one| one == at));
    let mut latest = Vec::from_iter((0..runs.len()).filter(|at| !is_earlier(at)));
    latest.sort_by_key(|at| {
        let outcome = runs[*at].run.outcome();
        (outcome != Outcome::Failed, outcome == Outcome::Passed)
    });
    latest.truncate(MOST_OPENING_RUNS);
    latest
}

/// As `compare` has it, with the cases that slowed down the most first.
fn comparison(runs: &[PageRun]) -> Option<Value> {
    let [a, b] = runs else { return None };
    let mut comparison = Comparison::new(&a.run, &b.run, Comparison::DEFAULT_TOLERANCE).ok()?;
    if comparison.cases.is_empty() && (a.is_sweep || b.is_sweep) {
        return None;
    }
    let order = [Change::Slower, Change::Faster, Change::Undecided, Change::Same];
    let distance = |ratio: Option<f64>| ratio.map_or(0.0, |ratio| ratio.ln().abs());
    comparison.cases.sort_by(|a, b| distance(b.ratio).total_cmp(&distance(a.ratio)));
    comparison.cases.sort_by_key(|pair| order.iter().position(|change| *change == pair.change));
    Some(json!(comparison))
}

fn histories(runs: &[PageRun]) -> Vec<History> {
    let mut boards = BTreeMap::<_, Vec<usize>>::new();
    for (at, run) in runs.iter().enumerate().filter(|(_, run)| !run.is_sweep) {
        boards.entry(run.board()).or_default().push(at);
    }
    let history = |mut own: Vec<usize>| {
        // A file's date is often that of a download, so without recorded dates the given order stands.
        if own.iter().all(|at| runs[*at].run.ended_unix_s.is_some()) {
            own.sort_by_key(|at| runs[*at].run.ended_unix_s);
        }
        let families = FamilyHistory::all_of(&Vec::from_iter(own.iter().map(|at| &runs[*at].run)));
        History { board: runs[own[0]].name(), runs: own, families }
    };
    boards.into_values().filter(|own| own.len() > 1).map(history).collect()
}
