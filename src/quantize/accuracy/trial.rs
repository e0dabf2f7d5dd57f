//! Scores a quantised model on a text, and on a sample of it again with its activations rounded.

use super::{Accuracy, Reference, Scores, input_run};
use crate::error::Result;
use crate::quantize::forward::Decoder;
use crate::quantize::least_limit;
use crate::units::Bytes;

/// One window in so many is run again, which adds an eighth to the time.
const WINDOWS_A_SAMPLE: usize = 4;

pub(in crate::quantize) struct Trial<'a> {
    original: &'a Decoder,
    other: Decoder,
    scores: Scores,
    sample: Option<Sample>,
}

struct Sample {
    rounded: Decoder,
    scores: Scores,
    /// The sum of the same tokens' divergences without rounding.
    float_nats: f64,
}

impl<'a> Trial<'a> {
    /// There is no sample if the user has said whether activations are rounded, or if none would be.
    pub fn new(original: &'a Decoder, other: Decoder, rounds_activations: Option<bool>) -> Self {
        let rounded = rounds_activations.is_none().then(|| with_rounding(&other)).flatten();
        let sample =
            rounded.map(|rounded| Sample { rounded, scores: Scores::default(), float_nats: 0.0 });
        Self { original, other, scores: Scores::default(), sample }
    }

    pub fn add(&mut self, reference: &Reference) -> Result<()> {
        let first = self.scores.divergences().len();
        self.scores.add([self.original, &self.other], reference)?;
        let Some(Sample { rounded, scores, float_nats }) = &mut self.sample else { return Ok(()) };
        let windows = reference.batch.windows().count().div_ceil(WINDOWS_A_SAMPLE);
        let own = &self.scores.divergences()[first..][..windows * reference.batch.scored().len()];
        *float_nats += own.iter().copied().map(f64::from).sum::<f64>();
        scores.add([self.original, rounded], &reference.first_windows(windows))
    }

    pub fn least_limit(&self) -> f64 {
        least_limit(self.scores.kl_mean(), self.rounded_kl_mean())
    }

    /// At least one batch has been added.
    pub fn finish(self, weight_bytes: Bytes, generated_text: bool) -> Accuracy {
        let rounded_kl_mean = self.rounded_kl_mean();
        Accuracy { rounded_kl_mean, ..self.scores.finish(weight_bytes, generated_text) }
    }

    /// Windows differ far more in their divergence than in the factor by which rounding raises it.
    fn rounded_kl_mean(&self) -> Option<f64> {
        let Sample { scores, float_nats, .. } = self.sample.as_ref()?;
        let float_mean = float_nats / scores.divergences().len() as f64;
        let scale = if float_mean > 0.0 { self.scores.kl_mean() / float_mean } else { 1.0 };
        Some(scale * scores.kl_mean())
    }
}

/// `None` if no product has integer weights.
fn with_rounding(decoder: &Decoder) -> Option<Decoder> {
    let (blueprint, mut rounded) = (&decoder.blueprint, decoder.clone());
    for (index, weights) in rounded.matrices.iter_mut().enumerate() {
        if index == blueprint.head || blueprint.block_of(index).is_some() {
            weights.input_run = input_run(weights.matrix.format(), weights.matrix.shape()[1]);
        }
    }
    rounded.matrices.iter().any(|weights| weights.input_run.is_some()).then_some(rounded)
}
