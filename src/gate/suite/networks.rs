//! The networks that a suite names: each is a step to time, with its budgets and its shapes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer};

use super::{Entry, refuse_empty};
use crate::device::DeviceSize;
use crate::error::{Error, Result};
use crate::file::ExactKeys;
use crate::format::{Format, Plan};
use crate::gate::kl_budget::KlBudget;
use crate::gate::subject::{Budget, Subject};
use crate::model::Runtime;
use crate::network::{FormatOrMix, Logits, Mix, Network, Phase, Setting, Step};
use crate::quantize::Quantized;
use crate::units::{Bytes, Seconds};

const MIB_BYTES: f64 = (1 << 20) as f64;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NamedNetwork {
    network: PathBuf,
    phase: Option<Phase>,
    batch: Option<u64>,
    context: Option<u64>,
    dims: Option<ExactKeys<BTreeMap<String, u64>>>,
    formats: Option<Vec<FormatOrMix>>,
    mix: Option<Mix>,
    kv_format: Option<Format>,
    logits: Option<Logits>,
    plan: Option<PathBuf>,
    runtime: Option<Runtime>,
    flash_attention: Option<bool>,
    gpu_layers: Option<u64>,
    devices: Option<Vec<DeviceSize>>,
    shapes: Option<bool>,
    measure: Option<bool>,
    #[serde(default, deserialize_with = "given")]
    memory_budget_mib: Option<f64>,
    #[serde(default, deserialize_with = "given")]
    time_budget_ms: Option<f64>,
    #[serde(default, deserialize_with = "given")]
    kl_budget: Option<f64>,
    /// The original of a `network` that is a quantised file.
    reference: Option<PathBuf>,
    #[serde(default, deserialize_with = "given")]
    text: Option<PathBuf>,
    tokenizer: Option<PathBuf>,
    imatrix: Option<PathBuf>,
    tokens: Option<usize>,
    round_activations: Option<bool>,
}

/// A key without a value, as an unset variable leaves it in a template, must not lift or ease the budget.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

impl NamedNetwork {
    pub(super) fn step_count(&self) -> usize {
        self.formats.as_ref().map_or(1, Vec::len)
    }

    /// Each format's shapes, and then its step. Paths start at `folder`.
    pub(super) fn entries(&self, folder: &Path) -> Result<Vec<Entry>> {
        refuse_empty("formats", self.formats.as_deref())?;
        refuse_empty("devices", self.devices.as_deref())?;
        let (network, budget) = (Network::load_from(folder, &self.network)?, self.budget()?);
        let mut dims = self.dims.iter().flat_map(|dims| &dims.0);
        let network = dims.try_fold(network, |network, (axis, size)| network.dim(axis, *size))?;
        let setting = self.setting(folder)?;
        let settings = match &self.formats {
            Some(formats) => {
                formats.iter().map(|format| setting.clone().format_or_mix(*format)).collect()
            }
            None => vec![setting],
        };
        let entry = |subject, in_step| Entry { subject, in_step, sizes: self.devices.clone() };
        let mut entries = Vec::new();
        for setting in settings {
            let step = network.step(&setting)?;
            let has_shapes = self.shapes.unwrap_or(!budget.is_untimed && self.runtime.is_none());
            let shapes = step.workloads().filter(|_| has_shapes);
            entries.extend(shapes.map(|shape| entry(Subject::Workload(shape.clone()), true)));
            let budget = Budget { kl: self.kl_budget(folder, &step)?, ..budget.clone() };
            entries.push(entry(Subject::Step(Arc::new(step), budget), false));
        }
        #[cfg(feature = "accuracy")]
        self.check_importance(&entries)?;
        Ok(entries)
    }

    /// All the formats share one importance matrix, so it is enough that one of them uses it.
    #[cfg(feature = "accuracy")]
    fn check_importance(&self, entries: &[Entry]) -> Result<()> {
        if self.imatrix.is_none() {
            return Ok(());
        }
        if self.reference.is_some() {
            return Err(Error::input(
                "`imatrix` is for `formats`, `mix` or `plan`; a file is quantised already",
            ));
        }
        let mut schemes = Vec::new();
        for entry in entries {
            let Subject::Step(step, budget) = &entry.subject else { continue };
            match budget.kl.as_ref().map(|kl| &kl.quantized) {
                Some(Quantized::Plan(plan)) => schemes.extend(plan.layers().map(|(_, own)| own)),
                _ => schemes.extend(step.weight_formats().map(crate::format::Scheme::from)),
            }
        }
        let checked = crate::quantize::Importance::check_use(schemes);
        checked.map(drop).map_err(|error| error.context("`imatrix`"))
    }

