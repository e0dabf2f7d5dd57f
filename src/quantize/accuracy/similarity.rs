//! Compares two encoders' or classifiers' outputs input by input, and sums the comparison up.

use serde::Serialize;

use super::scores::Mean;
use crate::network::pipeline::Output;

/// How near a quantised encoder's embeddings or a classifier's logits are to the original's. It
/// serialises as `sensitivity --json` prints it. Each `_error` is a standard error.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Similarity {
    inputs: usize,
    pub(crate) output: Output,
    cosine_mean: f64,
    cosine_mean_error: f64,
    cosine_min: f64,
    top1_agreement: Option<f64>,
    top1_agreement_error: Option<f64>,
}

impl Similarity {
    /// The lines or images that were run.
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The mean over the inputs of the cosine similarity of the two models' outputs.
    pub fn cosine_mean(&self) -> f64 {
        self.cosine_mean
    }

    /// The cosine similarity of the worst input.
    pub fn cosine_min(&self) -> f64 {
        self.cosine_min
    }

    /// The share of the inputs for which both have the same top class, if they are classifiers.
    pub fn top1_agreement(&self) -> Option<f64> {
        self.top1_agreement
    }
}

#[derive(Default)]
pub(in crate::quantize) struct Comparison {
    pub inputs: usize,
    cosine: Mean,
    least_cosine: Option<f64>,
    agreement: Mean,
}

impl Comparison {
    pub fn add(&mut self, original: &[f32], other: &[f32]) {
        let dot = |a: &[f32], b: &[f32]| {
            a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>()
        };
        let cosine = match (dot(original, original) * dot(other, other)).sqrt() {
            // Zeros have no direction, and are like nothing but zeros.
            0.0 => f64::from(original == other),
            lengths => dot(original, other) / lengths,
        };
        let top =
            |values: &[f32]| (0..values.len()).min_by(|a, b| values[*b].total_cmp(&values[*a]));
        self.inputs += 1;
        self.cosine.add(cosine);
        self.least_cosine = Some(self.least_cosine.map_or(cosine, |least| least.min(cosine)));
        self.agreement.add(f64::from(top(original) == top(other)));
    }

    /// The agreement of logits, or else the mean cosine, if the rest of `all` inputs came out exact.
    pub fn best_possible(&self, output: Output, all: usize) -> f64 {
        let figure = if output == Output::Logits { &self.agreement } else { &self.cosine };
        (figure.sum + (all - self.inputs) as f64) / all as f64
    }

    pub fn finish(self, output: Output) -> Similarity {
        let [cosine_mean, cosine_mean_error] = self.cosine.get();
        let [top1_agreement, top1_agreement_error] =
            self.agreement.get().map(|figure| (output == Output::Logits).then_some(figure));
        Similarity {
            inputs: self.inputs,
            output,
            cosine_mean,
            cosine_mean_error,
            cosine_min: self.least_cosine.unwrap_or(cosine_mean),
            top1_agreement,
            top1_agreement_error,
        }
    }
}
