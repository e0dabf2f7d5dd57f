//! The serial schedule of `softmax` and the norms: two or three passes over each row.

use serde::{Deserialize, Serialize};

use super::{LANES, streams_long};
use crate::device::schedule::Costs;
use crate::device::{Role, Term};
use crate::op::{Family, Norm, Op, Shape, Softmax, Workload};

/// Which cache holds a row between its passes depends on its length and on the processor. So a
/// vector has a cost at each of these lengths, and between them one interpolated in the logarithm.
const LENGTHS: [(&str, f64); 4] = [
    ("vectors_at_512", 512.0),
    ("vectors_at_4096", 4096.0),
    ("vectors_at_32768", 32768.0),
    ("vectors_at_262144", 262_144.0),
];

const CALIBRATION: [(u64, u64); 8] = [
    (120, 1100),
    (9000, 48),
    (4000, 176),
    (1600, 520),
    (600, 1600),
    (240, 4100),
    (30, 33_000),
    (5, 260_000),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialRows {
    /// Unfused, all rows are summarised in a launch of their own.
    pub fused: bool,
}

impl Costs for SerialRows {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let one_pass = workload.cost().bytes() == workload.footprint();
        (one_pass == self.fused).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let output = workload.output();
        let (rows, vectors) = (output.rows as f64, output.cols.div_ceil(LANES) as f64);
        // A gain or a shift is half as many bytes as a row and its output.
        let extra_rows = (workload.inputs().len() - 1) as f64 / 2.0;
        let cols = (output.cols as f64).clamp(LENGTHS[0].1, LENGTHS[LENGTHS.len() - 1].1);
        let at_length = |(name, length): (&'static str, f64)| {
            let share = 1.0 - (cols / length).log(LENGTHS[1].1 / LENGTHS[0].1).abs();
            Term::new(name, Role::Serial, (rows + extra_rows) * vectors * share.max(0.0))
        };
        let fixed =
            [Term::new("launches", Role::Serial, 1.0), Term::new("rows", Role::Serial, rows)];
        fixed.into_iter().chain(LENGTHS.map(at_length)).collect()
    }

    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let shape = |(rows, cols): (u64, u64)| match family.op {
            Op::Layernorm | Op::Rmsnorm => Shape::Norm(Norm::of(family.op, rows + nudge, cols)),
            _ => Shape::Softmax(Softmax { rows: rows + nudge, cols, fused: self.fused }),
        };
        CALIBRATION.map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.output().cols >= 512 && streams_long(workload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;
    use rstest::rstest;

    /// 11585 is the geometric mean of 4096 and 32768.
    #[rstest]
    #[case(32, [1.0, 0.0, 0.0, 0.0])]
    #[case(11_585, [0.0, 0.5, 0.5, 0.0])]
    #[case(1 << 22, [0.0, 0.0, 0.0, 1.0])]
    fn each_vector_is_shared_between_the_nearest_lengths(
        #[case] cols: u64,
        #[case] right: [f64; 4],
    ) {
        let workload = format!("softmax:rows=1,cols={cols}").parse().unwrap();
        let terms = SerialRows { fused: true }.terms(&workload);
        for (term, right) in terms[2..].iter().zip(right) {
            assert_relative_eq!(term.amount / cols.div_ceil(16) as f64, right, epsilon = 1e-4);
        }
    }
}
