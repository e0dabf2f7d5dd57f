//! The schedule of the operators that normalise each row: `softmax`, `layernorm` and `rmsnorm`.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::device::Caches;
use crate::kernel::cpu::costs::{CACHE_LINE_BYTES, LARGE_BYTES, STARTING_BYTES};
use crate::model::{Basis, Costs, Term};
use crate::op::{Norm, Shape, Softmax, Workload};

/// Past this, the sums across lanes are too small a part of a row to need hiding.
const LONGEST_SHORT_ROW: u64 = 512;
/// Up to this, two barriers cost more than threads gain by sharing a row.
const LONGEST_UNSHARED_ROW: u64 = 16384;
/// The rows that share each piece of the gain and the shift in [`RowsPath::TiledRows`]. With fewer
/// for each thread, long rows are shared out too unevenly, and too few overlap.
pub(crate) const TILE_ROWS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RowsPath {
    /// Each thread takes whole rows, a batch at a time.
    ShortRows,
    /// Each thread takes whole rows, and reads each from memory once.
    WholeRows,
    /// The same, where rows are whole cache lines. No load then straddles two, which costs a Xeon a fifth.
    AlignedRows,
    /// The same, where the gain and the shift do not stay in the first-level cache beside two rows.
    /// A few rows are written together, a piece at a time.
    TiledRows,
    /// All threads share each row: they measure their parts, meet, and write them.
    SplitRows,
    /// They measure all rows, meet, and then read and write them all.
    Unfused,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuRows {
    pub path: RowsPath,
    pub threads: NonZeroU16,
    /// The f32 values in a vector.
    pub lanes: NonZeroU16,
    pub caches: Caches,
}

struct Rows {
    rows: u64,
    cols: u64,
    is_fused: bool,
    row_bytes: u64,
    /// The gain and the shift.
    per_column_inputs: f64,
    /// What is read again while a thread takes whole rows: one that is written and one that is
    /// summed, and the inputs for each column or else softmax's exponentials in f32.
    reused_bytes: f64,
}

impl Rows {
    fn of(workload: &Workload) -> Option<Self> {
        let (rows, cols, is_fused) = match workload.shape() {
            Shape::Softmax(Softmax { rows, cols, fused }) => (rows, cols, fused),
            Shape::Norm(Norm { rows, cols, .. }) => (rows, cols, true),
            _ => return None,
        };
        let row_bytes = workload.format().row_code_bytes(cols);
        let per_column_inputs = (workload.inputs().len() - 1) as f64;
        let kept_bytes = if per_column_inputs == 0.0 { 4.0 * cols as f64 } else { 0.0 };
        let reused_bytes = (2.0 + per_column_inputs) * row_bytes as f64 + kept_bytes;
        Some(Self { rows, cols, is_fused, row_bytes, per_column_inputs, reused_bytes })
    }

    fn is_aligned(&self) -> bool {
        self.row_bytes.is_multiple_of(CACHE_LINE_BYTES)
    }
}

impl CpuRows {
    fn path_for(&self, shape: &Rows) -> RowsPath {
        let [l1_bytes, l2_bytes] =
            [self.caches.l1_bytes, self.caches.l2_bytes].map(|bytes| bytes.get() as f64);
        let own_rows = shape.rows / u64::from(self.threads.get());
        let is_shared = shape.cols > LONGEST_UNSHARED_ROW
            && (own_rows < TILE_ROWS as u64 || shape.reused_bytes > l2_bytes);
        // The tile being written and the one being summed must stay in the second level.
        let is_tiled = shape.per_column_inputs > 0.0
            && shape.reused_bytes >= l1_bytes
            && own_rows >= 4 * TILE_ROWS as u64
            && (4 * TILE_ROWS) as f64 * shape.row_bytes as f64 <= l2_bytes;
        match shape.is_fused {
            false => RowsPath::Unfused,
            true if shape.cols <= LONGEST_SHORT_ROW => RowsPath::ShortRows,
            true if is_shared => RowsPath::SplitRows,
            true if is_tiled => RowsPath::TiledRows,
            true if shape.is_aligned() => RowsPath::AlignedRows,
            true => RowsPath::WholeRows,
        }
    }
}

impl Costs for CpuRows {
    /// Some variants are right, if slower, for shapes that suit another. A profile may have only those.
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let shape = Rows::of(workload)?;
        match (self.path_for(&shape), self.path) {
            (suited, own) if suited == own => Some(0.0),
            (RowsPath::TiledRows, RowsPath::AlignedRows) if shape.is_aligned() => Some(1.0),
            (RowsPath::AlignedRows | RowsPath::TiledRows, RowsPath::WholeRows) => Some(2.0),
            (_, RowsPath::SplitRows) if shape.is_fused && shape.cols > LONGEST_UNSHARED_ROW => {
                Some(3.0)
            }
            (RowsPath::AlignedRows | RowsPath::WholeRows, RowsPath::TiledRows) => Some(4.0),
            _ => None,
        }
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Some(shape) = Rows::of(workload) else { return Vec::new() };
        let (threads, caches) = (f64::from(self.threads.get()), self.caches);
        let row_bytes = shape.row_bytes as f64;
        let rows = match self.path {
            RowsPath::SplitRows | RowsPath::Unfused => shape.rows as f64 / threads,
            _ => (shape.rows as f64 / threads).ceil(),
        };
        let (bytes, vectors) =
            (rows * row_bytes, rows * shape.cols.div_ceil(self.lanes.get().into()) as f64);
        let per_column_bytes = shape.per_column_inputs * row_bytes;
        let ragged = f64::from(!shape.is_aligned());
        let mut terms = vec![
            Term::launch(),
            Term::streamed("bytes", 2.0 * bytes),
            Term::compute("vectors", Basis::STEP, vectors),
            Term::serial("rows", Basis::LOOP, rows),
            Term::serial("starting_bytes", Basis::L2_BYTE, bytes.min(STARTING_BYTES)),
        ];
        if !matches!(self.path, RowsPath::WholeRows | RowsPath::AlignedRows) {
            terms.push(Term::serial("unaligned_vectors", Basis::ELEMENT, ragged * vectors));
        }
        let past_l2 = |working_set| {
            Term::serial("bytes_past_l2", Basis::L3_BYTE, bytes * caches.past_l2(working_set))
        };
        terms.extend(match self.path {
            RowsPath::ShortRows => vec![Term::serial("unaligned_rows", Basis::LOOP, ragged * rows)],
            RowsPath::Unfused => {
                vec![Term::serial("unaligned_rows", Basis::LOOP, ragged * rows), past_l2(bytes)]
            }
            RowsPath::SplitRows => vec![
                Term::serial("first_row_bytes", Basis::L3_BYTE, row_bytes / threads),
                past_l2((row_bytes + per_column_bytes) / threads),
            ],
            // Nothing is written beside the first row's sums, or summed beside the last one's writing.
            RowsPath::TiledRows => vec![
                Term::serial("first_row_bytes", Basis::DRAM_BYTE, row_bytes),
                past_l2((2 * TILE_ROWS) as f64 * row_bytes + per_column_bytes),
            ],
            RowsPath::WholeRows | RowsPath::AlignedRows => vec![
                Term::serial("first_row_bytes", Basis::DRAM_BYTE, row_bytes),
                Term::serial(
                    "bytes_past_l1",
                    Basis::L2_BYTE,
                    bytes * caches.past_l1(shape.reused_bytes),
                ),
                past_l2(shape.reused_bytes),
            ],
        });
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.footprint().get() >= LARGE_BYTES
            && Rows::of(workload).is_some_and(|shape| shape.cols >= LONGEST_SHORT_ROW)
    }
}
