//! Holds an encoder's plan to a cosine similarity, and a classifier's to its top classes.

use std::path::Path;

use super::Analyse;
use super::original::Original;
use crate::error::{Error, Result};
use crate::file::listed;
use crate::network::pipeline::{Input, Output, Pipeline};
use crate::progress::Progress;
use crate::quantize::accuracy::{Comparison, Reservoirs, Similarity};
use crate::quantize::forward::{Dataset, EncoderCheckpoint};
use crate::quantize::job::Job;
use crate::quantize::limit::Limit;
use crate::quantize::{Analysis, Layer, Sensitivity};

/// The original's outputs are kept up to so many values, which is 16 MiB. Later ones are computed again.
const KEPT_VALUES: usize = 4 << 20;
/// The rule of three: if all of n inputs agree, the share that would not is under 3/n, 19 times in 20.
const UNSEEN_MISSES: f64 = 3.0;

/// An error says what to give.
pub(super) fn file_of_inputs<'a>(job: &'a Job, model: &EncoderCheckpoint) -> Result<&'a Path> {
    let (own, other, what) = match model.pipeline.input {
        Input::Text(_) => (
            &job.text,
            &job.images,
            "a text encoder runs only on `--text FILE`, with one input a line",
        ),
        Input::Images { .. } => {
            (&job.images, &job.text, "an image model runs only on `--images FILE`")
        }
    };
    own.as_deref().filter(|_| other.is_none()).ok_or_else(|| Error::input(what))
}

pub(super) fn check(
    job: &Job,
    checkpoint: &EncoderCheckpoint,
    limit: Option<Limit>,
    is_free: bool,
    analyse: Analyse<'_>,
) -> Result<Sensitivity> {
    let classifies = checkpoint.pipeline.output == Output::Logits;
    let usual = match classifies {
        true => Limit::Agreement(Analysis::DEFAULT_MIN_AGREEMENT),
        false => Limit::Cosine(Analysis::DEFAULT_MIN_COSINE),
    };
    let least = usual.or_given(limit, is_free)?;
    if job.tokens.is_some() {
        return Err(Error::input(
            "`--tokens` is for a decoder; any other model runs on all of its inputs",
        ));
    }
    let dataset =
        Dataset::open(checkpoint, file_of_inputs(job, checkpoint)?, job.tokenizer.as_deref())?;
    let original = Original::new(checkpoint.load()?, &checkpoint.matrices);
    let mut reference = Reference { job, original: &original, dataset: &dataset, kept: Vec::new() };
    let inputs = reference.record()?;
    let mut found = analyse(&|layer| original.samples(layer, |matrix| inputs.samples(matrix)))?;

    // The check would pass whatever these were in.
    let is_unseen = |layer: &Layer| !original.places.contains_key(&layer.name);
    let unseen =
        found.layers().iter().filter(|layer| is_unseen(layer)).map(|layer| layer.name.clone());
    let unseen = Vec::from_iter(unseen);
    if is_free {
        found = found.protecting(is_unseen);
    }
    found.warn((!unseen.is_empty()).then(|| {
        let bits = if is_free { ", so the plan keeps 8 bits there" } else { "" };
        format!("the check does not run {}{bits}", listed(&unseen))
    }));
    found.warn(dataset.warning.clone());
    found.warn(least.filter(|_| classifies).and_then(|least| too_few(dataset.inputs, least)));

    let passes = |own: &Similarity| {
        least.is_none_or(|least| own.top1_agreement().unwrap_or(own.cosine_mean()) >= least)
    };
    let mut similarity =
        original.tighten(&mut found, |found| reference.compare(found, least), passes)?;
    if similarity.inputs() < dataset.inputs {
        // No plan passed, and the last one is reported in full.
        similarity = reference.compare(&found, None)?;
    }
    Ok(found.compared(similarity, least))
}

/// No number of inputs shows that every input agrees, so that limit is taken to be about the given ones.
fn too_few(inputs: usize, least: f64) -> Option<String> {
    let needed = (UNSEEN_MISSES / (1.0 - least)).round();
    (least < 1.0 && (inputs as f64) < needed).then(|| {
        format!("it takes {needed} inputs to show that an agreement of {least} holds on others, not {inputs}")
    })
}

/// What the original makes of the dataset.
struct Reference<'a> {
    job: &'a Job,
    original: &'a Original<Pipeline>,
    dataset: &'a Dataset,
    /// The outputs of the first batches.
    kept: Vec<Vec<Vec<f32>>>,
}

impl Reference<'_> {
    fn report(&self, done: usize, activity: &str) {
        (self.job.on_progress)(Progress::new(done, self.dataset.inputs, activity));
    }

    fn record(&mut self) -> Result<Reservoirs> {
        let model = &self.original.model;
        let (mut inputs, mut done) = (Reservoirs::new(&model.blueprint.tensors), 0);
        for batch in self.dataset.batches() {
            self.report(done, "recording activations");
            let outputs =
                model.outputs(&batch?, &mut |matrix, rows| inputs.record(matrix, rows))?;
            done += outputs.len();
            if done * outputs[0].len() <= KEPT_VALUES {
                self.kept.push(outputs);
            }
        }
        Ok(inputs)
    }

    /// Stops as soon as the plan cannot reach `least`.
    fn compare(&self, found: &Sensitivity, least: Option<f64>) -> Result<Similarity> {
        let activity = format!("running the plan at {}", found.threshold);
        self.report(0, &activity);
        let (model, other) = (&self.original.model, self.original.under_plan(found)?);
        let mut comparison = Comparison::default();
        for (index, batch) in self.dataset.batches().enumerate() {
            self.report(comparison.inputs, &activity);
            let (batch, kept) = (batch?, self.kept.get(index).cloned());
            let wanted = kept.map_or_else(|| model.outputs(&batch, &mut |_, _| ()), Ok)?;
            let outputs = other.outputs(&batch, &mut |_, _| ());
            let outputs = outputs.map_err(|error| error.context(&activity))?;
            wanted.iter().zip(&outputs).for_each(|(wanted, own)| comparison.add(wanted, own));
            let best = comparison.best_possible(model.blueprint.output, self.dataset.inputs);
            if least.is_some_and(|least| best < least) {
                break;
            }
        }
        Ok(comparison.finish(model.blueprint.output))
    }
}
