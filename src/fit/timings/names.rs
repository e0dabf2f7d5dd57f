//! What other tools call the columns of a timings file.

use crate::error::nearest;

/// Each of our columns, and the names that can mean nothing else.
const OTHER_NAMES: &[(&str, &[&str])] = &[
    ("op", &["operationkind", "operation_kind", "operator", "op_type", "op_name", "operation"]),
    ("format", &["dtype", "data_type", "datatype", "precision", "weight_dtype"]),
    ("act", &["act_dtype", "activation_dtype"]),
    ("batch", &["batch_count", "batchcount", "num_batches"]),
    ("heads", &["num_heads", "n_heads", "nheads", "num_attention_heads"]),
    ("kv_heads", &["num_kv_heads", "n_kv_heads", "nheads_k", "num_key_value_heads"]),
    ("head_dim", &["head_size", "headdim"]),
    ("q_len", &["seqlen_q", "seq_len_q"]),
    ("kv_len", &["seqlen_k", "seq_len_kv"]),
    ("causal", &["is_causal"]),
    ("bias", &["has_bias", "use_bias"]),
    ("c_in", &["in_channels", "cin"]),
    ("c_out", &["out_channels", "cout"]),
    ("h", &["height"]),
    ("w", &["width"]),
    ("kernel", &["kernel_size"]),
    ("pad", &["padding"]),
];
/// Each may stand for `time` before a unit.
const TIME_WORDS: [&str; 5] = ["runtime", "latency", "duration", "elapsed", "elapsed_time"];

/// A key that has a default, and the parts of a column's name that suggest it. `_` ends a word.
const SUGGESTIONS: &[(&str, &[&str])] = &[
    ("batch", &["batch", "_bs_", "_b_", "_bsz_"]),
    ("kv_heads", &["kv_head", "kvhead", "key_value", "heads_k", "_hkv_", "_h_kv_", "_gqa_"]),
    ("kv_len", &["kv_len", "kv_seq", "len_k", "context", "past", "_ctx_", "cache_len", "_seq_k"]),
    ("v_dim", &["v_dim", "dim_v", "v_head", "value_dim"]),
    ("causal", &["causal", "mask"]),
    ("window", &["window"]),
    ("bias", &["bias"]),
    ("fused", &["fuse"]),
    ("stride", &["stride"]),
    ("pad", &["_pad"]),
    ("dilation", &["dilat"]),
    ("groups", &["group", "depthwise"]),
];

/// A column with one of these words counts runs, measures, or tunes the kernel. It changes no work.
const HARMLESS_WORDS: &[&str] = &[
    "time",
    "ns",
    "us",
    "ms",
    "s",
    "cycles",
    "latency",
    "min",
    "max",
    "mean",
    "median",
    "std",
    "stddev",
    "run",
    "rep",
    "reps",
    "repeat",
    "iter",
    "iters",
    "iteration",
    "iterations",
    "trial",
    "id",
    "index",
    "seed",
    "problem",
    "sample",
    "step",
    "pid",
    "timestamp",
    "temp",
    "power",
    "clock",
    "mhz",
    "tile",
    "block",
    "cta",
    "warps",
    "stages",
    "split",
    "threads",
    "algo",
];

/// Gives a column our name for it, unless the file has one of that name too.
pub(super) fn with_our_names(mut names: Vec<String>) -> Vec<String> {
    let mut rename = |ours: &str, other: &str| {
        let is_taken = |name: &String| match ours.starts_with("time_") {
            true => name.starts_with("time_"),
            false => name == ours,
        };
        if !names.iter().any(is_taken)
            && let Some(name) = names.iter_mut().find(|name| *name == other)
        {
            *name = ours.to_owned();
        }
    };
    for (ours, others) in OTHER_NAMES {
        others.iter().for_each(|other| rename(ours, other));
    }
    for (word, unit) in
        TIME_WORDS.iter().flat_map(|word| ["ns", "us", "ms", "s"].map(|unit| (word, unit)))
    {
        rename(&format!("time_{unit}"), &format!("{word}_{unit}"));
    }
    names
}

/// CUTLASS's profiler has the weights' type under `B`, the activations' under `A`, and milliseconds.
pub(super) fn with_cutlass_names(mut names: Vec<String>) -> Vec<String> {
    const NAMES: [(&str, &str); 3] = [("b", "format"), ("a", "act"), ("runtime", "time_ms")];
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    if has("operationkind") && NAMES.iter().all(|(theirs, ours)| has(theirs) && !has(ours)) {
        for name in &mut names {
            if let Some((_, ours)) = NAMES.iter().find(|(theirs, _)| name == theirs) {
                *name = (*ours).to_owned();
            }
        }
    }
    names
}

/// The one of these `absent` keys that an unread column seems to give.
pub(super) fn suggested_key(column: &str, absent: &[&'static str]) -> Option<&'static str> {
    let padded = format!("_{column}_");
    let suggests = |(key, parts): &&(&str, &[&str])| {
        absent.contains(key) && parts.iter().any(|part| padded.contains(part))
    };
    let is_misspelt =
        |key: &&str| key.len() > 3 && strsim::osa_distance(column, key) <= key.len() / 4;
    let suggested = SUGGESTIONS.iter().find(suggests).map(|(key, _)| *key);
    suggested
        .or_else(|| nearest(column, absent).filter(is_misspelt))
        .filter(|_| !is_harmless(column))
}

pub(super) fn is_harmless(column: &str) -> bool {
    column.is_empty() || column.split('_').any(|word| HARMLESS_WORDS.contains(&word))
}
