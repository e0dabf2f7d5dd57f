//! Depthwise `conv2d`: each lane is a channel, so nothing is gathered.
//!
//! Each thread takes an equal run of the lines of output, and in each a few pixels at a time. The
//! weights are laid out beforehand by tap, at their own width; a call widens them once. The output
//! is written past the caches.

use std::hint::select_unpredictable;
use std::marker::PhantomData;

use super::cpu_depthwise_costs::CpuDepthwise;
use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands, copy_rows};
use crate::format::{Format, Tensor};
use crate::kernel::cpu::CpuKernel;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Bf16, Element, F16, F32};
use crate::kernel::cpu::staging::{STAGING_BYTES, Staging};
use crate::op::{Conv2d, Shape, Workload};

/// The pixels that share each vector of weights.
pub(super) const TILE_PIXELS: usize = 6;

const WEIGHTS: usize = 1;
const BIAS: usize = 2;
const SCALES: usize = 3;

pub(super) fn program<I: Isa>(
    isa: I,
    schedule: &CpuDepthwise,
    format: Format,
    shape: Conv2d,
) -> Box<dyn CpuProgram> {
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

/// What a line of the output reads.
#[derive(Clone, Copy)]
struct Line {
    /// The first line of the image under its filter, and how many there are.
    top: *const u8,
    rows: usize,
    /// The weights that meet that line, for the first vector of channels.
    first_tap: usize,
    /// The lines of the image that the next line of output adds, and the bytes to fetch of them
    /// with each vector of a tile.
    ahead: *const u8,
    ahead_bytes: usize,
}

impl<I: Isa, E: Element> CpuProgram for Depthwise<I, E> {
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
            scratch_bytes: STAGING_BYTES + (TILE_PIXELS + taps + 1) * self.accumulators_bytes(),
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
        let own = share((self.shape.batch * lines) as usize, self.threads, thread);
        let (inside, scratch) = (width.inside(), operands.scratch_of(thread));
        let pixel_bytes = self.channels * E::BYTES;
        let line_bytes = width.size as usize * pixel_bytes;
        let accumulators = scratch.wrapping_add(STAGING_BYTES);
        let filters = accumulators.wrapping_add(TILE_PIXELS * self.accumulators_bytes());
        let first_output = own.start * line_pixels as usize * pixel_bytes;
        let mut staging = Staging::new(scratch, operands.output.wrapping_add(first_output));
        self.isa.enter(
            #[inline(always)]
            // SAFETY: these lines of the output are this thread's, and the taps lie on the image.
            move || unsafe {
                self.widen(operands, filters);
                let tiles = line_pixels.div_ceil(TILE_PIXELS as u64) as usize;
                let fresh_bytes = height.stride.min(height.kernel) as usize * line_bytes;
                let ahead_bytes = fresh_bytes.div_ceil(tiles * self.channels.div_ceil(I::LANES));
                let skipped = height.stride.saturating_sub(height.kernel);
                for index in own.start as u64..own.end as u64 {
                    let (image, y) = (index / lines, index % lines);
                    let taps = height.taps_on_input(y);
                    let (top, rows) =
                        (height.input(y, taps.start).unwrap_or(0), taps.end - taps.start);
                    let at = |y: u64| {
                        let offset = ((image * height.size + y) as usize).wrapping_mul(line_bytes);
                        operands.inputs[0].wrapping_add(offset)
                    };
                    let mut line = Line {
                        top: at(top),
                        rows: rows as usize,
                        first_tap: (taps.start * width.kernel) as usize,
                        ahead: at(top + rows.saturating_sub(1) * height.dilation + 1 + skipped),
                        ahead_bytes,
                    };
                    for x in (0..line_pixels).step_by(TILE_PIXELS) {
                        match x >= inside.start && x + TILE_PIXELS as u64 <= inside.end {
                            true => self.filter::<false>(&mut line, x, filters, accumulators),
                            false => self.filter::<true>(&mut line, x, filters, accumulators),
                        }
                        self.write(
                            accumulators,
                            TILE_PIXELS.min((line_pixels - x) as usize),
                            &mut staging,
                        );
                    }
                }
                staging.finish(self.isa);
            },
        );
    }
}

/// The unsafe functions have the contract of [`CpuProgram::run`].
impl<I: Isa, E: Element> Depthwise<I, E> {
    const VECTOR_BYTES: usize = 4 * I::LANES;

    fn boxed(isa: I, threads: usize, format: Format, shape: Conv2d) -> Box<dyn CpuProgram> {
        let (channels, is_scaled) = (shape.c_in as usize, format.has_row_scale());
        Box::new(Self { isa, shape, threads, channels, is_scaled, element: PhantomData })
    }

