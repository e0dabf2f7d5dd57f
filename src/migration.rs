//! Every migration of a stored file. Each rewrites the file's tree, and so depends on no type that may change.

use serde_json::{Value, json};

/// Of the schedules in a profile or a run. Raise it when a schedule's cost terms change, and add a step
/// to [`kernels`] when its keys do.
pub(crate) const SCHEDULE_REVISION: u32 = 5;

/// The keys of schedules and the names of terms, as revision 1 had them and as they are.
const RENAMED: [(&str, &str); 4] = [
    ("slab", "k_tile"),
    ("slab_chunks", "k_tile_chunks"),
    ("tile_slabs", "block_k_tiles"),
    ("wave_slabs", "wave_k_tiles"),
];
/// That of every kernel in revision 1.
const FIRST_OVERLAP: f64 = 3.0;

/// Brings the kernels of a profile or a run to the present keys. None is lost: one that cannot be read
/// is left as it is, for the reader to refuse.
pub(crate) fn kernels(file: &mut Value) {
    for entry in items(file, "calibrations").flat_map(|one| items(one, "kernels")) {
        if entry.is_object() && entry["overlap"].is_null() {
            from_revision_1(entry);
        }
        from_revision_2(entry);
    }
}

/// It had no cache sizes in its schedules, no `overlap` and no weights.
fn from_revision_1(entry: &mut Value) {
    rename(entry);
    entry["overlap"] = json!(FIRST_OVERLAP);
    for shape in items(entry, "shapes").filter_map(Value::as_object_mut) {
        shape.entry("weight").or_insert(json!(0.0));
    }
    let Some(schedule) = entry.pointer_mut("/kernel/schedule") else { return };
    let part = match (schedule["device"].as_str(), schedule["kernel"].as_str()) {
        (Some("cpu"), Some("conv2d")) => schedule.get_mut("product"),
        (Some("cpu"), Some(kernel)) if kernel != "elementwise" => Some(schedule),
        _ => None,
    };
    if let Some(Value::Object(part)) = part {
        // Usual sizes.
        part.insert("caches".to_owned(), json!({ "l1_bytes": 32 << 10, "l2_bytes": 1 << 20 }));
    }
}

/// It had `serial` kernels, for a CPU's OpenCL.
fn from_revision_2(entry: &mut Value) {
    let is_serial = |path| entry.pointer(path).is_some_and(|kind| kind == "serial");
    if ["/kernel/schedule/kind", "/kernel/schedule/product/kind"].into_iter().any(is_serial) {
        let shapes = Vec::from_iter(items(entry, "shapes").map(|shape| shape["workload"].clone()));
        entry["kernel"]["schedule"] = json!({ "device": "retired", "shapes": shapes });
        entry["seconds_per"] = json!({});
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

/// Brings a run to the present keys. The first runs had no `questions`, which follow from each case's reason.
pub(crate) fn run(file: &mut Value) {
    kernels(file);
    let tolerance = file["tolerance"].as_f64().unwrap_or_default();
    for case in items(file, "cases").filter(|case| case.is_object() && case["questions"].is_null())
    {
        case["questions"] = questions_of(case, tolerance);
    }
}

fn questions_of(case: &Value, tolerance: f64) -> Value {
    let says = |words| case["reason"].as_str().is_some_and(|reason| reason.contains(words));
    let has = |key| !case[key].is_null();
    let answer = |is_asked: bool, misses: bool| match case["verdict"].as_str() {
        _ if !is_asked => "not_asked",
        Some("skipped") => "not_asked",
        Some("fail") if misses => "failed",
        Some("inconclusive") if misses => "undecided",
        _ => "passed",
    };
    let is_wrong = says("` is wrong: ");
    let is_verified = has("measured_s") && (has("variant") || has("memory_bytes"));
    let is_mispredicted = case["error"].as_f64().is_some_and(|error| error.abs() > tolerance);
    let is_slow = says("than its baseline") || says("under its floor");
    json!({
        "output": answer(is_wrong || is_verified, is_wrong),
        "health": "not_asked",
        "prediction": answer(has("error"), is_mispredicted),
        "drift": answer(is_slow || has("baseline_roof_fraction"), is_slow),
    })
}

fn items<'a>(object: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}
