//! The values of a GGUF header, read in order. No length is trusted before it is held to the file's.

use std::io::{BufReader, Read, Seek};

use crate::error::{Error, Result};

/// Some ten times a header with the largest tokenizer.
pub(crate) const MOST_HEADER_BYTES: u64 = 128 << 20;
/// Longer texts are chat templates and whole tokenizers, which nothing here reads.
const MOST_KEPT_TEXT_BYTES: u64 = 1024;
/// A list of use has an entry for each layer.
const MOST_KEPT_ENTRIES: u64 = 1024;

const TEXT: u32 = 8;
const LIST: u32 = 9;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Value {
    /// A switch too. It is exact for every size that is read.
    Number(f64),
    Numbers(Vec<f64>),
    Text(String),
    Skipped,
}

pub(super) struct Source<R> {
    reader: BufReader<R>,
    pub position: u64,
    pub file_bytes: u64,
}

impl<R: Read + Seek> Source<R> {
    pub(super) fn new(reader: R, file_bytes: u64) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, reader), position: 0, file_bytes }
    }

    fn check_room(&self, bytes: u64) -> Result<()> {
        match self.position.saturating_add(bytes) {
            end if end > self.file_bytes => Err(Error::input(format!(
                "is truncated or damaged: its header runs past the file's {} bytes",
                self.file_bytes
            ))),
            end if end > MOST_HEADER_BYTES => Err(Error::input(format!(
                "its header is over the limit of {} MiB",
                MOST_HEADER_BYTES >> 20
            ))),
            _ => Ok(()),
        }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.check_room(bytes.len() as u64)?;
        self.position += bytes.len() as u64;
        self.reader.read_exact(bytes).map_err(Error::unreadable)
    }

    fn skip(&mut self, bytes: u64) -> Result<()> {
        self.check_room(bytes)?;
        self.position += bytes;
        self.reader.seek_relative(bytes as i64).map_err(Error::unreadable)
    }

    pub(super) fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// `None` for one that is too long to keep.
    fn text(&mut self) -> Result<Option<String>> {
        let length = self.u64()?;
        if length > MOST_KEPT_TEXT_BYTES {
            return self.skip(length).map(|()| None);
        }
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Of a key or a tensor. Names are printed on terminals.
    pub(super) fn name(&mut self) -> Result<String> {
        let name = self.text()?.filter(|name| !name.contains(crate::text::is_control));
        name.ok_or_else(|| damaged("a name is too long, or has a control character"))
    }

    pub(super) fn value(&mut self) -> Result<Value> {
        match self.u32()? {
            TEXT => Ok(self.text()?.map_or(Value::Skipped, Value::Text)),
            LIST => self.list(),
            kind => self.number(kind).map(Value::Number),
        }
    }

    fn list(&mut self) -> Result<Value> {
        let (kind, count) = (self.u32()?, self.u64()?);
        let bytes = count.saturating_mul(if kind == TEXT { 8 } else { number_bytes(kind)? });
        self.check_room(bytes)?;
        if kind == TEXT {
            (0..count).try_for_each(|_| self.u64().and_then(|length| self.skip(length)))?;
        } else if count > MOST_KEPT_ENTRIES {
            self.skip(bytes)?;
        } else {
            let numbers = (0..count).map(|_| self.number(kind));
            return numbers.collect::<Result<_>>().map(Value::Numbers);
        }
        Ok(Value::Skipped)
    }

    /// Every entry of a value, however many, or `None` if it is no list.
    #[cfg(feature = "accuracy")]
    pub(super) fn whole_list(&mut self) -> Result<Option<Vec<Value>>> {
        /// Some sixteen times the largest vocabulary.
        const MOST_ENTRIES: u64 = 1 << 22;
        if self.u32()? != LIST {
            return Ok(None);
        }
        let (kind, count) = (self.u32()?, self.u64()?);
        if count > MOST_ENTRIES {
            return Err(damaged(format!("a list is over the limit of {MOST_ENTRIES} entries")));
        }
        let entry = |_| match kind {
            TEXT => Ok(self.text()?.map_or(Value::Skipped, Value::Text)),
            _ => self.number(kind).map(Value::Number),
        };
        (0..count).map(entry).collect::<Result<_>>().map(Some)
    }

    fn number(&mut self, kind: u32) -> Result<f64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes[..number_bytes(kind)? as usize])?;
        let bits = u64::from_le_bytes(bytes);
        Ok(match kind {
            1 => f64::from(bits as i8),
            3 => f64::from(bits as i16),
            5 => f64::from(bits as i32),
            11 => bits as i64 as f64,
            6 => f64::from(f32::from_bits(bits as u32)),
            12 => f64::from_bits(bits),
            _ => bits as f64,
        })
    }
}

fn number_bytes(kind: u32) -> Result<u64> {
    match kind {
        0 | 1 | 7 => Ok(1),
        2 | 3 => Ok(2),
        4..=6 => Ok(4),
        10..=12 => Ok(8),
        LIST => Err(damaged("a list holds lists, which llama.cpp does not read either")),
        _ => Err(damaged(format!("a value has the unknown type {kind}"))),
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("its header is damaged: {cause}"))
}
