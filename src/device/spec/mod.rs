//! A device's datasheet, in one of its power modes.

mod catalog;
mod datasheet;
mod sheet;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use self::datasheet::{Datasheet, RatedRoof};
use self::sheet::{Figure, Mode, Sheet, Whole};
use super::{Level, Memory, Unit};
use crate::error::{Error, Result};
use crate::file::read_yaml;
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond, Seconds};

const MIB: f64 = (1u64 << 20) as f64;
const GIB: f64 = (1u64 << 30) as f64;

/// A device's datasheet roofs, in one power mode. They give bounds, never predictions.
///
/// ```
/// let spec = rooftest::Spec::named("jetson-orin-nano-8gb")?.with_mode("7W")?;
/// assert_eq!(spec.bandwidth().to_string(), "68.3 GB/s");
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    sheet: Sheet,
    /// `None` is the whole device at its top clocks.
    mode: Option<Mode>,
}

/// A spec inside another file, written as a spec file whose default is the mode that it is in.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct StoredSpec(pub Spec);

impl StoredSpec {
    pub(crate) fn new(spec: &Spec) -> Self {
        let sheet = spec.sheet.with_default_mode(spec.mode());
        Self(Spec { sheet, mode: spec.mode.clone() })
    }
}

impl Serialize for StoredSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.sheet.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spec::new(Sheet::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Spec {
    /// Reads a spec file, in its default power mode.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        Self::new(read_yaml(path)?).map_err(|error| error.context(path.display()))
    }

    fn new(sheet: Sheet) -> Result<Self> {
        sheet.check()?;
        let spec = Self { sheet, mode: None };
        match &spec.sheet.default_mode {
            Some(mode) => spec.with_mode(mode).map_err(|error| error.context("default_mode")),
            None => Ok(spec),
        }
    }

    /// The same device in the power mode with this name, in any letter case, or this id.
    pub fn with_mode(&self, mode: &str) -> Result<Self> {
        let Some(found) = self.sheet.modes.iter().find(|found| found.is_called(mode)) else {
            // All are listed: the nearest spelling of a wattage is no guide to what was meant.
            return Err(Error::input(match self.modes().collect::<Vec<_>>().join(", ") {
                modes if modes.is_empty() => format!("{} has no power modes", self.name()),
                modes => format!("unknown power mode `{mode}`; {} has {modes}", self.name()),
            }));
        };
        Ok(Self { sheet: self.sheet.clone(), mode: Some(found.clone()) })
    }

    /// The name that `--device` takes.
    pub fn name(&self) -> &str {
        &self.sheet.name
    }

    /// The product's name.
    pub fn description(&self) -> &str {
        self.sheet.description.as_deref().unwrap_or(self.name())
    }

    /// The power mode that the figures are for, or `None` at the top clocks.
    pub fn mode(&self) -> Option<&str> {
        self.mode.as_ref().map(|mode| mode.name.as_str())
    }

    /// The names of all power modes.
    pub fn modes(&self) -> impl Iterator<Item = &str> {
        self.sheet.modes.iter().map(|mode| mode.name.as_str())
    }

    /// The size of main memory as it is advertised, if the sheet gives it.
    pub fn memory(&self) -> Option<Bytes> {
        self.sheet.memory_gib.map(|size| Bytes::new((size.0 * GIB) as u64))
    }

    /// What a process can get of main memory: its real total, less the sheet's allowance for the
    /// system and the runtime.
    pub fn usable_memory(&self) -> Option<Bytes> {
        self.memory_for_a_process().map(|memory| memory.usable)
    }

    pub(crate) fn memory_for_a_process(&self) -> Option<Memory> {
        let bytes = |mib: f64| Bytes::new((mib * MIB) as u64);
        // A copy of a catalog's entry, as a fitted profile has, may give only the advertised size.
        let is_bare = self.sheet.reported_memory_mib.or(self.sheet.memory_allowance_mib).is_none();
        let is_same = |entry: &&Self| {
            is_bare
                && entry.name() == self.name()
                && entry.sheet.memory_gib == self.sheet.memory_gib
        };
        let sheet = &Self::catalog().iter().find(is_same).unwrap_or(self).sheet;
        let allowance = sheet.memory_allowance_mib.map(|size| bytes(size.0));
        Some(Memory::less_allowance(bytes(sheet.total_memory_mib()?), allowance))
    }

    /// Of the caches whose size is known. Shared memory keeps nothing between calls.
    pub(crate) fn cache_bytes(&self) -> Bytes {
        let caches = self.sheet.levels.iter().filter(|(level, _)| **level != Level::Shared);
        let sizes = caches.filter_map(|(_, cache)| cache.size_mib);
        Bytes::new(sizes.map(|size| size.0 * MIB).sum::<f64>() as u64)
    }

    /// The bandwidth of main memory.
    pub fn bandwidth(&self) -> BytesPerSecond {
        let top = self.sheet.bandwidth_gb_s.0 * 1e9;
        let clock = self.mode.as_ref().and_then(|mode| mode.memory_mhz);
        BytesPerSecond::new(match clock.zip(self.sheet.bus_bits) {
            // Two transfers a clock.
            Some((mhz, bits)) => top.min(mhz.0 * 1e6 * 2.0 * f64::from(bits.0) / 8.0),
            None => top,
        })
    }

    /// The dense peak of each arithmetic unit. `fma_f32` is always there.
    pub fn peaks(&self) -> BTreeMap<Unit, FlopsPerSecond> {
        let sm_hz = |sms: Option<Whole>, mhz: Option<Figure>| {
            sms.map_or(1.0, |sms| f64::from(sms.0)) * mhz.map_or(1.0, |mhz| mhz.0 * 1e6)
        };
        let now = sm_hz(self.sms().map(Whole), self.gpu_mhz().map(Figure));
        let share = now / sm_hz(self.sheet.sms, self.sheet.gpu_mhz);
        let stated = self.sheet.peak_tflop_s.iter().map(|(unit, at)| (unit, at.0 * 1e12 * share));
        let derived = self.sheet.flops_per_sm_clock.iter().map(|(unit, at)| (unit, at.0 * now));
        stated.chain(derived).map(|(unit, rate)| (*unit, FlopsPerSecond::new(rate))).collect()
    }

    /// The keys, units and levels whose figures no good source confirms.
    pub fn unconfirmed(&self) -> impl Iterator<Item = &str> {
        self.sheet.unconfirmed.iter().map(String::as_str)
    }

    /// Each level on the chip whose bandwidth is known, with its size if that is.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (Level, BytesPerSecond, Option<Bytes>)> {
        self.sheet.levels.iter().filter_map(|(level, sheet)| {
            let size = sheet.size_mib.map(|size| Bytes::new((size.0 * MIB) as u64));
            Some((*level, BytesPerSecond::new(sheet.bandwidth_gb_s?.0 * 1e9), size))
        })
    }

    pub(crate) fn sms(&self) -> Option<u32> {
        self.mode.as_ref().and_then(|mode| mode.sms).or(self.sheet.sms).map(|sms| sms.0)
    }

    pub(crate) fn launch(&self) -> Option<Seconds> {
        self.sheet.launch_us.map(|time| Seconds::new(time.0 * 1e-6))
    }

    pub(crate) fn gpu_mhz(&self) -> Option<f64> {
        self.mode.as_ref().and_then(|mode| mode.gpu_mhz).or(self.sheet.gpu_mhz).map(|mhz| mhz.0)
    }

    pub(crate) fn at_top_clocks(&self) -> Self {
        Self { sheet: self.sheet.clone(), mode: None }
    }

    /// With main memory and every unit faster by these factors, in the mode that it is in.
    pub(crate) fn scaled(&self, bandwidth: f64, peak: f64) -> Self {
        let Self { mut sheet, mut mode } = self.clone();
        let clock = mode.as_mut().and_then(|mode| mode.memory_mhz.as_mut());
        clock.into_iter().chain([&mut sheet.bandwidth_gb_s]).for_each(|one| one.0 *= bandwidth);
        let peaks = sheet.peak_tflop_s.values_mut().chain(sheet.flops_per_sm_clock.values_mut());
        peaks.for_each(|one| one.0 *= peak);
        Self { sheet, mode }
    }

    /// With what a live board says of itself in place of what its mode should give.
    pub(crate) fn with_clocks(
        &self,
        sms: u32,
        gpu_mhz: Option<f64>,
        memory_mhz: Option<f64>,
    ) -> Self {
        let listed = self.mode.clone().unwrap_or_default();
        let mode = Mode {
            sms: Some(Whole(sms)),
            gpu_mhz: gpu_mhz.map(Figure).or(listed.gpu_mhz),
            memory_mhz: memory_mhz.map(Figure).or(listed.memory_mhz),
            ..listed
        };
        Self { sheet: self.sheet.clone(), mode: Some(mode) }
    }
}
