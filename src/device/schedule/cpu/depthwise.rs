//! The schedule of a depthwise `conv2d`: each thread takes an equal run of the lines of output.
//!
//! Which cache feeds a tile depends on the channels and the stride, and no two processors change
//! over at the same sizes. So each of the four regimes is a variant with its own calibration.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::{Costs, LARGE_BYTES, element_bytes};
use crate::device::{Role, Term};
use crate::op::{Axis, Conv2d, Family, Shape, Workload};

const MOST_NARROW_CHANNELS: u64 = 160;

// Four calibration shapes fix four costs, so smaller costs are counted as amounts of those four.
// These rates of exchange were fitted on Zen 3 and Zen 4.

/// A tile that may reach into the padding tests each of its loads.
const EDGE_TILE_COST: f64 = 1.8;
/// Starting a tile, in vectors of channels.
const TILE_VECTORS: f64 = 1.3;
/// Channels that end within a vector are stored pixel by pixel: for each, and for each of its vectors.
const RAGGED_PIXEL_VECTORS: [f64; 2] = [0.25, 0.11];
/// A byte of the lines that a dilated filter meets before any prefetching has.
const UNANNOUNCED_BYTE_VECTORS: f64 = 0.01;
/// Starting a call, in vectors of weights for each thread.
const START_VECTORS: f64 = 100.0;
/// What a tile loads comes from further away once it is more than `L1_BYTES`, or once the lines
/// under the filter are more than `L2_BYTES`: in taps a byte, and in bytes of memory.
const L1_BYTES: f64 = 16e3;
const PAST_L1_TAPS: f64 = 0.003;
const L2_BYTES: f64 = 175e3;
const PAST_L2_BYTES: f64 = 0.3;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DepthwiseSchedule {
    pub is_wide: bool,
    pub is_strided: bool,
    pub threads: NonZeroU16,
    /// The channels in a vector.
    pub lanes: NonZeroU16,
    /// The pixels that are filtered together.
    pub tile_pixels: NonZeroU16,
}

fn shape_of(workload: &Workload) -> Option<Conv2d> {
    match workload.shape() {
        Shape::Conv2d(shape) if shape.is_depthwise() => Some(shape),
        _ => None,
    }
}

/// The taps that lie on the image, for the average of up to 64 outputs spread along an axis.
fn mean_taps(axis: &Axis) -> f64 {
    let count = axis.outputs().min(64);
    let taps = |index: u64| {
        let output = u128::from(axis.outputs()) * u128::from(2 * index + 1) / u128::from(2 * count);
        let taps = axis.taps_on_input(output as u64);
        taps.end.saturating_sub(taps.start) as f64
    };
    (0..count).map(taps).sum::<f64>() / count as f64
}

impl Costs for DepthwiseSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let shape = shape_of(workload)?;
        let regime = (shape.c_in > MOST_NARROW_CHANNELS, shape.axes[1].stride > 1);
        (regime == (self.is_wide, self.is_strided)).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        let ([height, width], tile) = (shape.axes, u64::from(self.tile_pixels.get()));
        let all_lines = shape.batch * height.outputs();
        let lines = all_lines.div_ceil(self.threads.get().into()) as f64;
        let (inside, tiles) = (width.inside(), width.outputs().div_ceil(tile) as f64);
        let inner = (inside.end / tile).saturating_sub(inside.start.div_ceil(tile)) as f64;
        let vectors = shape.c_in.div_ceil(self.lanes.get().into()) as f64;
        let pixel_bytes = shape.c_in as f64 * element_bytes(workload.act());
        let (rows, cols, taps) = (mean_taps(&height), width.kernel as f64, shape.taps() as f64);

        let reach = |axis: &Axis| ((axis.kernel - 1) * axis.dilation + 1) as f64;
        let tile_span = (tile - 1) as f64 * width.stride as f64 + reach(&width);
        let tile_bytes = rows * tile_span.min(tile as f64 * cols) * pixel_bytes;
        let loaded_bytes = lines * tiles * tile_bytes;
        let scratch_bytes = 4.0 * shape.c_in as f64 * (taps + tile as f64 + 1.0);
        let past =
            |cache_bytes: f64, bytes: f64| (1.0 - cache_bytes / (bytes + scratch_bytes)).max(0.0);
        let lines_in_use =
            reach(&height).min(height.size as f64) + height.stride.min(height.kernel) as f64;
        let past_l2 = past(L2_BYTES, lines_in_use * width.size as f64 * pixel_bytes);
        let read_lines = shape.batch as f64 * height.touched() as f64 * lines / all_lines as f64;
        let bytes = read_lines * width.size as f64 * pixel_bytes;
        let tile_taps = lines * vectors * rows * cols * (inner + EDGE_TILE_COST * (tiles - inner));
        let far_taps = PAST_L1_TAPS * past(L1_BYTES, tile_bytes) * loaded_bytes;
        let is_ragged = !shape.c_in.is_multiple_of(self.lanes.get().into());
        let ragged_pixels = f64::from(is_ragged) * lines * width.outputs() as f64;
        let unannounced = ((reach(&height) - height.kernel as f64) / height.size as f64).min(1.0);
        let ends = lines * tiles * (vectors + TILE_VECTORS)
            + ragged_pixels * (RAGGED_PIXEL_VECTORS[0] + RAGGED_PIXEL_VECTORS[1] * vectors)
            + UNANNOUNCED_BYTE_VECTORS * unannounced * bytes;
        let start = START_VECTORS * f64::from(self.threads.get());
        vec![
            Term::new("image_bytes", Role::Memory, bytes + PAST_L2_BYTES * past_l2 * loaded_bytes),
            Term::new("taps", Role::Compute, tile_taps + far_taps),
            Term::new("tiles", Role::Serial, ends),
            Term::new("weights", Role::Serial, vectors * taps + start),
        ]
    }

    fn calibration_shapes(&self, _: Family, nudge: u64) -> Vec<Shape> {
        let stride = 1 + u64::from(self.is_strided);
        let shape = |(channels, size, kernel): (u64, u64, u64)| {
            let square = Conv2d::square(channels, size, channels, kernel, stride);
            let lines = size * u64::from(self.threads.get()) + nudge;
            let axes = [Axis { size: lines, ..square.axes[0] }, square.axes[1]];
            Shape::Conv2d(Conv2d { axes, groups: channels, bias: true, ..square })
        };
        let shapes = match (self.is_wide, self.is_strided) {
            (false, false) => [(112, 51, 3), (56, 40, 7), (24, 110, 3), (152, 13, 5)],
            (false, true) => [(64, 130, 3), (88, 50, 7), (24, 120, 5), (136, 30, 3)],
            (true, false) => [(200, 48, 3), (440, 17, 7), (984, 13, 3), (1400, 6, 5)],
            (true, true) => [(304, 60, 3), (424, 34, 7), (904, 25, 3), (1496, 10, 5)],
        };
        shapes.map(shape).into()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.touched().get() >= LARGE_BYTES
    }
}
