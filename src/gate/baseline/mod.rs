//! Baselines: the reviewed roofs, and shares of them, that a device must not fall from.

mod accept;
mod roofs;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use roofs::RoofDrift;

use crate::device::DeviceState;
use crate::error::{Error, Result};
use crate::file::{self, ExactKeys};

const SCHEMA: u32 = 1;
/// A kernel or a probe may take this much longer than it did.
pub(super) const DRIFT_TOLERANCE: f64 = 0.15;
const HEADER: &str = "# What `rooftest check --baseline` holds each device to. `rooftest accept` \
                      rewrites this file.\n";

/// Reviewed roofs, and each case's share of its roof, for each device and power mode.
///
/// Live calibration absorbs a kernel that has become slower on every shape. A baseline does not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Baseline {
    devices: Vec<Reviewed>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct BaselineFile {
    schema: u32,
    devices: Vec<Reviewed>,
}

/// One device in one power mode.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reviewed {
    device: Identity,
    /// The device's other settings at the time. They may change, and so explain a drift.
    #[serde(default)]
    settings: BTreeMap<String, String>,
    #[serde(default)]
    bandwidth_gb_s: BTreeMap<String, f64>,
    #[serde(default)]
    peak_gflop_s: BTreeMap<String, f64>,
    percent_of_roof: ExactKeys<BTreeMap<String, f64>>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Identity {
    name: String,
    class: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    power_mode: Option<String>,
}

impl Baseline {
    /// One that has no device yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a baseline that [`Baseline::save`] wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        let BaselineFile { schema, mut devices } = file::read_yaml(path)?;
        devices.iter_mut().for_each(|one| one.device = one.device.plainly_spaced());
        let baseline = Self { devices };
        let checked = file::check_schema(schema, SCHEMA).and_then(|()| baseline.validate());
        checked.map(|()| baseline).map_err(|error| error.context(path.display()))
    }

    /// Writes it as YAML with a line for each figure, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        let yaml = file::to_yaml(&BaselineFile { schema: SCHEMA, devices: self.devices.clone() })?;
        file::write_whole(path, format!("{HEADER}{yaml}").as_bytes())
    }

    /// What was reviewed of this device in this power mode. Any other is refused.
    pub(super) fn of(&self, state: &DeviceState) -> Result<&Reviewed> {
        let wanted = Identity::of(state);
        self.devices.iter().find(|one| one.device == wanted).ok_or_else(|| {
            let known = Vec::from_iter(self.devices.iter().map(|one| one.device.to_string()));
            Error::input(format!(
                "the baseline has nothing for {wanted}; it has: {}. Run without it, and add that \
                 run with `rooftest accept`",
                if known.is_empty() { "nothing".to_owned() } else { known.join("; ") }
            ))
        })
    }

    fn validate(&self) -> Result<()> {
        for (index, one) in self.devices.iter().enumerate() {
            let refuse = |cause| Err(Error::input(cause).context(format!("devices[{index}]")));
            if self.devices[..index].iter().any(|other| other.device == one.device) {
                return refuse(format!("{} is there twice", one.device));
            }
            let mut figures =
                one.bandwidth_gb_s.iter().chain(&one.peak_gflop_s).chain(&one.percent_of_roof.0);
            if let Some((key, value)) = figures.find(|(_, v)| !(v.is_finite() && **v > 0.0)) {
                return refuse(format!("`{key}` must be above zero, not {value}"));
            }
            one.check_roof_names().map_err(|error| error.context(format!("devices[{index}]")))?;
        }
        Ok(())
    }
}

impl Reviewed {
    /// The share of the roof that the case of this name had.
    pub(super) fn share(&self, case_name: &str) -> Option<f64> {
        self.percent_of_roof.0.get(case_key(case_name)).map(|percent| percent / 100.0)
    }

    /// Each setting that is not as it was.
    pub(super) fn changed_settings(&self, state: &DeviceState) -> impl Iterator<Item = String> {
        self.settings.iter().filter_map(|(key, then)| {
            let now = state.settings.get(key).filter(|now| *now != then)?;
            Some(format!("{key} was {then} in the baseline, and is {now}"))
        })
    }
}

/// On several threads a shared host's bandwidth wanders too far for a floor or a baseline to hold.
pub(crate) fn is_steady(threads: Option<usize>) -> bool {
    threads.is_none_or(|threads| threads == 1)
}

/// Without the device's index, which may differ between boards, or the one thread.
fn case_key(case_name: &str) -> &str {
    let key = case_name.split_once("::").map_or(case_name, |(_, key)| key);
    key.strip_suffix("::t1").unwrap_or(key)
}

impl Identity {
    const SETTINGS: [&str; 2] = ["module", "power_mode"];

    fn of(state: &DeviceState) -> Self {
        let [module, power_mode] = Self::SETTINGS.map(|key| state.settings.get(key).cloned());
        Self { name: state.name.clone(), class: state.class.clone(), module, power_mode }
            .plainly_spaced()
    }

    /// Drivers pad names, and pasted text has no-break spaces. Neither makes another device.
    fn plainly_spaced(&self) -> Self {
        let plain = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ");
        Self {
            name: plain(&self.name),
            class: plain(&self.class),
            module: self.module.as_ref().map(plain),
            power_mode: self.power_mode.as_ref().map(plain),
        }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}", self.name, self.class)?;
        self.module.iter().try_for_each(|module| write!(f, ", module {module}"))?;
        self.power_mode.iter().try_for_each(|mode| write!(f, ", power mode {mode}"))?;
        f.write_str(")")
    }
}
