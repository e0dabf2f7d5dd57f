//! The one fitter. It serves live calibration, users' own kernels and other people's timings.
//!
//! It works in two steps, both on the logarithm of time, so that every shape counts by its relative
//! error. The cost model's parameters give the trend, and alone carry a prediction beyond the timed
//! shapes. A correction then adds what they missed on the shapes nearby.

mod cholesky;
mod correction;
mod robust;

use self::cholesky::Cholesky;
use self::correction::{Correction, NOISE, likeness};
use super::term::Term;
use super::{Parameters, position};
use crate::op::Workload;
use crate::units::Seconds;

/// A shape as the fitter sees it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Point {
    pub terms: Vec<Term>,
    /// Its sizes, on a scale on which twice a size is 1 further.
    pub position: Vec<f64>,
}

impl Point {
    pub(crate) fn new(terms: Vec<Term>, workload: &Workload) -> Self {
        Self { terms, position: position(workload) }
    }
}

/// Predicts one kernel's time on any shape.
#[derive(Debug, Clone)]
pub(crate) struct CostModel {
    pub parameters: Parameters,
    correction: Correction,
}

impl CostModel {
    /// `shapes` has the position and the weight of each shape that it was fitted to.
    pub(crate) fn new(parameters: Parameters, shapes: Vec<(Vec<f64>, f64)>) -> Self {
        Self { parameters, correction: Correction::new(shapes) }
    }

    pub(crate) fn time(&self, point: &Point) -> Seconds {
        let trend = self.parameters.time(&point.terms);
        Seconds::new(trend.get() * self.correction.at(&point.position).exp())
    }
}

/// A fit to some timed shapes.
#[derive(Debug, Clone)]
pub(crate) struct Regression {
    pub model: CostModel,
    /// What each shape adds to the logarithm of its own prediction; less for shapes further away.
    pub weights: Vec<f64>,
    /// How far the fit moved each parameter from its start, as a logarithm.
    moves: Vec<f64>,
    scatter: f64,
}

impl Regression {
    /// Each parameter is drawn towards its value in `start`, which decides what the times leave
    /// open. `scatter` is the share by which a sound time usually misses the trend.
    pub(crate) fn new(rows: &[(&Point, Seconds)], start: &Parameters, scatter: f64) -> Self {
        let moves = robust::fit(rows, start, scatter);
        let parameters = start.moved(&moves);
        let misses = rows.iter().map(|(point, time)| (*time / parameters.time(&point.terms)).ln());
        let positions = Vec::from_iter(rows.iter().map(|(point, _)| point.position.clone()));
        let weights = correction::weights(&positions, &Vec::from_iter(misses));
        let model =
            CostModel::new(parameters, positions.into_iter().zip(weights.clone()).collect());
        Self { model, weights, moves, scatter }
    }

    /// For each of the fitted rows, measured / predicted - 1 had it been left out of the fit. Near
    /// its optimum the fit is a Gaussian process, for which that has a closed form.
    pub(crate) fn left_out_errors(&self, rows: &[(&Point, Seconds)]) -> Vec<f64> {
        let parameters = &self.model.parameters;
        let belief = Belief::new(rows.iter().map(|row| row.0), parameters, self.scatter);
        let miss = |((point, time), gradient): (&(&Point, Seconds), &Vec<f64>)| {
            let fitted: f64 = gradient.iter().zip(&self.moves).map(|(slope, by)| slope * by).sum();
            (*time / parameters.time(&point.terms)).ln() + fitted
        };
        let misses = Vec::from_iter(rows.iter().zip(&belief.gradients).map(miss));
        let row = |a: usize| {
            let entry = |b| belief.covariance(a, b) + if a == b { belief.noise() } else { 0.0 };
            (0..=a).map(entry).collect()
        };
        let factor = Cholesky::new((0..rows.len()).map(row).collect());
        let solved = factor.solve(&misses).into_iter().zip(factor.diagonal_of_inverse());
        solved.map(|(weight, precision)| (weight / precision).exp_m1()).collect()
    }
}

/// How the logarithms of some shapes' times may vary together, before any is timed.
pub(super) struct Belief<'a> {
    points: Vec<&'a Point>,
    gradients: Vec<Vec<f64>>,
    scatter: f64,
}

