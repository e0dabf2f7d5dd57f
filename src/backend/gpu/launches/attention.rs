//! The programs and launches of `attention`, on a GPU and in the serial kernels.

use std::f64::consts::LOG2_E;

use super::{Call, F32_BYTES, serial};
use crate::backend::gpu::plan::{Content, Parameter, index};
use crate::backend::gpu::program::Program;
use crate::device::schedule::gpu::serial::SerialAttention;
use crate::device::schedule::gpu::{
    ATTENTION_THREADS, AttentionSchedule, CHUNK_BYTES, Method, QueryTiles, WARP, row_chunks,
};
use crate::error::Result;
use crate::op::{Attention, Family};

/// The passes of kernels/attention/task.h.
const FUSED: &str = "fused";
const UNFUSED: [&str; 3] = ["scores", "softmax", "values"];

/// How the work is cut, in the order of the last `ATTENTION_PARAMETERS`.
#[derive(Clone, Copy)]
struct Cut {
    score_chunks: u64,
    tiles: QueryTiles,
    splits: u64,
    share: u64,
    slices: u64,
}

fn passes(method: Method) -> &'static [&'static str] {
    if method == Method::Unfused { &UNFUSED } else { &[FUSED] }
}

/// For a pass that never sees K or V, so that one program serves every format of those.
fn without_cache(family: Family) -> Family {
    Family { format: family.act, ..family }
}

/// In the order of their launches. The last runs only where keys are split.
pub(super) fn programs(family: Family, schedule: &AttentionSchedule) -> Vec<Program> {
    let of_pass = |pass: &&str| {
        let (stem, body, family) = match (schedule.method, *pass) {
            (Method::Streams, _) => ("streams".to_owned(), "streams", family),
            (Method::Mma, _) => (format!("mma_{}", schedule.v_cols), "mma", family),
            (_, "softmax") => ("softmax".to_owned(), "softmax", without_cache(family)),
            _ => (pass.to_string(), "tiles", family),
        };
        Program::for_family(&format!("attention_{stem}"), &format!("attention/{body}.cu"), family)
            .define("PASS", pass.to_uppercase())
            .define("THREADS", ATTENTION_THREADS)
            .define("ROWS", schedule.rows)
            .define("KEYS", schedule.keys)
            .define("V_COLS", schedule.v_cols)
            .define("MIN_BLOCKS", schedule.min_blocks)
    };
    let merge = Program::for_family("attention_merge", "attention/merge.cu", without_cache(family));
    (passes(schedule.method).iter().map(of_pass))
        .chain([merge.define("THREADS", ATTENTION_THREADS)])
        .collect()
}

/// In the order of their launches.
pub(super) fn serial_programs(family: Family, schedule: &SerialAttention) -> Vec<Program> {
    let of_pass = |pass: &&str| {
        let (stem, body) = match schedule.method {
            Method::Streams => ("streams", "attention_streams"),
            _ => (*pass, "attention_tiles"),
        };
        let family = if *pass == "softmax" { without_cache(family) } else { family };
        serial::program(&format!("attention_{stem}"), body, family)
            .define("PASS", pass.to_uppercase())
            .define("ROWS", schedule.rows)
            .define("KEYS", schedule.keys)
            .define("TILE", schedule.register_tile)
            .define("V_COLS", schedule.longest_head)
    };
    passes(schedule.method).iter().map(of_pass).collect()
}

