//! Which arithmetic units a device has, and which could serve a family.

use crate::device::{Probe, Target, Unit};
use crate::format::Format;
use crate::op::{Family, Op};

pub(super) fn has_unit(probes: &[Probe], unit: Unit) -> bool {
    probes.iter().any(|probe| matches!(probe.target, Target::Rate { unit: own, .. } if own == unit))
}

/// The units that could do a family's products in its own precision, fastest first, down to the
/// last that is faster than f32 arithmetic.
pub(super) fn units_by_speed(family: Family) -> &'static [Unit] {
    match family.format {
        _ if !(family.op.has_weights() || family.op == Op::Attention) => &[],
        Format::Tf32 => &[Unit::TensorTf32],
        Format::F16 => &[Unit::TensorF16, Unit::FmaF16],
        Format::Bf16 => &[Unit::TensorBf16],
        format if format.has_integer_codes() => &[Unit::TensorI8, Unit::DotI8],
        _ => &[],
    }
}
