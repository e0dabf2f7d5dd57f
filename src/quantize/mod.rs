//! What quantising each layer of a real model costs, and the plan that follows from it.

#[cfg(feature = "accuracy")]
mod accuracy;
mod activations;
mod analysis;
mod changes;
#[cfg(feature = "accuracy")]
mod check;
mod findings;
#[cfg(feature = "accuracy")]
mod forward;
mod job;
mod kl_limit;
mod layer;
mod limit;
mod matrix;
mod measure;
mod name;
#[cfg(feature = "accuracy")]
mod planner;
mod quantized;
mod role;
mod samples;
mod savings;
mod weights;

#[cfg(feature = "accuracy")]
pub(crate) use accuracy::Importance;
#[cfg(feature = "accuracy")]
pub use accuracy::{Accuracy, Evaluation, Similarity};
pub use analysis::Analysis;
pub use findings::Sensitivity;
#[cfg(feature = "accuracy")]
pub use forward::{EncoderModel, LanguageModel};
pub(crate) use kl_limit::{error_text, excess, least_limit};
pub(crate) use layer::Inputs;
pub use layer::Layer;
#[cfg(feature = "accuracy")]
pub use planner::{Budget, Planned, Planner};
#[cfg(feature = "accuracy")]
pub(crate) use planner::{Kind, Point};
pub use quantized::Quantized;
pub use role::Role;
pub(crate) use savings::Savings;
