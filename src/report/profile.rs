//! A profile as text for a terminal.

use std::fmt;

use super::cells::{decimal_percent, on_threads, or_dash, signed_percent};
use super::table::table;
use crate::device::{Access, Level, MeasuredRoofs};
use crate::profile::{CalibratedKernel, Profile};
use crate::units::Bytes;

/// The roofs, and how well each kernel's costs fit its own calibration shapes.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(fitted) = self.fitted() {
            let rows = fitted.families.iter();
            let rows = rows.map(|one| [one.family.to_string(), one.shapes.len().to_string()]);
            let families = table(["family", ">shapes"], rows);
            writeln!(f, "{}, fitted to timings\n\n{families}", self.device_name())?;
        }
        for calibration in self.calibrations() {
            let (device, roofs) = (&calibration.device, &calibration.roofs);
            writeln!(f, "{}{}: {}", device.id, on_threads(device.threads), device.name)?;
            for warning in &device.warnings {
                writeln!(f, "warning: {warning}")?;
            }
            let rates =
                roofs.flops_per_s.iter().map(|(unit, rate)| [unit.to_string(), rate.to_string()]);
            let launch = roofs.launch_s.map(|time| ["launch".to_owned(), time.to_string()]);
            let headings = ["kernel", "variant", "unit", ">shapes", ">worst fit", ">left out"];
            let rates = table(["roof", ">measured"], rates.chain(launch));
            writeln!(f, "\n{}\n\n{rates}\n", bandwidths(roofs))?;
            if self.runtime().is_none() {
                writeln!(f, "{}\n", table(headings, calibration.kernels.iter().map(kernel_row)))?;
            }
        }
        self.runtime_costs().map_or(Ok(()), |costs| super::runtime::write_costs(f, costs))
    }
}

fn bandwidths(roofs: &MeasuredRoofs) -> String {
    let mut places: Vec<_> =
        roofs.bandwidth.iter().map(|roof| (roof.level, roof.working_set_bytes)).collect();
    places.sort_unstable();
    places.dedup_by(|later, first| same_place(*later, *first));
    let row = |(level, size)| {
        let rate = |access| {
            let mut all = roofs.bandwidth.iter();
            let own = all.find(|roof| {
                roof.access == access
                    && same_place((roof.level, roof.working_set_bytes), (level, size))
            });
            or_dash(own.map(|roof| roof.bytes_per_s))
        };
        let [read, copy, triad] = [Access::Read, Access::Copy, Access::Triad].map(rate);
        [level.name().to_owned(), size.to_string(), read, copy, triad]
    };
    table(["level", ">working set", ">read", ">copy", ">triad"], places.into_iter().map(row))
}

/// Probes round a working set to their own number of streams, so it differs a little by access.
fn same_place(a: (Level, Bytes), b: (Level, Bytes)) -> bool {
    a.0 == b.0 && a.1.get().abs_diff(b.1.get()) <= a.1.get().max(b.1.get()) / 8
}

fn kernel_row(one: &CalibratedKernel) -> [String; 6] {
    let errors = one.shapes.iter().map(|shape| shape.measured_s / shape.fitted_s - 1.0);
    [
        one.kernel.family.to_string(),
        one.kernel.variant.clone(),
        one.kernel.unit.to_string(),
        one.shapes.len().to_string(),
        signed_percent(errors.max_by(|a, b| a.abs().total_cmp(&b.abs()))),
        or_dash(one.left_out_error().map(decimal_percent)),
    ]
}
