//! One layer's error under each scheme.
//!
//! The weights are read twice, for their extent and then for their errors, a band of rows at a
//! time. Sums are added in the order of the bands, so the number of threads changes no bit.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::matrix::Matrix;
use super::samples::{Samples, energy, normalise};
use super::weights::Stored;
use crate::error::Result;
use crate::format::{Extent, Quantiser, Scheme};

/// A band and its errors then stay in a second-level cache.
const BAND_ELEMENTS: usize = 1 << 15;
/// Each row of a band reuses a panel of inputs that was fetched once.
const LEAST_BAND_ROWS: usize = 8;
/// A band of a transposed matrix takes a read for each column, which must be worth its call.
const LEAST_TRANSPOSED_ROWS: usize = 128;

/// Relative errors of one layer under one scheme.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Errors {
    /// In the Frobenius norm, not squared.
    pub weight: f64,
    /// Mean squared.
    pub output: f64,
}

/// Sums of squares.
#[derive(Clone, Copy, Default)]
struct Energy {
    weights: f64,
    outputs: f64,
}

/// The least and greatest element. It refuses one that is not finite.
pub(super) fn extent(tensor: &Stored, threads: usize) -> Result<Extent> {
    let extents = in_parallel(&tensor.pieces(), threads, |piece| {
        tensor.reader()?.read_finite(piece.start, &mut vec![0.0; piece.len()])
    })?;
    Ok(extents.into_iter().fold(Extent::of(&[])?, Extent::union))
}

/// For each scheme its errors, or why it cannot hold these weights. `inputs` has the samples of
/// each equal group of rows.
pub(super) fn errors(
    layer: &Matrix<'_>,
    schemes: &[Scheme],
    inputs: &[Samples],
    threads: usize,
) -> Result<Vec<Result<Errors>>> {
    let extent = extent(layer.tensor, threads)?;
    let quantisers = Vec::from_iter(schemes.iter().map(|scheme| scheme.quantiser(extent)));
    let group_rows = layer.rows / inputs.len();
    let bands = in_parallel(&bands(layer, group_rows), threads, |rows| {
        let weights = layer.read_rows(&mut layer.tensor.reader()?, rows.clone())?;
        Ok(band_energy(weights, layer.cols, extent, &quantisers, &inputs[rows.start / group_rows]))
    })?;
    let total = |at: usize| {
        bands.iter().fold(Energy::default(), |sum, band| Energy {
            weights: sum.weights + band[at].weights,
            outputs: sum.outputs + band[at].outputs,
        })
    };
    let signal = total(schemes.len());
    let errors = |noise: Energy| Errors {
        weight: ratio(noise.weights, signal.weights).sqrt(),
        output: ratio(noise.outputs, signal.outputs),
    };
    Ok(quantisers.into_iter().zip(0..).map(|(fits, at)| fits.map(|_| errors(total(at)))).collect())
}

/// Zeros that come back as zeros have no error.
fn ratio(noise: f64, signal: f64) -> f64 {
    if noise == 0.0 { 0.0 } else { noise / signal }
}

/// No band crosses from one group of rows into the next.
fn bands(layer: &Matrix<'_>, group_rows: usize) -> Vec<Range<usize>> {
    let least = if layer.transposed { LEAST_TRANSPOSED_ROWS } else { LEAST_BAND_ROWS };
    let height = (BAND_ELEMENTS / layer.cols).max(least).next_multiple_of(2);
    let in_group = |first: usize| {
        let end = first + group_rows;
        (first..end).step_by(height).map(move |start| start..end.min(start + height))
    };
    (0..layer.rows).step_by(group_rows).flat_map(in_group).collect()
}

/// The energy of each quantiser's errors, and last that of the weights.
fn band_energy(
    mut weights: Vec<f32>,
    cols: usize,
    extent: Extent,
    quantisers: &[Result<Quantiser>],
    inputs: &Samples,
) -> Vec<Energy> {
    let energy_of = |values: &mut [f32]| {
        normalise(values, extent);
        Energy { weights: energy(values), outputs: inputs.output_energy(values, cols) }
    };
    let mut errors = vec![0.0; weights.len()];
    let mut energies = Vec::from_iter(quantisers.iter().map(|quantiser| {
        let Ok(quantiser) = quantiser else { return Energy::default() };
        for (row, errors) in weights.chunks(cols).zip(errors.chunks_mut(cols)) {
            quantiser.errors_of_row(row, errors);
        }
        energy_of(&mut errors)
    }));
    energies.push(energy_of(&mut weights));
    energies
}

/// The results in the order of `ranges`, or the first error in that order.
fn in_parallel<T: Send>(
    ranges: &[Range<usize>],
    threads: usize,
    work: impl Fn(&Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(places.map_while(|at| Some((at, work(ranges.get(at)?)))))
    };
    let mut results = thread::scope(|scope| {
        let others = Vec::from_iter((1..threads.min(ranges.len())).map(|_| scope.spawn(worker)));
        let mut results = worker();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
