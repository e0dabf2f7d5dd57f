//! One open backend, from its self-test to its last sample.

mod admission;
mod calibrate;
mod runtime;

use std::collections::{BTreeMap, HashMap};

pub(super) use self::runtime::Kind as RuntimeKind;
use super::CaseResult;
use super::baseline::{FamilyDrift, Reviewed, RoofDrift, is_steady};
use super::experiment::{Experiment, HostJobs, Judgement, Protocol, Recording, Sampler};
use super::health::RoofHealth;
use super::run::Rules;
use crate::device::{Datasheet, DeviceState};
use crate::error::Result;
use crate::kernel::{Backend, Kernel};
use crate::op::{Family, Workload};
use crate::profile::Calibration;

pub(super) const EMULATED: &str = "an emulator's times mean nothing";

/// How the activity starts while kernels are compiled.
pub(crate) const COMPILING: &str = "compiled";

/// Hears how many more steps are done, and what is being done now.
pub(super) type Report<'a> = &'a mut dyn FnMut(usize, &str);

pub(super) struct Session<'a> {
    backend: &'a mut dyn Backend,
    report: Report<'a>,
    pub state: DeviceState,
    pub experiment: Experiment,
    sampler: Sampler,
    /// The baseline's entry for this device, on any number of threads.
    reviewed: Option<Reviewed>,
    /// What its roofs are held to.
    pub datasheet: Option<Datasheet>,
    findings: Findings,
    /// What is wrong with the output of each workload that a case has run, if anything.
    faults: HashMap<Workload, Option<String>>,
}

/// All that a session found, besides its calibration and the results of its cases.
#[derive(Default)]
pub(super) struct Findings {
    pub notes: Vec<String>,
    pub self_tests: Vec<String>,
    pub roof_health: Vec<RoofHealth>,
    pub roof_drifts: Vec<RoofDrift>,
    pub family_drifts: Vec<FamilyDrift>,
    /// What a baseline would keep, if the session is steady.
    pub fast_roofs_per_s: BTreeMap<String, f64>,
    pub unshared_issue_ratio: Option<f64>,
}

/// A session that has ended.
pub(super) struct Ended {
    pub calibration: Calibration,
    pub state_after: DeviceState,
    pub findings: Findings,
}

impl<'a> Session<'a> {
    /// The steps that [`Session::check`] reports for each case: verifying it, and timing it.
    pub(super) const STEPS_A_CASE: usize = 2;

    pub(super) fn new(
        backend: &'a mut dyn Backend,
        report: Report<'a>,
        reviewed: Option<&Reviewed>,
    ) -> Self {
        let (state, findings) = (backend.state(), Findings::default());
        Self {
            sampler: Sampler::new(state.size.is_gpu()),
            experiment: Experiment::default(),
            reviewed: reviewed.cloned(),
            datasheet: None,
            faults: HashMap::new(),
            state,
            backend,
            report,
            findings,
        }
    }

    /// Without `workloads`, every variant of the families is made ready.
    pub(super) fn start(
        &mut self,
        families: &[Family],
        workloads: Option<&[Workload]>,
    ) -> Result<Vec<Kernel>> {
        (self.report)(0, "preparing the kernels");
        let mut progress =
            |done, all| (self.report)(0, &format!("{COMPILING} {done} of {all} kernels"));
        let kernels = self.backend.compile(families, workloads, &mut progress)?;
        self.findings.self_tests = self.backend.self_test()?;
        self.backend.size_pools()?;
        self.experiment = Experiment::new(self.backend.probes(), self.state.threads);
        self.experiment.reviewed = self.reviewed.clone().filter(|_| is_steady(self.state.threads));
        self.experiment.datasheet = self.datasheet.clone().map(|own| (own, self.state.clone()));
        Ok(kernels)
    }

    /// Measures every roof. False if the device never settles.
    pub(super) fn survey(&mut self) -> Result<bool> {
        (self.report)(0, "measuring the roofs");
        Protocol::new(self.backend, None, &mut self.sampler, &mut self.experiment).survey()
    }

    /// Times and judges the experiment's trials, and gives their results in order.
    pub(super) fn time(
        &mut self,
        rules: Rules,
        host_jobs: Option<HostJobs>,
    ) -> Result<Vec<CaseResult>> {
        let mut protocol =
            Protocol::new(self.backend, host_jobs, &mut self.sampler, &mut self.experiment);
        let judgement = protocol.run(rules, self.report)?;
        Ok(self.keep(judgement))
    }

    /// Keeps what it says of the device, and gives the results of its cases.
    fn keep(&mut self, judgement: Judgement) -> Vec<CaseResult> {
        (self.findings.roof_drifts, self.findings.roof_health) =
            (judgement.roofs, judgement.health);
        self.findings.family_drifts = judgement.families.into_iter().map(|one| one.drift).collect();
        judgement.cases
    }

    pub(super) fn recording(&self) -> Recording {
        self.experiment.recording(self.state.clone())
    }

    pub(super) fn finish(self) -> Ended {
        let Self { state: mut device, experiment, mut findings, reviewed, .. } = self;
        let state_after = self.backend.state();
        // The state was read before any load, when a board is idle and cool.
        if let Some(clock_hz) = self.sampler.settled_clock_hz() {
            device.readings.insert("gpu_settled_mhz".to_owned(), (clock_hz / 1e6).to_string());
        }
        let loaded = state_after.readings.get_key_value(DeviceState::LOADED_MEMORY_MHZ);
        device.readings.extend(loaded.map(|(key, value)| (key.clone(), value.clone())));
        findings.notes.extend(reviewed.iter().flat_map(|one| one.changed_settings(&device)));
        if let dropped @ 1.. = experiment.oversized.len() {
            findings.notes.push(format!("{dropped} calibration shapes were left out, since their memory could not be allocated"));
        }
        for warning in &state_after.warnings {
            if !device.warnings.contains(warning) {
                device.warnings.push(warning.clone());
            }
        }
        if is_steady(device.threads) {
            let roofs = experiment.roof_samples().into_iter();
            findings.fast_roofs_per_s =
                roofs.filter_map(|(name, own)| Some((name, own.fast_rate_per_s()?))).collect();
            findings.unshared_issue_ratio = experiment.samples.unshared().issue_ratio;
        }
        let kernels =
            experiment.variants.iter().filter_map(|one| one.calibrated(&experiment.samples));
        let calibration =
            Calibration { device, roofs: experiment.usual_roofs(), kernels: kernels.collect() };
        Ended { calibration, state_after, findings }
    }
}
