//! A profile of llama.cpp from one run of `llama-bench` on the user's board.
//!
//! The published costs say how a time follows the mode, the context and the label. The run scales them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use super::llama_bench::{self, Test};
use crate::device::{Spec, StoredSpec};
use crate::error::{Error, Result};
use crate::file::read_text;
use crate::format::Format;
use crate::model::runtime::{
    FittedStep, Flags, PhaseCosts, Published, Runtime, RuntimeCosts, gpu_terms,
};
use crate::model::{Point, Regression, TOLERANCE};
use crate::network::{Mix, Network, Phase, Setting, Step};
use crate::profile::Profile;
use crate::timing::median;
use crate::units::Seconds;

const SCHEMA: u32 = 1;
/// A file may hold a copy of a tied head, and a quantiser may keep a few more bits.
const SIZE_RATIOS: std::ops::RangeInclusive<f64> = 0.95..=1.35;
/// With tests at so many contexts, the costs are fitted one by one, and not only scaled.
const FEWEST_CONTEXTS: usize = 3;
const SCATTER: f64 = 0.05;
/// Nineteen of twenty published times are nearer than this to their predictions.
const PLAUSIBLE_FACTOR: f64 = 1.4;

/// A [`Profile`] of llama.cpp, fitted to the output of `llama-bench`.
///
/// It prints as the table of `rooftest fit`, and serialises as that command's JSON.
#[derive(Debug, Clone, Serialize)]
pub struct BenchFit {
    schema: u32,
    runtime: Runtime,
    pub(crate) device: super::FitDevice,
    pub(crate) build: Option<String>,
    pub(crate) tests: Vec<FittedTest>,
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    profile: Profile,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct FittedTest {
    pub name: String,
    /// Of one step: a prompt, or one generated token.
    pub measured_s: Seconds,
    pub published_s: Seconds,
    pub fitted_s: Seconds,
}

struct Row {
    name: String,
    step: Step,
    point: Point,
    time: Seconds,
}

impl BenchFit {
    /// Whether this file looks like the output of `llama-bench`.
    pub fn can_read(path: impl AsRef<Path>) -> bool {
        path.as_ref().is_file()
            && read_text(path.as_ref()).is_ok_and(|text| llama_bench::is_output(&text))
    }

    /// Fits the tests in this file, which ran `network` on the GPU of `spec`, in its power mode.
    pub fn new(path: impl AsRef<Path>, network: &Network, spec: &Spec) -> Result<Self> {
        let (path, text) = (path.as_ref(), read_text(path.as_ref())?);
        llama_bench::parse(&text)
            .and_then(|tests| Self::of(&tests, network, spec))
            .map_err(|error| error.context(path.display()))
    }

