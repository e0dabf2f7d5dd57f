//! llama-bench's tests as cases. Its output has no shapes, so a bound needs the model.

use std::collections::{BTreeMap, BTreeSet};

use super::placement::{NO_DEVICE, Placement};
use super::{Measurement, Recording, Reference, Scope, Source, Statistic, Time};
use crate::device::Spec;
use crate::error::Result;
use crate::network::{Network, OperatorKind, Phase, Setting, Step};
use crate::runtime::bench_fit::mix_in;
use crate::runtime::llama_bench::{self, Test};
use crate::units::{Bytes, Flops, Seconds};

/// Those of a run's record, where all its tests agree.
const SHOWN_SETTINGS: [&str; 7] =
    ["n_threads", "n_gpu_layers", "n_batch", "n_ubatch", "flash_attn", "type_k", "type_v"];
/// Sizes this near each other, as a share, are those of one model. Markdown's are rounded.
const SIZE_TOLERANCE: f64 = 0.02;

/// Its log alone counts too, since only that names the GPU of a Markdown table.
pub(super) fn wrote(text: &str) -> bool {
    llama_bench::is_output(text) || llama_bench::gpu_in_log(text).is_some()
}

pub(super) fn read(sources: &[Source], reference: &Reference) -> Result<Recording> {
    let mut tests = Vec::<(&Source, Test)>::new();
    for source in sources.iter().filter(|source| llama_bench::is_output(&source.text)) {
        let own = llama_bench::parse(&source.text).map_err(|error| error.context(&source.origin));
        tests.extend(own?.into_iter().map(|test| (source, test)));
    }
    let is_on_cpu = !tests.iter().any(|(_, test)| test.is_on_gpu());
    let logged = sources.iter().find_map(|source| llama_bench::gpu_in_log(&source.text));
    let device = device_of(&tests, is_on_cpu)?.or(logged.filter(|_| !is_on_cpu));
    let spec = reference.spec_for(device.as_deref());
    let (mut cases, mut mismatches) = (Vec::new(), Vec::new());
    let varied = varied_settings(tests.iter().map(|(_, test)| test));
    for (source, test) in &tests {
        let refuse = |error| source.error(format!("line {}: {error}", test.line));
        let placement = match &reference.model {
            None => Placement::uncounted("llama-bench gives no shapes; give `--model`"),
            Some(model) => match setting_of(test, model).map_err(refuse)? {
                Ok(setting) => place(test, model, &setting, spec.as_ref()).map_err(refuse)?,
                Err(cause) => {
                    mismatches.push(source.error(format!("line {}: {cause}", test.line)));
                    Placement::uncounted(cause)
                }
            },
        };
        cases.push(case(test, &varied[&(&*test.model_type, test.label())], placement));
    }
    if mismatches.len() == tests.len() && !tests.is_empty() {
        return Err(mismatches.swap_remove(0));
    }
    let settings = common_settings(&Vec::from_iter(tests.iter().map(|(_, test)| test)));
    let notes = Vec::from_iter((reference.setting != Setting::new()).then(|| {
        "each test has its own label and sizes, so `--format`, `--batch` and `--context` are not used".to_owned()
    }));
    Ok(Recording { device, is_on_cpu, spec, settings, notes, cases, ..Recording::default() })
}

fn device_of(tests: &[(&Source, Test)], is_on_cpu: bool) -> Result<Option<String>> {
    let mut named = tests.iter().filter_map(|(source, test)| {
        Some((source, test.line, if is_on_cpu { &test.cpu_info } else { &test.gpu_info }.as_ref()?))
    });
    let Some((_, _, first)) = named.next() else { return Ok(None) };
    match named.find(|(.., name)| *name != first) {
        Some((source, line, other)) => Err(source.error(format!(
            "line {line}: is from {other}, and an earlier test from {first}; import each device's \
             by themselves"
        ))),
        None => Ok(Some(first.clone())),
    }
}

/// With its file, which tells apart two models of one type.
fn settings_of(test: &Test) -> BTreeMap<&str, &str> {
    let file = test.model_filename.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
    let settings = test.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    settings.chain(file.map(|name| ("file", name))).collect()
}