    /// Of one pixel, in f32 and whole vectors.
    #[inline(always)]
    fn accumulators_bytes(&self) -> usize {
        4 * self.channels.next_multiple_of(I::LANES)
    }

    #[inline]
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

    /// Appends the first pixels of `accumulators` to the output.
    #[inline(always)]
    unsafe fn write(&self, accumulators: *const u8, pixels: usize, staging: &mut Staging) {
        let run = if self.accumulators_bytes() == 4 * self.channels { pixels } else { 1 };
        for pixel in (0..pixels).step_by(run) {
            let from = accumulators.wrapping_add(pixel * self.accumulators_bytes());
            // SAFETY: each vector starts within the accumulators, which the filters follow.
            unsafe {
                staging.append::<I, E>(
                    self.isa,
                    run * self.channels,
                    #[inline(always)]
                    |index| self.isa.load_f32(from.add(4 * index)),
                    |_| (),
                );
            }
        }
    }

    /// The tile that starts at pixel `x`. Only at an `EDGE` may its taps lie off the image.
    #[inline(always)]
    unsafe fn filter<const EDGE: bool>(
        &self,
        line: &mut Line,
        x: u64,
        mut filters: *const u8,
        to: *mut u8,
    ) {
        static ZEROS: [u8; LINE_BYTES] = [0; LINE_BYTES];
        let (isa, [height, width]) = (self.isa, self.shape.axes);
        let (pixel_bytes, accumulators_bytes) =
            (self.channels * E::BYTES, self.accumulators_bytes());
        let (line_bytes, cols) = (width.size as usize * pixel_bytes, width.kernel as usize);
        let [next_pixel, next_col] =
            [width.stride, width.dilation].map(|pixels| pixels as usize * pixel_bytes);
        let left = ((x * width.stride).wrapping_sub(width.pad) as usize).wrapping_mul(pixel_bytes);
        let filter_bytes = (self.shape.taps() as usize + 1) * Self::VECTOR_BYTES;
        let next_row = height.dilation as usize * line_bytes;
        for first in (0..self.channels).step_by(I::LANES) {
            let end = line.ahead.wrapping_add(line.ahead_bytes);
            while line.ahead < end {
                isa.prefetch(line.ahead);
                line.ahead = line.ahead.wrapping_add(LINE_BYTES);
            }
            line.ahead = end;
            // SAFETY: each vector starts within a pixel of the image, and `needs` counts the accumulators.
            unsafe {
                let mut accumulators = [isa.load_f32(filters); TILE_PIXELS];
                let mut weights = filters.add((1 + line.first_tap) * Self::VECTOR_BYTES);
                let mut row = line.top.wrapping_add(first * E::BYTES);
                for _ in 0..line.rows {
                    // The lines seldom fit in the first level, and a tile takes too little of each for
                    // the processor to foresee the next channels. Its left edge was the last tile's right.
                    if (first * E::BYTES).is_multiple_of(LINE_BYTES) {
                        let next =
                            row.wrapping_add(left.wrapping_add((cols - 1) * next_col + LINE_BYTES));
                        for pixel in 0..TILE_PIXELS {
                            isa.prefetch_near(next.wrapping_add(pixel * next_pixel));
                        }
                        // With a stride, the column before lies on other pixels.
                        if width.stride > 1 && cols > 1 {
                            for pixel in 0..TILE_PIXELS {
                                let at = next.wrapping_add(pixel * next_pixel);
                                isa.prefetch_near(at.wrapping_sub(next_col));
                            }
                        }
                    }
                    let mut col = left;
                    for _ in 0..cols {
                        let weight = isa.load_f32(weights);
                        for (pixel, sum) in accumulators.iter_mut().enumerate() {
                            let offset = col.wrapping_add(pixel * next_pixel);
                            let is_on_image = !EDGE || offset < line_bytes;
                            let from = select_unpredictable(
                                is_on_image,
                                row.wrapping_add(offset),
                                ZEROS.as_ptr(),
                            );
                            *sum = isa.mul_add(E::load(isa, from), weight, *sum);
                        }
                        (col, weights) =
                            (col.wrapping_add(next_col), weights.add(Self::VECTOR_BYTES));
                    }
                    row = row.wrapping_add(next_row);
                }
                for (pixel, &sum) in accumulators.iter().enumerate() {
                    isa.store_f32::<false>(to.add(pixel * accumulators_bytes + 4 * first), sum);
                }
                filters = filters.add(filter_bytes);
            }
        }
    }
}

impl CpuKernel for CpuDepthwise {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Shape::Conv2d(shape) = workload.shape() else { return None };
        shape.is_depthwise().then(|| program(isa, self, workload.format(), shape))
    }
}
