//! Predicts other people's kernels from their timings, in two steps.
//!
//! A law of cost terms gives the trend, and alone carries a prediction beyond the timings. A
//! correction then adds what the law missed on the shapes nearby, such as a library's choice of
//! kernel. Both work on the logarithm of time, so every row counts by its relative error.

mod cholesky;
mod correction;
mod estimate;
mod law;

use std::collections::BTreeMap;

use self::correction::Correction;
use super::predict;
use crate::device::{FittedFamily, FittedShape, Machine, Spec, keys, position};
use crate::op::Workload;
use crate::units::Seconds;
pub(crate) use estimate::stand_in;

/// Fits the first `most` of `shapes`, which are distinct and of one family. The range is that of
/// all of them. `None` of no shapes.
pub(crate) fn fit_family(
    spec: &Spec,
    shapes: &[(&Workload, Seconds)],
    most: usize,
) -> Option<FittedFamily> {
    let (first, machine) = (shapes.first()?.0, Machine::of(spec));
    let fitted = &shapes[..most.clamp(1, shapes.len())];
    let rows = Vec::from_iter(fitted.iter().map(|(shape, time)| (machine.terms(shape), *time)));
    let costs = law::fit(&rows, &machine.usual_costs(first, spec.estimate(first).peak()));
    let misses = rows.iter().map(|(terms, time)| (*time / predict(terms, &costs)).ln());
    let positions = Vec::from_iter(fitted.iter().map(|(shape, _)| position(shape)));
    let weights = correction::weights(&positions, &Vec::from_iter(misses));
    let shape = |((workload, measured_s), weight): (&(&Workload, Seconds), f64)| FittedShape {
        workload: (*workload).clone(),
        measured_s: *measured_s,
        weight,
    };
    Some(FittedFamily {
        family: first.family(),
        range: range(shapes.iter().map(|shape| shape.0)),
        most_flops: shapes.iter().map(|(shape, _)| shape.cost().flops()).max()?,
        seconds_per: rows[0].0.iter().map(|term| term.name.to_owned()).zip(costs).collect(),
        shapes: fitted.iter().zip(weights).map(shape).collect(),
    })
}

fn range<'a>(workloads: impl Iterator<Item = &'a Workload>) -> BTreeMap<String, [f64; 2]> {
    let mut range = BTreeMap::new();
    for key in workloads.flat_map(keys) {
        let [least, most] = range.entry(key.name).or_insert([key.value; 2]);
        (*least, *most) = (key.value.min(*least), key.value.max(*most));
    }
    range.into_iter().map(|(name, ends)| (name.to_owned(), ends)).collect()
}

/// A fitted family, made ready to predict many workloads.
pub(crate) struct Predictor {
    machine: Machine,
    costs: Vec<f64>,
    correction: Correction,
}

impl Predictor {
    pub(crate) fn new(spec: &Spec, family: &FittedFamily) -> Self {
        let machine = Machine::of(spec);
        let terms = family.shapes.iter().take(1).flat_map(|shape| machine.terms(&shape.workload));
        let costs = terms.map(|term| family.seconds_per.get(term.name).copied().unwrap_or(0.0));
        let shapes = family.shapes.iter().map(|shape| (position(&shape.workload), shape.weight));
        Self { machine, costs: costs.collect(), correction: Correction::new(shapes.collect()) }
    }

    /// `workload` is of the family.
    pub(crate) fn time(&self, workload: &Workload) -> Seconds {
        let law = predict(&self.machine.terms(workload), &self.costs);
        Seconds::new(law.get() * self.correction.at(&position(workload)).exp())
    }
}
