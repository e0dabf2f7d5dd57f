//! What every job that may run a model is given.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::progress::Progress;

#[cfg_attr(not(feature = "accuracy"), expect(dead_code))]
pub(super) struct Job {
    pub model: PathBuf,
    pub text: Option<PathBuf>,
    pub images: Option<PathBuf>,
    pub tokenizer: Option<PathBuf>,
    pub tokens: Option<usize>,
    pub importance: Option<PathBuf>,
    /// By default they stay floats, and a sample is run again with them rounded.
    pub rounds_activations: Option<bool>,
    pub on_progress: Box<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Job {
    pub(super) fn new(model: PathBuf) -> Self {
        let (text, images, tokenizer, tokens, importance) = Default::default();
        Self {
            model,
            text,
            images,
            tokenizer,
            tokens,
            importance,
            rounds_activations: None,
            on_progress: Box::new(|_| ()),
        }
    }
}

/// Refuses a limit on the KL divergence that nothing can be held to.
pub(super) fn check_kl(nats: f64) -> Result<()> {
    if nats > 0.0 && nats.is_finite() {
        return Ok(());
    }
    Err(Error::input(format!(
        "a limit on the KL divergence must be above zero, such as 0.05, not {nats}"
    )))
}
