//! Folders of models, as people and the Hugging Face cache keep them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// A message lists no more files than this.
const MAX_LISTED: usize = 8;

/// The folder that holds the model's files. In a cache that is the revision which `main` names, or
/// else the only one.
pub(crate) fn model_folder(folder: &Path) -> Result<PathBuf> {
    let snapshots = folder.join("snapshots");
    // A folder of a training run may have snapshots of its own.
    if !snapshots.is_dir() || folder.join("config.json").is_file() {
        return Ok(folder.to_owned());
    }
    let revisions = names_in(&snapshots)?;
    let main = super::read_text(&folder.join("refs/main")).unwrap_or_default();
    let cause = match (revisions.iter().find(|one| *one == main.trim()), &revisions[..]) {
        (Some(revision), _) | (None, [revision]) => return Ok(snapshots.join(revision)),
        (None, []) => "is empty; download the model again".to_owned(),
        (None, _) => format!("has several revisions; give one of {}", listed(&revisions)),
    };
    Err(Error::input(cause).context(snapshots.display()))
}

/// Sorted, and without hidden files such as the `._model.safetensors` that macOS leaves.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let names = fs::read_dir(folder).and_then(|all| all.map(|entry| entry.map(name)).collect());
    let mut names: Vec<_> = names
        .map_err(|error| Error::input(format!("{}: cannot be read: {error}", folder.display())))?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

/// The first few, for a message.
pub(crate) fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_LISTED) {
        Some((first, [_, ..])) => format!("{}, ...", first.join(", ")),
        _ => names.join(", "),
    }
}
