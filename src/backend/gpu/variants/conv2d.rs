//! The variants of `conv2d`, most of which are those of `gemm` behind a pass that makes patches.

use super::{NAIVE, Variant, fitted, size, tile};
use crate::backend::cpu::caches_of_best_core;
use crate::backend::gpu::driver::{Capabilities, Class, Dialect};
use crate::device::Unit;
use crate::device::schedule::gpu::serial::{SerialDepthwise, SerialSchedule};
use crate::device::schedule::gpu::{
    ConvSchedule, DepthwiseSchedule, Engine, GemmSchedule, GpuSchedule,
};
use crate::format::Format;

/// `products` are the variants of `gemm` in the same format.
pub(super) fn variants(
    products: Vec<Variant>,
    format: Format,
    device: Capabilities,
) -> Vec<Variant> {
    let implicit = products.first().and_then(|product| implicit(product, format, device));
    let of_patches = |product: Variant| Variant {
        name: format!("patches_{}", product.name),
        unit: product.unit,
        schedule: GpuSchedule::Conv(ConvSchedule {
            product: Box::new(product.schedule),
            implicit: false,
        }),
    };
    let schedule = match device.dialect {
        Dialect::OpenCl(Class::Cpu { .. }) => {
            GpuSchedule::Serial(SerialSchedule::Depthwise(SerialDepthwise {
                run: size(4),
                caches: caches_of_best_core(),
            }))
        }
        _ => GpuSchedule::Depthwise(DepthwiseSchedule {
            machine: device.machine,
            threads: size(128),
            run: size(4),
            min_blocks: size(5),
        }),
    };
    let depthwise = Variant { name: "depthwise".to_owned(), unit: Unit::FmaF32, schedule };
    let tuned = products.into_iter().filter(|product| product.name != NAIVE);
    implicit.into_iter().chain(tuned.map(of_patches)).chain([depthwise]).collect()
}

/// CUDA's GEMM with a gather, in tiles as narrow as the first layers of a network. Integer weights
/// have none, since each of their patches is quantised with a scale of its own.
fn implicit(product: &Variant, format: Format, device: Capabilities) -> Option<Variant> {
    let GpuSchedule::Gemm(gemm) = &product.schedule else { return None };
    let wanted = match (gemm.engine, format) {
        (_, Format::Int8) => return None,
        (Engine::Mma, _) => tile([128, 64], [64, 32], 8, 3, 2),
        (Engine::Wmma, _) => tile([128, 64], [64, 32], 4, 2, 1),
        (Engine::Vector, Format::F32) => tile([64, 64], [32, 32], 4, 3, 2),
        (Engine::Vector, _) => return None,
    };
    let tile = fitted(wanted, format, device)?;
    let gathering = Box::new(GpuSchedule::Gemm(GemmSchedule { tile, ..gemm.clone() }));
    Some(Variant {
        name: format!("implicit_{}x{}", tile.m, tile.n),
        unit: product.unit,
        schedule: GpuSchedule::Conv(ConvSchedule { product: gathering, implicit: true }),
    })
}
