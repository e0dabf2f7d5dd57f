//! Sampling, statistics and the machine-wide lock. Nothing here knows a device.

mod drift;
mod lock;
mod optimised;
mod placement;
mod sample;
mod samples;
mod screen;
mod settle;
mod statistics;

pub(crate) use drift::Drift;
pub(crate) use lock::MachineLock;
pub(crate) use optimised::require_optimised_build;
pub(crate) use placement::{Placement, Placements};
pub(crate) use sample::{Disturbance, Sample};
pub(crate) use samples::{Observation, Samples, Unshared};
pub(crate) use screen::screen;
pub(crate) use settle::{Pace, WarmUp};
pub(crate) use statistics::{Estimate, median, quantile};
