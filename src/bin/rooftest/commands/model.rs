//! `model`: a whole network, operator by operator, and its memory and time on a device.

use std::path::PathBuf;

use rooftest::{
    Bytes, Flops, Format, KindShare, Limit, Logits, Network, OperatorEstimate, OperatorKind, Phase,
    Plan, Seconds, Setting, Step, StepEstimate, StepOperator, Verdict, Workload,
};
use serde::Serialize;

use super::destination::Html;
use super::target::{Found, Source, Target, measured};
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "FILE_OR_PRESET", help = network_help())]
    network: PathBuf,

    /// prefill or decode [default: decode, if the network generates tokens]
    #[arg(long)]
    phase: Option<Phase>,

    /// Sequences or images in a step [default: 1]
    #[arg(long, value_name = "B")]
    batch: Option<u64>,

    /// Tokens of each sequence, the new ones included [default: 512]
    #[arg(long, value_name = "N")]
    context: Option<u64>,

    /// The format of the weights [default: the file's own, or else f32]
    #[arg(long, value_name = "F")]
    format: Option<Format>,

    /// The format of the KV cache [default: that of the activations]
    #[arg(long, value_name = "F")]
    kv_format: Option<Format>,

    /// Compute the head for the last position, or for all [default: last; for an encoder, all]
    #[arg(long, value_name = "last|all")]
    logits: Option<Logits>,

    /// Take each matrix's format from a plan that `sensitivity` wrote
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,

    /// Run the step's kernels in order on the live device, and hold their time to the prediction
    #[arg(long)]
    measure: bool,

    #[command(flatten)]
    html: Html,

    #[command(flatten)]
    target: Target,
}

fn network_help() -> String {
    let presets = Vec::from_iter(Network::presets()).join(", ");
    format!("A Hugging Face config.json or its folder, a YAML list of layers, or one of {presets}")
}

#[derive(Serialize)]
struct Report<'a> {
    network: &'a str,
    phase: Phase,
    batch: u64,
    context: Option<u64>,
    format: Option<Format>,
    act: Format,
    kv_format: Format,
    logits: Logits,
    params: u64,
    params_active: u64,
    linear_flops: Flops,
    head_flops: Flops,
    attention_flops: Flops,
    conv_flops: Flops,
    flops: Flops,
    bytes: Bytes,
    weight_bytes: Bytes,
    kv_cache_bytes: Bytes,
    activation_bytes: Bytes,
    memory_bytes: Bytes,
    kv_overtakes_weights_at: Option<u64>,
    #[serde(flatten)]
    times: Option<Times>,
    #[serde(flatten)]
    measured: Option<Measured<'a>>,
    operators: Vec<Row<'a>>,
    warnings: Vec<&'a str>,
}

#[derive(Serialize)]
struct Times {
    device: Source,
    device_memory_bytes: Option<Bytes>,
    fits: Option<bool>,
    bound_s: Seconds,
    predicted_s: Option<Seconds>,
    time_to_first_token_s: Option<Seconds>,
    tokens_per_s: Option<f64>,
    samples_per_s: f64,
    amdahl: Vec<Gain>,
}

#[derive(Serialize)]
struct Measured<'a> {
    measured_s: Option<Seconds>,
    error: Option<f64>,
    unmeasured_bound_s: Option<f64>,
    verdict: Verdict,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
struct Gain {
    kind: OperatorKind,
    share: f64,
    speedup_2x: f64,
    speedup_10x: f64,
    speedup_limit: f64,
}

#[derive(Serialize)]
struct Row<'a> {
    name: String,
    names: Vec<&'a str>,
    kind: OperatorKind,
    workload: Option<&'a Workload>,
    calls: u64,
    flops: Flops,
    bytes: Bytes,
    #[serde(flatten)]
    times: Option<RowTimes<'a>>,
}

#[derive(Serialize)]
struct RowTimes<'a> {
    bound_s: Seconds,
    predicted_s: Option<Seconds>,
    limit: Limit,
    share: f64,
    warnings: Vec<&'a str>,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let step = Network::load(&arguments.network)?.step(&arguments.setting()?)?;
    let (html, files) = (&arguments.html, arguments.target.files());
    let config = arguments.network.join("config.json");
    html.check(files.iter().chain([&arguments.network, &config]).chain(&arguments.plan))?;
    if arguments.measure {
        return measure(&step, arguments.target.find()?, html, output);
    }
    if !arguments.target.is_given() {
        output.print(&Report::new(&step, None), &step)?;
        html.save(|page| Ok(page.step(&step)))?;
        return Ok(Exit::Passed);
    }
    let workloads = Vec::from_iter(step.workloads().cloned());
    let estimator = arguments.target.find()?.calibrated_for(&workloads)?;
    let (estimate, device) = (estimator.estimate_step(&step)?, estimator.source());
    let text = format!("{device}\n{estimate}");
    output.print(&Report::new(&step, Some((&estimate, device))), text)?;
    html.save(|page| estimator.show_step(&step, page))?;
    Ok(Exit::Passed)
}

