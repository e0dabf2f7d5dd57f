//! Baselines: the reviewed roofs, and shares of them, that a device must not fall from.

mod accept;
mod cores;
mod families;
mod figure;
mod folder;
mod roofs;
mod times;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use cores::BestCores;
pub(crate) use families::FamilyDrift;
pub(super) use families::{FamilyStanding, family_drifts};
pub(super) use figure::Figure;
pub use folder::Baselines;
pub(crate) use roofs::RoofDrift;

use super::CaseResult;
use crate::device::{DeviceState, Spec};
use crate::error::{Error, Result};
use crate::file::{self, ExactKeys, FileKind};

const SCHEMA: u32 = 1;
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
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reviewed {
    device: Identity,
    /// The device's other settings at the time. They may change, and so explain a drift.
    #[serde(default)]
    settings: BTreeMap<String, String>,
    /// That of a core which no other thread shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue_ratio: Option<f64>,
    #[serde(default)]
    bandwidth_gb_s: BTreeMap<String, Figure>,
    #[serde(default)]
    peak_gflop_s: BTreeMap<String, Figure>,
    percent_of_roof: ExactKeys<BTreeMap<String, Figure>>,
    /// Those of each case in a runtime on a CPU.
    #[serde(default, skip_serializing_if = "has_none")]
    best_cores: ExactKeys<BTreeMap<String, BestCores>>,
    /// Those of an import, which has no other figures.
    #[serde(default, skip_serializing_if = "has_none")]
    time_ms: ExactKeys<BTreeMap<String, Figure>>,
    /// The error of each case whose miss of its prediction has been reviewed.
    #[serde(default, skip_serializing_if = "has_none")]
    known_miss_percent: ExactKeys<BTreeMap<String, f64>>,
}

fn has_none<T>(figures: &ExactKeys<BTreeMap<String, T>>) -> bool {
    figures.0.is_empty()
}

fn sole<T>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|_| all.next().is_none())
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Identity {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    class: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    power_mode: Option<String>,
    /// A Jetson's cap on its memory clock, which boards in one mode need not share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    memory_max_mhz: Option<String>,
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
        FileKind::Baseline.write(path, &format!("{HEADER}{yaml}"))
    }

    /// An entry that names no model and no memory clock stands for each that has none of its own.
    /// An import's entry stands for its datasheet's device, whether or not the files name that.
    fn position(&self, device: &Identity) -> Option<usize> {
        let find = |wanted: &Identity| self.devices.iter().position(|one| one.device == *wanted);
        let is_alike = |at: &usize| {
            let Reviewed { device: own, time_ms, .. } = &self.devices[*at];
            !has_none(time_ms) && (own.is_datasheet_of(device) || device.is_datasheet_of(own))
        };
        find(device)
            .or_else(|| find(&Identity { model: None, memory_max_mhz: None, ..device.clone() }))
            .or_else(|| sole((0..self.devices.len()).filter(is_alike)))
    }

    /// What was reviewed of this device in this power mode, if anything.
    pub(super) fn find(&self, state: &DeviceState) -> Option<&Reviewed> {
        self.position(&Identity::of(state)).map(|at| &self.devices[at])
    }

    /// What was reviewed of this device in this power mode. Any other is refused.
    pub(super) fn of(&self, state: &DeviceState) -> Result<&Reviewed> {
        let wanted = Identity::of(state);
        self.find(state).ok_or_else(|| {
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
            let cores = one.best_cores.0.values().flat_map(|cores| cores.readings());
            let mut readings = one.issue_ratio.into_iter().chain(cores);
            if let Some(value) = readings.find(|value| !(value.is_finite() && *value > 0.0)) {
                return refuse(format!(
                    "`issue_ratio` and `launch_ns` must be above zero, not {value}"
                ));
            }
            let mut misses = one.known_miss_percent.0.iter();
            if let Some((key, error)) =
                misses.find(|(_, error)| !(error.is_finite() && **error > -100.0))
            {
                return refuse(format!(
                    "the known miss of `{key}` must be above -100, not {error}"
                ));
            }
            one.check_roof_names().map_err(|error| error.context(format!("devices[{index}]")))?;
        }
        Ok(())
    }
}

impl Reviewed {
    /// The percentage of the roof that the case of this name had.
    pub(super) fn figure(&self, case_name: &str) -> Option<Figure> {
        self.percent_of_roof.0.get(case_key(case_name)).copied()
    }

    pub(super) fn best_cores(&self, case_name: &str) -> BestCores {
        self.best_cores.0.get(case_key(case_name)).copied().unwrap_or_default()
    }

