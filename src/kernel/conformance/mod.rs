//! Holds any backend to its contract: its primitives, its probes and every variant of its kernels.

pub(super) mod cases;
mod report;

pub use report::{SelfCheck, SelfTest};

use super::matmul::has_other_activations;
use super::matmul::search::trial_shape;
use super::variant::Kernel;
use super::{Backend, Device, Job, Request};
use crate::error::{Error, Result, nearest};
use crate::format::Format;
use crate::op::Family;

/// The families that have kernels on some backend.
pub(super) fn families() -> impl Iterator<Item = Family> {
    Family::runnable().flat_map(|family| {
        let others = [Format::F32, Format::Bf16].map(|act| Family { act, ..family });
        [family].into_iter().chain(others.into_iter().filter(|other| has_other_activations(*other)))
    })
}

/// What one check is about.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Subject {
    Primitives,
    Probes,
    Kernels(Family),
}

impl Subject {
    fn all() -> Vec<Self> {
        let kernels = families().map(Subject::Kernels);
        [Subject::Primitives, Subject::Probes].into_iter().chain(kernels).collect()
    }

    fn name(self) -> String {
        match self {
            Subject::Primitives => "primitives".to_owned(),
            Subject::Probes => "probes".to_owned(),
            Subject::Kernels(Family { op, format, act }) if act == format.default_act() => {
                format!("{format}::{op}")
            }
            Subject::Kernels(Family { op, format, act }) => format!("{format}::{op}::act_{act}"),
        }
    }

    /// What was checked, or `None` for kernels that a backend need not have, and has not.
    fn check(self, backend: &mut dyn Backend) -> Result<Option<String>> {
        match self {
            Subject::Primitives => Ok(Some(backend.self_test()?.join(", "))),
            Subject::Probes => run_probes(backend).map(Some),
            Subject::Kernels(family) => check_kernels(backend, family),
        }
    }
}

impl SelfTest {
    /// The name of every check: `primitives`, `probes`, and one like `f16::gemv` for each format
    /// and operator.
    pub fn names() -> Vec<String> {
        Subject::all().into_iter().map(Subject::name).collect()
    }
}

