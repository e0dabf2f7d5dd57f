//! Brings the kernels in a profile or a run of an earlier version to the present form.
//!
//! Revision 1 had other names for some keys and terms, no cache sizes in its schedules, no `overlap`
//! and no weights. Some of its kernels had other cost terms.

use serde_json::{Value, json};

use super::CalibratedKernel;
use crate::device::{Caches, MeasuredRoofs};
use crate::model::usual_overlap;

/// The keys of schedules and the names of terms, as they were and as they are.
const RENAMED: [(&str, &str); 4] = [
    ("slab", "k_tile"),
    ("slab_chunks", "k_tile_chunks"),
    ("tile_slabs", "block_k_tiles"),
    ("wave_slabs", "wave_k_tiles"),
];

/// No kernel is lost. One that cannot be read is left as it is, for the reader to refuse.
pub(crate) fn migrate_kernels(file: &mut Value) {
    for calibration in items(file, "calibrations") {
        let roofs = serde_json::from_value(calibration["roofs"].clone()).unwrap_or_default();
        for entry in items(calibration, "kernels") {
            if entry.is_object() && entry["overlap"].is_null() {
                from_revision_1(entry, &roofs);
            }
        }
    }
}

fn from_revision_1(entry: &mut Value, roofs: &MeasuredRoofs) {
    rename(entry);
    entry["overlap"] = json!(usual_overlap());
    for shape in items(entry, "shapes").filter_map(Value::as_object_mut) {
        shape.entry("weight").or_insert(json!(0.0));
    }
    let Some(schedule) = entry.pointer_mut("/kernel/schedule") else { return };
    // These overlapped their work in another way than the usual one.
    let is_serial = schedule["kind"] == "serial";
    if let Some(Value::Object(part)) = part_with_caches(schedule) {
        part.insert("caches".to_owned(), json!(Caches::default()));
    }
    let Ok(stored) = serde_json::from_value::<CalibratedKernel>(entry.clone()) else { return };
    if (is_serial || stored.validate().is_err())
        && let Some(refitted) = stored.refitted(roofs)
    {
        *entry = json!(refitted);
    }
}

/// The schedule itself, or the one inside it, that now has cache sizes.
fn part_with_caches(schedule: &mut Value) -> Option<&mut Value> {
    let kind = if schedule["device"] == "cpu" { "cpu" } else { schedule["kind"].as_str()? };
    match (kind, schedule["kernel"].as_str().unwrap_or_default()) {
        ("conv", _) => part_with_caches(schedule.get_mut("product")?),
        ("cpu", "conv2d") => schedule.get_mut("product"),
        ("serial", "spmm") => schedule.get_mut("tiles"),
        ("cpu", "elementwise") => None,
        ("cpu", _) | ("serial", "gemm" | "rows" | "depthwise") => Some(schedule),
        _ => None,
    }
}

fn rename(tree: &mut Value) {
    let Value::Object(object) = tree else { return };
    for (old, new) in RENAMED {
        if let Some(value) = object.remove(old) {
            object.insert(new.to_owned(), value);
        }
    }
    object.values_mut().for_each(rename);
}

fn items<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}
