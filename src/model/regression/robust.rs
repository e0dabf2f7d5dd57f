//! Finds the cost model's parameters from times that may be few, or partly wrong.
//!
//! Each parameter is drawn towards its start, and rows far from the trend lose their say.

use super::Point;
use super::cholesky::{Cholesky, Triangle};
use crate::model::Parameters;
use crate::units::Seconds;

/// A row that is over or under the trend by this factor is no timing of the same kernel.
const GROSS_MISS: f64 = 3.0;
/// A parameter is expected within this much of its start, as a logarithm: a factor of 7.
pub(super) const COST_SPREAD: f64 = 2.0;
/// No parameter moves further in one step, as a logarithm.
const LONGEST_STEP: f64 = 2.0;
const MOST_STEPS: usize = 60;
const MOST_HALVINGS: i32 = 8;
/// A step that lowers the misfit by less than this, for each row, is the last.
const LEAST_GAIN: f64 = 1e-5;

type Row<'a> = (&'a Point, Seconds);

/// The argument for [`Parameters::moved`] of `start`.
pub(super) fn fit(rows: &[Row], start: &Parameters, scatter: f64) -> Vec<f64> {
    let moves = least_misfit(rows, start, scatter);
    // Where few rows fix a cost, even the softened pull of a wrong one bends it.
    let parameters = start.moved(&moves);
    let is_near = |row: &&Row| miss(row, &parameters).abs() < GROSS_MISS.ln();
    let near = Vec::from_iter(rows.iter().filter(is_near).copied());
    let has_few_gross = near.len() < rows.len() && 2 * near.len() > rows.len();
    if has_few_gross { least_misfit(&near, start, scatter) } else { moves }
}

fn miss((point, time): &Row, parameters: &Parameters) -> f64 {
    (*time / parameters.time(&point.terms)).ln()
}

/// By reweighted Gauss-Newton steps.
fn least_misfit(rows: &[Row], start: &Parameters, scatter: f64) -> Vec<f64> {
    let misfit = |logs: &[f64]| {
        let parameters = start.moved(logs);
        let misses = rows.iter().map(|row| softened(miss(row, &parameters) / scatter));
        misses.sum::<f64>() + logs.iter().map(|log| (log / COST_SPREAD).powi(2) / 2.0).sum::<f64>()
    };
    let mut logs = vec![0.0; start.seconds_per.len() + 1];
    let mut best = misfit(&logs);
    for _ in 0..MOST_STEPS {
        let step = step(rows, &start.moved(&logs), &logs, scatter);
        let longest = step.iter().fold(LONGEST_STEP, |longest, one| one.abs().max(longest));
        let moved = |halvings| {
            let share = LONGEST_STEP / longest * 0.5f64.powi(halvings);
            let moved = Vec::from_iter(logs.iter().zip(&step).map(|(log, by)| log + share * by));
            (misfit(&moved), moved)
        };
        let Some(better) = (0..=MOST_HALVINGS).map(moved).find(|moved| moved.0 < best) else {
            break;
        };
        let gain = best - better.0;
        (best, logs) = better;
        if gain < LEAST_GAIN * rows.len() as f64 {
            break;
        }
    }
    logs
}

/// The pseudo-Huber loss, plus 1: a miss counts by its square up to about 1, and by its size beyond.
fn softened(miss: f64) -> f64 {
    miss.hypot(1.0)
}

fn step(rows: &[Row], parameters: &Parameters, logs: &[f64], scatter: f64) -> Vec<f64> {
    let pull = COST_SPREAD.powi(-2);
    let diagonal = |index| [vec![0.0; index], vec![pull]].concat();
    let mut curvature: Triangle = (0..logs.len()).map(diagonal).collect();
    let mut slope = Vec::from_iter(logs.iter().map(|log| -pull * log));
    for row in rows {
        let (gradient, miss) = (parameters.gradient(&row.0.terms), miss(row, parameters));
        let weight = 1.0 / (scatter.powi(2) * softened(miss / scatter));
        for ((row, slope), own) in curvature.iter_mut().zip(&mut slope).zip(&gradient) {
            *slope += weight * own * miss;
            row.iter_mut().zip(&gradient).for_each(|(sum, other)| *sum += weight * own * other);
        }
    }
    Cholesky::new(curvature).solve(&slope)
}
