//! Makes a quantised copy of a model in memory.

use std::sync::Arc;

use rayon::prelude::*;

use super::Importance;
use crate::error::Result;
use crate::format::{Extent, Format, Scheme, WeightedEncoder};
use crate::kernel::forward::{Matrix, PANEL_ROWS};
use crate::network::blueprint::{Blueprint, Tensors};
use crate::quantize::forward::{Loaded, Weights, check_memory};
use crate::units::Bytes;

/// How many activations share a scale in a product with weights in this format, if that rounds them
/// to 8 bits. In ggml's types it is a block, as in llama.cpp.
pub(in crate::quantize) fn input_run(format: Format, cols: usize) -> Option<usize> {
    format.quant().map(|quant| quant.elements).or(format.activation_run(cols))
}

pub(in crate::quantize) struct Encoder<'a, B = Blueprint> {
    pub original: &'a Loaded<B>,
    pub importance: Option<&'a Importance>,
    pub rounds_activations: bool,
}

// Derived ones would ask the same of `B`.
impl<B> Clone for Encoder<'_, B> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B> Copy for Encoder<'_, B> {}

impl<B: AsRef<Tensors> + Send + Sync> Encoder<'_, B> {
    /// `schemes` has one for each matrix.
    pub fn decoder(&self, schemes: &[Scheme]) -> Result<Loaded<B>> {
        let added = self.original.matrices.iter().zip(schemes).filter_map(|(own, scheme)| {
            let ([rows, cols], format) = (own.matrix.shape(), held_as(*scheme));
            format
                .matrix_bytes(rows as u64, cols as u64)
                .filter(|_| *scheme != own.matrix.format().into())
        });
        check_memory(Bytes::new(added.map(Bytes::get).sum()))
            .map_err(|error| error.context("the quantised model"))?;
        let matrices =
            schemes.iter().enumerate().map(|(index, scheme)| self.weights(index, *scheme));
        Ok(self.original.with_matrices(matrices.collect::<Result<_>>()?))
    }

    pub fn weights(&self, index: usize, scheme: Scheme) -> Result<Weights> {
        let own = &self.original.matrices[index];
        if scheme == own.matrix.format().into() {
            return Ok(own.clone());
        }
        let [rows, cols] = own.matrix.shape();
        let matrix = Arc::new(self.rows(index, &Vec::from_iter(0..rows), scheme)?);
        Ok(Weights { matrix, input_run: self.input_run(scheme, cols) })
    }

    fn input_run(&self, scheme: Scheme, cols: usize) -> Option<usize> {
        input_run(scheme.format()?, cols).filter(|_| self.rounds_activations)
    }

    /// A matrix of some rows of one of the original's.
    pub fn rows(&self, index: usize, rows: &[usize], scheme: Scheme) -> Result<Matrix> {
        let (source, format) = (&self.original.matrices[index].matrix, held_as(scheme));
        let in_tensor = |error: crate::error::Error| {
            error.context(&(*self.original.blueprint).as_ref().matrices[index].name)
        };
        let cols = source.shape()[1];
        let width = cols.next_multiple_of(format.block_elements());
        let read = |rows: &[usize]| {
            let mut values = vec![0.0; rows.len() * width];
            rows.iter()
                .zip(values.chunks_mut(width))
                .for_each(|(row, to)| source.read_row(*row, &mut to[..cols]));
            values
        };
        // Only these need to see the whole tensor first.
        let mut extents = Vec::new();
        if scheme.format().is_none_or(|format| format.outer_scales(1) > 0) {
            let of_row = |row: &usize| Extent::of(&read(&[*row])[..cols]);
            extents =
                rows.par_iter().with_min_len(PANEL_ROWS).map(of_row).collect::<Result<_>>()?;
        }
        let tensor = extents.iter().copied().reduce(Extent::union);
        let scale = |own: &Extent| {
            format.outer_scale(tensor.filter(|_| !format.has_row_scale()).unwrap_or(*own).largest())
        };
        let scales = Vec::from_iter(extents.iter().map(scale));
        let mut importance = self.importance.and_then(|own| own.of(index)).map(Vec::from);
        importance.iter_mut().for_each(|own| own.resize(width, 0.0));
        let weighted = WeightedEncoder::new(format, importance.as_deref());

        Matrix::new(format, [rows.len(), cols], scales.clone(), |own, codes| {
            let values = read(&rows[own.clone()]);
            let quantiser = scheme
                .quantiser(tensor.map_or_else(|| Extent::of(&values), Ok)?)
                .map_err(in_tensor)?;
            if let Some(weighted) = weighted {
                self.original.cpu.vectorised(
                    #[inline(always)]
                    || weighted.encode(&values, width, codes),
                );
                return Ok(());
            }
            let (mut levels, row_bytes) = (vec![0.0; cols], codes.len() / own.len());
            for ((row, values), codes) in
                own.zip(values.chunks(width)).zip(codes.chunks_mut(row_bytes))
            {
                let mut values = &values[..cols];
                if scheme.format().is_none() {
                    quantiser.round_trip_row(values, &mut levels);
                    values = &levels;
                }
                format.encode_row(values, scales.get(row).copied().unwrap_or(1.0), codes);
            }
            Ok(())
        })
    }
}

/// Min-max has no codec, so its levels are held as floats.
fn held_as(scheme: Scheme) -> Format {
    scheme.format().unwrap_or(Format::F32)
}
