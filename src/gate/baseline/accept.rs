//! Takes runs into a baseline.

use std::collections::BTreeMap;

use super::{Baseline, Identity, Reviewed, case_key, is_steady, roofs};
use crate::error::{Error, Result};
use crate::file::ExactKeys;
use crate::gate::{Run, Verdict};
use crate::timing::median;

/// A figure within this share of the old one stays as it was, so that a diff shows what changed.
const UNCHANGED: f64 = 0.05;

/// Each figure's values, over the runs of one device.
type Seen = BTreeMap<String, Vec<f64>>;

impl Baseline {
    /// Takes in the figures of these runs, as medians where several are of one device. Other
    /// devices, and cases that the runs lack, stay as they are. Returns a line for each change.
    ///
    /// A case that did not pass is left out, unless the old baseline was all that it failed.
    pub fn accept(&mut self, runs: &[Run]) -> Result<Vec<String>> {
        let mut by_device = BTreeMap::<Identity, Vec<&Run>>::new();
        runs.iter()
            .for_each(|run| by_device.entry(Identity::of(&run.device)).or_default().push(run));
        let (mut devices, mut changes) = (self.devices.clone(), Vec::new());
        for (device, runs) in by_device {
            let known = devices.iter().position(|one| one.device == device);
            let mut reviewed =
                known.map_or_else(|| Reviewed::empty(device), |at| devices.remove(at));
            let own = reviewed.accept(&runs).map_err(|error| error.context(&reviewed.device))?;
            changes.extend(own.iter().map(|change| format!("{}: {change}", reviewed.device)));
            devices.push(reviewed);
        }
        devices.sort_by(|a, b| a.device.cmp(&b.device));
        self.devices = devices;
        Ok(changes)
    }
}

impl Reviewed {
    fn empty(device: Identity) -> Self {
        let (settings, bandwidth_gb_s, peak_gflop_s, shares) = Default::default();
        Self { device, settings, bandwidth_gb_s, peak_gflop_s, percent_of_roof: ExactKeys(shares) }
    }

    fn accept(&mut self, runs: &[&Run]) -> Result<Vec<String>> {
        if runs.iter().any(|run| run.conclusive_share() < 0.5) {
            return Err(Error::input(
                "under half of a run's cases were conclusive, so its figures cannot be trusted",
            ));
        }
        let [mut bandwidths, mut peaks, mut shares]: [Seen; 3] = Default::default();
        let see = |seen: &mut Seen, key: &str, value: f64| {
            if value.is_finite() && value > 0.0 {
                seen.entry(key.to_owned()).or_default().push(value);
            }
        };
        let calibrations = runs.iter().flat_map(|run| &run.calibrations);
        for one in calibrations.filter(|one| is_steady(one.device.threads)) {
            for (seen, found) in
                [&mut bandwidths, &mut peaks].into_iter().zip(roofs::named(&one.roofs))
            {
                found.iter().for_each(|(name, value)| see(seen, name, *value));
            }
        }
        let mut left_out = BTreeMap::new();
        for case in runs.iter().flat_map(|run| run.cases()).filter(|case| is_steady(case.threads)) {
            match case.roof_fraction.filter(|_| case.verdict == Verdict::Pass || case.only_drifted)
            {
                Some(share) => see(&mut shares, case_key(&case.name), share * 100.0),
                None => _ = left_out.insert(case_key(&case.name), case.verdict),
            }
        }
        if shares.is_empty() {
            return Err(Error::input(
                "no case passed (on a CPU, on one thread), so there is nothing to accept",
            ));
        }
        let mut changes = update(&mut self.bandwidth_gb_s, &bandwidths, " GB/s");
        changes.extend(update(&mut self.peak_gflop_s, &peaks, " GFLOP/s"));
        changes.extend(update(&mut self.percent_of_roof.0, &shares, "% of the roof"));
        left_out.retain(|key, _| !shares.contains_key(*key));
        changes
            .extend(left_out.iter().map(|(key, verdict)| format!("{key} is left out: {verdict}")));
        self.settings = runs.last().map(|run| run.device.settings.clone()).unwrap_or_default();
        self.settings.retain(|key, _| !Identity::SETTINGS.contains(&key.as_str()));
        Ok(changes)
    }
}

fn update(figures: &mut BTreeMap<String, f64>, seen: &Seen, unit: &str) -> Vec<String> {
    let mut changes = Vec::new();
    for (key, values) in seen {
        let Some(exact) = median(values.iter().copied()) else { continue };
        let now = format!("{exact:.2e}").parse().unwrap_or(exact);
        match figures.get(key) {
            Some(then) if (now / then - 1.0).abs() <= UNCHANGED => continue,
            Some(then) => changes.push(format!("{key} goes from {then} to {now}{unit}")),
            None => changes.push(format!("{key} is new, at {now}{unit}")),
        }
        figures.insert(key.clone(), now);
    }
    changes
}
