//! A profile: a device's roofs and its kernels' costs, calibrated or fitted, as a file.

mod calibration;
mod estimate;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::device::{DeviceState, Spec, StoredSpec};
use crate::error::{Error, Result};
use crate::file::{self, FileKind};
use crate::format::Format;
use crate::migration::{self, SCHEDULE_REVISION};
use crate::model::runtime::{Published, RuntimeCosts};
use crate::model::{Fitted, Runtime};

pub(crate) use self::calibration::{CalibratedKernel, Calibration};

const SCHEMA: u32 = 1;

/// A device's measured roofs and calibrated kernel costs. It predicts without the device.
///
/// One from a [`Fit`](crate::Fit) holds a datasheet and the costs of other people's kernels.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Profile {
    schema: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule_revision: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calibrations: Vec<Calibration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fitted: Option<Box<Fitted>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runtime: Option<Box<RuntimeCosts>>,
}

/// Apart from [`Profile`], so that the only way to read one is the one that validates it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProfileFile {
    schema: u32,
    schedule_revision: Option<u32>,
    #[serde(default)]
    calibrations: Vec<Calibration>,
    fitted: Option<Box<Fitted>>,
    runtime: Option<Box<RuntimeCosts>>,
}

impl Profile {
    pub(crate) fn new(calibrations: Vec<Calibration>) -> Self {
        Self::of(calibrations, None)
    }

    pub(crate) fn from_fit(fitted: Fitted) -> Self {
        Self::of(Vec::new(), Some(Box::new(fitted)))
    }

    fn of(calibrations: Vec<Calibration>, fitted: Option<Box<Fitted>>) -> Self {
        let schedule_revision = fitted.is_none().then_some(SCHEDULE_REVISION);
        Self { schema: SCHEMA, schedule_revision, calibrations, fitted, runtime: None }
    }

    /// `roofs` has the device's one calibration, unless the costs have a datasheet.
    pub(crate) fn of_runtime(roofs: Vec<Calibration>, costs: RuntimeCosts) -> Self {
        Self { runtime: Some(Box::new(costs)), ..Self::new(roofs) }
    }

    /// The runtime that it predicts, unless that is rooftest's own kernels or a library's.
    pub fn runtime(&self) -> Option<Runtime> {
        self.runtime.as_ref().map(|costs| costs.name)
    }

    /// The KV format and the use of flash attention with which that runtime was timed.
    pub fn runtime_flags(&self) -> Option<(Format, bool)> {
        self.runtime.as_ref().map(|costs| (costs.flags.kv_format, costs.flags.flash_attention))
    }

    /// The same profile in another power mode. Only one that was fitted to `llama-bench` has any.
    pub fn with_mode(&self, mode: &str) -> Result<Self> {
        self.on(&self.board()?.with_mode(mode)?)
    }

    fn board(&self) -> Result<&Spec> {
        self.runtime.as_ref().and_then(|costs| costs.spec()).ok_or_else(|| {
            Error::input("only a profile that `fit` made of llama-bench's output predicts other modes and boards")
        })
    }

    /// With this board in the place of its own. Another one must be of the same family.
    pub(crate) fn on(&self, spec: &Spec) -> Result<Self> {
        let (own, published) = (self.board()?, Published::llama_cpp());
        if own.name() != spec.name() && !(published.covers(own) && published.covers(spec)) {
            return Err(Error::input(format!(
                "a run on {} says nothing of {}",
                own.name(),
                spec.name()
            )));
        }
        let mut moved = self.clone();
        if let Some(costs) = &mut moved.runtime {
            // Only its own board's other modes have the narrower range.
            costs.steps.retain(|_| own.name() == spec.name());
            costs.datasheet = Some(StoredSpec::new(spec));
        }
        Ok(moved)
    }

    pub(crate) fn runtime_costs(&self) -> Option<&RuntimeCosts> {
        self.runtime.as_deref()
    }

    /// Refuses a profile of anything but this runtime.
    pub(crate) fn costs_of(&self, runtime: Option<Runtime>) -> Result<Option<&RuntimeCosts>> {
        let name = |one: Option<Runtime>| one.map_or("single kernels", Runtime::name);
        match self.runtime() {
            own if own == runtime => Ok(self.runtime_costs()),
            own => Err(Error::input(format!(
                "the profile is of {}, and not of {}",
                name(own),
                name(runtime)
            ))),
        }
    }

