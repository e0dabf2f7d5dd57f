//! `sensitivity`: each layer's quantisation error in a model's weights, and a plan.

use std::path::PathBuf;

use rooftest::{Analysis, FileKind, Plan, Scheme};

use super::destination::{Html, check_is_no_input};
use super::target::Target;
use crate::exit::{Exit, Result};
use crate::output::{Output, note};
use crate::progress::with_reporter;

#[derive(clap::Args)]
pub struct Arguments {
    /// A .safetensors or GGUF file, a sharded index, a model's folder, or its folder in a Hugging Face cache
    weights: PathBuf,

    /// A safetensors file of activations, each named as its layer is [default: the model's own, or else seeded Gaussian]
    #[arg(long, value_name = "FILE")]
    inputs: Option<PathBuf>,

    /// The relative mean squared error that each layer's output must stay under [default: 0.01, lowered until the plan passes its check; 8 bits if the model is not run]
    #[arg(long, value_name = "SHARE")]
    #[arg(allow_negative_numbers = true, value_parser = super::parse_share)]
    threshold: Option<f64>,

    /// Lower the threshold until a decoder's mean KL divergence is at most this [default: 0.05, unless --threshold is given]
    #[arg(long, value_name = "NATS", allow_negative_numbers = true, value_parser = super::corpus::parse_kl)]
    max_kl: Option<f64>,

    /// Lower it until an encoder's embeddings have this mean cosine similarity to the original's [default: 0.99, unless --threshold is given]
    #[arg(long, value_name = "COSINE", allow_negative_numbers = true, conflicts_with = "max_kl")]
    min_cosine: Option<f64>,

    /// Lower it until a classifier keeps its top class for this share of the inputs [default: 0.98, unless --threshold is given]
    #[arg(long, value_name = "SHARE", allow_negative_numbers = true, value_parser = super::parse_share)]
    #[arg(conflicts_with_all = ["max_kl", "min_cosine"])]
    min_agreement: Option<f64>,

    /// Run the model on this text; an encoder takes each line as one input [default: seeded text that a decoder generates]
    #[arg(long, value_name = "FILE")]
    text: Option<PathBuf>,

    /// Read the text with this tokenizer.json [default: the model's own]
    #[arg(long, value_name = "FILE", requires = "text")]
    tokenizer: Option<PathBuf>,

    /// Run an image model on the `pixel_values` [N, C, H, W] of this safetensors file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["text", "tokens"])]
    images: Option<PathBuf>,

    /// The most tokens to run a decoder on [default: 2048]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,

    /// Do not run the model, which leaves the plan unchecked
    #[arg(long, conflicts_with_all = ["max_kl", "min_cosine", "min_agreement", "text", "images", "tokens"])]
    no_check: bool,

    /// Any formats, and minmax at any width [default: minmax4,minmax8,minmax16,q8_0,q4_0,mxfp4]
    #[arg(long, visible_alias = "formats", value_name = "LIST", value_delimiter = ',')]
    schemes: Vec<String>,

    /// Also keep layers with this text in their name at 8 bits or more
    #[arg(long, value_name = "TEXT")]
    protect: Vec<String>,

    /// Allow min-max, and under 8 bits for embeddings, heads, first convolutions and the like
    #[arg(long)]
    no_safeguards: bool,

    /// Write the plan to this YAML file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Exit with 1 unless each layer gets the scheme that it has in this plan
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    html: Html,

    #[command(flatten, next_help_heading = "To add the time saved")]
    target: Target,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    // Whatever can be refused is, before the long part.
    let analysis = arguments.analysis()?;
    let baseline = arguments.baseline.as_ref().map(Plan::load).transpose()?;
    let files = [analysis.files()?, arguments.target.files()].concat();
    let inputs = || files.iter().chain(&arguments.baseline);
    if let Some(path) = &arguments.output {
        check_is_no_input(path, "plan", "-o", inputs())?;
        FileKind::Plan.check_destination(path)?;
    }
    arguments.html.check_differs_from(&[("-o", &arguments.output)])?;
    arguments.html.check(inputs())?;
    let target = arguments.target.is_given().then(|| arguments.target.find()).transpose()?;

    let mut sensitivity = with_reporter(|reporter| analysis.on_progress(reporter).run())?;
    if let Some(target) = target {
        let estimator =
            target.calibrated_by(|gate| gate.calibrate_for(&sensitivity.workloads()))?;
        let device = estimator.source().to_string();
        sensitivity = sensitivity.with_times(device, |workload| estimator.estimate(workload))?;
    }
    let plan = sensitivity.plan();
    arguments.output.as_ref().map(|path| plan.save(path)).transpose()?;
    output.print(&sensitivity, &sensitivity)?;
    arguments.html.save(|page| Ok(page.sensitivity_of(&arguments.weights, &sensitivity)))?;

    let changes = baseline.map(|baseline| sensitivity.changes_from(&baseline)).unwrap_or_default();
    changes.iter().for_each(|change| note(format_args!("changed: {change}")));
    Ok(if changes.is_empty() { Exit::Passed } else { Exit::Failed })
}

impl Arguments {
    fn analysis(&self) -> Result<Analysis> {
        let mut analysis =
            self.threshold.into_iter().fold(Analysis::new(&self.weights), Analysis::threshold);
        analysis = self.max_kl.into_iter().fold(analysis, Analysis::max_kl);
        analysis = self.min_cosine.into_iter().fold(analysis, Analysis::min_cosine);
        analysis = self.min_agreement.into_iter().fold(analysis, Analysis::min_agreement);
        analysis = self.text.iter().fold(analysis, Analysis::text);
        analysis = self.tokenizer.iter().fold(analysis, Analysis::tokenizer);
        analysis = self.images.iter().fold(analysis, Analysis::images);
        analysis = self.tokens.into_iter().fold(analysis, Analysis::tokens);
        if self.no_check {
            analysis = analysis.without_check();
        }
        analysis = self.inputs.iter().fold(analysis, Analysis::inputs);
        analysis = self.protect.iter().fold(analysis, Analysis::protect);
        if !self.schemes.is_empty() {
            let schemes = self.schemes.iter().map(|name| name.parse::<Scheme>());
            analysis = analysis.schemes(schemes.collect::<rooftest::Result<Vec<_>>>()?);
        }
        Ok(if self.no_safeguards { analysis.without_safeguards() } else { analysis })
    }
}
