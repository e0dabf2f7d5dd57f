//! Takes runs into a baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{Baseline, Figure, Identity, Reviewed, case_key, is_steady, sole};
use crate::error::{Error, Result};
use crate::file::{self, Turn};
use crate::gate::roofs::{self, DRAM_PREFIX};
use crate::gate::{CaseResult, Run, Verdict};
use crate::timing::median;

/// A figure within this share of the old one stays as it was, so that a diff shows what changed.
const UNCHANGED: f64 = 0.05;

/// Each figure's values, over the runs of one device.
pub(super) type Seen = BTreeMap<String, Vec<f64>>;

impl Baseline {
    /// Takes in the figures of these runs, as medians with their spread where several are of one
    /// device. Other devices, and cases that the runs lack, stay as they are. Returns a line for each change.
    ///
    /// A case that did not pass is left out, unless the old baseline was all that it failed.
    pub fn accept(&mut self, runs: &[Run]) -> Result<Vec<String>> {
        self.take_in(runs, false)
    }

    /// The same, and a case that missed only its prediction becomes a known miss, with its error.
    pub fn accept_with_misses(&mut self, runs: &[Run]) -> Result<Vec<String>> {
        self.take_in(runs, true)
    }

    /// Takes the runs into the file at `path` by `accept`, which is one of the two above. Other
    /// processes that do the same wait their turn, so that none loses another's entries. Returns a
    /// line for each change, and the file if it was written.
    pub fn accept_into(
        path: &Path,
        runs: &[Run],
        accept: fn(&mut Self, &[Run]) -> Result<Vec<String>>,
    ) -> Result<(Vec<String>, Vec<PathBuf>)> {
        let turn = (!file::is_stream(path)).then(|| Turn::beside(path)).transpose()?;
        // A pipe cannot be read back, and `mktemp` leaves a file that holds nothing yet.
        let has_old =
            turn.is_some() && path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        let before = has_old.then(|| Self::load(path)).transpose()?.unwrap_or_default();
        let mut baseline = before.clone();
        let changes = accept(&mut baseline, runs)?;
        if baseline == before {
            return Ok((changes, Vec::new()));
        }
        baseline.save(path)?;
        Ok((changes, vec![path.to_owned()]))
    }

    fn take_in(&mut self, runs: &[Run], with_misses: bool) -> Result<Vec<String>> {
        let (mut next, mut changes) = (self.clone(), Vec::new());
        for (device, runs) in by_device(runs) {
            let known = next.position(&device).map(|at| next.devices.remove(at));
            // Files that name no device do not take the name from an entry that has one.
            let named = known.as_ref().map(|one| &one.device);
            let device = named.filter(|own| device.is_datasheet_of(own)).cloned().unwrap_or(device);
            let mut reviewed = Reviewed { device, ..known.unwrap_or_default() };
            let own = reviewed
                .accept(&runs, with_misses)
                .map_err(|error| error.context(&reviewed.device))?;
            changes.extend(own.iter().map(|change| format!("{}: {change}", reviewed.device)));
            next.devices.push(reviewed);
        }
        next.devices.sort_by(|a, b| a.device.cmp(&b.device));
        *self = next;
        Ok(changes)
    }
}

pub(super) fn by_device(runs: &[Run]) -> BTreeMap<Identity, Vec<&Run>> {
    let mut devices = BTreeMap::<Identity, Vec<&Run>>::new();
    let imports = runs.iter().filter(|run| run.import.is_some());
    let imported = BTreeSet::from_iter(imports.map(|run| Identity::of(&run.device)));
    for run in runs {
        let own = Identity::of(&run.device);
        let named = sole(imported.iter().filter(|named| own.is_datasheet_of(named))).cloned();
        devices.entry(named.unwrap_or(own)).or_default().push(run);
    }
    devices
}

pub(super) fn see(seen: &mut Seen, key: &str, value: f64) {
    if value.is_finite() && value > 0.0 {
        seen.entry(key.to_owned()).or_default().push(value);
    }
}

