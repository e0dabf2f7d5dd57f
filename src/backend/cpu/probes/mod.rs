//! Probes of the roofs: bandwidth at each memory level, the rate of each unit, the cost of a call.
//!
//! They share no code with the kernels, so that a fault in a kernel cannot lower its own roof.

mod arithmetic;
mod bandwidth;

use super::isa::{InstructionSet, LINE_BYTES};
use super::program::{CpuProgram, Needs, Operands};
use crate::device::{Access, Level, Probe, Target, Unit};
use crate::error::{Error, Result};
use crate::units::{Bytes, Flops};
use arithmetic::Arithmetic;
use bandwidth::{BLOCK_BYTES, Loop};

/// What a thread moves in one call: about 0.7 ms of DRAM or of a cache.
const DRAM_CALL_BYTES: usize = 12 << 20;
const CACHE_CALL_BYTES: usize = 48 << 20;

pub(crate) struct Probes {
    set: InstructionSet,
    threads: usize,
    cache_bytes: Vec<usize>,
    cold_bytes: usize,
}

impl Probes {
    pub fn new(set: InstructionSet, threads: usize, caches: Vec<usize>, cold: usize) -> Self {
        Self { set, threads, cache_bytes: caches, cold_bytes: cold }
    }

    pub fn list(&self) -> Vec<Probe> {
        self.all().into_iter().map(|(probe, _)| probe).collect()
    }

    pub fn program(&self, probe: &Probe) -> Result<Box<dyn CpuProgram>> {
        let found = self.all().into_iter().find(|(own, _)| own == probe);
        let missing = || Error::device(format!("the CPU has no probe {probe:?}"));
        found.map(|(_, program)| program).ok_or_else(missing)
    }

    fn all(&self) -> Vec<(Probe, Box<dyn CpuProgram>)> {
        let mut all: Vec<(Probe, Box<dyn CpuProgram>)> = Vec::new();
        for (level, thread_bytes) in self.levels() {
            for access in [Access::Read, Access::Copy, Access::Triad] {
                let loops = bandwidth::loops(self.set, access, level == Level::Dram);
                for (variant, body) in (0..).zip(loops) {
                    let stream = self.stream(level, access, thread_bytes, body);
                    all.push((Probe { target: self.target(&stream), variant }, Box::new(stream)));
                }
            }
        }
        for unit in [Unit::FmaF32, Unit::DotI8] {
            let arithmetic = Arithmetic::new(self.set, unit);
            let flops = Flops::new(arithmetic.flops() * self.threads as u64);
            let probe = Probe { target: Target::Rate { unit, flops }, variant: 0 };
            all.push((probe, Box::new(arithmetic)));
        }
        all.push((Probe { target: Target::Launch, variant: 0 }, Box::new(Empty)));
        all
    }

    /// Each level, and a thread's working set there: half of the cache, or less of an L3, which other
    /// cores fill too. A cache is left out where that is not clear of the one before it.
    fn levels(&self) -> Vec<(Level, usize)> {
        let nearer = [0].into_iter().chain(self.cache_bytes.iter().copied());
        let caches = [Level::L1, Level::L2, Level::L3].into_iter().zip(&self.cache_bytes);
        let distinct = caches.zip(nearer).filter_map(|((level, bytes), nearer)| {
            let working_set = (bytes / 2).min(self.cold_bytes / 4);
            let working_set =
                if level == Level::L3 { working_set.min(4 * nearer) } else { working_set };
            (working_set > nearer).then_some((level, working_set / self.threads))
        });
        let dram = (Level::Dram, DRAM_CALL_BYTES.min(self.cold_bytes / 2 / self.threads));
        distinct.chain([dram]).collect()
    }

    fn stream(&self, level: Level, access: Access, thread_bytes: usize, body: Loop) -> Stream {
        let arrays = arrays(access);
        // An odd number of blocks keeps the arrays apart in the cache's sets.
        let array_bytes =
            ((thread_bytes / arrays / BLOCK_BYTES).saturating_sub(1) | 1) * BLOCK_BYTES;
        let passes = match level {
            Level::Dram => 1,
            _ => CACHE_CALL_BYTES.div_ceil(arrays * array_bytes),
        };
        Stream { level, access, array_bytes, passes, threads: self.threads, body }
    }

