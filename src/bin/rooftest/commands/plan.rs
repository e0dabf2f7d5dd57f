//! `plan`: the best format for each matrix within a budget of divergence, size or time.

use std::path::PathBuf;

use rooftest::{Budget, Bytes, FileKind, Format, Phase, Planner, Runtime, Seconds, Setting, Step};

use super::corpus::{Corpus, parse_kl};
use super::destination::{Html, check_is_no_input};
use super::model::defaults_of;
use super::runtime::RuntimeFlags;
use super::target::Target;
use crate::exit::{Exit, Failure, Result};
use crate::output::{Output, note};
use crate::progress::with_reporter;

#[derive(clap::Args)]
#[command(mut_arg("runtime", |arg| arg.help("llama.cpp, in the place of rooftest's own kernels")))]
pub struct Arguments {
    /// A safetensors checkpoint's folder, or a GGUF file in f32, f16 or bf16
    model: PathBuf,

    #[command(flatten)]
    limit: Limit,

    #[command(flatten)]
    corpus: Corpus,

    /// The most tokens for the search, and as many for the check [default: 4096]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,

    /// The formats to choose among [default: ggml's, and 16 bits]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    formats: Vec<Format>,

    /// Keep to what llama-quantize can write, and print its command
    #[arg(long = "for", value_name = "RUNTIME", value_parser = ["llama.cpp"], ignore_case = true)]
    deployment: Option<String>,

    /// Plan for an importance matrix of the search's own activations, and write it to this GGUF file
    #[arg(long, value_name = "FILE", conflicts_with = "imatrix")]
    write_imatrix: Option<PathBuf>,

    /// Run only the chosen plan, and nothing to compare it with
    #[arg(long)]
    no_frontier: bool,

    /// Write the plan to this YAML file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    html: Html,

    /// The step to time: prefill or decode [default: decode]
    #[arg(long, help_heading = "To add times")]
    phase: Option<Phase>,

    /// Its sequences [default: 1]
    #[arg(long, value_name = "B", help_heading = "To add times")]
    batch: Option<u64>,

    /// The tokens of each, the new ones included [default: 512]
    #[arg(long, value_name = "N", help_heading = "To add times")]
    context: Option<u64>,

    #[command(flatten, next_help_heading = "To add times")]
    runtime: RuntimeFlags,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Limit {
    /// Find the smallest plan with at most this mean KL divergence
    #[arg(long, value_name = "NATS", allow_negative_numbers = true, value_parser = parse_kl)]
    max_kl: Option<f64>,

    /// Find the most accurate plan whose tensors fit in this: 105000000, 105MB or 4.5GiB
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true, value_parser = parse_bytes)]
    max_bytes: Option<u64>,

    /// Find the most accurate plan whose step is predicted to take at most this
    #[arg(long, value_name = "MS", allow_negative_numbers = true, value_parser = parse_ms)]
    max_ms: Option<f64>,
}

fn parse_bytes(text: &str) -> std::result::Result<u64, &'static str> {
    const UNITS: [(&str, u64); 7] = [
        ("kib", 1 << 10),
        ("mib", 1 << 20),
        ("gib", 1 << 30),
        ("kb", 1000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("b", 1),
    ];
    let text = text.trim().to_lowercase().replace('_', "");
    let with_unit = UNITS.iter().find_map(|(unit, bytes)| Some((text.strip_suffix(unit)?, *bytes)));
    let (number, unit_bytes) = with_unit.unwrap_or((&text, 1));
    let number =
        number.trim().parse().ok().filter(|number: &f64| *number >= 0.0 && number.is_finite());
    number
        .map(|number| (number * unit_bytes as f64).round() as u64)
        .ok_or("expected a size, such as 105000000, 105MB or 4.5GiB")
}

