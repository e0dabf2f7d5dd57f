//! A uniform sample of each matrix's real inputs, from any number of batches.
//!
//! A classifier's head sees one row for each input, so a first batch of a few images would not do.

use super::inputs::SAMPLES;
use crate::network::blueprint::Tensors;

const SEED: u64 = 1;

pub(in crate::quantize) struct Reservoirs {
    matrices: Vec<Reservoir>,
    random: fastrand::Rng,
}

struct Reservoir {
    cols: usize,
    seen: u64,
    rows: Vec<f32>,
}

impl Reservoirs {
    pub fn new(tensors: &Tensors) -> Self {
        let empty = tensors.matrices.iter().map(|slot| Reservoir {
            cols: slot.shape[1],
            seen: 0,
            rows: Vec::new(),
        });
        Self { matrices: empty.collect(), random: fastrand::Rng::with_seed(SEED) }
    }

    pub fn record(&mut self, matrix: usize, inputs: &[f32]) {
        let Reservoir { cols, seen, rows } = &mut self.matrices[matrix];
        for row in inputs.chunks(*cols) {
            *seen += 1;
            if *seen <= SAMPLES as u64 {
                rows.extend(row);
            } else if let Some(place) =
                rows.chunks_mut(*cols).nth(self.random.u64(..*seen) as usize)
            {
                place.copy_from_slice(row);
            }
        }
    }

    /// Rows of inputs. There are none for a matrix that is only looked up.
    pub fn samples(&self, matrix: usize) -> &[f32] {
        &self.matrices[matrix].rows
    }
}
