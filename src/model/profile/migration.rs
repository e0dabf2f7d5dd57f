//! Brings the kernels that another version stored up to this one's cost model.

use serde_json::Value;

use super::CalibratedKernel;
use crate::device::MeasuredRoofs;

/// In the tree of a profile or a run, fits each kernel whose terms have changed anew, to the times
/// that it holds. One whose schedule this version cannot read is taken out, with its whole family, or
/// another variant would be predicted for its shapes. Says whether any was taken out.
pub(crate) fn migrate_kernels(file: &mut Value) -> bool {
    let family = |entry: &Value| entry["kernel"]["family"].clone();
    let mut dropped = false;
    for calibration in list(file, "calibrations").into_iter().flatten() {
        let roofs = serde_json::from_value(calibration["roofs"].clone()).unwrap_or_default();
        let Some(kernels) = list(calibration, "kernels") else { continue };
        let mut unreadable = Vec::new();
        for entry in kernels.iter_mut() {
            match migrated(entry, &roofs) {
                Some(current) => *entry = current,
                None => unreadable.push(family(entry)),
            }
        }
        kernels.retain(|one| !unreadable.contains(&family(one)));
        dropped |= !unreadable.is_empty();
    }
    dropped
}

fn migrated(entry: &Value, roofs: &MeasuredRoofs) -> Option<Value> {
    let stored: CalibratedKernel = serde_json::from_value(entry.clone()).ok()?;
    // Before `overlap` was stored, some kernels of a CPU through OpenCL had another than the usual.
    let lacks_overlap =
        entry["overlap"].is_null() && entry["kernel"]["schedule"]["kind"] == "serial";
    if stored.validate().is_ok() && !lacks_overlap {
        return Some(entry.clone());
    }
    let refitted = stored.refitted(roofs).filter(|kernel| kernel.validate().is_ok())?;
    serde_json::to_value(refitted).ok()
}

fn list<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Vec<Value>> {
    object.get_mut(key)?.as_array_mut()
}
