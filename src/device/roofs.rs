//! The roofs that probes measured.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Access, Level, Probe, Target, Unit};
use crate::op::Workload;
use crate::units::{Bytes, BytesPerSecond, Flops, FlopsPerSecond, Seconds, roofline};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BandwidthRoof {
    pub level: Level,
    pub access: Access,
    pub working_set_bytes: Bytes,
    pub bytes_per_s: BytesPerSecond,
}

/// Each roof is the best of the probes that measure it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MeasuredRoofs {
    pub bandwidth: Vec<BandwidthRoof>,
    pub flops_per_s: BTreeMap<Unit, FlopsPerSecond>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch_s: Option<Seconds>,
}

impl MeasuredRoofs {
    /// From the time of one call of each probe.
    pub(crate) fn from_times(times: impl IntoIterator<Item = (Probe, Seconds)>) -> Self {
        let mut times: Vec<_> = times.into_iter().collect();
        let rate = |(probe, time): &(Probe, Seconds)| probe.target.work() / time.get();
        // Slowest first, so that the best probe of each roof is the last to be written.
        times.sort_by(|a, b| rate(a).total_cmp(&rate(b)));
        let mut roofs = Self::default();
        let mut bandwidth = BTreeMap::new();
        for (probe, time) in times {
            match probe.target {
                Target::Bandwidth { level, access, working_set, moved } => {
                    let (working_set_bytes, bytes_per_s) = (working_set, moved / time);
                    let roof = BandwidthRoof { level, access, working_set_bytes, bytes_per_s };
                    bandwidth.insert((level, access, working_set), roof);
                }
                Target::Rate { unit, flops } => _ = roofs.flops_per_s.insert(unit, flops / time),
                Target::Launch => roofs.launch_s = Some(time),
            }
        }
        Self { bandwidth: bandwidth.into_values().collect(), ..roofs }
    }

    /// The level's best bandwidth under any mix of reads and writes.
    pub(crate) fn fastest(&self, level: Level) -> Option<BytesPerSecond> {
        let roofs = self.bandwidth.iter().filter(|roof| roof.level == level);
        roofs.map(|roof| roof.bytes_per_s).max_by(|a, b| a.get().total_cmp(&b.get()))
    }

    /// The DRAM bandwidth under the mix of reads and writes nearest to the workload's own.
    pub(crate) fn dram_for(&self, workload: &Workload) -> Option<BytesPerSecond> {
        self.dram_roof_for(workload).map(|roof| roof.bytes_per_s)
    }

    pub(crate) fn dram_roof_for(&self, workload: &Workload) -> Option<&BandwidthRoof> {
        let written = workload.output().bytes()?.get() as f64 / workload.touched().get() as f64;
        let distance = |roof: &BandwidthRoof| match roof.access {
            Access::Read => written,
            Access::Triad => (written - 1.0 / 3.0).abs(),
            Access::Copy => (written - 0.5).abs(),
        };
        let roofs = self.bandwidth.iter().filter(|roof| roof.level == Level::Dram);
        roofs.min_by(|a, b| {
            let faster_first = b.bytes_per_s.get().total_cmp(&a.bytes_per_s.get());
            distance(a).total_cmp(&distance(b)).then(faster_first)
        })
    }

    /// The classic roofline for a kernel on this unit.
    pub(crate) fn bound(&self, workload: &Workload, unit: Unit) -> Option<Seconds> {
        let cost = workload.cost();
        Some(roofline(
            cost.needed_flops(),
            cost.bytes(),
            self.rate(unit)?,
            self.dram_for(workload)?,
        ))
    }

    /// Plain counts do not say how much is written, so they get the fastest mix of reads and writes.
    pub(crate) fn bound_of_counts(
        &self,
        flops: Flops,
        bytes: Bytes,
        unit: Unit,
    ) -> Option<Seconds> {
        Some(roofline(flops, bytes, self.rate(unit)?, self.fastest(Level::Dram)?))
    }

    pub(crate) fn rate(&self, unit: Unit) -> Option<FlopsPerSecond> {
        self.flops_per_s.get(&unit).copied()
    }
}
