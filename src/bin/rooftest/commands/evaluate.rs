//! `evaluate`: how far a quantised model's predictions are from the original's.

use std::path::PathBuf;

use rooftest::{Accuracy, Evaluation, FormatOrMix, Mix, Plan, Quantized};
use serde::Serialize;

use super::corpus::{Corpus, parse_kl};
use crate::exit::{Exit, Result};
use crate::output::{Output, note};
use crate::progress::with_reporter;

#[derive(clap::Args)]
pub struct Arguments {
    /// The original: a safetensors checkpoint's folder, or a GGUF file in f32, f16 or bf16
    model: PathBuf,

    #[command(flatten)]
    other: Other,

    #[command(flatten)]
    corpus: Corpus,

    /// The most tokens to run [default: all of the text, or 4096 generated ones]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,

    /// Exit with 1 if the mean KL divergence is over this, or with rounded activations over twice this
    #[arg(long, value_name = "NATS", allow_negative_numbers = true, value_parser = parse_kl)]
    max_kl: Option<f64>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Other {
    /// Put every matrix in this format, or use a mix such as Q4_K_M
    #[arg(long, value_name = "F")]
    format: Option<FormatOrMix>,

    /// What llama-quantize writes under this label, matrix by matrix
    #[arg(long, value_name = "LABEL")]
    mix: Option<Mix>,

    /// Take each matrix's format from this plan
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,

    /// A quantised GGUF file of the same model
    #[arg(long, value_name = "FILE")]
    quantized: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    accuracy: &'a Accuracy,
    max_kl: Option<f64>,
    passed: Option<bool>,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let Arguments { model, other, corpus, tokens, max_kl } = arguments;
    let quantized = match (other.format.or(other.mix.map(FormatOrMix::Mix)), &other.plan) {
        (Some(format), _) => Quantized::Format(format),
        (_, Some(path)) => Quantized::Plan(Plan::load(path)?),
        _ => Quantized::File(other.quantized.clone().expect("the parser demands one of the four")),
    };
    let mut evaluation =
        corpus.text.iter().fold(Evaluation::new(model, quantized), Evaluation::text);
    evaluation = corpus.tokenizer.iter().fold(evaluation, Evaluation::tokenizer);
    evaluation = corpus.imatrix.iter().fold(evaluation, Evaluation::importance_matrix);
    evaluation = tokens.iter().copied().fold(evaluation, Evaluation::tokens);
    evaluation =
        corpus.rounds_activations().into_iter().fold(evaluation, Evaluation::round_activations);
    let accuracy = with_reporter(|reporter| evaluation.on_progress(reporter).run())?;
    accuracy.warnings().for_each(|warning| note(format_args!("warning: {warning}")));
    let excess = max_kl.and_then(|most| accuracy.excess_over(most));
    let passed = max_kl.map(|_| excess.is_none());
    output.print(&Report { accuracy: &accuracy, max_kl: *max_kl, passed }, &accuracy)?;
    let Some(excess) = excess else { return Ok(Exit::Passed) };
    note(format_args!("failed: it has {excess}"));
    Ok(Exit::Failed)
}
