//! A device as a roofline shows it: a roof for each level and unit, and the ridges between them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::device::{Access, DeviceState, Level, MeasuredRoofs, Spec, Unit};
use crate::error::Result;
use crate::profile::Profile;
use crate::report::cells::on_threads;
use crate::units::{BytesPerSecond, FlopsPerSecond};

const LEVELS: [Level; 5] = [Level::Shared, Level::L1, Level::L2, Level::L3, Level::Dram];

/// Above this share of main memory's roof, that of reads alone would be the same line to the eye.
const DISTINCT_READS: f64 = 0.9;

/// A device that was never timed has a name and no roofs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Roofs {
    name: String,
    is_measured: bool,
    /// Main memory is the last.
    levels: Vec<LevelRoof>,
    units: Vec<UnitRoof>,
    /// Of main memory, where a mix with writes is faster. It is the roof of streamed weights.
    reads_bytes_per_s: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
struct LevelRoof {
    name: Level,
    bytes_per_s: BytesPerSecond,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
struct UnitRoof {
    name: Unit,
    flops_per_s: FlopsPerSecond,
    /// In FLOPs a byte, for each of the levels.
    ridges: Vec<f64>,
}

impl Roofs {
    pub(crate) fn of_spec(spec: &Spec) -> Self {
        let name = in_mode(spec.name(), spec.mode());
        let on_chip = spec.levels().map(|(level, bandwidth, _)| (level, bandwidth));
        Self::new(name, false, on_chip.chain([(Level::Dram, spec.bandwidth())]), &spec.peaks())
    }

    pub(crate) fn of_profile(profile: &Profile, threads: Option<usize>) -> Result<Self> {
        if let Some(datasheet) = profile.datasheet() {
            return Ok(Self::of_spec(datasheet));
        }
        profile.calibration(threads).map(|one| Self::measured(&one.device, &one.roofs))
    }

    pub(super) fn measured(device: &DeviceState, roofs: &MeasuredRoofs) -> Self {
        let levels = LEVELS.into_iter().filter_map(|level| Some((level, roofs.fastest(level)?)));
        let reads = roofs
            .bandwidth
            .iter()
            .filter(|one| (one.level, one.access) == (Level::Dram, Access::Read));
        let most = DISTINCT_READS * roofs.fastest(Level::Dram).map_or(0.0, BytesPerSecond::get);
        let reads_bytes_per_s = reads.map(|one| one.bytes_per_s.get()).reduce(f64::max);
        Self {
            reads_bytes_per_s: reads_bytes_per_s.filter(|reads| *reads > 0.0 && *reads < most),
            ..Self::new(name_of(device), true, levels, &roofs.flops_per_s)
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn new(
        name: String,
        is_measured: bool,
        levels: impl Iterator<Item = (Level, BytesPerSecond)>,
        peaks: &BTreeMap<Unit, FlopsPerSecond>,
    ) -> Self {
        // A record that was edited may hold figures that a logarithmic axis has no place for.
        let levels = levels.filter(|(_, bandwidth)| bandwidth.get() > 0.0);
        let levels =
            Vec::from_iter(levels.map(|(name, bytes_per_s)| LevelRoof { name, bytes_per_s }));
        let unit = |(&name, &flops_per_s): (&Unit, &FlopsPerSecond)| {
            let ridges = levels.iter().map(|level| flops_per_s.get() / level.bytes_per_s.get());
            UnitRoof { name, flops_per_s, ridges: ridges.collect() }
        };
        let units = peaks.iter().filter(|(_, peak)| peak.get() > 0.0).map(unit).collect();
        Self { name, is_measured, levels, units, reads_bytes_per_s: None }
    }
}

pub(super) fn name_of(device: &DeviceState) -> String {
    let mode = device.settings.get("power_mode").map(String::as_str);
    in_mode(&device.name, mode) + &on_threads(device.threads)
}

fn in_mode(name: &str, mode: Option<&str>) -> String {
    mode.map_or_else(|| name.to_owned(), |mode| format!("{name} at {mode}"))
}
