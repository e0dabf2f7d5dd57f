//! A separable stencil: each output pixel is the weighted sum, or the maximum, of the input pixels at
//! every pair of a tap down and a tap across. Each lane is a channel.
//!
//! Each thread takes an equal run of the output pixels. It lists the taps across once, and those down
//! for each line. The input is prefetched as one stream, some lines ahead of the taps. Output pixels
//! collect in the first-level cache, and are then written past the caches.

use std::marker::PhantomData;

use crate::backend::cpu::isa::{Isa, LINE_BYTES};
use crate::backend::cpu::program::{CpuProgram, Needs, Operands};
use crate::format::Format;
use crate::kernel::cpu::PREFETCH_BYTES;
use crate::kernel::cpu::costs::share;
use crate::kernel::cpu::element::{Element, with_element};
use crate::kernel::cpu::staging::{STAGING_BYTES, Staging};

/// The vectors of channels that share the address and the weight of each tap.
pub(super) const BLOCK_VECTORS: usize = 4;
/// Outputs are written once so many have collected: few enough that loads and stores still overlap.
/// A wider pixel is written in parts. Whole, one of 256 channels lost a sixth of the speed on Zen 5.
pub(super) const BURST_ELEMENTS: usize = 128;
/// Room for a burst in f32, for the run that ends it, and for a last vector that overhangs that.
const BURST_BYTES: usize = 2 * 4 * BURST_ELEMENTS + LINE_BYTES;
/// As for a convolution.
const BIAS: usize = 2;

/// Hears of a tap: how many elements into an image it leads, and its weight.
pub(crate) type OnTap<'a> = &'a mut dyn FnMut(u64, f64);
/// Lists the taps of an output along an axis, which is 0 for the height.
pub(crate) type Taps = Box<dyn Fn(usize, u64, OnTap) + Sync>;

pub(crate) struct Stencil {
    pub batch: u64,
    /// Of one image of the input.
    pub image_elements: u64,
    /// The height and the width of the output.
    pub outputs: [u64; 2],
    /// An output pixel has `groups` runs of `channels`. In the input they are `group_pitch` elements apart.
    pub groups: u64,
    pub channels: u64,
    pub group_pitch: u64,
    pub taps: Taps,
    /// Of any one output along each axis.
    pub most_taps: [u64; 2],
    /// How many elements the taps may lie ahead of an even pace through the input. `None` where most of the input is skipped.
    pub lead: Option<u64>,
    /// Weights are then ignored.
    pub is_maximum: bool,
    pub bias: bool,
}

impl Stencil {
    pub(crate) fn program<I: Isa>(
        self,
        isa: I,
        format: Format,
        threads: usize,
    ) -> Option<Box<dyn CpuProgram>> {
        with_element!(format, E => Box::new(Program::<I, E> { isa, stencil: self, threads, element: PhantomData }) as _)
    }

    /// A list has its length in the place of a first tap's offset.
    fn list_len(&self, axis: usize) -> usize {
        self.most_taps[axis] as usize + 1
    }

    fn pixel_elements(&self) -> usize {
        (self.groups * self.channels) as usize
    }

