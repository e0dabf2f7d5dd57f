//! The header of a safetensors file: its length in 8 bytes, then JSON that places each tensor.
//!
//! The `safetensors` crate checks a header only with the whole file in memory, and does not say
//! which tensor is wrong, so only its types are used.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::TensorInfo;
use serde::de::{Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};

use super::Stored;
use crate::error::{Error, Result};

const LENGTH_BYTES: u64 = 8;
/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// How the files start that people have in place of the weights.
const IMPOSTORS: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "is a Git LFS pointer, not the weights; run `git lfs pull`"),
    (b"PK\x03\x04", "is a zip archive, such as a PyTorch checkpoint; save it as safetensors"),
    (b"\x80\x02", "is a pickle, such as a PyTorch checkpoint; save it as safetensors"),
    (b"\x89HDF", "is an HDF5 file; save it as safetensors"),
    (b"\x93NUMPY", "is a NumPy file; save it as safetensors"),
    (b"GGUF", "is a GGUF file, and not a safetensors file"),
    (b"<!doctype", "is a web page, not the weights; download the raw file"),
    (b"<html", "is a web page, not the weights; download the raw file"),
];

/// The file's tensors, once their places are known to cover its data exactly.
pub(in crate::quantize) fn read_header(path: &Path) -> Result<Vec<Stored>> {
    let read = || {
        let (json, data_bytes) = read_json(path)?;
        let mut entries = parse(&json)?;
        entries.sort_by_key(|(_, info)| info.data_offsets);
        check_places(&entries, data_bytes)?;
        let (file, data_start) = (Arc::<Path>::from(path), LENGTH_BYTES + json.len() as u64);
        let stored = |(name, info): (String, TensorInfo)| Stored {
            name,
            dtype: info.dtype,
            shape: info.shape,
            file: file.clone(),
            start_byte: data_start + info.data_offsets.0 as u64,
        };
        Ok(entries.into_iter().map(stored).collect())
    };
    read().map_err(|error: Error| error.context(path.display()))
}

/// The header's text, and the number of bytes after it.
fn read_json(path: &Path) -> Result<(Vec<u8>, u64)> {
    let found = fs::metadata(path).map_err(|error| match fs::read_link(path) {
        Ok(target) => Error::input(format!("is a link to {}: {error}", target.display())),
        Err(_) => Error::unreadable(error),
    })?;
    if !found.is_file() {
        return Err(Error::input("is not a plain file, and its tensors must be read out of order"));
    }
    let (size, file) = (found.len(), File::open(path).map_err(Error::unreadable)?);
    let mut start = Vec::new();
    (&file).take(32).read_to_end(&mut start).map_err(Error::unreadable)?;
    let length = header_length(&start)?;
    let data_bytes = size.checked_sub(LENGTH_BYTES + length).ok_or_else(|| {
        Error::input(format!(
            "is truncated: its header claims {length} bytes, and the whole file has {size}"
        ))
    })?;
    let mut json = start.split_off(LENGTH_BYTES as usize);
    let rest = length.saturating_sub(json.len() as u64);
    file.take(rest).read_to_end(&mut json).map_err(Error::unreadable)?;
    json.truncate(length as usize);
    Ok((json, data_bytes))
}

/// From the first bytes of a file.
fn header_length(start: &[u8]) -> Result<u64> {
    let length = (start.split_first_chunk())
        .filter(|(_, json)| json.trim_ascii_start().first().is_none_or(|byte| *byte == b'{'))
        .map(|(length, _)| u64::from_le_bytes(*length));
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let starts_with =
        |magic: &[u8]| text.get(..magic.len()).is_some_and(|own| own.eq_ignore_ascii_case(magic));
    let cause = match (length, IMPOSTORS.iter().find(|(magic, _)| starts_with(magic))) {
        (Some(length @ ..=MAX_HEADER_BYTES), _) => return Ok(length),
        (_, Some((_, what))) => *what,
        (Some(length), None) => &format!(
            "its header claims {length} bytes, over the format's limit of {MAX_HEADER_BYTES}"
        ),
        _ if start.is_empty() => "is empty",
        _ if start.len() < LENGTH_BYTES as usize => "is truncated: it is too short for a header",
        _ => "is not a safetensors file, which has a JSON header after its first 8 bytes",
    };
    Err(Error::input(cause))
}

fn parse(json: &[u8]) -> Result<Vec<(String, TensorInfo)>> {
    let (mut parser, mut current) = (serde_json::Deserializer::from_slice(json), None);
    let entries = parser.deserialize_map(Entries { current: &mut current });
    entries.and_then(|entries| parser.end().map(|()| entries)).map_err(|error| {
        let cause = error.to_string();
        let unknown =
            cause.strip_prefix("unknown variant `").and_then(|rest| rest.split('`').next());
        Error::input(match (current, unknown) {
            (Some(name), Some(dtype)) => format!(
                "tensor `{name}` has the unknown dtype `{}`; weights must be F32, F16 or BF16",
                dtype.escape_debug()
            ),
            (Some(name), None) => format!("its header is damaged at tensor `{name}`: {cause}"),
            (None, _) => format!("its header is damaged: {cause}"),
        })
    })
}

/// Keeps a repeated name, which a map would lose, and the name at which parsing stops.
struct Entries<'a> {
    current: &'a mut Option<String>,
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = Vec<(String, TensorInfo)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                map.next_value::<IgnoredAny>()?;
            } else if name.contains(char::is_control) {
                // Names are printed on terminals.
                return Err(A::Error::custom(format!("the name {name:?} has a control character")));
            } else {
                *self.current = Some(name);
                let info = map.next_value()?;
                entries.extend(self.current.take().map(|name| (name, info)));
            }
        }
        Ok(entries)
    }
}

/// `entries` are in the order of their places.
fn check_places(entries: &[(String, TensorInfo)], data_bytes: u64) -> Result<()> {
    let (mut reached, mut names) = (0, HashSet::new());
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in entries {
        let lie = |cause: String| Err(Error::input(format!("tensor `{name}` {cause}")));
        let bits = shape.iter().try_fold(dtype.bitsize(), |bits, size| bits.checked_mul(*size));
        let Some(bytes) = bits.map(|bits| bits.div_ceil(8)) else {
            return lie(format!("has the shape {shape:?}, whose size does not fit in 64 bits"));
        };
        if !names.insert(name) {
            return lie("is in the header twice".into());
        }
        if end.checked_sub(*start) != Some(bytes) {
            return lie(format!(
                "needs {bytes} bytes as {dtype} {shape:?}, and the header gives it {start} to {end}"
            ));
        }
        if *start != reached {
            return lie(format!(
                "starts at byte {start}, and the data before it ends at {reached}"
            ));
        }
        reached = *end;
    }
    match reached as u64 {
        end if end > data_bytes => Err(Error::input(format!(
            "is truncated: its header describes {end} bytes of data, and the file has {data_bytes}"
        ))),
        end if end < data_bytes => Err(Error::input(format!(
            "has {data_bytes} bytes of data, and its header describes only {end}"
        ))),
        _ => Ok(()),
    }
}