impl Device {
    /// Runs the checks with these [names](SelfTest::names), and shows each to `progress` as it
    /// ends. No time is measured.
    ///
    /// Every variant of a kernel is held to the f64 reference on odd shapes and hard values. A
    /// check that fails is in the result; an error means that none could be run.
    pub fn self_test(
        self,
        names: &[impl AsRef<str>],
        mut progress: impl FnMut(&SelfCheck),
    ) -> Result<SelfTest> {
        let subjects =
            names.iter().map(|name| subject(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut backend = self.open(None)?;
        let families = subjects.iter().filter_map(|subject| match subject {
            Subject::Kernels(family) => Some(*family),
            _ => None,
        });
        let families: Vec<Family> = families.collect();
        // All at once, so that they compile side by side. A failure comes back under its own name.
        if families.len() > 1 {
            let _ = backend.candidates(&families);
        }
        let checks = subjects.into_iter().map(|subject| {
            let check = SelfCheck::new(subject.name(), subject.check(backend.as_mut()));
            progress(&check);
            check
        });
        let checks = checks.collect();
        Ok(SelfTest::new(backend.state(), checks))
    }
}

fn subject(name: &str) -> Result<Subject> {
    let found = Subject::all().into_iter().find(|subject| subject.name() == name);
    found.ok_or_else(|| {
        let names = SelfTest::names();
        let hint = match nearest(name, &Vec::from_iter(names.iter().map(String::as_str))) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "expected primitives, probes, or FORMAT::OPERATOR such as f16::gemv".to_owned(),
        };
        Error::input(format!("unknown check `{name}`; {hint}"))
    })
}

/// A probe has no output to be wrong, so it only has to run. Its time is thrown away.
fn run_probes(backend: &mut dyn Backend) -> Result<String> {
    let jobs: Vec<Job> = backend.probes().into_iter().map(Job::Probe).collect();
    let requests: Vec<Request> = (0..jobs.len()).map(|job| Request { job, calls: 1 }).collect();
    let samples = backend.prepare(&jobs).and_then(|()| backend.time(&requests));
    backend.rest();
    match samples?.len() {
        ran if ran == jobs.len() && ran > 0 => Ok(format!("{ran} probes ran")),
        ran => Err(Error::device(format!("{ran} of {} probes ran", jobs.len()))),
    }
}

fn check_kernels(backend: &mut dyn Backend, family: Family) -> Result<Option<String>> {
    let kernels = backend.candidates(&[family])?;
    if kernels.is_empty() && !family.is_runnable() {
        return Ok(None);
    }
    let mut runs = vec![0; kernels.len()];
    let cases = match backend.is_interpreted() {
        true => cases::few_cases(family)?,
        false => cases::cases(family, backend.state().size)?,
    };
    for case in cases {
        let workload = &case.workload;
        // Among those that every such device keeps.
        let certain = kernels.iter().filter(|kernel| trial_shape(kernel).is_none());
        let selected = Kernel::select(certain, workload)
            .ok_or_else(|| Error::device(format!("no kernel runs {workload}")))?;
        let inputs = case.inputs()?;
        for (kernel, runs) in kernels.iter().zip(&mut runs) {
            if kernel.rank(workload).is_none() || (case.costly && kernel != selected) {
                continue;
            }
            let variant = &kernel.variant;
            let output =
                backend.run(kernel, workload, &inputs).map_err(|error| error.context(variant))?;
            workload.verify(&inputs, &output).map_err(|mismatch| {
                let values = case.values.describe();
                Error::device(format!("{variant}: {workload} on {values}: {mismatch}"))
            })?;
            *runs += 1;
        }
    }
    let tally = kernels.iter().zip(runs).map(|(kernel, runs)| match runs {
        0 => Err(Error::device(format!("no case reaches the variant {}", kernel.variant))),
        1 => Ok(format!("{} on 1 case", kernel.variant)),
        _ => Ok(format!("{} on {runs} cases", kernel.variant)),
    });
    Ok(Some(tally.collect::<Result<Vec<_>>>()?.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::cases::{Case, Values, cases};
    use super::*;
    use crate::device::DeviceSize;
    use crate::op::Op;

    fn case(op: Op, format: Format, values: Values, cols: u64) -> Case {
        let all = cases(Family::new(op, format), DeviceSize::SmallGpu).unwrap();
        let wanted = |case: &Case| case.values == values && case.workload.inputs()[0].cols == cols;
        all.into_iter().find(wanted).unwrap()
    }

    #[test]
    fn a_masked_row_is_4094_times_minus_infinity_and_two_zeros() {
        let row =
            case(Op::Softmax, Format::F16, Values::Masked, 4096).inputs().unwrap()[0].row_values(0);
        assert!(row[..4094].iter().all(|value| *value == f64::NEG_INFINITY));
        assert_eq!(row[4094..], [0.0, 0.0]);
    }

    #[test]
    fn extreme_weights_are_the_least_and_the_greatest_code() {
        for (format, ends) in [(Format::Int8, [-128.0, 127.0]), (Format::Int4, [-8.0, 7.0])] {
            let inputs = case(Op::Gemv, format, Values::ExtremeCodes, 515).inputs().unwrap();
            assert_eq!([inputs[1].value(0, 514), inputs[1].value(1, 514)], ends);
        }
    }

    #[test]
    fn every_code_runs_from_the_least_subnormal_to_the_largest_finite_value() {
        let inputs = case(Op::Gemv, Format::Fp8E5m2, Values::EveryCode, 131).inputs().unwrap();
        let values = [0x01, 0x7b, 0x7c, 0xfb].map(|code| inputs[1].value(code, 130));
        assert_eq!(values, [1.0 / 65536.0, 57344.0, 0.0, -57344.0]);
    }

    #[test]
    fn rows_far_from_zero_still_vary_in_every_format() {
        for format in [Format::F32, Format::F16, Format::Bf16] {
            let inputs = case(Op::Layernorm, format, Values::FarFromZero, 301).inputs().unwrap();
            let row = inputs[0].row_values(1);
            assert!(row.iter().all(|value| (value + 1e4).abs() < 200.0), "{format}");
            assert!(row.iter().any(|value| (value - row[0]).abs() >= 1.0), "{format}");
        }
    }

    #[test]
    fn a_misspelt_check_is_refused_with_the_nearest_name() {
        let error = Device::Cpu.self_test(&["f16:gemv"], |_| {}).unwrap_err();
        assert!(error.to_string().contains("did you mean `f16::gemv`"), "{error}");
    }
}
