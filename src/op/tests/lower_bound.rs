//! The bound of random workloads, against loops that note every element which they read or write.

use std::collections::HashSet;

use fastrand::Rng;

use crate::device::Spec;
use crate::format::Format;
use crate::op::{Op, Shape, Workload};

/// The elements of one matrix that were touched.
#[derive(Default)]
struct Touched(HashSet<(u64, u64)>);

impl Touched {
    fn row(&mut self, row: u64, cols: std::ops::Range<u64>) {
        self.0.extend(cols.map(|col| (row, col)));
    }

    /// Whole blocks, with the scales of their rows and of the tensor.
    fn bytes(&self, format: Format) -> u64 {
        let width = format.block_elements() as u64;
        let blocks: HashSet<_> = self.0.iter().map(|(row, col)| (row, col / width)).collect();
        let rows: HashSet<_> = self.0.iter().map(|(row, _)| row).collect();
        let scales = usize::from(format.has_row_scale()) * rows.len()
            + usize::from(format.has_tensor_scale());
        (blocks.len() * format.block_bytes() + 4 * scales) as u64
    }
}

/// The multiply-adds, where the operator has any, and the bytes of a plain implementation.
fn walk(workload: &Workload) -> (Option<u64>, u64) {
    let (inputs, output) = (workload.inputs(), workload.output());
    let mut read: [Touched; 3] = Default::default();
    let (mut products, mut index_bytes) = (0, 0);
    match workload.shape() {
        Shape::Attention(own) => {
            for (head, query) in
                (0..own.batch * own.heads).flat_map(|h| (0..own.q_len).map(move |q| (h, q)))
            {
                read[0].row(head * own.q_len + query, 0..own.head_dim);
                let at = own.kv_len - own.q_len + query;
                let sees = |key: &u64| {
                    (*key <= at || !own.causal)
                        && own.window.is_none_or(|reach| at.abs_diff(*key) < reach)
                };
                for key in (0..own.kv_len).filter(sees) {
                    let row = head / (own.heads / own.kv_heads) * own.kv_len + key;
                    read[1].row(row, 0..own.head_dim);
                    read[2].row(row, 0..own.v_dim);
                    products += own.head_dim + own.v_dim;
                }
            }
        }
        Shape::Conv2d(own) => {
            let ([down, across], channels) = (own.axes, own.c_in / own.groups);
            for (row, tap) in
                (0..output.rows).flat_map(|row| (0..own.taps()).map(move |tap| (row, tap)))
            {
                // As PyTorch counts them, taps on the padding included.
                products += own.c_out * channels;
                let (line, out_x) = (row / across.outputs(), row % across.outputs());
                let y = (line % down.outputs() * down.stride + tap / across.kernel * down.dilation)
                    .checked_sub(down.pad);
                let x = (out_x * across.stride + tap % across.kernel * across.dilation)
                    .checked_sub(across.pad);
                let Some((y, x)) = y.zip(x).filter(|(y, x)| *y < down.size && *x < across.size)
                else {
                    continue;
                };
                read[0].row((line / down.outputs() * down.size + y) * across.size + x, 0..own.c_in);
                (0..own.c_out)
                    .for_each(|filter| read[1].row(filter, tap * channels..(tap + 1) * channels));
            }
        }
        Shape::Spmm(own) => {
            let csr = own.csr();
            read[0].row(0, 0..csr.columns.len() as u64);
            csr.columns.iter().for_each(|column| read[1].row(u64::from(*column), 0..own.n));
            products = csr.columns.len() as u64 * own.n;
            index_bytes = 4 * (csr.columns.len() + csr.offsets.len()) as u64;
        }
        shape => {
            for (input, read) in inputs.iter().zip(&mut read) {
                (0..input.rows).for_each(|row| read.row(row, 0..input.cols));
            }
            if let Shape::Matmul(own) = shape {
                products = output.rows * output.cols * own.k;
            }
        }
    }
    let mut written = Touched::default();
    (0..output.rows).for_each(|row| written.row(row, 0..output.cols));
    let read: u64 = inputs.iter().zip(&read).map(|(input, read)| read.bytes(input.format)).sum();
    (Some(products).filter(|count| *count > 0), read + index_bytes + written.bytes(output.format))
}

fn draw(random: &mut Rng) -> Option<Workload> {
    let skipping = [Op::Attention, Op::Conv2d, Op::Spmm];
    let op = *random.choice(if random.clone().u8(..4) == 0 { Op::ALL } else { &skipping })?;
    let formats = if op == Op::Spmm { &Format::ALL[..4] } else { Format::ALL };
    let format = *random.choice(formats)?;
    let mut up_to = |most: u64| random.u64(1..=most);
    let keys = match op {
        Op::Gemv => format!("n={},k={}", up_to(20), up_to(70)),
        Op::Gemm => format!("m={},n={},k={},batch={}", up_to(6), up_to(6), up_to(70), up_to(2)),
        Op::Softmax | Op::Layernorm | Op::Rmsnorm => {
            format!("rows={},cols={}", up_to(9), up_to(40))
        }
        Op::Attention => format!(
            "batch={},heads=4,kv_heads={},q_len={},kv_len={},head_dim={},v_dim={},causal={},window={}",
            up_to(2),
            up_to(2),
            up_to(4),
            3 + up_to(40),
            up_to(36),
            up_to(8),
            up_to(2) - 1,
            up_to(14)
        ),
        Op::Conv2d => format!(
            "batch={},c_in={},h={},w={},c_out=2,groups={},kernel={}x{},stride={}x{},pad={},dilation={}",
            up_to(2),
            2 * up_to(9),
            up_to(12),
            up_to(12),
            up_to(2),
            up_to(3),
            up_to(3),
            up_to(5),
            up_to(5),
            up_to(4) - 1,
            up_to(3)
        ),
        Op::Spmm => format!(
            "m={},n={},k={},sparsity={}",
            up_to(30),
            up_to(4),
            up_to(400),
            1.0 - 0.5f64.powi(up_to(12) as i32)
        ),
        _ => format!("n={}", up_to(300)),
    };
    format!("{op}:{keys},format={format}").parse().ok()
}

#[test]
fn no_bound_is_above_the_time_of_the_touched_bytes_and_the_flops() {
    let (spec, mut random) = (Spec::named("a100-80gb").unwrap(), Rng::with_seed(1));
    let mut skipping = 0;
    for workload in std::iter::repeat_with(|| draw(&mut random)).flatten().take(2500) {
        let ((products, bytes), estimate) = (walk(&workload), spec.estimate(&workload));
        let flops = products.map_or(workload.cost().flops().get(), |count| 2 * count);
        let allowed_s = (bytes as f64 / 2039e9).max(flops as f64 / estimate.peak().get());
        assert!(estimate.bound().get() <= allowed_s * (1.0 + 1e-12), "{workload}: {bytes} bytes");
        // Nor is it looser than it need be, where no chance or shared block is in play.
        if workload.op() != Op::Spmm && workload.format().block_elements() == 1 {
            assert_eq!(workload.cost().bytes().get(), bytes, "{workload}");
        }
        skipping += usize::from(workload.skips_input());
    }
    assert!(skipping > 1000, "{skipping}");
}
