//! Where a workload lies among the others of its operator: what is in range, and what is near.

/// A switch often picks another kernel, so it counts as much as a size four times as large.
pub(crate) const SWITCH_DOUBLINGS: f64 = 2.0;

/// A key of the workload text, defaults included.
pub(crate) struct Coordinate {
    pub name: &'static str,
    pub value: f64,
    /// Its place on a scale on which twice a size is 1 further.
    pub doublings: f64,
}

pub(super) fn size(name: &'static str, value: u64) -> Coordinate {
    Coordinate { name, value: value as f64, doublings: (value as f64).log2() }
}

pub(super) fn switch(name: &'static str, is_on: bool) -> Coordinate {
    Coordinate { name, value: f64::from(is_on), doublings: f64::from(is_on) * SWITCH_DOUBLINGS }
}

/// For a key that only follows from, or hardly changes, what other keys say.
pub(super) fn unplaced(name: &'static str, value: u64) -> Coordinate {
    Coordinate { name, value: value as f64, doublings: 0.0 }
}
