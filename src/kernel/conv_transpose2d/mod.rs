//! `conv_transpose2d`: a pointwise convolution multiplies each input pixel with every tap, and col2im
//! then sums the products that fall on each output pixel. It multiplies none of the zeros that a
//! convolution of the upsampled input would.

mod cpu;
mod gpu;

pub(super) use cpu::CpuConvTranspose2d;
pub(super) use gpu::GpuConvTranspose2d;

use super::conformance::cases::Cases;
use super::cpu::{Cores, CpuVariant};
use super::gpu::GpuVariant;
use super::{GpuSchedule, conv2d, matmul};
use crate::backend::cpu::isa::Isa;
use crate::backend::gpu::driver::Capabilities;
use crate::op::{ConvTranspose2d, Family, Shape, Workload};

/// The keys of each workload. The first three are small enough for an interpreter.
const SHAPES: &[&str] = &[
    "batch=2,c_in=3,h=2,w=3,c_out=5,kernel=3,stride=2,pad=1,output_pad=1,bias=1",
    "c_in=4,h=2,w=2,c_out=16,kernel=2x1,stride=3x1,dilation=2,groups=2,bias=1",
    "c_in=1,h=1,w=1,c_out=1,kernel=1",
    "c_in=16,h=2,w=35,c_out=64,kernel=2,stride=2",
    // A CPU writes a pixel of so many filters in parts.
    "c_in=4,h=2,w=2,c_out=262,kernel=2,groups=2,bias=1",
    "c_in=129,h=3,w=5,c_out=9,kernel=4,stride=2,pad=same",
    "c_in=131,h=7,w=6,c_out=3,kernel=3x2,stride=1x3,pad=3x0,pad_end=1x2,dilation=2x3",
    "c_in=6,h=4,w=3,c_out=6,kernel=4,stride=2,pad=1,groups=6,bias=1",
    "c_in=3,h=2,w=2,c_out=3,kernel=1,stride=2,groups=3",
    // So deep that a GPU splits K.
    "c_in=4100,h=1,w=2,c_out=2,kernel=2,bias=1",
];

pub(super) fn cpu_variants<I: Isa>(family: Family, cores: Cores) -> Vec<CpuVariant> {
    let of_product = |(name, product)| CpuVariant::new(name, CpuConvTranspose2d { product });
    matmul::cpu_products::<I>(family, cores).into_iter().map(of_product).collect()
}

pub(super) fn gpu_variants(family: Family, device: Capabilities) -> Vec<GpuVariant> {
    let of_convolution = |variant: GpuVariant| match variant.schedule {
        GpuSchedule::Conv(pointwise) if !pointwise.implicit => {
            let name = variant.name.replacen("patches", "col2im", 1);
            Some(GpuVariant::new(name, GpuConvTranspose2d { pointwise }).on(variant.unit))
        }
        _ => None,
    };
    conv2d::gpu_variants(family, device).into_iter().filter_map(of_convolution).collect()
}

pub(super) fn cases(cases: &mut Cases) {
    let shapes = cases.written(SHAPES);
    cases.interpreted(shapes[..3].iter().copied());
    cases.seeded(shapes);
}

fn shape_of(workload: &Workload) -> Option<ConvTranspose2d> {
    match workload.shape() {
        Shape::ConvTranspose2d(shape) => Some(shape),
        _ => None,
    }
}
