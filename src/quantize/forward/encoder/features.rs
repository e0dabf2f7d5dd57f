//! The values between two stages, and the operators that change which rows they have.

use std::ops::Range;

use crate::kernel::forward::Cpu;
use crate::network::pipeline::Window;
use crate::quantize::forward::rows::each_row;

/// A row of channels for each token or pixel of some inputs, one input after the other.
#[derive(Clone)]
pub(in crate::quantize) struct Features {
    pub(super) values: Vec<f32>,
    pub(super) channels: usize,
    /// Each input's height and width. A text has a height of one, and images are all alike.
    pub(super) sides: Vec<[usize; 2]>,
}

impl Features {
    /// Where each input's values lie, in rows of this width.
    pub(super) fn spans(&self, width: usize) -> impl Iterator<Item = Range<usize>> {
        self.sides.iter().scan(0, move |end, [down, across]| {
            let start = std::mem::replace(end, *end + down * across * width);
            Some(start..*end)
        })
    }

    pub(super) fn first_rows(&self) -> Self {
        let rows = self.spans(self.channels).flat_map(|own| &self.values[own][..self.channels]);
        self.pooled(rows.copied().collect())
    }

    pub(super) fn mean_rows(&self) -> Self {
        let mut means = vec![0.0; self.sides.len() * self.channels];
        for (means, own) in means.chunks_mut(self.channels).zip(self.spans(self.channels)) {
            let share = self.channels as f32 / own.len() as f32;
            for row in self.values[own].chunks(self.channels) {
                means.iter_mut().zip(row).for_each(|(mean, x)| *mean += share * x);
            }
        }
        self.pooled(means)
    }

    fn pooled(&self, values: Vec<f32>) -> Self {
        Self { values, channels: self.channels, sides: vec![[1; 2]; self.sides.len()] }
    }

    /// Each input as a sequence that starts with `row`.
    pub(super) fn after(&self, row: &[f32]) -> Self {
        let values = self.spans(self.channels).flat_map(|own| row.iter().chain(&self.values[own]));
        let sides = self.sides.iter().map(|[down, across]| [1, down * across + 1]);
        Self { values: values.copied().collect(), channels: self.channels, sides: sides.collect() }
    }

    /// What a convolution's filters multiply (im2col), in the order of PyTorch's weights: channel, then tap.
    pub(super) fn patches(self, cpu: Cpu, window: Window) -> Self {
        let taps = window.kernel[0] * window.kernel[1];
        if taps == 1 && window.stride == [1; 2] {
            return self;
        }
        self.slide(cpu, window, (taps * self.channels, 0.0), |patch, tap, pixel| {
            patch.chunks_exact_mut(taps).zip(pixel).for_each(|(own, x)| own[tap] = *x);
        })
    }

    pub(super) fn max_pool(&self, cpu: Cpu, window: Window) -> Self {
        self.slide(cpu, window, (self.channels, f32::MIN), |tops, _, pixel| {
            tops.iter_mut().zip(pixel).for_each(|(top, x)| *top = top.max(*x));
        })
    }

    /// A row of so many `channels` for each place of the window. It starts as `filler`, and `take` is
    /// given each tap that lies inside the image, with its pixel.
    fn slide(
        &self,
        cpu: Cpu,
        window: Window,
        (channels, filler): (usize, f32),
        take: impl Fn(&mut [f32], usize, &[f32]) + Sync,
    ) -> Self {
        let (Window { kernel, stride, pad }, sides) = (window, self.sides[0]);
        let [down, across] = window.outputs(sides);
        let mut values = vec![filler; self.sides.len() * down * across * channels];
        each_row(cpu, &mut values, channels, |index, row| {
            let (image, place) = (index / (down * across), [index / across % down, index % across]);
            let inside = |axis: usize| {
                (0..kernel[axis]).filter_map(move |tap| {
                    let at = (place[axis] * stride[axis] + tap).checked_sub(pad[axis])?;
                    (at < sides[axis]).then_some((tap, at))
                })
            };
            for (tap_y, y) in inside(0) {
                for (tap_x, x) in inside(1) {
                    let start = ((image * sides[0] + y) * sides[1] + x) * self.channels;
                    take(row, tap_y * kernel[1] + tap_x, &self.values[start..][..self.channels]);
                }
            }
        });
        Self { values, channels, sides: vec![[down, across]; self.sides.len()] }
    }
}
