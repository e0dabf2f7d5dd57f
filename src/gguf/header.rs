//! The header of one GGUF file: its metadata, then the name, shape, type and place of each tensor.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use super::source::{Source, Value, damaged};
use super::{Gguf, Tensor, TensorType};
use crate::error::{Error, Result};

pub(super) const MAGIC: &[u8; 4] = b"GGUF";
const MOST_KEYS: u64 = 4096;
/// Some fifty times those of the largest models.
pub(super) const MOST_TENSORS: u64 = 65_536;
const MOST_DIMENSIONS: u32 = 4;
pub(super) const USUAL_ALIGNMENT_BYTES: u64 = 32;

pub(super) fn read(path: &Path) -> Result<Gguf> {
    let read = || {
        let found = fs::metadata(path).map_err(Error::unreadable)?;
        if !found.is_file() {
            return Err(Error::input("is not a plain file, and its size must be known"));
        }
        parse(Source::new(File::open(path).map_err(Error::unreadable)?, found.len()), path.into())
    };
    read().map_err(|error| error.context(path.display()))
}

fn parse(mut source: Source<impl Read + Seek>, file: Arc<Path>) -> Result<Gguf> {
    check_start(&mut source)?;
    let (tensor_count, key_count) = (source.u64()?, source.u64()?);
    for (count, most, what) in
        [(tensor_count, MOST_TENSORS, "tensors"), (key_count, MOST_KEYS, "keys")]
    {
        if count > most {
            return Err(Error::input(format!(
                "its header claims {count} {what}, over the limit of {most}"
            )));
        }
    }
    let mut metadata = BTreeMap::new();
    for _ in 0..key_count {
        let key = source.name()?;
        if metadata.insert(key.clone(), source.value()?).is_some() {
            return Err(damaged(format!("it has the key `{key}` twice")));
        }
    }
    let alignment = match metadata.get("general.alignment") {
        None => USUAL_ALIGNMENT_BYTES,
        Some(Value::Number(bytes)) if (*bytes as u32).is_power_of_two() => *bytes as u64,
        Some(_) => return Err(damaged("`general.alignment` is no power of two")),
    };
    let mut tensors =
        (0..tensor_count).map(|_| tensor(&mut source, &file)).collect::<Result<Vec<_>>>()?;
    place(&mut tensors, source.position.next_multiple_of(alignment), alignment, source.file_bytes)?;
    Ok(Gguf { metadata, tensors, files: vec![file.to_path_buf()] })
}

fn check_start(source: &mut Source<impl Read + Seek>) -> Result<()> {
    if source.file_bytes == 0 {
        return Err(Error::input("is empty"));
    }
    let cause = match &source.bytes()? {
        MAGIC => match source.u32()? {
            2 | 3 => return Ok(()),
            version if version.swap_bytes() <= 3 && version > 0 => {
                "is a big-endian GGUF file, which is not read"
            }
            version => &format!("is GGUF version {version}, and only 2 and 3 are read"),
        },
        b"vers" => "is a Git LFS pointer, not the model; run `git lfs pull`",
        [b'<', ..] => "is a web page, not the model; download the raw file",
        b"lmgg" | b"fmgg" | b"tjgg" => {
            "is in the GGML format that came before GGUF; convert the model again"
        }
        _ => "is not a GGUF file, which starts with those four letters",
    };
    Err(Error::input(cause))
}

/// Its `start_byte` is still from the start of the data.
fn tensor(source: &mut Source<impl Read + Seek>, file: &Arc<Path>) -> Result<Tensor> {
    let name = source.name()?;
    let lie = |cause: String| damaged(format!("tensor `{name}` {cause}"));
    let rank = source.u32()?;
    if rank > MOST_DIMENSIONS {
        return Err(lie(format!("has {rank} dimensions")));
    }
    let mut shape = (0..rank).map(|_| source.u64()).collect::<Result<Vec<_>>>()?;
    shape.reverse();
    let id = source.u32()?;
    let kind = TensorType::with_id(id).ok_or_else(|| {
        Error::input(format!("tensor `{name}` has the unknown or retired ggml type {id}"))
    })?;
    let cols = shape.last().copied().unwrap_or(1);
    if !cols.is_multiple_of(kind.block_elements) {
        return Err(lie(format!(
            "has rows of {cols}, which are not whole blocks of {}",
            kind.name
        )));
    }
    // With an empty dimension the others could be of any size.
    let most = shape.iter().try_fold(kind.block_bytes, |all, size| all.checked_mul(*size.max(&1)));
    if most.is_none() {
        return Err(lie(format!("has the shape {shape:?}, whose size does not fit in 64 bits")));
    }
    Ok(Tensor { name, shape, kind, file: file.clone(), start_byte: source.u64()? })
}

/// As ggml demands, each tensor follows the one before, so a false shape or type shows.
fn place(tensors: &mut [Tensor], data_start: u64, alignment: u64, file_bytes: u64) -> Result<()> {
    tensors.sort_by_key(|tensor| (tensor.start_byte, tensor.bytes()));
    let mut end = 0u64;
    for tensor in &*tensors {
        if end.checked_next_multiple_of(alignment) != Some(tensor.start_byte) {
            return Err(damaged(format!(
                "tensor `{}` starts at byte {} of the data, and the one before it ends at {end}",
                tensor.name, tensor.start_byte
            )));
        }
        end = tensor.start_byte.saturating_add(tensor.bytes());
    }
    let needed = data_start.saturating_add(end);
    if needed > file_bytes && !tensors.is_empty() {
        return Err(Error::input(format!(
            "is truncated: its header describes {needed} bytes, and the file has {file_bytes}; download it again"
        )));
    }
    tensors.iter_mut().for_each(|tensor| tensor.start_byte += data_start);
    Ok(())
}
