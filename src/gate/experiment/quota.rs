//! How many samples calibration shapes get in a visit, and in which of its rounds.

use std::iter::repeat_n;

/// Of each trial, before the first look.
pub(super) const ROUNDS: usize = 30;
const SAMPLES_A_SHAPE: usize = 6;
/// Enough for the round's drift factor.
const FEWEST_SHAPES_A_ROUND: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(super) enum Quota {
    /// One of so many passes, over which each shape's samples are spread, however late it was added.
    Pass { index: usize, of: usize },
    /// After those, at their rate.
    Steady,
    /// Only what the drift factors need.
    Least,
}

impl Quota {
    /// Adds shapes to the rounds. Each has its job, and the samples that it has had.
    pub(super) fn deal(
        self,
        mut shapes: Vec<(usize, usize)>,
        rounds: &mut [Vec<usize>],
        seed: u64,
    ) {
        // So that no shapes always share their rounds, which would tie their times to the drift.
        fastrand::Rng::with_seed(seed).shuffle(&mut shapes);
        let (count, least) =
            (rounds.len(), shapes.iter().map(|(_, taken)| *taken).min().unwrap_or(0));
        let mut due = Vec::from_iter(
            shapes.iter().map(|(_, taken)| self.due(*taken, least, count).min(count)),
        );
        // New shapes must meet the old ones, or the visit's drift could not be told from their times.
        if due.iter().any(|own| *own > 0) {
            due.iter_mut().for_each(|own| *own = (*own).max(1));
        }
        for _ in due.iter().sum()..FEWEST_SHAPES_A_ROUND * count {
            let open = (0..shapes.len()).filter(|shape| due[*shape] < count);
            let Some(shape) = open.min_by_key(|shape| (due[*shape], shapes[*shape].1)) else {
                break;
            };
            due[shape] += 1;
        }
        // In turn, so that each round has as many, and has old shapes beside new ones.
        let jobs = shapes.iter().zip(due).flat_map(|((job, _), due)| repeat_n(*job, due));
        jobs.enumerate().for_each(|(turn, job)| rounds[turn % count].push(job));
    }

    fn due(self, taken: usize, least_taken: usize, rounds: usize) -> usize {
        match self {
            Self::Pass { index, of } => {
                let by_now = (SAMPLES_A_SHAPE * (index + 1)).div_ceil(of);
                let even = SAMPLES_A_SHAPE.saturating_sub(taken).div_ceil(of - index);
                by_now.saturating_sub(taken).min(even)
            }
            Self::Steady => (least_taken + rounds * SAMPLES_A_SHAPE / ROUNDS).saturating_sub(taken),
            Self::Least => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(0, [2, 1, 1, 1, 1])]
    #[case(2, [0, 0, 2, 2, 2])]
    #[case(3, [0, 0, 0, 3, 3])]
    fn a_shapes_samples_are_spread_over_the_passes_that_are_left(
        #[case] added_in: usize,
        #[case] samples: [usize; 5],
    ) {
        let mut dealt = [0; 5];
        for index in added_in..5 {
            let shapes = Vec::from_iter((0..30).map(|job| (job, dealt.iter().sum())));
            let mut rounds = vec![Vec::new(); 6];
            Quota::Pass { index, of: 5 }.deal(shapes, &mut rounds, 1);
            assert!(rounds.iter().all(|own| own.len() == rounds[0].len()));
            dealt[index] = rounds.iter().filter(|own| own.contains(&7)).count();
        }
        assert_eq!(dealt, samples);
    }

    #[test]
    fn shapes_that_are_ahead_are_still_timed_beside_new_ones() {
        let shapes = Vec::from_iter((0..24).map(|job| (job, if job < 12 { 6 } else { 0 })));
        let mut rounds = vec![Vec::new(); 6];
        Quota::Pass { index: 3, of: 5 }.deal(shapes, &mut rounds, 1);
        let samples = |job| rounds.iter().filter(|own| own.contains(&job)).count();
        assert_eq!(Vec::from_iter((0..24).map(samples)), [[1; 12], [3; 12]].concat());
    }

    #[test]
    fn every_round_has_shapes_for_its_drift_and_the_least_sampled_serve() {
        let mut rounds = vec![Vec::new(); 2];
        Quota::Least.deal(Vec::from_iter((0..20).map(|job| (job, job))), &mut rounds, 1);
        let mut dealt = rounds.concat();
        dealt.sort();
        assert_eq!((rounds[0].len(), dealt), (4, Vec::from_iter(0..8)));
    }
}
