//! One line on what would make a workload faster. Each gain is a ratio of two bounds.

use super::bound::{Bound, Limit};
use super::roofline::Roofline;
use crate::device::Unit;
use crate::format::Format;
use crate::op::{Attention, Matmul, Shape, Softmax, Workload};

/// A smaller gain is not worth a change of format.
const LEAST_GAIN: f64 = 1.2;

pub(super) fn advise(workload: &Workload, bound: Bound, roofs: &Roofline) -> String {
    let adviser = Adviser { workload, bound, roofs };
    let (options, otherwise) = match (bound.limit(roofs.launch), workload.shape()) {
        (Limit::Launch, _) => (vec![], "fuse or batch calls: a launch outlasts this work"),
        (Limit::Memory, Shape::Matmul(shape)) => (
            vec![adviser.narrow("quantise the weights to"), adviser.batch(shape)],
            "fuse it with its neighbours, so that activations stay on the chip",
        ),
        (Limit::Memory, _) => (
            vec![Some(adviser.fuse()), adviser.narrow("store the data in")],
            "fuse it with its neighbours",
        ),
        (Limit::Compute, _) => (
            vec![adviser.faster_unit()],
            "no unit here is much faster, so only fewer FLOPs would help",
        ),
    };
    let options: Vec<String> = options.into_iter().flatten().collect();
    if options.is_empty() { otherwise.to_owned() } else { options.join(", or ") }
}

struct Adviser<'a> {
    workload: &'a Workload,
    bound: Bound,
    roofs: &'a Roofline,
}

impl Adviser<'_> {
    /// The unit that `other` would run on, and its gain if that is worth having.
    fn gain(&self, other: &Workload) -> Option<(Unit, f64)> {
        let (unit, bound) = self.roofs.best_bound(other)?;
        Some((unit, self.bound.time() / bound.time())).filter(|(_, gain)| *gain >= LEAST_GAIN)
    }

    /// The mildest change of format that is worth making.
    fn narrower(&self) -> Option<(Format, Unit, f64)> {
        let formats: &[Format] = match self.workload.op().has_weights() {
            true => &[Format::F16, Format::Int8, Format::Int4],
            false => &[Format::F16],
        };
        // On a long row, so that scales do not count.
        let width = |format: Format| format.row_code_bytes(1 << 20);
        let is_narrower = |format: &&Format| width(**format) < width(self.workload.format());
        formats.iter().filter(is_narrower).find_map(|format| {
            let (unit, gain) = self.gain(&self.workload.with_format(*format).ok()?)?;
            Some((*format, unit, gain))
        })
    }

    fn narrow(&self, action: &str) -> Option<String> {
        let (format, _, gain) = self.narrower()?;
        Some(format!("{action} {format} (up to {gain:.1}x)"))
    }

    fn fuse(&self) -> String {
        let fused = match self.workload.shape() {
            Shape::Attention(shape) => Some(Shape::Attention(Attention { fused: true, ..shape })),
            Shape::Softmax(shape) => Some(Shape::Softmax(Softmax { fused: true, ..shape })),
            _ => None,
        };
        let (format, act) = (self.workload.format(), self.workload.act());
        match fused.and_then(|shape| self.gain(&Workload::new(shape, format, act).ok()?)) {
            Some((_, gain)) => format!("fuse its passes (up to {gain:.1}x)"),
            None => "fuse it into the kernel that makes its input".to_owned(),
        }
    }

    /// The rows at which the arithmetic catches up with the traffic, if it ever does.
    fn batch(&self, shape: Matmul) -> Option<String> {
        let inputs = self.workload.inputs();
        let of_rows = inputs[0].bytes()?.checked_add(self.workload.output().bytes()?)?.get() as f64;
        let cost = self.workload.cost();
        let shared = cost.bytes().get() as f64 - of_rows;
        let hidden = cost.flops().get() as f64 / self.bound.ridge() - of_rows;
        let rows = (shape.m as f64 * shared / hidden).ceil();
        (hidden > 0.0).then(|| format!("batch up to {rows} rows over the same weights"))
    }

    fn faster_unit(&self) -> Option<String> {
        let name = |unit: Unit| match unit {
            Unit::FmaF32 | Unit::FmaF16 | Unit::DotI8 => unit.to_string(),
            _ => format!("the matrix units, {unit}"),
        };
        if let Some((unit, gain)) = self.gain(self.workload) {
            return Some(format!("use {} (up to {gain:.1}x)", name(unit)));
        }
        let (format, unit, gain) = self.narrower()?;
        Some(format!("store it in {format} and use {} (up to {gain:.1}x)", name(unit)))
    }
}
