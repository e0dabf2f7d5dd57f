//! Data about devices and their kernels. Nothing here touches hardware.

mod calibration;
mod fitted;
mod kernel;
mod outdated;
mod probe;
mod profile;
mod roofs;
pub(crate) mod schedule;
mod spec;
mod state;
mod unit;

pub(crate) use calibration::{CalibratedKernel, Calibration, CalibrationShape};
pub(crate) use fitted::{Fitted, FittedFamily, FittedShape, Machine, keys, position};
pub(crate) use kernel::{Kernel, Role, Term};
pub(crate) use outdated::drop_outdated_kernels;
pub(crate) use probe::{Access, Level, Probe, Target};
pub use profile::Profile;
pub(crate) use roofs::MeasuredRoofs;
pub use spec::Spec;
pub(crate) use spec::StoredSpec;
pub use state::DeviceStatus;
pub(crate) use state::{DeviceSize, DeviceState};
pub use unit::Unit;
