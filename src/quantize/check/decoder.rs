//! Holds a decoder's plan to a KL divergence.

use super::Analyse;
use super::original::Original;
use crate::error::Result;
use crate::progress::Progress;
use crate::quantize::accuracy::{Accuracy, Inputs, Reference, Trial};
use crate::quantize::forward::Checkpoint;
use crate::quantize::job::Job;
use crate::quantize::limit::Limit;
use crate::quantize::{Analysis, Sensitivity};

/// A standard error of about a twentieth of the divergence.
const DEFAULT_TOKENS: usize = 2048;

pub(super) fn check(
    job: &Job,
    checkpoint: &Checkpoint,
    limit: Option<Limit>,
    is_free: bool,
    analyse: Analyse<'_>,
) -> Result<Sensitivity> {
    let most_nats = Limit::Kl(Analysis::DEFAULT_MAX_KL).or_given(limit, is_free)?;
    let mut source = job.open_text(checkpoint, Some(job.tokens.unwrap_or(DEFAULT_TOKENS)))?;
    let mut original = Original::new(checkpoint.load(|_, _| None)?, &checkpoint.matrices);
    original
        .places
        .extend(checkpoint.spare_head.clone().map(|name| (name, checkpoint.blueprint.head)));

    let (model, total) = (&original.model, source.progress()[1]);
    let report = |done, activity| (job.on_progress)(Progress::new(done, total, activity));
    let (mut inputs, mut text) = (Inputs::new(model), Vec::new());
    while let Some(batch) = source.next_batch(model, &|done| report(done, "generating text"))? {
        report(source.progress()[0], "recording activations");
        text.push(Reference::new(model, batch, &mut |matrix, rows| inputs.record(matrix, rows)));
    }
    let mut found = analyse(&|layer| original.samples(layer, |matrix| inputs.samples(matrix)))?;

    let measure = |found: &Sensitivity| {
        let activity = format!("running the plan at {}", found.threshold);
        let report = |done| (job.on_progress)(Progress::new(done, text.len(), &activity));
        report(0);
        let mut trial = Trial::new(model, original.under_plan(found)?, None);
        for (done, reference) in text.iter().enumerate() {
            report(done);
            trial.add(reference)?;
        }
        Ok(trial.finish(found.planned_bytes(), source.is_generated()))
    };
    let passes = |own: &Accuracy| most_nats.is_none_or(|most| own.least_limit() <= most);
    let accuracy = original.tighten(&mut found, measure, passes)?;
    Ok(found.checked(accuracy, most_nats))
}
