//! The choices among GEMM's variants that are made by timing: the tile of an OpenCL GPU that has no row
//! in our tables, and whether a CUDA device keeps each of the widened kernels.

use super::gemm::Engine;
use super::opencl_variants::{CANDIDATE_TILES, candidate_tiles};
use super::tiled::LocalTile;
use crate::backend::gpu::driver::Capabilities;
use crate::backend::gpu::machine::count;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::kernel::interface::{Backend, Job, Request};
use crate::kernel::matmul::opencl_variants::tiled;
use crate::kernel::{GpuSchedule, Kernel, Schedule};
use crate::op::{Family, Matmul, Op, Shape, Workload};

/// Candidates take turns, so that a clock that is still rising favours none.
const ROUNDS: usize = 6;
/// A trial's calls are short, and together must outlast the climb of a Jetson's clock.
const TRIAL_ROUNDS: usize = 32;
const TRIAL_CALLS: u32 = 16;
/// A later candidate must win by this much, so that near ties fall the same way on every run.
const MARGIN: f64 = 1.03;

/// The schedule's tile, if it is one that the search chooses from.
pub(crate) fn candidate_in(schedule: &GpuSchedule) -> Option<LocalTile> {
    match schedule.core() {
        GpuSchedule::Tiled(own) => CANDIDATE_TILES.contains(&own.tile).then_some(own.tile),
        _ => None,
    }
}

/// The candidate with the best time on one product. One that gets it wrong is an error.
pub(crate) fn best_tile(backend: &mut dyn Backend, device: Capabilities) -> Result<LocalTile> {
    // Four of the largest tiles for each compute unit.
    let shape = Matmul::gemm(512, 128 * device.machine.multiprocessors(), 512);
    let family = Family::new(Op::Gemm, Format::F32);
    let workload = Workload::new(Shape::Matmul(shape), family.format, family.act)?;
    let inputs = workload.seeded_inputs()?;
    let (mut tiles, mut jobs) = (Vec::new(), Vec::new());
    let mut refusal = Error::device("no GEMM tile fits this device's local memory");
    for tile in candidate_tiles(device) {
        let kernel = tiled(tile, device).into_kernel(family);
        // A compiler may find no registers for a tile, and says so only now.
        match backend.run(&kernel, &workload, &inputs) {
            Ok(output) => workload.verify(&inputs, &output).map_err(|wrong| {
                Error::device(format!("{workload}: `{}` is wrong: {wrong}", kernel.variant))
            })?,
            Err(error) => {
                refusal = error;
                continue;
            }
        }
        tiles.push(tile);
        jobs.push(Job::Kernel(kernel, workload.clone()));
    }
    fastest(backend, &jobs, ROUNDS, 1)?.map(|index| tiles[index]).ok_or(refusal)
}

/// The product on which a kernel must beat the others to be kept, if it is one of those that must.
pub(crate) fn trial_shape(kernel: &Kernel) -> Option<Matmul> {
    let Schedule::Gpu(GpuSchedule::Gemm(own)) = &kernel.schedule else { return None };
    let (rows, across) = (count(own.tile.m), count(own.tile.n) * own.machine.multiprocessors());
    (own.engine == Engine::Widened).then(|| match own.is_for_few_rows() {
        // A layer of a model that suits the device.
        true => Matmul::gemm(rows, (2 * across).max(4096), 4096),
        // Four tiles for each multiprocessor.
        false => Matmul::gemm(4 * rows, across, 2048),
    })
}

/// Whether `kernel` is faster on `shape` than the one of `all` that would run it without a trial.
/// Its output is checked later, like that of any kernel that is selected.
pub(crate) fn wins_trial(
    backend: &mut dyn Backend,
    kernel: &Kernel,
    shape: Matmul,
    all: &[Kernel],
) -> Result<bool> {
    let workload = Workload::new(Shape::Matmul(shape), kernel.family.format, kernel.family.act)?;
    let rival = Kernel::select(all.iter().filter(|one| trial_shape(one).is_none()), &workload);
    let Some(rival) = rival else { return Ok(true) };
    let jobs = [rival, kernel].map(|one| Job::Kernel(one.clone(), workload.clone()));
    match fastest(backend, &jobs, TRIAL_ROUNDS, TRIAL_CALLS) {
        // The cases may be smaller than the trial, and can run without it.
        Err(error) if error.is_out_of_memory() => Ok(false),
        other => Ok(other? == Some(1)),
    }
}

fn fastest(
    backend: &mut dyn Backend,
    jobs: &[Job],
    rounds: usize,
    calls: u32,
) -> Result<Option<usize>> {
    let round: Vec<Request> = (0..jobs.len()).map(|job| Request { job, calls }).collect();
    let samples = backend.prepare(jobs).and_then(|()| backend.time(&round.repeat(rounds)));
    backend.rest();
    let times_s: Vec<f64> = samples?.iter().map(|sample| sample.time.get()).collect();
    Ok(winner(&times_s, jobs.len()))
}

/// `times_s` has rounds of one time for each of the candidates. Noise only ever adds to a time.
fn winner(times_s: &[f64], candidates: usize) -> Option<usize> {
    let best =
        |index| times_s.iter().skip(index).step_by(candidates).copied().fold(f64::MAX, f64::min);
    (0..candidates).reduce(|held, next| if best(next) * MARGIN < best(held) { next } else { held })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::the_fastest(&[3.0, 2.0, 4.0, 3.0, 2.0, 4.0], 1)]
    #[case::despite_one_stall(&[3.0, 2.0, 9.0, 3.0, 2.0, 1.0], 2)]
    #[case::the_first_of_a_near_tie(&[3.0, 2.95, 4.0, 3.0, 2.95, 4.0], 0)]
    fn the_search_picks(#[case] times_s: &[f64], #[case] right: usize) {
        assert_eq!(winner(times_s, 3), Some(right));
    }
}
