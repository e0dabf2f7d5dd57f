//! One square product at rising sparsity, beside the dense GEMM: where sparse begins to win.

use serde::Serialize;

use crate::device::DeviceSize;
use crate::error::{Error, Result};
use crate::format::Format;
use crate::gate::{Case, CaseResult, Gate, Run, Suite, Verdict};
use crate::op::{Family, Matmul, Op, Shape, Spmm, Workload};
use crate::units::Seconds;

const SCHEMA: u32 = 1;
/// Time is nearly linear in sparsity, so the costly dense end needs few points.
const SPARSITIES: [f64; 11] = [0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99];

/// The sparsity from which `spmm` beats the dense `gemm` of the same size, predicted and measured.
/// It serialises as `sweep sparsity --json` prints it, and displays as a table.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SparsitySweep {
    schema: u32,
    pub(crate) size: u64,
    pub(crate) format: Format,
    pub(crate) threads: Option<usize>,
    pub(crate) dense: Times,
    pub(crate) rows: Vec<Row>,
    predicted_crossover: Option<f64>,
    measured_crossover: Option<f64>,
    run: Run,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Times {
    pub workload: Workload,
    pub predicted_s: Option<Seconds>,
    pub measured_s: Option<Seconds>,
    pub verdict: Verdict,
}

/// Speed-ups are over the dense product.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Row {
    pub sparsity: f64,
    #[serde(flatten)]
    pub times: Times,
    /// What the roofline alone promises.
    pub bound_speedup: Option<f64>,
    pub predicted_speedup: Option<f64>,
    pub measured_speedup: Option<f64>,
}

impl Gate {
    /// Checks `spmm` on square matrices of side `size` at sparsities from 0 to 0.99, in the same
    /// rounds as the dense `gemm`. By default the size suits the device. A CPU runs on the threads
    /// that were set, or else on all of them.
    pub fn sweep_sparsity(&self, size: Option<u64>, format: Format) -> Result<SparsitySweep> {
        let family = Family::new(Op::Spmm, format);
        if !Family::runnable().any(|runnable| runnable == family) {
            return Err(Error::input(format!("no kernel runs {family}; use f32, f16 or bf16")));
        }
        let size = match size {
            Some(0) => return Err(Error::input("the size must be at least 1")),
            Some(size) => size,
            None => default_size(self.size()?),
        };
        let workloads = workloads(size, format).map_err(|e| e.context(format!("size {size}")))?;
        let cases = self.cases(&Suite::of(workloads.clone()))?;
        let threads = cases.last().and_then(Case::threads);
        let on_most_threads = cases.into_iter().filter(|case| case.threads() == threads);
        let cases: Vec<Case> = on_most_threads.map(|case| case.timed_with(family)).collect();
        Ok(SparsitySweep::of(&workloads[0], self.check(&cases)?))
    }
}

fn default_size(size: DeviceSize) -> u64 {
    match size {
        DeviceSize::Cpu | DeviceSize::OpenclCpu | DeviceSize::SmallGpu => 1024,
        DeviceSize::LargeGpu => 4096,
    }
}

/// The dense product, and then the sparse ones.
fn workloads(size: u64, format: Format) -> Result<Vec<Workload>> {
    let sparse = SPARSITIES.map(|sparsity| Shape::Spmm(Spmm::new(size, size, size, sparsity)));
    let shapes = [Shape::Matmul(Matmul::gemm(size, size, size))].into_iter().chain(sparse);
    shapes.map(|shape| Workload::new(shape, format, format)).collect()
}

impl SparsitySweep {
    /// The run's first case is that of the dense `product`.
    pub(crate) fn of(product: &Workload, run: Run) -> Self {
        let dense = &run.cases()[0];
        let row = |case: &CaseResult| {
            let Shape::Spmm(shape) = case.workload()?.shape() else { return None };
            let speedup =
                |time: fn(&CaseResult) -> Option<Seconds>| Some(time(dense)? / time(case)?);
            Some(Row {
                sparsity: shape.sparsity.get(),
                times: Times::of(case.workload()?, case),
                bound_speedup: speedup(CaseResult::bound),
                predicted_speedup: speedup(CaseResult::predicted),
                measured_speedup: speedup(CaseResult::measured),
            })
        };
        let rows: Vec<Row> = run.cases().iter().filter_map(row).collect();
        let crossing = |speedup: fn(&Row) -> Option<f64>| {
            let points = rows.iter().filter_map(|row| Some((row.sparsity, speedup(row)?)));
            crossover(&points.collect::<Vec<_>>())
        };
        Self {
            schema: SCHEMA,
            size: product.output().rows,
            format: product.format(),
            threads: dense.threads,
            dense: Times::of(product, dense),
            predicted_crossover: crossing(|row| row.predicted_speedup),
            measured_crossover: crossing(|row| row.measured_speedup),
            rows,
            run,
        }
    }

