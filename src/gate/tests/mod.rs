//! The gate on a scripted device. No test here reads a clock.

mod assertions;
mod baselines;
mod candidates;
mod design;
mod files;
mod health;
mod measuring;
mod outcomes;
mod own;
mod placements;
mod record;
mod scripted;
mod simulated;
mod starts;
mod steps;
mod views;

use super::subject::Subject;
use super::{Baseline, Case, CaseResult, Gate, Run};
use crate::error::Result;
use crate::kernel::Device;
use scripted::{Moment, Scripted};

/// 264,192 bytes: 335.24 us on the scripted device, whose roof allows 264.192 us.
const LARGE: &str = "gemv:n=256,k=256";
/// Too small to have a floor.
const SMALL: &str = "gemv:n=128,k=128";

/// The fit draws each cost towards the roofs, so it finds exact ones only to within this share.
const FIT: f64 = 1e-3;

fn case(device: &str, text: &str, threads: Option<usize>) -> Case {
    Case::new(device, Subject::Workload(text.parse().unwrap()), threads)
}

fn cases(device: &Scripted, workloads: &[&str]) -> Vec<Case> {
    let own = |text: &&str| case(&device.state.id, text, device.state.threads);
    workloads.iter().map(own).collect()
}

fn check_with(gate: Gate, device: &Scripted, workloads: &[&str]) -> Result<Run> {
    gate.check_on(&cases(device, workloads), &mut |_| Ok(Box::new(device.clone())))
}

fn gate() -> Gate {
    Gate::new(Device::Cpu)
}

fn check(device: &Scripted, workloads: &[&str]) -> Run {
    check_with(gate(), device, workloads).unwrap()
}

fn check_large(device: &Scripted) -> CaseResult {
    check(device, &[LARGE]).cases()[0].clone()
}

/// Scripts the samples of [`LARGE`] only.
fn on_large(script: impl Fn(&mut Moment) + 'static) -> Scripted {
    Scripted::cpu(move |moment| {
        if moment.is(LARGE) {
            script(moment);
        }
    })
}

fn kernels_slowed(by: f64) -> Scripted {
    Scripted::cpu(move |moment| moment.slowdown = moment.workload.map_or(1.0, |_| by))
}

fn accepted(runs: &[Run]) -> Baseline {
    let mut baseline = Baseline::new();
    baseline.accept(runs).unwrap();
    baseline
}

/// Those of the run's first variant.
fn calibration_shapes(run: &Run) -> Vec<String> {
    run.calibrations[0].kernels[0].shapes.iter().map(|shape| shape.workload.to_string()).collect()
}

fn samples_of(device: &Scripted, text: &str) -> usize {
    let workload = text.parse().unwrap();
    device.log.borrow().timed.iter().filter(|timed| **timed == workload).count()
}

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