    fn target(&self, stream: &Stream) -> Target {
        let Stream { level, access, .. } = *stream;
        let pass = arrays(access) * stream.array_bytes * self.threads;
        let working_set = if level == Level::Dram { self.cold_bytes } else { pass };
        let [working_set, moved] =
            [working_set, pass * stream.passes].map(|b| Bytes::new(b as u64));
        Target::Bandwidth { level, access, working_set, moved }
    }
}

/// Reads the whole blocks of `data`, which starts on a cache line, as a probe of main memory does.
pub(crate) fn read_once(set: InstructionSet, data: &mut [u8]) {
    assert!(data.as_ptr().addr().is_multiple_of(LINE_BYTES));
    let (start, bytes) = (data.as_mut_ptr(), data.len() / BLOCK_BYTES * BLOCK_BYTES);
    // SAFETY: a read uses only its first array, and the processor has this set.
    unsafe { bandwidth::loops(set, Access::Read, true)[0](start, start, start, bytes, 1) }
}

fn arrays(access: Access) -> usize {
    match access {
        Access::Read => 1,
        Access::Copy => 2,
        Access::Triad => 3,
    }
}

/// Each thread passes over arrays of its own: in its scratch for a cache, in the pools for DRAM.
struct Stream {
    level: Level,
    access: Access,
    array_bytes: usize,
    passes: usize,
    threads: usize,
    body: Loop,
}

impl CpuProgram for Stream {
    fn needs(&self) -> Needs {
        let arrays = arrays(self.access);
        if self.level != Level::Dram {
            return Needs { scratch_bytes: arrays * self.array_bytes, ..Needs::default() };
        }
        let from = |least| if arrays >= least { self.array_bytes * self.threads } else { 0 };
        Needs { input_bytes: [from(1), from(3), 0, 0], output_bytes: from(2), ..Needs::default() }
    }

    fn is_timed_warm(&self) -> bool {
        self.level != Level::Dram
    }

    unsafe fn run(&self, operands: &Operands, thread: usize, _: usize) {
        let bytes = self.array_bytes;
        let [a, out, b] = match self.level {
            Level::Dram => [operands.inputs[0], operands.output.cast_const(), operands.inputs[1]]
                .map(|array| array.cast_mut().wrapping_add(thread * bytes)),
            _ => [0, 1, 2].map(|array| operands.scratch_of(thread).wrapping_add(array * bytes)),
        };
        // SAFETY: `needs` covers the arrays that this access uses, and the loop is of a set that
        // the processor has.
        unsafe { (self.body)(a, b, out, bytes, self.passes) }
    }
}

struct Empty;

impl CpuProgram for Empty {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    unsafe fn run(&self, _: &Operands, _: usize, _: usize) {}
}

#[cfg(test)]
mod tests {
    use super::super::{guarded::call_once, workers::Workers};
    use super::*;
    use crate::format::{Format, Tensor};

    fn probes(set: InstructionSet, caches: &[usize]) -> Probes {
        Probes::new(set, 2, caches.to_vec(), 1 << 20)
    }

    #[test]
    fn a_cache_no_larger_than_the_one_before_it_has_no_probe() {
        let levels = probes(InstructionSet::Portable, &[64 << 10, 512 << 10, 512 << 10]).levels();
        assert_eq!(
            levels,
            [(Level::L1, 16 << 10), (Level::L2, 128 << 10), (Level::Dram, 256 << 10)]
        );
    }

    #[test]
    fn dram_probes_move_every_byte_that_they_count() {
        let mut workers = Workers::new(&[0, 1]).unwrap();
        let all = InstructionSet::available().into_iter().flat_map(|set| probes(set, &[]).all());
        for (probe, program) in all {
            let Target::Bandwidth { access, moved, .. } = probe.target else { continue };
            let bytes = moved.get() as usize / arrays(access);
            let array =
                |byte| Tensor::from_codes(Format::Int8, 1, bytes, vec![byte; bytes]).unwrap();
            let output = call_once(&*program, &[array(3), array(4)], &mut workers).unwrap();
            match access {
                Access::Read => assert_eq!(program.needs().input_bytes, [bytes, 0, 0, 0]),
                Access::Copy => assert!(output == vec![3; bytes]),
                Access::Triad => assert!(output == vec![7; bytes]),
            }
        }
    }
}
