//! The schedule of a pool or a `resize` as a stencil: each thread takes an equal run of the output pixels.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use super::cpu::{BLOCK_VECTORS, BURST_ELEMENTS, Stencil, Taps};
use crate::backend::cpu::isa::Isa;
use crate::backend::cpu::program::CpuProgram;
use crate::device::Caches;
use crate::kernel::cpu::CpuKernel;
use crate::kernel::cpu::costs::{LARGE_BYTES, element_bytes};
use crate::model::{Basis, Costs, Role, Term};
use crate::op::{Pool2d, Resize, Shape, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuStencil {
    pub threads: NonZeroU16,
    /// The channels in a vector.
    pub lanes: NonZeroU16,
    pub caches: Caches,
}

/// What the costs depend on along one axis.
struct Side {
    inputs: u64,
    outputs: u64,
    /// Of the average output.
    taps: f64,
    /// The inputs that some tap reads, and the most that the taps of one output span.
    touched: u64,
    reach: u64,
}

fn sides(workload: &Workload) -> Option<[Side; 2]> {
    match workload.shape() {
        Shape::Pool2d(shape) if !shape.is_global() => Some(shape.axes.map(|axis| Side {
            inputs: axis.size,
            outputs: axis.outputs(),
            taps: axis.mean_taps(),
            touched: axis.touched(),
            reach: axis.reach(),
        })),
        Shape::Resize(shape) => Some([0, 1].map(|at| {
            // Outputs whose centres are those of inputs have one tap.
            let (inputs, outputs, ratio) = (shape.from[at], shape.to[at], shape.ratio(at));
            let centred = f64::from(ratio.iter().all(|side| side % 2 == 1)) / ratio[1] as f64;
            let taps = if shape.linear { 2.0 - centred } else { 1.0 };
            Side {
                inputs,
                outputs,
                taps,
                touched: shape.touched(at),
                reach: inputs.div_ceil(outputs) + 1,
            }
        })),
        _ => None,
    }
}

/// The pixels by which the input is prefetched, unless most of them would be fetched for nothing.
fn lead([down, across]: [&Side; 2]) -> Option<u64> {
    let used = |side: &Side| side.touched as f64 / side.inputs as f64;
    (used(down) * used(across) >= 0.5).then(|| down.reach.min(down.inputs) * across.inputs)
}

impl Costs for CpuStencil {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        sides(workload).map(|_| 0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let Some([down, across]) = sides(workload) else { return Vec::new() };
        let (output, lanes) = (workload.output(), u64::from(self.lanes.get()));
        let pixels = output.rows.div_ceil(self.threads.get().into()) as f64;
        let pixel_bytes = output.cols as f64 * element_bytes(workload.act());
        let read_bytes =
            workload.touched().get() as f64 * pixels / output.rows as f64 - pixels * pixel_bytes;
        let (vectors, block) = (output.cols.div_ceil(lanes), BLOCK_VECTORS as u64);
        let blocks = pixels * (vectors / block + vectors % block) as f64;
        let (vectors, taps) = (pixels * vectors as f64, down.taps * across.taps);
        // Each line of the output passes once over the lines under it, and takes each pixel several times.
        let line_pixels = (across.outputs as f64 * across.taps).min(across.inputs as f64);
        let (lines, line_bytes) =
            (pixels / across.outputs as f64, down.taps * line_pixels * pixel_bytes);
        let reread_bytes = (lines * line_bytes - read_bytes).max(0.0);
        let tap_bytes = pixels * taps * pixel_bytes;
        let is_ragged = f64::from(!output.cols.is_multiple_of(lanes));
        let lead = lead([&down, &across]);
        let all_bytes =
            workload.inputs()[0].rows as f64 * pixel_bytes * pixels / output.rows as f64;
        let [streamed, scattered] =
            if lead.is_some() { [all_bytes, 0.0] } else { [0.0, read_bytes] };
        let starting = lead.map_or(0.0, |pixels| pixels as f64 * pixel_bytes).min(streamed);
        let is_wide = f64::from(output.cols > BURST_ELEMENTS as u64);
        vec![
            Term::launch(),
            Term::streamed("image_bytes", streamed),
            Term::serial("scattered_bytes", Basis::DRAM_BYTE, scattered),
            Term::streamed("output_bytes", pixels * pixel_bytes),
            // A window is then read in several passes, each of far-apart runs.
            Term::new("wide_tap_bytes", Role::Memory, Basis::L2_BYTE, tap_bytes * is_wide),
            Term::compute("pixels", Basis::STEP, pixels),
            Term::compute("block_rows", Basis::STEP, blocks * down.taps),
            Term::compute("block_taps", Basis::STEP, blocks * taps),
            Term::compute("vector_taps", Basis::ELEMENT, vectors * taps),
            // A load then straddles two lines.
            Term::compute("unaligned_taps", Basis::ELEMENT, vectors * taps * is_ragged),
            Term::compute(
                "window_past_l1",
                Basis::L2_BYTE,
                tap_bytes * self.caches.past_l1(taps * pixel_bytes),
            ),
            Term::serial(
                "lines_past_l1",
                Basis::L2_BYTE,
                reread_bytes * self.caches.past_l1(line_bytes),
            ),
            // The prefetched lines share the cache with those in use.
            Term::serial(
                "lines_past_l2",
                Basis::L3_BYTE,
                (streamed + reread_bytes) * self.caches.past_l2(line_bytes + starting),
            ),
            Term::compute("vectors", Basis::ELEMENT, vectors),
            Term::compute("lines", Basis::LOOP, lines),
            Term::serial("columns", Basis::LOOP, pixels.min(across.outputs as f64)),
            // The lines under the first outputs arrive before any arithmetic.
            Term::serial("starting_bytes", Basis::L3_BYTE, starting),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        super::streams(workload) && workload.touched().get() >= LARGE_BYTES
    }
}

/// The elements from one line of an image to the next, and from one pixel to the next.
fn pitches(width: u64, channels: u64) -> [u64; 2] {
    [width * channels, channels]
}

fn pool_taps(shape: Pool2d) -> Taps {
    let pitches = pitches(shape.axes[1].size, shape.channels);
    Box::new(move |at, output, on_tap| {
        let (axis, taps) = (shape.axes[at], shape.axes[at].taps_on_input(output));
        let weight = 1.0 / (taps.end - taps.start) as f64;
        taps.filter_map(|tap| axis.input(output, tap))
            .for_each(|input| on_tap(input * pitches[at], weight));
    })
}

fn resize_taps(shape: Resize) -> Taps {
    let pitches = pitches(shape.from[1], shape.channels);
    Box::new(move |at, output, on_tap| {
        shape.sources(at, output).for_each(|(input, weight)| on_tap(input * pitches[at], weight));
    })
}

impl CpuKernel for CpuStencil {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let ([down, across], channels) = (sides(workload)?, workload.output().cols);
        let (batch, taps, most_taps, is_maximum) = match workload.shape() {
            Shape::Pool2d(shape) => {
                (shape.batch, pool_taps(shape), shape.axes.map(|axis| axis.kernel), !shape.average)
            }
            Shape::Resize(shape) => (shape.batch, resize_taps(shape), [2; 2], false),
            _ => return None,
        };
        let stencil = Stencil {
            batch,
            image_elements: down.inputs * across.inputs * channels,
            outputs: [down.outputs, across.outputs],
            groups: 1,
            channels,
            group_pitch: 0,
            taps,
            most_taps,
            lead: lead([&down, &across]).map(|pixels| pixels * channels),
            is_maximum,
            bias: false,
        };
        stencil.program(isa, workload.format(), self.threads.get().into())
    }
}
