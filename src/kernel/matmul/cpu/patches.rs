//! A convolution's rows of x: the patch of the image under the filter, at each output pixel.

use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::kernel::cpu::PREFETCH_BYTES;
use crate::op::{Axis, Conv2d};

pub(super) struct Patches {
    axes: [Axis; 2],
    outputs: [usize; 2],
    /// Of all channels of a pixel, and of those of one group.
    pixel_bytes: usize,
    group_bytes: usize,
    /// The taps of a filter's row lie side by side in the image.
    is_dense: bool,
    is_pointwise: bool,
    /// How far ahead a pointwise filter's pixels are prefetched.
    lead_pixels: usize,
    /// And any other's, in whole pixels.
    lead_bytes: usize,
}

impl Patches {
    pub fn new(shape: &Conv2d, element_bytes: usize) -> Self {
        let pixel_bytes = shape.c_in as usize * element_bytes;
        let group_bytes = pixel_bytes / shape.groups as usize;
        Self {
            axes: shape.axes,
            outputs: shape.axes.map(|axis| axis.outputs() as usize),
            pixel_bytes,
            group_bytes,
            is_dense: shape.groups == 1 && shape.axes[1].dilation == 1,
            is_pointwise: shape.is_pointwise(),
            lead_pixels: PREFETCH_BYTES.div_ceil(group_bytes.max(2 * LINE_BYTES)),
            lead_bytes: PREFETCH_BYTES.next_multiple_of(pixel_bytes),
        }
    }

    /// Room for a patch, and for a last vector that overhangs it.
    pub fn scratch_bytes(&self) -> usize {
        let taps = (self.axes[0].kernel * self.axes[1].kernel) as usize;
        (taps * self.group_bytes).next_multiple_of(LINE_BYTES) + LINE_BYTES
    }

    /// One group's patch for output pixel `row`: in `scratch`, unless the image has it in one piece.
    ///
    /// # Safety
    /// `images` covers the input and a vector more, and `scratch` has [`Patches::scratch_bytes`].
    #[inline(always)]
    pub unsafe fn gather<I: Isa>(
        &self,
        isa: I,
        images: *const u8,
        (group, row): (usize, usize),
        scratch: *mut u8,
    ) -> *const u8 {
        let ([height, width], vector_bytes) = (&self.axes, 4 * I::LANES);
        let ([out_y, out_x], pixel) = self.locate(images, (group, row));
        if self.is_pointwise {
            let (own, step) = (
                pixel(out_y * height.stride, out_x * width.stride),
                width.stride as usize * self.pixel_bytes,
            );
            // The product prefetches as if x were one stream, which misses where it has gaps.
            let len = if step > self.group_bytes { self.group_bytes + LINE_BYTES - 1 } else { 0 };
            let ahead = own.wrapping_add(step.wrapping_mul(self.lead_pixels));
            for offset in (0..len).step_by(LINE_BYTES) {
                isa.prefetch(ahead.wrapping_add(offset.min(self.group_bytes - 1)));
            }
            return own;
        }
        let run = self.taps_in_a_run(out_x);
        let (run_bytes, mut to) = (run as usize * self.group_bytes, scratch);
        for y in (0..height.kernel).map(|tap| height.input(out_y, tap)) {
            let mut tap = 0;
            while tap < width.kernel {
                let from = y.zip(width.input(out_x, tap)).map(|(y, x)| pixel(y, x));
                // Whole vectors: what overhangs a run is written over by the next.
                for offset in (0..run_bytes).step_by(vector_bytes) {
                    // SAFETY: each vector starts within its run.
                    unsafe {
                        let bits = match from {
                            Some(from) => isa.load_f32(from.add(offset)),
                            None => isa.splat(0.0),
                        };
                        isa.store_f32::<false>(to.add(offset), bits);
                    }
                }
                (to, tap) = (to.wrapping_add(run_bytes), tap + run);
            }
        }
        self.prefetch_fresh(isa, [out_y, out_x], pixel, run);
        scratch
    }

    /// Each run of a patch in turn: its address, or `None` for padding, and its lines. A group has whole lines.
    #[inline(always)]
    pub fn for_each_run<I: Isa>(
        &self,
        isa: I,
        images: *const u8,
        place: (usize, usize),
        mut on_run: impl FnMut(Option<*const u8>, usize),
    ) {
        let ([height, width], ([out_y, out_x], pixel)) = (&self.axes, self.locate(images, place));
        let run = self.taps_in_a_run(out_x);
        for y in (0..height.kernel).map(|tap| height.input(out_y, tap)) {
            let mut tap = 0;
            while tap < width.kernel {
                let from = y.zip(width.input(out_x, tap)).map(|(y, x)| pixel(y, x));
                on_run(from, run as usize * self.group_bytes / LINE_BYTES);
                tap += run;
            }
        }
        self.prefetch_fresh(isa, [out_y, out_x], pixel, run);
    }

    /// How many taps of a filter's row lie side by side in the image, at this column of the output.
    #[inline(always)]
    fn taps_in_a_run(&self, out_x: u64) -> u64 {
        let width = &self.axes[1];
        let is_inside = width.input(out_x, 0).and(width.input(out_x, width.kernel - 1)).is_some();
        if self.is_dense && is_inside { width.kernel } else { 1 }
    }

    /// An output pixel's place in its image, and the group's channels of each of that image's pixels.
    #[inline(always)]
    fn locate(
        &self,
        images: *const u8,
        (group, row): (usize, usize),
    ) -> ([u64; 2], impl Fn(u64, u64) -> *const u8) {
        let [height, width] = &self.axes;
        let (line, out_x) = (row / self.outputs[1], (row % self.outputs[1]) as u64);
        let (image, out_y) = (line / self.outputs[0], (line % self.outputs[0]) as u64);
        let pixel = move |y: u64, x: u64| {
            let index = (image as u64 * height.size + y) * width.size + x;
            images.wrapping_add(index as usize * self.pixel_bytes + group * self.group_bytes)
        };
        ([out_y, out_x], pixel)
    }

    /// The filter's last rows are the ones that no earlier line of outputs has read. `run` taps lie side by side.
    #[inline(always)]
    fn prefetch_fresh<I: Isa>(
        &self,
        isa: I,
        [out_y, out_x]: [u64; 2],
        pixel: impl Fn(u64, u64) -> *const u8,
        run: u64,
    ) {
        let [height, width] = &self.axes;
        let fresh_rows = height.kernel.saturating_sub(height.stride)..height.kernel;
        for y in fresh_rows.filter_map(|tap| height.input(out_y, tap)) {
            let ahead = pixel(y, out_x * width.stride).wrapping_add(self.lead_bytes);
            for offset in (0..width.stride.min(run) as usize * self.group_bytes).step_by(LINE_BYTES)
            {
                isa.prefetch(ahead.wrapping_add(offset));
            }
        }
    }
}
