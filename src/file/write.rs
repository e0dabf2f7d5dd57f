//! Writes a file whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::draft::draft_beside;
use super::stream::{self, is_stream};
use crate::error::{Error, Result};

/// Linux follows no more links than this either.
const MAX_LINKS: usize = 40;

/// Replaces the file in one step, so that a failure or a crash leaves the old one intact.
pub(crate) fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        if is_stream(path) {
            return stream::append(path, contents);
        }
        let target = follow_links(path)?;
        let mut draft = draft_beside(&target)?;
        draft.as_file_mut().write_all(contents)?;
        if let Ok(old) = fs::metadata(&target) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| cannot_write(path, &error))
}

/// Refuses a path that [`write_whole`] would.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    let draft = follow_links(path).and_then(|target| draft_beside(&target));
    draft.map(drop).map_err(|error| cannot_write(path, &error))
}

/// The path, and each one that its links lead to in turn.
pub(super) fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let next = |step: &PathBuf| Some(folder_of(step).join(fs::read_link(step).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1)
}

/// Where a link leads, even to a file that is not there yet. The link itself must stay.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let end = links_from(path).last().filter(|end| !end.is_symlink());
    end.ok_or_else(|| io::Error::other("its links form a loop"))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("{}: cannot be written: {error}", path.display()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use rstest::rstest;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_reader_of_the_old_file_never_sees_part_of_the_new() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.json");
        write_whole(&path, b"old").unwrap();
        let reader = fs::File::open(&path).unwrap();
        write_whole(&path, b"newer").unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read(&path).unwrap(), b"newer");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn links_and_permissions_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let [link, file, usual] = ["link", "file", "usual"].map(|name| folder.path().join(name));
        symlink("file", &link).unwrap();
        fs::write(&usual, "").unwrap();
        write_whole(&link, b"1").unwrap();
        assert_eq!(mode(&file), mode(&usual));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        write_whole(&link, b"2").unwrap();
        assert!(link.is_symlink());
        assert_eq!((fs::read(&file).unwrap(), mode(&file)), (b"2".to_vec(), 0o640));
    }

    #[test]
    fn a_named_pipe_is_written_to_and_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        let reader = std::thread::spawn({
            let pipe = pipe.clone();
            || fs::read(pipe).unwrap()
        });
        write_whole(&pipe, b"through").unwrap();
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
        assert_eq!(reader.join().unwrap(), b"through");
    }

    #[rstest]
    #[case("", "it names a folder")]
    #[case("new/", "it names a folder")]
    #[case("absent/run.json", "there is no folder")]
    fn a_bad_place_is_refused_early_and_late(#[case] name: &str, #[case] cause: &str) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        let error = check_writable(&path).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(write_whole(&path, b""), Err(error));
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