    /// Its reviewed error, as a share.
    pub(super) fn known_miss(&self, case_name: &str) -> Option<f64> {
        self.known_miss_percent.0.get(case_key(case_name)).map(|percent| percent / 100.0)
    }

    /// The cases that it holds and that are not among these, by their keys.
    pub(super) fn absent_from<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&str> {
        let present = BTreeSet::from_iter(names.map(case_key));
        self.percent_of_roof
            .0
            .keys()
            .map(String::as_str)
            .filter(|key| !present.contains(key))
            .collect()
    }

    /// Each setting that is not as it was.
    pub(super) fn changed_settings(&self, state: &DeviceState) -> impl Iterator<Item = String> {
        self.settings.iter().filter_map(|(key, then)| {
            let now =
                state.settings.get(key).or(state.readings.get(key)).filter(|now| *now != then)?;
            Some(format!("{key} was {then} in the baseline, and is {now}"))
        })
    }
}

/// The doubt of a run that was to be held to a baseline, if none of its cases was.
pub(super) fn none_held<'a>(results: impl IntoIterator<Item = &'a CaseResult>) -> Option<String> {
    let is_none = results.into_iter().all(|case| case.baseline_roof_fraction.is_none());
    is_none.then(|| {
        "no case was held to the baseline; `rooftest accept` adds this run to it".to_owned()
    })
}

/// On several threads a shared host's bandwidth wanders too far for a floor or a baseline to hold.
pub(crate) fn is_steady(threads: Option<usize>) -> bool {
    threads.is_none_or(|threads| threads == 1)
}

/// Without the device's index, which may differ between boards, or the one thread.
pub(super) fn case_key(case_name: &str) -> &str {
    let key = case_name.split_once("::").map_or(case_name, |(_, key)| key);
    key.strip_suffix("::t1").unwrap_or(key)
}

impl Identity {
    fn of(state: &DeviceState) -> Self {
        let setting = |key| state.settings.get(key).cloned();
        let (module, power_mode) = (setting("module"), setting("power_mode"));
        let memory_max_mhz = module.as_ref().and(setting("memory_max_mhz"));
        let DeviceState { name, model, class, .. } = state.clone();
        Self { name, model, class, module, power_mode, memory_max_mhz }.plainly_spaced()
    }

    /// Whether the import of `named` would have been this one, had its files named no device. It then
    /// goes by its datasheet, which is otherwise its module, or the catalog's for its name.
    fn is_datasheet_of(&self, named: &Self) -> bool {
        let in_catalog = || Some(Spec::named(&named.name).ok()?.name().to_owned());
        let datasheet = named.module.clone().or_else(in_catalog);
        self != named
            && datasheet.is_some_and(|name| *self == Self { name, module: None, ..named.clone() })
    }

    /// All else that may explain a drift, with the memory clock under load where that was seen.
    fn other_settings(state: &DeviceState) -> BTreeMap<String, String> {
        let is_own = |key: &str| {
            matches!(key, "module" | "power_mode")
                || (key == "memory_max_mhz" && state.settings.contains_key("module"))
        };
        let loaded = state.readings.get_key_value(DeviceState::LOADED_MEMORY_MHZ);
        let others = state.settings.iter().filter(|(key, _)| !is_own(key)).chain(loaded);
        others.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Such as `jetson-orin-nano-8gb-cuda-sm87-p3767-0005-15w`.
    fn file_stem(&self) -> String {
        let text = self
            .to_string()
            .replace(", module", "")
            .replace(", power mode", "")
            .replace(", model", "");
        let words = text
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        // File systems allow 255 bytes.
        Vec::from_iter(words).join("-").to_lowercase().chars().take(200).collect()
    }

    /// Drivers pad names, and pasted text has no-break spaces. Neither makes another device.
    fn plainly_spaced(&self) -> Self {
        let plain = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ");
        Self {
            name: plain(&self.name),
            model: self.model.as_ref().map(plain),
            class: plain(&self.class),
            module: self.module.as_ref().map(plain),
            power_mode: self.power_mode.as_ref().map(plain),
            memory_max_mhz: self.memory_max_mhz.as_ref().map(plain),
        }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}", self.name, self.class)?;
        self.model.iter().try_for_each(|model| write!(f, ", model {model}"))?;
        self.module.iter().try_for_each(|module| write!(f, ", module {module}"))?;
        self.power_mode.iter().try_for_each(|mode| write!(f, ", power mode {mode}"))?;
        self.memory_max_mhz.iter().try_for_each(|mhz| write!(f, ", memory {mhz} MHz"))?;
        f.write_str(")")
    }
}
