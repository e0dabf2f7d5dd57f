//! `attention`: softmax(Q K^T / sqrt(head_dim)) V, over the keys that each query may see.

use std::ops::Range;

use super::coordinate::{Coordinate, size, switch, unplaced};
use super::operator::{Expected, F32_ROUNDOFF, Operator, product, rows_bytes, summation_error};
use super::sizes::Sizes;
use super::text::Keys;
use super::{Op, softmax};
use crate::error::{Error, Result};
use crate::format::{Codec, Format, Operand, Tensor};

/// Unfused, each score is written, read and written by the softmax, and read again.
const UNFUSED_SCORE_PASSES: u64 = 4;

/// The inputs are Q, K and V. Their rows, and the output's, run by batch, then head, then position.
/// Neighbouring heads share a KV head. The queries are the last `q_len` of the `kv_len` positions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Attention {
    pub batch: u64,
    pub heads: u64,
    pub kv_heads: u64,
    pub q_len: u64,
    pub kv_len: u64,
    pub head_dim: u64,
    pub v_dim: u64,
    /// A query sees no later key.
    pub causal: bool,
    /// A query sees only keys that are less than this many positions from it.
    pub window: Option<u64>,
    /// Unfused, the scores are stored.
    pub fused: bool,
}

impl Attention {
    /// One sequence, fused and without a mask.
    pub(crate) fn new(heads: u64, kv_heads: u64, q_len: u64, kv_len: u64, head_dim: u64) -> Self {
        let (batch, v_dim, causal, window, fused) = (1, head_dim, false, None, true);
        Self { batch, heads, kv_heads, q_len, kv_len, head_dim, v_dim, causal, window, fused }
    }

    /// The heads that share a KV head.
    #[inline]
    pub(crate) fn group(&self) -> u64 {
        self.heads / self.kv_heads
    }

    /// The keys that query number `query` sees. Neither end falls as `query` rises.
    #[inline]
    pub(crate) fn visible(&self, query: u64) -> Range<u64> {
        let (position, reach) = (self.first_position() + query, self.window.unwrap_or(u64::MAX));
        let end = position.saturating_add(if self.causal { 1 } else { reach });
        (position + 1).saturating_sub(reach)..end.min(self.kv_len)
    }

    /// The visible pairs of a query and a key, in all heads. `None` past 64 bits.
    pub(crate) fn pairs(&self) -> Option<u64> {
        let each_head = if self.is_masked() {
            let (first, reach) = (self.first_position(), self.window.unwrap_or(u64::MAX));
            let behind = capped_sum(self.kv_len, reach) - capped_sum(first, reach);
            let ahead = if self.causal { 0 } else { capped_sum(self.q_len - 1, reach - 1) };
            u64::try_from(behind.checked_add(ahead)?).ok()?
        } else {
            self.q_len.checked_mul(self.kv_len)?
        };
        product(&[self.batch, self.heads, each_head])
    }

    pub(super) fn softmax_flops(&self) -> Option<u64> {
        self.pairs()?.checked_mul(softmax::FLOPS_PER_ELEMENT)
    }

    pub(crate) fn is_masked(&self) -> bool {
        self.causal || self.window.is_some()
    }

    fn first_position(&self) -> u64 {
        self.kv_len.saturating_sub(self.q_len)
    }

    fn rows(&self, heads: u64, len: u64) -> u64 {
        self.batch.saturating_mul(heads).saturating_mul(len)
    }
}

/// The sum of min(i, cap) for i from 1 to `last`.
fn capped_sum(last: u64, cap: u64) -> u128 {
    let [last, rising] = [last, last.min(cap)].map(u128::from);
    rising * (rising + 1) / 2 + (last - rising) * rising
}

impl Operator for Attention {
    fn parse(_: Op, keys: &Keys) -> Result<Self> {
        let (heads, q_len) = (keys.size("heads", None)?, keys.size("q_len", None)?);
        let head_dim = keys.size("head_dim", None)?;
        let window = keys.get("window").filter(|text| *text != "none");
        Ok(Attention {
            batch: keys.size("batch", Some(1))?,
            heads,
            kv_heads: keys.size("kv_heads", Some(heads))?,
            q_len,
            kv_len: keys.size("kv_len", Some(q_len))?,
            head_dim,
            v_dim: keys.size("v_dim", Some(head_dim))?,
            causal: keys.switch("causal", false)?,
            window: window.map(|_| keys.size("window", None)).transpose()?,
            fused: keys.switch("fused", true)?,
        })
    }

