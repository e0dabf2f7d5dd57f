//! The schedule of the operators that normalise each row: `softmax`, `layernorm` and `rmsnorm`.
//!
//! What a row costs bends where it outgrows a cache, and where memory takes over from arithmetic.
//! No two processors bend at the same lengths, so a fused variant measures a row at three lengths
//! of its range, and interpolates between them.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES, element_bytes, interpolate};
use crate::device::{Role, Term};
use crate::op::{Family, Norm, Op, Shape, Softmax, Workload};

/// Past this, the sums across lanes are too small a part of a row to need hiding.
const LONGEST_SHORT_ROW: u64 = 512;
/// The longest row that one thread takes whole: with its temporaries it fits any second-level cache.
const LONGEST_WHOLE_ROW: u64 = 16384;
/// What a thread can read again from the second-level cache.
const L2_BYTES: f64 = 256e3;
const LINE_BYTES: f64 = 64.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RowsPath {
    /// Each thread takes whole rows, a batch at a time.
    ShortRows,
    /// Each thread takes whole rows, and reads each from memory once.
    WholeRows,
    /// The same, where rows are whole cache lines. No load then straddles two, which costs a Xeon a fifth.
    AlignedRows,
    /// All threads share each row: they measure their parts, meet, and write them.
    SplitRows,
    /// They measure all rows, meet, and then read and write them all.
    Unfused,
}

impl RowsPath {
    /// The rows and columns of each calibration shape. In a fused variant the first is for the
    /// launch, and the others have the three lengths.
    fn calibration(self) -> [(u64, u64); 4] {
        match self {
            Self::ShortRows => [(240, 139), (4000, 27), (4000, 139), (1300, 475)],
            Self::WholeRows => [(18, 1901), (1000, 651), (380, 1901), (60, 13001)],
            Self::AlignedRows => [(18, 1888), (1000, 672), (300, 2400), (60, 12992)],
            Self::SplitRows => [(2, 20000), (30, 20000), (8, 90000), (4, 330000)],
            Self::Unfused => [(12, 1100), (2000, 27), (50, 1900), (400, 2500)],
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RowsSchedule {
    pub path: RowsPath,
    pub threads: NonZeroU16,
    /// The f32 values in a vector.
    pub lanes: NonZeroU16,
}

impl RowsSchedule {
    /// The rows and columns of a workload, and the path that suits it.
    pub(crate) fn dimensions(workload: &Workload) -> Option<(u64, u64, RowsPath)> {
        let (rows, cols, fused) = match workload.shape() {
            Shape::Softmax(Softmax { rows, cols, fused }) => (rows, cols, fused),
            Shape::Norm(Norm { rows, cols, .. }) => (rows, cols, true),
            _ => return None,
        };
        let is_aligned = (cols as f64 * element_bytes(workload.format())) % LINE_BYTES == 0.0;
        let path = match fused {
            false => RowsPath::Unfused,
            true if cols > LONGEST_WHOLE_ROW => RowsPath::SplitRows,
            true if cols > LONGEST_SHORT_ROW && is_aligned => RowsPath::AlignedRows,
            true if cols > LONGEST_SHORT_ROW => RowsPath::WholeRows,
            true => RowsPath::ShortRows,
        };
        Some((rows, cols, path))
    }

    fn vectors(&self, cols: u64) -> f64 {
        cols.div_ceil(self.lanes.get().into()) as f64
    }

    fn fused_amounts(&self, workload: &Workload, rows: u64, cols: u64) -> [(&'static str, f64); 3] {
        let own_rows = match self.path {
            RowsPath::SplitRows => rows,
            _ => rows.div_ceil(self.threads.get().into()),
        };
        // A gain or a shift is half as many bytes as a row and its output.
        let rows = own_rows as f64 + (workload.inputs().len() - 1) as f64 / 2.0;
        let [_, lengths @ ..] = self.path.calibration().map(|(_, cols)| self.vectors(cols));
        let [short, middle, long] =
            interpolate(lengths, self.vectors(cols)).map(|part| part * rows);
        [("short_rows", short), ("middle_rows", middle), ("long_rows", long)]
    }

    fn unfused_amounts(
        &self,
        workload: &Workload,
        rows: u64,
        cols: u64,
    ) -> [(&'static str, f64); 3] {
        let rows = rows as f64 / f64::from(self.threads.get());
        let (vectors, bytes) =
            (rows * self.vectors(cols), rows * cols as f64 * element_bytes(workload.format()));
        let past_l2 = vectors * (1.0 - L2_BYTES / bytes).max(0.0);
        [("vectors", vectors), ("rows", rows), ("vectors_past_l2", past_l2)]
    }
}

impl Costs for RowsSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        match (Self::dimensions(workload)?.2, self.path) {
            (suited, own) if suited == own => Some(0.0),
            // For a profile that has no variant for aligned rows.
            (RowsPath::AlignedRows, RowsPath::WholeRows) => Some(1.0),
            _ => None,
        }
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let (rows, cols, _) = Self::dimensions(workload).unwrap_or((0, 0, self.path));
        let amounts = match self.path {
            RowsPath::Unfused => self.unfused_amounts(workload, rows, cols),
            _ => self.fused_amounts(workload, rows, cols),
        };
        let all = [("launches", 1.0)].into_iter().chain(amounts);
        all.map(|(name, amount)| Term::new(name, Role::Serial, amount)).collect()
    }

    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let threads = u64::from(self.threads.get());
        let shape = |(rows, cols): (u64, u64)| {
            let (rows, cols) = match self.path {
                RowsPath::SplitRows => (rows, cols + nudge),
                _ => ((rows + nudge) * threads, cols),
            };
            match family.op {
                Op::Layernorm | Op::Rmsnorm => Shape::Norm(Norm::of(family.op, rows, cols)),
                _ => Shape::Softmax(Softmax { rows, cols, fused: self.path != RowsPath::Unfused }),
            }
        };
        self.path.calibration().map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.footprint().get() >= LARGE_BYTES
            && Self::dimensions(workload).is_some_and(|(_, cols, _)| cols >= LONGEST_SHORT_ROW)
    }
}
