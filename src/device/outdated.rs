//! Stored kernels that this version cannot read, because another version scheduled them otherwise.

use serde_json::Value;

use super::CalibratedKernel;

/// Takes such kernels out of the tree of a profile or a run, and says whether there were any. Their
/// whole family goes, or another variant would be predicted for their shapes.
pub(crate) fn drop_outdated_kernels(file: &mut Value) -> bool {
    let family = |entry: &Value| entry["kernel"]["family"].clone();
    let reads = |entry: &Value| {
        let kernel = serde_json::from_value::<CalibratedKernel>(entry.clone());
        kernel.is_ok_and(|kernel| kernel.validate().is_ok())
    };
    let mut dropped = false;
    for calibration in list(file, "calibrations").into_iter().flatten() {
        let Some(kernels) = list(calibration, "kernels") else { continue };
        let outdated = Vec::from_iter(kernels.iter().filter(|one| !reads(one)).map(family));
        kernels.retain(|one| !outdated.contains(&family(one)));
        dropped |= !outdated.is_empty();
    }
    dropped
}

fn list<'a>(object: &'a mut Value, key: &str) -> Option<&'a mut Vec<Value>> {
    object.get_mut(key)?.as_array_mut()
}
