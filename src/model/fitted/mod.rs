//! Predicts other people's kernels from their timings.

mod estimate;
mod stored;
mod terms;

use std::collections::BTreeMap;

use super::{CostModel, Parameters, Point, Prices, Regression};
use crate::device::Spec;
use crate::op::Workload;
use crate::units::Seconds;
use terms::LibraryTerms;

pub(crate) use estimate::stand_in;
pub(crate) use stored::{Fitted, FittedFamily, FittedShape};
pub(crate) use terms::position;

/// The share by which a library's time usually misses the trend, as it changes kernels unseen.
const SCATTER: f64 = 0.1;

/// Fits the first `most` of `shapes`, which are distinct and of one family. The range is that of
/// all of them. `None` of no shapes.
pub(crate) fn fit_family(
    spec: &Spec,
    shapes: &[(&Workload, Seconds)],
    most: usize,
) -> Option<FittedFamily> {
    let (first, library) = (shapes.first()?.0, LibraryTerms::of(spec));
    let fitted = &shapes[..most.clamp(1, shapes.len())];
    let points = Vec::from_iter(fitted.iter().map(|(one, _)| Point::new(library.terms(one), one)));
    let rows = Vec::from_iter(points.iter().zip(fitted.iter().map(|shape| shape.1)));
    let prices = Prices::new(spec.estimate(first).peak(), spec.bandwidth());
    let start = Parameters::at_roofs(&points[0].terms, &prices);
    let Regression { model, weights, .. } = Regression::new(&rows, &start, SCATTER);
    let shape = |((workload, measured_s), weight): (&(&Workload, Seconds), f64)| FittedShape {
        workload: (*workload).clone(),
        measured_s: *measured_s,
        weight,
    };
    Some(FittedFamily {
        family: first.family(),
        range: range(shapes.iter().map(|shape| shape.0)),
        most_flops: shapes.iter().map(|(shape, _)| shape.cost().flops()).max()?,
        seconds_per: model.parameters.by_name(&points[0].terms),
        overlap: model.parameters.overlap,
        shapes: fitted.iter().zip(weights).map(shape).collect(),
    })
}

fn range<'a>(workloads: impl Iterator<Item = &'a Workload>) -> BTreeMap<String, [f64; 2]> {
    let mut range = BTreeMap::new();
    for key in workloads.flat_map(Workload::coordinates) {
        let [least, most] = range.entry(key.name).or_insert([key.value; 2]);
        (*least, *most) = (key.value.min(*least), key.value.max(*most));
    }
    range.into_iter().map(|(name, ends)| (name.to_owned(), ends)).collect()
}

/// A fitted family, made ready to predict many workloads.
pub(crate) struct Predictor {
    library: LibraryTerms,
    model: CostModel,
}

impl Predictor {
    pub(crate) fn new(spec: &Spec, family: &FittedFamily) -> Self {
        let library = LibraryTerms::of(spec);
        let terms = family.shapes.iter().take(1).flat_map(|shape| library.terms(&shape.workload));
        let parameters =
            Parameters::named(&Vec::from_iter(terms), &family.seconds_per, family.overlap);
        let shapes = family.shapes.iter().map(|shape| (position(&shape.workload), shape.weight));
        Self { library, model: CostModel::new(parameters, shapes.collect()) }
    }

    /// `workload` is of the family.
    pub(crate) fn time(&self, workload: &Workload) -> Seconds {
        self.model.time(&Point::new(self.library.terms(workload), workload))
    }
}
