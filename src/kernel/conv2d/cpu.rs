//! `conv2d` on a CPU, as a product of patches with the filters.

use serde::{Deserialize, Serialize};

use crate::backend::cpu::isa::Isa;
use crate::backend::cpu::program::CpuProgram;
use crate::format::Format;
use crate::kernel::cpu::CpuKernel;
use crate::kernel::cpu::costs::{CACHE_LINE_BYTES, element_bytes};
use crate::kernel::matmul;
use crate::kernel::matmul::cpu_costs::{CpuMatmul, MatmulPath};
use crate::model::{Basis, Costs, Term};
use crate::op::{Conv2d, Shape, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CpuConv2d {
    pub product: CpuMatmul,
    /// Tiles read the image in place, through a table of the addresses of its lines.
    #[serde(default)]
    pub indirect: bool,
}

fn shape_of(workload: &Workload) -> Option<Conv2d> {
    match workload.shape() {
        Shape::Conv2d(shape) if !shape.is_depthwise() => Some(shape),
        _ => None,
    }
}

/// Whether a group's channels are cache lines of f32, which a tile can read in place.
fn has_whole_lines(shape: &Conv2d, format: Format) -> bool {
    format == Format::F32 && (4 * shape.c_in / shape.groups).is_multiple_of(CACHE_LINE_BYTES)
}

/// The terms of copying patches, which an indirect convolution is without.
const COPYING_TERMS: [&str; 4] =
    ["packed_past_l1", "packed_past_l2", "reread_past_l2", "gathered_elements"];

impl CpuConv2d {
    /// The gathering of `patches` patches, which the product then packs as any rows.
    fn gathering(shape: &Conv2d, patches: f64, element_bytes: f64) -> [Term; 6] {
        let ([height, width], channels) = (shape.axes, (shape.c_in / shape.groups) as f64);
        let fresh_pixels: f64 =
            shape.axes.iter().map(|axis| axis.stride.min(axis.kernel) as f64).product();
        let fresh_bytes = patches * fresh_pixels * channels * element_bytes;
        // The processor does not foresee the lines after a gap.
        let has_gaps = shape.groups > 1 || width.stride > width.kernel;
        let copied = if shape.is_pointwise() { 0.0 } else { patches };
        let inside = width.inside().end.saturating_sub(width.inside().start);
        let is_dense = shape.groups == 1 && width.dilation == 1;
        let joined = if is_dense { inside as f64 / width.outputs() as f64 } else { 0.0 };
        let runs = height.kernel as f64 * (joined + (1.0 - joined) * width.kernel as f64);
        [
            Term::serial("image_bytes", Basis::L2_BYTE, fresh_bytes),
            Term::serial("bytes_after_gaps", Basis::L3_BYTE, fresh_bytes * f64::from(has_gaps)),
            // Each group writes a part of every pixel, so its outputs share lines with the others'.
            Term::serial("grouped_patches", Basis::LOOP, patches * f64::from(shape.groups > 1)),
            Term::serial("patches", Basis::LOOP, copied),
            Term::serial("gathered_runs", Basis::STEP, copied * runs),
            Term::serial(
                "gathered_elements",
                Basis::ELEMENT,
                copied * shape.taps() as f64 * channels,
            ),
        ]
    }
}

impl Costs for CpuConv2d {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let shape = shape_of(workload)?;
        let suits_indirect = self.product.path == MatmulPath::Blocked
            && has_whole_lines(&shape, workload.format())
            && !shape.is_pointwise();
        match self.indirect {
            _ if self.product.path_for(&shape.as_matmul()) != self.product.path => None,
            true => suits_indirect.then_some(0.0),
            // A profile may have only this one.
            false => Some(f64::from(suits_indirect)),
        }
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        let mut terms = self.product.terms_of(&shape.as_matmul(), workload.family());
        let patches = self.product.busiest_rows(&shape.as_matmul());
        terms.extend(Self::gathering(&shape, patches, element_bytes(workload.act())));
        terms.retain(|term| !(self.indirect && COPYING_TERMS.contains(&term.name)));
        terms
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let product = shape_of(workload).map(|shape| shape.as_matmul());
        product.is_some_and(|product| product.m >= 48 && product.n >= 64 && product.k >= 512)
    }
}

impl CpuKernel for CpuConv2d {
    fn program<I: Isa>(&self, isa: I, workload: &Workload) -> Option<Box<dyn CpuProgram>> {
        let Shape::Conv2d(shape) = workload.shape() else { return None };
        if self.indirect {
            return has_whole_lines(&shape, workload.format())
                .then(|| matmul::cpu::indirect_program(isa, &self.product, shape));
        }
        Some(matmul::cpu::program(
            isa,
            &self.product,
            workload.format(),
            shape.as_matmul(),
            Some(shape),
        ))
    }
}
