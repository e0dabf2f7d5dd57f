//! Floors: the share of the measured roof that large workloads must reach.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::device::{DeviceSize, DeviceState, Unit};
use crate::file;
use crate::format::Format;
use crate::kernel::Kernel;
use crate::op::Op;

static FLOORS: LazyLock<Floors> = LazyLock::new(|| {
    file::parse_yaml(include_str!("../../fixtures/floors.yaml"), "floors")
        .expect("the embedded floors are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Floors {
    pub slow: Vec<Rule>,
    pub floors: Vec<Rule>,
}

/// A list that is left out matches everything.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub share: Option<f64>,
    devices: Option<Vec<DeviceSize>>,
    /// The starts of their names.
    classes: Option<Vec<String>>,
    limit: Option<Limit>,
    units: Option<Vec<Unit>>,
    ops: Option<Vec<Op>>,
    formats: Option<Vec<Format>>,
    /// The starts of their names.
    variants: Option<Vec<String>>,
}

/// Which roof sets the bound.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Limit {
    Memory,
    Compute,
}

impl Floors {
    pub(super) fn embedded() -> &'static Self {
        &FLOORS
    }

    /// That of the first rule that matches. A kernel that is listed as slow has none.
    pub(super) fn share(&self, state: &DeviceState, kernel: &Kernel, limit: Limit) -> Option<f64> {
        self.slow.iter().chain(&self.floors).find(|rule| rule.matches(state, kernel, limit))?.share
    }
}

impl Rule {
    fn matches(&self, state: &DeviceState, kernel: &Kernel, limit: Limit) -> bool {
        fn has<T: PartialEq>(list: Option<&Vec<T>>, own: T) -> bool {
            list.is_none_or(|list| list.contains(&own))
        }
        let begins = |starts: Option<&Vec<String>>, name: &str| {
            starts.is_none_or(|all| all.iter().any(|start| name.starts_with(start)))
        };
        has(self.devices.as_ref(), state.size)
            && begins(self.classes.as_ref(), &state.class)
            && self.limit.is_none_or(|own| own == limit)
            && has(self.units.as_ref(), kernel.unit)
            && has(self.ops.as_ref(), kernel.family.op)
            && has(self.formats.as_ref(), kernel.family.format)
            && begins(self.variants.as_ref(), &kernel.variant)
    }
}
