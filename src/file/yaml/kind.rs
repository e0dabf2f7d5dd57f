//! Tells when a file is sound but of another kind, which is the likeliest mistake with one.

use serde_yaml::Value;

use crate::error::Error;

struct Kind {
    name: &'static str,
    /// The top-level keys by which it is known.
    keys: &'static [&'static str],
    usage: &'static str,
}

const RUN: Kind = Kind {
    name: "a run",
    keys: &["device_after"],
    usage: "give it to `report`, or to `accept` for a baseline",
};
const PLAN: Kind =
    Kind { name: "a plan", keys: &["threshold"], usage: "give it to `model --plan`" };
const BASELINE: Kind =
    Kind { name: "a baseline", keys: &["devices"], usage: "give it to `check --baseline`" };
/// A run has a profile's keys too, and a plan has `layers`, so the first that fits counts.
const KINDS: [Kind; 8] = [
    RUN,
    Kind { name: "a profile", keys: &["calibrations", "fitted"], usage: "give it to `--profile`" },
    Kind { name: "a suite", keys: &["groups", "networks"], usage: "give it to `check --suite`" },
    Kind { name: "a spec file", keys: &["bandwidth_gb_s"], usage: "give it to `--device`" },
    Kind { name: "a model's config", keys: &["model_type"], usage: "give it to `model`" },
    PLAN,
    Kind { name: "a list of layers", keys: &["layers"], usage: "give it to `model`" },
    BASELINE,
];

/// `known` are the top-level keys of the type that `tree` could not be read as.
pub(super) fn mistaken_kind(tree: &Value, known: &[&str]) -> Option<Error> {
    let wanted = KINDS.iter().find(|kind| kind.keys.iter().any(|key| known.contains(key)))?;
    let is_of = |kind: &Kind| kind.keys.iter().any(|key| tree.get(key).is_some());
    let found = match KINDS.iter().find(|kind| is_of(kind))? {
        _ if tree.get("layers").is_some_and(Value::is_mapping) => &PLAN,
        // A suite's groups have `devices` too, and may be indented wrongly.
        kind if kind.name == BASELINE.name && tree.as_mapping()?.len() > 2 => return None,
        kind => kind,
    };
    // One stray key does not change what a file is.
    let may_be_wanted = is_of(wanted) && ![RUN.name, PLAN.name].contains(&found.name);
    (found.name != wanted.name && !may_be_wanted)
        .then(|| Error::input(format!("is {}, not {}; {}", found.name, wanted.name, found.usage)))
}