    /// The sparsity from which the predicted times favour `spmm`: 0 if they always do, and `None`
    /// if they do not even at 0.99, or if the device gave no times.
    pub fn predicted_crossover(&self) -> Option<f64> {
        self.predicted_crossover
    }

    /// The same by the measured times.
    pub fn measured_crossover(&self) -> Option<f64> {
        self.measured_crossover
    }

    /// The run that the rows are made from: the dense case, and then one for each sparsity.
    pub fn run(&self) -> &Run {
        &self.run
    }
}

impl Times {
    fn of(workload: &Workload, case: &CaseResult) -> Self {
        let CaseResult { predicted_s, measured_s, verdict, .. } = *case;
        Self { workload: workload.clone(), predicted_s, measured_s, verdict }
    }
}

/// Where the speed-up passes 1 for the last time, given it at rising sparsities. Between two
/// points it is the time that is taken to be linear, not the speed-up.
fn crossover(points: &[(f64, f64)]) -> Option<f64> {
    let Some(slower) = points.iter().rposition(|(_, speedup)| *speedup <= 1.0) else {
        return points.first().map(|(sparsity, _)| *sparsity);
    };
    let ((from, before), (to, after)) = (points[slower], *points.get(slower + 1)?);
    Some(from + (to - from) * (1.0 / before - 1.0) / (1.0 / before - 1.0 / after))
}

#[cfg(test)]
mod tests {
    use approx::assert_abs_diff_eq;
    use rstest::rstest;

    use super::*;
    use crate::error::ErrorKind;
    use crate::kernel::Device;

    /// A sparse product that takes `fixed + slope x density` of the dense one's time.
    fn speedups(fixed: f64, slope: f64) -> [(f64, f64); SPARSITIES.len()] {
        SPARSITIES.map(|sparsity| (sparsity, 1.0 / (fixed + slope * (1.0 - sparsity))))
    }

    #[rstest]
    #[case::between_two_points(0.1, 2.0, 0.55)]
    #[case::on_a_point(0.0, 2.0, 0.5)]
    #[case::near_the_end(0.4, 20.0, 0.97)]
    #[case::always_faster(0.1, 0.5, 0.0)]
    fn the_crossover_is_where_the_times_meet(
        #[case] fixed: f64,
        #[case] slope: f64,
        #[case] at: f64,
    ) {
        assert_abs_diff_eq!(crossover(&speedups(fixed, slope)).unwrap(), at, epsilon = 1e-12);
    }

    #[test]
    fn there_is_none_unless_sparse_wins_at_the_end() {
        assert_eq!(crossover(&speedups(0.9, 20.0)), None);
        assert_eq!(crossover(&[(0.5, 2.0), (0.9, 0.5)]), None);
        assert_eq!(crossover(&[]), None);
    }

    #[test]
    fn an_early_win_that_does_not_last_is_no_crossover() {
        let found = crossover(&[(0.0, 1.1), (0.5, 2.0 / 3.0), (0.7, 2.0)]).unwrap();
        assert_abs_diff_eq!(found, 0.6, epsilon = 1e-12);
    }

    #[rstest]
    #[case(0, Format::F32, "the size must be at least 1")]
    #[case(70_000, Format::F32, "size 70000: its count of non-zeros does not fit")]
    #[case(512, Format::Int8, "no kernel runs spmm in int8")]
    fn what_cannot_be_swept_is_refused(
        #[case] size: u64,
        #[case] format: Format,
        #[case] why: &str,
    ) {
        let error = Gate::new(Device::Cpu).sweep_sparsity(Some(size), format).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().contains(why), "{error}");
    }
}