    /// Reads a profile that [`Profile::save`] wrote. In one from another version of rooftest, the
    /// kernels whose cost terms have changed since are fitted anew to the times that it holds.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        let (text, origin) = (file::read_text(path)?, path.display().to_string());
        let mut tree: serde_json::Value = file::parse_yaml(&text, &origin)?;
        let revision = tree["schedule_revision"].as_u64().unwrap_or(1);
        check_revision(revision).map_err(|error| error.context(&origin))?;
        let (before, is_older) = (tree.clone(), revision < SCHEDULE_REVISION.into());
        if is_older {
            migration::kernels(&mut tree);
        }
        let mut stored: ProfileFile = match tree == before {
            true => file::parse_yaml(&text, &origin)?,
            false => file::parse_migrated(&tree, &text, &origin)?,
        };
        if is_older {
            stored.calibrations.iter_mut().for_each(Calibration::refit_changed_terms);
        }
        stored.checked().map_err(|error| error.context(&origin))
    }

    /// Writes the profile as YAML, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        FileKind::Profile.write(path, &file::to_yaml(self)?)
    }

    /// The product's name.
    pub fn device_name(&self) -> &str {
        let calibrated = self.calibrations.first().map(|one| one.device.name.as_str());
        calibrated.or(self.datasheet().map(Spec::description)).unwrap_or_default()
    }

    /// The datasheet behind the bounds of a profile that was fitted to timings. A calibrated one
    /// has measured roofs instead.
    pub fn datasheet(&self) -> Option<&Spec> {
        self.fitted().map(|fitted| &fitted.datasheet.0).or(self.board().ok())
    }

    /// The live device that it was made on, such as `cpu` or `cuda:0`. Empty if it was fitted.
    pub fn device_id(&self) -> &str {
        self.calibrations.first().map_or("", |one| &one.device.id)
    }

    /// The thread counts that a CPU was calibrated on. A GPU has none.
    pub fn thread_counts(&self) -> impl Iterator<Item = usize> {
        self.calibrations.iter().filter_map(|one| one.device.threads)
    }

    pub(crate) fn calibrations(&self) -> &[Calibration] {
        &self.calibrations
    }

    pub(crate) fn fitted(&self) -> Option<&Fitted> {
        self.fitted.as_deref()
    }

    /// The calibration on this many threads, or by default the one on the most.
    pub(crate) fn calibration(&self, threads: Option<usize>) -> Result<&Calibration> {
        if self.datasheet().is_some() && threads.is_some() {
            return Err(Error::input("the profile was fitted to timings, and has no thread count"));
        }
        let all = || self.calibrations.iter();
        let wanted = all().filter(|one| threads.is_none() || one.device.threads == threads);
        wanted.max_by_key(|one| one.device.threads).ok_or_else(|| {
            let counts: Vec<String> =
                all().filter_map(|one| Some(one.device.threads?.to_string())).collect();
            let asked = threads.unwrap_or_default();
            Error::input(if counts.is_empty() {
                "the profile is of a GPU, which has no thread count".to_owned()
            } else {
                let (made, most) = (counts.join(" and "), &counts[counts.len() - 1]);
                format!(
                    "the profile was made with threads {made}, not {asked}; try `--threads {most}`"
                )
            })
        })
    }

    pub(crate) fn check_is_calibrated(&self) -> Result<()> {
        if self.datasheet().is_some() {
            return Err(Error::input(
                "the profile was fitted to timings of other kernels, so it cannot judge rooftest's \
                 own; use one from `rooftest calibrate`",
            ));
        }
        Ok(())
    }

    /// The calibration that was made in this state. Any other is refused, with the difference.
    pub(crate) fn calibration_in(&self, state: &DeviceState) -> Result<&Calibration> {
        self.check_is_calibrated()?;
        let same_threads = self.calibration(state.threads);
        let made = &same_threads.clone().or_else(|_| self.calibration(None))?.device;
        let mut differences = Vec::new();
        let mut compare = |what: &str, then: Option<&String>, now: Option<&String>| {
            let [then, now] = [then, now].map(|value| value.map_or("unset", String::as_str));
            if then != now {
                differences.push(format!("{what} was `{then}` and is `{now}`"));
            }
        };
        compare("the device", Some(&made.name), Some(&state.name));
        if made.name == state.name {
            if made.model.is_some() {
                compare("its model", made.model.as_ref(), state.model.as_ref());
            }
            compare("its class", Some(&made.class), Some(&state.class));
            for key in made.settings.keys().chain(state.settings.keys()).collect::<BTreeSet<_>>() {
                compare(key, made.settings.get(key), state.settings.get(key));
            }
        }
        if differences.is_empty() {
            return same_threads;
        }
        Err(Error::input(format!(
            "the profile was made in another state: {}; run `rooftest calibrate` again",
            differences.join(", ")
        )))
    }
}

impl ProfileFile {
    fn checked(self) -> Result<Profile> {
        file::check_schema(self.schema, SCHEMA)?;
        check_revision(self.schedule_revision.unwrap_or(1).into())?;
        let board = self.runtime.as_ref().and_then(|costs| costs.spec());
        self.runtime
            .iter()
            .try_for_each(|costs| costs.validate().map_err(|error| error.context("runtime")))?;
        match (&self.fitted, self.calibrations.is_empty()) {
            (None, true) if board.is_some() => {}
            (fitted, _) if board.is_some() || fitted.is_some() && self.runtime.is_some() => {
                return Err(Error::input(
                    "`runtime` needs either a `datasheet` of its own or `calibrations`",
                ));
            }
            (None, true) => return Err(Error::input("`calibrations` is empty or missing")),
            (None, false) => {}
            (Some(fitted), true) => fitted.validate().map_err(|error| error.context("fitted"))?,
            (Some(_), false) => return Err(Error::input("has both `calibrations` and `fitted`")),
        }
        for (index, calibration) in self.calibrations.iter().enumerate() {
            let place = format!("calibrations[{index}]");
            calibration.validate().map_err(|error| error.context(place))?;
        }
        Ok(Profile { runtime: self.runtime, ..Profile::of(self.calibrations, self.fitted) })
    }
}

fn check_revision(revision: u64) -> Result<()> {
    match revision > SCHEDULE_REVISION.into() {
        true => Err(Error::input(format!(
            "`schedule_revision` is {revision}, and this rooftest reads up to {SCHEDULE_REVISION}; use a newer rooftest"
        ))),
        false => Ok(()),
    }
}
