//! The hidden file that is written first, and then takes its target's place.
//!
//! Its writer holds a lock on it, which the system releases if the writer dies. So a draft that can
//! be locked was left by a killed command, and the next write to that folder removes it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use super::write::folder_of;

const PREFIX: &str = ".rooftest-";
const SUFFIX: &str = ".draft";

/// In the target's folder, since a rename is one step only within a file system.
pub(super) fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = folder_of(target);
    if target.is_dir() || target.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(io::Error::other("it names a folder"));
    }
    if !folder.is_dir() {
        return Err(io::Error::other(format!("there is no folder {}", folder.display())));
    }
    remove_abandoned(folder);
    loop {
        // Made here, so that it has the usual permissions and not a temporary file's private ones.
        let draft = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .make_in(folder, |path| File::create_new(path))?;
        // Until it is locked, another writer may take it for abandoned. Without locks nobody does.
        if draft.as_file().lock().is_err() || draft.path().exists() {
            return Ok(draft);
        }
    }
}

/// One that cannot be removed, such as another user's, does not stop this write.
fn remove_abandoned(folder: &Path) {
    let is_draft = |entry: &fs::DirEntry| {
        let is_named = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
        entry.file_name().to_str().is_some_and(is_named)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_draft) {
        if let Ok(draft) = File::open(entry.path())
            && draft.try_lock_shared().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_writers_draft_goes_and_a_live_ones_stays() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("plan.yaml");
        let live = draft_beside(&target).unwrap();
        let [dead, users] =
            [".rooftest-a1B2c3.draft", ".rooftest-config"].map(|name| folder.path().join(name));
        [&dead, &users].iter().for_each(|path| fs::write(path, "half").unwrap());
        drop(draft_beside(&target).unwrap());
        assert_eq!([live.path(), &dead, &users].map(Path::exists), [true, false, true]);
    }
}
