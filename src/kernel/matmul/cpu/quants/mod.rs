//! How tiles decode the K-quants and their like, from blocks in the order of `Format::repack`.
//!
//! A group of a panel holds the scales of each vector, and then a *run* of 32 codes of each vector,
//! run after run. Within a vector, each byte of the sub-blocks' scales, each f16 and each word of codes
//! lies beside those of the other lanes. x is quantised by sub-block.

mod many_rows;
mod one_row;

use super::activations::BlockTrailer;
use super::tile::Tile;
use crate::backend::cpu::isa::Isa;
use crate::format::{Format, IQ4_LEVELS, Levels, Quant};

pub(super) const RUN_ELEMENTS: usize = 32;
/// The words of x that meet a run.
const PARTS: usize = RUN_ELEMENTS / 4;
const BYTE_ONES: i32 = 0x0101_0101;

/// Enough that decoding takes a small part of the time, and a quarter of a block of rows.
pub(super) const BLOCKED_TILE_ROWS: usize = 30;

/// For the other paths. More would leave a skinny product one tile.
pub(super) const fn tile_rows<I: Isa>() -> usize {
    if I::INTEGER_TILE_ROWS == 1 { 1 } else { 16 }
}

/// The kernel of the format at this place in [`Format::ALL`].
pub(super) struct Quants<const FORMAT: usize>;

impl<const FORMAT: usize> Quants<FORMAT> {
    pub const QUANT: &Quant = Format::ALL[FORMAT].quant().unwrap();
    pub const RUNS: usize = Self::QUANT.elements / RUN_ELEMENTS;
    /// Of one row. A run has a word for each bit of a code.
    pub const RUN_BYTES: usize = 4 * Self::QUANT.code_bits;
    pub const SCALE_BYTES: usize = Self::QUANT.scale_bytes();

    const LEVELS: Levels = Self::QUANT.levels;
    const LOW_BITS: usize = Self::QUANT.low_bits();
    const HIGH_BITS: usize = Self::QUANT.code_bits - Self::LOW_BITS;
    const SCALE_BITS: usize = Self::QUANT.scale_bits;
    const SUB_BLOCK_BYTES: usize = Self::QUANT.sub_block_bytes();
    const SUB_BLOCK_PARTS: usize = Self::QUANT.sub_block_elements / 4;
    const PIECE_BYTES: usize = 4 * Self::SUB_BLOCK_PARTS + size_of::<BlockTrailer>();
    const PIECES: usize = PARTS / Self::SUB_BLOCK_PARTS;
    /// A pair of products is under 2^(bits + 8), so the pairs of this many parts sum within an i16.
    const PARTS_IN_16_BITS: usize = match 128 >> Self::QUANT.code_bits {
        _ if matches!(Self::LEVELS, Levels::Table) => 1,
        parts if parts < Self::SUB_BLOCK_PARTS => parts,
        _ => Self::SUB_BLOCK_PARTS,
    };

    /// A piece of x comes with the sum of its codes times minus this. Where there are offsets, that
    /// is what they multiply: mins are subtracted, and the offset of a whole block is added.
    pub fn bias<I: Isa>() -> i32 {
        match Self::LEVELS {
            Levels::Centred => 1 << (Self::QUANT.code_bits - 1),
            Levels::Table => I::BYTE_BIAS.into(),
            Levels::Unsigned if Self::SCALE_BITS > 0 => 1,
            Levels::Unsigned => -1,
        }
    }

