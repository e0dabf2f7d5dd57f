//! The memory that timed calls use: rotating pools, so that no call finds its operands in a cache.

use half::f16;

use super::buffer::Buffer;
use super::isa::LINE_BYTES;
use super::program::{Needs, Operands};
use crate::error::Result;

/// Follows each operand, so that prefetching past its end does not warm the next.
const GAP_BYTES: usize = 256 * LINE_BYTES;
/// A page of that gap is split at random between before and after. How operands lie to each other
/// changes a kernel's speed, and would otherwise be fixed by their sizes.
const JITTER_LINES: usize = 64;
/// Scratch starts at any of so many lines. In one place, it could be slow for a whole run, by the
/// luck of how it lies to a thread's stack.
const SCRATCH_JITTER_LINES: usize = 512;
/// The input pool repeats a seeded piece of this size.
const PIECE_BYTES: usize = 1 << 16;

/// Operands come from each pool in turn, whichever job asks, so a byte is used again only after
/// `cold_bytes` of others.
pub(crate) struct Pools {
    cold_bytes: usize,
    threads: usize,
    inputs: Pool,
    outputs: Pool,
    scratch: Pool,
    scratch_start: usize,
    random: fastrand::Rng,
}

#[derive(Default)]
struct Pool {
    buffer: Option<Buffer>,
    next: usize,
}

impl Pools {
    pub fn new(cold_bytes: usize, threads: usize) -> Self {
        let [inputs, outputs, scratch] = Default::default();
        let random = fastrand::Rng::with_seed(0);
        Self { cold_bytes, threads, inputs, outputs, scratch, scratch_start: 0, random }
    }

    pub fn held(&self) -> u128 {
        (self.inputs.len() + self.outputs.len() + self.scratch.len()) as u128
    }

    /// How much more memory the pools must take to serve these calls.
    pub fn growth_for(&self, needs: &[Needs]) -> u128 {
        let pools = [&self.inputs, &self.outputs, &self.scratch];
        let sizes = self.sizes_for(needs).into_iter().zip(pools);
        sizes.map(|(size, pool)| size.saturating_sub(pool.len()) as u128).sum()
    }

    /// Pools never shrink, since faulting their pages in takes longer than timing a family.
    pub fn grow_for(&mut self, needs: &[Needs]) -> Result<()> {
        let [inputs, outputs, scratch] = self.sizes_for(needs);
        if let Some(fresh) = self.inputs.grow(inputs)? {
            fill_with_values(fresh);
        }
        self.outputs.grow(outputs)?;
        self.scratch.grow(scratch)?;
        Ok(())
    }

    /// For between samples: within one, scratch stays put as it would in an application.
    pub fn move_scratch(&mut self) {
        self.scratch_start = self.random.usize(..SCRATCH_JITTER_LINES) * LINE_BYTES;
    }

    /// The operands of the next call. The pools have been grown for `needs`. They hold no indices.
    pub fn take(&mut self, needs: &Needs) -> Operands {
        let mut take = |pool: &mut Pool, bytes| {
            pool.take(bytes).wrapping_add(self.random.usize(..JITTER_LINES) * LINE_BYTES)
        };
        let inputs = needs.input_bytes.map(|bytes| take(&mut self.inputs, bytes).cast_const());
        let output = take(&mut self.outputs, needs.output_bytes);
        self.scratch.next = self.scratch_start;
        let scratch_stride = padded(needs.scratch_bytes);
        let scratch = self.scratch.take(scratch_stride * self.threads);
        let shared = self.scratch.take(needs.shared_bytes);
        Operands { inputs, indices: std::ptr::null(), output, scratch, scratch_stride, shared }
    }

    fn sizes_for(&self, needs: &[Needs]) -> [usize; 3] {
        let most = |bytes: &dyn Fn(&Needs) -> usize| needs.iter().map(bytes).max().unwrap_or(0);
        let sum = |parts: &[usize]| parts.iter().fold(0, |sum, b| padded(*b).saturating_add(sum));
        // In coarse steps, so that most families find the pools large enough.
        let rotating = |call: usize| {
            let stepped = call.checked_next_multiple_of(self.cold_bytes / 2);
            stepped.unwrap_or(call).saturating_add(self.cold_bytes)
        };
        let scratch = |needs: &Needs| padded(needs.scratch_bytes).saturating_mul(self.threads);
        [
            rotating(most(&|needs| sum(&needs.input_bytes))),
            rotating(most(&|needs| padded(needs.output_bytes))),
            most(&|needs| {
                sum(&[scratch(needs), needs.shared_bytes, SCRATCH_JITTER_LINES * LINE_BYTES])
            }),
        ]
    }
}

