//! Lets one process at a time read, change and write the files of a folder.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::write::{cannot_write, folder_of, follow_links};
use crate::error::Result;

/// A file of its own, since each write replaces the others, and since NFS locks no folders.
const LOCK_NAME: &str = ".rooftest-turn.lock";

/// Held until dropped. The system releases it if the process dies.
pub(crate) struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Turn {
    /// Waits for the turn in the folder that really holds `file`.
    pub(crate) fn beside(file: &Path) -> Result<Self> {
        let wait = || Self::wait(folder_of(&follow_links(file)?));
        wait().map_err(|error| cannot_write(file, &error))
    }

    pub(crate) fn in_folder(folder: &Path) -> Result<Self> {
        Self::wait(folder).map_err(|error| cannot_write(folder, &error))
    }

    fn wait(folder: &Path) -> io::Result<Self> {
        let path = folder.join(LOCK_NAME);
        loop {
            let lock = open_lock(&path)?;
            lock.lock()?;
            // The last holder removes the file, and a lock on that one keeps nobody out.
            if is_still_at(&lock, &path)? {
                return Ok(Self { path, _lock: lock });
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // One that stays is taken over by the next turn.
        let _ = fs::remove_file(&self.path);
    }
}

/// Opens or makes a file that every user can lock, whatever the umask of the first.
pub(crate) fn open_lock(path: &Path) -> io::Result<File> {
    let open = |is_new| File::options().append(true).create_new(is_new).open(path);
    match open(true) {
        Ok(made) => {
            #[cfg(unix)]
            // Some file systems have no permissions, and then need none.
            let _ = made.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            Ok(made)
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            // Off NFS, reading is enough to lock.
            match open(false).or_else(|_| File::open(path)) {
                Err(gone) if gone.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                    open_lock(path)
                }
                opened => opened,
            }
        }
        Err(error) => Err(error),
    }
}

#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let own = file.metadata()?.ino();
    Ok(fs::metadata(path).is_ok_and(|found| found.ino() == own))
}

#[cfg(not(unix))]
fn is_still_at(_: &File, path: &Path) -> io::Result<bool> {
    Ok(path.exists())
}
