//! The shapes on which every kernel is held to the reference.
//!
//! They know no tile or team size. Sizes lie just past powers of two, and so just past any tile.

use crate::error::Result;
use crate::op::{Matmul, Op, Shape, Spmm, Workload};

/// One past each power of two up to 2^`last`: a length for every size of team.
fn ladder(last: u32) -> impl Iterator<Item = u64> {
    (1..=last).map(|power| (1 << power) + 1)
}

pub(super) fn gemv_shapes() -> Vec<Matmul> {
    let rungs = ladder(16).map(|k| (if k < 1000 { 259 } else { 13 }, k));
    let others = [(1, 1), (2, 64), (128, 256), (3, 4096), (2051, 95)];
    others.into_iter().chain(rungs).map(|(n, k)| Matmul::gemv(n, k)).collect()
}

pub(super) fn gemm_shapes() -> Vec<Matmul> {
    let shapes = [
        // m, n, k, batch, bias
        (1, 1, 1, 1, false),
        (2, 3, 4, 1, true),
        (7, 300, 33, 1, false),
        (16, 128, 256, 1, false),
        (17, 9, 129, 3, true),
        (128, 128, 64, 1, true),
        // K goes round any ring of buffers, and ends inside a slab.
        (33, 65, 777, 1, true),
        (129, 257, 63, 2, true),
        // So few tiles that K is split, with and without a batch.
        (5, 11, 4111, 1, false),
        (19, 37, 2051, 2, true),
        // Several bands of tile rows, the last one short.
        (2309, 261, 9, 1, false),
        // Wider than a cache block of weights.
        (3, 4133, 17, 1, true),
    ];
    shapes.map(|(m, n, k, batch, bias)| Matmul { batch, bias, ..Matmul::gemm(m, n, k) }).into()
}

pub(super) fn spmm_shapes() -> Vec<Spmm> {
    let shapes = [
        // m, n, k, sparsity
        (1, 1, 1, 0.0),
        (7, 3, 5, 0.5),
        (17, 129, 33, 0.0),
        (16, 128, 256, 0.75),
        (3, 1031, 65, 0.7),
        // No non-zero at all.
        (1, 1, 1, 1.0),
        (9, 67, 1025, 1.0),
        // A third of the rows are empty, and then nearly all.
        (131, 33, 100, 0.99),
        (67, 17, 2051, 0.9999),
        // Rows that cross several blocks of k, and several blocks of rows.
        (5, 65, 4111, 0.9),
        (4099, 5, 1027, 0.998),
    ];
    shapes.map(|(m, n, k, sparsity)| Spmm::new(m, n, k, sparsity)).into()
}

pub(super) fn row_shapes() -> Vec<(u64, u64)> {
    let rungs = ladder(15).map(|cols| (if cols < 300 { 67 } else { 5 }, cols));
    let others = [(1, 1), (130, 1), (4, 512), (4, 1024), (1, 16_384), (1, 32_768), (2, 300_007)];
    others.into_iter().chain(rungs).collect()
}

/// The keys of each workload. The first [`FEW_SHAPES`] are small enough for an interpreter.
const ATTENTION: &[&str] = &[
    "heads=4,kv_heads=2,q_len=9,kv_len=70,head_dim=9,v_dim=5,causal=1,window=40",
    "heads=2,kv_heads=1,q_len=1,kv_len=261,head_dim=33",
    "heads=1,q_len=5,kv_len=197,head_dim=5,causal=1,fused=0",
    "heads=1,q_len=1,head_dim=1",
    "heads=2,q_len=64,head_dim=64",
    "heads=1,q_len=131,head_dim=32,causal=1",
    "heads=2,q_len=37,kv_len=5,head_dim=7",
    "batch=2,heads=6,kv_heads=2,q_len=19,kv_len=150,head_dim=16,causal=1",
    "heads=1,q_len=17,kv_len=35,head_dim=192,v_dim=129,causal=1",
    "heads=1,q_len=18,kv_len=66,head_dim=256",
    // Whole blocks of keys lie before the window, and without `causal` after it too.
    "heads=1,q_len=300,head_dim=8,causal=1,window=33",
    "heads=2,kv_heads=1,q_len=200,kv_len=290,head_dim=8,window=5",
    "heads=1,q_len=70,head_dim=8,causal=1,window=1",
    // Decoding, with so few heads that the keys are split, and with every size of group.
    "heads=1,q_len=1,kv_len=4099,head_dim=64,causal=1",
    "batch=3,heads=9,kv_heads=3,q_len=1,kv_len=257,head_dim=64,causal=1",
    "heads=8,kv_heads=2,q_len=1,kv_len=2051,head_dim=128,window=300",
    "heads=7,kv_heads=1,q_len=1,kv_len=65,head_dim=80,v_dim=96",
    "heads=19,kv_heads=1,q_len=1,kv_len=33,head_dim=256",
    "heads=2,q_len=3,kv_len=1029,head_dim=40,causal=1,window=515",
    "heads=2,kv_heads=1,q_len=1,kv_len=1029,head_dim=64,fused=0",
    "batch=2,heads=2,q_len=67,head_dim=33,fused=0",
    "heads=1,q_len=3,kv_len=300,head_dim=8,v_dim=137,fused=0",
    "heads=2,kv_heads=1,q_len=131,kv_len=200,head_dim=16,causal=1,window=70,fused=0",
];

