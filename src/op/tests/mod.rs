//! The references and the verifier are what every kernel is held to, so they are tested alone.

mod attention_faults;
mod conv2d_faults;
mod lower_bound;
mod references;
mod touched;
mod verifier;

use super::Workload;
use super::verify::Mismatch;
use crate::format::Tensor;

/// Holds to the reference a kernel that makes its output a row at a time.
fn verify_rows(
    workload: &Workload,
    kernel: impl Fn(&[Tensor], usize) -> Vec<f32>,
) -> Result<(), Mismatch> {
    let (inputs, output) = (workload.seeded_inputs().unwrap(), workload.output());
    let values: Vec<f32> = (0..output.rows as usize).flat_map(|row| kernel(&inputs, row)).collect();
    let (rows, cols) = (output.rows as usize, output.cols as usize);
    let output = Tensor::from_fn(output.format, rows, cols, |row, col| values[row * cols + col]);
    workload.verify(&inputs, &output.unwrap())
}
