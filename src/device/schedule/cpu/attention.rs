//! The schedule of `attention`: how threads share the heads, and how tiles cover the visible keys.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES};
use crate::device::{Role, Term};
use crate::op::{Attention, Family, Shape, Workload};

/// Up to this many rows for each KV head, K and V take about as long to arrive as to multiply.
const MOST_FEW_ROWS: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AttentionPath {
    /// A few tiles use each short block of keys, as in decoding.
    FewRows,
    /// Many tiles use each block of keys while the next is prefetched.
    Blocked,
    /// The scores are stored between the products.
    Unfused,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AttentionSchedule {
    pub path: AttentionPath,
    pub threads: NonZeroU16,
    /// The keys, or the outputs, in a narrow tile. A wide one has twice as many.
    pub grain: NonZeroU16,
    pub tile_rows: NonZeroU16,
    /// The most tiles that share one pass over K and V.
    pub block_tiles: NonZeroU16,
    /// The keys that a row takes in at a time.
    pub block_keys: NonZeroU16,
}

/// Into how many parts threads cut the KV heads, and then either their rows or their keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct AttentionGrid {
    pub heads: usize,
    pub rows: usize,
    pub keys: usize,
}

impl AttentionSchedule {
    /// The grid whose busiest thread has least to do.
    pub(crate) fn grid(&self, shape: &Attention) -> AttentionGrid {
        /// A head that is cut costs each of its threads about as much as this many keys or rows more.
        const CUT_KEYS: f64 = 100.0;
        const CUT_ROWS: f64 = 12.0;
        let threads = usize::from(self.threads.get());
        let (length, overhead) = match self.path {
            AttentionPath::FewRows => (seen_keys(shape), CUT_KEYS),
            _ => (rows(shape) as f64, CUT_ROWS),
        };
        let work = |heads: &usize| {
            let own_heads = (shape.batch * shape.kv_heads).div_ceil(*heads as u64) as f64;
            own_heads * (length * *heads as f64 / threads as f64 + overhead)
        };
        let divisors = (1..=threads).filter(|heads| threads.is_multiple_of(*heads));
        let heads = divisors.min_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(threads);
        match self.path {
            AttentionPath::FewRows => AttentionGrid { heads, rows: 1, keys: threads / heads },
            _ => AttentionGrid { heads, rows: threads / heads, keys: 1 },
        }
    }
}

/// Of one KV head.
fn rows(shape: &Attention) -> u64 {
    shape.group() * shape.q_len
}

fn seen_keys(shape: &Attention) -> f64 {
    (shape.kv_len - shape.visible(0).start) as f64
}

fn path_for(shape: &Attention) -> AttentionPath {
    match shape.fused {
        false => AttentionPath::Unfused,
        true if rows(shape) <= MOST_FEW_ROWS => AttentionPath::FewRows,
        true => AttentionPath::Blocked,
    }
}

fn shape_of(workload: &Workload) -> Option<Attention> {
    match workload.shape() {
        Shape::Attention(shape) => Some(shape),
        _ => None,
    }
}

impl Costs for AttentionSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).filter(|shape| path_for(shape) == self.path).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        vec![
            Term::new("flops", Role::Serial, workload.cost().flops().get() as f64),
            Term::new("bytes", Role::Serial, workload.cost().bytes().get() as f64),
        ]
    }

    fn calibration_shapes(&self, _: Family, nudge: u64) -> Vec<Shape> {
        let fused = self.path != AttentionPath::Unfused;
        let q = if self.path == AttentionPath::FewRows { 1 } else { 50 };
        [(4, 4, q, 500, 64), (8, 2, q, 300, 128)]
            .map(|(a, b, c, d, e)| {
                Shape::Attention(Attention { fused, ..Attention::new(a, b, c, d + nudge, e) })
            })
            .into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.touched().get() >= LARGE_BYTES
    }
}
