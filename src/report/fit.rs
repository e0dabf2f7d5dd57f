//! A fit as text for a terminal: its error beside the datasheet's, and its worst rows.

use std::fmt;

use super::cells::{decimal_percent, or_dash, percent, signed_percent};
use super::table::{grouped, table};
use crate::runtime::{Fit, Method, Row, Score};

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = self.device.mode.as_ref().map(|mode| format!(", power mode {mode}"));
        let timings = if self.rows == 1 { "timing" } else { "timings" };
        let (name, rows) = (&self.device.name, grouped(self.rows as u64));
        writeln!(f, "{name}{}: {rows} {timings}", mode.unwrap_or_default())?;
        let rows = match self.test.method {
            Method::CrossValidation => "Each row is tested on a fit that did not see its shape.",
            Method::HoldOut => "A fifth of the shapes is tested on a fit that did not see them.",
            Method::TestFile => "The tested rows are those of the test file.",
        };
        writeln!(f, "{rows} An error is measured / predicted - 1.")?;
        writeln!(f, "The bound is the datasheet's.\n\n{}\n", self.family_table())?;
        if !self.worst.is_empty() {
            let headings = [
                "worst rows",
                ">line",
                ">measured",
                ">predicted",
                ">error",
                ">bound",
                ">bound's error",
            ];
            writeln!(f, "{}\n", table(headings, self.worst.iter().map(worst_row)))?;
        }
        self.warnings().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}

impl Fit {
    fn family_table(&self) -> String {
        let tolerance = percent(Some(self.test.tolerance));
        let [within, bound_within] = ["", "bound: "].map(|of| format!(">{of}within {tolerance}"));
        let headings = [
            "family",
            ">shapes",
            ">fitted",
            ">tested",
            ">median error",
            &within,
            ">bound: median error",
            &bound_within,
        ];
        let mut rows = Vec::new();
        let (mut shapes, mut fitted) = (0, 0);
        for one in &self.families {
            rows.push(family_row(
                one.family.to_string(),
                [one.shapes, one.fitted_shapes],
                &one.test,
            ));
            (shapes, fitted) = (shapes + one.shapes, fitted + one.fitted_shapes);
        }
        if rows.len() > 1 {
            rows.push(family_row("all".to_owned(), [shapes, fitted], &self.test.score));
        }
        table(headings, rows)
    }
}

fn family_row(name: String, [shapes, fitted]: [usize; 2], score: &Score) -> Vec<String> {
    let counts = [shapes, fitted, score.rows].map(|count| grouped(count as u64));
    let shares = [score.fit, score.bound].map(|one| [one.median_error, one.within_tolerance]);
    let share = |share: Option<f64>| or_dash(share.map(decimal_percent));
    [name].into_iter().chain(counts).chain(shares.into_iter().flatten().map(share)).collect()
}

fn worst_row(row: &Row) -> [String; 7] {
    [
        row.workload.to_string(),
        or_dash(row.line),
        row.measured_s.to_string(),
        row.predicted_s.to_string(),
        signed_percent(Some(row.error)),
        row.bound_s.to_string(),
        signed_percent(Some(row.bound_error)),
    ]
}