    /// For `model --profile`, in any power mode of the board.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    fn of(tests: &[Test], network: &Network, spec: &Spec) -> Result<Self> {
        let (mut rows, mut warnings) = (Vec::new(), Vec::new());
        for test in tests {
            match (test.n_prompt, test.n_gen, test.n_depth) {
                (0, 1.., _) | (1.., 0, 0) => {
                    rows.push(row(test, network, spec).map_err(|error| error.context(format!("line {}", test.line)))?);
                }
                _ => warnings.push(format!("{} is left out, since it is neither a prompt from an empty cache nor decode alone", test.label())),
            }
        }
        let flags = rows
            .first()
            .ok_or_else(|| Error::input("has no test that can be fitted"))?
            .step
            .flags();
        let is_other =
            |test: &Test| (test.n_ubatch, test.n_batch) != (tests[0].n_ubatch, tests[0].n_batch);
        if rows.iter().any(|row| row.step.flags() != flags) || tests.iter().any(is_other) {
            return Err(Error::input(
                "its tests differ in flash attention, cache type or batch size; fit one setting at a time",
            ));
        }
        check_repeats_agree(&rows)?;
        // The rest hold of every prediction, so the profile keeps them.
        let left_out = warnings.len();
        warnings.extend(match Published::llama_cpp().covers(spec) {
            true => doubt_of_mode(&rows, spec)?,
            false => {
                Some("the costs that the run scales, and their ranges, are those of an Orin".into())
            }
        });
        let [prefill, decode] =
            [Phase::Prefill, Phase::Decode].map(|phase| fit_phase(&rows, phase));
        let fitted = |row: &Row| {
            let is_prefill = row.step.phase() == Phase::Prefill;
            let costs = if is_prefill { &prefill } else { &decode };
            let published_s = Published::llama_cpp().costs(is_prefill).time(&row.point.terms);
            let fitted_s = costs.as_ref()?.time(&row.point.terms);
            Some(FittedTest { name: row.name.clone(), measured_s: row.time, published_s, fitted_s })
        };
        let fitted = Vec::from_iter(rows.iter().filter_map(fitted));
        for test in &fitted {
            let error = test.measured_s / test.fitted_s - 1.0;
            warnings.extend(
                (error.abs() > TOLERANCE)
                    .then(|| format!("{} is {:+.0}% from the fit", test.name, error * 100.0)),
            );
        }
        let steps = rows.iter().map(|row| FittedStep::of(&row.step.demand())).collect();
        let (name, build, datasheet) =
            (Runtime::LlamaCpp, tests[0].build.clone(), Some(StoredSpec::new(spec)));
        let costs = RuntimeCosts {
            name,
            build: build.clone(),
            flags,
            threads: None,
            datasheet,
            steps,
            prefill,
            decode,
            warnings: warnings[left_out..].to_vec(),
        };
        let device =
            super::FitDevice { name: spec.name().into(), mode: spec.mode().map(str::to_owned) };
        let profile = Profile::of_runtime(Vec::new(), costs);
        Ok(Self { schema: SCHEMA, runtime: name, device, build, tests: fitted, warnings, profile })
    }
}

/// Tables of two modes or two builds in one file would be fitted to a time that neither has.
fn check_repeats_agree(rows: &[Row]) -> Result<()> {
    let mut first = BTreeMap::new();
    for Row { name, time, .. } in rows {
        let other = *first.entry(name).or_insert(*time);
        if f64::max(*time / other, other / *time) > PLAUSIBLE_FACTOR {
            return Err(Error::input(format!(
                "{name} took both {other} and {time}; fit one mode and one setting at a time"
            )));
        }
    }
    Ok(())
}

/// The output does not say its power mode, and the wrong one spoils every other mode's prediction.
/// A build may be slow, so only a run that is too fast is refused.
fn doubt_of_mode(rows: &[Row], spec: &Spec) -> Result<Option<String>> {
    let log_scale = |spec: &Spec| {
        let log_ratio = |row: &Row| {
            let demand = row.step.demand();
            let terms = gpu_terms(Runtime::LlamaCpp, &demand, spec);
            (row.time / Published::llama_cpp().costs(demand.is_prefill).time(&terms)).ln()
        };
        median(rows.iter().map(log_ratio)).unwrap_or(0.0)
    };
    let own = log_scale(spec);
    if own.abs() <= PLAUSIBLE_FACTOR.ln() {
        return Ok(None);
    }
    let others =
        spec.modes().filter_map(|mode| Some((mode, log_scale(&spec.with_mode(mode).ok()?).abs())));
    let likely = others
        .filter(|(_, distance)| *distance <= PLAUSIBLE_FACTOR.ln())
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let doubt = format!(
        "the run took {:.2} times as long as published ones in {}",
        own.exp(),
        spec.mode().unwrap_or(spec.name())
    );
    match likely {
        Some((mode, _)) if own < 0.0 => Err(Error::input(format!(
            "{doubt}, and is like those in {mode}; give the `--mode` that it ran in"
        ))),
        Some((mode, _)) => {
            Ok(Some(format!("{doubt}, and is like those in {mode}; check `--mode`")))
        }
        None => Ok(Some(format!("{doubt}, so other modes may not follow from it"))),
    }
}

