//! Which tensors are layers, what each does, and how it lies in its file.
//!
//! A weight file holds no graph, so this goes by PyTorch's layouts and by the usual names.

use std::ops::Range;

use super::name::Name;
use super::role::{Role, mark_first_conv, mark_possible_heads, mark_tables, mark_vocabulary};
use super::weights::{Reader, Stored};
use crate::error::Result;
use crate::format::Format;

/// Forty times the widest layer of VGG. The Gaussian inputs take 256 bytes a column.
const MAX_COLS: usize = 1 << 20;

/// A layer's weights, with a row for each output. Blocks run along the rows.
#[derive(Debug)]
pub(super) struct Matrix<'a> {
    pub tensor: &'a Stored,
    pub format: Format,
    pub role: Role,
    /// It was not recognised as a head, and nothing shows that it is none.
    pub may_be_head: bool,
    pub rows: usize,
    pub cols: usize,
    /// The file holds it as [in, out], or as a stack of such matrices.
    pub transposed: bool,
}

impl Matrix<'_> {
    /// The width of its input: of a matrix's, or a convolution's channels.
    pub(super) fn channels(&self) -> usize {
        let shape = &self.tensor.shape;
        shape[if self.transposed { shape.len() - 2 } else { 1 }]
    }

    pub(super) fn read_rows(
        &self,
        reader: &mut Reader<'_>,
        mut rows: Range<usize>,
    ) -> Result<Vec<f32>> {
        let mut values = vec![0.0; rows.len() * self.cols];
        if !self.transposed {
            return reader.read(rows.start * self.cols, &mut values).map(|()| values);
        }
        let (outputs, first) = (self.tensor.shape[self.tensor.shape.len() - 1], rows.start);
        while !rows.is_empty() {
            let (matrix, output) = (rows.start / outputs, rows.start % outputs);
            let mut column = vec![0.0; rows.len().min(outputs - output)];
            let part = &mut values[(rows.start - first) * self.cols..];
            for col in 0..self.cols {
                reader.read((matrix * self.cols + col) * outputs + output, &mut column)?;
                for (row, value) in part.chunks_exact_mut(self.cols).zip(&column) {
                    row[col] = *value;
                }
            }
            rows.start += column.len();
        }
        Ok(values)
    }
}

/// The layers among `tensors`, and the rest: biases, norms, masks and counters.
pub(super) fn sort_out(tensors: &[Stored]) -> Result<(Vec<Matrix<'_>>, Vec<&Stored>)> {
    let conventions = Conventions::of(tensors);
    let (mut layers, mut rest) = (Vec::new(), Vec::new());
    for tensor in tensors {
        match tensor.format() {
            Some(_) if tensor.elements() == 0 => {
                return Err(tensor.error(format!("is empty: its shape is {:?}", tensor.shape)));
            }
            Some(format) if is_layer(tensor) => layers.push(conventions.matrix(tensor, format)?),
            None if is_unreadable_layer(tensor) => return Err(tensor.unusable()),
            _ => rest.push(tensor),
        }
    }
    mark_first_conv(&mut layers);
    mark_tables(&mut layers);
    mark_vocabulary(&mut layers, &rest);
    mark_possible_heads(&mut layers);
    Ok((layers, rest))
}

/// Whether a tensor that is no layer must still be finite. A mask need not be, nor the one value
/// that fairseq saves uninitialised.
pub(super) fn must_be_finite(tensor: &Stored) -> bool {
    let name = Name::of(tensor);
    tensor.format().is_some() && !name.is_mask(tensor.shape.len()) && name.last() != "_float_tensor"
}

fn is_layer(tensor: &Stored) -> bool {
    let name = Name::of(tensor);
    let long_sides = tensor.shape.iter().filter(|size| **size > 1).count();
    // A head with one output is a layer; a class token of [1, 1, width] is not.
    tensor.shape.len() > 1 && !name.is_elementwise() && (long_sides > 1 || name.last() == "weight")
}

