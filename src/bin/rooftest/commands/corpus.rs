//! The arguments that say what a model is run on, and how.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Corpus {
    /// Run on this text [default: seeded text that the model generates]
    #[arg(long, value_name = "FILE")]
    pub text: Option<PathBuf>,

    /// Read the text with this tokenizer.json [default: the model's own]
    #[arg(long, value_name = "FILE", requires = "text")]
    pub tokenizer: Option<PathBuf>,

    /// Quantise ggml's types under this importance matrix, as llama-quantize does
    #[arg(long, value_name = "FILE")]
    pub imatrix: Option<PathBuf>,

    /// Round the activations that meet integer weights to 8 bits, as a CPU's kernels do
    #[arg(long)]
    round_activations: bool,

    /// Judge the weights alone, for a runtime that never rounds activations
    #[arg(long, conflicts_with = "round_activations")]
    float_activations: bool,
}

impl Corpus {
    pub fn rounds_activations(&self) -> Option<bool> {
        (self.round_activations || self.float_activations).then_some(self.round_activations)
    }
}

pub fn parse_kl(text: &str) -> Result<f64, &'static str> {
    let nats = text.parse().ok().filter(|nats: &f64| *nats >= 0.0 && nats.is_finite());
    nats.ok_or("expected a KL divergence in nats, such as 0.05")
}
