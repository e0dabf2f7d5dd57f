//! `gemv` and `gemm`.

mod cases;
pub(super) mod cpu;
pub(super) mod cpu_costs;
pub(super) mod cuda_variants;
pub(super) mod gemm;
mod gemm_launch;
mod gemv;
pub(super) mod opencl_variants;
mod quantise;
pub(super) mod search;
pub(super) mod tiled;

pub(super) use cases::cases;
pub(super) use cpu_costs::{CpuMatmul, MatmulPath};
pub(super) use gemm::GpuGemm;
pub(super) use gemv::GpuGemv;
pub(super) use tiled::{NaiveGemm, TiledGemm};

use super::cpu::{Cores, CpuVariant, nonzero};
use super::gpu::{GpuVariant, UNKNOWN};
use crate::backend::cpu::isa::Isa;
use crate::backend::gpu::driver::{BlasCall, Capabilities, Dialect};
use crate::backend::gpu::machine::size;
use crate::device::Unit;
use crate::format::Format;
use crate::op::{Family, Matmul, Op, Shape, Workload};

pub(super) fn cpu_variants<I: Isa>(family: Family, cores: Cores) -> Vec<CpuVariant> {
    let variant = |(name, schedule)| CpuVariant::new(name, schedule).on(vector_unit(family.format));
    cpu_products::<I>(family, cores).into_iter().map(variant).collect()
}

/// The schedules of a family's products, by name. A convolution uses those of `gemm`.
pub(super) fn cpu_products<I: Isa>(family: Family, cores: Cores) -> Vec<(&'static str, CpuMatmul)> {
    let paths: &[_] = match family.op {
        Op::Gemv => &[("one_row", MatmulPath::OneRow)],
        _ => &[
            ("few_rows", MatmulPath::FewRows),
            ("skinny", MatmulPath::Skinny),
            ("shallow", MatmulPath::Shallow),
            ("blocked", MatmulPath::Blocked),
        ],
    };
    let schedule = |path| {
        let (tile_rows, tile_vectors) = cpu::tile_size::<I>(path, family.format);
        CpuMatmul {
            path,
            threads: cores.threads,
            lanes: nonzero(I::LANES),
            tile_vectors: nonzero(tile_vectors),
            tile_rows: nonzero(tile_rows),
            block_rows: nonzero(cpu::BLOCK_ROWS),
            caches: cores.caches,
        }
    };
    paths.iter().map(|(name, path)| (*name, schedule(*path))).collect()
}

pub(super) fn gpu_variants(family: Family, device: Capabilities) -> Vec<GpuVariant> {
    let format = family.format;
    match (family.op, device.dialect) {
        (Op::Gemv, Dialect::OpenCl(_)) => vec![teams(format, device)],
        (Op::Gemv, Dialect::Cuda) => vec![teams(format, device).on(vector_unit(format))],
        (_, Dialect::OpenCl(class)) => opencl_variants::gemm_variants(class, device),
        (_, Dialect::Cuda) => cuda_variants::gemm_variants(family, device),
    }
}

fn teams(format: Format, device: Capabilities) -> GpuVariant {
    let [threads, rows, min_blocks] = gemv_block(format);
    let schedule = GpuGemv {
        machine: device.machine,
        threads: size(threads),
        rows: size(rows),
        depth: size(8 / rows),
        steps: size(rows),
        min_blocks: size(min_blocks),
        resident_blocks: UNKNOWN,
    };
    GpuVariant::new("teams", schedule)
}

/// The threads of a GEMV's block, the rows of a team, and the blocks that must fit side by side.
/// Scales and more activations a chunk take registers, and so leave room for fewer threads.
fn gemv_block(format: Format) -> [u32; 3] {
    match format {
        Format::F32 | Format::Tf32 | Format::F16 | Format::Bf16 | Format::Int8 => [256, 4, 4],
        Format::Int4 => [128, 4, 7],
        // Four chunks of x meet one of these, so more rows share them.
        Format::Int2 => [128, 8, 5],
        Format::Nf4 | Format::Mxfp6E3m2 | Format::Mxfp6E2m3 => [128, 8, 4],
        Format::Q2K | Format::Q3K => [128, 8, 4],
        _ if format.quant().is_some() => [128, 4, 4],
        _ => [128, 4, 5],
    }
}

/// The unit of a product that uses no tensor cores.
pub(super) fn vector_unit(format: Format) -> Unit {
    if format.has_integer_codes() { Unit::DotI8 } else { Unit::FmaF32 }
}

/// On a GPU, products in int8 and int4 quantise f32 and bf16 activations as well as f16 ones.
pub(super) fn has_other_activations(Family { op, format, act }: Family) -> bool {
    matches!(op, Op::Gemv | Op::Gemm)
        && matches!(format, Format::Int8 | Format::Int4)
        && matches!(act, Format::F32 | Format::Bf16)
}

/// A plain product in one format, with no batch and no bias.
pub(super) fn blas_call(workload: &Workload) -> Option<BlasCall> {
    let Shape::Matmul(Matmul { m, n, k, vector, batch: 1, bias: false }) = workload.shape() else {
        return None;
    };
    let format = workload.format();
    (format == workload.act()).then_some(BlasCall { m, n, k, vector, format })
}
