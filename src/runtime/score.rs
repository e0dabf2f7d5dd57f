//! The errors of predictions, and of the datasheet's bounds, on rows that were not fitted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::timings::Timing;
use crate::device::Spec;
use crate::op::{Family, Workload};
use crate::timing::median;
use crate::units::Seconds;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Row {
    /// The family that predicted it.
    #[serde(skip)]
    pub(super) family: Family,
    pub line: Option<u64>,
    pub workload: Workload,
    pub measured_s: Seconds,
    pub predicted_s: Seconds,
    /// Measured over predicted, less 1, as in the gate.
    pub error: f64,
    pub bound_s: Seconds,
    pub bound_error: f64,
}

#[derive(Default)]
pub(super) struct Scored {
    pub rows: Vec<Row>,
    /// How many rows of each family had no prediction.
    pub unscored: BTreeMap<Family, usize>,
}

impl Scored {
    pub(super) fn add(&mut self, spec: &Spec, row: &Timing, predicted: Option<(Family, Seconds)>) {
        let Some((family, predicted_s)) = predicted else {
            *self.unscored.entry(row.workload.family()).or_default() += 1;
            return;
        };
        let bound_s = spec.bound(&row.workload);
        let predicted_s = Seconds::new(predicted_s.get().max(bound_s.get()));
        self.rows.push(Row {
            family,
            line: row.line,
            workload: row.workload.clone(),
            measured_s: row.time,
            predicted_s,
            error: row.time / predicted_s - 1.0,
            bound_s,
            bound_error: row.time / bound_s - 1.0,
        });
    }
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Score {
    pub rows: usize,
    #[serde(flatten)]
    pub fit: Errors,
    pub bound: Errors,
}

/// Both are `None` of no rows.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Errors {
    pub median_error: Option<f64>,
    pub within_tolerance: Option<f64>,
}

impl Score {
    pub(super) fn of<'a>(rows: impl Iterator<Item = &'a Row>) -> Self {
        let (fit, bound): (Vec<f64>, Vec<f64>) =
            rows.map(|row| (row.error.abs(), row.bound_error.abs())).unzip();
        Self { rows: fit.len(), fit: Errors::of(&fit), bound: Errors::of(&bound) }
    }
}

impl Errors {
    fn of(sizes: &[f64]) -> Self {
        let within = sizes.iter().filter(|size| **size <= crate::model::TOLERANCE).count();
        Self {
            median_error: median(sizes.iter().copied()),
            within_tolerance: (!sizes.is_empty()).then(|| within as f64 / sizes.len() as f64),
        }
    }
}
