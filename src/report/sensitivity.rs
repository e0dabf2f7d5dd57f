//! A sensitivity analysis as text for a terminal.

use std::fmt;

use super::cells::{or_dash, percent};
use super::table::table;
use crate::format::Scheme;
use crate::quantize::{Inputs, Layer, Savings, Sensitivity, error_text};

impl fmt::Display for Sensitivity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape =
            |layer: &Layer| [format!("{}x{}", layer.rows, layer.cols), layer.role.to_string()];
        let weights = self.errors(Layer::weight_error, [">out x in", "role"], shape);
        writeln!(f, "Weight error: relative, in the Frobenius norm\n\n{weights}\n")?;

        let choice = |layer: &Layer| {
            let inputs = if layer.inputs == Inputs::Recorded { "recorded" } else { "Gaussian" };
            [
                inputs.into(),
                format!("{}{}", layer.recommended, if layer.protected { " *" } else { "" }),
            ]
        };
        let outputs = self.errors(Layer::output_error, ["inputs", "recommended"], choice);
        writeln!(f, "Output error: relative mean squared\n\n{outputs}\n")?;
        if self.layers().iter().any(|layer| layer.protected) {
            writeln!(f, "* Protected: kept at 8 bits or more.")?;
        }
        if self.safeguards && self.schemes.iter().any(|scheme| !scheme.has_exact_zero()) {
            writeln!(f, "Min-max has no exact zero, so it is measured and not recommended.")?;
        }

        writeln!(f, "\nTrade-off\n\n{}\n\n{}", self.trade_off_table(), self.summary())?;
        self.warnings().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        writeln!(f, "\n{}", self.caveat)
    }
}

impl Sensitivity {
    /// A row for each layer: its name, an error for each scheme, and two more cells.
    fn errors(
        &self,
        error: fn(&Layer, Scheme) -> Option<f64>,
        last_headings: [&str; 2],
        last_cells: impl Fn(&Layer) -> [String; 2],
    ) -> String {
        let schemes = Vec::from_iter(self.schemes.iter().map(|scheme| format!(">{scheme}")));
        let headings = ["layer"].into_iter().chain(schemes.iter().map(String::as_str));
        let row = |layer: &Layer| {
            let errors = self.schemes.iter().map(|one| or_dash(error(layer, *one).map(error_text)));
            Vec::from_iter([layer.name.clone()].into_iter().chain(errors).chain(last_cells(layer)))
        };
        table(Vec::from_iter(headings.chain(last_headings)), self.layers().iter().map(row))
    }

    fn trade_off_table(&self) -> String {
        let mut all = Vec::from_iter(self.trade_off.iter().filter(|row| **row != self.planned));
        all.insert(
            all.partition_point(|row| row.threshold < self.planned.threshold),
            &self.planned,
        );
        all.insert(0, &self.stored);
        let has_bound = self.stored.bound_s.is_some();
        let has_prediction = all.iter().any(|row| row.predicted_s.is_some());
        let mut headings = vec!["threshold", ">size", ">saved", ">bits", ">worst error"];
        headings.extend(has_bound.then_some(">bound"));
        headings.extend(has_prediction.then_some(">predicted"));
        headings.push("layers");
        let row = |row: &Savings| {
            let counts =
                row.layers_by_scheme.iter().map(|(scheme, count)| format!("{count} {scheme}"));
            let mut cells = vec![
                match row.threshold {
                    None => "as stored".into(),
                    Some(own) if self.protects_all && *row == self.planned => {
                        format!("{own}, 8 bits or more")
                    }
                    Some(own) => own.to_string(),
                },
                row.bytes.to_string(),
                self.saved_share(row),
                format!("{:.2}", row.bits_per_weight),
                error_text(row.worst_output_error),
            ];
            cells.extend(has_bound.then(|| or_dash(row.bound_s)));
            cells.extend(has_prediction.then(|| or_dash(row.predicted_s)));
            cells.push(Vec::from_iter(counts).join(", "));
            cells
        };
        table(headings, all.into_iter().map(row))
    }

    fn saved_share(&self, savings: &Savings) -> String {
        percent(Some(savings.saved_bytes.get() as f64 / self.stored.bytes.get() as f64))
    }

    pub(super) fn summary(&self) -> String {
        let Self { threshold, stored, planned, .. } = self;
        let bits = if self.protects_all { ", with every layer at 8 bits or more," } else { "" };
        let memory = format!(
            "The plan at {threshold}{bits} takes {} in place of {}, and saves {} ({}).",
            planned.bytes,
            stored.bytes,
            planned.saved_bytes,
            self.saved_share(planned)
        );
        let Some((device, (before, after))) = self.device.as_ref().zip(self.pass_times()) else {
            return memory;
        };
        let (what, gain) = match self.why_no_token().is_none() {
            true => ("One token's matrix products", format!("{:.2}x", before / after)),
            false => {
                ("GEMVs over all the weights", format!("saving {}", or_dash(self.saved_time())))
            }
        };
        let (take, doubt) = match stored.predicted_s.and(planned.predicted_s) {
            Some(_) => ("are predicted to take", ""),
            None => ("have a bound of", " Real kernels take longer."),
        };
        format!(
            "{memory}\nOn {device}:\n{what} {take} {after} in place of {before} ({gain}).{doubt}"
        )
    }
}