fn parse_ms(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ms: &f64| *ms >= 0.0 && ms.is_finite())
        .ok_or("expected milliseconds, such as 25")
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    // Whatever can be refused is, before the long part.
    let Arguments { limit, html, target, runtime, .. } = arguments;
    let mut planner = arguments.planner();
    let files = [planner.files()?, target.files()].concat();
    for (path, what, flag) in [
        (&arguments.output, "plan", "-o"),
        (&arguments.write_imatrix, "importance matrix", "--write-imatrix"),
    ] {
        path.iter().try_for_each(|path| check_is_no_input(path, what, flag, &files))?;
    }
    arguments.output.iter().try_for_each(|path| FileKind::Plan.check_destination(path))?;
    html.check_differs_from(&[
        ("-o", &arguments.output),
        ("--write-imatrix", &arguments.write_imatrix),
    ])?;
    html.check(&files)?;
    if limit.max_ms.is_some() || target.is_given() || runtime.runtime.is_some() {
        planner = arguments.timed(planner)?;
    } else if arguments.step_from(Setting::new()) != Setting::new() {
        return Err(Failure::Usage(
            "the step's settings are for its time, which needs `--device` or `--profile`".into(),
        ));
    }

    let planned = with_reporter(|reporter| planner.on_progress(reporter).run())?;
    arguments.output.iter().try_for_each(|path| planned.plan().save(path))?;
    output.print(&planned, &planned)?;
    html.path().into_iter().try_for_each(|path| planned.save_html(path))?;
    if planned.has_failed_check() {
        note(
            "failed: the plan misses its budget on the text of the check; give more text of one kind, or more `--tokens`",
        );
        return Ok(Exit::Failed);
    }
    Ok(Exit::Passed)
}

impl Arguments {
    fn planner(&self) -> Planner {
        let Limit { max_kl, max_bytes, max_ms } = self.limit;
        let budget =
            max_kl.map(Budget::Kl).or(max_bytes.map(|bytes| Budget::Bytes(Bytes::new(bytes))));
        let budget = budget.or(max_ms.map(|ms| Budget::Time(Seconds::new(ms / 1e3))));
        let mut planner =
            Planner::new(&self.model, budget.expect("the parser demands one of the three"));
        planner = self.corpus.text.iter().fold(planner, Planner::text);
        planner = self.corpus.tokenizer.iter().fold(planner, Planner::tokenizer);
        planner = self.corpus.imatrix.iter().fold(planner, Planner::importance_matrix);
        planner = self.write_imatrix.iter().fold(planner, Planner::write_importance_matrix);
        planner = self.tokens.into_iter().fold(planner, Planner::tokens);
        if !self.formats.is_empty() {
            planner = planner.formats(self.formats.clone());
        }
        planner =
            self.corpus.rounds_activations().into_iter().fold(planner, Planner::round_activations);
        if self.deployment.is_some() {
            planner = planner.for_llama_cpp();
        }
        if self.no_frontier { planner.without_frontier() } else { planner }
    }

    fn step_from(&self, defaults: Setting) -> Setting {
        let setting = self.phase.into_iter().fold(self.runtime.apply(defaults), Setting::phase);
        let setting = self.batch.into_iter().fold(setting, Setting::batch);
        self.context.into_iter().fold(setting, Setting::context)
    }

    /// A plan for llama.cpp is timed in it, and one that is timed in it is for it.
    fn timed(&self, mut planner: Planner) -> Result<Planner> {
        let found = self.target.find()?;
        let defaults = defaults_of(found.profile());
        let defaults =
            if self.deployment.is_some() { defaults.runtime(Runtime::LlamaCpp) } else { defaults };
        let setting = self.step_from(defaults);
        let steps = planner.steps(&setting)?;
        if steps[0].runtime().is_some() {
            planner = planner.for_llama_cpp();
        }
        let estimator = found.calibrated_by(|gate| match steps[0].runtime() {
            Some(_) => gate.calibrate_llama_cpp(
                steps[0].kv_format(),
                self.runtime.flash_attention.unwrap_or(true),
            ),
            None => gate.calibrate_for(&Vec::from_iter(
                steps.iter().flat_map(Step::timed_workloads).cloned(),
            )),
        })?;
        Ok(planner.timed(estimator.source().to_string(), setting, move |step| {
            estimator.estimate_step(step)
        }))
    }
}