impl<'a> Belief<'a> {
    pub(super) fn new(
        points: impl IntoIterator<Item = &'a Point>,
        parameters: &Parameters,
        scatter: f64,
    ) -> Self {
        let points = Vec::from_iter(points);
        let gradients = points.iter().map(|point| parameters.gradient(&point.terms)).collect();
        Self { points, gradients, scatter }
    }

    pub(super) fn covariance(&self, a: usize, b: usize) -> f64 {
        let shared: f64 =
            self.gradients[a].iter().zip(&self.gradients[b]).map(|(a, b)| a * b).sum();
        robust::COST_SPREAD.powi(2) * shared + self.scatter.powi(2) * self.likeness(a, b)
    }

    /// From 1 for the same shape to 0 for distant ones.
    pub(super) fn likeness(&self, a: usize, b: usize) -> f64 {
        likeness(&self.points[a].position, &self.points[b].position)
    }

    /// The variance of what a time shares with no other.
    pub(super) fn noise(&self) -> f64 {
        NOISE * self.scatter.powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::term::Basis;
    use approx::{assert_abs_diff_eq, assert_relative_eq};

    fn point(bytes: f64, flops: f64) -> Point {
        let terms = vec![
            Term::launch(),
            Term::streamed("bytes", bytes),
            Term::compute("flops", Basis::FLOP, flops),
        ];
        Point { terms, position: vec![bytes.log2(), flops.max(1.0).log2()] }
    }

    fn start() -> Parameters {
        Parameters { seconds_per: vec![3e-6, 1e-12, 1e-13], overlap: 3.0 }
    }

    fn rows(points: &[Point], time_s: impl Fn(usize, f64, f64) -> f64) -> Vec<(&Point, Seconds)> {
        let time =
            |index, point: &Point| time_s(index, point.terms[1].amount, point.terms[2].amount);
        points
            .iter()
            .enumerate()
            .map(|(index, one)| (one, Seconds::new(time(index, one))))
            .collect()
    }

    fn scattered(count: usize) -> Vec<Point> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |_| {
            let bytes = 1e4 * 1e4f64.powf(random.f64());
            point(bytes, bytes * 1e4f64.powf(random.f64()))
        };
        (0..count).map(&mut draw).collect()
    }

    #[test]
    fn finds_costs_far_from_the_start_despite_wrong_rows_and_keeps_an_unseen_one() {
        let points = Vec::from_iter((0..70).map(|index| point(1e3 * 1.25f64.powi(index), 0.0)));
        let fault = |index| if index % 15 == 7 { 10.0 } else { 1.0 };
        let rows = rows(&points, |index, bytes, _| fault(index) * (150e-6 + bytes / 5e10));
        let found = Regression::new(&rows, &start(), 0.1).model.parameters;
        for (found, right) in found.seconds_per.into_iter().zip([150e-6, 2e-11, 1e-13]) {
            assert_relative_eq!(found, right, max_relative = 0.02, epsilon = 0.0);
        }
    }

    #[rstest::rstest]
    fn finds_how_well_memory_and_arithmetic_overlap(#[values(1.5, 3.0, 6.0)] p: f64) {
        let points = scattered(40);
        let norm = |a: f64, b: f64| (a.powf(p) + b.powf(p)).powf(1.0 / p);
        let rows = rows(&points, |_, bytes, flops| 4e-6 + norm(bytes / 1e11, flops / 1e13));
        let found = Regression::new(&rows, &start(), 0.01).model.parameters;
        assert_relative_eq!(found.overlap, p, max_relative = 0.02);
        for (found, right) in found.seconds_per.into_iter().zip([4e-6, 1e-11, 1e-13]) {
            assert_relative_eq!(found, right, max_relative = 0.002, epsilon = 0.0);
        }
    }

    #[test]
    fn the_left_out_error_is_that_of_a_fit_without_the_row() {
        let points = scattered(30);
        let ripple = |index: usize| 1.0 + 0.04 * (index as f64).sin();
        let rows = rows(&points, |index, bytes, flops| {
            ripple(index) * (4e-6 + (bytes / 1e11).hypot(flops / 1e13))
        });
        let errors = Regression::new(&rows, &start(), 0.04).left_out_errors(&rows);
        assert!(errors.iter().any(|error| error.abs() > 0.04));
        for (index, error) in errors.into_iter().enumerate() {
            let mut others = rows.clone();
            let (point, time) = others.remove(index);
            let predicted = Regression::new(&others, &start(), 0.04).model.time(point);
            assert_abs_diff_eq!(error, time / predicted - 1.0, epsilon = 0.02);
        }
    }
}
