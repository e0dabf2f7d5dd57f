//! Pure functions: the bound, the prediction and its fit. They see no clock and no backend.

mod advice;
mod bound;
mod estimate;
mod fit;
mod fitted;
mod least_squares;
mod prediction;
mod roofline;

pub use bound::Limit;
pub use estimate::{Estimate, LevelBound};
pub(crate) use fit::fit;
pub(crate) use fitted::{Predictor, fit_family, stand_in};
pub(crate) use prediction::{predict, term_times};
