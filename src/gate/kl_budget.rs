//! A suite's budget of accuracy: the most that a step's weights may diverge from the original's.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::error::Result;
use crate::progress::Progress;
use crate::quantize::{Quantized, excess};

#[derive(Debug, PartialEq)]
pub(super) struct KlBudget {
    pub most_nats: f64,
    pub original: PathBuf,
    pub quantized: Quantized,
    pub text: Option<PathBuf>,
    pub tokenizer: Option<PathBuf>,
    pub importance: Option<PathBuf>,
    pub tokens: Option<usize>,
    pub rounds_activations: Option<bool>,
    /// A step is a case for each thread count, and is evaluated once: the mean, and that with rounded activations.
    pub measured_nats: OnceLock<(f64, Option<f64>)>,
}

impl KlBudget {
    pub(super) fn measure(&self, on_progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<()> {
        if self.measured_nats.get().is_none() {
            _ = self.measured_nats.set(self.evaluate(on_progress)?);
        }
        Ok(())
    }

    #[cfg(feature = "accuracy")]
    fn evaluate(&self, on_progress: &(dyn Fn(Progress<'_>) + Sync)) -> Result<(f64, Option<f64>)> {
        use crate::quantize::Evaluation;
        let evaluation = Evaluation::new(&self.original, self.quantized.clone());
        let evaluation = self.text.iter().fold(evaluation, Evaluation::text);
        let evaluation = self.tokenizer.iter().fold(evaluation, Evaluation::tokenizer);
        let evaluation = self.importance.iter().fold(evaluation, Evaluation::importance_matrix);
        let evaluation = self.tokens.into_iter().fold(evaluation, Evaluation::tokens);
        let evaluation =
            self.rounds_activations.into_iter().fold(evaluation, Evaluation::round_activations);
        let accuracy = evaluation.run_reporting(on_progress)?;
        Ok((accuracy.kl_mean(), accuracy.rounded_kl_mean()))
    }

    #[cfg(not(feature = "accuracy"))]
    fn evaluate(&self, _: &(dyn Fn(Progress<'_>) + Sync)) -> Result<(f64, Option<f64>)> {
        Err(crate::error::Error::input(
            "`kl_budget` needs rooftest's feature `accuracy`; add it in Cargo.toml",
        ))
    }

    /// Why it is missed, if it has been measured and is.
    pub(super) fn excess(&self) -> Option<String> {
        let (nats, rounded_nats) = *self.measured_nats.get()?;
        Some(format!("has {}", excess(nats, rounded_nats, ("its budget", self.most_nats))?))
    }
}