fn measure(step: &Step, found: Found, html: &Html, output: &Output) -> Result {
    let run = with_bar(found.gate()?, |gate| gate.check_step(step))?;
    let case = &run.cases()[0];
    let estimator = match found {
        Found::Ready(estimator) => Some(estimator),
        Found::Live(_, threads) => run.profile().map(|profile| measured(profile, threads)),
    };
    // A step that could not be timed has left too little to estimate from.
    let estimator = estimator.filter(|one| one.estimate_step(step).is_ok());
    let on_device =
        estimator.as_ref().and_then(|one| Some((one.estimate_step(step).ok()?, one.source())));
    let table = match &on_device {
        Some((estimate, device)) => format!("{device}\n{estimate}"),
        None => step.to_string(),
    };
    let text = format!("{}\n\nThe step's kernels, run in order\n{case}", table.trim_end());
    let (estimate, device) = on_device.unzip();
    let mut report = Report::new(step, estimate.as_ref().zip(device));
    if let Some(times) = &mut report.times {
        // So that all three times are of what ran, and from the same rounds.
        times.predicted_s = case.predicted().or(times.predicted_s);
        times.bound_s = case.bound().unwrap_or(times.bound_s);
    }
    report.measured = Some(Measured {
        measured_s: case.measured(),
        error: case.error(),
        unmeasured_bound_s: estimate.as_ref().map(unmeasured_bound_s),
        verdict: case.verdict(),
        reason: case.reason(),
    });
    output.print(&report, text)?;
    html.save(|page| match &estimator {
        Some(estimator) => estimator.show_step(step, page.run(&run)),
        None => Ok(page.run(&run).step(step)),
    })?;
    Ok(run.outcome().into())
}

/// That of the operators without a kernel.
fn unmeasured_bound_s(estimate: &StepEstimate) -> f64 {
    let operators = estimate.step().operators().iter().zip(estimate.operators());
    let unmeasured = operators.filter(|(operator, _)| operator.workload().is_none());
    unmeasured.fold(0.0, |sum_s, (_, one)| sum_s + one.bound().get())
}

impl Arguments {
    fn setting(&self) -> Result<Setting> {
        let plan = self.plan.as_ref().map(Plan::load).transpose()?;
        let setting = plan.iter().fold(Setting::new(), Setting::plan);
        let setting = self.phase.into_iter().fold(setting, Setting::phase);
        let setting = self.batch.into_iter().fold(setting, Setting::batch);
        let setting = self.context.into_iter().fold(setting, Setting::context);
        let setting = self.format.into_iter().fold(setting, Setting::format);
        let setting = self.kv_format.into_iter().fold(setting, Setting::kv_format);
        Ok(self.logits.into_iter().fold(setting, Setting::logits))
    }
}

impl<'a> Report<'a> {
    fn new(step: &'a Step, on_device: Option<(&'a StepEstimate, Source)>) -> Self {
        let estimates = on_device.as_ref().map_or(&[][..], |(estimate, _)| estimate.operators());
        let row = |(index, operator)| Row::new(operator, estimates.get(index));
        Self {
            network: step.network(),
            phase: step.phase(),
            batch: step.batch(),
            context: step.context(),
            format: step.format(),
            act: step.act(),
            kv_format: step.kv_format(),
            logits: step.logits(),
            params: step.params(),
            params_active: step.params_active(),
            linear_flops: step.flops_of(OperatorKind::Linear),
            head_flops: step.flops_of(OperatorKind::Head),
            attention_flops: step.flops_of(OperatorKind::Attention),
            conv_flops: step.flops_of(OperatorKind::Conv),
            flops: step.flops(),
            bytes: step.bytes(),
            weight_bytes: step.weight_bytes(),
            kv_cache_bytes: step.kv_cache_bytes(),
            activation_bytes: step.activation_bytes(),
            memory_bytes: step.memory(),
            kv_overtakes_weights_at: step.kv_overtakes_weights_at(),
            operators: step.operators().iter().enumerate().map(row).collect(),
            times: on_device.map(|(estimate, device)| Times::new(estimate, device)),
            measured: None,
            warnings: step.warnings().collect(),
        }
    }
}

impl Times {
    fn new(estimate: &StepEstimate, device: Source) -> Self {
        let gain = |kind: KindShare| Gain {
            kind: kind.kind(),
            share: kind.share(),
            speedup_2x: kind.speedup(2.0),
            speedup_10x: kind.speedup(10.0),
            speedup_limit: kind.speedup(f64::INFINITY),
        };
        Self {
            device,
            device_memory_bytes: estimate.device_memory(),
            fits: estimate.fits(),
            bound_s: estimate.bound(),
            predicted_s: estimate.predicted(),
            time_to_first_token_s: estimate.time_to_first_token(),
            tokens_per_s: estimate.tokens_per_second(),
            samples_per_s: estimate.samples_per_second(),
            amdahl: estimate.kinds().into_iter().map(gain).collect(),
        }
    }
}

impl<'a> Row<'a> {
    fn new(operator: &'a StepOperator, estimate: Option<&'a OperatorEstimate>) -> Self {
        Self {
            name: operator.name(),
            names: operator.names().collect(),
            kind: operator.kind(),
            workload: operator.workload(),
            calls: operator.calls(),
            flops: operator.flops(),
            bytes: operator.bytes(),
            times: estimate.map(|estimate| RowTimes {
                bound_s: estimate.bound(),
                predicted_s: estimate.predicted(),
                limit: estimate.limit(),
                share: estimate.share(),
                warnings: estimate.warnings().collect(),
            }),
        }
    }
}
