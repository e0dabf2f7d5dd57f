//! What a limit on the KL divergence holds a quantised model to.
//!
//! Whether activations are rounded to 8 bits is up to the runtime. That usually adds little, and about
//! doubles the divergence of 8-bit weights. Where activations have outliers it can ruin a model.

/// With rounded activations, a divergence may be so many times its limit.
const ROUNDING_ALLOWANCE: f64 = 2.0;

/// The least limit that a divergence meets, given the one with rounded activations if that is known.
pub(crate) fn least_limit(nats: f64, rounded_nats: Option<f64>) -> f64 {
    rounded_nats.map_or(nats, |rounded| nats.max(rounded / ROUNDING_ALLOWANCE))
}

/// How they miss `most`, if they do. `limit` is what the user calls that.
pub(crate) fn excess(
    nats: f64,
    rounded_nats: Option<f64>,
    (limit, most): (&str, f64),
) -> Option<String> {
    if nats > most {
        return Some(format!(
            "a mean KL divergence of {}, over {limit} of {most}",
            error_text(nats)
        ));
    }
    let rounded = rounded_nats.filter(|_| least_limit(nats, rounded_nats) > most)?;
    Some(format!(
        "a mean KL divergence of {} where activations are rounded to 8 bits, as on a \
         CPU, over {ROUNDING_ALLOWANCE} times {limit} of {most}",
        error_text(rounded)
    ))
}

/// A divergence or a relative error, to three digits or more. The usual ones line up in a column.
pub(crate) fn error_text(error: f64) -> String {
    match error {
        0.0 => "0".into(),
        ..0.001 => format!("{error:.2e}"),
        _ => format!("{error:.5}"),
    }
}
