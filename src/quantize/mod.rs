//! What quantising each layer of a real model costs, and the plan that follows from it.

mod activations;
mod analysis;
mod findings;
mod layer;
mod matrix;
mod measure;
mod name;
mod role;
mod samples;
mod savings;
mod weights;

pub use analysis::Analysis;
pub use findings::Sensitivity;
pub(crate) use layer::Inputs;
pub use layer::Layer;
pub use role::Role;
pub(crate) use savings::Savings;
