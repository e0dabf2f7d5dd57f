//! Opens a decoder's files, as a checkpoint or as a GGUF file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::decoder::Decoder;
use super::tensor::{Tensor, check_memory, find_all, lacks, read_all};
use crate::error::Result;
use crate::file;
use crate::format::Format;
use crate::gguf::Gguf;
use crate::network::Network;
use crate::network::blueprint::{Blueprint, Slot, cannot_run};
use crate::quantize::weights::{Stored, Weights};
use crate::units::Bytes;

/// A model whose headers have been read, and which the forward pass can run.
pub(in crate::quantize) struct Checkpoint {
    pub network: Network,
    pub blueprint: Blueprint,
    pub matrices: Vec<Tensor>,
    vectors: Vec<Tensor>,
    pub gguf: Option<Gguf>,
    /// Where a checkpoint has its config and its tokenizer.
    pub folder: PathBuf,
    /// The name of a tied head that the files hold all the same.
    pub spare_head: Option<String>,
}

impl Checkpoint {
    /// `path` is a GGUF file, or a checkpoint's folder or any of its files.
    pub fn open(path: &Path) -> Result<Self> {
        file::check_is_local(path)?;
        match Gguf::find(path)? {
            Some(file) => Self::in_gguf(&file),
            None => Self::in_safetensors(path),
        }
    }

    /// The same, for a model that others are compared with.
    pub fn open_original(path: &Path) -> Result<Self> {
        let own = Self::open(path)?;
        let is_float =
            |one: &&Tensor| matches!(one.format, Format::F32 | Format::F16 | Format::Bf16);
        match own.matrices.iter().find(|one| !is_float(one)) {
            Some(one) => Err(one.error(format!(
                "is in {} already; give the model's f32, f16 or bf16 file",
                one.format
            ))),
            None => Ok(own),
        }
    }

    fn in_gguf(path: &Path) -> Result<Self> {
        let gguf = Gguf::open(path)?;
        let blueprint = Blueprint::of_gguf(&gguf).map_err(|error| error.context(path.display()))?;
        let by_name = HashMap::<_, _>::from_iter(gguf.tensors.iter().map(|one| (&one.name, one)));
        let find = |slot: &Slot| {
            let name = &slot.gguf_name;
            let own = by_name.get(name).ok_or_else(|| lacks(path, name))?;
            let (kind, format) = (own.kind, own.kind.format);
            if !kind.has_own_format() || kind.block_bytes != format.block_bytes() as u64 {
                let why = format!("`{name}` is in {}, which has no decoder here", kind.name);
                return Err(cannot_run(why).context(path.display()));
            }
            let shape = own.shape.iter().map(|size| *size as usize).collect();
            let (name, file, start_byte) = (name.clone(), own.file.clone(), own.start_byte);
            Tensor { name, format, shape, is_transposed: false, file, start_byte }
                .checked(slot.shape)
        };
        let matrices = blueprint.tensors.matrices.iter().map(find).collect::<Result<_>>()?;
        let vectors = blueprint.tensors.vectors.iter().map(find).collect::<Result<_>>()?;
        // Without its folder, a file could be taken for a preset.
        let (network, folder) = (Network::load(Path::new(".").join(path))?, folder_of(path));
        Ok(Self {
            network,
            blueprint,
            matrices,
            vectors,
            gguf: Some(gguf),
            folder,
            spare_head: None,
        })
    }

    fn in_safetensors(path: &Path) -> Result<Self> {
        let (folder, stored) = open_safetensors(path)?;
        let config = folder.join("config.json");
        if !config.is_file() {
            return Err(cannot_run("there is no config.json beside the weights"));
        }
        let blueprint = Blueprint::of_config(&file::read_text(&config)?);
        let blueprint = blueprint.map_err(|error| error.context(config.display()))?;
        // Checkpoints keep masks and rotary frequencies too.
        let is_needed = |name: &str| {
            let is_in_block = name.starts_with("layers.") || name.starts_with("h.");
            is_in_block && (name.ends_with(".weight") || name.ends_with("proj.bias"))
        };
        let is_transposed =
            |matrix| blueprint.transposes_blocks && blueprint.block_of(matrix).is_some();
        let [matrices, vectors] =
            find_all((path, &stored), &blueprint.tensors, is_transposed, is_needed)?;
        let is_head = |one: &&Stored| blueprint.tensors.bare(&one.name) == "lm_head.weight";
        let spare_head =
            stored.iter().find(is_head).filter(|_| blueprint.head == blueprint.token_table);
        let (network, spare_head) =
            (Network::load(config)?, spare_head.map(|one| one.name.clone()));
        Ok(Self { network, blueprint, matrices, vectors, gguf: None, folder, spare_head })
    }

    /// Every file that the weights and the config are in.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(
            self.matrices.iter().chain(&self.vectors).map(|one| one.file.to_path_buf()),
        );
        files.extend(self.gguf.is_none().then(|| self.folder.join("config.json")));
        files.sort();
        files.dedup();
        files
    }

    /// The size of the tensors that are read.
    pub fn bytes(&self) -> Bytes {
        Bytes::new(self.matrices.iter().chain(&self.vectors).map(Tensor::bytes).sum())
    }

    /// `input_run` gives that of a format and a width.
    pub fn load(&self, input_run: impl Fn(Format, usize) -> Option<usize>) -> Result<Decoder> {
        check_memory(self.bytes()).map_err(|error| error.context(self.network.name()))?;
        let mut decoder =
            read_all(self.blueprint.clone(), [&self.matrices, &self.vectors], input_run)?;
        let blueprint = Arc::make_mut(&mut decoder.blueprint);
        if let Some(divisors) = blueprint.frequency_divisors {
            for rope in blueprint.blocks.iter_mut().filter_map(|block| block.rope.as_mut()) {
                let pairs = rope.frequencies.iter_mut().zip(&decoder.vectors[divisors]);
                pairs.for_each(|(frequency, divisor)| *frequency /= f64::from(*divisor));
            }
        }
        Ok(decoder)
    }
}

/// The folder and the tensors of a checkpoint, which is named by its folder or by any of its files.
pub(super) fn open_safetensors(path: &Path) -> Result<(PathBuf, Vec<Stored>)> {
    let folder = if path.is_dir() { file::model_folder(path)? } else { folder_of(path) };
    let weights = Weights::open(if path.ends_with("config.json") { &folder } else { path })?;
    Ok((folder, weights.tensors))
}

fn folder_of(file: &Path) -> PathBuf {
    Path::new(".").join(file.parent().unwrap_or(file)).components().collect()
}
