//! The part of a profile that `fit` makes from timings of kernels that rooftest cannot see.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::terms::LibraryTerms;
use crate::device::StoredSpec;
use crate::error::{Error, Result};
use crate::model::term::{check_costs, usual_overlap};
use crate::op::{Family, Workload};
use crate::units::{Flops, Seconds};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fitted {
    /// Kept whole, so that the profile needs neither the catalog nor the spec file.
    pub datasheet: StoredSpec,
    pub families: Vec<FittedFamily>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FittedFamily {
    pub family: Family,
    /// The least and the most of each key in the timings.
    pub range: BTreeMap<String, [f64; 2]>,
    pub most_flops: Flops,
    /// The seconds that one of each cost term takes, by the term's name.
    pub seconds_per: BTreeMap<String, f64>,
    #[serde(default = "usual_overlap")]
    pub overlap: f64,
    pub shapes: Vec<FittedShape>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FittedShape {
    pub workload: Workload,
    pub measured_s: Seconds,
    /// What it adds to the logarithm of its own prediction; less for shapes further away.
    pub weight: f64,
}

impl Fitted {
    pub(crate) fn find(&self, family: Family) -> Option<&FittedFamily> {
        self.families.iter().find(|one| one.family == family)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.families.is_empty() {
            return Err(Error::input("`families` is empty"));
        }
        let (library, mut seen) = (LibraryTerms::of(&self.datasheet.0), BTreeSet::new());
        for (index, one) in self.families.iter().enumerate() {
            let checked = match seen.insert(one.family) {
                true => one.validate(&library),
                false => Err(Error::input(format!("{} is given twice", one.family))),
            };
            checked.map_err(|error| error.context(format!("families[{index}]")))?;
        }
        Ok(())
    }
}

impl FittedFamily {
    /// With fewer shapes the usual costs weigh as much as the timings do.
    pub(crate) const FEW_SHAPES: usize = 20;

    fn validate(&self, library: &LibraryTerms) -> Result<()> {
        let is_own = |shape: &FittedShape| shape.workload.family() == self.family;
        let first = self.shapes.first().filter(|_| self.shapes.iter().all(is_own));
        let first =
            first.ok_or_else(|| Error::input(format!("`shapes` must be of {}", self.family)))?;
        if self.shapes.iter().any(|shape| !shape.weight.is_finite()) {
            return Err(Error::input("every `weight` must be a number"));
        }
        let terms = library.terms(&first.workload);
        check_costs(&self.seconds_per, self.overlap, &terms)?;
        let names = Vec::from_iter(first.workload.coordinates().iter().map(|key| key.name));
        if let Some(name) = self.range.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(Error::unknown("key", name, names).context("range"));
        }
        let is_range = |[least, most]: &[f64; 2]| least <= most;
        match names.iter().find(|name| !self.range.get(**name).is_some_and(is_range)) {
            Some(name) => Err(Error::input(format!("`range` needs `{name}: [least, most]`"))),
            None => Ok(()),
        }
    }
}
