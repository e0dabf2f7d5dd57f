//! The file lock that lets one process on a machine time at once.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::file::open_lock;

/// Longer than the full suite takes.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const FILE_NAME: &str = "rooftest.lock";
const POLL: Duration = Duration::from_millis(100);

/// Held until dropped. The system releases it if the process dies.
#[derive(Debug)]
pub(crate) struct MachineLock {
    _locks: Vec<File>,
}

impl MachineLock {
    /// `on_wait` is called once if another process holds the lock.
    pub(crate) fn acquire(on_wait: impl FnOnce()) -> Result<Self> {
        // TMPDIR differs between users, and all of them share the hardware.
        let shared = Some(PathBuf::from("/tmp")).filter(|folder| folder.is_dir());
        Self::acquire_in(&shared.unwrap_or_else(std::env::temp_dir), LONGEST_WAIT, on_wait)
    }

    /// It locks the folder itself, which every user can do even where it is read-only. It also locks
    /// a file there if it can, for a folder that cannot be locked and for scripts that use `flock`.
    fn acquire_in(folder: &Path, longest_wait: Duration, on_wait: impl FnOnce()) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let refuse = |cause: String| Error::unavailable(cause).context(path.display());
        let (mut on_wait, mut waited) = (Some(on_wait), Duration::ZERO);
        let mut take = |opened: io::Result<File>| -> Result<io::Result<File>> {
            let Ok(file) = opened else { return Ok(opened) };
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(Ok(file)),
                    Err(TryLockError::Error(error)) => return Ok(Err(error)),
                    Err(TryLockError::WouldBlock) if waited >= longest_wait => {
                        return Err(refuse(format!(
                            "another rooftest was still timing after {} s; let it finish or stop it",
                            longest_wait.as_secs()
                        )));
                    }
                    Err(TryLockError::WouldBlock) => {}
                }
                if let Some(notify) = on_wait.take() {
                    notify();
                }
                std::thread::sleep(POLL);
                waited += POLL;
            }
        };
        match [take(File::open(folder))?, take(open_lock(&path))?] {
            [Err(_), Err(error)] => Err(refuse(format!("cannot take the timing lock: {error}"))),
            taken => Ok(Self { _locks: taken.into_iter().flatten().collect() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn a_second_holder_waits_for_a_bounded_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path();
        let first = MachineLock::acquire_in(path, POLL, || panic!("nobody holds it")).unwrap();
        let error = MachineLock::acquire_in(path, POLL, || ()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(MachineLock::acquire_in(path, LONGEST_WAIT, || drop(first)).is_ok());
    }

    /// Root can open any file, so a link into nowhere stands for one that is closed to this user.
    #[cfg(unix)]
    #[test]
    fn it_still_excludes_where_the_file_can_be_neither_made_nor_opened() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("no/such/file", folder.path().join(FILE_NAME)).unwrap();
        let _first = MachineLock::acquire_in(folder.path(), POLL, || ()).unwrap();
        let error = MachineLock::acquire_in(folder.path(), POLL, || ()).unwrap_err();
        assert!(error.to_string().contains("still timing"), "{error}");
    }

    #[cfg(unix)]
    #[test]
    fn its_file_is_open_to_every_user_and_a_script_can_hold_it() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        drop(MachineLock::acquire_in(folder.path(), POLL, || ()).unwrap());
        let file = File::open(folder.path().join(FILE_NAME)).unwrap();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o666);
        file.lock().unwrap();
        assert!(MachineLock::acquire_in(folder.path(), POLL, || ()).is_err());
    }
}
