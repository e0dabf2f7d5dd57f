//! Holds each primitive of kernels/cuda/prelude.h to the PTX manual, on the device itself.
//!
//! The tests' stand-in driver never runs PTX, so only this shows that the instructions do what
//! the kernels assume. It names the primitive, where a wrong kernel would not.

use half::{bf16, f16};

use crate::backend::gpu::driver::{Argument, Driver, Geometry};
use crate::backend::gpu::program::GpuProgram;
use crate::error::{Error, Result};
use crate::format::Codec;

const LANES: usize = 32;
const TABLE_BYTES: usize = LANES * 16;
/// The number of results that each lane of kernels/cuda/self_test.cu has room for.
const RESULTS: usize = 55;

// The tables of the kernel's input.
const BITS: usize = 0;
const FLOATS: usize = 1;
const F16S: usize = 2;
const BF16S: usize = 3;
const I8S: usize = 4;
const TF32S: usize = 5;

pub(crate) fn program() -> GpuProgram {
    GpuProgram::new("self_test", "cuda/self_test.cu")
}

struct Tables([[u8; TABLE_BYTES]; 6]);

impl Tables {
    fn seeded() -> Self {
        let mut random = fastrand::Rng::with_seed(87);
        let mut tables = [[0; TABLE_BYTES]; 6];
        random.fill(&mut tables[BITS]);
        random.fill(&mut tables[I8S]);
        for lane in 0..LANES {
            // Among the first are ties of f16 and of bf16; the third are ties of whole numbers.
            let tie = 1.0 + (2 * lane + 1) as f32 / if lane % 2 == 0 { 2048.0 } else { 256.0 };
            let floats =
                [tie, random.f32() * 200.0 - 100.0, lane as f32 - 15.5, random.f32() * -20.0];
            for (word, value) in floats.into_iter().enumerate() {
                Codec::F32.encode(value, &mut tables[FLOATS], 4 * lane + word);
            }
        }
        for (table, codec) in [(F16S, Codec::F16), (BF16S, Codec::Bf16), (TF32S, Codec::F32)] {
            for index in 0..TABLE_BYTES * 8 / codec.bits() {
                codec.encode(f32::from(random.i8(-9..=9)), &mut tables[table], index);
            }
        }
        Self(tables)
    }

    fn word(&self, table: usize, chunk: usize, word: usize) -> u32 {
        u32::from_le_bytes(self.0[table].as_chunks().0[4 * chunk + word])
    }

    fn float(&self, lane: usize, word: usize) -> f32 {
        f32::from_bits(self.word(FLOATS, lane, word))
    }

    /// The dot product of `bytes` bytes at two places, each a table and an offset.
    fn dot(&self, codec: Codec, a: (usize, usize), b: (usize, usize), bytes: usize) -> i32 {
        let (a, b) = (&self.0[a.0][a.1..], &self.0[b.0][b.1..]);
        (0..bytes * 8 / codec.bits()).map(|k| codec.decode(a, k) * codec.decode(b, k)).sum::<f32>()
            as i32
    }
}

/// A primitive, the least level that has it, its results, and the right value of each by its
/// place among them and its lane.
type Check<'a> = (&'static str, u32, std::ops::Range<usize>, Box<dyn Fn(usize, usize) -> u32 + 'a>);

