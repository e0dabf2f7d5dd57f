//! Depthwise `conv2d`: each lane is a channel, so nothing is gathered.
//!
//! Each thread takes an equal run of the lines of output, and in each a few pixels at a time. The
//! weights are laid out beforehand by tap, at their own width; a call widens them once.

use std::marker::PhantomData;
use std::ops::Range;

use super::super::isa::{Isa, LINE_BYTES};
use super::super::program::{Needs, Operands, Program, copy_rows};
use super::PREFETCH_BYTES;
use super::element::{Bf16, Element, F16, F32};
use crate::device::schedule::cpu::{DepthwiseSchedule, share};
use crate::format::{Format, Tensor};
use crate::op::Conv2d;

/// The pixels that share each vector of weights, where none of them meets the padding.
pub(super) const TILE_PIXELS: usize = 6;

const WEIGHTS: usize = 1;
const BIAS: usize = 2;
const SCALES: usize = 3;

pub(super) fn program<I: Isa>(
    isa: I,
    schedule: &DepthwiseSchedule,
    format: Format,
    shape: Conv2d,
) -> Box<dyn Program> {
    let build = match format.default_act() {
        Format::F16 => Depthwise::<I, F16>::boxed,
        Format::Bf16 => Depthwise::<I, Bf16>::boxed,
        _ => Depthwise::<I, F32>::boxed,
    };
    build(isa, schedule.threads.get().into(), format, shape)
}

/// `E` is the format of x, the bias and the output.
struct Depthwise<I, E> {
    isa: I,
    shape: Conv2d,
    threads: usize,
    channels: usize,
    /// The weights are int8 under a scale for each channel, and not `E`.
    is_scaled: bool,
    element: PhantomData<E>,
}

/// Some pixels of one line of the output.
#[derive(Clone)]
struct Pixels {
    image: u64,
    y: u64,
    x: u64,
    /// The taps that lie on the image for all of them, along each axis.
    taps: [Range<u64>; 2],
    output: *mut u8,
}

impl<I: Isa, E: Element> Program for Depthwise<I, E> {
    fn needs(&self) -> Needs {
        let (Conv2d { batch, axes: [height, width], bias, .. }, channels) =
            (self.shape, self.channels);
        let (pixel_bytes, taps) = (channels * E::BYTES, self.shape.taps() as usize);
        Needs {
            input_bytes: [
                (batch * height.size * width.size) as usize * pixel_bytes,
                taps * channels * self.weight_bytes(),
                usize::from(bias) * pixel_bytes,
                usize::from(self.is_scaled) * 4 * channels,
            ],
            output_bytes: self.shape.as_matmul().m as usize * pixel_bytes,
            scratch_bytes: 4 * (taps + 1) * channels.next_multiple_of(I::LANES),
            shared_bytes: 0,
        }
    }

    fn lay_out(&self, tensors: &[Tensor], index: usize, to: &mut [u8]) {
        match index {
            WEIGHTS => {
                for (place, code) in to.chunks_mut(self.weight_bytes()).enumerate() {
                    let (tap, channel) = (place / self.channels, place % self.channels);
                    tensors[WEIGHTS].read_codes(channel, tap * code.len(), code);
                }
            }
            SCALES => (to.as_chunks_mut().0.iter_mut().zip(tensors[WEIGHTS].scales()))
                .for_each(|(bytes, scale)| *bytes = scale.to_le_bytes()),
            _ => copy_rows(&tensors[index], to),
        }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let [height, width] = self.shape.axes;
        let (lines, line_pixels) = (height.outputs(), width.outputs());
        let (inside, filters) = (width.inside(), operands.scratch_of(thread));
        self.isa.enter(
            #[inline(always)]
            // SAFETY: these lines of the output are this thread's, and the taps lie on the image.
            || unsafe {
                self.widen(operands, filters);
                for line in share((self.shape.batch * lines) as usize, self.threads, thread) {
                    let (image, y, mut x) = (line as u64 / lines, line as u64 % lines, 0);
                    let rows = height.taps_on_input(y);
                    while x < line_pixels {
                        let is_tile = x >= inside.start
                            && x < inside.end
                            && inside.end - inside.start >= TILE_PIXELS as u64;
                        // The last tile moves back, and does some pixels again.
                        x = if is_tile { x.min(inside.end - TILE_PIXELS as u64) } else { x };
                        let cols = if is_tile { 0..width.kernel } else { width.taps_on_input(x) };
                        let pixel = line * line_pixels as usize + x as usize;
                        let output = operands.output.add(pixel * self.channels * E::BYTES);
                        let pixels = Pixels { image, y, x, taps: [rows.clone(), cols], output };
                        x += match is_tile {
                            true => self.filter::<TILE_PIXELS>(operands, filters, pixels),
                            false => self.filter::<1>(operands, filters, pixels),
                        };
                    }
                }
            },
        );
    }
}