/// Without it the plan would be of a part of the model, and if the model is quantised already, its
/// scales would pass for layers.
fn is_unreadable_layer(tensor: &Stored) -> bool {
    let name = Name::of(tensor);
    // Flags and PyTorch's own type for indices are the two in which no one packs weights.
    let may_hold_weights = !matches!(tensor.dtype.to_string().as_str(), "BOOL" | "I64");
    tensor.shape.len() > 1 && name.is_packed_weights()
        || may_hold_weights && is_layer(tensor) && !name.is_index()
}

/// What a model's tensors tell together, and no single one does.
struct Conventions {
    transposes_conv1d: bool,
    transposes_experts: bool,
    has_experts: bool,
    /// Most layers are called `weight` or `proj`, so another name marks another use.
    names_weights: bool,
}

impl Conventions {
    fn of(tensors: &[Stored]) -> Self {
        let layers = Vec::from_iter(tensors.iter().filter(|tensor| is_layer(tensor)));
        let named = layers.iter().filter(|layer| !Name::of(layer).is_its_own()).count();
        Self {
            transposes_conv1d: tensors.iter().any(shows_transposed_conv1d),
            transposes_experts: shows_transposed_experts(&layers),
            has_experts: layers.iter().any(|layer| Name::of(layer).is_expert(layer.shape.len())),
            names_weights: 2 * named > layers.len(),
        }
    }

    fn matrix<'a>(&self, tensor: &'a Stored, format: Format) -> Result<Matrix<'a>> {
        let (name, elements, rank) = (Name::of(tensor), tensor.elements(), tensor.shape.len());
        let (first, last) = (tensor.shape[0], tensor.shape[rank - 1]);
        let transposed = match rank {
            2 => name.is_always_transposed() || self.transposes_conv1d && name.is_conv1d(),
            3 => self.transposes_experts && name.is_expert(rank),
            _ => false,
        } || name.last() == "kernel";
        let outputs = if transposed { last } else { first };
        let inputs = if transposed { tensor.shape[rank - 2] } else { last };
        let (role, cols) = match rank {
            _ if name.is_decay() => (Role::Parameter, inputs),
            _ if name.is_expert(rank) => (Role::Expert, inputs),
            2 if transposed && name.is_conv1d() => (Role::Linear, inputs),
            2 if self.has_experts && name.is_router() => (Role::Router, inputs),
            2 if name.is_head() => (Role::Head, inputs),
            _ if name.is_embedding() && (rank == 2 || first == 1) => (Role::Embedding, inputs),
            _ if self.names_weights && name.is_its_own() => (Role::Parameter, inputs),
            2 => (Role::Linear, inputs),
            _ if name.is_head() => (Role::Head, elements / outputs),
            _ => (Role::Conv, elements / outputs),
        };
        if cols > MAX_COLS {
            return Err(tensor.error(format!("has rows of {cols}, over the limit of {MAX_COLS}")));
        }
        Ok(Matrix {
            tensor,
            format,
            role,
            may_be_head: false,
            rows: elements / cols,
            cols,
            transposed,
        })
    }
}

/// These layers widen or narrow their input, so their shapes tell which side it is on.
fn shows_transposed_conv1d(tensor: &Stored) -> bool {
    let name = Name::of(tensor);
    match (name.owner(), &tensor.shape[..]) {
        ("c_attn" | "c_fc", [first, second]) => first < second,
        ("c_proj", [first, second]) => first > second && name.has(|part| part == "mlp"),
        _ => false,
    }
}

/// `gate_up_proj` has twice as many outputs as `down_proj` has inputs, which fits one layout only.
fn shows_transposed_experts(layers: &[&Stored]) -> bool {
    let stack = |owner: &str| {
        let is_it = |layer: &&&Stored| layer.shape.len() == 3 && Name::of(layer).owner() == owner;
        layers.iter().find(is_it).map(|layer| (layer.shape[1], layer.shape[2]))
    };
    let pair = stack("gate_up_proj").zip(stack("down_proj"));
    pair.is_some_and(|(up, down)| up.0 == down.1 && down.0.checked_mul(2) == Some(up.1))
}
