//! `conv2d`: a cross-correlation over height and width, with zeros for padding.

use std::ops::Range;

use super::Op;
use super::coordinate::{Coordinate, size, switch, unplaced};
use super::matmul::{Matmul, dot, quantised};
use super::operator::{Expected, Operator, product, rows_bytes};
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::{Error, Result};
use crate::format::{Format, Operand, Tensor};

/// Of a filter's side, stride, padding and dilation. It is far above any real one, and small enough
/// that taps can be walked through and that a kernel's offset into the padding cannot wrap.
const MOST_PIXELS: u64 = 1 << 16;

/// How a filter moves along the height, or along the width.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Axis {
    pub size: u64,
    pub kernel: u64,
    pub stride: u64,
    pub pad: u64,
    pub dilation: u64,
}

impl Axis {
    /// Zero where the filter is wider than the padded input, or where that is past 64 bits.
    pub(crate) fn outputs(&self) -> u64 {
        let room = || {
            let padded = self.pad.checked_mul(2)?.checked_add(self.size)?;
            (padded - 1).checked_sub((self.kernel - 1).checked_mul(self.dilation)?)
        };
        room().map_or(0, |room| room / self.stride + 1)
    }

    /// The input under a tap of the filter, unless it lies on the padding.
    #[inline(always)]
    pub(crate) fn input(&self, output: u64, tap: u64) -> Option<u64> {
        let input = (output * self.stride + tap * self.dilation).wrapping_sub(self.pad);
        (input < self.size).then_some(input)
    }

    /// The taps of this output's filter that do not lie on the padding.
    #[inline(always)]
    pub(crate) fn taps_on_input(&self, output: u64) -> Range<u64> {
        let before = |end: u64| end.saturating_sub(output * self.stride).div_ceil(self.dilation);
        before(self.pad).min(self.kernel)..before(self.pad + self.size).min(self.kernel)
    }

    /// The outputs none of whose taps lie on the padding.
    pub(crate) fn inside(&self) -> Range<u64> {
        let last_tap = (self.kernel - 1) * self.dilation;
        let end = (self.pad + self.size).saturating_sub(last_tap).div_ceil(self.stride);
        self.pad.div_ceil(self.stride).min(end)..end
    }

    /// How many inputs lie under some tap. Strides and dilations can skip the others.
    pub(crate) fn touched(&self) -> u64 {
        if self.dilation == 1 {
            let end =
                self.outputs().checked_sub(1).map_or(0, |last| last * self.stride + self.kernel);
            let covered_before = |at: u64| {
                let at = at.min(end);
                at / self.stride * self.kernel.min(self.stride)
                    + (at % self.stride).min(self.kernel)
            };
            return covered_before(self.pad + self.size) - covered_before(self.pad);
        }
        // So many taps on, a tap meets the same inputs again, some outputs earlier.
        let meets_again = |taps: &u64| (taps * self.dilation).is_multiple_of(self.stride);
        let (period, outputs) = ((1..self.kernel).find(meets_again), self.outputs());
        let fresh = |tap: u64| {
            let shift = period.filter(|taps| *taps <= tap).map(|n| n * self.dilation / self.stride);
            let first_at = |at: u64| at.saturating_sub(tap * self.dilation).div_ceil(self.stride);
            let start = first_at(self.pad).max(outputs.saturating_sub(shift.unwrap_or(outputs)));
            first_at(self.pad + self.size).min(outputs).saturating_sub(start)
        };
        (0..self.kernel).map(fresh).sum()
    }

    /// How many taps ever lie on the input. The others only multiply the padding's zeros.
    fn used_taps(&self) -> u64 {
        if !self.inside().is_empty() {
            return self.kernel;
        }
        let outputs = self.outputs();
        let is_used = |tap: &u64| {
            let first = self.pad.saturating_sub(tap * self.dilation).div_ceil(self.stride);
            first < outputs && self.input(first, *tap).is_some()
        };
        (0..self.kernel).filter(is_used).count() as u64
    }
}

/// The inputs are x, the weights and any bias. Channels come last: x and the output have a row for
/// each pixel, by image, then y, then x. The weights have a row for each filter, which runs by y,
/// then x, then the channels of its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Conv2d {
    pub batch: u64,
    pub c_in: u64,
    pub c_out: u64,
    /// The height, then the width.
    pub axes: [Axis; 2],
    pub groups: u64,
    pub bias: bool,
}

impl Conv2d {
    /// One square image under square filters, padded so that a stride of 1 keeps its size.
    pub(crate) fn square(c_in: u64, size: u64, c_out: u64, kernel: u64, stride: u64) -> Self {
        let axis = Axis { size, kernel, stride, pad: kernel / 2, dilation: 1 };
        Self { batch: 1, c_in, c_out, axes: [axis; 2], groups: 1, bias: false }
    }

    /// The product of each output pixel's patch with the filters, as a batch of the groups.
    pub(crate) fn as_matmul(&self) -> Matmul {
        let (m, n) = (self.pixels(Axis::outputs), self.c_out / self.groups);
        let k = self.taps().saturating_mul(self.c_in / self.groups);
        Matmul { batch: self.groups, bias: self.bias, ..Matmul::gemm(m, n, k) }
    }

