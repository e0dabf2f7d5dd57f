//! Baselines that are found by convention, left as candidates and accepted.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::gate::{Answer, Baselines, Outcome};

fn baselines(root: &TempDir) -> Baselines {
    Baselines::new(root.path().join(Baselines::FOLDER), root.path().join("target"))
}

/// As `check` does it.
fn run_in(root: &TempDir, device: &Scripted, workloads: &[&str]) -> Run {
    let gate = gate().baseline_if_known(baselines(root).load().unwrap());
    let run = check_with(gate, device, workloads).unwrap();
    baselines(root).leave_candidate(&run).unwrap();
    run
}

fn accept_in(root: &TempDir) -> Vec<PathBuf> {
    let runs = Vec::from_iter(
        baselines(root).candidates().unwrap().iter().map(|path| Run::load(path).unwrap()),
    );
    let (_, saved) = baselines(root).accept(&runs, Baseline::accept).unwrap();
    baselines(root).remove_candidates(&baselines(root).candidates().unwrap()).unwrap();
    saved
}

#[test]
fn runs_leave_candidates_until_one_agrees_with_the_accepted_baseline() {
    let root = TempDir::new().unwrap();
    let candidates = || baselines(&root).candidates().unwrap().len();
    for slowdown in [1.0, 1.02, 1.04] {
        assert_eq!(
            run_in(&root, &kernels_slowed(slowdown), &[LARGE]).questions().drift(),
            Answer::NotAsked
        );
    }
    assert_eq!((candidates(), root.path().join("fixtures").exists()), (3, false));
    let [file] = &accept_in(&root)[..] else { panic!("one device has one file") };
    assert!(file.ends_with("fixtures/baselines/scripted-scripted-15w.yaml"), "{file:?}");
    assert_says(fs::read_to_string(file).unwrap(), "256x256: 77.3 +- 1.5\n");

    assert_eq!(
        (run_in(&root, &kernels_slowed(1.3), &[LARGE]).outcome(), candidates()),
        (Outcome::Failed, 1)
    );
    assert_eq!(
        (run_in(&root, &kernels_slowed(1.0), &[LARGE]).questions().drift(), candidates()),
        (Answer::Passed, 0)
    );
    assert_eq!(
        (run_in(&root, &kernels_slowed(1.0), &[LARGE, SMALL]).outcome(), candidates()),
        (Outcome::Passed, 1)
    );
}

#[test]
fn a_file_is_known_by_what_it_holds_and_one_device_has_one() {
    let root = TempDir::new().unwrap();
    run_in(&root, &kernels_slowed(1.0), &[LARGE]);
    let first = accept_in(&root).remove(0);
    let renamed = first.with_file_name("Lab board.YML");
    fs::rename(&first, &renamed).unwrap();
    fs::write(first.with_file_name("._Lab board.YML"), [0, 5, 22, 7]).unwrap();
    assert_eq!(run_in(&root, &kernels_slowed(1.3), &[LARGE]).outcome(), Outcome::Failed);
    assert_eq!(accept_in(&root), std::slice::from_ref(&renamed));
    fs::copy(&renamed, &first).unwrap();
    assert_says(baselines(&root).load().unwrap_err(), "are both of Scripted");
}

#[test]
fn the_candidates_of_an_earlier_build_go_and_a_run_without_figures_leaves_none() {
    let root = TempDir::new().unwrap();
    run_in(&root, &kernels_slowed(1.0), &["add:n=9"]);
    assert_eq!(baselines(&root).candidates().unwrap().len(), 0);
    run_in(&root, &kernels_slowed(1.0), &[LARGE]);
    let first = baselines(&root).candidates().unwrap().remove(0);
    fs::rename(&first, first.with_file_name("1f-0001.json")).unwrap();
    run_in(&root, &kernels_slowed(1.0), &[LARGE]);
    assert_eq!(baselines(&root).candidates().unwrap(), [first]);
}

#[test]
fn a_faster_kernel_is_a_candidate_so_that_its_gain_can_be_held() {
    let root = TempDir::new().unwrap();
    run_in(&root, &kernels_slowed(1.3), &[LARGE]);
    accept_in(&root);
    assert_eq!(run_in(&root, &kernels_slowed(1.0), &[LARGE]).outcome(), Outcome::Passed);
    assert_eq!(accept_in(&root).len(), 1);
}

#[test]
fn an_unhealthy_run_is_no_candidate_and_leaves_the_earlier_ones() {
    let root = TempDir::new().unwrap();
    run_in(&root, &kernels_slowed(1.0), &[LARGE]);
    let earlier = baselines(&root).candidates().unwrap();
    let gate = gate().spec(crate::device::Spec::named("t4").unwrap());
    let run = check_with(gate, &kernels_slowed(1.0), &[LARGE]).unwrap();
    assert_eq!((run.questions().health(), run.summary.pass), (Answer::Failed, 1));
    assert!(!baselines(&root).leave_candidate(&run).unwrap());
    assert_eq!(baselines(&root).candidates().unwrap(), earlier);
}
