//! Floors: the share of the measured roof that large workloads must reach.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::device::Kernel;
use crate::error::{Error, Result};
use crate::file;
use crate::format::Format;
use crate::op::Op;

const SCHEMA: u32 = 1;
const FLOORS: &str = include_str!("../../fixtures/floors.yaml");
/// Low enough for any sound kernel on a device that nobody has measured.
const CAUTIOUS_SHARE: f64 = 0.25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FloorsFile {
    schema: u32,
    #[serde(default)]
    fallbacks: Vec<Rule>,
    classes: BTreeMap<String, Floors>,
}

/// The floors of one class of device.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Floors {
    pub note: Option<String>,
    /// Another class, whose rules stand before this one's.
    like: Option<String>,
    floors: Vec<Rule>,
    /// For kernels whose method keeps them from the cautious share, where `floors` has no rule.
    #[serde(skip)]
    fallbacks: Vec<Rule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    op: Op,
    format: Option<Format>,
    variant: Option<String>,
    share: f64,
}

impl Floors {
    pub(super) fn of_class(class: &str) -> Result<Self> {
        Self::parse(FLOORS, class)
    }

    pub(super) fn parse(text: &str, class: &str) -> Result<Self> {
        let mut file: FloorsFile = file::parse_yaml(text, "embedded floors")?;
        file::check_schema(file.schema, SCHEMA)?;
        let note = format!(
            "nobody has measured floors for class {class}, so no large workload is held to over \
             {:.0}% of the roof",
            CAUTIOUS_SHARE * 100.0
        );
        let unmeasured =
            Self { note: Some(note), like: None, floors: Vec::new(), fallbacks: Vec::new() };
        let mut own = file.classes.remove(class).unwrap_or(unmeasured);
        while let Some(name) = own.like.take() {
            let other = file.classes.remove(&name).ok_or_else(|| {
                Error::input(format!("the floors of {class} are like those of no class: {name}"))
            })?;
            own.floors.splice(..0, other.floors);
            own.like = other.like;
        }
        Ok(Self { fallbacks: file.fallbacks, ..own })
    }

    pub(super) fn share(&self, kernel: &Kernel) -> f64 {
        (closest(&self.floors, kernel))
            .or_else(|| closest(&self.fallbacks, kernel))
            .map_or(CAUTIOUS_SHARE, |rule| rule.share)
    }
}

fn closest<'a>(rules: &'a [Rule], kernel: &Kernel) -> Option<&'a Rule> {
    (rules.iter())
        .filter(|rule| rule.op == kernel.family.op)
        .filter(|rule| rule.format.is_none_or(|format| format == kernel.family.format))
        .filter(|rule| rule.variant.as_ref().is_none_or(|variant| *variant == kernel.variant))
        .max_by_key(|rule| (rule.variant.is_some(), rule.format.is_some()))
}
