//! Reads a text file in any encoding and with any line ends that an editor gives it.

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
            .map_err(|error| Error::input(format!("cannot be read: {error}")))?;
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

fn decode(bytes: &[u8]) -> Result<String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    if text.contains('\0') {
        return Err(Error::input("is not text in UTF-8 or UTF-16"));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf8(bytes: &[u8]) -> Result<String> {
    std::str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let (before, bad) = bytes.split_at(error.valid_up_to());
        let line = before.split(|byte| *byte == b'\n').count();
        Error::input(format!(
            "line {line}: byte {:#04x} is not UTF-8; save the file as UTF-8 (in Excel: File, Save As, \
             and the type \"CSV UTF-8\")",
            bad[0]
        ))
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    (text.ok().filter(|_| odd.is_empty()))
        .ok_or_else(|| Error::input("starts as UTF-16 but is cut short or damaged"))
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
    #[case(in_utf16("a: µ\nb: 2\n", u16::to_le_bytes))]
    #[case(in_utf16("a: µ\nb: 2\n", u16::to_be_bytes))]
    fn every_way_of_saving_reads_alike(#[case] bytes: Vec<u8>) {
        assert_eq!(decode(&bytes).unwrap(), "a: µ\nb: 2\n");
    }

    #[rstest]
    #[case(b"a: 1\nb: \xb5s\n", "line 2: byte 0xb5 is not UTF-8")]
    #[case(b"\xff\xfea\0b", "cut short")]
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