impl Pool {
    fn len(&self) -> usize {
        self.buffer.as_ref().map_or(0, Buffer::len)
    }

    /// Returns the new memory, if it had to grow.
    fn grow(&mut self, bytes: usize) -> Result<Option<&mut [u8]>> {
        if bytes <= self.len() {
            return Ok(None);
        }
        // Freed first, so that both are never held. Not zeros, which a host may deduplicate.
        *self = Self::default();
        Ok(Some(self.buffer.insert(Buffer::filled(bytes, 1)?).bytes()))
    }

    fn take(&mut self, bytes: usize) -> *mut u8 {
        let bytes = padded(bytes);
        assert!(bytes <= self.len(), "the pool was not grown for this call");
        let start = if self.next + bytes <= self.len() { self.next } else { 0 };
        self.next = start + bytes;
        self.buffer.as_ref().map_or(std::ptr::null_mut(), Buffer::start).wrapping_add(start)
    }
}

fn padded(bytes: usize) -> usize {
    match bytes {
        0 => 0,
        _ => bytes.saturating_add(GAP_BYTES + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES,
    }
}

/// f16 values of either sign and magnitudes from 0.5 to 2. The same bytes are ordinary numbers in
/// bf16 and f32, and codes in the integer formats. Only subnormals would change a kernel's speed,
/// so one filling serves every format and layout.
fn fill_with_values(pool: &mut [u8]) {
    let mut random = fastrand::Rng::with_seed(0);
    let value = |_| {
        let sign = if random.bool() { 1.0 } else { -1.0 };
        f16::from_f32(sign * (0.5 + 1.499 * random.f32())).to_le_bytes()
    };
    let piece: Vec<u8> = (0..PIECE_BYTES / 2).flat_map(value).collect();
    pool.chunks_mut(PIECE_BYTES).for_each(|part| part.copy_from_slice(&piece[..part.len()]));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Codec;

    #[test]
    fn no_operand_comes_back_before_the_cold_size_has_gone_by() {
        const COLD_BYTES: usize = 1 << 20;
        let needs = [5_000, 300_000, 2_000_000]
            .map(|bytes| Needs { input_bytes: [bytes, 64, 0, 0], ..Needs::default() });
        let mut pools = Pools::new(COLD_BYTES, 1);
        pools.grow_for(&needs).unwrap();
        assert_eq!(pools.growth_for(&needs), 0);
        let mut random = fastrand::Rng::with_seed(1);
        let mut last_taken = std::collections::HashMap::new();
        let mut taken_bytes = 0;
        for _ in 0..100 {
            let needs = &needs[random.usize(..3)];
            for (start, bytes) in pools.take(needs).inputs.into_iter().zip(needs.input_bytes) {
                taken_bytes += if bytes > 0 { GAP_BYTES } else { 0 };
                for line in (start.addr()..start.addr() + bytes).step_by(LINE_BYTES) {
                    taken_bytes += LINE_BYTES;
                    let before = last_taken.insert(line, taken_bytes);
                    assert!(before.is_none_or(|before| taken_bytes - before >= COLD_BYTES));
                }
            }
        }
        assert!(taken_bytes > 10 * last_taken.len() * LINE_BYTES, "the pool did rotate");
    }

    #[test]
    fn scratch_moves_only_when_asked_and_never_wraps_onto_itself() {
        let needs = Needs { scratch_bytes: 100_000, shared_bytes: 64, ..Needs::default() };
        let mut pools = Pools::new(1 << 20, 2);
        pools.grow_for(std::slice::from_ref(&needs)).unwrap();
        let mut starts = std::collections::BTreeSet::new();
        for _ in 0..30 {
            pools.move_scratch();
            let [first, second] = [(); 2].map(|()| pools.take(&needs));
            assert_eq!(first.scratch, second.scratch);
            assert!(first.shared >= first.scratch.wrapping_add(2 * first.scratch_stride));
            starts.insert(first.scratch);
        }
        assert!(starts.len() > 20);
    }

    #[test]
    fn the_filling_is_ordinary_numbers_in_every_float_format() {
        let mut pool = vec![0; PIECE_BYTES + 64];
        fill_with_values(&mut pool);
        for codec in [Codec::F32, Codec::F16, Codec::Bf16] {
            let mut values = (0..pool.len() * 8 / codec.bits()).map(|i| codec.decode(&pool, i));
            assert!(values.all(|value| (1e-5..=2.0).contains(&value.abs())), "{codec:?}");
        }
    }
}