    fn draw(_: Op, sizes: &mut Sizes) -> Self {
        let (kv_heads, group, kv_len) =
            (sizes.size(1, 32), sizes.any(1, 8), sizes.size(16, 1 << 15));
        let q_len = match sizes.below(3) {
            0 => 1,
            1 => kv_len,
            _ => sizes.any(1, kv_len),
        };
        Attention {
            batch: sizes.seldom(6, 32),
            causal: sizes.switch(),
            window: sizes.one_in(5).then(|| sizes.size(16, 4096)),
            fused: !sizes.one_in(3),
            ..Attention::new(kv_heads * group, kv_heads, q_len, kv_len, 16 * sizes.size(2, 16))
        }
    }

    fn op(&self) -> Op {
        Op::Attention
    }

    fn batch_axis(&mut self) -> &mut u64 {
        &mut self.batch
    }

    fn coordinates(&self) -> Vec<Coordinate> {
        let seen = self.window.map_or(self.kv_len, |window| window.min(self.kv_len));
        let doublings = (self.kv_len as f64 / seen as f64).log2();
        vec![
            size("batch", self.batch),
            size("heads", self.heads),
            Coordinate {
                doublings: (self.group() as f64).log2(),
                ..size("kv_heads", self.kv_heads)
            },
            size("q_len", self.q_len),
            size("kv_len", self.kv_len),
            size("head_dim", self.head_dim),
            unplaced("v_dim", self.v_dim),
            // A single query sees every key, with the mask or without it.
            switch("causal", self.causal && self.q_len > 1),
            Coordinate { name: "window", value: self.window.unwrap_or(0) as f64, doublings },
            switch("fused", self.fused),
        ]
    }

    fn check(&self) -> Result<()> {
        let Self { heads, kv_heads, q_len, kv_len, .. } = *self;
        if !heads.is_multiple_of(kv_heads) {
            return Err(Error::input(format!(
                "`heads` ({heads}) must be a multiple of `kv_heads` ({kv_heads})"
            )));
        }
        if self.is_masked() && q_len > kv_len {
            return Err(Error::input(format!(
                "under a mask the queries are the last positions, so `q_len` ({q_len}) cannot \
                 exceed `kv_len` ({kv_len})"
            )));
        }
        match self.softmax_flops() {
            Some(_) => Ok(()),
            None => Err(Error::input("its FLOP count does not fit in 64 bits")),
        }
    }

    fn flops(&self) -> Option<u64> {
        product(&[2, self.pairs()?, self.head_dim.checked_add(self.v_dim)?])
    }

    fn inputs(&self, format: Format, act: Format) -> Vec<Operand> {
        let (queries, keys) =
            (self.rows(self.heads, self.q_len), self.rows(self.kv_heads, self.kv_len));
        vec![
            // Wide enough that some keys stand out, so that a wrong score shows in the output.
            Operand { range: -4.0..4.0, ..Operand::new(act, queries, self.head_dim) },
            Operand::new(format, keys, self.head_dim),
            Operand::new(format, keys, self.v_dim),
        ]
    }

    fn output(&self, act: Format) -> Operand {
        Operand::new(act, self.rows(self.heads, self.q_len), self.v_dim)
    }

    fn temporary_bytes(&self, _format: Format, act: Format) -> Option<u64> {
        let scores = if self.fused { 0 } else { act.matrix_bytes(1, self.pairs()?)?.get() };
        scores.checked_mul(UNFUSED_SCORE_PASSES)
    }

    fn untouched_bytes(&self, format: Format, _act: Format) -> u64 {
        let unseen = self.rows(self.kv_heads, self.visible(0).start);
        rows_bytes(format, unseen, self.head_dim) + rows_bytes(format, unseen, self.v_dim)
    }