    #[inline]
    pub(crate) fn taps(&self) -> u64 {
        self.axes[0].kernel * self.axes[1].kernel
    }

    /// Whether each channel has one filter of its own.
    pub(crate) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.c_in && self.groups == self.c_out
    }

    /// Whether each patch is one pixel of the image.
    pub(crate) fn is_pointwise(&self) -> bool {
        self.axes.iter().all(|axis| axis.kernel == 1 && axis.pad == 0)
    }

    pub(crate) fn input_elements(&self) -> u64 {
        self.pixels(|axis| axis.size) * self.c_in
    }

    /// The pixels of x that lie under some tap.
    pub(crate) fn touched_pixels(&self) -> u64 {
        self.pixels(Axis::touched)
    }

    /// The weights of the taps that never leave the padding. Our kernels read them all the same.
    pub(crate) fn unused_filter_bytes(&self, format: Format) -> u64 {
        let used_taps = self.used_taps();
        let bytes = |taps| rows_bytes(format, self.c_out, taps * (self.c_in / self.groups));
        bytes(self.taps()) - if used_taps > 0 { bytes(used_taps) } else { 0 }
    }

    fn used_taps(&self) -> u64 {
        self.axes.iter().map(Axis::used_taps).product()
    }

    fn pixels(&self, along: impl Fn(&Axis) -> u64) -> u64 {
        self.axes.iter().fold(self.batch, |pixels, axis| pixels.saturating_mul(along(axis)))
    }

    /// `3`, or `1x7` where the axes differ.
    fn pair(&self, of: impl Fn(&Axis) -> u64) -> String {
        match self.axes.each_ref().map(of) {
            [y, x] if y == x => y.to_string(),
            [y, x] => format!("{y}x{x}"),
        }
    }

    /// `prepare` may change a group's patch before it is multiplied.
    fn products(
        &self,
        inputs: &[Tensor],
        (row, cols): (usize, &[usize]),
        prepare: impl Fn(Vec<f64>) -> Vec<f64>,
    ) -> Vec<Expected> {
        let ([height, width], row) = (self.axes, row as u64);
        let (line, out_x) = (row / width.outputs(), row % width.outputs());
        let (image, out_y) = (line / height.outputs(), line % height.outputs());
        let under_tap = |tap: u64| {
            let y = height.input(out_y, tap / width.kernel);
            let pixel = y.zip(width.input(out_x, tap % width.kernel));
            let row = pixel.map(|(y, x)| (image * height.size + y) * width.size + x);
            row.map_or(vec![0.0; self.c_in as usize], |row| inputs[0].row_values(row as usize))
        };
        let pixels: Vec<Vec<f64>> = (0..self.taps()).map(under_tap).collect();
        let [channels, filters] = [self.c_in, self.c_out].map(|all| (all / self.groups) as usize);
        let mut expected = Vec::new();
        for cols in cols.chunk_by(|a, b| a / filters == b / filters) {
            let first = cols[0] / filters * channels;
            let patch = pixels.iter().flat_map(|pixel| &pixel[first..first + channels]);
            let patch = prepare(patch.copied().collect());
            expected.extend(cols.iter().map(|col| {
                let bias = inputs.get(2).map_or(0.0, |bias| bias.value(0, *col));
                dot(&patch, &inputs[1].row_values(*col), bias)
            }));
        }
        expected
    }
}

impl Operator for Conv2d {
    fn parse(_: Op, keys: &Keys) -> Result<Self> {
        let (c_in, sizes) =
            (keys.size("c_in", None)?, [keys.size("h", None)?, keys.size("w", None)?]);
        let (c_out, kernel) = (keys.size("c_out", None)?, keys.pair("kernel", None)?);
        let (stride, pad) = (keys.pair("stride", Some(1))?, keys.pair("pad", Some(0))?);
        let dilation = keys.pair("dilation", Some(1))?;
        let axis = |at: usize| Axis {
            size: sizes[at],
            kernel: kernel[at],
            stride: stride[at],
            pad: pad[at],
            dilation: dilation[at],
        };
        Ok(Conv2d {
            batch: keys.size("batch", Some(1))?,
            c_in,
            c_out,
            axes: [0, 1].map(axis),
            groups: keys.size("groups", Some(1))?,
            bias: keys.switch("bias", false)?,
        })
    }

    fn draw(_: Op, sizes: &mut Sizes) -> Self {
        let (side, kernel, stride) = (sizes.any(2, 224), 2 * sizes.any(1, 4) - 1, sizes.any(1, 2));
        let mut channels =
            || if sizes.one_in(10) { sizes.any(3, 32) } else { 8 * sizes.size(1, 256) };
        let (c_in, c_out) = (channels(), channels());
        let (c_in, c_out, groups) = match sizes.below(10) {
            0..3 => (c_in, c_in, c_in),
            3 => {
                let groups = sizes.size(2, 32);
                (c_in.next_multiple_of(groups), c_out.next_multiple_of(groups), groups)
            }
            _ => (c_in, c_out, 1),
        };
        let square = Conv2d::square(c_in, side, c_out, kernel, stride);
        let dilation = sizes.seldom(12, 3);
        let axes = square.axes.map(|axis| Axis { dilation, pad: axis.pad * dilation, ..axis });
        Conv2d { batch: sizes.seldom(6, 64), groups, bias: sizes.switch(), axes, ..square }
    }

