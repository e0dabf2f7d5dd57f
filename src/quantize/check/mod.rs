//! Runs the model that an analysis is of: for its layers' real inputs, and for the accuracy of its plan.

mod decoder;
mod encoder;
mod original;

use super::Sensitivity;
use super::analysis::OwnInputs;
use super::forward::{Checkpoint, EncoderCheckpoint, check_memory};
use super::job::Job;
use super::limit::Limit;
use crate::error::{Error, Result};
use crate::units::Bytes;

/// Measures each layer, on the inputs that a run recorded.
type Analyse<'a> = &'a dyn Fn(OwnInputs<'_>) -> Result<Sensitivity>;

/// A model that can be run on what the job has.
pub(super) enum Runnable {
    Decoder(Box<Checkpoint>),
    Encoder(Box<EncoderCheckpoint>),
}

impl Runnable {
    /// An error says why the model cannot be run.
    pub(super) fn open(job: &Job) -> Result<Self> {
        let (bytes, model) = match EncoderCheckpoint::open(&job.model)? {
            Some(model) => {
                encoder::file_of_inputs(job, &model)?;
                (model.bytes(), Self::Encoder(Box::new(model)))
            }
            None => {
                let model = Checkpoint::open_original(&job.model)?;
                (model.bytes(), Self::Decoder(Box::new(model)))
            }
        };
        // A copy in 8 bits stands beside the original.
        check_memory(Bytes::new(bytes.get() / 5 * 8))?;
        Ok(model)
    }

    /// The threshold is lowered until the plan meets `limit`, or the usual one if the threshold `is_free`.
    pub(super) fn check(
        &self,
        job: &Job,
        limit: Option<Limit>,
        is_free: bool,
        analyse: Analyse<'_>,
    ) -> Result<Sensitivity> {
        match self {
            Self::Decoder(_) if job.images.is_some() => {
                Err(Error::input("`--images` is for an image model, and this is a decoder of text"))
            }
            Self::Decoder(model) => decoder::check(job, model, limit, is_free, analyse),
            Self::Encoder(model) => encoder::check(job, model, limit, is_free, analyse),
        }
    }
}
