//! Cost terms: the amounts of each kind of work in one call of a kernel.

use std::collections::BTreeMap;

use crate::device::Level;
use crate::error::{Error, Result};
use crate::op::Workload;

/// How the time of a term combines with that of the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Adds to the rest, as the cost of a launch does.
    Serial,
    /// These three overlap: the terms of each are summed, and the slowest sum dominates.
    Memory,
    Compute,
    Latency,
}

/// What one of a term takes on a device, before calibration. The fit starts there, and its result
/// is shown as an efficiency against it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    /// The start of a call.
    Launch,
    /// So many FLOPs at the roof of the kernel's unit.
    Flops(f64),
    /// So many bytes at the roof of this level.
    Bytes(Level, f64),
    /// An overhead that no roof prices, by its order of magnitude.
    Seconds(f64),
}

impl Basis {
    pub(crate) const FLOP: Self = Self::Flops(1.0);
    pub(crate) const DRAM_BYTE: Self = Self::Bytes(Level::Dram, 1.0);
    /// What has left the first level is fed by the second, and so on.
    pub(crate) const L2_BYTE: Self = Self::Bytes(Level::L2, 1.0);
    pub(crate) const L3_BYTE: Self = Self::Bytes(Level::L3, 1.0);
    /// One element's share of a few vector instructions.
    pub(crate) const ELEMENT: Self = Self::Seconds(1e-10);
    /// A few instructions.
    pub(crate) const STEP: Self = Self::Seconds(1e-9);
    /// The start and end of a loop, or a mispredicted branch.
    pub(crate) const LOOP: Self = Self::Seconds(1e-8);
    /// A wait for main memory or for another core.
    pub(crate) const MISS: Self = Self::Seconds(1e-7);
    /// Several such waits in a row, as when a GPU's block starts and ends.
    pub(crate) const WAVE: Self = Self::Seconds(1e-6);
}

/// An amount of one kind of work. Calibration finds the seconds that one of it takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Term {
    /// What is counted: `launches`, `bytes`, `padded_flops`.
    pub name: &'static str,
    pub role: Role,
    /// The same for every workload of a variant.
    pub basis: Basis,
    pub amount: f64,
}

impl Term {
    pub(crate) fn new(name: &'static str, role: Role, basis: Basis, amount: f64) -> Self {
        Self { name, role, basis, amount }
    }

    pub(crate) fn serial(name: &'static str, basis: Basis, amount: f64) -> Self {
        Self::new(name, Role::Serial, basis, amount)
    }

    pub(crate) fn compute(name: &'static str, basis: Basis, amount: f64) -> Self {
        Self::new(name, Role::Compute, basis, amount)
    }

    pub(crate) fn latency(name: &'static str, basis: Basis, amount: f64) -> Self {
        Self::new(name, Role::Latency, basis, amount)
    }

    /// Bytes that stream from or to main memory while the kernel computes.
    pub(crate) fn streamed(name: &'static str, bytes: f64) -> Self {
        Self::new(name, Role::Memory, Basis::DRAM_BYTE, bytes)
    }

    pub(crate) fn launch() -> Self {
        Self::serial("launches", Basis::Launch, 1.0)
    }
}

/// The p of the norm by which roles overlap, where a fit starts and where a file gives none. A
/// kernel at the ridge then takes a quarter longer than either of its parts.
pub(crate) const fn usual_overlap() -> f64 {
    3.0
}

/// Each of `terms`, and no other, must have a cost.
pub(crate) fn check_costs(
    seconds_per: &BTreeMap<String, f64>,
    overlap: f64,
    terms: &[Term],
) -> Result<()> {
    if !(overlap.is_finite() && overlap >= 1.0) {
        return Err(Error::input(format!("`overlap` must be 1 or more, not {overlap}")));
    }
    let names: Vec<&str> = terms.iter().map(|term| term.name).collect();
    for (name, cost) in seconds_per {
        if !names.contains(&name.as_str()) {
            return Err(Error::unknown("cost term", name, names));
        }
        if !(cost.is_finite() && *cost >= 0.0) {
            return Err(Error::input(format!("`{name}` must be zero or more, not {cost}")));
        }
    }
    if let Some(name) = names.iter().find(|name| !seconds_per.contains_key(**name)) {
        return Err(Error::input(format!("`seconds_per` lacks `{name}`")));
    }
    if seconds_per.values().all(|cost| *cost == 0.0) {
        return Err(Error::input("`seconds_per` is all zeros"));
    }
    Ok(())
}

/// What a kernel's schedule says of a workload of its family.
pub(crate) trait Costs {
    /// `None` if this variant cannot run the workload. Of those that can, the lowest is chosen.
    fn rank(&self, workload: &Workload) -> Option<f64>;

    /// The same names in the same order for every workload.
    fn terms(&self, workload: &Workload) -> Vec<Term>;

    /// Whether the workload is large enough that this variant must reach its floor.
    fn is_large(&self, workload: &Workload) -> bool;
}