fn row(test: &Test, network: &Network, spec: &Spec) -> Result<Row> {
    let flags = flags_of(test)?;
    let (phase, context, tokens) = match test.n_gen {
        0 => (Phase::Prefill, test.n_prompt, 1),
        tokens => (Phase::Decode, test.n_depth + tokens.div_ceil(2), tokens),
    };
    let setting = Setting::new().runtime(Runtime::LlamaCpp).phase(phase).context(context);
    let mut setting = setting.kv_format(flags.kv_format).flash_attention(flags.flash_attention);
    if let Some(layers) = test.n_gpu_layers.and_then(|layers| u64::try_from(layers).ok()) {
        setting = setting.gpu_layers(layers);
    }
    let is_its_size = |step: &Step| {
        test.model_size.is_none_or(|size| {
            SIZE_RATIOS.contains(&(size.get() as f64 / step.weight_bytes().get() as f64))
        })
    };
    let own = network.step(&setting);
    let own_file = own.as_ref().ok().filter(|step| step.gguf().is_some() && is_its_size(step));
    let step = match (mix_in(&test.model_type), own_file) {
        (Some(mix), Some(step)) if step.weight_formats().any(|format| format == mix.format()) => {
            step.clone()
        }
        (Some(mix), _) => network.step(&setting.mix(mix))?,
        (None, _) => own?,
    };
    if !is_its_size(&step) {
        return Err(Error::input(format!(
            "its model, {}, has {}, and {} has {}; give `--model` the file that was run",
            test.model_type,
            test.model_size.unwrap_or_default(),
            network.name(),
            step.weight_bytes()
        )));
    }
    let is_cache_on_host = test.settings.get("no_kv_offload").is_some_and(|value| value == "1");
    if test.backend.is_some() && !test.is_on_gpu() || step.is_split() || is_cache_on_host {
        return Err(Error::input(
            "it did not run wholly on a GPU; for a CPU, use `rooftest calibrate --runtime llama.cpp`",
        ));
    }
    let (time, bound) =
        (Seconds::new(test.mean.get() / tokens as f64), spec.estimate_step(&step).bound());
    if time < bound {
        let mode = spec.mode().map(|mode| format!(" in {mode}")).unwrap_or_default();
        return Err(Error::input(format!(
            "{} took {time} a step, and {}{mode} needs at least {bound}; check `--device` and `--mode`",
            test.label(),
            spec.name()
        )));
    }
    let point =
        Point { terms: gpu_terms(Runtime::LlamaCpp, &step.demand(), spec), position: Vec::new() };
    Ok(Row { name: format!("{} {}", test.model_type, test.label()), step, point, time })
}

/// What a table leaves out is taken to be at rooftest's own default.
fn flags_of(test: &Test) -> Result<Flags> {
    let [keys, values] = [&test.type_k, &test.type_v].map(|name| name.as_deref().unwrap_or("f16"));
    if keys != values {
        return Err(Error::input(format!(
            "its keys are in {keys} and its values in {values}, and a cache has one format here"
        )));
    }
    Ok(Flags {
        flash_attention: test.flash_attn.unwrap_or(true),
        kv_format: keys.parse::<Format>()?,
    })
}

/// The label in a name such as `llama 8B Q4_K - Medium` or `llama 7B mostly Q4_0`.
pub(super) fn mix_in(model_type: &str) -> Option<Mix> {
    let name = [(" - Small", "_S"), (" - Medium", "_M"), (" - Large", "_L")]
        .into_iter()
        .fold(model_type.replace("Q2_K - Medium", "Q2_K"), |name, (long, short)| {
            name.replace(long, short)
        });
    name.split_whitespace().find_map(|word| word.parse().ok())
}

fn fit_phase(rows: &[Row], phase: Phase) -> Option<PhaseCosts> {
    let rows = Vec::from_iter(rows.iter().filter(|row| row.step.phase() == phase));
    let (published, terms) =
        (Published::llama_cpp().costs(phase == Phase::Prefill), &rows.first()?.point.terms);
    let scale = median(rows.iter().map(|row| row.time / published.time(&row.point.terms)))?;
    let mut parameters = published.parameters(terms);
    parameters.seconds_per.iter_mut().for_each(|cost| *cost *= scale);
    if BTreeSet::from_iter(rows.iter().map(|row| row.step.context())).len() >= FEWEST_CONTEXTS {
        let timed = Vec::from_iter(rows.iter().map(|row| (&row.point, row.time)));
        parameters = Regression::new(&timed, &parameters, SCATTER).model.parameters;
    }
    Some(PhaseCosts::new(&parameters, terms, published.range))
}
