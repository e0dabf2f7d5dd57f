//! Opens the files of an encoder or a classifier.

use std::path::{Path, PathBuf};

use super::sentence;
use crate::error::Result;
use crate::file;
use crate::gguf::Gguf;
use crate::network::pipeline::Pipeline;
use crate::quantize::forward::Loaded;
use crate::quantize::forward::load::open_safetensors;
use crate::quantize::forward::tensor::{Tensor, check_memory, find_all, read_all};
use crate::units::Bytes;

/// A model whose headers have been read, and which the forward pass can run.
pub(in crate::quantize) struct EncoderCheckpoint {
    pub pipeline: Pipeline,
    pub matrices: Vec<Tensor>,
    vectors: Vec<Tensor>,
    pub(super) folder: PathBuf,
    /// Text is put in lower case before the tokenizer sees it.
    pub(super) lowers_case: bool,
}

impl EncoderCheckpoint {
    /// There is none unless `path` is a checkpoint whose config is of such a type.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        file::check_is_local(path)?;
        if Gguf::find(path)?.is_some() {
            return Ok(None);
        }
        let (folder, stored) = open_safetensors(path)?;
        let config = folder.join("config.json");
        if !config.is_file() {
            return Ok(None);
        }
        let pipeline = Pipeline::of_config(&file::read_text(&config)?);
        let Some(mut pipeline) = pipeline.map_err(|error| error.context(config.display()))? else {
            return Ok(None);
        };
        let lowers_case = sentence::apply(&folder, &mut pipeline)?;
        let is_needed = |name: &str| {
            !name.ends_with(".num_batches_tracked")
                && !pipeline.spare.iter().any(|start| name.starts_with(start))
        };
        let [matrices, vectors] =
            find_all((path, &stored), &pipeline.tensors, |_| false, is_needed)?;
        if let Some(empty) = matrices.iter().find(|one| one.shape.contains(&0)) {
            return Err(empty.error("is empty"));
        }
        Ok(Some(Self { pipeline, matrices, vectors, folder, lowers_case }))
    }

    /// The size of the tensors that are read.
    pub fn bytes(&self) -> Bytes {
        Bytes::new(self.matrices.iter().chain(&self.vectors).map(Tensor::bytes).sum())
    }

    pub fn load(&self) -> Result<Loaded<Pipeline>> {
        check_memory(self.bytes()).map_err(|error| error.context(self.folder.display()))?;
        read_all(self.pipeline.clone(), [&self.matrices, &self.vectors], |_, _| None)
    }
}
