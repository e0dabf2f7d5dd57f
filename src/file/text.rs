//! Reads a text file, with any byte-order mark and line ends that an editor gives it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result};

/// Some twenty times a profile or a run, and the plan of over a hundred thousand layers.
pub(crate) const MAX_FILE_BYTES: u64 = 8 << 20;

/// The file's text, without a byte-order mark and with `\n` for every line end.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, MAX_FILE_BYTES)
}

/// As [`read_text`], for a kind of file that has a limit of its own.
pub(crate) fn read_text_within(path: &Path, max_bytes: u64) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        // Limited while reading, since a pipe or a device has no size to ask for.
        File::open(path)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
            .map_err(Error::unreadable)?;
        if bytes.len() as u64 > max_bytes {
            return Err(Error::input(format!("is over the limit of {} MiB", max_bytes >> 20)));
        }
        decode(&bytes)
    };
    read().map_err(|error| error.context(path.display()))
}

/// Refuses what is not there and looks like a model's name on a hub, such as `owner/model-1.5b`.
pub(crate) fn check_is_local(path: &Path) -> Result<()> {
    let is_word =
        |end: &std::ffi::OsStr| end.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic);
    let is_name = path.is_relative() && !path.extension().is_some_and(is_word);
    match path.metadata() {
        Err(error) if is_name && error.kind() == std::io::ErrorKind::NotFound => {
            let remedy = "rooftest downloads nothing, so give a local file or folder";
            Err(Error::input(format!("{}: cannot be read: {error}; {remedy}", path.display())))
        }
        _ => Ok(()),
    }
}

/// UTF-8, or UTF-16 by its byte-order mark.
fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let is_bad = |letter| letter == '\0' || (is_damaged && letter == char::REPLACEMENT_CHARACTER);
    match text.lines().position(|line| line.contains(is_bad)) {
        // A tool that adds a mark may find one there already.
        None => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Some(index) => Err(Error::input(format!(
            "line {}: is not text in UTF-8, or in UTF-16 with a byte-order mark; save the file as UTF-8 \
             (in Excel: File, Save As, and the type \"CSV UTF-8\")",
            index + 1
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn in_utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[rstest]
    #[case("a: µ\nb: 2\n".into())]
    #[case("\u{feff}a: µ\r\nb: 2\r\n".into())]
    #[case("a: µ\rb: 2\r".into())]
    #[case(in_utf16("\u{feff}a: µ\r\nb: 2\r\n", u16::to_le_bytes))]
    #[case(in_utf16("\u{feff}a: µ\nb: 2\n", u16::to_be_bytes))]
    fn every_way_of_saving_reads_alike(#[case] bytes: Vec<u8>) {
        assert_eq!(decode(&bytes).unwrap(), "a: µ\nb: 2\n");
    }

    #[rstest]
    #[case(b"a: 1\nb: \xb5s\n", "line 2: is not text in UTF-8")]
    #[case(b"\xff\xfea\0b", "line 1: is not text")]
    #[case(b"a\0:\0", "with a byte-order mark")]
    #[case(b"\x7fELF\x02\x01\x01\0\0", "is not text")]
    fn what_is_not_text_is_refused(#[case] bytes: &[u8], #[case] cause: &str) {
        let message = decode(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }

    #[test]
    fn a_file_over_the_limit_is_refused_by_name() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 32).unwrap();
        let expected = format!("{}: is over the limit of 8 MiB", file.path().display());
        assert_eq!(read_text(file.path()).unwrap_err().to_string(), expected);
    }
}