    fn op(&self) -> Op {
        Op::Conv2d
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.batch
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        let [height, width] = self.axes;
        vec![
            size("batch", self.batch),
            size("c_in", self.c_in),
            size("h", height.size),
            size("w", width.size),
            size("c_out", self.c_out),
            size("kernel", height.kernel.max(width.kernel)),
            size("stride", height.stride.max(width.stride)),
            unplaced("pad", height.pad.max(width.pad)),
            size("dilation", height.dilation.max(width.dilation)),
            size("groups", self.groups),
            switch("bias", self.bias),
        ]
    }

    fn check(&self) -> Result<()> {
        let Self { c_in, c_out, groups, .. } = *self;
        let steps = self.axes.map(|Axis { kernel, stride, pad, dilation, .. }| {
            [("kernel", kernel), ("stride", stride), ("pad", pad), ("dilation", dilation)]
        });
        let steps = || steps.into_iter().flatten();
        let mut positive = steps().filter(|(key, _)| *key != "pad").chain([("groups", groups)]);
        let fault = if let Some((key, _)) = positive.find(|(_, value)| *value == 0) {
            format!("`{key}` must be at least 1")
        } else if let Some((key, _)) = steps().find(|(_, value)| *value > MOST_PIXELS) {
            format!("`{key}` is at most {MOST_PIXELS}")
        } else if !c_in.is_multiple_of(groups) || !c_out.is_multiple_of(groups) {
            format!("`groups` ({groups}) must divide both `c_in` ({c_in}) and `c_out` ({c_out})")
        } else if self.axes.iter().any(|axis| axis.pad > (u64::MAX - axis.size) / 2) {
            "its padded size does not fit in 64 bits".to_owned()
        } else if self.axes.iter().any(|axis| axis.outputs() == 0) {
            "the filter, with its dilation, is larger than the padded input".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(fault))
    }

    fn flops(&self) -> Option<u64> {
        let Matmul { m, k, .. } = self.as_matmul();
        product(&[2, m, self.c_out, k])
    }

    fn idle_flops(&self) -> u64 {
        self.flops().unwrap_or(0) / self.taps() * (self.taps() - self.used_taps())
    }

    fn inputs(&self, format: Format, act: Format) -> Vec<Operand> {
        let mut inputs = vec![
            Operand::new(act, self.pixels(|axis| axis.size), self.c_in),
            Operand::new(format, self.c_out, self.as_matmul().k),
        ];
        inputs.extend(self.bias.then(|| Operand::new(act, 1, self.c_out)));
        inputs
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.pixels(Axis::outputs), self.c_out)
    }

    fn untouched_bytes(&self, format: Format, act: Format) -> u64 {
        let skipped = self.pixels(|axis| axis.size) - self.touched_pixels();
        rows_bytes(act, skipped, self.c_in) + self.unused_filter_bytes(format)
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        let [h, w] = self.axes.map(|axis| axis.size);
        let batch = (self.batch != 1).then_some(("batch", self.batch));
        let sizes = [("c_in", self.c_in), ("h", h), ("w", w), ("c_out", self.c_out)];
        batch.into_iter().chain(sizes).collect()
    }

    fn other_keys(&self) -> Vec<(&'static str, String)> {
        let with_defaults = [
            ("kernel", self.pair(|axis| axis.kernel), ""),
            ("stride", self.pair(|axis| axis.stride), "1"),
            ("pad", self.pair(|axis| axis.pad), "0"),
            ("dilation", self.pair(|axis| axis.dilation), "1"),
            ("groups", self.groups.to_string(), "1"),
            ("bias", u8::from(self.bias).to_string(), "0"),
        ];
        let given = with_defaults.into_iter().filter(|(_, value, default)| value != default);
        given.map(|(key, value, _)| (key, value)).collect()
    }

    fn label(&self) -> String {
        let [h, w] = self.axes.map(|axis| axis.size);
        let batch = (self.batch > 1).then(|| ("batch", self.batch.to_string()));
        let suffix = |(key, value)| match key {
            "bias" => "_bias".to_owned(),
            _ => format!("_{key}{value}"),
        };
        let suffixes: String = self.other_keys().into_iter().chain(batch).map(suffix).collect();
        format!("{}x{h}x{w}x{}{suffixes}", self.c_in, self.c_out)
    }

    /// With each patch quantised like a row of a product, where the weights suit that.
    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        self.products(inputs, (row, cols), |patch| quantised(patch, inputs[1].format()))
    }

    /// A kernel may as well widen such weights, and leave x as it is.
    fn also_expected(
        &self,
        inputs: &[Tensor],
        row: usize,
        cols: &[usize],
    ) -> Option<Vec<Expected>> {
        let widened = || self.products(inputs, (row, cols), |patch| patch);
        inputs[1].format().has_integer_codes().then(widened)
    }
}
