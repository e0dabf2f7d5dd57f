//! The probes of a CPU's OpenCL: one thread each, for under a millisecond.

use crate::backend::gpu::dispatch::{Content, Dispatch, Parameter};
use crate::backend::gpu::layout::LANES;
use crate::backend::gpu::program::GpuProgram;
use crate::device::{Access, Level, Probe, Target, Unit};
use crate::error::Result;
use crate::format::Format;
use crate::units::{Bytes, Flops};

const VECTOR_BYTES: u64 = 4 * LANES;
const TRAFFIC_BYTES: u64 = 24 << 20;
const TURNS: u64 = 400_000;
/// In place of the level of the cache that a stream is prefetched into.
const NO_PREFETCH: u32 = 0;

pub(super) fn probes(wide: bool, shrink: u64) -> Result<Vec<(Probe, Dispatch)>> {
    // It depends on the processor whether prefetching helps or harms, and into which cache.
    let [first, second] = if wide { [1, 2] } else { [NO_PREFETCH; 2] };
    let streams = [
        (Access::Read, 4, NO_PREFETCH),
        (Access::Read, 4, 1),
        (Access::Read, 4, 2),
        (Access::Read, 8, first),
        (Access::Copy, 1, second),
        (Access::Copy, 2, first),
        (Access::Triad, 1, second),
        (Access::Triad, 2, first),
    ];
    let stream =
        |(access, streams, level)| bandwidth(access, streams, level, TRAFFIC_BYTES / shrink);
    // Twelve registers cover the latency of two units, and fit in the sixteen of AVX2.
    let chains = if wide { 12 } else { 6 };
    streams.map(stream).into_iter().chain([rate(chains, TURNS / shrink)]).collect()
}

fn bandwidth(
    access: Access,
    streams: u64,
    prefetch_level: u32,
    traffic: u64,
) -> Result<(Probe, Dispatch)> {
    let (name, (reads, writes)) = (access.name(), super::arrays(access));
    // An odd run keeps the streams apart in the cache's sets.
    let run = (traffic / (reads + writes) / streams / VECTOR_BYTES) | 0x11;
    let array_bytes = run * streams * VECTOR_BYTES;
    let mut dispatch = Dispatch::default();
    let mut input = || dispatch.region(Content::Codes(Format::F32), array_bytes);
    let inputs = [input(), if reads == 2 { input() } else { Parameter::Null }];
    let output = dispatch.region(Content::Output, (writes * array_bytes).max(VECTOR_BYTES));
    let variant = 4 * streams as u32 + prefetch_level;
    let program = GpuProgram::new(format!("probe_{name}_{variant}"), "probes/serial_bandwidth.cl")
        .define("PREFETCH_LEVEL", prefetch_level)
        .define("STREAMS", streams)
        .define("READS", reads)
        .define("WRITES", writes);
    dispatch.launch(program, [1, 1, 0], &[inputs[0], inputs[1], output], &[run])?;
    let moved = Bytes::new((reads + writes) * array_bytes);
    let target = Target::Bandwidth { level: Level::Dram, access, working_set: moved, moved };
    Ok((Probe { target, variant }, dispatch))
}

fn rate(chains: u64, turns: u64) -> Result<(Probe, Dispatch)> {
    let mut dispatch = Dispatch::default();
    let output = dispatch.region(Content::Scratch, VECTOR_BYTES);
    let program =
        GpuProgram::new("probe_fma_f32", "probes/serial_rate.cl").define("CHAINS", chains);
    dispatch.launch(program, [1, 1, 0], &[output], &[turns])?;
    let flops = Flops::new(2 * LANES * chains * turns);
    Ok((Probe { target: Target::Rate { unit: Unit::FmaF32, flops }, variant: 0 }, dispatch))
}
