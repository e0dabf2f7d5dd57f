//! Fits a variant's parameters to its calibration samples, round by round and overall.

use super::plan::Variant;
use crate::device::{CalibratedKernel, CalibrationShape, Term};
use crate::model::{fit, predict};
use crate::timing::{Screened, median};
use crate::units::Seconds;

/// A variant's parameters from its shapes' usual times, and from each round's own.
#[derive(Default)]
pub(super) struct RoundFits {
    usual: Vec<f64>,
    /// With how much slower than usual the round was.
    rounds: Vec<Option<(Vec<f64>, f64)>>,
}

impl RoundFits {
    /// The prediction in each round that has one, in seconds.
    ///
    /// A fit to single samples follows the device from round to round, but noise leans it to one
    /// side: a slow sample can be blamed on a minor term, and a fast one cannot, since no cost is
    /// negative. So the rounds are centred on the fit to the usual times, which have little noise.
    pub(super) fn predictions_s(&self, terms: &[Term]) -> Vec<Option<f64>> {
        let time_s = |parameters: &[f64]| predict(terms, parameters).get();
        let steady = self.rounds.iter().flatten().map(|(fit, drift)| time_s(fit) / drift);
        let lean = median(steady).map_or(1.0, |middle_s| middle_s / time_s(&self.usual));
        self.rounds.iter().map(|round| Some(time_s(&round.as_ref()?.0) / lean)).collect()
    }
}

/// Calibration shapes: the job and the cost terms of each.
pub(super) struct Shapes(pub Vec<(usize, Vec<Term>)>);

impl Variant {
    pub(super) fn terms(&self) -> Shapes {
        Shapes(self.shapes.iter().map(|(job, shape)| (*job, self.kernel.terms(shape))).collect())
    }

    /// The fit to each shape's median time, or `None` if a shape has no clean sample.
    pub(super) fn calibrated(&self, samples: &Screened) -> Option<CalibratedKernel> {
        let shapes = self.terms();
        let medians = shapes.medians(samples)?;
        let terms = self.kernel.terms(&self.shapes.first()?.1);
        let parameters = shapes.fit(medians.iter().copied());
        let shapes =
            self.shapes.iter().zip(medians).map(|((_, workload), time)| CalibrationShape {
                workload: workload.clone(),
                measured_s: Seconds::new(time),
                fitted_s: predict(&self.kernel.terms(workload), &parameters),
            });
        let names = terms.iter().map(|term| term.name.to_owned());
        Some(CalibratedKernel {
            kernel: self.kernel.clone(),
            seconds_per: names.zip(parameters.iter().copied()).collect(),
            shapes: shapes.collect(),
        })
    }
}

impl Shapes {
    pub(super) fn jobs(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|(job, _)| *job)
    }

    /// A round has no fit where half of its samples or more are dirty.
    ///
    /// A dirty sample is replaced by its shape's median, scaled by how far the round's clean
    /// samples are from theirs. With a dozen shapes, few rounds on a desktop are wholly clean.
    pub(super) fn fit_rounds(&self, samples: &Screened) -> RoundFits {
        let Some(usual) = self.usual_times(samples) else { return RoundFits::default() };
        let fit_round = |round| {
            let drift = self.drift(samples, round, &usual)?;
            let time = |(job, usual)| samples.clean(round, job).unwrap_or(usual * drift);
            Some((self.fit(self.jobs().zip(&usual).map(time)), drift))
        };
        let rounds = (0..samples.rounds()).map(fit_round).collect();
        RoundFits { usual: self.fit(usual.iter().copied()), rounds }
    }

    /// Each shape's median with the rounds' drift taken out. Its plain median would be too short
    /// if it was dirty just when the device was slow.
    fn usual_times(&self, samples: &Screened) -> Option<Vec<f64>> {
        let medians = self.medians(samples)?;
        let drifts: Vec<_> =
            (0..samples.rounds()).map(|round| self.drift(samples, round, &medians)).collect();
        let usual = |(job, plain): (usize, f64)| {
            let rounds = drifts.iter().enumerate();
            median(rounds.filter_map(|(round, drift)| Some(samples.clean(round, job)? / (*drift)?)))
                .unwrap_or(plain)
        };
        Some(self.jobs().zip(medians).map(usual).collect())
    }

    /// How much slower than usual the round was, if more than half of its samples are clean.
    fn drift(&self, samples: &Screened, round: usize, usual: &[f64]) -> Option<f64> {
        let ratio = |(job, usual)| Some(samples.clean(round, job)? / usual);
        let ratios: Vec<f64> = self.jobs().zip(usual).filter_map(ratio).collect();
        if 2 * ratios.len() > usual.len() { median(ratios) } else { None }
    }

    fn medians(&self, samples: &Screened) -> Option<Vec<f64>> {
        self.jobs().map(|job| samples.median(job)).collect()
    }

    fn fit(&self, times_s: impl Iterator<Item = f64>) -> Vec<f64> {
        let terms = self.0.iter().map(|(_, terms)| terms.clone());
        fit(&terms.zip(times_s.map(Seconds::new)).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Role;

    #[test]
    fn rounds_that_lean_low_are_centred_and_keep_their_drift() {
        let round = |cost: f64, drift| Some((vec![cost], drift));
        let rounds = vec![round(4.0, 1.0), None, round(8.0, 2.0), round(2.0, 1.0)];
        let fits = RoundFits { usual: vec![8.0], rounds };
        let predictions = fits.predictions_s(&[Term::new("bytes", Role::Serial, 1.0)]);
        assert_eq!(predictions, [Some(8.0), None, Some(16.0), Some(4.0)]);
    }
}
