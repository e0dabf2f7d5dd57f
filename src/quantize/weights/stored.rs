//! A tensor in a file, and the reading of its elements.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use half::{bf16, f16};
use safetensors::Dtype;

use crate::error::{Error, Result};
use crate::format::{Extent, Format};

/// The most that one read takes: small enough for a second-level cache.
const PIECE_ELEMENTS: usize = 1 << 16;

#[derive(Debug, Clone)]
pub(in crate::quantize) struct Stored {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub file: Arc<Path>,
    pub start_byte: u64,
}

impl Stored {
    /// `None` for a dtype that cannot be read.
    pub fn format(&self) -> Option<Format> {
        match self.dtype {
            Dtype::F32 => Some(Format::F32),
            Dtype::F16 => Some(Format::F16),
            Dtype::BF16 => Some(Format::Bf16),
            _ => None,
        }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        (self.elements() * self.dtype.bitsize()).div_ceil(8) as u64
    }

    /// `cause` goes on from the tensor's name: "is empty".
    pub fn error(&self, cause: impl Display) -> Error {
        Error::input(format!("tensor `{}` {cause}", self.name)).context(self.file.display())
    }

    pub fn reader(&self) -> Result<Reader<'_>> {
        let format = self.format().ok_or_else(|| self.unusable())?;
        let file = File::open(&self.file).map_err(|error| self.error(Error::unreadable(error)))?;
        Ok(Reader { tensor: self, format, file, bytes: Vec::new() })
    }

    /// Why its dtype cannot be read.
    pub fn unusable(&self) -> Error {
        self.error(format!("is stored as {}, and only F32, F16 and BF16 can be read", self.dtype))
    }

    /// The elements, in runs that are short enough to hold.
    pub fn pieces(&self) -> Vec<Range<usize>> {
        let elements = self.elements();
        let starts = (0..elements).step_by(PIECE_ELEMENTS);
        starts.map(|start| start..elements.min(start + PIECE_ELEMENTS)).collect()
    }

    /// `[2, 0]` for the element at this place in the data.
    fn index_of(&self, mut place: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (index, size) in index.iter_mut().zip(&self.shape).rev() {
            (*index, place) = (place % size, place / size);
        }
        index
    }
}

pub(in crate::quantize) struct Reader<'a> {
    tensor: &'a Stored,
    format: Format,
    file: File,
    bytes: Vec<u8>,
}

impl Reader<'_> {
    /// Fills `values` with the elements from `first` on.
    pub fn read(&mut self, first: usize, values: &mut [f32]) -> Result<()> {
        let width = self.tensor.dtype.bitsize() / 8;
        self.bytes.resize(values.len() * width, 0);
        let start = SeekFrom::Start(self.tensor.start_byte + (first * width) as u64);
        (self.file.seek(start).and_then(|_| self.file.read_exact(&mut self.bytes)))
            .map_err(|error| self.tensor.error(Error::unreadable(error)))?;
        match self.format {
            Format::F16 => decode(&self.bytes, values, |code| f16::from_le_bytes(code).to_f32()),
            Format::Bf16 => decode(&self.bytes, values, |code| bf16::from_le_bytes(code).to_f32()),
            _ => decode(&self.bytes, values, f32::from_le_bytes),
        }
        Ok(())
    }

    /// As [`Reader::read`], and refuses an element that is NaN or infinite.
    pub fn read_finite(&mut self, first: usize, values: &mut [f32]) -> Result<Extent> {
        self.read(first, values)?;
        Extent::of(values).map_err(|_| {
            let at = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
            let index = self.tensor.index_of(first + at);
            self.tensor.error(format!("has {} at {index:?}; values must be finite", values[at]))
        })
    }
}

fn decode<const WIDTH: usize>(bytes: &[u8], values: &mut [f32], one: impl Fn([u8; WIDTH]) -> f32) {
    for (value, code) in values.iter_mut().zip(bytes.as_chunks().0) {
        *value = one(*code);
    }
}
