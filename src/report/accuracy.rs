//! An evaluation as text for a terminal.

use std::fmt;

use super::cells::decimal_percent;
use super::table::{grouped, table};
use crate::quantize::{Accuracy, error_text};

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hundredths = |value: f64| format!("{value:.2}");
        let rows = [
            ("KL divergence, mean", error_text(self.kl_mean), error_text(self.kl_mean_error)),
            ("  median", error_text(self.kl_median), String::new()),
            ("  99th percentile", error_text(self.kl_p99), String::new()),
            ("  greatest", error_text(self.kl_max), String::new()),
            (
                "same top token",
                decimal_percent(self.top1_agreement),
                decimal_percent(self.top1_agreement_error),
            ),
            ("perplexity", hundredths(self.perplexity), hundredths(self.perplexity_error)),
            (
                "  of the original",
                hundredths(self.reference_perplexity),
                hundredths(self.reference_perplexity_error),
            ),
            ("weights", self.weight_bytes.to_string(), String::new()),
        ];
        let mut rows = Vec::from(rows.map(|(name, value, error)| [name.to_owned(), value, error]));
        if let Some(rounded) = self.rounded_kl_mean {
            rows.insert(
                4,
                ["  mean with 8-bit activations".to_owned(), error_text(rounded), String::new()],
            );
        }
        writeln!(f, "{}\n", table(["", ">value", ">standard error"], rows))?;
        let [scored, tokens] = [self.scored_tokens, self.tokens].map(|count| grouped(count as u64));
        let source =
            if self.generated_text { "that the original generated" } else { "of the text" };
        writeln!(f, "Scored on {scored} of {tokens} tokens {source}. Divergences are in nats.")
    }
}