    /// Makes whole blocks column `col` of a panel of so many vectors.
    pub fn place_row<I: Isa>(row: &[u8], col: usize, vectors: usize, panel: &mut [u8]) {
        let (block_bytes, cols) =
            (Self::SCALE_BYTES + Self::RUNS * Self::RUN_BYTES, vectors * I::LANES);
        let (first_col, lane) = (col - col % I::LANES, col % I::LANES);
        for (from, to) in row.chunks_exact(block_bytes).zip(panel.chunks_mut(cols * block_bytes)) {
            let (scales, codes) = from.split_at(Self::SCALE_BYTES);
            let (small, halves) = scales.split_at(Self::SUB_BLOCK_BYTES);
            let own = &mut to[first_col * Self::SCALE_BYTES..];
            place::<I, 1>(small, lane, own);
            place::<I, 2>(halves, lane, &mut own[small.len() * I::LANES..]);
            let (low, high) = codes.split_at(Self::RUNS * 4 * Self::LOW_BITS);
            for (run, low) in low.chunks(4 * Self::LOW_BITS).enumerate() {
                let own =
                    &mut to[cols * scales.len() + (run * cols + first_col) * Self::RUN_BYTES..];
                let high = &high[run * 4 * Self::HIGH_BITS..][..4 * Self::HIGH_BITS];
                place::<I, 4>(low, lane, own);
                place::<I, 4>(high, lane, &mut own[low.len() * I::LANES..]);
            }
        }
    }

    /// # Safety
    /// The pointers cover what [`Tile`] says, for `rows` rows, which are one if [`tile_rows`] is.
    pub unsafe fn multiply<I: Isa>(isa: I, rows: usize, tile: &Tile) {
        // SAFETY: the caller's contract is the same.
        unsafe {
            if const { tile_rows::<I>() > 1 } && rows > 1 {
                Self::multiply_rows(isa, rows, tile);
            } else {
                Self::multiply_row(isa, tile);
            }
        }
    }

    /// One row's pieces of a run, which are `stride` bytes apart.
    #[inline(always)]
    unsafe fn load_x<I: Isa>(isa: I, from: *const u8, stride: usize) -> Run<I> {
        let (word, float) = (isa.splat_word(0), isa.splat(0.0));
        let mut x = Run { codes: [word; PARTS], starts: [word; 2], scales: [float; 2] };
        for piece in 0..Self::PIECES {
            // SAFETY: the caller vouches for the pieces of a run.
            unsafe {
                let codes = from.add(piece * stride).cast::<i32>();
                for part in 0..Self::SUB_BLOCK_PARTS {
                    x.codes[piece * Self::SUB_BLOCK_PARTS + part] =
                        isa.dot_operand(codes.add(part).read());
                }
                let trailer = codes.add(Self::SUB_BLOCK_PARTS).cast::<BlockTrailer>().read();
                (x.starts[piece], x.scales[piece]) =
                    (isa.splat_word(trailer.start), isa.splat(trailer.scale));
            }
        }
        x
    }

    /// The weights come from [`Self::four_levels`] by part, and [`Self::step_and_offset`] by piece.
    /// Only a lone row sums in 16 bits: several rows would then beat the probe of their roof.
    /// The offset comes off before the scale of x goes on, which leaves fewer roundings to cancel.
    #[inline(always)]
    fn add_run<I: Isa, const ONE_ROW: bool>(
        isa: I,
        mut total: I::Floats,
        x: &Run<I>,
        levels: impl Fn(usize) -> I::Words,
        step_and_offset: impl Fn(usize) -> [I::Floats; 2],
    ) -> I::Floats {
        let has_offsets = const { Self::QUANT.has_offsets() };
        for piece in 0..Self::PIECES {
            let mut dot = if has_offsets { isa.splat_word(0) } else { x.starts[piece] };
            let together = if ONE_ROW { Self::PARTS_IN_16_BITS } else { 1 };
            for turn in 0..Self::SUB_BLOCK_PARTS / together {
                let part = piece * Self::SUB_BLOCK_PARTS + turn * together;
                dot = match Self::LEVELS {
                    Levels::Table => isa.dot_bytes(dot, levels(part), x.codes[part]),
                    _ => isa.dot_small(
                        dot,
                        #[inline(always)]
                        |index| levels(part + index),
                        &x.codes[part..part + together],
                    ),
                };
            }
            let [step, offset] = step_and_offset(piece);
            let mut sum = isa.mul(step, isa.words_to_floats(dot));
            if has_offsets {
                sum = isa.mul_add(offset, isa.words_to_floats(x.starts[piece]), sum);
            }
            total = isa.mul_add(sum, x.scales[piece], total);
        }
        total
    }

