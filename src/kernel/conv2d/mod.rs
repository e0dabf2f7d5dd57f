//! `conv2d`. Most of its variants are those of `gemm`, behind a pass that makes patches.

mod cases;
mod cpu;
mod cpu_depthwise;
mod cpu_depthwise_costs;
mod gpu;
mod launch;

pub(super) use cases::cases;
pub(super) use cpu::CpuConv2d;
pub(super) use cpu_depthwise_costs::CpuDepthwise;
pub(super) use gpu::{GpuConv2d, GpuDepthwise};

use super::cpu::{Cores, CpuVariant, nonzero};
use super::gpu::GpuVariant;
use super::matmul::cuda_variants::{shrunk_to_fit, tile};
use super::matmul::gemm::{Engine, GpuGemm};
use super::matmul::opencl_variants::NAIVE;
use super::matmul::{MatmulPath, vector_unit};
use super::{GpuSchedule, matmul};
use crate::backend::cpu::isa::Isa;
use crate::backend::gpu::driver::Capabilities;
use crate::backend::gpu::machine::size;
use crate::format::Format;
use crate::op::{Family, Op};

pub(super) fn cpu_variants<I: Isa>(family: Family, cores: Cores) -> Vec<CpuVariant> {
    let of_product = |name, product, indirect| {
        CpuVariant::new(name, CpuConv2d { product, indirect }).on(vector_unit(family.format))
    };
    let (lanes, tile_pixels) = (nonzero(I::LANES), nonzero(cpu_depthwise::TILE_PIXELS));
    let Cores { threads, caches } = cores;
    let depthwise = [
        ("depthwise", false, false),
        ("depthwise_strided", false, true),
        ("depthwise_wide", true, false),
        ("depthwise_wide_strided", true, true),
    ];
    let of_regime = |(name, is_wide, is_strided)| {
        CpuVariant::new(
            name,
            CpuDepthwise { is_wide, is_strided, threads, lanes, tile_pixels, caches },
        )
    };
    let products = matmul::cpu_products::<I>(family, cores);
    // Other formats are widened or quantised on their way into a patch.
    let indirect = (products.iter())
        .find(|(_, product)| product.path == MatmulPath::Blocked && family.format == Format::F32)
        .map(|(_, product)| of_product("indirect", *product, true));
    let copying = products.into_iter().map(|(name, product)| of_product(name, product, false));
    copying.chain(indirect).chain(depthwise.map(of_regime)).collect()
}

pub(super) fn gpu_variants(family: Family, device: Capabilities) -> Vec<GpuVariant> {
    let products = matmul::gpu_variants(Family { op: Op::Gemm, ..family }, device);
    let implicit = products.first().and_then(|product| implicit(product, family.format, device));
    let of_patches = |product: GpuVariant| {
        let schedule = GpuConv2d { product: Box::new(product.schedule), implicit: false };
        GpuVariant::new(format!("patches_{}", product.name), schedule).on(product.unit)
    };
    let (machine, run) = (device.machine, size(4));
    let depthwise = GpuDepthwise { machine, threads: size(128), run, min_blocks: size(5) };
    let tuned = products.into_iter().filter(|product| product.name != NAIVE);
    implicit
        .into_iter()
        .chain(tuned.map(of_patches))
        .chain([GpuVariant::new("depthwise", depthwise)])
        .collect()
}

/// CUDA's GEMM with a gather, in tiles as narrow as the first layers of a network. Integer weights
/// have none, since each of their patches is quantised with a scale of its own.
fn implicit(product: &GpuVariant, format: Format, device: Capabilities) -> Option<GpuVariant> {
    let GpuSchedule::Gemm(gemm) = &product.schedule else { return None };
    let wanted = match (gemm.engine, format) {
        (_, Format::Int8) => return None,
        (Engine::Mma, _) => tile([128, 64], [64, 32], 8, 3, 2),
        (Engine::Wmma, _) => tile([128, 64], [64, 32], 4, 2, 1),
        (Engine::Vector, Format::F32) => tile([64, 64], [32, 32], 4, 3, 2),
        (Engine::Vector | Engine::Widened, _) => return None,
    };
    let tile = shrunk_to_fit(wanted, format, device)?;
    let gathering = Box::new(GpuSchedule::Gemm(GpuGemm { tile, ..gemm.clone() }));
    let schedule = GpuConv2d { product: gathering, implicit: true };
    Some(GpuVariant::new(format!("implicit_{}x{}", tile.m, tile.n), schedule).on(product.unit))
}
