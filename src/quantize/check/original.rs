//! The model as it is stored, and the lowering of a threshold until a copy under the plan is near enough.

use std::collections::HashMap;

use crate::error::Result;
use crate::format::Scheme;
use crate::network::blueprint::Tensors;
use crate::quantize::accuracy::Encoder;
use crate::quantize::forward::{Loaded, Tensor};
use crate::quantize::matrix::Matrix;
use crate::quantize::samples::Samples;
use crate::quantize::{Layer, Sensitivity};

/// A plan is tightened through these, times each power of ten.
const THRESHOLD_DIGITS: [f64; 6] = [10.0, 7.0, 5.0, 3.0, 2.0, 1.5];
/// Under the error of any scheme of 16 bits.
const LEAST_THRESHOLD_POWER: i32 = 13;

pub(super) struct Original<B> {
    pub model: Loaded<B>,
    /// The matrix of the model that each tensor is.
    pub places: HashMap<String, usize>,
    names: Vec<String>,
}

impl<B: AsRef<Tensors> + Send + Sync> Original<B> {
    pub(super) fn new(model: Loaded<B>, matrices: &[Tensor]) -> Self {
        let names = Vec::from_iter(matrices.iter().map(|tensor| tensor.name.clone()));
        Self { model, places: names.iter().cloned().zip(0..).collect(), names }
    }

    /// `recorded` gives the rows that a matrix was multiplied by. There are none for a table that is
    /// only looked up.
    pub(super) fn samples<'a>(
        &self,
        layer: &Matrix<'_>,
        recorded: impl Fn(usize) -> &'a [f32],
    ) -> Option<Samples> {
        let index = *self.places.get(&layer.tensor.name)?;
        let (rows, mut samples) = (recorded(index), Samples::default());
        let is_usable = self.model.matrices[index].matrix.shape()[1] == layer.cols
            && rows.iter().any(|x| *x != 0.0);
        is_usable.then(|| {
            rows.chunks(layer.cols).for_each(|row| samples.push(row));
            samples
        })
    }

    /// Lowers the threshold until the plan `passes`, and gives its figures.
    pub(super) fn tighten<Figures>(
        &self,
        found: &mut Sensitivity,
        measure: impl Fn(&Sensitivity) -> Result<Figures>,
        passes: impl Fn(&Figures) -> bool,
    ) -> Result<Figures> {
        let first = found.threshold;
        let lower = (3..=LEAST_THRESHOLD_POWER)
            .flat_map(|power| THRESHOLD_DIGITS.map(|digits| digits / 10f64.powi(power)));
        let mut lower = lower.filter(|threshold| *threshold < first);
        let mut figures = measure(found)?;
        while !passes(&figures) {
            let Some(threshold) = lower.next() else { break };
            let before = self.schemes(found.layers());
            found.choose(threshold, false);
            if self.schemes(found.layers()) != before {
                figures = measure(found)?;
            }
        }
        Ok(figures)
    }

    pub(super) fn under_plan(&self, found: &Sensitivity) -> Result<Loaded<B>> {
        Encoder { original: &self.model, importance: None, rounds_activations: false }
            .decoder(&self.schemes(found.layers()))
    }

    fn schemes(&self, layers: &[Layer]) -> Vec<Scheme> {
        let planned =
            HashMap::<_, _>::from_iter(layers.iter().map(|layer| (&layer.name, layer.recommended)));
        let stored = self.model.matrices.iter().map(|own| Scheme::from(own.matrix.format()));
        self.names
            .iter()
            .zip(stored)
            .map(|(name, stored)| planned.get(name).copied().unwrap_or(stored))
            .collect()
    }
}
