//! The schedule of a depthwise `conv2d`: each thread takes an equal run of the lines of output.
//!
//! Which cache feeds a tile depends on the channels and the stride, and no two processors change
//! over at the same sizes. So each of the four regimes is a variant with its own calibration.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::device::Caches;
use crate::kernel::cpu::costs::{LARGE_BYTES, element_bytes};
use crate::model::{Basis, Costs, Role, Term};
use crate::op::{Axis, Conv2d, Shape, Workload};

const MOST_NARROW_CHANNELS: u64 = 160;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuDepthwise {
    pub is_wide: bool,
    pub is_strided: bool,
    pub threads: NonZeroU16,
    /// The channels in a vector.
    pub lanes: NonZeroU16,
    /// The pixels that are filtered together.
    pub tile_pixels: NonZeroU16,
    pub caches: Caches,
}

fn shape_of(workload: &Workload) -> Option<Conv2d> {
    match workload.shape() {
        Shape::Conv2d(shape) if shape.is_depthwise() => Some(shape),
        _ => None,
    }
}

impl Costs for CpuDepthwise {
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
        let (rows, cols, taps) = (height.mean_taps(), width.kernel as f64, shape.taps() as f64);

        let reach = |axis: &Axis| axis.reach() as f64;
        let tile_span = (tile - 1) as f64 * width.stride as f64 + reach(&width);
        let tile_bytes = rows * tile_span.min(tile as f64 * cols) * pixel_bytes;
        let loaded_bytes = lines * tiles * tile_bytes;
        let scratch_bytes = 4.0 * shape.c_in as f64 * (taps + tile as f64 + 1.0);
        let lines_in_use =
            reach(&height).min(height.size as f64) + height.stride.min(height.kernel) as f64;
        let in_use_bytes = lines_in_use * width.size as f64 * pixel_bytes + scratch_bytes;
        let read_lines = shape.batch as f64 * height.touched() as f64 * lines / all_lines as f64;
        let bytes = read_lines * width.size as f64 * pixel_bytes;
        let pixels = lines * width.outputs() as f64;
        let line_taps = lines * vectors * rows * cols;
        let is_ragged = !shape.c_in.is_multiple_of(self.lanes.get().into());
        let past_l1 = |working_set| loaded_bytes * self.caches.past_l1(working_set);
        vec![
            Term::launch(),
            Term::streamed("image_bytes", bytes),
            Term::streamed("output_bytes", pixels * pixel_bytes),
            Term::compute("taps", Basis::STEP, line_taps * tiles),
            // A tile that may reach into the padding tests each of its loads.
            Term::compute("edge_taps", Basis::STEP, line_taps * (tiles - inner)),
            // A load then straddles two lines.
            Term::compute("unaligned_taps", Basis::STEP, line_taps * tiles * f64::from(is_ragged)),
            Term::compute("tile_past_l1", Basis::L2_BYTE, past_l1(tile_bytes + scratch_bytes)),
            // These misses and the image's share the first level's buffers, so their times add.
            Term::new("lines_past_l1", Role::Memory, Basis::L2_BYTE, past_l1(in_use_bytes)),
            Term::serial(
                "lines_past_l2",
                Basis::L3_BYTE,
                loaded_bytes * self.caches.past_l2(in_use_bytes),
            ),
            // The next lines arrive meanwhile. Were these serial, they could stand in for the image's bytes.
            Term::compute("tiles", Basis::LOOP, lines * tiles),
            Term::compute("tile_vectors", Basis::STEP, lines * tiles * vectors),
            // Channels that end within a vector are stored pixel by pixel.
            Term::compute("ragged_pixels", Basis::STEP, f64::from(is_ragged) * pixels),
            Term::compute("ragged_vectors", Basis::STEP, f64::from(is_ragged) * pixels * vectors),
            // The lines under the first outputs arrive before any arithmetic.
            Term::serial("starting_bytes", Basis::L3_BYTE, in_use_bytes.min(bytes)),
            Term::serial("weights", Basis::STEP, vectors * taps),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.touched().get() >= LARGE_BYTES
    }
}
