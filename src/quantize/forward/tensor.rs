//! The tensors that fill a model's slots: where they lie in its files, and their reading.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::loaded::{Loaded, Weights};
use crate::backend::host_memory;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::kernel::forward::{Cpu, Matrix};
use crate::network::blueprint::{Slot, Tensors};
use crate::quantize::weights::Stored;
use crate::units::Bytes;

#[derive(Clone)]
pub(in crate::quantize) struct Tensor {
    /// As the file has it.
    pub name: String,
    pub format: Format,
    pub(super) shape: Vec<usize>,
    /// The file holds it as inputs by outputs.
    pub(super) is_transposed: bool,
    pub(super) file: Arc<Path>,
    pub(super) start_byte: u64,
}

/// Refuses what would take more memory than is free.
pub(in crate::quantize) fn check_memory(needed: Bytes) -> Result<()> {
    let free = host_memory::available();
    if needed > free {
        return Err(Error::input(format!(
            "the weights need {needed} of memory, and {free} is free"
        )));
    }
    Ok(())
}

/// The matrices and the vectors of `slots`, among the tensors of the checkpoint at `path`. A tensor that
/// fills no slot is refused if `is_needed` says so of its bare name, since it means another config.
pub(super) fn find_all(
    (path, stored): (&Path, &[Stored]),
    slots: &Tensors,
    is_transposed: impl Fn(usize) -> bool,
    is_needed: impl Fn(&str) -> bool,
) -> Result<[Vec<Tensor>; 2]> {
    let mut by_name =
        HashMap::<_, _>::from_iter(stored.iter().map(|one| (slots.bare(&one.name), one)));
    let mut find = |slot: &Slot, is_transposed: bool| {
        let own = by_name.remove(&slot.name).ok_or_else(|| lacks(path, &slot.name))?;
        let format = own.format().ok_or_else(|| own.unusable())?;
        let Stored { name, shape, file, start_byte, .. } = own.clone();
        let tensor = Tensor { name, format, shape, is_transposed, file, start_byte };
        let [rows, cols] = slot.shape;
        match &slot.axes {
            Some(axes) if *axes == tensor.shape => {
                Ok(Tensor { shape: slot.shape.into(), ..tensor })
            }
            Some(axes) => Err(tensor.misshapen(axes)),
            None => tensor.checked(if is_transposed { [cols, rows] } else { [rows, cols] }),
        }
    };
    let matrices =
        slots.matrices.iter().enumerate().map(|(at, slot)| find(slot, is_transposed(at)));
    let matrices = matrices.collect::<Result<_>>()?;
    let vectors = slots.vectors.iter().map(|slot| find(slot, false)).collect::<Result<_>>()?;
    let is_left_over = |name: String| by_name.contains_key(&name) && is_needed(&name);
    match stored.iter().find(|one| is_left_over(slots.bare(&one.name))) {
        Some(tensor) => Err(tensor.error("is no part of the network that config.json describes")),
        None => Ok([matrices, vectors]),
    }
}

/// `input_run` gives that of a format and a width.
pub(super) fn read_all<B: AsRef<Tensors>>(
    blueprint: B,
    [matrices, vectors]: [&[Tensor]; 2],
    input_run: impl Fn(Format, usize) -> Option<usize>,
) -> Result<Loaded<B>> {
    let vectors = Arc::new(vectors.iter().map(Tensor::vector).collect::<Result<_>>()?);
    let weights = |(tensor, slot): (&Tensor, &Slot)| {
        let matrix = Arc::new(tensor.matrix(slot.shape)?);
        Ok(Weights { matrix, input_run: input_run(tensor.format, slot.shape[1]) })
    };
    let matrices = matrices.iter().zip(&blueprint.as_ref().matrices).map(weights);
    let matrices = matrices.collect::<Result<_>>()?;
    Ok(Loaded { blueprint: Arc::new(blueprint), matrices, vectors, cpu: Cpu::new()? })
}

pub(super) fn lacks(path: &Path, tensor: &str) -> Error {
    Error::input(format!("lacks the tensor `{tensor}`, which its architecture has"))
        .context(path.display())
}

impl Tensor {
    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::input(format!("tensor `{}` {cause}", self.name)).context(self.file.display())
    }

    pub(super) fn checked(self, [rows, cols]: [usize; 2]) -> Result<Self> {
        if self.shape == [rows, cols] || rows == 1 && self.shape == [cols] {
            return Ok(self);
        }
        Err(self.misshapen(&[rows, cols]))
    }

    fn misshapen(&self, wanted: &[usize]) -> Error {
        let wanted = Vec::from_iter(wanted.iter().map(usize::to_string)).join("x");
        self.error(format!(
            "has the shape {:?}, and the architecture calls for {wanted}",
            self.shape
        ))
    }

    fn cols(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    fn row_bytes(&self) -> u64 {
        self.format.row_code_bytes(self.cols() as u64)
    }

    pub(super) fn bytes(&self) -> u64 {
        (self.shape.iter().product::<usize>() / self.cols()) as u64 * self.row_bytes()
    }

    /// The codes from a row on.
    fn read(&self, first_row: usize, codes: &mut [u8]) -> Result<()> {
        let start = SeekFrom::Start(self.start_byte + first_row as u64 * self.row_bytes());
        (File::open(&self.file)
            .and_then(|mut file| file.seek(start).and_then(|_| file.read_exact(codes))))
        .map_err(|error| self.error(Error::unreadable(error)))?;
        // An exponent of all ones is an infinity or a NaN. It lies in an element's last two bytes.
        let (step, exponent) = match self.format {
            Format::F32 => (2, 0x7f80),
            Format::Bf16 => (1, 0x7f80),
            Format::F16 => (1, 0x7c00),
            _ => return Ok(()),
        };
        let halves = codes.as_chunks().0.iter().enumerate();
        let is_bad = |(at, half): (usize, &[u8; 2])| {
            (at + 1) & (step - 1) == 0 && u16::from_le_bytes(*half) & exponent == exponent
        };
        match halves.fold(false, |found, half| found | is_bad(half)) {
            true => Err(self.error("has a NaN or an infinity; values must be finite")),
            false => Ok(()),
        }
    }

    fn vector(&self) -> Result<Vec<f32>> {
        let (mut codes, mut values) = (vec![0; self.bytes() as usize], vec![0.0; self.cols()]);
        self.read(0, &mut codes)?;
        self.format.decode_row(&codes, 1.0, &mut values);
        Ok(values)
    }

    fn matrix(&self, [rows, cols]: [usize; 2]) -> Result<Matrix> {
        if !self.is_transposed {
            return Matrix::new(self.format, [rows, cols], Vec::new(), |own, codes| {
                self.read(own.start, codes)
            });
        }
        let mut all = vec![0; self.bytes() as usize];
        self.read(0, &mut all)?;
        Matrix::new(self.format, [rows, cols], Vec::new(), |own, codes| {
            match self.format {
                Format::F32 => copy_columns::<4>(&all, rows, own, codes),
                _ => copy_columns::<2>(&all, rows, own, codes),
            }
            Ok(())
        })
    }
}

/// Some columns of a matrix of this width become rows.
fn copy_columns<const BYTES: usize>(
    matrix: &[u8],
    width: usize,
    columns: Range<usize>,
    rows: &mut [u8],
) {
    let (from, to) = (matrix.as_chunks::<BYTES>().0, rows.as_chunks_mut::<BYTES>().0);
    let height = from.len() / width;
    for (at, row) in from.chunks(width).enumerate() {
        for (column, element) in row[columns.clone()].iter().enumerate() {
            to[column * height + at] = *element;
        }
    }
}
