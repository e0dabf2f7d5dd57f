//! How far a quantised model's output is from the original's, on real or generated inputs.

mod encode;
mod evaluation;
mod generate;
mod importance;
mod inputs;
mod reservoir;
mod scores;
mod similarity;
mod text;
mod trial;

pub use evaluation::Evaluation;
pub use scores::Accuracy;
pub use similarity::Similarity;

pub(super) use encode::{Encoder, input_run};
pub(crate) use importance::Importance;
pub(super) use inputs::Inputs;
pub(super) use reservoir::Reservoirs;
pub(super) use scores::{Reference, Scores};
pub(super) use similarity::Comparison;
pub(super) use text::{Batch, Text};
pub(super) use trial::Trial;
