//! Data about devices and their kernels. Nothing here touches hardware.

mod caches;
mod fitted;
mod kernel;
mod memory;
mod probe;
mod roofs;
pub(crate) mod schedule;
mod spec;
mod state;
mod term;
mod unit;

pub(crate) use caches::{Caches, evicted_share};
pub(crate) use fitted::{Fitted, FittedFamily, FittedShape, Machine, position};
pub(crate) use kernel::Kernel;
pub(crate) use memory::Memory;
pub(crate) use probe::{Access, Level, Probe, Target};
pub(crate) use roofs::MeasuredRoofs;
pub use spec::Spec;
pub(crate) use spec::{Datasheet, RatedRoof, StoredSpec};
pub use state::DeviceStatus;
pub(crate) use state::{DeviceSize, DeviceState};
pub(crate) use term::{Basis, Role, Term, check_costs, usual_overlap};
pub use unit::Unit;