impl Call {
    pub(super) fn attention(
        &mut self,
        schedule: &AttentionSchedule,
        shape: Attention,
    ) -> Result<()> {
        let (grid, act) = (schedule.grid(shape), self.family.act);
        let rows = u64::from(index(shape.batch * shape.heads * shape.q_len)?);
        let (v_dim, keys) =
            (u64::from(index(shape.v_dim)?), grid.share.saturating_mul(grid.splits));
        let score_chunks = if shape.fused { 0 } else { row_chunks(act, index(keys)?.into()) };
        let partials = if grid.splits > 1 { grid.splits * (v_dim + 2) * F32_BYTES } else { 0 };
        let pointers = self.attention_pointers(
            [partials, score_chunks * CHUNK_BYTES].map(|row| rows.saturating_mul(row)),
        );
        let cut = Cut {
            score_chunks,
            tiles: grid.tiles,
            splits: grid.splits,
            share: grid.share,
            slices: grid.slices,
        };
        let tiles = grid.tiles.in_all_heads();
        let shared_bytes = schedule.shared_bytes(row_chunks(self.family.format, shape.head_dim));
        let programs = programs(self.family, schedule);
        for (pass, program) in passes(schedule.method).iter().zip(&programs) {
            let (blocks, shared_bytes, cut, last) = match (schedule.method, *pass) {
                (Method::Streams, _) => (
                    grid.blocks,
                    shared_bytes,
                    cut,
                    Some(AttentionSchedule::team(shape).ilog2().into()),
                ),
                (_, "scores") => {
                    (tiles * grid.splits, shared_bytes, Cut { slices: 1, ..cut }, None)
                }
                (_, "softmax") => {
                    let each = grid
                        .tiles
                        .rows()
                        .min(schedule.rows.get().into())
                        .div_ceil(ATTENTION_THREADS / WARP);
                    (tiles * each, 0, Cut { splits: 1, slices: 1, ..cut }, Some(each))
                }
                _ => (grid.blocks, shared_bytes, cut, None),
            };
            let numbers: Vec<u64> =
                self.attention_numbers(shape, cut).into_iter().chain(last).collect();
            self.plan.launch(
                program.clone(),
                [blocks, ATTENTION_THREADS, shared_bytes],
                &pointers,
                &numbers,
            )?;
        }
        let Some(merge) = programs.last().filter(|_| grid.splits > 1) else { return Ok(()) };
        self.plan.launch(
            merge.clone(),
            [u64::from(index(rows * v_dim)?).div_ceil(ATTENTION_THREADS), ATTENTION_THREADS, 0],
            &[pointers[6], self.output],
            &[rows, v_dim, row_chunks(act, v_dim), grid.splits],
        )
    }

    pub(super) fn serial_attention(
        &mut self,
        schedule: &SerialAttention,
        shape: Attention,
    ) -> Result<()> {
        index(shape.batch * shape.heads * shape.q_len)?;
        let (tiles, tile_rows) = (schedule.tiles(shape), u64::from(schedule.rows.get()));
        let share =
            u64::from(index(tiles.most_keys())?).next_multiple_of(schedule.keys.get().into());
        let score_chunks = if shape.fused { 0 } else { row_chunks(self.family.act, share) };
        index(score_chunks * tile_rows)?;
        let scores = (score_chunks * tile_rows * CHUNK_BYTES).saturating_mul(tiles.in_all_heads());
        let pointers = self.attention_pointers([0, scores]);
        let numbers =
            self.attention_numbers(shape, Cut { score_chunks, tiles, splits: 1, share, slices: 1 });
        (serial_programs(self.family, schedule).into_iter()).try_for_each(|pass| {
            self.plan.launch(pass, [tiles.in_all_heads(), 1, 0], &pointers, &numbers)
        })
    }

    /// With room for this many bytes of partial results and of scores.
    fn attention_pointers(&mut self, scratch_bytes: [u64; 2]) -> [Parameter; 8] {
        let [partials, scores] = scratch_bytes.map(|bytes| match bytes {
            0 => Parameter::Null,
            bytes => self.plan.region(Content::Scratch, bytes),
        });
        let [q, k, v] = self.inputs;
        [q, k, v, self.planes[1].scales, self.planes[2].scales, self.output, partials, scores]
    }

    fn attention_numbers(&self, shape: Attention, cut: Cut) -> Vec<u64> {
        let Attention { q_len, kv_len, head_dim, v_dim, .. } = shape;
        let Family { format, act, .. } = self.family;
        let behind = shape.window.unwrap_or(u64::MAX).min(q_len.max(kv_len));
        let scale = (LOG2_E / (head_dim as f64).sqrt()) as f32;
        let mask = [shape.group(), q_len, kv_len, behind, if shape.causal { 1 } else { behind }];
        let rows = [(act, head_dim), (format, head_dim), (format, v_dim), (act, v_dim)];
        let Cut { score_chunks, tiles, splits, share, slices } = cut;
        let cut = [score_chunks, tiles.count(), splits, share, slices, scale.to_bits().into()];
        [&mask[..], &[head_dim, v_dim], &rows.map(|(format, cols)| row_chunks(format, cols)), &cut]
            .concat()
    }
}
