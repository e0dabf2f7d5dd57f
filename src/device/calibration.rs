//! What calibration found in one state of a device: its roofs, and the costs of its kernels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DeviceState, Kernel, Level, MeasuredRoofs, Term};
use crate::error::{Error, Result};
use crate::op::Workload;
use crate::units::Seconds;

/// What was measured in one state. A CPU has one for each thread count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibration {
    pub device: DeviceState,
    pub roofs: MeasuredRoofs,
    pub kernels: Vec<CalibratedKernel>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CalibratedKernel {
    pub kernel: Kernel,
    /// The seconds that one of each cost term takes, by the term's name.
    pub seconds_per: BTreeMap<String, f64>,
    pub shapes: Vec<CalibrationShape>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CalibrationShape {
    pub workload: Workload,
    pub measured_s: Seconds,
    pub fitted_s: Seconds,
}

impl Calibration {
    /// The variant that runs `workload`, if any can.
    pub(crate) fn select(&self, workload: &Workload) -> Option<&CalibratedKernel> {
        self.find(Kernel::select(self.kernels.iter().map(|one| &one.kernel), workload)?)
    }

    pub(crate) fn find(&self, kernel: &Kernel) -> Option<&CalibratedKernel> {
        self.kernels.iter().find(|one| one.kernel == *kernel)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let roofs = &self.roofs;
        let mut values = (roofs.bandwidth.iter().map(|roof| roof.bytes_per_s.get()))
            .chain(roofs.flops_per_s.values().map(|rate| rate.get()))
            .chain(roofs.launch_s.map(Seconds::get));
        if let Some(value) = values.find(|value| !(value.is_finite() && *value > 0.0)) {
            return Err(Error::input(format!("roofs: every roof must be above zero, not {value}")));
        }
        if roofs.fastest(Level::Dram).is_none() {
            return Err(Error::input("roofs: no bandwidth of level `dram`"));
        }
        for (index, one) in self.kernels.iter().enumerate() {
            let has_roof = roofs
                .rate(one.kernel.unit)
                .map(drop)
                .ok_or_else(|| Error::input(format!("its unit `{}` has no roof", one.kernel.unit)));
            has_roof.and(one.validate()).map_err(|e| e.context(format!("kernels[{index}]")))?;
        }
        Ok(())
    }
}

impl CalibratedKernel {
    /// In the order of the kernel's terms.
    pub(crate) fn parameters(&self, workload: &Workload) -> Vec<f64> {
        let terms = self.kernel.terms(workload);
        terms.iter().map(|term| self.seconds_per.get(term.name).copied().unwrap_or(0.0)).collect()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let family = self.kernel.family;
        let shape = self.shapes.first().filter(|shape| shape.workload.family() == family);
        let shape = shape.ok_or_else(|| Error::input(format!("`shapes` must be of {family}")))?;
        check_costs(&self.seconds_per, &self.kernel.terms(&shape.workload))
    }
}

/// Each of `terms`, and no other, must have a cost.
pub(super) fn check_costs(seconds_per: &BTreeMap<String, f64>, terms: &[Term]) -> Result<()> {
    let names: Vec<&str> = terms.iter().map(|term| term.name).collect();
    for (name, cost) in seconds_per {
        if !names.contains(&name.as_str()) {
            return Err(Error::unknown("cost term", name, names));
        }
        if !(cost.is_finite() && *cost >= 0.0) {
            return Err(Error::input(format!("`{name}` must be zero or more, not {cost}")));
        }
    }
    if let Some(name) = names.iter().find(|name| !seconds_per.contains_key(**name)) {
        return Err(Error::input(format!("`seconds_per` lacks `{name}`")));
    }
    if seconds_per.values().all(|cost| *cost == 0.0) {
        return Err(Error::input("`seconds_per` is all zeros"));
    }
    Ok(())
}
