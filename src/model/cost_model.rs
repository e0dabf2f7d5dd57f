//! The hierarchical roofline: a kernel's time from its cost terms and their parameters.
//!
//! `time = serial + (memory^p + compute^p + latency^p)^(1/p)`

use std::collections::BTreeMap;

use super::term::{Basis, Role, Term, usual_overlap};
use crate::device::{Level, MeasuredRoofs, Unit};
use crate::units::{BytesPerSecond, FlopsPerSecond, Seconds};

const OVERLAPPING: [Role; 3] = [Role::Memory, Role::Compute, Role::Latency];

/// What a device's roofs say that each [`Basis`] takes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Prices {
    launch_s: f64,
    flop_s: f64,
    l2_byte_s: f64,
    l3_byte_s: f64,
    dram_byte_s: f64,
}

impl Prices {
    /// Where only these two roofs are known, every level is taken to be as slow as main memory.
    pub(crate) fn new(peak: FlopsPerSecond, bandwidth: BytesPerSecond) -> Self {
        let (flop_s, byte_s) = (1.0 / peak.get(), 1.0 / bandwidth.get());
        Self { launch_s: 0.0, flop_s, l2_byte_s: byte_s, l3_byte_s: byte_s, dram_byte_s: byte_s }
    }

    /// For a kernel on this unit. A level that the device lacks is served by the next one out.
    pub(crate) fn measured(roofs: &MeasuredRoofs, unit: Unit) -> Option<Self> {
        let plain = Self::new(roofs.rate(unit)?, roofs.fastest(Level::Dram)?);
        let byte_s = |level| roofs.fastest(level).map(|rate| 1.0 / rate.get());
        let l3_byte_s = byte_s(Level::L3).unwrap_or(plain.dram_byte_s);
        let l2_byte_s = byte_s(Level::L2).unwrap_or(l3_byte_s);
        let launch_s = roofs.launch_s.map_or(0.0, Seconds::get);
        Some(Self { launch_s, l2_byte_s, l3_byte_s, ..plain })
    }

    /// Each at the nearest power of two, so that the noise of a probe seldom changes it.
    pub(crate) fn rounded(self) -> Self {
        let Self { launch_s, flop_s, l2_byte_s, l3_byte_s, dram_byte_s } = self;
        let [launch_s, flop_s, l2_byte_s, l3_byte_s, dram_byte_s] =
            [launch_s, flop_s, l2_byte_s, l3_byte_s, dram_byte_s].map(|s| s.log2().round().exp2());
        Self { launch_s, flop_s, l2_byte_s, l3_byte_s, dram_byte_s }
    }

    pub(crate) fn seconds_of(&self, basis: Basis) -> f64 {
        match basis {
            // A kernel also waits for its first data, which the probe of an empty call does not.
            Basis::Launch => self.launch_s.max(self.seconds_of(Basis::WAVE)),
            Basis::Flops(count) => count * self.flop_s,
            Basis::Bytes(Level::Dram, count) => count * self.dram_byte_s,
            Basis::Bytes(Level::L3, count) => count * self.l3_byte_s,
            Basis::Bytes(_, count) => count * self.l2_byte_s,
            Basis::Seconds(seconds) => seconds,
        }
    }
}

/// What calibration finds for one kernel.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Parameters {
    /// The seconds that one of each term takes, in the order of the terms.
    pub seconds_per: Vec<f64>,
    /// The p of the norm. At 1 nothing overlaps, and the higher it is, the sharper the roofline's corner.
    pub overlap: f64,
}

impl Parameters {
    /// Those of a kernel that runs at the roofs.
    pub(crate) fn at_roofs(terms: &[Term], prices: &Prices) -> Self {
        let seconds_per = terms.iter().map(|term| prices.seconds_of(term.basis)).collect();
        Self { seconds_per, overlap: usual_overlap() }
    }

    /// From a file, which has them by name.
    pub(crate) fn named(terms: &[Term], seconds_per: &BTreeMap<String, f64>, overlap: f64) -> Self {
        let cost = |term: &Term| seconds_per.get(term.name).copied().unwrap_or(0.0);
        Self { seconds_per: terms.iter().map(cost).collect(), overlap }
    }

    pub(crate) fn by_name(&self, terms: &[Term]) -> BTreeMap<String, f64> {
        terms.iter().map(|term| term.name.to_owned()).zip(self.seconds_per.clone()).collect()
    }

