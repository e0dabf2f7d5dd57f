//! A real forward pass of a dense decoder, an encoder or a classifier, on the CPU and in f32.

mod decoder;
mod encoder;
mod load;
mod loaded;
mod model;
mod rows;
mod tensor;
mod tokenizer;

pub use encoder::EncoderModel;
pub use model::LanguageModel;

pub(super) use decoder::{Decoder, Stream};
pub(super) use encoder::{Dataset, EncoderCheckpoint};
pub(super) use load::Checkpoint;
pub(super) use loaded::{Loaded, Observer, Weights};
pub(super) use rows::round_activations;
pub(super) use tensor::{Tensor, check_memory};
pub(super) use tokenizer::Tokenizer;
