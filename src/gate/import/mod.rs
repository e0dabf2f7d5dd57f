//! Another tool's measurements as a run, held to a baseline of their times.

mod record;

use std::path::PathBuf;

pub(crate) use self::record::{ImportRecord, ImportedCase};
use super::{Baseline, CaseResult, Run};
use crate::device::{DeviceSize, DeviceState, Spec, StoredSpec};
use crate::error::Result;
use crate::network::{Network, Setting};
use crate::runtime::import::{self, Recording, Reference};
use crate::units::Bytes;

/// Makes a [`Run`] of the files that llama-bench, trtexec, ONNX Runtime's profiler or Nsight Compute
/// wrote. Only a baseline asserts anything of it, so without one it has no verdict.
///
/// ```no_run
/// use rooftest::{Baseline, Import, Outcome, Spec};
///
/// let run = Import::new(["profile.json", "layers.json", "times.json"])
///     .spec(Spec::named("jetson-orin-nano-8gb")?)
///     .baseline(Baseline::load("engine.yaml")?)
///     .run()?;
/// assert_eq!(run.outcome(), Outcome::Passed);
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Import {
    files: Vec<PathBuf>,
    reference: Reference,
    name: Option<String>,
    baseline: Option<Baseline>,
    needs_baseline: bool,
}

impl Import {
    /// The files of one tool and one device. Each is recognised by its content.
    pub fn new(files: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let (reference, name, baseline, needs_baseline) = Default::default();
        let files = files.into_iter().map(Into::into).collect();
        Self { files, reference, name, baseline, needs_baseline }
    }

    /// The device's datasheet, for bounds. By default it is the catalog's for the device that the files name.
    pub fn spec(mut self, spec: Spec) -> Self {
        self.reference.spec = Some(spec);
        self
    }

    /// Counts what the tool's own shapes do not. llama-bench's tests have their own sizes and
    /// formats, and do not use `setting`.
    pub fn model(mut self, network: Network, setting: Setting) -> Self {
        (self.reference.model, self.reference.setting) = (Some(network), setting);
        self
    }

    /// Gives it an entry of its own in a baseline, apart from the tool's others on this device.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Holds each time to this baseline. A device that it lacks is refused.
    pub fn baseline(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), needs_baseline: true, ..self }
    }

    /// The same if it has this tool's times. If they are all of other devices or names, there is no verdict.
    pub fn baseline_if_known(self, baseline: Baseline) -> Self {
        Self { baseline: Some(baseline), needs_baseline: false, ..self }
    }

    /// Reads the files, and judges them.
    pub fn run(&self) -> Result<Run> {
        let (tool, recording) = import::read(&self.files, &self.reference)?;
        let device = self.device(tool, &recording);
        let baseline = (self.baseline.as_ref())
            .filter(|baseline| self.needs_baseline || baseline.has_tool(tool));
        let reviewed = match baseline.map(|baseline| baseline.of(&device)) {
            Some(Err(error)) if self.needs_baseline => return Err(error),
            found => found,
        };
        let mut doubts = Vec::from_iter(match &reviewed {
            None => Some("nothing was asserted, since there is no baseline".to_owned()),
            Some(found) => found.as_ref().err().map(ToString::to_string),
        });
        let reviewed = reviewed.and_then(Result::ok);
        let [cases, totals] = record::results(&recording, reviewed);
        let mut notes = recording.notes;
        if let Some(reviewed) = reviewed {
            doubts.extend(reviewed.vanished_from(cases.iter().chain(&totals)));
            notes.extend(reviewed.changed_settings(&device));
            notes.extend((recording.device.is_none() && recording.spec.is_none()).then(|| {
                "the files name no device, so they are taken to be from the baseline's".to_owned()
            }));
        }
        notes.extend(beaten_bounds(&cases));
        let record = ImportRecord {
            tool: tool.to_owned(),
            files: self.files.iter().map(|path| path.display().to_string()).collect(),
            totals,
            spec: recording.spec.as_ref().map(StoredSpec::new),
        };
        Ok(Run::imported((device, record), cases, baseline.is_some(), [notes, doubts]))
    }

    /// A baseline tells devices apart by the name, the class, the module and the power mode.
    fn device(&self, tool: &str, recording: &Recording) -> DeviceState {
        let (spec, mut settings) = (recording.spec.as_ref(), recording.settings.clone());
        let mut warnings = Vec::new();
        if let Some((spec, name)) = spec.zip(recording.device.as_ref()) {
            // A Jetson's GPU goes by one name, such as `Orin`, on every module.
            if !Spec::named(name).is_ok_and(|named| named.name() == spec.name()) {
                settings.insert("module".to_owned(), spec.name().to_owned());
                let model = name.split_whitespace().last().unwrap_or_default().to_lowercase();
                let own = format!("{} {}", spec.name(), spec.description()).to_lowercase();
                warnings.extend((!own.contains(&model)).then(|| {
                    format!("the files name {name}, and the bounds are those of {}", spec.name())
                }));
            }
        }
        if let Some(gpu) = spec.filter(|spec| recording.is_on_cpu && spec.sms().is_some()) {
            warnings
                .push(format!("it ran on a CPU, and the bounds are those of {}'s GPU", gpu.name()));
        }
        settings.extend(spec.and_then(Spec::mode).map(|mode| ("power_mode".into(), mode.into())));
        let unnamed = if recording.is_on_cpu { "an unnamed CPU" } else { "an unnamed GPU" };
        let name = recording.device.as_deref().or(spec.map(Spec::name)).unwrap_or(unnamed);
        DeviceState {
            id: tool.to_owned(),
            name: name.to_owned(),
            model: None,
            class: self.name.iter().fold(tool.to_owned(), |tool, name| format!("{tool} {name}")),
            size: if recording.is_on_cpu { DeviceSize::Cpu } else { DeviceSize::SmallGpu },
            threads: None,
            memory_bytes: spec.and_then(Spec::memory).unwrap_or(Bytes::new(0)),
            free_memory_bytes: None,
            settings,
            readings: Default::default(),
            warnings,
            datasheet: None,
            emulated: false,
        }
    }
}

/// Unlike the gate's own cases, these run on warm caches, so that is no failure.
fn beaten_bounds(cases: &[CaseResult]) -> Option<String> {
    let count = cases.iter().filter(|case| case.roof_fraction > Some(1.0)).count();
    (count > 0).then(|| {
        format!(
            "{count} of the cases beat their bounds: their data stayed in a cache, their kernels \
             skip arithmetic, or the device, its mode or the model is another"
        )
    })
}
