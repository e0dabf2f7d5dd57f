//! The serial schedule of a depthwise `conv2d`: lines of outputs, a vector of channels at a time.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::LANES;
use crate::device::schedule::Costs;
use crate::device::schedule::gpu::conv2d::{depthwise, is_direct};
use crate::device::schedule::gpu::machine::count;
use crate::device::{Role, Term};
use crate::op::{Family, Shape, Workload};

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
    /// The neighbouring outputs whose sums are in registers.
    pub run: NonZeroU32,
}

impl Costs for SerialDepthwise {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        matches!(workload.shape(), Shape::Conv2d(shape) if is_direct(&shape)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Shape::Conv2d(shape) = workload.shape() else { return Vec::new() };
        let [height, width] = shape.axes.map(|axis| axis.outputs());
        let (vectors, taps) = (shape.c_in.div_ceil(LANES) as f64, shape.taps() as f64);
        let runs = (shape.batch * height * width.div_ceil(count(self.run))) as f64 * vectors;
        let amounts = [
            ("launches", 1.0),
            ("bytes", workload.touched().get() as f64),
            ("weights", vectors * (taps + 1.0)),
            ("runs", runs),
            ("run_taps", runs * taps),
        ];
        amounts.map(|(name, amount)| Term::new(name, Role::Serial, amount)).into()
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
