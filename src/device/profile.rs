//! A profile: a device's roofs and its kernels' costs, calibrated or fitted, as a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{DeviceState, Fitted, Kernel, Level, MeasuredRoofs, Spec, Term};
use crate::error::{Error, Result};
use crate::file;
use crate::op::Workload;
use crate::units::Seconds;

const SCHEMA: u32 = 1;

/// A device's measured roofs and calibrated kernel costs. It predicts without the device.
///
/// One from a [`Fit`](crate::Fit) holds a datasheet and the costs of other people's kernels.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Profile {
    schema: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calibrations: Vec<Calibration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fitted: Option<Box<Fitted>>,
}

/// Apart from [`Profile`], so that the only way to read one is the one that validates it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileFile {
    schema: u32,
    #[serde(default)]
    calibrations: Vec<Calibration>,
    fitted: Option<Box<Fitted>>,
}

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

impl Profile {
    pub(crate) fn new(calibrations: Vec<Calibration>) -> Self {
        Self { schema: SCHEMA, calibrations, fitted: None }
    }

    pub(crate) fn from_fit(fitted: Fitted) -> Self {
        Self { schema: SCHEMA, calibrations: Vec::new(), fitted: Some(Box::new(fitted)) }
    }

    /// Reads a profile that [`Profile::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let ProfileFile { schema, calibrations, fitted } = file::read_yaml(path.as_ref())?;
        let profile = Self { schema, calibrations, fitted };
        profile.validate().map_err(|error| error.context(path.as_ref().display()))?;
        Ok(profile)
    }

    /// Writes the profile as YAML, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write_whole(path.as_ref(), file::to_yaml(self)?.as_bytes())
    }

    /// The product's name.
    pub fn device_name(&self) -> &str {
        let calibrated = self.calibrations.first().map(|one| one.device.name.as_str());
        calibrated.or(self.datasheet().map(Spec::description)).unwrap_or_default()
    }

    /// The datasheet behind the bounds of a profile that was fitted to timings. A calibrated one
    /// has measured roofs instead.
    pub fn datasheet(&self) -> Option<&Spec> {
        self.fitted().map(|fitted| &fitted.datasheet.0)
    }

    /// The live device that it was made on, such as `cpu` or `cuda:0`. Empty if it was fitted.
    pub fn device_id(&self) -> &str {
        self.calibrations.first().map_or("", |one| &one.device.id)
    }

    /// The thread counts that a CPU was calibrated on. A GPU has none.
    pub fn thread_counts(&self) -> impl Iterator<Item = usize> {
        self.calibrations.iter().filter_map(|one| one.device.threads)
    }

    /// Refuses a path that [`Profile::save`] would, so that a calibration need not end that way.
    pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
        file::check_writable(path.as_ref())
    }

    pub(crate) fn calibrations(&self) -> &[Calibration] {
        &self.calibrations
    }

    pub(crate) fn fitted(&self) -> Option<&Fitted> {
        self.fitted.as_deref()
    }

    /// The calibration on this many threads, or by default the one on the most.
    pub(crate) fn calibration(&self, threads: Option<usize>) -> Result<&Calibration> {
        if self.fitted.is_some() && threads.is_some() {
            return Err(Error::input("the profile was fitted to timings, and has no thread count"));
        }
        let all = || self.calibrations.iter();
        let wanted = all().filter(|one| threads.is_none() || one.device.threads == threads);
        wanted.max_by_key(|one| one.device.threads).ok_or_else(|| {
            let counts: Vec<String> =
                all().filter_map(|one| Some(one.device.threads?.to_string())).collect();
            let asked = threads.unwrap_or_default();
            Error::input(if counts.is_empty() {
                "the profile is of a GPU, which has no thread count".to_owned()
            } else {
                format!("the profile was made with threads {}, not {asked}", counts.join(" and "))
            })
        })
    }

    pub(crate) fn check_is_calibrated(&self) -> Result<()> {
        if self.fitted.is_some() {
            return Err(Error::input(
                "the profile was fitted to timings of other kernels, so it cannot judge rooftest's \
                 own; use one from `rooftest calibrate`",
            ));
        }
        Ok(())
    }

    /// The calibration that was made in this state. Any other is refused, with the difference.
    pub(crate) fn calibration_in(&self, state: &DeviceState) -> Result<&Calibration> {
        self.check_is_calibrated()?;
        let same_threads = self.calibration(state.threads);
        let made = &same_threads.clone().or_else(|_| self.calibration(None))?.device;
        let mut differences = Vec::new();
        let mut compare = |what: &str, then: Option<&String>, now: Option<&String>| {
            let [then, now] = [then, now].map(|value| value.map_or("unset", String::as_str));
            if then != now {
                differences.push(format!("{what} was `{then}` and is `{now}`"));
            }
        };
        compare("the device", Some(&made.name), Some(&state.name));
        if made.name == state.name {
            compare("its class", Some(&made.class), Some(&state.class));
            for key in made.settings.keys().chain(state.settings.keys()).collect::<BTreeSet<_>>() {
                compare(key, made.settings.get(key), state.settings.get(key));
            }
        }
        if differences.is_empty() {
            return same_threads;
        }
        Err(Error::input(format!(
            "the profile was made in another state: {}; run `rooftest calibrate` again",
            differences.join(", ")
        )))
    }

    fn validate(&self) -> Result<()> {
        file::check_schema(self.schema, SCHEMA)?;
        match (&self.fitted, self.calibrations.is_empty()) {
            (None, true) => return Err(Error::input("`calibrations` is empty or missing")),
            (None, false) => {}
            (Some(fitted), true) => fitted.validate().map_err(|error| error.context("fitted"))?,
            (Some(_), false) => return Err(Error::input("has both `calibrations` and `fitted`")),
        }
        for (index, calibration) in self.calibrations.iter().enumerate() {
            let place = format!("calibrations[{index}]");
            calibration.validate().map_err(|error| error.context(place))?;
        }
        Ok(())
    }
}

impl Calibration {
    /// The variant that runs `workload`, if any can.
    pub(crate) fn select(&self, workload: &Workload) -> Option<&CalibratedKernel> {
        self.find(Kernel::select(self.kernels.iter().map(|one| &one.kernel), workload)?)
    }

    pub(crate) fn find(&self, kernel: &Kernel) -> Option<&CalibratedKernel> {
        self.kernels.iter().find(|one| one.kernel == *kernel)
    }

    fn validate(&self) -> Result<()> {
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

    fn validate(&self) -> Result<()> {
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
