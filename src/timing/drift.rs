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
        // Shapes that were timed in one visit alone would take its drift for their own time, and the
        // polish would stay there. So it starts from the visits' factors, as the other shapes show them.
        let spans = |own: &&Vec<&Observation>| own.iter().any(|one| one.visit != own[0].visit);
        let visits = drift.polish(
            &Vec::from_iter(shapes.iter().filter(spans)),
            |one| one.visit,
            BTreeMap::new(),
        );
        let of_round = |one: &&Observation| Some((one.round, *visits.get(&one.visit)?));
        let start = shapes.iter().flatten().filter_map(of_round).collect();
        drift.rounds = drift.polish(&Vec::from_iter(shapes), |one| one.round, start);
        let usual = |own: &Vec<&Observation>| midmean(own.iter().map(|one| drift.steady_log(one)));
        Self { usual_times_s: shapes.iter().map(|own| usual(own).map(f64::exp)).collect(), ..drift }
    }

    /// Improves `logs`, the logarithm of the factor of each group of samples.
    fn polish(
        &self,
        shapes: &[&Vec<&Observation>],
        group: fn(&Observation) -> u32,
        mut logs: BTreeMap<u32, f64>,
    ) -> BTreeMap<u32, f64> {
        let unshared_log = |one: &Observation| one.time_s.ln() - self.sharing_log(one);
        for _ in 0..POLISHES {
            let steady_log =
                |one: &&Observation| unshared_log(one) - logs.get(&group(one)).unwrap_or(&0.0);
            let mut misses = BTreeMap::<u32, Vec<f64>>::new();
            for own in shapes {
                let Some(usual) = median(own.iter().map(steady_log)) else { continue };
                for one in *own {
                    misses.entry(group(one)).or_default().push(unshared_log(one) - usual);
                }
            }
            misses.retain(|_, misses| misses.len() >= FEWEST_IN_ROUND);
            logs = misses.into_iter().filter_map(|(key, all)| Some((key, midmean(all)?))).collect();
            let centre = median(logs.values().copied()).unwrap_or(0.0);
            logs.values_mut().for_each(|log| *log -= centre);
        }
        logs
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

    /// Every shape takes a second. The last visit is half as slow again, and most of its shapes are new.
    #[test]
    fn a_slow_visit_is_not_taken_for_the_time_of_shapes_that_no_other_has() {
        let sample = |round: u32| {
            let (visit, time_s) = (round / 6, if round < 18 { 1.0 } else { 1.5 });
            Observation { visit, round, time_s, issue_ratio: None, disturbance: None }
        };
        let old = (0..6).map(|shape| Vec::from_iter((shape..24).step_by(6).map(sample)));
        let old = Vec::from_iter(old.flat_map(|own| [own.clone(), own]));
        let samples = [old, vec![Vec::from_iter((18..24).map(sample)); 12]].concat();
        let drift = Drift::of(&Vec::from_iter(samples.iter().map(Vec::from_iter)));
        for usual_s in &drift.usual_times_s {
            assert_relative_eq!(usual_s.unwrap(), 1.0, max_relative = 1e-9);
        }
        assert_relative_eq!(drift.factor_at(&sample(20)).unwrap(), 1.5, max_relative = 1e-9);
    }
}