impl Reviewed {
    fn accept(&mut self, runs: &[&Run], with_misses: bool) -> Result<Vec<String>> {
        self.settings =
            runs.last().map(|run| Identity::other_settings(&run.device)).unwrap_or_default();
        if runs.iter().all(|run| run.import.is_some()) {
            return self.accept_times(runs);
        }
        if runs.iter().any(|run| run.summary.conclusive_share() < 0.5) {
            return Err(Error::input(
                "under half of a run's cases were conclusive, so its figures cannot be trusted",
            ));
        }
        let cases = || runs.iter().flat_map(|run| run.cases());
        let (mut unshared, mut shares, mut left_out) = (Seen::new(), Seen::new(), BTreeMap::new());
        for case in cases().filter(|case| case.is_steady()) {
            let key = case_key(&case.name);
            if !(case.is_reviewable() || (with_misses && case.only_mispredicted)) {
                left_out.insert(key, case.verdict);
                continue;
            }
            if let Some(cores) = case.best_cores {
                let known = self.best_cores.0.entry(key.to_owned()).or_default();
                *known = known.lowered_by(cores);
            }
            case.roof_fraction.iter().for_each(|share| see(&mut shares, key, share * 100.0));
            case.unshared_roof_fraction
                .iter()
                .for_each(|share| see(&mut unshared, key, share * 100.0));
        }
        // A shared core's figure stands only where no run had the core alone.
        shares.extend(unshared);
        if shares.is_empty() {
            return Err(Error::input(
                "no case passed (on a CPU, on one thread), so there is nothing to accept",
            ));
        }
        let mut changes = self.accept_roofs(runs);
        changes.extend(update(&mut self.percent_of_roof.0, &shares, "% of the roof"));
        changes.extend(self.accept_misses(cases(), with_misses));
        left_out.retain(|key, _| !shares.contains_key(*key));
        changes
            .extend(left_out.iter().map(|(key, verdict)| format!("{key} is left out: {verdict}")));
        Ok(changes)
    }

    fn accept_roofs(&mut self, runs: &[&Run]) -> Vec<String> {
        let (mut bandwidths, mut peaks) = (Seen::new(), Seen::new());
        for run in runs {
            let steady = run.calibrations.iter().filter(|one| is_steady(one.device.threads));
            let mut rates = BTreeMap::from_iter(steady.flat_map(|one| roofs::named(&one.roofs)));
            rates.extend(run.fast_roofs_per_s.clone());
            for (name, per_s) in rates {
                see(
                    if name.starts_with(DRAM_PREFIX) { &mut bandwidths } else { &mut peaks },
                    &name,
                    per_s / 1e9,
                );
            }
        }
        let ratios = runs.iter().filter_map(|run| run.unshared_issue_ratio);
        self.issue_ratio = least_reading(self.issue_ratio, ratios);
        [
            update(&mut self.bandwidth_gb_s, &bandwidths, " GB/s"),
            update(&mut self.peak_gflop_s, &peaks, " GFLOP/s"),
        ]
        .concat()
    }

    /// A known miss goes when its case has passed in every run.
    fn accept_misses<'a>(
        &mut self,
        cases: impl Iterator<Item = &'a CaseResult>,
        with_misses: bool,
    ) -> Vec<String> {
        let mut by_key = BTreeMap::<&str, Vec<&CaseResult>>::new();
        cases.for_each(|case| by_key.entry(case_key(&case.name)).or_default().push(case));
        let (known, mut changes) = (&mut self.known_miss_percent.0, Vec::new());
        for (key, own) in by_key {
            let missed = own.iter().filter(|case| with_misses && case.only_mispredicted);
            if let Some(error) = median(missed.filter_map(|case| case.error)) {
                let percent = (error * 1e3).round() / 10.0;
                known.insert(key.to_owned(), percent);
                changes.push(format!("{key} is a known miss of {percent:+}%"));
            } else if own.iter().all(|case| case.verdict == Verdict::Pass)
                && known.remove(key).is_some()
            {
                changes.push(format!("{key} is no longer a known miss"));
            }
        }
        changes
    }
}

/// The least of these readings of a probe and the old one. A higher one is that of a disturbed run.
pub(super) fn least_reading(
    then: Option<f64>,
    readings: impl IntoIterator<Item = f64>,
) -> Option<f64> {
    let is_news = |now: &f64| then.is_none_or(|then| *now < then * (1.0 - UNCHANGED));
    let now = readings.into_iter().reduce(f64::min).filter(is_news);
    now.and_then(|now| Figure::of(&[now])).map(|figure| figure.value).or(then)
}

pub(super) fn update(
    figures: &mut BTreeMap<String, Figure>,
    seen: &Seen,
    unit: &str,
) -> Vec<String> {
    let mut changes = Vec::new();
    for (key, values) in seen {
        let Some(now) = Figure::of(values) else { continue };
        let is_as_it_was = |then: &Figure| {
            // One run says nothing of the spread.
            let widened =
                if values.len() > 1 { now.relative_range() - then.relative_range() } else { 0.0 };
            (now.value / then.value - 1.0).abs() <= UNCHANGED && widened.abs() <= UNCHANGED
        };
        match figures.get(key) {
            Some(then) if is_as_it_was(then) => continue,
            Some(then) => changes.push(format!("{key} goes from {then} to {now}{unit}")),
            None => changes.push(format!("{key} is new, at {now}{unit}")),
        }
        figures.insert(key.clone(), now);
    }
    changes
}
