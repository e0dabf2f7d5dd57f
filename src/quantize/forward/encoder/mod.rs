//! The forward pass of a text encoder or an image model, which gives one vector for each input.

mod checkpoint;
mod dataset;
mod features;
mod model;
mod sentence;
mod stages;

pub use model::EncoderModel;

pub(in crate::quantize) use checkpoint::EncoderCheckpoint;
pub(in crate::quantize) use dataset::Dataset;
