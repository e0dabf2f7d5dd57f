//! Plain f32 attention must pass, and the same with one usual fault must not.

use rstest::rstest;

use super::verify_rows;
use crate::format::Tensor;
use crate::op::verify::Mismatch;
use crate::op::{Attention, Shape, Workload};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    MaskAtTopLeft,
    NoDiagonal,
    /// Heads take turns at the KV heads, where neighbours should share one.
    InterleavedHeads,
    CacheOfTheFirstSequence,
    WindowOffBy(i64),
    NoKeysAhead,
    /// Leaves out this many keys, from this one on.
    DroppedKeys(i64, i64),
    ScaleOfTheValues,
}

fn output_row(shape: Attention, inputs: &[Tensor], row: usize, fault: Fault) -> Vec<f32> {
    let Attention { heads, kv_heads, q_len, kv_len, .. } = shape;
    let [heads, kv_heads, q_len, kv_len] = [heads, kv_heads, q_len, kv_len].map(|n| n as i64);
    let (head, query) = (row as i64 / q_len, row as i64 % q_len);
    let sequence = if fault == Fault::CacheOfTheFirstSequence { 0 } else { head / heads };
    let kv_head = match fault {
        Fault::InterleavedHeads => head % kv_heads,
        _ => head % heads * kv_heads / heads,
    };
    let position = query + if fault == Fault::MaskAtTopLeft { 0 } else { kv_len - q_len };
    let is_visible = |key: &i64| {
        let distance = position - key;
        let excess = if let Fault::WindowOffBy(keys) = fault { keys } else { 0 };
        let is_lost = match fault {
            Fault::NoDiagonal => distance == 0,
            Fault::NoKeysAhead => distance < 0,
            Fault::DroppedKeys(count, first) => (first..first + count).contains(key),
            _ => false,
        };
        let is_near = shape.window.is_none_or(|window| distance.abs() < window as i64 + excess);
        is_near && !is_lost && (distance >= 0 || !shape.causal)
    };
    let first_key = (sequence * kv_heads + kv_head) * kv_len;
    let keys = (0..kv_len).filter(is_visible).map(|key| (first_key + key) as usize);
    let dim = if fault == Fault::ScaleOfTheValues { shape.v_dim } else { shape.head_dim };
    let q = inputs[0].row_values(row);
    let (mut sums, mut total) = (vec![0.0; shape.v_dim as usize], 0.0);
    for key in keys {
        let terms = q.iter().zip(inputs[1].row_values(key)).map(|(q, k)| *q as f32 * k as f32);
        // Seeded scores are too small to overflow.
        let weight = (terms.sum::<f32>() / (dim as f32).sqrt()).exp();
        total += weight;
        for (sum, v) in sums.iter_mut().zip(inputs[2].row_values(key)) {
            *sum += weight * v as f32;
        }
    }
    sums.iter().map(|sum| sum / total).collect()
}

#[rstest]
#[case("heads=2,q_len=4,kv_len=10,head_dim=8,causal=1", Fault::MaskAtTopLeft)]
#[case("heads=2,q_len=64,kv_len=65,head_dim=32,causal=1", Fault::MaskAtTopLeft)]
#[case("heads=4,q_len=1,kv_len=512,head_dim=64,causal=1", Fault::NoDiagonal)]
#[case("heads=4,kv_heads=2,q_len=1,kv_len=1024,head_dim=64", Fault::InterleavedHeads)]
#[case("batch=2,heads=2,kv_heads=1,q_len=3,head_dim=8", Fault::CacheOfTheFirstSequence)]
#[case("heads=1,q_len=300,head_dim=16,causal=1,window=128", Fault::WindowOffBy(1))]
#[case("heads=1,q_len=300,head_dim=16,causal=1,window=128", Fault::WindowOffBy(-1))]
#[case("heads=4,q_len=1,kv_len=1000,head_dim=64,window=256", Fault::WindowOffBy(1))]
#[case("heads=1,q_len=20,head_dim=8,window=5", Fault::NoKeysAhead)]
#[case("heads=2,q_len=1,kv_len=4096,head_dim=64", Fault::DroppedKeys(32, 2048))]
#[case("heads=4,q_len=1,kv_len=1025,head_dim=64,fused=0", Fault::DroppedKeys(8, 1017))]
// So many outputs that only a sample is checked.
#[case("heads=2,q_len=300,head_dim=64,causal=1", Fault::DroppedKeys(16, 256))]
#[case("heads=1,q_len=8,kv_len=64,head_dim=192,v_dim=128", Fault::ScaleOfTheValues)]
fn faulty_attention_fails_in_every_format(#[case] keys: &str, #[case] fault: Fault) {
    for format in ["f32", "f16", "bf16", "q8_0"] {
        let workload: Workload = format!("attention:{keys},format={format}").parse().unwrap();
        let Shape::Attention(shape) = workload.shape() else { unreachable!() };
        let verify = |fault| verify_rows(&workload, |x, row| output_row(shape, x, row, fault));
        assert_eq!(verify(Fault::None), Ok(()), "{workload}");
        let faulty = verify(fault);
        assert!(matches!(faulty, Err(Mismatch::Value { .. })), "{workload}: {faulty:?}");
    }
}