const CONV2D: &[&str] = &[
    "batch=2,c_in=3,h=5,w=7,c_out=5,kernel=3,stride=2,pad=1,bias=1",
    "c_in=19,h=4,w=5,c_out=19,kernel=3,pad=1,groups=19,bias=1",
    "c_in=4,h=3,w=6,c_out=6,kernel=1x3,dilation=2,groups=2",
    "c_in=1,h=1,w=1,c_out=1,kernel=1",
    "c_in=16,h=12,w=12,c_out=64,kernel=3,pad=1",
    "c_in=3,h=33,w=35,c_out=17,kernel=7,stride=2,pad=3,bias=1",
    "c_in=65,h=9,w=9,c_out=131,kernel=1,stride=2",
    "c_in=32,h=17,w=17,c_out=9,kernel=1",
    "c_in=129,h=3,w=3,c_out=33,kernel=3,pad=1,bias=1",
    "batch=3,c_in=6,h=13,w=17,c_out=10,kernel=3x5,stride=2x3,pad=1x2,dilation=2x1,groups=2,bias=1",
    "c_in=64,h=6,w=6,c_out=96,kernel=3,pad=1,groups=4,bias=1",
    "c_in=171,h=3,w=8,c_out=171,kernel=3,pad=1,groups=171",
    "c_in=168,h=4,w=7,c_out=168,kernel=3,stride=2,pad=1,groups=168,bias=1",
    // Some outputs see nothing but padding.
    "c_in=8,h=2,w=3,c_out=4,kernel=2,pad=3,bias=1",
    // Patches that do not overlap, as in a vision transformer.
    "c_in=3,h=32,w=48,c_out=20,kernel=16,stride=16",
    "c_in=64,h=9,w=20,c_out=64,kernel=3,pad=1,groups=64",
    "batch=2,c_in=131,h=11,w=9,c_out=131,kernel=5,stride=2,pad=2,groups=131,bias=1",
    "c_in=5,h=9,w=30,c_out=5,kernel=2x3,pad=0x4,dilation=3,groups=5",
    // Whole chunks of channels under every kind of step, in several tiles, and with K split.
    "batch=2,c_in=24,h=19,w=23,c_out=70,kernel=3x2,stride=2x1,pad=2x1,dilation=1x3,bias=1",
    "c_in=264,h=4,w=5,c_out=7,kernel=5,pad=2,bias=1",
    // The largest depthwise filter that a GPU takes directly, and one past it.
    "c_in=67,h=6,w=7,c_out=67,kernel=11,pad=5,groups=67,bias=1",
    "c_in=3,h=6,w=7,c_out=3,kernel=11x13,pad=5x6,groups=3,bias=1",
    // Two filters for each channel.
    "c_in=7,h=5,w=5,c_out=14,kernel=3,groups=7,bias=1",
];

pub(super) const FEW_SHAPES: usize = 3;

/// Those of `attention` or of `conv2d`.
pub(super) fn written_shapes(op: Op) -> Result<Vec<Shape>> {
    let keys = if op == Op::Attention { ATTENTION } else { CONV2D };
    keys.iter().map(|keys| Ok(format!("{op}:{keys}").parse::<Workload>()?.shape())).collect()
}
