//! Which kernel variants each class of OpenCL device gets, in place of CUDA's.

use std::num::NonZeroU16;

use super::{UNKNOWN, Variant, size};
use crate::backend::cpu::caches_of_best_core;
use crate::backend::gpu::driver::{Capabilities, Class};
use crate::device::Unit;
use crate::device::schedule::cpu::SpmmSchedule;
use crate::device::schedule::gpu::serial::{
    SerialElementwise, SerialGemm, SerialGemv, SerialRows, SerialSchedule, SerialSpmm,
};
use crate::device::schedule::gpu::{GpuSchedule, LocalTile, NaiveSchedule, Span, TiledSchedule};
use crate::op::{Family, Op};

pub(in crate::backend::gpu) const NAIVE: &str = "naive";

const fn tile(block: [u32; 2], thread: [u32; 2], slab: u32) -> LocalTile {
    let ([m, n], [thread_m, thread_n]) = (block, thread);
    LocalTile {
        m: size(m),
        n: size(n),
        thread_m: size(thread_m),
        thread_n: size(thread_n),
        slab: size(slab),
    }
}

/// For few rows, on any GPU.
const SKINNY_TILE: LocalTile = tile([16, 64], [4, 4], 32);
/// The first has 64 sums a thread, which leaves registers for two wavefronts on each SIMD. The
/// second is for products that have too few of those tiles to fill the device.
const GCN_TILES: &[LocalTile] = &[tile([128, 128], [8, 8], 16), tile([64, 64], [4, 4], 32)];
/// What the search tries on any other GPU.
const CANDIDATE_TILES: &[LocalTile] = &[
    tile([128, 128], [8, 8], 16),
    tile([128, 64], [8, 4], 16),
    tile([64, 128], [8, 8], 16),
    tile([64, 64], [4, 4], 32),
    tile([32, 64], [4, 8], 16),
];

fn fits(tile: &LocalTile, device: Capabilities) -> bool {
    tile.local_bytes() <= device.shared_bytes_per_block
        && tile.threads() <= device.machine.largest_block()
}

pub(in crate::backend::gpu) fn candidate_tiles(device: Capabilities) -> Vec<LocalTile> {
    CANDIDATE_TILES.iter().copied().filter(|tile| fits(tile, device)).collect()
}

/// OpenCL 1.2 has no dot product of bytes, so integers too take one lane for each product.
fn variant(name: impl Into<String>, schedule: GpuSchedule) -> Variant {
    Variant { name: name.into(), unit: Unit::FmaF32, schedule }
}

pub(in crate::backend::gpu) fn tiled(tile: LocalTile, device: Capabilities) -> Variant {
    let schedule = TiledSchedule { machine: device.machine, tile, resident_blocks: UNKNOWN };
    variant(format!("tiled_{}x{}", tile.m, tile.n), GpuSchedule::Tiled(schedule))
}

/// `shared` are the variants that CUDA has for the family.
pub(super) fn variants(
    shared: Vec<Variant>,
    family: Family,
    class: Class,
    device: Capabilities,
) -> Vec<Variant> {
    let naive = variant(NAIVE, GpuSchedule::Naive(NaiveSchedule { machine: device.machine }));
    let tiles = match class {
        _ if shared.is_empty() => return shared,
        Class::Cpu { wide } => match serial(family, wide) {
            // Its quantiser would be a GPU's, and so no fair part of a yardstick.
            Some(own) if family.op == Op::Gemm && !family.format.has_row_scale() => {
                return own.into_iter().chain([naive]).collect();
            }
            Some(own) => return own,
            None => Vec::new(),
        },
        Class::Gcn => GCN_TILES.to_vec(),
        Class::OtherGpu { tile: Some(tile) } => vec![tile],
        Class::OtherGpu { tile: None } => candidate_tiles(device),
    };
    if family.op == Op::Gemm {
        let fitting = tiles.into_iter().chain([SKINNY_TILE]).filter(|tile| fits(tile, device));
        return fitting.map(|tile| tiled(tile, device)).chain([naive]).collect();
    }
    let is_too_wide = |one: &Variant| matches!(&one.schedule, GpuSchedule::Rows(rows) if rows.span == Span::WideBlock);
    let fitting = shared.into_iter().filter(|one| !is_too_wide(one));
    fitting.map(|one| variant(one.name, one.schedule)).collect()
}

