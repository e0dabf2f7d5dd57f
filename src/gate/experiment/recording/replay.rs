//! Judges samples that were recorded on real hardware, as they are and with faults planted in them.

use std::path::Path;

use serde::Deserialize;

use super::{Recording, Row};
use crate::gate::baseline::Figure;
use crate::gate::evidence::Evidence;
use crate::gate::experiment::evidence::Look;
use crate::gate::experiment::{Experiment, Part, Task, Trial, Variant};
use crate::gate::run::Rules;
use crate::gate::subject::Subject;
use crate::gate::{Case, CaseResult, Gate, Verdict, Work};
use crate::model::{Point, Prices};
use crate::timing::{Observation, median};

const RULES: Rules = Rules {
    tolerance: Gate::DEFAULT_TOLERANCE,
    strict: false,
    from_profile: false,
    has_baseline: false,
    required: false,
};

#[derive(Deserialize)]
struct SamplesFile {
    recordings: Vec<Recording>,
}

fn recordings() -> Vec<Recording> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/samples");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.extension().is_some_and(|own| own == "json"));
    let read = |path| serde_json::from_slice::<SamplesFile>(&std::fs::read(path).unwrap()).unwrap();
    let all = Vec::from_iter(files.flat_map(|path| read(path).recordings));
    assert!(!all.is_empty());
    all
}

impl Recording {
    /// With the times of the calibration shapes, and those of the cases, multiplied by these factors.
    fn replayed(&self, shapes_by: f64, cases_by: f64) -> Experiment {
        let probes = self.probes.iter().map(|(probe, _)| *probe).collect();
        let mut experiment = Experiment::new(probes, self.device.threads);
        let fill = |experiment: &mut Experiment, job, rows: &[Row], by: f64| {
            for &(visit, round, time_ns, issue, disturbance) in rows {
                let (time_s, issue_ratio) =
                    (by * f64::from(time_ns) / 1e9, issue.map(|own| f64::from(own) / 1e3));
                experiment
                    .samples
                    .add(job, Observation { visit, round, time_s, issue_ratio, disturbance });
            }
        };
        self.probes
            .iter()
            .enumerate()
            .for_each(|(job, (_, rows))| fill(&mut experiment, job, rows, 1.0));
        experiment.choose_probes();
        for own in &self.kernels {
            let prices = Prices::measured(&experiment.usual_roofs(), own.kernel.unit).unwrap();
            let mut variant = Variant::new(Some(own.kernel.clone()), prices);
            for (workload, rows) in &own.shapes {
                let job = experiment.add(Task::Host(0));
                fill(&mut experiment, job, rows, shapes_by);
                variant.add_shape(
                    job,
                    Some(workload.clone()),
                    Point::new(own.kernel.terms(workload), workload),
                );
            }
            experiment.variants.push(variant);
        }
        for own in &self.cases {
            let part = |(workload, calls, variant): &(_, u64, usize)| {
                let kernel = &self.kernels[*variant].kernel;
                let point = Point::new(kernel.terms(workload), workload);
                Part {
                    work: Work::from(workload),
                    calls: *calls,
                    unit: kernel.unit,
                    variant: Some(*variant),
                    point,
                }
            };
            let (parts, job) =
                (Vec::from_iter(own.parts.iter().map(part)), experiment.add(Task::Host(0)));
            fill(&mut experiment, job, &own.samples, cases_by);
            let case = Case::new(
                &self.device.id,
                Subject::Own(own.name.clone(), parts[0].work.clone()),
                self.device.threads,
            );
            let shortest_in_range = self.kernels[own.parts[0].2].kernel.shortest_in_range();
            experiment.trials.push(Trial {
                case,
                job,
                parts,
                floor: own.floor,
                reviewed: None,
                known_miss: None,
                reviewed_cores: Default::default(),
                shortest_in_range,
            });
        }
        experiment
    }
}

/// `reviewed` has each case's result in the run that is its baseline.
fn judged(experiment: &Experiment, reviewed: &[CaseResult]) -> Vec<CaseResult> {
    let mut look = Look::new(experiment);
    let result = |(index, trial): (usize, &Trial)| {
        let share = reviewed.get(index).and_then(|then| then.unshared_roof_fraction);
        let reviewed = share.map(|share| Figure { value: share * 100.0, spread: 0.0 });
        Evidence { reviewed, ..look.evidence(trial) }.result(&trial.case, RULES)
    };
    experiment.trials.iter().enumerate().map(result).collect()
}

#[test]
fn real_samples_pass() {
    for recording in recordings() {
        let results = judged(&recording.replayed(1.0, 1.0), &[]);
        results
            .iter()
            .for_each(|case| assert_eq!(case.verdict, Verdict::Pass, "{}: {case}", case.name));
        let usual = median(results.iter().map(|case| case.error.unwrap().abs())).unwrap();
        assert!(usual < 0.05, "{}: {usual}", recording.device.name);
    }
}

#[test]
fn a_cliff_of_two_fifths_never_passes() {
    for recording in recordings() {
        for case in judged(&recording.replayed(1.0, 1.4), &[]) {
            assert!(
                case.verdict != Verdict::Pass && case.error.unwrap() > 0.15,
                "{}: {case}",
                case.name
            );
        }
    }
}

#[test]
fn kernels_that_are_a_quarter_slower_pass_their_prediction_and_not_their_baseline() {
    for recording in recordings().iter().filter(|one| crate::gate::is_steady(one.device.threads)) {
        let (before, slower) =
            (judged(&recording.replayed(1.0, 1.0), &[]), recording.replayed(1.25, 1.25));
        for case in judged(&slower, &before) {
            assert!(
                case.verdict != Verdict::Pass && case.error.unwrap().abs() < 0.15,
                "{}: {case}",
                case.name
            );
        }
    }
}
