//! The text of a table's cells.

use std::fmt;

pub(super) fn or_dash(value: Option<impl fmt::Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub(super) fn percent(share: Option<f64>) -> String {
    or_dash(share.map(|share| format!("{:.0}%", share * 100.0)))
}

pub(super) fn decimal_percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

pub(super) fn signed_percent(share: Option<f64>) -> String {
    // Adding zero turns the -0.0 that rounding leaves into 0.0.
    or_dash(share.map(|share| format!("{:+.1}%", (share * 1000.0).round() / 10.0 + 0.0)))
}

/// Without its middle, if it is too long for a table. Fused layers and templates differ at both ends.
pub(super) fn shortened(name: &str) -> String {
    const HEAD_CHARS: usize = 36;
    const TAIL_CHARS: usize = 24;
    match name.chars().count() {
        count if count > HEAD_CHARS + TAIL_CHARS + "...".len() => {
            let tail = String::from_iter(name.chars().skip(count - TAIL_CHARS));
            format!("{name:.HEAD_CHARS$}...{tail}")
        }
        _ => name.to_owned(),
    }
}

pub(super) fn on_threads(threads: Option<usize>) -> String {
    match threads {
        None => String::new(),
        Some(1) => " on 1 thread".to_owned(),
        Some(threads) => format!(" on {threads} threads"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_that_rounds_to_nothing_has_no_minus() {
        let printed = [-1e-9, -0.0123, 0.5].map(|share| super::signed_percent(Some(share)));
        assert_eq!(printed, ["+0.0%", "-1.2%", "+50.0%"]);
    }
}
