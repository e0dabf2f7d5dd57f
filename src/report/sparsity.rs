//! A sparsity sweep as text for a terminal.

use std::fmt;

use super::cells::{on_threads, or_dash};
use super::table::table;
use crate::gate::sweep::SparsitySweep;

impl fmt::Display for SparsitySweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, format, dense, .. } = self;
        let (run, threads) = (self.run(), on_threads(self.threads));
        writeln!(f, "{}{threads}: {}", run.device.id, run.device.name)?;
        writeln!(f, "Speed-up of spmm over the dense gemm, {size}x{size}x{size} in {format}\n")?;

        let times = |speedup: Option<f64>| or_dash(speedup.map(|speedup| format!("{speedup:.2}x")));
        let (time, verdict) = (or_dash(dense.measured_s), dense.verdict.to_string());
        let first = ["dense", &time, "", "", "", &verdict].map(str::to_owned);
        let rows = self.rows.iter().map(|row| {
            [
                format!("{:.2}", row.sparsity),
                or_dash(row.times.measured_s),
                times(row.bound_speedup),
                times(row.predicted_speedup),
                times(row.measured_speedup),
                row.times.verdict.to_string(),
            ]
        });
        let headings = ["sparsity", ">time", ">roofline", ">predicted", ">measured", "verdict"];
        writeln!(f, "{}\n", table(headings, [first].into_iter().chain(rows)))?;

        let [predicted, measured] = self.findings();
        writeln!(f, "predicted crossover: {predicted}\nmeasured crossover:  {measured}\n")?;
        write!(f, "{}{}", run.reasons(), run.summary())
    }
}

impl SparsitySweep {
    /// The predicted crossover and the measured one, in words.
    pub(super) fn findings(&self) -> [String; 2] {
        let last = |speedup: fn(&_) -> Option<f64>| {
            self.rows.iter().rfind(|row| speedup(row).is_some()).map(|row| row.sparsity)
        };
        let predicted = finding(self.predicted_crossover(), last(|row| row.predicted_speedup));
        let measured = finding(self.measured_crossover(), last(|row| row.measured_speedup));
        [predicted, measured]
    }
}

/// `last` is the highest sparsity that has a speed-up.
fn finding(crossover: Option<f64>, last: Option<f64>) -> String {
    match (crossover, last) {
        (Some(0.0), _) => "0, as sparse is faster at every sparsity".to_owned(),
        (Some(sparsity), _) => format!("{sparsity:.3}, above which sparse is faster"),
        (None, Some(last)) => format!("none, as dense is still faster at sparsity {last}"),
        (None, None) => "unknown, as there are no times to compare".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(Some(0.6184), Some(0.99), "0.618, above which sparse is faster")]
    #[case(Some(0.0), Some(0.99), "0, as sparse is faster at every sparsity")]
    #[case(None, Some(0.99), "none, as dense is still faster at sparsity 0.99")]
    #[case(None, None, "unknown, as there are no times to compare")]
    fn a_missing_crossover_has_its_cause(
        #[case] crossover: Option<f64>,
        #[case] last: Option<f64>,
        #[case] text: &str,
    ) {
        assert_eq!(finding(crossover, last), text);
    }
}
