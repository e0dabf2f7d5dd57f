//! The forward pass on its own, to check it against another implementation.

use std::path::Path;

use super::{Dataset, EncoderCheckpoint};
use crate::error::Result;
use crate::network::blueprint::cannot_run;
use crate::network::pipeline::Pipeline;
use crate::quantize::forward::Loaded;

/// A text encoder or an image model in memory, with its classifier if it has one. It computes in f32 on
/// the CPU.
///
/// ```no_run
/// let model = rooftest::EncoderModel::load("models/all-MiniLM-L6-v2")?;
/// let embeddings = model.outputs("sentences.txt")?;
/// # Ok::<(), rooftest::Error>(())
/// ```
pub struct EncoderModel {
    checkpoint: EncoderCheckpoint,
    loaded: Loaded<Pipeline>,
}

impl EncoderModel {
    /// Reads a safetensors checkpoint with its `config.json`. An architecture that cannot be run
    /// exactly is refused.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        let checkpoint = EncoderCheckpoint::open(path)?.ok_or_else(|| {
            cannot_run("no config.json names a known encoder or classifier").context(path.display())
        })?;
        Ok(Self { loaded: checkpoint.load()?, checkpoint })
    }

    /// For each input of a file, a classifier's logits or else the pooled embedding, not normalised. The
    /// file is as [`Analysis::text`](crate::Analysis::text) or
    /// [`Analysis::images`](crate::Analysis::images) takes it.
    pub fn outputs(&self, inputs: impl AsRef<Path>) -> Result<Vec<Vec<f32>>> {
        self.run(inputs.as_ref())
    }

    fn run(&self, inputs: &Path) -> Result<Vec<Vec<f32>>> {
        let mut outputs = Vec::new();
        for batch in Dataset::open(&self.checkpoint, inputs, None)?.batches() {
            outputs.extend(self.loaded.outputs(&batch?, &mut |_, _| ())?);
        }
        Ok(outputs)
    }
}
