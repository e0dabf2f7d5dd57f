//! What is kept of the real inputs of each matrix: a sample of them, and each column's mean square.

use super::Importance;
use crate::kernel::forward::Cpu;
use crate::quantize::forward::{Decoder, round_activations};

/// As many as `sensitivity` has Gaussian ones.
pub(super) const SAMPLES: usize = 64;

pub(in crate::quantize) struct Inputs {
    matrices: Vec<Columns>,
    cpu: Cpu,
}

struct Columns {
    squares: Vec<f64>,
    rows: usize,
    /// Rows from all over the first batch.
    samples: Vec<f32>,
}

impl Inputs {
    pub fn new(decoder: &Decoder) -> Self {
        let slots = decoder.blueprint.tensors.matrices.iter();
        let columns = slots.map(|slot| Columns {
            squares: vec![0.0; slot.shape[1]],
            rows: 0,
            samples: Vec::new(),
        });
        Self { matrices: columns.collect(), cpu: decoder.cpu }
    }

    pub fn record(&mut self, matrix: usize, inputs: &[f32]) {
        let Columns { squares, rows, samples } = &mut self.matrices[matrix];
        let (cols, count) = (squares.len(), inputs.len() / squares.len());
        let mut sums = vec![0.0; cols];
        for row in inputs.chunks(cols) {
            sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x * x);
        }
        squares.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
        if *rows == 0 {
            // The last of each share, since a window's first token has activations like no other.
            let kept = count.min(SAMPLES);
            (1..=kept)
                .for_each(|at| samples.extend(&inputs[(at * count / kept - 1) * cols..][..cols]));
        }
        *rows += count;
    }

    /// Rows of inputs. There are none for a matrix that is only looked up.
    pub fn samples(&self, matrix: usize) -> &[f32] {
        &self.matrices[matrix].samples
    }

    pub fn mean_squares(&self, matrix: usize) -> Vec<f32> {
        let Columns { squares, rows, .. } = &self.matrices[matrix];
        squares.iter().map(|sum| (sum / *rows as f64) as f32).collect()
    }

    /// The mean square of what each column gains when runs of this length are rounded to 8 bits.
    pub fn rounding_noise(&self, matrix: usize, run: usize) -> Vec<f32> {
        let (samples, cols) = (self.samples(matrix), self.matrices[matrix].squares.len());
        let (mut rounded, mut noise) = (samples.to_vec(), vec![0.0; cols]);
        round_activations(self.cpu, &mut rounded, cols, run);
        let share = cols as f32 / samples.len() as f32;
        for (exact, rounded) in samples.chunks(cols).zip(rounded.chunks(cols)) {
            let errors = exact.iter().zip(rounded).map(|(exact, rounded)| rounded - exact);
            noise.iter_mut().zip(errors).for_each(|(noise, error)| *noise += share * error * error);
        }
        noise
    }

    pub fn importance(&self) -> Importance {
        let own = |(index, columns): (usize, &Columns)| {
            (columns.rows > 0).then(|| self.mean_squares(index))
        };
        Importance(self.matrices.iter().enumerate().map(own).collect())
    }
}
