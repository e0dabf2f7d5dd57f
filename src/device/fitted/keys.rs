//! Where a workload lies among the others of its family: what is in range, and what is near.

use super::terms::is_narrow;
use crate::op::{Shape, Workload};

/// A switch often picks another kernel, so it counts as much as a size four times as large.
const SWITCH_DOUBLINGS: f64 = 2.0;
/// Below this a sparse matrix is as good as empty, and zero has no logarithm.
const LEAST_DENSITY: f64 = 1e-6;

/// A key of the workload text, defaults included.
pub(crate) struct Key {
    pub name: &'static str,
    pub value: f64,
    /// Its place on a scale on which twice a size is 1 further.
    doublings: f64,
}

fn size(name: &'static str, value: u64) -> Key {
    Key { name, value: value as f64, doublings: (value as f64).log2() }
}

fn switch(name: &'static str, is_on: bool) -> Key {
    Key { name, value: f64::from(is_on), doublings: f64::from(is_on) * SWITCH_DOUBLINGS }
}

/// For a key that only follows from, or hardly changes, what other keys say.
fn unplaced(name: &'static str, value: u64) -> Key {
    Key { name, value: value as f64, doublings: 0.0 }
}

/// The same names in the same order for every workload of an operator.
pub(crate) fn keys(workload: &Workload) -> Vec<Key> {
    match workload.shape() {
        Shape::Matmul(shape) if shape.vector => vec![size("n", shape.n), size("k", shape.k)],
        Shape::Matmul(shape) => vec![
            size("m", shape.m),
            size("n", shape.n),
            size("k", shape.k),
            size("batch", shape.batch),
            switch("bias", shape.bias),
        ],
        Shape::Elementwise(shape) => vec![size("n", shape.n)],
        Shape::Softmax(shape) => {
            vec![size("rows", shape.rows), size("cols", shape.cols), switch("fused", shape.fused)]
        }
        Shape::Norm(shape) => vec![size("rows", shape.rows), size("cols", shape.cols)],
        Shape::Spmm(shape) => {
            let value = shape.sparsity.get();
            let doublings = (1.0 - value).max(LEAST_DENSITY).log2();
            let sparsity = Key { name: "sparsity", value, doublings };
            vec![size("m", shape.m), size("n", shape.n), size("k", shape.k), sparsity]
        }
        Shape::Attention(shape) => {
            let seen = shape.window.map_or(shape.kv_len, |window| window.min(shape.kv_len));
            let doublings = (shape.kv_len as f64 / seen as f64).log2();
            vec![
                size("batch", shape.batch),
                size("heads", shape.heads),
                Key {
                    doublings: (shape.group() as f64).log2(),
                    ..size("kv_heads", shape.kv_heads)
                },
                size("q_len", shape.q_len),
                size("kv_len", shape.kv_len),
                size("head_dim", shape.head_dim),
                unplaced("v_dim", shape.v_dim),
                // A single query sees every key, with the mask or without it.
                switch("causal", shape.causal && shape.q_len > 1),
                Key { name: "window", value: shape.window.unwrap_or(0) as f64, doublings },
                switch("fused", shape.fused),
            ]
        }
        Shape::Conv2d(shape) => {
            let [height, width] = shape.axes;
            vec![
                size("batch", shape.batch),
                size("c_in", shape.c_in),
                size("h", height.size),
                size("w", width.size),
                size("c_out", shape.c_out),
                size("kernel", height.kernel.max(width.kernel)),
                size("stride", height.stride.max(width.stride)),
                unplaced("pad", height.pad.max(width.pad)),
                size("dilation", height.dilation.max(width.dilation)),
                size("groups", shape.groups),
                switch("bias", shape.bias),
            ]
        }
    }
}

/// The workload as a point, in doublings. Near points tend to run the same kernel.
pub(crate) fn position(workload: &Workload) -> Vec<f64> {
    let kernel = f64::from(is_narrow(workload)) * SWITCH_DOUBLINGS;
    keys(workload).iter().map(|key| key.doublings).chain([kernel]).collect()
}
