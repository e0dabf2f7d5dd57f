//! The cases on which `attention` is held to the reference.

use crate::kernel::conformance::cases::{Cases, Values};

/// The keys of each workload. The first three are small enough for an interpreter.
const SHAPES: &[&str] = &[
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

pub(crate) fn cases(cases: &mut Cases) {
    let shapes = cases.written(SHAPES);
    cases.seeded(shapes.clone());
    for shape in &shapes[..3] {
        cases.add(*shape, Values::Zeros);
        cases.add(*shape, Values::Huge);
        cases.interpreted([*shape]);
    }
}
