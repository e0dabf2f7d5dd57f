//! Finds the safetensors files that a path stands for.
//!
//! No link is resolved: in a Hugging Face cache each file is a link to a blob with no name of use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::read_header;
use crate::error::{Error, Result};
use crate::file::{self, listed, names_in};

const SUFFIX: &str = ".safetensors";
const INDEX_SUFFIX: &str = ".safetensors.index.json";
const ONNX_SUFFIX: &str = ".onnx";
const NO_ONNX: &str = "ONNX graphs are not run, and their weights are not read; give the model as safetensors or GGUF";
/// Some ten times the index of a model with a hundred thousand tensors.
const MAX_INDEX_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub(super) struct Found {
    pub files: Vec<PathBuf>,
    pub index: Option<PathBuf>,
    /// The tensors that an index names, each with its file.
    pub promised: Vec<(String, PathBuf)>,
    pub warnings: Vec<String>,
}

pub(super) fn files(path: &Path) -> Result<Found> {
    file::check_is_local(path)?;
    if path.is_dir() { in_folder(&file::model_folder(path)?) } else { in_file(path) }
}

fn in_file(path: &Path) -> Result<Found> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.ends_with(".json") {
        return in_index(path);
    }
    if name.ends_with(ONNX_SUFFIX) && path.is_file() {
        return Err(Error::input(NO_ONNX).context(path.display()));
    }
    let part = shard_of(&name).filter(|(_, count)| *count > 1).map(|(_, count)| {
        format!("this file is one of {count} shards; give their folder to analyse the whole model")
    });
    Ok(Found { files: vec![path.into()], warnings: Vec::from_iter(part), ..Found::default() })
}

fn in_index(path: &Path) -> Result<Found> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: Option<BTreeMap<String, PathBuf>>,
    }
    let refuse = |cause: String| Error::input(cause).context(path.display());
    let text = file::read_text_within(path, MAX_INDEX_BYTES)?;
    if text.starts_with("version https://git-lfs") {
        return Err(refuse("is a Git LFS pointer, not the index; run `git lfs pull`".into()));
    }
    let Index { weight_map } = serde_json::from_str(&file::with_non_finite_quoted(&text))
        .map_err(|error| refuse(format!("is not a safetensors index: {error}")))?;
    let weight_map = weight_map.ok_or_else(|| {
        refuse("has no `weight_map`, so it is not an index; give the model's folder".into())
    })?;
    let is_within = |shard: &Path| {
        shard.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
    };
    if let Some(shard) = weight_map.values().find(|shard| !is_within(shard)) {
        return Err(refuse(format!("names the shard {shard:?}, which is outside its folder")));
    }
    let folder = path.parent().unwrap_or(Path::new(""));
    let promised = Vec::from_iter(weight_map.into_iter().map(|(name, at)| (name, folder.join(at))));
    let files = BTreeSet::from_iter(promised.iter().map(|(_, shard)| shard.clone()));
    let (files, index) = (Vec::from_iter(files), Some(path.into()));
    if files.iter().any(|shard| !shard.exists())
        && let Some(files) = in_place_of(&files, folder, &promised)
    {
        let stale = format!(
            "{} names shards that are not there; the folder's other files hold all of its tensors, and \
             were read instead",
            path.display()
        );
        return Ok(Found { files, index, promised: Vec::new(), warnings: vec![stale] });
    }
    Ok(Found { files, index, promised, warnings: Vec::new() })
}

/// An index may be left from an earlier build of the model. This is the folder's one other file or
/// full set of shards that holds every tensor which the index names.
fn in_place_of(
    indexed: &[PathBuf],
    folder: &Path,
    promised: &[(String, PathBuf)],
) -> Option<Vec<PathBuf>> {
    let names = names_in(&Path::new(".").join(folder)).ok()?;
    let mut sets = BTreeMap::<_, Vec<PathBuf>>::new();
    for name in names.iter().filter(|name| name.to_lowercase().ends_with(SUFFIX)) {
        sets.entry(shard_of(name).unwrap_or((name, 1))).or_default().push(folder.join(name));
    }
    let holds_all = |files: &[PathBuf]| {
        let Ok(tensors) = files.iter().map(|file| read_header(file)).collect::<Result<Vec<_>>>()
        else {
            return false;
        };
        let held = BTreeSet::from_iter(tensors.iter().flatten().map(|tensor| &tensor.name));
        promised.iter().all(|(name, _)| held.contains(name))
    };
    let mut whole = sets.into_iter().filter(|((_, count), files)| {
        files.len() == *count
            && !files.iter().any(|file| indexed.contains(file))
            && holds_all(files)
    });
    whole.next().filter(|_| whole.next().is_none()).map(|(_, files)| files)
}

fn in_folder(folder: &Path) -> Result<Found> {
    let refuse = |cause: String| Err(Error::input(cause).context(folder.display()));
    let names = names_in(folder)?;
    let ending = |suffix: &str| -> Vec<String> {
        names.iter().filter(|name| name.to_lowercase().ends_with(suffix)).cloned().collect()
    };
    let (indexes, files) = (ending(INDEX_SUFFIX), ending(SUFFIX));
    // The order in which the transformers library looks.
    let usual = [SUFFIX, INDEX_SUFFIX].map(|suffix| format!("model{suffix}"));
    if let Some(name) = usual.iter().find(|name| names.contains(name)) {
        return in_file(&folder.join(name));
    }
    let first_shard = files.first().and_then(|name| shard_of(name));
    match (&indexes[..], &files[..], first_shard) {
        ([only], ..) | ([], [only], None) => in_file(&folder.join(only)),
        ([], [], _) if names.is_empty() => refuse("is an empty folder".into()),
        ([], [], _) if !ending(ONNX_SUFFIX).is_empty() => refuse(NO_ONNX.into()),
        ([], [], _) => refuse(format!("has no {SUFFIX} file, only {}", listed(&names))),
        ([], _, Some((_, count))) if files.iter().all(|name| shard_of(name) == first_shard) => {
            if files.len() != count {
                return refuse(format!("has {} of the model's {count} shards", files.len()));
            }
            let files = files.iter().map(|name| folder.join(name)).collect();
            Ok(Found { files, ..Found::default() })
        }
        ([], ..) => refuse(format!("has several models; give one of {}", listed(&files))),
        _ => refuse(format!("has several models; give one of {}", listed(&indexes))),
    }
}

/// `model` and 4, for `model-00002-of-00004.safetensors`.
fn shard_of(name: &str) -> Option<(&str, usize)> {
    let (first, count) = name.strip_suffix(SUFFIX)?.rsplit_once("-of-")?;
    Some((first.rsplit_once('-')?.0, count.parse().ok()?))
}
