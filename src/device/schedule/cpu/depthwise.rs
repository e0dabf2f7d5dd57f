//! The schedule of a depthwise `conv2d`: each thread takes an equal run of the lines of output.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES};
use crate::device::{Role, Term};
use crate::op::{Axis, Conv2d, Family, Shape, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DepthwiseSchedule {
    pub threads: NonZeroU16,
    /// The channels in a vector.
    pub lanes: NonZeroU16,
    /// The pixels that are filtered together, away from the padding.
    pub tile_pixels: NonZeroU16,
}

fn shape_of(workload: &Workload) -> Option<Conv2d> {
    match workload.shape() {
        Shape::Conv2d(shape) if shape.is_depthwise() => Some(shape),
        _ => None,
    }
}

impl Costs for DepthwiseSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        shape_of(workload).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        let ([height, width], tile) = (shape.axes, u64::from(self.tile_pixels.get()));
        let all_lines = shape.batch * height.outputs();
        let lines = all_lines.div_ceil(self.threads.get().into()) as f64;
        let inside = width.inside().end.saturating_sub(width.inside().start);
        let (tiles, tiled) = if inside >= tile { (inside.div_ceil(tile), inside) } else { (0, 0) };
        let (tiles, lone) = (tiles as f64, (width.outputs() - tiled) as f64);
        let vectors = shape.c_in.div_ceil(self.lanes.get().into()) as f64;
        let taps = shape.taps() as f64;
        let bytes = workload.touched().get() as f64 * lines / all_lines as f64;
        let multiply_adds = lines * vectors * taps * (tiles * tile as f64 + 2.0 * lone);
        vec![
            Term::new("launches", Role::Serial, 1.0),
            Term::new("bytes", Role::Memory, bytes),
            Term::new("multiply_adds", Role::Compute, multiply_adds),
            Term::new("tiles", Role::Compute, lines * (tiles + lone) * (vectors + 2.0)),
        ]
    }

    fn calibration_shapes(&self, _: Family, nudge: u64) -> Vec<Shape> {
        let shape = |(channels, size, kernel, stride): (u64, u64, u64, u64)| {
            let square = Conv2d::square(channels, size, channels, kernel, stride);
            let lines = size * u64::from(self.threads.get()) + nudge;
            let axes = [Axis { size: lines, ..square.axes[0] }, square.axes[1]];
            Shape::Conv2d(Conv2d { axes, groups: channels, bias: true, ..square })
        };
        [(128, 20, 3, 1), (128, 80, 3, 2), (160, 30, 7, 1), (32, 90, 3, 1)].map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.touched().get() >= LARGE_BYTES
    }
}
