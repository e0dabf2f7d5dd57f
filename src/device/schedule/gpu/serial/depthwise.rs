//! The serial schedule of a depthwise `conv2d`: lines of outputs, a few vectors of channels at a time.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::LANES;
use crate::device::schedule::Costs;
use crate::device::schedule::gpu::conv2d::{depthwise, is_direct};
use crate::device::schedule::gpu::machine::count;
use crate::device::{Role, Term};
use crate::op::{Axis, Family, Shape, Workload};

const FIRST_CACHE_BYTES: f64 = 32768.0;

/// Channels, height and width, kernel and stride.
const CALIBRATION: [(u64, u64, u64, u64); 8] = [
    (64, 24, 3, 1),
    (48, 120, 3, 1),
    (176, 60, 3, 1),
    (80, 130, 3, 2),
    (336, 24, 5, 1),
    (112, 36, 7, 1),
    (1104, 8, 5, 1),
    (400, 50, 3, 2),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialDepthwise {
    /// The vectors of channels whose sums are in registers.
    pub run: NonZeroU32,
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
        let runs =
            ((shape.c_in / LANES).div_ceil(count(self.run)) + (shape.c_in % LANES).min(1)) as f64;
        let real_taps = shape.batch as f64 * shape.axes.map(real_taps).iter().product::<f64>();
        // An output's filters and inputs come from further away once they outgrow the first cache.
        let output_bytes =
            vectors * taps * (workload.act().row_code_bytes(LANES) + LANES * 4) as f64;
        let far = (output_bytes / FIRST_CACHE_BYTES - 0.5).clamp(0.0, 1.0);
        vec![
            Term::new("launches", Role::Serial, 1.0),
            Term::new("weights", Role::Serial, vectors * (taps + 1.0)),
            Term::new("bytes", Role::Prefetched, workload.touched().get() as f64),
            Term::new("runs", Role::Compute, shape.as_matmul().m as f64 * runs),
            Term::new("taps", Role::Compute, real_taps),
            Term::new("run_taps", Role::Compute, real_taps * runs),
            Term::new("far_run_taps", Role::Compute, real_taps * runs * far),
        ]
    }

    fn calibration_shapes(&self, _: Family, nudge: u64) -> Vec<Shape> {
        CALIBRATION
            .map(|(channels, size, kernel, stride)| {
                depthwise(channels, size + nudge, kernel, stride)
            })
            .into()
    }

    /// It waits for its loads from the cache, which the bound does not count.
    fn is_large(&self, _: &Workload) -> bool {
        false
    }
}
