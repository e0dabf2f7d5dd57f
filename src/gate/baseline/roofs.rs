//! Whether a device's roofs have fallen from their baseline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::figure::WIDEST_DRIFT_TOLERANCE;
use super::{Figure, Reviewed};
use crate::device::Unit;
use crate::error::{Error, Result};
use crate::gate::Verdict;
use crate::gate::roofs::{DRAM_PREFIX, RoofSamples};
use crate::timing::{median, quantile};

const BANDWIDTHS: [&str; 3] = ["dram_read", "dram_copy", "dram_triad"];
/// A roof has fallen beyond doubt when all but the fastest so few of its samples have, and so many of
/// them had a core to themselves.
const LUCKY_SHARE: f64 = 0.01;
const FEWEST_UNSHARED: usize = 16;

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

impl Reviewed {
    pub(in crate::gate) fn roof_drifts(
        &self,
        samples: &BTreeMap<String, RoofSamples>,
    ) -> Vec<RoofDrift> {
        let drift = |(roof, figure): (&String, &Figure)| {
            let (then, own) = (figure.value * 1e9, samples.get(roof));
            let holds = |now: f64| now * (1.0 + figure.allowed_slowdown()) >= then;
            // No sample shows who else reads a CPU's memory, and they can stay for many minutes.
            let may_be_contended = |now: f64| {
                roof.starts_with(DRAM_PREFIX) && now * (1.0 + WIDEST_DRIFT_TOLERANCE) >= then
            };
            let fell =
                |now: f64| format!("is {:.1}% under its baseline", (1.0 - now / then) * 100.0);
            let measured_per_s = own.and_then(RoofSamples::fast_rate_per_s);
            let lucky =
                own.and_then(|own| quantile(own.rates_per_s.iter().copied(), 1.0 - LUCKY_SHARE));
            let open = |reason: String| (Verdict::Inconclusive, Some(reason));
            let (verdict, reason) = match measured_per_s.zip(own) {
                None => open("was not measured".to_owned()),
                Some((now, own)) if holds(now) => {
                    let usual = median(own.rates_per_s.iter().copied());
                    match usual.filter(|usual| !own.has_neighbours && !holds(*usual)) {
                        None => (Verdict::Pass, None),
                        Some(usual) => {
                            open(format!("{} in most samples, as when heat builds up", fell(usual)))
                        }
                    }
                }
                Some((now, _)) if lucky.is_some_and(holds) => {
                    open(format!("{}, but not in every sample", fell(now)))
                }
                Some((now, own)) if own.unshared < FEWEST_UNSHARED => {
                    open(format!("{}, but another thread shared its core", fell(now)))
                }
                Some((now, own)) if own.has_neighbours && may_be_contended(now) => open(format!(
                    "{}, but other programs or tenants may be using the memory",
                    fell(now)
                )),
                Some((now, _)) => {
                    let cause = "a lower clock, throttling, or another program";
                    (Verdict::Fail, Some(format!("{} ({cause})", fell(now))))
                }
            };
            RoofDrift { roof: roof.clone(), baseline_per_s: then, measured_per_s, verdict, reason }
        };
        self.bandwidth_gb_s.iter().chain(&self.peak_gflop_s).map(drift).collect()
    }

    pub(super) fn check_roof_names(&self) -> Result<()> {
        let names = BANDWIDTHS;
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
