//! Pure functions: the bound, the cost model, its one fitter, and profiles. They see no clock and
//! no backend.

mod advice;
mod bound;
mod calibration;
mod cost_model;
mod estimate;
mod fitted;
mod profile;
mod regression;
mod roofline;

pub use bound::Limit;
pub(crate) use calibration::{Design, SCATTER as CALIBRATION_SCATTER, Setting as DesignSetting};
pub(crate) use cost_model::{Parameters, Prices};
pub use estimate::{Estimate, LevelBound};
pub(crate) use fitted::{Predictor, fit_family, stand_in};
pub use profile::Profile;
pub(crate) use profile::{CalibratedKernel, Calibration, migrate_kernels};
pub(crate) use regression::{CostModel, Point, Regression};
