//! Whether a device's roofs have fallen from their baseline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DRIFT_TOLERANCE, Reviewed};
use crate::device::{Access, Level, MeasuredRoofs, Unit};
use crate::error::{Error, Result};
use crate::gate::Verdict;

const BANDWIDTHS: [(&str, Access); 3] =
    [("dram_read", Access::Read), ("dram_copy", Access::Copy), ("dram_triad", Access::Triad)];

/// One roof beside its baseline, both in bytes or FLOPs a second.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoofDrift {
    pub roof: String,
    pub baseline_per_s: f64,
    pub measured_per_s: Option<f64>,
    pub verdict: Verdict,
    pub reason: Option<String>,
}

/// The bandwidths of main memory and the peaks, by their names and in the file's units.
pub(super) fn named(roofs: &MeasuredRoofs) -> [BTreeMap<String, f64>; 2] {
    let bandwidth = |(name, access): (&str, Access)| {
        let own = roofs.bandwidth.iter().filter(|r| (r.level, r.access) == (Level::Dram, access));
        Some((name.to_owned(), own.map(|roof| roof.bytes_per_s.get() / 1e9).reduce(f64::max)?))
    };
    let peaks = roofs.flops_per_s.iter().map(|(unit, rate)| (unit.to_string(), rate.get() / 1e9));
    [BANDWIDTHS.into_iter().filter_map(bandwidth).collect(), peaks.collect()]
}

impl Reviewed {
    /// A shared host's roofs wander for minutes, so one fails only if even its best sample fell.
    pub(in crate::gate) fn roof_drifts(
        &self,
        usual: &MeasuredRoofs,
        best: &MeasuredRoofs,
    ) -> Vec<RoofDrift> {
        let [usual, best] =
            [usual, best].map(|roofs| BTreeMap::from_iter(named(roofs).into_iter().flatten()));
        let drift = |(roof, then): (&String, &f64)| {
            let holds = |now: &f64| now * (1.0 + DRIFT_TOLERANCE) >= *then;
            let fell =
                |now: f64| format!("is {:.1}% under its baseline", (1.0 - now / then) * 100.0);
            let (verdict, reason) = match usual.get(roof) {
                None => (Verdict::Inconclusive, Some("was not measured".to_owned())),
                Some(now) if holds(now) => (Verdict::Pass, None),
                Some(now) if best.get(roof).is_some_and(holds) => (
                    Verdict::Inconclusive,
                    Some(format!("{}, but not in every sample", fell(*now))),
                ),
                Some(now) => {
                    let cause = "a lower clock, throttling, or another program";
                    (Verdict::Fail, Some(format!("{} ({cause})", fell(*now))))
                }
            };
            let measured_per_s = usual.get(roof).map(|now| now * 1e9);
            RoofDrift {
                roof: roof.clone(),
                baseline_per_s: then * 1e9,
                measured_per_s,
                verdict,
                reason,
            }
        };
        self.bandwidth_gb_s.iter().chain(&self.peak_gflop_s).map(drift).collect()
    }

    pub(super) fn check_roof_names(&self) -> Result<()> {
        let names = BANDWIDTHS.map(|(name, _)| name);
        if let Some(name) = self.bandwidth_gb_s.keys().find(|name| !names.contains(&name.as_str()))
        {
            return Err(Error::unknown("bandwidth", name, names));
        }
        let units = Unit::ALL.iter().map(|unit| unit.name());
        match self.peak_gflop_s.keys().find(|name| units.clone().all(|unit| unit != *name)) {
            Some(name) => Err(Error::unknown("unit", name, units)),
            None => Ok(()),
        }
    }
}