/// For each model and test, the settings that its rows differ in.
fn varied_settings<'a>(
    tests: impl Iterator<Item = &'a Test>,
) -> BTreeMap<(&'a str, String), BTreeSet<&'a str>> {
    let mut groups = BTreeMap::<_, (BTreeMap<&str, &str>, BTreeSet<&str>)>::new();
    for test in tests {
        let (own, key) = (settings_of(test), (test.model_type.as_str(), test.label()));
        let (first, varied) = groups.entry(key).or_insert_with(|| (own.clone(), BTreeSet::new()));
        varied
            .extend(own.keys().chain(first.keys()).filter(|key| own.get(*key) != first.get(*key)));
    }
    groups.into_iter().map(|(key, (_, varied))| (key, varied)).collect()
}

fn common_settings(tests: &[&Test]) -> BTreeMap<String, String> {
    let shown = |test: &Test| {
        let settings = SHOWN_SETTINGS.map(|key| (key, test.settings.get(key).cloned()));
        let all = [("build", test.build.clone()), ("backend", test.backend.clone())];
        let all = all.into_iter().chain(settings);
        BTreeMap::from_iter(all.filter_map(|(key, value)| Some((key.to_owned(), value?))))
    };
    let common = tests.iter().map(|test| shown(test)).reduce(|mut common, own| {
        common.retain(|key, value| own.get(key) == Some(value));
        common
    });
    common.unwrap_or_default()
}

fn case(test: &Test, varied: &BTreeSet<&str>, placement: Placement) -> Measurement {
    let own = settings_of(test).into_iter().filter(|(key, _)| varied.contains(key));
    let label =
        test.label() + &String::from_iter(own.map(|(key, value)| format!(" {key}={value}")));
    let kind = match (test.n_prompt, test.n_gen) {
        (_, 0) => "prefill",
        (0, _) => "decode",
        _ => "prefill and decode",
    };
    let time = Time {
        value: test.mean,
        statistic: if test.samples.len() == 1 { Statistic::Single } else { Statistic::Mean },
        samples_s: test.samples.iter().map(|sample| sample.get()).collect(),
        deviation: Some(test.deviation).filter(|deviation| deviation.get() > 0.0),
    };
    let name = format!("{} {label}", test.model_type);
    Measurement {
        test: Some((label, test.n_prompt + test.n_gen)),
        ..Measurement::new((&name, kind), Scope::Unprofiled, Some(time), placement)
    }
}

/// The model as the test ran it, or why it is another. A GGUF file of the test's size is taken as it
/// is, and any other model under the test's label.
fn setting_of(test: &Test, model: &Network) -> Result<Result<Setting, String>> {
    let is_near = |own: u64, other: u64| (own as f64 / other as f64 - 1.0).abs() <= SIZE_TOLERANCE;
    let cache = test.type_k.as_deref().unwrap_or("f16").parse()?;
    let plain = Setting::new().kv_format(cache);
    let is_own_file = model.step(&plain).is_ok_and(|step| {
        let size = test.model_size.map(Bytes::get);
        step.is_gguf() && size.is_none_or(|size| is_near(size, step.weight_bytes().get()))
    });
    let setting = match mix_in(&test.model_type) {
        _ if is_own_file => plain,
        Some(mix) => plain.mix(mix),
        None => {
            return Ok(Err(format!(
                "`{}` has no known label; give its GGUF file",
                test.model_type
            )));
        }
    };
    let step = model.step(&setting)?;
    // A file may hold a second copy of a tied embedding, which has as many weights as the head.
    let head = step.flops_of(OperatorKind::Head).get() / 2;
    let is_own = |params| [0, head].iter().any(|more| is_near(params, step.params() + more));
    Ok(match test.model_n_params.filter(|params| !is_own(*params)) {
        None => Ok(setting),
        Some(params) => Err(format!(
            "`{}` has {params} parameters, and {} has {}",
            test.model_type,
            model.name(),
            step.params()
        )),
    })
}

fn place(test: &Test, model: &Network, own: &Setting, spec: Option<&Spec>) -> Result<Placement> {
    let step = |phase, context| model.step(&own.clone().phase(phase).context(context));
    let (depth, prompt, generated) = (test.n_depth, test.n_prompt, test.n_gen);
    // Each step, how many times it counts, and whether only its attention does.
    let mut terms = Vec::<(Step, f64, bool)>::new();
    if prompt > 0 {
        terms.push((step(Phase::Prefill, prompt)?, 1.0, false));
    }
    // The prompt's attention to the cache is that of both together, less that of each alone.
    for (tokens, sign) in [(depth + prompt, 1.0), (depth, -1.0), (prompt, -1.0)] {
        if prompt > 0 && depth > 0 {
            terms.push((step(Phase::Prefill, tokens)?, sign, true));
        }
    }
    if generated > 0 {
        let middle = depth + prompt + generated.div_ceil(2);
        terms.push((step(Phase::Decode, middle)?, generated as f64, false));
    }
    let (mut flops, mut bytes, mut by_limit_s) = (0.0, 0.0, BTreeMap::<String, f64>::new());
    for (step, times, is_attention_alone) in &terms {
        let estimate = spec.map(|spec| spec.estimate_step(step));
        for (at, operator) in step.operators().iter().enumerate() {
            if *is_attention_alone && operator.kind() != OperatorKind::Attention {
                continue;
            }
            flops += times * operator.flops().get() as f64;
            bytes += times * operator.bytes().get() as f64;
            if let Some(one) = estimate.as_ref().map(|estimate| &estimate.operators()[at]) {
                *by_limit_s.entry(one.limit().to_string()).or_default() +=
                    times * one.bound().get();
            }
        }
    }
    Ok(Placement {
        flops: Some(Flops::new(flops as u64)),
        bytes: Some(Bytes::new(bytes as u64)),
        format: terms.first().and_then(|(step, ..)| step.format()),
        bound: spec.map(|_| Seconds::new(by_limit_s.values().sum())).ok_or(NO_DEVICE.to_owned()),
        limit: by_limit_s.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(limit, _)| limit),
        ..Placement::uncounted("")
    })
}
