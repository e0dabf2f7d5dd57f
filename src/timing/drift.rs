//! Takes a device's drift out of the times of shapes that were sampled in the same rounds.
//!
//! The logarithm of a time is taken to be the sum of three parts: the shape's own, one for its
//! round, and one that grows with how much its core was shared. Tukey's median polish finds them.

use std::collections::BTreeMap;

use super::Observation;
use super::statistics::{median, midmean};

const POLISHES: usize = 6;
/// One sample alone cannot tell a slow round from its own noise.
const FEWEST_IN_ROUND: usize = 2;
/// Two samples of a shape say what sharing costs it only if they differ in it by this much, and
/// there must be so many such pairs.
const LEAST_CONTRAST: f64 = 0.15;
const FEWEST_PAIRS: usize = 8;

#[derive(Debug, Clone, Default)]
pub(crate) struct Drift {
    /// Each shape's time in a usual round, unless it has no clean sample.
    pub usual_times_s: Vec<Option<f64>>,
    /// The logarithm of each round's factor.
    rounds: BTreeMap<u32, f64>,
    sharing_slope: f64,
    usual_sharing: f64,
}

/// On a scale on which only differences mean anything.
fn sharing(one: &Observation) -> f64 {
    one.issue_ratio.map_or(0.0, f64::ln)
}

impl Drift {
    /// `shapes` has each shape's clean samples.
    pub(crate) fn of(shapes: &[Vec<&Observation>]) -> Self {
        let usual_sharing = median(shapes.iter().flatten().copied().map(sharing)).unwrap_or(0.0);
        let mut drift =
            Self { usual_sharing, sharing_slope: sharing_slope(shapes), ..Self::default() };
        for _ in 0..POLISHES {
            let mut misses = BTreeMap::<u32, Vec<f64>>::new();
            for own in shapes {
                let Some(usual) = median(own.iter().map(|one| drift.steady_log(one))) else {
                    continue;
                };
                for one in own {
                    let miss = one.time_s.ln() - drift.sharing_log(one) - usual;
                    misses.entry(one.round).or_default().push(miss);
                }
            }
            misses.retain(|_, misses| misses.len() >= FEWEST_IN_ROUND);
            let rounds = misses.into_iter().filter_map(|(round, all)| Some((round, midmean(all)?)));
            drift.rounds = rounds.collect();
            let centre = median(drift.rounds.values().copied()).unwrap_or(0.0);
            drift.rounds.values_mut().for_each(|log| *log -= centre);
        }
        let usual = |own: &Vec<&Observation>| midmean(own.iter().map(|one| drift.steady_log(one)));
        Self { usual_times_s: shapes.iter().map(|own| usual(own).map(f64::exp)).collect(), ..drift }
    }

    /// How many times its usual time a shape takes where this sample was taken, if that is known.
    pub(crate) fn factor_at(&self, one: &Observation) -> Option<f64> {
        Some((self.rounds.get(&one.round)? + self.sharing_log(one)).exp())
    }

    fn sharing_log(&self, one: &Observation) -> f64 {
        one.issue_ratio.map_or(0.0, |_| self.sharing_slope * (sharing(one) - self.usual_sharing))
    }

    fn steady_log(&self, one: &Observation) -> f64 {
        one.time_s.ln() - self.sharing_log(one) - self.rounds.get(&one.round).unwrap_or(&0.0)
    }
}

/// The median slope between two samples of one shape. Each is paired with the few after it.
fn sharing_slope(shapes: &[Vec<&Observation>]) -> f64 {
    const PARTNERS: usize = 8;
    let mut slopes = Vec::new();
    for own in shapes {
        for (index, a) in own.iter().enumerate() {
            for b in own[index + 1..].iter().take(PARTNERS) {
                let contrast = sharing(b) - sharing(a);
                slopes.extend(
                    (contrast.abs() >= LEAST_CONTRAST)
                        .then(|| (b.time_s / a.time_s).ln() / contrast),
                );
            }
        }
    }
    if slopes.len() < FEWEST_PAIRS {
        0.0
    } else {
        median(slopes).map_or(0.0, |slope| slope.max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;

    /// Shape `n` takes `n + 1` seconds. Every fourth round is half as slow again, and a shared core
    /// doubles the issue ratio and the time.
    #[test]
    fn finds_the_shapes_times_and_each_samples_factor() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sample = |shape: u32, round: u32| {
            let sharing = if random.u8(..4) == 0 { 2.0 } else { 1.0 };
            let time_s = f64::from(shape + 1) * sharing * if round % 4 == 3 { 1.5 } else { 1.0 };
            Observation {
                visit: 0,
                round,
                time_s,
                issue_ratio: Some(0.8 * sharing),
                disturbance: None,
            }
        };
        let samples =
            Vec::from_iter((0..8).map(|n| Vec::from_iter((0..21).map(|round| sample(n, round)))));
        let drift = Drift::of(&Vec::from_iter(samples.iter().map(Vec::from_iter)));
        for (shape, own) in samples.iter().enumerate() {
            let usual_s = drift.usual_times_s[shape].unwrap();
            assert_relative_eq!(usual_s, shape as f64 + 1.0, max_relative = 1e-9);
            for one in own {
                assert_relative_eq!(
                    usual_s * drift.factor_at(one).unwrap(),
                    one.time_s,
                    max_relative = 1e-9
                );
            }
        }
    }
}