fn checks(t: &Tables) -> Vec<Check<'_>> {
    let pair = |narrow: fn(f32) -> u16| {
        Box::new(move |_, lane| {
            u32::from(narrow(t.float(lane, 0))) | u32::from(narrow(t.float(lane, 1))) << 16
        })
    };
    let mma = |codec, table| {
        Box::new(move |i: usize, lane: usize| {
            let (row, col) = (lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2);
            (1 + t.dot(codec, (table, 32 * row), (table, 32 * (8 + col)), 32)) as u32
        })
    };
    let wmma = |codec: Codec, a: (usize, usize), b: (usize, usize)| {
        Box::new(move |i: usize, lane: usize| {
            let (row, col, bytes) = ((i * LANES + lane) / 16, lane % 16, 2 * codec.bits());
            t.dot(codec, (a.0, a.1 + bytes * row), (b.0, b.1 + bytes * col), bytes) as u32
        })
    };
    vec![
        ("16-byte load and store", 0, 0..4, Box::new(|i, lane| t.word(BITS, 0, i * LANES + lane))),
        ("shuffle", 0, 4..5, Box::new(|_, lane| t.word(FLOATS, lane ^ 5, 0))),
        (
            "int8 dot product",
            0,
            5..6,
            Box::new(|_, lane| {
                (7 + t.dot(Codec::Int8, (BITS, 16 * lane), (BITS, 16 * lane + 4), 4)) as u32
            }),
        ),
        ("f32 to f16", 0, 6..7, pair(|value| f16::from_f32(value).to_bits())),
        ("f32 to bf16", 0, 7..8, pair(|value| bf16::from_f32(value).to_bits())),
        (
            "f16 to f32",
            0,
            8..9,
            Box::new(|_, lane| {
                f16::from_bits(t.word(BITS, lane, 2) as u16 & 0xfbff).to_f32().to_bits()
            }),
        ),
        (
            "round to even",
            0,
            9..10,
            Box::new(|_, lane| t.float(lane, 2).round_ties_even() as i32 as u32),
        ),
        (
            "exp2",
            0,
            10..11,
            Box::new(|_, lane| (f64::from(t.float(lane, 3)).exp2() as f32).to_bits()),
        ),
        (
            "copy to shared memory",
            0,
            11..12,
            Box::new(|_, lane| if lane % 2 == 1 { t.word(BITS, LANES - 1 - lane, 3) } else { 0 }),
        ),
        ("wmma f16", 70, 12..20, wmma(Codec::F16, (F16S, 0), (BF16S, 0))),
        ("wmma int8", 72, 20..28, wmma(Codec::Int8, (I8S, 0), (I8S, 256))),
        (
            "ldmatrix",
            80,
            28..32,
            Box::new(|i, lane| t.word(BITS, LANES - 1 - (8 * i + lane / 4), lane % 4)),
        ),
        (
            "ldmatrix transposed",
            80,
            49..53,
            Box::new(|i, lane| {
                let (first_row, col) = (8 * i + lane % 4 * 2, lane / 4);
                let element = |row| t.word(BITS, LANES - 1 - row, col / 2) >> (col % 2 * 16);
                element(first_row) & 0xffff | element(first_row + 1) << 16
            }),
        ),
        ("mma.sync f16", 80, 32..36, mma(Codec::F16, F16S)),
        ("mma.sync bf16", 80, 36..40, mma(Codec::Bf16, BF16S)),
        ("mma.sync int8", 80, 40..44, mma(Codec::Int8, I8S)),
        ("mma.sync tf32", 80, 44..48, mma(Codec::F32, TF32S)),
        (
            "f16 pair multiply-add",
            80,
            53..54,
            Box::new(|_, lane| {
                let half = |at: usize| {
                    let [a, b, c] =
                        [0, 2, 4].map(|word| Codec::F16.decode(&t.0[F16S], 8 * lane + word + at));
                    u32::from(f16::from_f32(a * b + c).to_bits())
                };
                half(0) | half(1) << 16
            }),
        ),
        (
            "three-input logic",
            80,
            54..55,
            Box::new(|_, lane| {
                (t.word(BITS, lane, 0) & t.word(BITS, lane, 1)) ^ t.word(BITS, lane, 2)
            }),
        ),
        (
            "byte permutation",
            0,
            48..49,
            Box::new(|_, lane| {
                let chosen = |byte: u32| {
                    let choice = t.word(BITS, lane, 2) as usize >> (4 * byte);
                    let byte = t.0[BITS][16 * lane + (choice & 7)];
                    if choice & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
                };
                u32::from_le_bytes([0, 1, 2, 3].map(chosen))
            }),
        ),
    ]
}

/// Returns the names of the primitives that were checked.
pub(crate) fn run<D: Driver>(driver: &D) -> Result<Vec<String>> {
    let tables = Tables::seeded();
    let mut results = vec![0; RESULTS * LANES * 4];
    let input = driver.allocate(size_of::<Tables>() as u64)?;
    let output = driver.allocate(results.len() as u64)?;
    driver.write(&input, 0, tables.0.as_flattened())?;
    driver.fill(&output, 0xff)?;
    let geometry =
        Geometry { blocks: 1, threads: LANES as u32, shared_bytes: 8 * TABLE_BYTES as u32 };
    let function = driver.load(&[&program()], &mut |_, _| ())?.swap_remove(0);
    (driver.launch(
        &function,
        geometry,
        &[
            Argument::Memory(&input, 0..size_of::<Tables>() as u64),
            Argument::Memory(&output, 0..results.len() as u64),
        ],
    ))
    .map_err(|error| error.context(program().entry))?;
    driver.read(&output, 0, &mut results)?;

    let mut checked = Vec::new();
    for (name, least_level, range, right) in checks(&tables) {
        if driver.capabilities().level < least_level {
            continue;
        }
        // The manual allows the approximate exponential 2 units in the last place.
        let slack = if name == "exp2" { 2 } else { 0 };
        for (place, found) in
            results.as_chunks().0[range.start * LANES..range.end * LANES].iter().enumerate()
        {
            let (found, lane) = (u32::from_le_bytes(*found), place % LANES);
            let right = right(place / LANES, lane);
            if found.abs_diff(right) > slack {
                return Err(Error::device(format!(
                    "the primitive `{name}` gave {found:#010x} in lane {lane}, not {right:#010x}"
                )));
            }
        }
        checked.push(name.to_owned());
    }
    Ok(checked)
}
