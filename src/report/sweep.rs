//! A precision sweep as text for a terminal.

use std::collections::BTreeMap;
use std::fmt;

use super::cells::{on_threads, or_dash};
use super::table::table;
use crate::gate::sweep::{Bottleneck, LEAST_STREAMING_PACE, PrecisionSweep};

const HEADINGS: [&str; 9] = [
    "format",
    ">bytes",
    ">time",
    ">roofline",
    ">predicted",
    ">measured",
    ">output error",
    "limit",
    "verdict",
];

impl fmt::Display for PrecisionSweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let times = |speedup: Option<f64>| or_dash(speedup.map(|speedup| format!("{speedup:.2}x")));
        let run = self.run();
        writeln!(f, "Speed-up over f16 on {}: {}\n", run.device.id, run.device.name)?;
        for rows in self.rows.chunk_by(|a, b| a.threads == b.threads) {
            let cells = rows.iter().map(|row| {
                [
                    row.format.to_string(),
                    row.bytes.to_string(),
                    or_dash(row.measured_s),
                    times(row.bound_speedup),
                    times(row.predicted_speedup),
                    times(row.measured_speedup),
                    or_dash(row.output_error.map(fine_percent)),
                    or_dash(row.limit),
                    row.verdict.to_string(),
                ]
            });
            let workload = rows[0].workload.to_string();
            let shape = workload.split(",format=").next().unwrap_or_default();
            writeln!(f, "{shape}{}\n{}\n", on_threads(rows[0].threads), table(HEADINGS, cells))?;
        }
        if self.rows.iter().any(|row| row.output_error.is_some()) {
            writeln!(
                f,
                "output error: expected RMS error over RMS output, on standard normal data"
            )?;
        }
        if self.rows.iter().any(|row| row.limit == Some(Bottleneck::Decoding)) {
            let percent = LEAST_STREAMING_PACE * 100.0;
            writeln!(
                f,
                "decoding: it reaches under {percent:.0}% of f16's share of the roof, so unpacking \
                 its weights is the limit, not memory"
            )?;
        }
        writeln!(
            f,
            "speed-ups: each format is timed in rounds of its own, so all three move with any drift \
             of the device's bandwidth"
        )?;
        // The table has each format's verdict already.
        write!(f, "\n{}{}", run.reasons(), run.summary_with(&BTreeMap::new()))
    }
}

/// To two digits, since formats lie orders of magnitude apart.
fn fine_percent(share: f64) -> String {
    let percent = share * 100.0;
    let decimals = if percent > 0.0 { (1.0 - percent.log10().floor()).max(0.0) } else { 0.0 };
    format!("{percent:.*}%", decimals as usize)
}

#[cfg(test)]
mod tests {
    #[test]
    fn errors_of_any_size_have_two_digits() {
        let printed = [0.0, 0.000_361, 0.0271, 0.941].map(super::fine_percent);
        assert_eq!(printed, ["0%", "0.036%", "2.7%", "94%"]);
    }
}
