//! The variants of `attention`.

use super::{UNKNOWN, Variant, size};
use crate::backend::gpu::driver::{Capabilities, Class, Dialect};
use crate::device::Unit;
use crate::device::schedule::gpu::serial::{SerialAttention, SerialSchedule};
use crate::device::schedule::gpu::{AttentionSchedule, GpuSchedule, Method};
use crate::format::Format;

pub(super) fn variants(format: Format, device: Capabilities) -> Vec<Variant> {
    if let Dialect::OpenCl(Class::Cpu { wide }) = device.dialect {
        return serial(wide);
    }
    let variant = |name: &str, unit, method, sizes: [u32; 4]| {
        let [rows, keys, v_cols, min_blocks] = sizes.map(size);
        let (machine, resident_blocks) = (device.machine, UNKNOWN);
        let schedule =
            AttentionSchedule { machine, method, rows, keys, v_cols, min_blocks, resident_blocks };
        Variant { name: name.to_owned(), unit, schedule: GpuSchedule::Attention(schedule) }
    };
    // With registers for three blocks, f32 would spill, and so would bf16 on Hopper.
    let streaming_blocks = if matches!(format, Format::F32 | Format::Bf16) { 2 } else { 3 };
    let mut all = vec![
        variant("streams", Unit::FmaF32, Method::Streams, [8, 4, 256, streaming_blocks]),
        variant("tiles", Unit::FmaF32, Method::Tiles, [64, 64, 128, 2]),
        variant("unfused", Unit::FmaF32, Method::Unfused, [64, 64, 128, 3]),
    ];
    let unit = match (format, device.level) {
        (Format::F16, 80..) => Unit::TensorF16,
        (Format::Bf16, 80..) => Unit::TensorBf16,
        _ => return all,
    };
    // Either way a lane's scores and sums leave it room for its operands.
    all.push(variant("mma_64", unit, Method::Mma, [128, 64, 64, 2]));
    all.push(variant("mma_128", unit, Method::Mma, [128, 32, 128, 2]));
    all
}

fn serial(wide: bool) -> Vec<Variant> {
    let variant = |name: &str, method, sizes: [u32; 3]| {
        let [rows, keys, register_tile] = sizes.map(size);
        let schedule =
            SerialAttention { method, rows, keys, register_tile, longest_head: size(512) };
        let schedule = GpuSchedule::Serial(SerialSchedule::Attention(schedule));
        Variant { name: name.to_owned(), unit: Unit::FmaF32, schedule }
    };
    // The sums take half of the registers. With 64 keys, a row's vectors would share a set of the cache.
    let tiles = if wide { [32, 48, 8] } else { [16, 48, 4] };
    vec![
        variant("streams", Method::Streams, [16, 16, 16]),
        variant("tiles", Method::Tiles, tiles),
        variant("unfused", Method::Unfused, tiles),
    ]
}
