//! Finds the costs of many overlapping terms from timings that may be few, or partly wrong.
//!
//! A calibration has shapes chosen to fix each of its terms. Here nobody chose them, so each cost
//! is drawn towards its usual value, and rows far from the law lose their say.

use super::cholesky::{Cholesky, Triangle};
use crate::device::Term;
use crate::model::{predict, term_times};
use crate::units::Seconds;

/// A miss counts by its square up to about this, as a logarithm, and by its size beyond.
const USUAL_MISS: f64 = 0.1;
/// A row that is over or under the law by this factor is no timing of the same kernel.
const GROSS_MISS: f64 = 3.0;
/// A cost is expected within this much of its usual value, as a logarithm: a factor of 7.
const COST_SPREAD: f64 = 2.0;
/// No cost moves further in one step, as a logarithm.
const LONGEST_STEP: f64 = 2.0;
const MOST_STEPS: usize = 60;
const MOST_HALVINGS: i32 = 8;
/// A step that lowers the misfit by less than this, for each row, is the last.
const LEAST_GAIN: f64 = 1e-5;

type Row = (Vec<Term>, Seconds);

/// The seconds that one of each term takes.
pub(super) fn fit(rows: &[Row], usual: &[f64]) -> Vec<f64> {
    let costs = least_misfit(rows, usual);
    // Where few rows fix a cost, even the softened pull of a wrong one bends it.
    let is_near =
        |(terms, time): &&Row| (*time / predict(terms, &costs)).ln().abs() < GROSS_MISS.ln();
    let near = Vec::from_iter(rows.iter().filter(is_near).cloned());
    let has_few_gross = near.len() < rows.len() && 2 * near.len() > rows.len();
    if has_few_gross { least_misfit(&near, usual) } else { costs }
}

/// The unknowns are the logarithms of the costs over their `usual` values, found by reweighted
/// Gauss-Newton steps.
fn least_misfit(rows: &[Row], usual: &[f64]) -> Vec<f64> {
    let costs = |logs: &[f64]| Vec::from_iter(usual.iter().zip(logs).map(|(s, log)| s * log.exp()));
    let misfit = |logs: &[f64]| {
        let costs = costs(logs);
        let misses = rows.iter().map(|(terms, time)| (*time / predict(terms, &costs)).ln());
        let strays = logs.iter().map(|log| (log / COST_SPREAD).powi(2) / 2.0);
        misses.map(softened).sum::<f64>() + strays.sum::<f64>()
    };
    let mut logs = vec![0.0; usual.len()];
    let mut best = misfit(&logs);
    for _ in 0..MOST_STEPS {
        let step = step(rows, &costs(&logs), &logs);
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
    costs(&logs)
}

/// The pseudo-Huber loss, plus 1.
fn softened(miss: f64) -> f64 {
    (1.0 + (miss / USUAL_MISS).powi(2)).sqrt()
}

fn step(rows: &[Row], costs: &[f64], logs: &[f64]) -> Vec<f64> {
    let pull = COST_SPREAD.powi(-2);
    let diagonal = |index| [vec![0.0; index], vec![pull]].concat();
    let mut curvature: Triangle = (0..logs.len()).map(diagonal).collect();
    let mut slope = Vec::from_iter(logs.iter().map(|log| -pull * log));
    for (terms, time) in rows {
        // A term's share of the time is the derivative of the one logarithm by the other.
        let parts = term_times(terms, costs);
        let total = Seconds::new(parts.iter().map(|part| part.get()).sum());
        let shares = Vec::from_iter(parts.iter().map(|part| *part / total));
        let miss = (*time / total).ln();
        let weight = 1.0 / (USUAL_MISS.powi(2) * softened(miss));
        for ((row, slope), share) in curvature.iter_mut().zip(&mut slope).zip(&shares) {
            *slope += weight * share * miss;
            row.iter_mut().zip(&shares).for_each(|(sum, other)| *sum += weight * share * other);
        }
    }
    Cholesky::new(curvature).solve(&slope)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Role;
    use approx::assert_relative_eq;

    #[test]
    fn finds_costs_far_from_the_usual_despite_wrong_rows_and_keeps_an_unseen_one() {
        let row = |index: i32| {
            let bytes = 1e3 * 1.25f64.powi(index);
            let terms = vec![
                Term::new("launches", Role::Serial, 1.0),
                Term::new("bytes", Role::Memory, bytes),
                Term::new("flops", Role::Compute, 0.0),
            ];
            let fault = if index % 15 == 7 { 10.0 } else { 1.0 };
            (terms, Seconds::new(fault * (150e-6 + bytes / 5e10)))
        };
        let costs = fit(&Vec::from_iter((0..70).map(row)), &[3e-6, 1e-12, 1e-13]);
        for (found, right) in costs.into_iter().zip([150e-6, 2e-11, 1e-13]) {
            assert_relative_eq!(found, right, max_relative = 0.02, epsilon = 0.0);
        }
    }
}