/// `None` for a family that only has the kernels of a GPU, which a CPU runs too, slowly.
fn serial(family: Family, wide: bool) -> Option<Vec<Variant>> {
    let one = |name, schedule| variant(name, GpuSchedule::Serial(schedule));
    let caches = caches_of_best_core();
    let rows = |name, fused| one(name, SerialSchedule::Rows(SerialRows { fused, caches }));
    Some(match family.op {
        Op::Gemv => {
            let schedule = SerialGemv { streams: size(4), rows: size(16) };
            vec![one("streams", SerialSchedule::Gemv(schedule))]
        }
        Op::Gemm => {
            // The sums take 24 of 32 registers of 512 bits, or 12 of 16 of half that.
            let (tile_rows, tile_vectors) = if wide { (12, 2) } else { (6, 1) };
            let schedule = SerialGemm {
                tile_rows: size(tile_rows),
                tile_vectors: size(tile_vectors),
                block_rows: size(264),
                block_vectors: size(4),
                slab: size(16),
                caches,
            };
            vec![one("panels", SerialSchedule::Gemm(schedule))]
        }
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
            vec![one(
                "stream",
                SerialSchedule::Elementwise(SerialElementwise { piece: size(1024) }),
            )]
        }
        Op::Softmax => vec![rows("rows", true), rows("unfused", false)],
        Op::Layernorm | Op::Rmsnorm => vec![rows("rows", true)],
        Op::Attention | Op::Conv2d => return None,
        Op::Spmm => {
            let [threads, tile_cols, block_depth, pass_rows] =
                [1, 64, 96, 1024].map(|count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN));
            let tiles = SpmmSchedule { threads, tile_cols, block_depth, pass_rows, caches };
            // Either way the sums take eight registers.
            let schedule = SerialSpmm { tiles, sets: if wide { 2 } else { 1 } };
            vec![one("runs", SerialSchedule::Spmm(schedule))]
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::backend::gpu::driver::Dialect;
    use crate::device::schedule::gpu::{Machine, WAVEFRONT};
    use crate::format::Format;
    use crate::units::Bytes;
    use rstest::rstest;

    fn rx_580(local_kib: u64) -> Capabilities {
        let machine = Machine::new(size(36), Bytes::new(2 << 20));
        Capabilities {
            machine: Machine { largest_block: size(256), ..machine },
            dialect: Dialect::OpenCl(Class::Gcn),
            level: 0,
            shared_bytes_per_block: local_kib << 10,
            integrated: false,
        }
    }

    fn names(device: Capabilities) -> Vec<String> {
        let all = super::super::variants(Family::new(Op::Gemm, Format::F32), device);
        all.into_iter().map(|variant| variant.name).collect()
    }

    #[test]
    fn a_device_gets_only_the_tiles_that_fit_what_it_reports() {
        assert_eq!(names(rx_580(32)), ["tiled_128x128", "tiled_64x64", "tiled_16x64", "naive"]);
        assert_eq!(names(rx_580(16)), ["tiled_16x64", "naive"]);
        let too_large = tile([64, 64], [4, 4], 256);
        assert!(too_large.local_bytes() >= 128 << 10 && !fits(&too_large, rx_580(64)));
    }

    #[test]
    fn every_tile_is_whole_wavefronts_of_whole_fours_and_has_a_name_of_its_own() {
        for tile in GCN_TILES.iter().chain(CANDIDATE_TILES).chain([&SKINNY_TILE]) {
            assert_eq!(tile.threads() % WAVEFRONT, 0, "{tile:?}");
            assert_eq!((tile.thread_m.get() | tile.thread_n.get()) % 4, 0, "{tile:?}");
            assert!([16, 32].contains(&tile.slab.get()), "{tile:?}");
        }
        let unsearched = Dialect::OpenCl(Class::OtherGpu { tile: None });
        let all = names(Capabilities { dialect: unsearched, ..rx_580(64) });
        assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), CANDIDATE_TILES.len() + 2);
    }

    #[rstest]
    #[case("gemm:m=4096,n=4096,k=4096", "tiled_128x128")]
    #[case("gemm:m=384,n=384,k=1024", "tiled_64x64")]
    #[case("gemm:m=16,n=4096,k=4096,format=f16", "tiled_16x64")]
    #[case::an_int32_sum_would_overflow("gemm:m=64,n=64,k=131200,format=int8", "naive")]
    fn a_shape_gets_the_tile_that_suits_it(#[case] text: &str, #[case] right: &str) {
        let workload: crate::Workload = text.parse().unwrap();
        let all = super::super::variants(workload.family(), rx_580(32));
        let kernels: Vec<_> =
            all.into_iter().map(|one| one.into_kernel(workload.family())).collect();
        assert_eq!(crate::device::Kernel::select(&kernels, &workload).unwrap().variant, right);
    }
}