    /// # Safety
    /// `to` has room for a list of this axis.
    #[inline(never)]
    unsafe fn write_list(&self, axis: usize, output: u64, element_bytes: usize, to: *mut Tap) {
        let mut len = 0;
        (self.taps)(axis, output, &mut |elements, weight| {
            len += 1;
            assert!(len < self.list_len(axis), "an output has more than the most taps");
            let tap = Tap { offset: elements as usize * element_bytes, weight: weight as f32 };
            // SAFETY: that was just checked.
            unsafe { to.add(len).write(tap) };
        });
        // SAFETY: a list is never shorter than this, and those taps have been written.
        unsafe {
            to.write(Tap { offset: len, weight: 0.0 });
            // Taken in their order, lines have a stride, which the processor follows down the image.
            // On Zen 5 that made a window of 3 x 3 up to a fifth slower.
            if axis == 0 {
                (1..len).step_by(2).for_each(|tap| to.add(tap).swap(to.add(tap + 1)));
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Tap {
    /// In bytes.
    offset: usize,
    weight: f32,
}

/// # Safety
/// [`Stencil::write_list`] has written there, and does not again while the taps are in use.
#[inline(always)]
unsafe fn read_list<'a>(list: *const Tap) -> &'a [Tap] {
    // SAFETY: the caller's contract is the same.
    unsafe { std::slice::from_raw_parts(list.add(1), (*list).offset) }
}

/// The prefetching of the input, in step with the output.
struct Ahead {
    next: *const u8,
    /// Where it should have come to, and how far that moves with each vector of the output.
    goal: *const u8,
    step: usize,
}

impl Ahead {
    #[inline(always)]
    fn advance<I: Isa>(&mut self, isa: I, vectors: usize) {
        self.goal = self.goal.wrapping_add(vectors * self.step);
        while self.next < self.goal {
            isa.prefetch_near(self.next);
            self.next = self.next.wrapping_add(LINE_BYTES);
        }
    }
}

/// Some channels of one group of an output pixel.
#[derive(Clone, Copy)]
struct Run<'a> {
    down: &'a [Tap],
    across: &'a [Tap],
    image: *const u8,
    bias: Option<*const u8>,
    /// In f32.
    to: *mut u8,
}

struct Program<I, E> {
    isa: I,
    stencil: Stencil,
    threads: usize,
    element: PhantomData<E>,
}

impl<I: Isa, E: Element> CpuProgram for Program<I, E> {
    fn needs(&self) -> Needs {
        let own @ Stencil { batch, outputs: [height, width], .. } = &self.stencil;
        let pixel_bytes = own.pixel_elements() * E::BYTES;
        let taps =
            (*width as usize).saturating_mul(own.list_len(1)).saturating_add(own.list_len(0));
        let mut input_bytes = [(batch * own.image_elements) as usize * E::BYTES, 0, 0, 0];
        input_bytes[BIAS] = usize::from(own.bias) * pixel_bytes;
        Needs {
            input_bytes,
            output_bytes: (batch * height * width) as usize * pixel_bytes,
            scratch_bytes: taps
                .saturating_mul(size_of::<Tap>())
                .saturating_add(STAGING_BYTES + BURST_BYTES),
            shared_bytes: 0,
        }
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let (isa, stencil) = (self.isa, &self.stencil);
        let [height, width] = stencil.outputs.map(|side| side as usize);
        let own = share(stencil.batch as usize * height * width, self.threads, thread);
        let scratch = operands.scratch_of(thread);
        let burst = scratch.wrapping_add(STAGING_BYTES);
        let down = burst.wrapping_add(BURST_BYTES).cast::<Tap>();
        let (across, list_len) = (down.wrapping_add(stencil.list_len(0)), stencil.list_len(1));
        let first_output = own.start * stencil.pixel_elements() * E::BYTES;
        let mut staging = Staging::new(scratch, operands.output.wrapping_add(first_output));
        let [groups, channels, group_pitch, image_elements] =
            [stencil.groups, stencil.channels, stencil.group_pitch, stencil.image_elements]
                .map(|count| count as usize);
        let (is_maximum, bias) =
            (stencil.is_maximum, stencil.bias.then_some(operands.inputs[BIAS]));
        let streamed_bytes = stencil.lead.map_or(0, |_| image_elements * E::BYTES);
        let share_bytes = streamed_bytes as f64 / (height * width) as f64;
        let lead = stencil.lead.unwrap_or(0) as usize * E::BYTES + PREFETCH_BYTES;
        let abreast = |pixel: usize, lead: usize| {
            let offset = (pixel as f64 * share_bytes) as usize + lead;
            operands.inputs[0].wrapping_add(offset.min(stencil.batch as usize * streamed_bytes))
        };
        let step = share_bytes as usize / (groups * channels.div_ceil(I::LANES));
        let mut ahead = Ahead { next: abreast(own.start, 0), goal: std::ptr::null(), step };
        isa.enter(
            #[inline(always)]
            // SAFETY: these pixels are this thread's, taps lie on the image, and `needs` counts the scratch.
            move || unsafe {
                for x in own.clone().take(width).map(|pixel| pixel % width) {
                    stencil.write_list(1, x as u64, E::BYTES, across.add(x * list_len));
                }
                let mut filled = 0;
                for line in own.start / width..own.end.div_ceil(width) {
                    stencil.write_list(0, (line % height) as u64, E::BYTES, down);
                    let image = operands.inputs[0].add(line / height * image_elements * E::BYTES);
                    let (down, start) = (read_list(down), line * width);
                    ahead.goal = abreast(own.start.max(start), lead);
                    for pixel in own.start.max(start)..own.end.min(start + width) {
                        let across = read_list(across.add((pixel - start) * list_len));
                        for group in 0..groups {
                            let mut first = 0;
                            while first < channels {
                                let len = BURST_ELEMENTS.min(channels - first);
                                let run = Run {
                                    down,
                                    across,
                                    image: image.add((group * group_pitch + first) * E::BYTES),
                                    bias: bias.map(|bias| {
                                        bias.add((group * channels + first) * E::BYTES)
                                    }),
                                    to: burst.add(4 * filled),
                                };
                                match is_maximum {
                                    true => Self::combine::<true>(isa, run, len, &mut ahead),
                                    false => Self::combine::<false>(isa, run, len, &mut ahead),
                                }
                                (first, filled) = (first + len, filled + len);
                                if filled >= BURST_ELEMENTS {
                                    Self::write(
                                        isa,
                                        &mut staging,
                                        burst,
                                        std::mem::take(&mut filled),
                                    );
                                }
                            }
                        }
                    }
                }
                if filled > 0 {
                    Self::write(isa, &mut staging, burst, filled);
                }
                staging.finish(isa);
            },
        );
    }
}

/// The unsafe functions need a run whose pointers cover its channels and a vector more.
impl<I: Isa, E: Element> Program<I, E> {
    /// Appends so many elements of the burst to the output.
    #[inline(always)]
    unsafe fn write(isa: I, staging: &mut Staging, burst: *const u8, len: usize) {
        // SAFETY: the caller vouches for the burst, and for the output.
        unsafe {
            staging.append::<I, E>(
                isa,
                len,
                #[inline(always)]
                |index| isa.load_f32(burst.add(4 * index)),
                |_| (),
            );
        }
    }

    /// In whole vectors: what overhangs the run is written over by the next.
    #[inline(always)]
    unsafe fn combine<const MAXIMUM: bool>(isa: I, run: Run, channels: usize, ahead: &mut Ahead) {
        let (mut first, vectors) = (0, channels.div_ceil(I::LANES));
        // SAFETY: each vector starts within the run.
        unsafe {
            while first + BLOCK_VECTORS <= vectors {
                ahead.advance(isa, BLOCK_VECTORS);
                Self::block::<MAXIMUM, BLOCK_VECTORS>(isa, run, first * I::LANES);
                first += BLOCK_VECTORS;
            }
            for vector in first..vectors {
                ahead.advance(isa, 1);
                Self::block::<MAXIMUM, 1>(isa, run, vector * I::LANES);
            }
        }
    }

    #[inline(always)]
    unsafe fn block<const MAXIMUM: bool, const VECTORS: usize>(isa: I, run: Run, first: usize) {
        let offset = |vector: usize| (first + vector * I::LANES) * E::BYTES;
        let is_empty = run.down.is_empty() || run.across.is_empty();
        let start = if MAXIMUM && !is_empty { f32::NEG_INFINITY } else { 0.0 };
        let mut accumulators = [isa.splat(start); VECTORS];
        // SAFETY: each vector starts within the run.
        unsafe {
            if let Some(bias) = run.bias.filter(|_| !MAXIMUM) {
                for (vector, sum) in accumulators.iter_mut().enumerate() {
                    *sum = E::load(isa, bias.add(offset(vector)));
                }
            }
            for down in run.down {
                for across in run.across {
                    let pixel = run.image.add(down.offset + across.offset);
                    let weight = isa.splat(down.weight * across.weight);
                    for (vector, sum) in accumulators.iter_mut().enumerate() {
                        let x = E::load(isa, pixel.add(offset(vector)));
                        *sum =
                            if MAXIMUM { isa.max(*sum, x) } else { isa.mul_add(x, weight, *sum) };
                    }
                }
            }
            for (vector, &sum) in accumulators.iter().enumerate() {
                isa.store_f32::<false>(run.to.add(4 * (first + vector * I::LANES)), sum);
            }
        }
    }
}
