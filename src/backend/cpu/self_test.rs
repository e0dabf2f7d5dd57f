//! Holds an instruction set's conversions and dot products to their scalar definitions.

use std::time::{Duration, Instant, SystemTime};

use half::{bf16, f16};

use super::isa::{InstructionSet, Isa, LINE_BYTES, WithIsa};
use crate::error::{Error, Result};

/// Ties that round down and up in f16 and in bf16, an f16 subnormal, overflow and infinity.
const HARD_VALUES: [f32; 8] = [
    1.0 + 1.0 / 2048.0,
    1.0 + 3.0 / 2048.0,
    -1.0 - 1.0 / 256.0,
    1.0 + 3.0 / 256.0,
    3.1e-7,
    65520.0,
    -0.0,
    f32::NEG_INFINITY,
];

/// The names of the primitives that were checked.
pub(crate) fn primitives(set: InstructionSet) -> Result<Vec<String>> {
    let named = |(name, right): (&str, bool)| match right {
        true => Ok(format!("{} {name}", set.name())),
        false => Err(Error::device(format!("the {} {name} gives wrong results", set.name()))),
    };
    let checks = [set.dispatch(Conversions), set.for_dots().dispatch(Dots)];
    checks.into_iter().flatten().map(named).collect()
}

/// Holds the timer to the calendar clock. A preemption between their readings is allowed for by
/// reading the timer on both sides of each.
pub(crate) fn timer() -> Result<String> {
    let read = || (Instant::now(), SystemTime::now(), Instant::now());
    let start = read();
    std::thread::sleep(Duration::from_millis(20));
    let end = read();
    let allowed = (end.0 - start.2).mul_f64(0.9)..=(end.2 - start.0).mul_f64(1.1);
    match end.1.duration_since(start.1) {
        Ok(elapsed) if allowed.contains(&elapsed) => Ok("timer".to_owned()),
        _ => Err(Error::device("the monotonic clock disagrees with the wall clock")),
    }
}

struct Conversions;

impl WithIsa for Conversions {
    type Output = [(&'static str, bool); 2];

    fn call<I: Isa>(self, isa: I) -> Self::Output {
        let rounds = |bfloat| HARD_VALUES.iter().all(|value| round_trips(isa, *value, bfloat));
        [("f16 conversion", rounds(false)), ("bf16 conversion", rounds(true))]
    }
}

struct Dots;

impl WithIsa for Dots {
    type Output = [(&'static str, bool); 2];

    fn call<I: Isa>(self, isa: I) -> Self::Output {
        let ends = [-127, -1, 1, 127];
        let bytes = |w| ends.iter().all(|x| isa.enter_dots(|| dots_bytes(isa, w, *x)));
        let nibbles = |w| ends.iter().all(|x| isa.enter_dots(|| dots_nibbles(isa, w, *x)));
        [
            ("int8 dot product", (i8::MIN..=i8::MAX).all(bytes)),
            ("int4 dot product", (0..=u8::MAX).all(nibbles)),
        ]
    }
}

fn round_trips<I: Isa>(isa: I, value: f32, bfloat: bool) -> bool {
    let mut line = [0; LINE_BYTES];
    let at = line.as_mut_ptr();
    // SAFETY: a line holds any vector.
    let (found, right) = unsafe {
        if bfloat {
            isa.store_bf16::<false>(at, isa.splat(value));
            (isa.load_bf16(at), bf16::from_f32(value).to_f32())
        } else {
            isa.store_f16::<false>(at, isa.splat(value));
            (isa.load_f16(at), f16::from_f32(value).to_f32())
        }
    };
    all_lanes_are(isa, found, right)
}

fn dots_bytes<I: Isa>(isa: I, w: i8, x: i8) -> bool {
    let (biased, zero) = ((w as u8).wrapping_add(I::BYTE_BIAS), isa.splat_word(0));
    let accumulators = isa.dot_bytes(zero, splat_byte(isa, biased), splat_byte(isa, x as u8));
    let right = 4.0 * (f32::from(w) + f32::from(I::BYTE_BIAS)) * f32::from(x);
    all_lanes_are(isa, isa.words_to_floats(accumulators), right)
}

fn dots_nibbles<I: Isa>(isa: I, pair: u8, x: i8) -> bool {
    let (w, codes) = (splat_byte(isa, pair), splat_byte(isa, x as u8));
    [(isa.low_nibbles(w), pair & 15), (isa.high_nibbles(w), pair >> 4)].iter().all(|(w, nibble)| {
        let accumulators = isa.words_to_floats(isa.dot_nibbles(isa.splat_word(5), *w, codes));
        all_lanes_are(isa, accumulators, 5.0 + 4.0 * f32::from(*nibble) * f32::from(x))
    })
}

fn splat_byte<I: Isa>(isa: I, byte: u8) -> I::Words {
    isa.splat_word(i32::from_le_bytes([byte; 4]))
}

fn all_lanes_are<I: Isa>(isa: I, vector: I::Floats, right: f32) -> bool {
    let mut lanes = [0f32; LINE_BYTES / 4];
    // SAFETY: a line holds any vector.
    unsafe { isa.store_f32::<false>(lanes.as_mut_ptr().cast(), vector) };
    lanes[..I::LANES].iter().all(|lane| *lane == right)
}
