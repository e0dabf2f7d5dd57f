//! What a session learns of the device itself: its roofs, and whether they have drifted.

use super::Session;
use crate::device::{Calibration, DeviceState, MeasuredRoofs, Target};
use crate::error::Result;
use crate::gate::baseline::{RoofDrift, is_steady};
use crate::gate::plan::Plan;
use crate::gate::sampler::Sampler;
use crate::gate::{Baseline, Case};
use crate::timing::{Screened, median};
use crate::units::Seconds;

const SURVEY_ROUNDS: usize = 12;

/// All that a session found, besides the results of its cases.
pub(in crate::gate) struct Findings {
    pub calibration: Calibration,
    pub state_after: DeviceState,
    pub notes: Vec<String>,
    pub self_tests: Vec<String>,
    pub roof_drifts: Vec<RoofDrift>,
}

impl Session<'_> {
    /// Refuses a baseline that lacks this device in this power mode.
    pub(in crate::gate) fn hold_to(&mut self, baseline: Option<&Baseline>) -> Result<()> {
        let Some(baseline) = baseline else { return Ok(()) };
        let reviewed = baseline.of(&self.state)?;
        self.notes.extend(reviewed.changed_settings(&self.state));
        match is_steady(self.state.threads) {
            true => self.reviewed = Some(reviewed.clone()),
            false => self.notes.push("a CPU is held to its baseline on one thread only".to_owned()),
        }
        Ok(())
    }

    pub(in crate::gate) fn reviewed_share(&self, case: &Case) -> Option<f64> {
        self.reviewed.as_ref()?.share(&case.name)
    }

    /// Under a baseline, with the probe that tells a slower kernel from a shared core.
    pub(in crate::gate) fn watched(&self, mut plan: Plan) -> Plan {
        let controls = self.probes.iter().filter(|probe| probe.target == Target::Issue);
        controls.filter(|_| self.reviewed.is_some()).for_each(|probe| plan.add_probe(*probe));
        plan
    }

    /// The best that this probe has done so far.
    pub(in crate::gate) fn fastest_issue_s(&self) -> f64 {
        let controls = self.probe_times.iter().filter(|(probe, _)| probe.target == Target::Issue);
        controls.flat_map(|(_, times)| times).copied().fold(f64::INFINITY, f64::min)
    }

    /// If anything was timed, samples every probe, for the roofs that no case needed.
    pub(in crate::gate) fn survey_roofs(&mut self) -> Result<()> {
        if self.probe_times.is_empty() {
            return Ok(());
        }
        (self.report)(0, "measuring the other roofs");
        let plan = Plan::of_probes(self.probes.clone());
        let mut sampler = Sampler::prepare(self.backend, &plan, self.state.size)?;
        let is_settled = sampler.warm_up(&mut self.paces)?;
        let samples = sampler.take_rounds(&[], if is_settled { SURVEY_ROUNDS } else { 0 })?;
        drop(sampler);
        self.keep(&plan, &samples);
        Ok(())
    }

    pub(in crate::gate) fn keep(&mut self, plan: &Plan, samples: &Screened) {
        for (job, probe) in &plan.probes {
            self.probe_times.entry(*probe).or_default().extend(samples.clean_times(*job));
        }
        for fresh in plan.variants.iter().filter_map(|one| one.calibrated(samples)) {
            // A step calibrates again what its families did.
            if self.calibrated.iter().all(|known| known.kernel != fresh.kernel) {
                self.calibrated.push(fresh);
            }
        }
    }

    pub(in crate::gate) fn finish(self) -> Findings {
        let roofs_by = |pick: fn(&[f64]) -> Option<f64>| {
            let times = self.probe_times.iter();
            MeasuredRoofs::from_times(
                times.filter_map(|(probe, times)| Some((*probe, Seconds::new(pick(times)?)))),
            )
        };
        let roofs = roofs_by(|times| median(times.iter().copied()));
        let best = roofs_by(|times| times.iter().copied().reduce(f64::min));
        let roof_drifts =
            self.reviewed.iter().flat_map(|one| one.roof_drifts(&roofs, &best)).collect();
        let (mut device, state_after) = (self.state, self.backend.state());
        // The state was read before any load, when a board is idle and cool.
        let clocks_hz = self.paces.values().filter_map(|pace| pace.clock_hz());
        if let Some(clock_hz) = median(clocks_hz) {
            device.readings.insert("gpu_settled_mhz".to_owned(), (clock_hz / 1e6).to_string());
        }
        for warning in &state_after.warnings {
            if !device.warnings.contains(warning) {
                device.warnings.push(warning.clone());
            }
        }
        let calibration = Calibration { device, roofs, kernels: self.calibrated };
        Findings {
            calibration,
            state_after,
            notes: self.notes,
            self_tests: self.self_tests,
            roof_drifts,
        }
    }
}
