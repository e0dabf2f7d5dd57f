//! Spreads what the trend missed on the timed shapes to the shapes near them.
//!
//! It is the mean of a Gaussian process. Its two settings are fixed: on a hundred rows, fitting
//! them as well predicted no better.

use super::cholesky::{Cholesky, Triangle};

/// Shapes this many doublings apart share about half of their miss.
const REACH_DOUBLINGS: f64 = 3.0;
/// The variance of what a timing shares with no other, over that of what it shares.
pub(super) const NOISE: f64 = 0.16;
/// A row further than this many standard deviations from what the others say is trusted less.
const OUTLIER_DEVIATIONS: f64 = 3.0;
/// The standard deviation of a normal variable over the median of its size.
const DEVIATION_PER_MEDIAN: f64 = 1.48;
/// A wrong row also makes its neighbours look wrong, until it is itself trusted less.
const ROUNDS_OF_DISTRUST: usize = 3;
/// Timings are no more exact than this, as a share, however well the trend fits them.
const LEAST_DEVIATION: f64 = 1e-3;

/// Positions, each with its weight.
#[derive(Debug, Clone)]
pub(super) struct Correction(Vec<(Vec<f64>, f64)>);

impl Correction {
    pub(super) fn new(shapes: Vec<(Vec<f64>, f64)>) -> Self {
        Self(shapes)
    }

    /// What to add to the logarithm of the trend's time. It fades to zero far from all shapes.
    pub(super) fn at(&self, position: &[f64]) -> f64 {
        self.0.iter().map(|(other, weight)| weight * likeness(position, other)).sum()
    }
}

/// The Matérn covariance of order 3/2.
pub(super) fn likeness(a: &[f64], b: &[f64]) -> f64 {
    let squared: f64 = a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
    let distance = (3.0 * squared).sqrt() / REACH_DOUBLINGS;
    (1.0 + distance) * (-distance).exp()
}

/// The weight of each position, from the logarithm of its measured time over the trend's.
pub(super) fn weights(positions: &[Vec<f64>], misses: &[f64]) -> Vec<f64> {
    let row =
        |index: usize| positions[..=index].iter().map(move |b| likeness(&positions[index], b));
    let covariance: Triangle = (0..positions.len()).map(|index| row(index).collect()).collect();
    let with_noise = |noise: &[f64]| {
        let mut rows = covariance.clone();
        (0..rows.len()).for_each(|index| rows[index][index] += noise[index]);
        Cholesky::new(rows)
    };
    let mut sizes = Vec::from_iter(misses.iter().map(|miss| miss.abs()));
    sizes.sort_by(f64::total_cmp);
    let usual_miss = sizes.get(sizes.len() / 2).unwrap_or(&0.0);
    let outlier = OUTLIER_DEVIATIONS * (DEVIATION_PER_MEDIAN * usual_miss + LEAST_DEVIATION);
    let mut noise = vec![NOISE; misses.len()];
    for _ in 0..ROUNDS_OF_DISTRUST {
        let factor = with_noise(&noise);
        let rows = factor.solve(misses).into_iter().zip(factor.diagonal_of_inverse());
        for (noise, (weight, precision)) in noise.iter_mut().zip(rows) {
            // With a row left out, the others miss it by this much, and are this unsure of it.
            let (miss, variance) = (weight / precision, 1.0 / precision - *noise);
            *noise = NOISE.max((miss / outlier).powi(2) - variance);
        }
    }
    with_noise(&noise).solve(misses)
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_abs_diff_eq;

    #[test]
    fn follows_a_trend_passes_over_one_wrong_row_and_fades_far_away() {
        let trend = |x: f64| 0.2 * (x / 3.0).sin();
        let positions = Vec::from_iter((0..40).map(|index| vec![f64::from(index) / 2.0]));
        let mut misses = Vec::from_iter(positions.iter().map(|at| trend(at[0])));
        misses[20] += 4.0;
        let weights = weights(&positions, &misses);
        let correction = Correction::new(positions.into_iter().zip(weights).collect());
        assert_abs_diff_eq!(correction.at(&[4.25]), trend(4.25), epsilon = 0.01);
        assert_abs_diff_eq!(correction.at(&[10.0]), trend(10.0), epsilon = 0.03);
        assert_abs_diff_eq!(correction.at(&[50.0]), 0.0, epsilon = 1e-4);
    }
}