    fn setting(&self, folder: &Path) -> Result<Setting> {
        let plan = self.plan.as_ref().map(|path| Plan::load(folder.join(path))).transpose()?;
        let setting = plan.iter().fold(Setting::new(), Setting::plan);
        let setting = self.phase.into_iter().fold(setting, Setting::phase);
        let setting = self.batch.into_iter().fold(setting, Setting::batch);
        let setting = self.context.into_iter().fold(setting, Setting::context);
        let setting = self.mix.into_iter().fold(setting, Setting::mix);
        let setting = self.runtime.into_iter().fold(setting, Setting::runtime);
        let setting = self.flash_attention.into_iter().fold(setting, Setting::flash_attention);
        let setting = self.gpu_layers.into_iter().fold(setting, Setting::gpu_layers);
        let setting = self.kv_format.into_iter().fold(setting, Setting::kv_format);
        Ok(self.logits.into_iter().fold(setting, Setting::logits))
    }

    fn kl_budget(&self, folder: &Path, step: &Step) -> Result<Option<Arc<KlBudget>>> {
        let Some(most_nats) = self.kl_budget else { return Ok(None) };
        let network = folder.join(&self.network);
        if !network.exists() {
            return Err(Error::input("`kl_budget` needs weights, and a preset has none"));
        }
        if self.kv_format.is_some_and(|format| format != format.default_act()) {
            return Err(Error::input(
                "`kl_budget` measures the weights' error, and not that of a quantised `kv_format`",
            ));
        }
        let format = step.mix().map(FormatOrMix::Mix).or(step.format().map(FormatOrMix::Format));
        let format = format.filter(|_| self.formats.is_some() || self.mix.is_some());
        let (original, quantized) = match (&self.reference, &self.plan, format) {
            (Some(reference), None, None) => (folder.join(reference), Quantized::File(network)),
            (None, Some(plan), _) => (network, Quantized::Plan(Plan::load(folder.join(plan))?)),
            (None, None, Some(format)) => (network, Quantized::Format(format)),
            _ => {
                return Err(Error::input(
                    "`kl_budget` needs either `formats`, `mix` or `plan`, or else the original of a quantised file as `reference`",
                ));
            }
        };
        let [text, tokenizer, importance] = [&self.text, &self.tokenizer, &self.imatrix]
            .map(|path| Some(folder.join(path.as_ref()?)));
        Ok(Some(Arc::new(KlBudget {
            most_nats,
            original,
            quantized,
            text,
            tokenizer,
            importance,
            tokens: self.tokens,
            rounds_activations: self.round_activations,
            measured_nats: OnceLock::new(),
        })))
    }

    /// Without that of accuracy, which is each step's own.
    fn budget(&self) -> Result<Budget> {
        let positive = |key: &str, given: Option<f64>| match given {
            Some(value) if !(value.is_finite() && value > 0.0) => {
                Err(Error::input(format!("`{key}` must be above zero, not {value}")))
            }
            _ => Ok(given),
        };
        let memory_mib = positive("memory_budget_mib", self.memory_budget_mib)?;
        let time_ms = positive("time_budget_ms", self.time_budget_ms)?;
        let kl = positive("kl_budget", self.kl_budget)?;
        let files = [&self.reference, &self.text, &self.tokenizer, &self.imatrix];
        if kl.is_none()
            && (files.into_iter().any(Option::is_some)
                || self.tokens.is_some()
                || self.round_activations.is_some())
        {
            return Err(Error::input(
                "`reference`, `text`, `tokenizer`, `imatrix`, `tokens` and `round_activations` are for a `kl_budget`",
            ));
        }
        let is_untimed = self.measure == Some(false);
        if is_untimed && (memory_mib.or(kl).is_none() || time_ms.is_some()) {
            return Err(Error::input(
                "`measure: false` needs a `memory_budget_mib` or a `kl_budget`, and cannot hold a `time_budget_ms`",
            ));
        }
        Ok(Budget {
            is_untimed,
            kl: None,
            memory: memory_mib.map(|mib| Bytes::new((mib * MIB_BYTES) as u64)),
            time: time_ms.map(|ms| Seconds::new(ms / 1e3)),
        })
    }
}
