//! Chooses the shapes on which a kernel is calibrated.
//!
//! No table of shapes is kept. From seeded candidates it takes, one by one, the shape whose time
//! would say most about all the others, for what it costs to measure. The cost terms bend at the
//! device's cache sizes, tile edges and waves, so the shapes come to lie on both sides of each.

mod candidates;

use super::regression::Belief;
use super::term::{Basis, Costs};
use super::{Parameters, Point, Prices};
use crate::op::{Family, Workload};
use crate::units::Bytes;

/// The share by which a calibration shape usually misses the cost model's trend.
pub(crate) const SCATTER: f64 = 0.04;
const SHAPES_A_COST: usize = 2;
/// A kernel with few costs still bends in ways that only the correction can follow.
const FEWEST_SHAPES: usize = 12;
/// A shape that is predicted this badly without itself gets neighbours.
const POOR_ERROR: f64 = 0.05;
/// A shorter call is repeated to fill a sample, and so is no cheaper.
const SAMPLE_S: f64 = 0.4e-3;
/// At the roofs. Longer shapes are predicted, and not timed.
const LONGEST_TIMED_S: f64 = 3e-3;

/// What the choice depends on, besides the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub prices: Prices,
    pub most_bytes: Bytes,
    /// Only so that none of them is taken.
    pub tested: &'a [Workload],
}

/// A kernel's candidates, and those of them that have been taken.
pub(crate) struct Design {
    candidates: Vec<Candidate>,
    taken: Vec<usize>,
    /// The parameters at the rounded roofs. The first shapes follow from them alone, so they are
    /// the same in every run on a device.
    start: Parameters,
}

struct Candidate {
    workload: Workload,
    point: Point,
    may_be_timed: bool,
}

impl Design {
    /// `is_selected` says whether this variant is the one that runs a workload.
    pub(crate) fn new(
        family: Family,
        kernel: &dyn Costs,
        is_selected: &dyn Fn(&Workload) -> bool,
        setting: Setting,
    ) -> Self {
        let prices = setting.prices.rounded();
        let drawn = candidates::draw(family, kernel, is_selected, &prices);
        let start = Parameters::at_roofs(drawn.first().map_or(&[], |one| &one.1.terms), &prices);
        let mut times_s = Vec::from_iter(drawn.iter().map(|one| start.time(&one.1.terms).get()));
        times_s.sort_by(f64::total_cmp);
        // A variant that runs only long calls must still be timed on some.
        let longest_s =
            times_s.get(times_s.len() / 3).map_or(0.0, |time_s| time_s.max(LONGEST_TIMED_S));
        let candidate = |(workload, point): (Workload, Point)| Candidate {
            may_be_timed: start.time(&point.terms).get() <= longest_s
                // A window may touch little of a huge cache, which would take long to lay out.
                && workload.footprint().get() as f64 * prices.seconds_of(Basis::DRAM_BYTE) <= 2.0 * longest_s
                && workload.footprint() <= setting.most_bytes
                && !setting.tested.contains(&workload),
            workload,
            point,
        };
        Self { candidates: drawn.into_iter().map(candidate).collect(), taken: Vec::new(), start }
    }

    fn first_count(&self) -> usize {
        (SHAPES_A_COST * (self.start.seconds_per.len() + 1)).max(FEWEST_SHAPES)
    }

    /// Twice as many shapes as the cost model has parameters.
    pub(crate) fn first_shapes(&mut self) -> Vec<(Workload, Point)> {
        self.take(self.first_count(), &self.start.clone(), &[])
    }

    /// More shapes near those that the others predict badly, up to as many again as at first.
    /// `left_out_errors` has one for each shape so far.
    pub(crate) fn more_shapes(
        &mut self,
        parameters: &Parameters,
        left_out_errors: &[f64],
    ) -> Vec<(Workload, Point)> {
        let poor = left_out_errors.iter().filter(|error| error.abs() > POOR_ERROR).count();
        let room = (2 * self.first_count()).saturating_sub(self.taken.len());
        self.take(poor.min(room), parameters, left_out_errors)
    }

    fn take(
        &mut self,
        count: usize,
        parameters: &Parameters,
        errors: &[f64],
    ) -> Vec<(Workload, Point)> {
        if count == 0 {
            return Vec::new();
        }
        let (all, before) = (0..self.candidates.len(), self.taken.len());
        let belief = Belief::new(self.candidates.iter().map(|one| &one.point), parameters, SCATTER);
        let mut covariance: Vec<Vec<f64>> =
            all.clone().map(|a| all.clone().map(|b| belief.covariance(a, b)).collect()).collect();
        self.taken.iter().for_each(|taken| observe(&mut covariance, *taken, belief.noise()));
        // How much each candidate's prediction matters: most where the nearby errors are largest.
        let concern = |candidate| {
            let near = self.taken.iter().zip(errors);
            let near = near.map(|(taken, error)| belief.likeness(candidate, *taken) * error.abs());
            near.fold(POOR_ERROR / 2.0, f64::max).powi(2)
        };
        let concerns = Vec::from_iter(all.clone().map(concern));
        let price = |one: &Candidate| parameters.time(&one.point.terms).get().max(SAMPLE_S);
        let prices = Vec::from_iter(self.candidates.iter().map(price));
        for _ in 0..count {
            let worth = |index: usize| {
                let row = &covariance[index];
                let explained: f64 =
                    row.iter().zip(&concerns).map(|(c, weight)| c * c * weight).sum();
                explained / (row[index] + belief.noise()) / prices[index]
            };
            let is_free = |i: &usize| self.candidates[*i].may_be_timed && !self.taken.contains(i);
            let free = all.clone().filter(is_free).map(|index| (worth(index), index));
            let Some((_, best)) = free.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            observe(&mut covariance, best, belief.noise());
            self.taken.push(best);
        }
        let fresh = self.taken[before..].iter().map(|index| &self.candidates[*index]);
        fresh.map(|one| (one.workload.clone(), one.point.clone())).collect()
    }
}

/// Takes out of `covariance` what the time of shape `index` explains.
fn observe(covariance: &mut [Vec<f64>], index: usize, noise: f64) {
    let known = covariance[index].clone();
    for (row, own) in covariance.iter_mut().zip(&known) {
        let share = own / (known[index] + noise);
        row.iter_mut().zip(&known).for_each(|(entry, other)| *entry -= share * other);
    }
}
