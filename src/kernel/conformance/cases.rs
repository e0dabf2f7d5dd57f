//! The cases on which every kernel is held to the reference: shapes, each with a kind of values.

use crate::device::DeviceSize;
use crate::error::Result;
use crate::format::{Codec, Tensor};
use crate::op::{Family, Shape, Workload};

#[derive(Debug, Clone)]
pub(crate) struct Case {
    pub workload: Workload,
    pub values: Values,
    /// Too costly to force on every variant, so only the one that would be selected runs it.
    pub costly: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    Seeded,
    /// The first input is all zeros, which a quantiser or a variance may divide by.
    Zeros,
    /// Rows of the least and of the greatest code, against rows of the largest activations.
    ExtremeCodes,
    /// A row of weights for each byte that is not a NaN or infinite, however large or small.
    EveryCode,
    /// -inf but for two zeros, at the end of a row or at its start.
    Masked,
    /// Rows near 1e4 and near -1e4. Against the latter, padding of zeros would be the maximum.
    FarFromZero,
    /// The first input reaches some hundreds either way, where a plain exponential overflows.
    Huge,
}

impl Values {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Values::Seeded => "seeded values",
            Values::Zeros => "zeros",
            Values::ExtremeCodes => "the ends of the integer range",
            Values::EveryCode => "every code",
            Values::Masked => "rows of -inf",
            Values::FarFromZero => "values near 1e4",
            Values::Huge => "values that overflow an exponential",
        }
    }
}

impl Case {
    pub(super) fn inputs(&self) -> Result<Vec<Tensor>> {
        let mut inputs = self.workload.seeded_inputs()?;
        let seeded = inputs[0].clone();
        let like = |tensor: &Tensor, value: &dyn Fn(usize, usize) -> f32| {
            Tensor::from_fn(tensor.format(), tensor.rows(), tensor.cols(), value)
        };
        let sign = |row: usize| if row.is_multiple_of(2) { 1.0 } else { -1.0 };
        inputs[0] = match self.values {
            Values::Seeded => seeded,
            Values::Zeros => like(&seeded, &|_, _| 0.0)?,
            Values::ExtremeCodes => {
                // Encoding saturates. Activations are small so that the sums fit in f16.
                inputs[1] = like(&inputs[1], &|row, _| -sign(row) * 1e3)?;
                like(&seeded, &|row, _| sign(row) / 1024.0)?
            }
            Values::EveryCode => {
                let (format, cols) = (inputs[1].format(), inputs[1].cols());
                let mut bytes: Vec<u8> = (0..=u8::MAX).collect();
                let all = Tensor::repeating(format, &bytes, format.block_elements())?;
                for byte in bytes.iter_mut().filter(|byte| !all.value(**byte as _, 0).is_finite()) {
                    *byte = 0;
                }
                inputs[1] = Tensor::repeating(format, &bytes, cols)?;
                like(&seeded, &|row, _| -sign(row) / 1024.0)?
            }
            Values::Masked => like(&seeded, &|row, col| {
                let from_edge = if row.is_multiple_of(2) { seeded.cols() - 1 - col } else { col };
                if from_edge < 2 { 0.0 } else { f32::NEG_INFINITY }
            })?,
            Values::Huge => like(&seeded, &|row, col| 64.0 * seeded.value(row, col) as f32)?,
            Values::FarFromZero => {
                // A deviation of about 1, or the least that the format can hold out there.
                let spread = Codec::of(seeded.format())?.rounding_error(1e4).max(1.0);
                let value = |row, col| sign(row) * 1e4 + (spread * seeded.value(row, col)) as f32;
                like(&seeded, &value)?
            }
        };
        Ok(inputs)
    }
}

/// A family's cases, as its operator's folder gives them. Shapes know no tile or team size: their
/// sizes lie just past powers of two, and so just past any tile.
pub(crate) struct Cases {
    pub family: Family,
    pub device: DeviceSize,
    /// The device is an interpreter, and takes only the cases that are meant for one.
    is_interpreted: bool,
    all: Vec<Result<Case>>,
}

impl Cases {
    fn of(family: Family, device: DeviceSize, is_interpreted: bool) -> Result<Vec<Case>> {
        let mut cases = Self { family, device, is_interpreted, all: Vec::new() };
        crate::kernel::add_cases(&mut cases);
        cases.all.into_iter().collect()
    }

    fn push(&mut self, shape: Shape, values: Values, costly: bool) {
        let workload = Workload::new(shape, self.family.format, self.family.act);
        self.all.push(workload.map(|workload| Case { workload, values, costly }));
    }

    pub(crate) fn add(&mut self, shape: Shape, values: Values) {
        if !self.is_interpreted {
            self.push(shape, values, false);
        }
    }

    pub(crate) fn add_costly(&mut self, shape: Shape, values: Values) {
        if !self.is_interpreted {
            self.push(shape, values, true);
        }
    }

    pub(crate) fn seeded(&mut self, shapes: impl IntoIterator<Item = Shape>) {
        shapes.into_iter().for_each(|shape| self.add(shape, Values::Seeded));
    }

    /// For an interpreter: the least that cuts every edge, and goes twice round every loop that has a
    /// barrier in it.
    pub(crate) fn interpreted(&mut self, shapes: impl IntoIterator<Item = Shape>) {
        if self.is_interpreted {
            shapes.into_iter().for_each(|shape| self.push(shape, Values::Seeded, false));
        }
    }

    /// From the keys of workload text.
    pub(crate) fn written(&self, keys: &[&str]) -> Vec<Shape> {
        let workload = |keys| format!("{}:{keys}", self.family.op).parse::<Workload>();
        keys.iter()
            .map(|keys| workload(keys).expect("the self-test's shapes are sound").shape())
            .collect()
    }
}

/// One past each power of two up to 2^`last`: a length for every size of team.
pub(crate) fn ladder(last: u32) -> impl Iterator<Item = u64> {
    (1..=last).map(|power| (1 << power) + 1)
}

pub(crate) fn cases(family: Family, device: DeviceSize) -> Result<Vec<Case>> {
    Cases::of(family, device, false)
}

/// Those for an interpreter.
pub(crate) fn few_cases(family: Family) -> Result<Vec<Case>> {
    Cases::of(family, DeviceSize::SmallGpu, true)
}
