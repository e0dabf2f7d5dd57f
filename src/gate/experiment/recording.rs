//! An experiment's raw samples, with all that is needed to judge them again.

use serde::{Deserialize, Serialize};

use super::Experiment;
use crate::device::{DeviceState, Probe};
use crate::kernel::Kernel;
use crate::op::Workload;
use crate::timing::{Disturbance, Observation};

/// Visit, round, nanoseconds a call, issue ratio in thousandths, and disturbance.
type Row = (u32, u32, f32, Option<u32>, Option<Disturbance>);

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::gate) struct Recording {
    pub device: DeviceState,
    probes: Vec<(Probe, Vec<Row>)>,
    kernels: Vec<RecordedKernel>,
    cases: Vec<RecordedCase>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordedKernel {
    kernel: Kernel,
    shapes: Vec<(Workload, Vec<Row>)>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordedCase {
    name: String,
    floor: Option<f64>,
    /// Each has a workload, its calls, and an index into `kernels`.
    parts: Vec<(Workload, u64, usize)>,
    samples: Vec<Row>,
}

impl Experiment {
    /// Of our own kernels.
    pub(in crate::gate) fn recording(&self, device: DeviceState) -> Recording {
        let row = |one: &Observation| {
            let issue = one.issue_ratio.map(|ratio| (ratio * 1e3).round() as u32);
            (one.visit, one.round, (one.time_s * 1e9) as f32, issue, one.disturbance)
        };
        let rows = |job: usize| Vec::from_iter(self.samples.all(job).iter().map(row));
        let kernel = |variant: &super::Variant| {
            let shapes = variant
                .shapes
                .iter()
                .filter_map(|one| Some((one.workload.clone()?, rows(one.job))));
            Some(RecordedKernel { kernel: variant.kernel.clone()?, shapes: shapes.collect() })
        };
        let case = |trial: &super::Trial| {
            let parts = trial
                .parts
                .iter()
                .filter_map(|one| Some((one.work.workload.clone()?, one.calls, one.variant?)));
            RecordedCase {
                name: trial.case.name.clone(),
                floor: trial.floor,
                parts: parts.collect(),
                samples: rows(trial.job),
            }
        };
        Recording {
            device,
            probes: self
                .probes
                .iter()
                .enumerate()
                .map(|(job, probe)| (*probe, rows(job)))
                .collect(),
            kernels: self.variants.iter().filter_map(kernel).collect(),
            cases: self.trials.iter().map(case).collect(),
        }
    }
}

#[cfg(test)]
mod replay;