    /// They are too great by [`Self::bias`], unless the format has offsets.
    #[inline(always)]
    unsafe fn four_levels<I: Isa>(isa: I, run: *const u8, part: usize) -> I::Words {
        // SAFETY: the caller vouches for a vector's run.
        unsafe {
            let low = field(isa, run, part, Self::LOW_BITS, 0);
            if matches!(Self::LEVELS, Levels::Table) {
                return isa.look_up_bytes(const { &biased_levels(I::BYTE_BIAS) }, low);
            }
            if Self::HIGH_BITS == 0 {
                return low;
            }
            let high = run.add(Self::LOW_BITS * 4 * I::LANES);
            isa.or(low, field(isa, high, part, Self::HIGH_BITS, Self::LOW_BITS))
        }
    }

    /// Both are exact. The offset is still without the sign that [`Self::bias`] gives it.
    #[inline(always)]
    unsafe fn step_and_offset<I: Isa>(
        isa: I,
        scales: *const u8,
        sub_block: usize,
    ) -> [I::Floats; 2] {
        let bits = const { Self::QUANT.sub_block_bits() };
        let (has_offsets, first) = (const { Self::QUANT.has_offsets() }, sub_block * bits);
        // SAFETY: the caller vouches for the scales, in which `d` follows the last of the bytes.
        unsafe {
            let halves = scales.add(Self::SUB_BLOCK_BYTES * I::LANES);
            let d = isa.load_f16(halves);
            let dmin = if has_offsets { isa.load_f16(halves.add(2 * I::LANES)) } else { d };
            if bits == 0 {
                return [d, dmin];
            }
            let byte = scales.add(first / 8 * I::LANES);
            let mut both = isa.load_u8(byte);
            if bits != 8 {
                both = isa.or(both, isa.shift_left(isa.load_u8(byte.add(I::LANES)), 8));
                both = isa.shift_right(both, (first % 8) as i32);
            }
            let mask = isa.splat_word((1 << Self::SCALE_BITS) - 1);
            let scale = isa.words_to_floats(isa.and(both, mask));
            let scale = isa.sub(scale, isa.splat(const { Self::QUANT.scale_bias() as f32 }));
            let min = isa.and(isa.shift_right(both, Self::SCALE_BITS as i32), mask);
            [isa.mul(d, scale), isa.mul(dmin, isa.words_to_floats(min))]
        }
    }
}

/// What meets a run of weights, in every lane: the codes of x, and the trailers of their pieces.
struct Run<I: Isa> {
    codes: [I::Words; PARTS],
    starts: [I::Words; 2],
    scales: [I::Floats; 2],
}

/// Puts each item of so many bytes into its lane of one vector after another.
#[inline(always)]
fn place<I: Isa, const BYTES: usize>(items: &[u8], lane: usize, vectors: &mut [u8]) {
    for (index, item) in items.as_chunks::<BYTES>().0.iter().enumerate() {
        vectors.as_chunks_mut().0[index * I::LANES + lane] = *item;
    }
}

/// The bits of four codes, from words into which so many of each were dealt, moved to bit `to` of each byte.
///
/// # Safety
/// `words` covers a vector for each of the bits.
#[inline(always)]
unsafe fn field<I: Isa>(isa: I, words: *const u8, part: usize, bits: usize, to: usize) -> I::Words {
    // SAFETY: the caller vouches for the pointer.
    let word = unsafe { isa.load_words(words.add(part * bits / 8 * 4 * I::LANES)) };
    let up = to as i32 - (part * bits % 8) as i32;
    let moved = if up < 0 { isa.shift_right(word, -up) } else { isa.shift_left(word, up) };
    isa.and(moved, isa.splat_word(BYTE_ONES * (((1 << bits) - 1) << to)))
}

const fn biased_levels(bias: u8) -> [u8; 16] {
    let (mut table, mut code) = ([0; 16], 0);
    while code < 16 {
        table[code] = bias.wrapping_add_signed(IQ4_LEVELS[code]);
        code += 1;
    }
    table
}
