//! A layer's inputs, and the energy of what a matrix makes of them.
//!
//! The product is plain f32 code in a fixed order, so every machine gets the same bits.

use crate::format::{Distribution, Extent};

/// The samples that are multiplied at once: with two rows, eight registers of 128 bits.
const PANEL: usize = 16;
/// With these, the output error of a layer with many independent outputs is within 2% or so of its
/// expected value.
const GAUSSIAN_SAMPLES: usize = 64;
const SEED: u64 = 0x5e45_1717;

/// Input vectors, stored in panels as `[panel][element][sample]`. A last panel ends in zeros.
#[derive(Debug, Default)]
pub(super) struct Samples {
    panels: Vec<Vec<[f32; PANEL]>>,
    count: usize,
}

impl Samples {
    /// Seeded standard normal inputs. A narrower layer takes the start of each, so its inputs do
    /// not depend on `width`.
    pub(super) fn gaussian(width: usize) -> Self {
        let (mut samples, mut seeds) = (Self::default(), fastrand::Rng::with_seed(SEED));
        for _ in 0..GAUSSIAN_SAMPLES {
            samples.push(&Distribution::Gaussian.samples(width, seeds.u64(..)));
        }
        samples
    }

    pub(super) fn push(&mut self, sample: &[f32]) {
        if self.count.is_multiple_of(PANEL) {
            self.panels.push(vec![[0.0; PANEL]; sample.len()]);
        }
        for (lanes, value) in self.panels[self.count / PANEL].iter_mut().zip(sample) {
            lanes[self.count % PANEL] = *value;
        }
        self.count += 1;
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.panels.iter_mut().map(|panel| panel.as_flattened_mut())
    }

    /// The sum of the squares of `W x` over every sample `x`, for `W` in rows of `cols`.
    pub(super) fn output_energy(&self, matrix: &[f32], cols: usize) -> f64 {
        let mut total = 0.0;
        for panel in &self.panels {
            for pair in matrix.chunks(2 * cols) {
                let (first, second) = (&pair[..cols], &pair[pair.len() - cols..]);
                let outputs = multiply(first, second, panel);
                total += energy(outputs[..pair.len() / cols].as_flattened());
            }
        }
        total
    }
}

// Inlined into its caller, the sums leave their registers.
#[inline(never)]
fn multiply(first: &[f32], second: &[f32], panel: &[[f32; PANEL]]) -> [[f32; PANEL]; 2] {
    let mut sums = [[0.0; PANEL]; 2];
    for ((first, second), inputs) in first.iter().zip(second).zip(panel) {
        for (sums, weight) in sums.iter_mut().zip([first, second]) {
            for (sum, input) in sums.iter_mut().zip(inputs) {
                *sum += weight * input;
            }
        }
    }
    sums
}

/// The sum of squares, in f64.
pub(super) fn energy(values: &[f32]) -> f64 {
    let square = |value: &f32| f64::from(*value) * f64::from(*value);
    let (groups, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for group in groups {
        sums.iter_mut().zip(group).for_each(|(sum, value)| *sum += square(value));
    }
    sums.into_iter().chain(rest.iter().map(square)).sum()
}

/// Multiplies by the power of two that brings `extent` near 1. That changes no relative error, and
/// keeps products in f32 from overflowing or vanishing.
pub(super) fn normalise(values: &mut [f32], extent: Extent) {
    let exponent = (extent.largest().to_bits() >> 23).min(253);
    let scale = f32::from_bits((254 - exponent) << 23);
    values.iter_mut().for_each(|value| *value *= scale);
}
