//! A model's tensors in memory, and the products and lookups that every kind of model has.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;

use super::rows::{combine, round_activations};
use crate::kernel::forward::{Cpu, Matrix};
use crate::network::blueprint::Linear;

/// Sees the index of each matrix that is multiplied, and its inputs.
pub(in crate::quantize) type Observer<'a> = &'a mut dyn FnMut(usize, &[f32]);

/// `B` says what is computed from the tensors. A clone shares them.
pub(in crate::quantize) struct Loaded<B> {
    pub blueprint: Arc<B>,
    pub matrices: Vec<Weights>,
    pub(super) vectors: Arc<Vec<Vec<f32>>>,
    pub cpu: Cpu,
}

#[derive(Clone)]
pub(in crate::quantize) struct Weights {
    pub matrix: Arc<Matrix>,
    /// Its inputs are rounded to 8 bits, with a scale for each so many.
    pub input_run: Option<usize>,
}

impl<B> Clone for Loaded<B> {
    fn clone(&self) -> Self {
        self.with_matrices(self.matrices.clone())
    }
}

impl<B> Loaded<B> {
    pub fn with_matrices(&self, matrices: Vec<Weights>) -> Self {
        let Self { blueprint, vectors, cpu, .. } = self;
        Self { blueprint: blueprint.clone(), matrices, vectors: vectors.clone(), cpu: *cpu }
    }

    pub(super) fn look_up(&self, table: usize, rows: impl Iterator<Item = usize>) -> Vec<f32> {
        let (table, rows) = (&self.matrices[table].matrix, Vec::from_iter(rows));
        let width = table.shape()[1];
        let mut values = vec![0.0; rows.len() * width];
        values.par_chunks_mut(width).zip(rows).for_each(|(to, row)| table.read_row(row, to));
        values
    }

    pub(super) fn linear(
        &self,
        Linear { matrix: index, bias }: Linear,
        inputs: &[f32],
        observe: Observer<'_>,
    ) -> Vec<f32> {
        observe(index, inputs);
        let matrix = &self.matrices[index].matrix;
        let rows = matrix.shape()[0];
        let mut outputs = matrix.multiply(self.cpu, &self.rounded(index, inputs), 0..rows);
        if let Some(bias) = bias {
            combine(self.cpu, &mut outputs, (&self.vectors[bias], rows), |y, bias| y + bias);
        }
        outputs
    }

    pub(super) fn rounded<'a>(&self, matrix: usize, inputs: &'a [f32]) -> Cow<'a, [f32]> {
        let (Weights { matrix, input_run }, mut inputs) =
            (&self.matrices[matrix], Cow::from(inputs));
        if let Some(run) = input_run {
            round_activations(self.cpu, inputs.to_mut(), matrix.shape()[1], *run);
        }
        inputs
    }
}
