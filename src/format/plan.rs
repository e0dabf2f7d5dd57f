//! A plan: the scheme that each layer of a network is stored in, and its file.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Format, Scheme};
use crate::error::{Error, Result};
use crate::file::{self, ExactKeys, FileKind};

const SCHEMA: u32 = 1;

/// A scheme for each layer, by the name of its tensor. It parses from, and prints as, its YAML
/// file, which holds no measured figure and so makes a stable snapshot.
///
/// ```
/// use rooftest::{Format, Plan};
///
/// let plan: Plan = "{schema: 1, layers: {fc.weight: Q8_0}}".parse()?;
/// assert_eq!(plan.scheme("fc.weight"), Some(Format::Q8_0.into()));
/// assert_eq!(plan.to_string(), "schema: 1\nlayers:\n  fc.weight: q8_0\n");
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Plan(PlanFile);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    schema: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    threshold: Option<f64>,
    layers: ExactKeys<BTreeMap<LayerName, Scheme>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
struct LayerName(String);

impl Plan {
    pub(crate) fn new(
        threshold: Option<f64>,
        layers: impl IntoIterator<Item = (String, Scheme)>,
    ) -> Self {
        let layers = layers.into_iter().map(|(name, scheme)| (LayerName(name), scheme)).collect();
        Self(PlanFile { schema: SCHEMA, threshold, layers: ExactKeys(layers) })
    }

    /// Reads a plan that [`Plan::save`] or a person wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        file::read_yaml::<PlanFile>(path)?.checked().map_err(|error| error.context(path.display()))
    }

    /// Writes the plan as YAML, whole or not at all. It refuses one that would not load again.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        let text = self.to_yaml()?;
        self.check_loads_from(&text).map_err(|error| {
            error.context(format!("{}: is not written, as it would not load", path.display()))
        })?;
        FileKind::Plan.write(path, &text)
    }

    /// Without quotes, `<<` is YAML's merge key, and other readers refuse the file.
    fn to_yaml(&self) -> Result<String> {
        Ok(file::to_yaml(&self.0)?.replace("\n  <<: ", "\n  '<<': "))
    }

    fn check_loads_from(&self, text: &str) -> Result<()> {
        if text.len() as u64 > file::MAX_FILE_BYTES {
            let limit_mib = file::MAX_FILE_BYTES >> 20;
            return Err(Error::input(format!("the plan is over the limit of {limit_mib} MiB")));
        }
        let loaded: Self = text.parse()?;
        match self.layers().find(|(name, _)| loaded.scheme(name).is_none()) {
            Some((name, _)) => Err(Error::input(format!("the name {name:?} would change"))),
            None => Ok(()),
        }
    }

    /// The output error that each layer was held under, if an analysis made the plan.
    pub fn threshold(&self) -> Option<f64> {
        self.0.threshold
    }

    /// The scheme of the tensor with this name.
    pub fn scheme(&self, layer: &str) -> Option<Scheme> {
        self.0.layers.0.get(&LayerName(layer.to_owned())).copied()
    }

    /// Every layer, with `h.2` before `h.10`.
    pub fn layers(&self) -> impl Iterator<Item = (&str, Scheme)> {
        self.0.layers.0.iter().map(|(name, scheme)| (name.0.as_str(), *scheme))
    }
}

impl PlanFile {
    fn checked(self) -> Result<Plan> {
        file::check_schema(self.schema, SCHEMA)?;
        if self.layers.0.is_empty() {
            return Err(Error::input("`layers` is empty"));
        }
        self.threshold.map_or(Ok(()), check_threshold)?;
        Ok(Plan(self))
    }
}

pub(crate) fn check_threshold(threshold: f64) -> Result<()> {
    if threshold > 0.0 && threshold <= 1.0 {
        return Ok(());
    }
    Err(Error::input(format!(
        "`threshold` is {threshold}, and must be a share above 0 and at most 1, such as 0.01"
    )))
}

impl FromStr for Plan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        file::parse_yaml::<PlanFile>(text, "plan")?.checked().map_err(|error| error.context("plan"))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_yaml().map_err(|_| fmt::Error)?)
    }
}

impl Scheme {
    /// The format whose kernels stand for it. None runs min-max, whose codes are as many bytes as
    /// those of the next format up.
    pub(crate) fn timed_as(self) -> Format {
        self.format().unwrap_or(match self.bits_per_element() {
            ..=2.0 => Format::Int2,
            ..=4.0 => Format::Int4,
            ..=8.0 => Format::Int8,
            ..=16.0 => Format::F16,
            _ => Format::F32,
        })
    }
}

/// A tensor's name without the modules that PyTorch's compiler, its distributed wrappers and PEFT add.
pub(crate) fn unwrapped(name: &str) -> String {
    const ANYWHERE: [&str; 5] = [
        "_orig_mod",
        "_forward_module",
        "base_layer",
        "_fsdp_wrapped_module",
        "_checkpoint_wrapped_module",
    ];
    let name = Vec::from_iter(name.split('.').filter(|part| !ANYWHERE.contains(part))).join(".");
    name.trim_start_matches("module.").trim_start_matches("base_model.model.").to_owned()
}

/// Orders runs of digits by their value.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(name: &str) -> impl Iterator<Item = (bool, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
            let is_number = run[0].is_ascii_digit();
            (!is_number, if is_number { run.len() } else { 0 }, run)
        })
    }
    runs(a).cmp(runs(b))
}

impl Ord for LayerName {
    fn cmp(&self, other: &Self) -> Ordering {
        natural_order(&self.0, &other.0)
    }
}

impl PartialOrd for LayerName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
