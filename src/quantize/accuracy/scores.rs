//! Compares two models' predictions token by token, and sums the comparison up.

use rayon::prelude::*;
use serde::Serialize;

use super::Batch;
use crate::error::{Error, Result};
use crate::kernel::forward::{Divergence, PANEL_ROWS};
use crate::quantize::forward::{Decoder, Observer, Stream};
use crate::quantize::{excess, least_limit};
use crate::units::Bytes;

/// The logits of a batch are held for so many tokens of the vocabulary at a time.
const PIECE_TOKENS: usize = 16 * PANEL_ROWS;

/// How near a quantised model's predictions are to the original's. It serialises as
/// `evaluate --json` prints it. Each `_error` is a standard error that takes tokens as independent.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Accuracy {
    pub(crate) kl_mean: f64,
    pub(crate) kl_mean_error: f64,
    pub(crate) kl_median: f64,
    pub(crate) kl_p99: f64,
    pub(crate) kl_max: f64,
    pub(crate) rounded_kl_mean: Option<f64>,
    pub(crate) top1_agreement: f64,
    pub(crate) top1_agreement_error: f64,
    pub(crate) perplexity: f64,
    pub(crate) perplexity_error: f64,
    pub(crate) reference_perplexity: f64,
    pub(crate) reference_perplexity_error: f64,
    pub(crate) weight_bytes: Bytes,
    pub(crate) tokens: usize,
    pub(crate) scored_tokens: usize,
    pub(crate) generated_text: bool,
    #[serde(skip)]
    pub(crate) warning: Option<String>,
}

impl Accuracy {
    /// The mean of KL(original ‖ quantised) over the scored tokens, in nats.
    pub fn kl_mean(&self) -> f64 {
        self.kl_mean
    }

    /// The standard error of [`Self::kl_mean`].
    pub fn kl_mean_error(&self) -> f64 {
        self.kl_mean_error
    }

    /// An estimate of [`Self::kl_mean`] in a runtime that rounds activations to 8 bits, from a quarter of
    /// the text. There is none without integer weights, or where one kind of activations was asked for.
    pub fn rounded_kl_mean(&self) -> Option<f64> {
        self.rounded_kl_mean
    }

    /// How it misses a limit of so many nats, if it does: [`Self::kl_mean`] is over that, or
    /// [`Self::rounded_kl_mean`] is over twice that.
    pub fn excess_over(&self, most_nats: f64) -> Option<String> {
        excess(self.kl_mean, self.rounded_kl_mean, ("the limit", most_nats))
    }

    pub(crate) fn least_limit(&self) -> f64 {
        least_limit(self.kl_mean, self.rounded_kl_mean)
    }

    /// The divergence that 99 of 100 tokens stay under.
    pub fn kl_p99(&self) -> f64 {
        self.kl_p99
    }

    /// The share of the tokens for which both models find the same next token likeliest.
    pub fn top1_agreement(&self) -> f64 {
        self.top1_agreement
    }

    /// That of the quantised model on the text.
    pub fn perplexity(&self) -> f64 {
        self.perplexity
    }

    /// That of the original model on the text.
    pub fn reference_perplexity(&self) -> f64 {
        self.reference_perplexity
    }

    /// The size of all the quantised model's tensors.
    pub fn weight_bytes(&self) -> Bytes {
        self.weight_bytes
    }

    /// The tokens that were run. The second half of each window of them is scored.
    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// What was asked for and had no effect, each in one line for a person.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warning.as_deref().into_iter()
    }
}

/// A batch, and what the original's head multiplies at its scored positions. That is far smaller than the logits.
pub(in crate::quantize) struct Reference {
    pub batch: Batch,
    head_inputs: Vec<f32>,
}

impl Reference {
    pub fn new(original: &Decoder, batch: Batch, observe: Observer<'_>) -> Self {
        let mut stream = original.embed(&batch.tokens, 0..batch.length);
        original.run(0..original.blueprint.blocks.len(), &mut stream, observe);
        Self { head_inputs: original.head_inputs(&stream, batch.scored(), observe), batch }
    }

    pub fn first_windows(&self, count: usize) -> Self {
        let (Batch { tokens, length }, all) = (&self.batch, self.batch.windows().count());
        Self {
            batch: Batch { tokens: tokens[..count * length].to_vec(), length: *length },
            head_inputs: self.head_inputs[..self.head_inputs.len() / all * count].to_vec(),
        }
    }

    /// The stream before the first block.
    pub fn embedded(&self, decoder: &Decoder) -> Stream {
        decoder.embed(&self.batch.tokens, 0..self.batch.length)
    }
}

#[derive(Default)]
pub(super) struct Mean {
    count: f64,
    pub sum: f64,
    squares: f64,
}