    fn keys(&self) -> Vec<(&'static str, u64)> {
        let unless = |key, value, default| (value != default).then_some((key, value));
        let keys = [
            unless("batch", self.batch, 1),
            Some(("heads", self.heads)),
            unless("kv_heads", self.kv_heads, self.heads),
            Some(("q_len", self.q_len)),
            unless("kv_len", self.kv_len, self.q_len),
            Some(("head_dim", self.head_dim)),
            unless("v_dim", self.v_dim, self.head_dim),
            self.causal.then_some(("causal", 1)),
            self.window.map(|window| ("window", window)),
        ];
        keys.into_iter().flatten().collect()
    }

    fn other_keys(&self) -> Vec<(&'static str, String)> {
        Vec::from_iter((!self.fused).then(|| ("fused", "0".to_owned())))
    }

    fn label(&self) -> String {
        let Self { batch, heads, kv_heads, q_len, kv_len, head_dim, v_dim, .. } = *self;
        let suffixes = [
            (kv_heads != heads).then(|| format!("_kv_heads{kv_heads}")),
            (v_dim != head_dim).then(|| format!("_v_dim{v_dim}")),
            (batch > 1).then(|| format!("_batch{batch}")),
            self.causal.then(|| "_causal".to_owned()),
            self.window.map(|window| format!("_window{window}")),
            (!self.fused).then(|| "_unfused".to_owned()),
        ];
        let suffixes: String = suffixes.into_iter().flatten().collect();
        format!("{heads}x{q_len}x{kv_len}x{head_dim}{suffixes}")
    }

    fn expected(&self, inputs: &[Tensor], row: usize, cols: &[usize]) -> Vec<Expected> {
        let (head, query) = (row as u64 / self.q_len, row as u64 % self.q_len);
        let first_key = head / self.group() * self.kv_len;
        let keys = self.visible(query).map(|key| (first_key + key) as usize);
        let (q, scale) = (inputs[0].row_values(row), (self.head_dim as f64).sqrt().recip());
        let score = |key| {
            let terms = q.iter().zip(inputs[1].row_values(key)).map(|(q, k)| q * k * scale);
            terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        };
        let scores: Vec<(f64, f64)> = keys.clone().map(score).collect();
        let largest = scores.iter().fold(f64::NEG_INFINITY, |top, (score, _)| top.max(*score));
        let total: f64 = scores.iter().map(|(score, _)| (score - largest).exp()).sum();

        // Tensor cores take their operands, and an unfused kernel stores its scores, in the format
        // of the activations. Those roundings are independent, so they add as squares.
        let act = Codec::of(inputs[0].format());
        let rounding = |value: f64| act.as_ref().map_or(0.0, |codec| codec.rounding_error(value));
        let mut sums = vec![[0.0; 4]; cols.len()];
        let (mut worst_of_all, mut squares_of_all) = (0.0, 0.0);
        for (key, (score, size)) in keys.zip(&scores) {
            let (v, weight) = (inputs[2].row_values(key), (score - largest).exp() / total);
            let exponential = (16.0 + 4.0 * (largest - score).min(104.0)) * F32_ROUNDOFF;
            let worst = weight * (size * summation_error(q.len()) + exponential);
            let square = (rounding(weight) + weight * rounding(1.0 + score.abs())).powi(2);
            (worst_of_all, squares_of_all) = (worst_of_all + worst, squares_of_all + square);
            for ([value, magnitude, worsts, squares], col) in sums.iter_mut().zip(cols) {
                *value += weight * v[*col];
                *magnitude += weight * v[*col].abs();
                *worsts += worst * v[*col].abs();
                *squares += square * v[*col].powi(2);
            }
        }
        let expected = |[value, magnitude, worsts, squares]: [f64; 4]| {
            // An error in a weight reaches the output through the sum of the weights too.
            let in_f32 = 2.0 * magnitude * summation_error(scores.len())
                + (worsts + worst_of_all * value.abs());
            let in_act = 3.0 * (squares.sqrt() + squares_of_all.sqrt() * value.abs());
            Expected { value, tolerance: in_f32 + in_act }
        };
        sums.into_iter().map(expected).collect()
    }
}
