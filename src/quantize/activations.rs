//! The inputs that a user recorded for each layer, in a safetensors file.

use std::collections::HashMap;
use std::path::Path;

use super::Role;
use super::matrix::Matrix;
use super::samples::{Samples, normalise};
use super::weights::{Stored, read_header};
use crate::error::{Error, Result, nearest};
use crate::format::Extent;

/// A convolution's input has a patch at every pixel, which is far more than an estimate needs.
const MAX_PATCHES: usize = 1024;
const PATCH_SEED: u64 = 1;
/// Heads whose inputs a hook records, but whose weights are stored only as the embedding.
const TIED_HEADS: [&str; 6] = [
    "cls.predictions.decoder.weight",
    "lm_head.decoder.weight",
    "lm_head.weight",
    "output_projection.weight",
    "proj_out.weight",
    "vocab_projector.weight",
];

/// One layer's recorded inputs, whose shape is known to suit it.
#[derive(Debug)]
pub(super) struct Activations {
    tensor: Stored,
    form: Form,
}

#[derive(Debug, Clone, Copy)]
enum Form {
    /// `[..., cols]`.
    Vectors,
    /// `[batch, channels, ...]`, as a convolution with this many groups takes it.
    Images { groups: usize },
}

/// The activations of each of `layers`, where the file has them.
pub(super) fn assign(path: &Path, layers: &[Matrix<'_>]) -> Result<Vec<Option<Activations>>> {
    let tensors = read_header(path)?;
    if tensors.is_empty() {
        return Err(Error::input("has no tensors").context(path.display()));
    }
    let names = Vec::from_iter(layers.iter().map(|layer| layer.tensor.name.as_str()));
    let mut places: HashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    if let Some(tied) = layers.iter().position(|layer| layer.role == Role::TiedEmbedding) {
        for head in TIED_HEADS {
            places.entry(head).or_insert(tied);
        }
    }
    let place = |name: &str| places.get(name).or_else(|| places.get(&*format!("{name}.weight")));
    let mut assigned = Vec::from_iter(layers.iter().map(|_| None));
    for tensor in tensors {
        // A model with a head puts its body under one more name than the body's own file has.
        let found = place(&tensor.name).or_else(|| place(tensor.name.split_once('.')?.1));
        let at = *found.ok_or_else(|| {
            tensor.error(match nearest(&tensor.name, &names) {
                Some(name) => format!("names no layer; did you mean `{name}`?"),
                None => {
                    format!("names no layer; name it as its weights are, such as `{}`", names[0])
                }
            })
        })?;
        if let Some(Activations { tensor: other, .. }) = &assigned[at] {
            return Err(tensor.error(format!("and `{}` are inputs of the same layer", other.name)));
        }
        assigned[at] = Some(Activations { form: form_of(&tensor, &layers[at])?, tensor });
    }
    Ok(assigned)
}

fn form_of(tensor: &Stored, layer: &Matrix<'_>) -> Result<Form> {
    tensor.format().ok_or_else(|| tensor.unusable())?;
    let (shape, weights) = (&tensor.shape, &layer.tensor.shape);
    if tensor.elements() == 0 {
        return Err(tensor.error(format!("is empty: its shape is {shape:?}")));
    }
    let is_conv = weights.len() > 2 && layer.rows == weights[0];
    if is_conv && shape.len() == weights.len() {
        let groups = shape[1] / weights[1];
        if shape[1].is_multiple_of(weights[1]) && layer.rows.is_multiple_of(groups) {
            return Ok(Form::Images { groups });
        }
    } else if shape.last() == Some(&layer.cols) {
        return Ok(Form::Vectors);
    }
    let images = if is_conv { format!(" or [batch, {}, ...]", weights[1]) } else { String::new() };
    Err(tensor.error(format!(
        "has the shape {shape:?}, and `{}` takes [samples, {}]{images}",
        layer.tensor.name, layer.cols
    )))
}

impl Activations {
    /// The samples of each group of the layer's rows. Only a grouped convolution has several.
    pub(super) fn load(&self, layer: &Matrix<'_>) -> Result<Vec<Samples>> {
        let (mut groups, extent) = match self.form {
            Form::Vectors => self.vectors(layer.cols)?,
            Form::Images { groups } => self.patches(layer, groups)?,
        };
        let all = groups.iter_mut().flat_map(Samples::values_mut);
        let mut has_signal = false;
        for values in all {
            has_signal |= values.iter().any(|value| *value != 0.0);
            normalise(values, extent);
        }
        if !has_signal {
            return Err(self.tensor.error("gives only zeros, on which every scheme would pass"));
        }
        Ok(groups)
    }

    fn vectors(&self, cols: usize) -> Result<(Vec<Samples>, Extent)> {
        let (mut reader, mut sample) = (self.tensor.reader()?, vec![0.0; cols]);
        let (mut samples, mut extent) = (Samples::default(), Extent::of(&[])?);
        for first in (0..self.tensor.elements()).step_by(cols) {
            extent = extent.union(reader.read_finite(first, &mut sample)?);
            samples.push(&sample);
        }
        Ok((vec![samples], extent))
    }

    /// The weights do not say their stride or padding, so a patch may start at any pixel that
    /// leaves it inside the image. Beyond an image smaller than the kernel lie zeros.
    fn patches(&self, layer: &Matrix<'_>, groups: usize) -> Result<(Vec<Samples>, Extent)> {
        let (shape, kernel) = (&self.tensor.shape, &layer.tensor.shape[2..]);
        let (batch, sides) = (shape[0], &shape[2..]);
        let spans = sides.iter().zip(kernel).map(|(side, taps)| side.saturating_sub(*taps) + 1);
        let corners = offsets(&Vec::from_iter(spans), sides);
        let taps = offsets(kernel, sides);
        let mut chosen = fastrand::Rng::with_seed(PATCH_SEED)
            .choose_multiple(0..batch * corners.len(), MAX_PATCHES);
        chosen.sort_unstable();

        let (mut reader, mut extent) = (self.tensor.reader()?, Extent::of(&[])?);
        let mut image = vec![0.0; self.tensor.elements() / batch];
        let mut samples = Vec::from_iter((0..groups).map(|_| Samples::default()));
        for in_image in chosen.chunk_by(|a, b| a / corners.len() == b / corners.len()) {
            let first = in_image[0] / corners.len() * image.len();
            extent = extent.union(reader.read_finite(first, &mut image)?);
            for corner in in_image.iter().map(|place| corners[place % corners.len()]) {
                let patch =
                    Vec::from_iter(image.chunks(image.len() / shape[1]).flat_map(|plane| {
                        taps.iter()
                            .map(move |tap| tap.zip(corner).map_or(0.0, |(a, b)| plane[a + b]))
                    }));
                samples.iter_mut().zip(patch.chunks(layer.cols)).for_each(|(to, own)| to.push(own));
            }
        }
        Ok((samples, extent))
    }
}

/// Where each point of a box at the origin lies in a plane with these sides, if it does.
fn offsets(sizes: &[usize], sides: &[usize]) -> Vec<Option<usize>> {
    sizes.iter().zip(sides).fold(vec![Some(0)], |outer, (size, side)| {
        let along = |start: Option<usize>| {
            (0..*size).map(move |step| start.filter(|_| step < *side).map(|at| at * side + step))
        };
        outer.into_iter().flat_map(along).collect()
    })
}