impl Mean {
    pub(super) fn add(&mut self, value: f64) {
        (self.count, self.sum, self.squares) =
            (self.count + 1.0, self.sum + value, self.squares + value * value);
    }

    /// With its standard error.
    pub(super) fn get(&self) -> [f64; 2] {
        let mean = self.sum / self.count;
        [
            mean,
            ((self.squares / self.count - mean * mean).max(0.0) / (self.count - 1.0).max(1.0))
                .sqrt(),
        ]
    }
}

#[derive(Default)]
pub(in crate::quantize) struct Scores {
    tokens: usize,
    divergences: Vec<f32>,
    kl: Mean,
    agreement: Mean,
    /// The negative log-likelihoods of the text, under the original and under the other.
    losses: [Mean; 2],
}

impl Scores {
    pub fn add(&mut self, models: [&Decoder; 2], reference: &Reference) -> Result<()> {
        self.add_from(models, reference, 0, reference.embedded(models[1]))
    }

    /// `stream` is that of the second model before `first_block`.
    pub fn add_from(
        &mut self,
        [original, other]: [&Decoder; 2],
        reference: &Reference,
        first_block: usize,
        mut stream: Stream,
    ) -> Result<()> {
        let (batch, vocabulary) = (&reference.batch, original.blueprint.vocabulary);
        other.run(first_block..other.blueprint.blocks.len(), &mut stream, &mut |_, _| ());
        let head_inputs = other.head_inputs(&stream, batch.scored(), &mut |_, _| ());
        let targets = batch.windows().flat_map(|window| &window[batch.scored().start + 1..]);
        let mut rows =
            Vec::from_iter(targets.map(|target| (*target as usize, [0.0; 2], Divergence::EMPTY)));
        for first in (0..vocabulary).step_by(PIECE_TOKENS) {
            let piece = first..vocabulary.min(first + PIECE_TOKENS);
            let own = original.logits(&reference.head_inputs, piece.clone());
            let others = other.logits(&head_inputs, piece.clone());
            let logits = own.par_chunks(piece.len()).zip(others.par_chunks(piece.len()));
            rows.par_iter_mut().zip(logits).for_each(
                |((target, of_target, divergence), (own, others))| {
                    divergence.add(original.cpu, first, [own, others]);
                    if piece.contains(target) {
                        *of_target = [own[*target - first], others[*target - first]];
                    }
                },
            );
        }
        for (_, of_target, divergence) in rows {
            let (nats, softmaxes) = (divergence.nats(), [divergence.reference, divergence.other]);
            if nats.is_nan() {
                return Err(Error::input(
                    "the logits are not finite; the weights overflow, or a file is damaged",
                ));
            }
            self.divergences.push(nats as f32);
            self.kl.add(nats);
            self.agreement.add((softmaxes[0].top_token == softmaxes[1].top_token).into());
            for ((loss, softmax), logit) in self.losses.iter_mut().zip(softmaxes).zip(of_target) {
                loss.add(softmax.log_sum() - f64::from(logit));
            }
        }
        self.tokens += batch.tokens.len();
        Ok(())
    }

    pub fn kl_mean(&self) -> f64 {
        self.kl.get()[0]
    }

    /// Of each scored token, in the order of the text.
    pub fn divergences(&self) -> &[f32] {
        &self.divergences
    }

    /// At least one batch has been added.
    pub fn finish(mut self, weight_bytes: Bytes, generated_text: bool) -> Accuracy {
        self.divergences.sort_by(f32::total_cmp);
        let last = self.divergences.len() - 1;
        let quantile = |share: f64| {
            let place = share * last as f64;
            let [below, above] =
                [place.floor(), place.ceil()].map(|at| f64::from(self.divergences[at as usize]));
            below + (above - below) * place.fract()
        };
        let [[reference_perplexity, reference_perplexity_error], [perplexity, perplexity_error]] =
            self.losses
                .each_ref()
                .map(Mean::get)
                .map(|[loss, error]| [loss.exp(), loss.exp() * error]);
        let ([kl_mean, kl_mean_error], [top1_agreement, top1_agreement_error]) =
            (self.kl.get(), self.agreement.get());
        Accuracy {
            kl_mean,
            kl_mean_error,
            kl_median: quantile(0.5),
            kl_p99: quantile(0.99),
            kl_max: quantile(1.0),
            rounded_kl_mean: None,
            top1_agreement,
            top1_agreement_error,
            perplexity,
            perplexity_error,
            reference_perplexity,
            reference_perplexity_error,
            weight_bytes,
            tokens: self.tokens,
            scored_tokens: last + 1,
            generated_text,
            warning: None,
        }
    }
}