    pub(crate) fn time(&self, terms: &[Term]) -> Seconds {
        Seconds::new(self.time_of(terms, Role::Serial) + self.overlapped(terms).0)
    }

    /// The part of the time that is owed to each term: what other work does not hide of it.
    pub(crate) fn term_times(&self, terms: &[Term]) -> Vec<Seconds> {
        let (_, shares) = self.overlapped(terms);
        let exposed = shares.map(|share| share.powf(self.overlap - 1.0));
        let own = |(term, cost): (&Term, &f64)| {
            let role = OVERLAPPING.iter().position(|role| *role == term.role);
            Seconds::new(term.amount * cost * role.map_or(1.0, |role| exposed[role]))
        };
        terms.iter().zip(&self.seconds_per).map(own).collect()
    }

    /// With the logarithm of each cost, and last that of `overlap - 1`, raised by these amounts.
    pub(super) fn moved(&self, logs: &[f64]) -> Self {
        let costs = self.seconds_per.iter().zip(logs).map(|(cost, log)| cost * log.exp());
        let overlap = 1.0 + (self.overlap - 1.0) * logs[self.seconds_per.len()].exp();
        Self { seconds_per: costs.collect(), overlap }
    }

    /// The derivatives of the logarithm of the time by the logarithms of [`Parameters::moved`].
    pub(super) fn gradient(&self, terms: &[Term]) -> Vec<f64> {
        let (parts, (together, shares), p) =
            (self.term_times(terms), self.overlapped(terms), self.overlap);
        let total: f64 = parts.iter().map(|part| part.get()).sum();
        let entropy = shares.iter().filter(|share| **share > 0.0).map(|s| s.powf(p) * s.ln());
        let by_overlap = together * entropy.sum::<f64>() / p * (p - 1.0);
        parts.iter().map(|part| part.get()).chain([by_overlap]).map(|part| part / total).collect()
    }

    fn time_of(&self, terms: &[Term], role: Role) -> f64 {
        let own = terms.iter().zip(&self.seconds_per).filter(|(term, _)| term.role == role);
        own.map(|(term, cost)| term.amount * cost).sum()
    }

    /// The time of the overlapping work, and that of each of its roles as a share of it.
    fn overlapped(&self, terms: &[Term]) -> (f64, [f64; 3]) {
        let times = OVERLAPPING.map(|role| self.time_of(terms, role));
        let longest = times.into_iter().fold(0.0, f64::max);
        if longest == 0.0 {
            return (0.0, [0.0; 3]);
        }
        let powers: f64 = times.iter().map(|time| (time / longest).powf(self.overlap)).sum();
        let together = longest * powers.powf(1.0 / self.overlap);
        (together, times.map(|time| time / together))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;
    use rstest::rstest;

    fn terms() -> [Term; 3] {
        let flops = Term::compute("flops", Basis::FLOP, 50.0);
        [Term::serial("launches", Basis::Launch, 2.0), Term::streamed("bytes", 100.0), flops]
    }

    /// The cube root of 2 is 1.259921, and the fifth root 1.148698.
    #[rstest]
    #[case([3.0, 1.0, 0.0], 3.0, 106.0)]
    #[case([3.0, 0.0, 0.0], 3.0, 6.0)]
    #[case([3.0, 1.0, 2.0], 1.0, 206.0)]
    #[case([3.0, 1.0, 2.0], 3.0, 131.9921)]
    #[case([3.0, 1.0, 2.0], 5.0, 120.8698)]
    fn serial_terms_add_and_the_others_overlap(
        #[case] costs: [f64; 3],
        #[case] overlap: f64,
        #[case] time_s: f64,
    ) {
        let parameters = Parameters { seconds_per: costs.into(), overlap };
        assert_relative_eq!(parameters.time(&terms()).get(), time_s, epsilon = 1e-4);
        let parts = parameters.term_times(&terms());
        assert_relative_eq!(
            parts.iter().map(|part| part.get()).sum::<f64>(),
            time_s,
            epsilon = 1e-4
        );
    }

    #[test]
    fn the_gradient_is_that_of_finite_differences() {
        let parameters = Parameters { seconds_per: vec![3.0, 1.0, 1.5], overlap: 2.5 };
        for (index, slope) in parameters.gradient(&terms()).into_iter().enumerate() {
            let mut logs = [0.0; 4];
            logs[index] = 1e-6;
            let ratio = parameters.moved(&logs).time(&terms()) / parameters.time(&terms());
            assert_relative_eq!(slope, ratio.ln() / 1e-6, epsilon = 1e-5);
        }
    }
}
