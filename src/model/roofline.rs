//! A device's roofs, from a datasheet or from probes, and which of them a workload can use.

use std::collections::BTreeMap;

use super::bound::Bound;
use crate::device::{Level, Memory, Unit};
use crate::format::{Codes, Format};
use crate::op::{Op, Workload};
use crate::units::{Bytes, BytesPerSecond, FlopsPerSecond, Seconds};

pub(crate) struct Roofline {
    /// Of main memory.
    pub bandwidth: BytesPerSecond,
    pub memory: Option<Memory>,
    /// The levels on the chip, each with its size if that is known.
    pub levels: Vec<(Level, BytesPerSecond, Option<Bytes>)>,
    pub peaks: BTreeMap<Unit, FlopsPerSecond>,
    pub launch: Option<Seconds>,
}

impl Roofline {
    pub(crate) fn bound_on(&self, unit: Unit, workload: &Workload) -> Option<Bound> {
        let peak = *self.peaks.get(&unit)?;
        Some(Bound { cost: workload.cost(), bandwidth: self.bandwidth, peak })
    }

    /// On the fastest unit that can do the work, so that no kernel can beat it.
    pub(crate) fn best_bound(&self, workload: &Workload) -> Option<(Unit, Bound)> {
        (able_units(workload).into_iter())
            .filter_map(|unit| Some((unit, self.bound_on(unit, workload)?)))
            // Of equally fast units the last wins, and the more specific stand later.
            .max_by(|a, b| a.1.peak.get().total_cmp(&b.1.peak.get()))
    }
}

/// The units that can do a workload's arithmetic without narrowing its floats. With quantised
/// weights a kernel may also quantise the activations, and multiply in the weights' own kind.
fn able_units(workload: &Workload) -> Vec<Unit> {
    let (format, act) = (workload.format(), workload.act());
    let mut units = float_units(act).to_vec();
    if format.default_act() == format {
        units.retain(|unit| float_units(format).contains(unit));
    }
    units.extend(quantised_units(format));
    if [format, act].iter().all(|both| matches!(both, Format::Int4 | Format::Int2)) {
        units.push(Unit::TensorI4);
    }
    if !workload.op().has_weights() && workload.op() != Op::Attention {
        units.retain(|unit| matches!(unit, Unit::FmaF32 | Unit::FmaF16));
    }
    units
}

fn float_units(format: Format) -> &'static [Unit] {
    match format.default_act() {
        Format::F32 => &[Unit::FmaF32],
        Format::Tf32 => &[Unit::FmaF32, Unit::TensorTf32],
        Format::Bf16 => &[Unit::FmaF32, Unit::TensorTf32, Unit::TensorBf16],
        _ => &[Unit::FmaF32, Unit::FmaF16, Unit::TensorTf32, Unit::TensorF16],
    }
}

fn quantised_units(format: Format) -> &'static [Unit] {
    match format.codes() {
        Codes::Integer => &[Unit::DotI8, Unit::TensorI8],
        Codes::Fp8 => &[Unit::TensorFp8],
        Codes::Fp4 => &[Unit::DotI8, Unit::TensorI8, Unit::TensorFp8, Unit::TensorFp4],
        Codes::Native | Codes::Table => &[],
    }
}