/// The unsafe functions have the contract of [`Program::run`].
impl<I: Isa, E: Element> Depthwise<I, E> {
    const VECTOR_BYTES: usize = 4 * I::LANES;

    fn boxed(isa: I, threads: usize, format: Format, shape: Conv2d) -> Box<dyn Program> {
        let (channels, is_scaled) = (shape.c_in as usize, format.has_row_scale());
        Box::new(Self { isa, shape, threads, channels, is_scaled, element: PhantomData })
    }

    fn weight_bytes(&self) -> usize {
        if self.is_scaled { 1 } else { E::BYTES }
    }

    /// For each vector of channels: its bias, then its weights tap by tap.
    #[inline(always)]
    unsafe fn widen(&self, operands: &Operands, mut to: *mut u8) {
        let (isa, inputs) = (self.isa, operands.inputs);
        for first in (0..self.channels).step_by(I::LANES) {
            // SAFETY: each vector starts within its input, and `needs` counts the scratch.
            unsafe {
                let bias = match self.shape.bias {
                    true => E::load(isa, inputs[BIAS].add(first * E::BYTES)),
                    false => isa.splat(0.0),
                };
                isa.store_f32::<false>(to, bias);
                for tap in 0..self.shape.taps() as usize {
                    let from =
                        inputs[WEIGHTS].add((tap * self.channels + first) * self.weight_bytes());
                    let weights = match self.is_scaled {
                        true => {
                            isa.mul(isa.load_i8(from), isa.load_f32(inputs[SCALES].add(4 * first)))
                        }
                        false => E::load(isa, from),
                    };
                    to = to.add(Self::VECTOR_BYTES);
                    isa.store_f32::<false>(to, weights);
                }
                to = to.add(Self::VECTOR_BYTES);
            }
        }
    }

    /// Returns `PIXELS`.
    #[inline(always)]
    unsafe fn filter<const PIXELS: usize>(
        &self,
        operands: &Operands,
        mut filters: *const u8,
        Pixels { image, y, x, taps: [rows, cols], output }: Pixels,
    ) -> u64 {
        let (isa, [height, width]) = (self.isa, self.shape.axes);
        let pixel_bytes = self.channels * E::BYTES;
        let line_bytes = width.size as usize * pixel_bytes;
        let next_pixel = width.stride as usize * pixel_bytes;
        let next_tap =
            [height.dilation as usize * line_bytes, width.dilation as usize * pixel_bytes];
        let corner = height.input(y, rows.start).zip(width.input(x, cols.start));
        let (top, left) = corner.unwrap_or_default();
        let corner = ((image * height.size + top) * width.size + left) as usize;
        let corner = operands.inputs[0].wrapping_add(corner * pixel_bytes);
        let [row_count, col_count] = [&rows, &cols].map(|taps| taps.clone().count());
        let first_tap = (1 + rows.start * width.kernel + cols.start) as usize;
        // What the next line of outputs is the first to read, and this line further on.
        let fresh = row_count.saturating_sub(1) * next_tap[0] + line_bytes;
        let (mut ahead, fresh_lines) =
            (corner.wrapping_add(fresh), height.stride.min(height.kernel));
        let mut output_ahead = output.wrapping_add(PREFETCH_BYTES.max(PIXELS * pixel_bytes));
        let vector_bytes = PIXELS * I::LANES * E::BYTES;
        for first in (0..self.channels).step_by(I::LANES) {
            for offset in (0..vector_bytes * width.stride as usize).step_by(LINE_BYTES) {
                for line in 0..fresh_lines as usize {
                    isa.prefetch(ahead.wrapping_add(line * line_bytes + offset));
                }
            }
            for offset in (0..vector_bytes).step_by(LINE_BYTES) {
                isa.prefetch(output_ahead.wrapping_add(offset));
            }
            ahead = ahead.wrapping_add(vector_bytes * width.stride as usize);
            output_ahead = output_ahead.wrapping_add(vector_bytes);
            // SAFETY: each vector starts within a pixel of the image, and only channels are stored.
            unsafe {
                let mut sums = [isa.load_f32(filters); PIXELS];
                for row in 0..row_count {
                    let mut from = corner.wrapping_add(row * next_tap[0] + first * E::BYTES);
                    let tap = first_tap + row * width.kernel as usize;
                    for tap in tap..tap + col_count {
                        let weights = isa.load_f32(filters.add(tap * Self::VECTOR_BYTES));
                        for (pixel, sum) in sums.iter_mut().enumerate() {
                            *sum = isa.mul_add(
                                E::load(isa, from.add(pixel * next_pixel)),
                                weights,
                                *sum,
                            );
                        }
                        from = from.wrapping_add(next_tap[1]);
                    }
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    let to = output.add(pixel * pixel_bytes + first * E::BYTES);
                    E::store_first(isa, to, self.channels - first, sum);
                }
                filters = filters.add((self.shape.taps() as usize + 1) * Self::VECTOR_BYTES);
            }
        }
        PIXELS as u64
    }
}
