//! The serial schedule of a depthwise `conv2d`: lines of outputs, a few vectors of channels at a time.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::gpu::{is_direct, moved_bytes};
use crate::backend::gpu::layout::LANES;
use crate::backend::gpu::machine::count;
use crate::device::Caches;
use crate::model::{Basis, Costs, Term};
use crate::op::{Axis, Shape, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialDepthwise {
    /// The vectors of channels whose accumulators are in registers.
    pub run: NonZeroU32,
    pub caches: Caches,
}

/// The pairs of an output and a tap that do not lie on the padding.
fn real_taps(axis: Axis) -> f64 {
    let of_tap = |tap: u64| {
        let outputs_before = |at: u64| {
            at.saturating_sub(tap * axis.dilation).div_ceil(axis.stride).min(axis.outputs())
        };
        (outputs_before(axis.pad + axis.size) - outputs_before(axis.pad)) as f64
    };
    (0..axis.kernel).map(of_tap).sum()
}

impl Costs for SerialDepthwise {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Conv2d(shape) if is_direct(&shape)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Conv2d(shape) = workload.shape() else { return Vec::new() };
        let (vectors, taps) = (shape.c_in.div_ceil(LANES) as f64, shape.taps() as f64);
        // A run that is cut short takes as long as a whole one. Channels past the last vector go by themselves.
        let runs = (shape.c_in / LANES).div_ceil(count(self.run)) as f64;
        let has_tail = !shape.c_in.is_multiple_of(LANES);
        let real_taps = shape.batch as f64 * shape.axes.map(real_taps).iter().product::<f64>();
        // An output's filters and inputs come from further away once they outgrow the first cache.
        let output_bytes =
            vectors * taps * (workload.act().row_code_bytes(LANES) + LANES * 4) as f64;
        let far = self.caches.past_l1(output_bytes);
        let outputs = shape.as_matmul().m as f64;
        let bytes = moved_bytes(shape, workload);
        vec![
            Term::launch(),
            Term::serial("weights", Basis::STEP, vectors * (taps + 1.0)),
            Term::streamed("bytes", bytes),
            // Prefetches bring in the pixels that a stride passes over.
            Term::streamed("skipped_bytes", workload.footprint().get() as f64 - bytes),
            Term::compute("outputs", Basis::LOOP, outputs),
            Term::compute("runs", Basis::LOOP, outputs * runs),
            Term::compute("taps", Basis::STEP, real_taps),
            Term::compute("run_taps", Basis::STEP, real_taps * runs),
            Term::compute("tail_taps", Basis::STEP, real_taps * f64::from(has_tail)),
            Term::compute("far_run_taps", Basis::STEP, real_taps * runs * far),
        ]
    }

    /// It waits for its loads from the cache, which the bound does not count.
    fn is_large(&self, _: &Workload) -> bool {
        false
    }
}
