//! The memory and the time of a model under one plan.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Layer, Role};
use crate::error::Result;
use crate::format::Scheme;
use crate::model::Estimate;
use crate::op::{Matmul, Shape, Workload};
use crate::units::{Bytes, Seconds};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Savings {
    /// `None` for the model as it is stored.
    pub threshold: Option<f64>,
    /// Every tensor, with those that are not layers as they are stored.
    pub bytes: Bytes,
    pub saved_bytes: Bytes,
    /// Over the layers, scales and padding included.
    pub bits_per_weight: f64,
    pub layers_by_scheme: BTreeMap<Scheme, usize>,
    pub worst_output_error: f64,
    pub bound_s: Option<Seconds>,
    pub predicted_s: Option<Seconds>,
    /// One pass over the weights: a GEMV for each layer.
    #[serde(skip)]
    pub pass: Vec<Workload>,
}

impl Savings {
    pub(super) fn new(
        threshold: Option<f64>,
        layers: &[Layer],
        other_bytes: Bytes,
        choose: impl Fn(&Layer) -> Scheme,
    ) -> Self {
        let chosen = Vec::from_iter(layers.iter().map(|layer| (layer, choose(layer))));
        let bytes: u64 = chosen.iter().map(|(layer, scheme)| layer.bytes_in(*scheme).get()).sum();
        let stored: u64 = layers.iter().map(|one| one.bytes_in(one.stored.into()).get()).sum();
        let weights: u64 = layers.iter().map(|layer| layer.rows * layer.cols).sum();
        let mut layers_by_scheme = BTreeMap::new();
        chosen.iter().for_each(|(_, scheme)| *layers_by_scheme.entry(*scheme).or_default() += 1);
        let errors = chosen.iter().filter_map(|(layer, scheme)| layer.output_error(*scheme));
        Self {
            threshold,
            bytes: Bytes::new(bytes + other_bytes.get()),
            saved_bytes: Bytes::new(stored - bytes),
            bits_per_weight: 8.0 * bytes as f64 / weights as f64,
            layers_by_scheme,
            worst_output_error: errors.fold(0.0, f64::max),
            bound_s: None,
            predicted_s: None,
            pass: chosen.iter().filter_map(|(layer, scheme)| gemv(layer, *scheme)).collect(),
        }
    }

    /// A prediction for only some of the pass is none. A model of lookups alone has no times.
    pub(super) fn time(
        &mut self,
        estimate: &mut impl FnMut(&Workload) -> Result<Estimate>,
    ) -> Result<()> {
        let estimates = self.pass.iter().map(estimate).collect::<Result<Vec<_>>>()?;
        let total = |time: fn(&Estimate) -> Option<Seconds>| {
            let sum: Option<f64> = estimates.iter().map(|one| time(one).map(Seconds::get)).sum();
            sum.filter(|_| !estimates.is_empty()).map(Seconds::new)
        };
        self.bound_s = total(|estimate| Some(estimate.bound()));
        self.predicted_s = total(Estimate::predicted);
        Ok(())
    }
}

/// A lookup reads one row, which is next to nothing.
fn gemv(layer: &Layer, scheme: Scheme) -> Option<Workload> {
    let (shape, format) = (Matmul::gemv(layer.rows, layer.cols), scheme.timed_as());
    (layer.role != Role::Embedding).then(|| {
        Workload::new(Shape::Matmul(shape), format, format.default_act())
            .expect("a file's tensor is neither empty nor near 64 bits")
    })
}
