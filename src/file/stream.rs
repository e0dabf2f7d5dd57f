//! Destinations that are written in place, since a rename would put a new file in their stead.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::write::{folder_of, links_from};

/// A pipe, a device, or a file that this process was given open, as `/dev/stdout` is under `>> log`.
pub(crate) fn is_stream(path: &Path) -> bool {
    let is_descriptor = |step: &Path| {
        let folder = folder_of(step).canonicalize().unwrap_or_default();
        folder.ends_with("fd") && ["/proc", "/dev"].iter().any(|root| folder.starts_with(root))
    };
    fs::metadata(path).is_ok_and(|found| {
        !found.is_dir()
            && (!found.is_file()
                || standard_stream(path).is_some()
                || links_from(path).any(|step| is_descriptor(&step)))
    })
}

/// After whatever is there already. A reader that has seen enough is no error.
pub(super) fn append(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut stream = match standard_stream(path) {
        Some(stream) => stream,
        None => File::options().append(true).open(path)?,
    };
    match stream.write_all(contents) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Standard output or error, if `path` leads to it. Opened anew it would have a position of its own,
/// and later output would be written over ours.
#[cfg(unix)]
fn standard_stream(path: &Path) -> Option<File> {
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt;

    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    let wanted = identity(fs::metadata(path).ok()?);
    let copies = [io::stdout().as_fd(), io::stderr().as_fd()].map(|own| own.try_clone_to_owned());
    let mut streams = copies.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|found| identity(found) == wanted))
}

#[cfg(not(unix))]
fn standard_stream(_: &Path) -> Option<File> {
    None
}
