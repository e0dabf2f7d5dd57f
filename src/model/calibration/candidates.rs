//! Seeded shapes from all over a variant's range, from which its calibration shapes are chosen.

use crate::device::{Basis, Kernel};
use crate::model::{Parameters, Point, Prices};
use crate::op::{
    Attention, Axis, Conv2d, Elementwise, Matmul, Norm, Op, Shape, Softmax, Spmm, Workload,
};

const CANDIDATES: usize = 240;
/// Enough to calibrate on. A variant that is selected for fewer is given shapes that it merely can run.
const FEWEST_CANDIDATES: usize = 100;
const MOST_DRAWS: usize = 20_000;
/// At the roofs. The cost of a call alone is not far under the least, and the most is that of a large layer.
const CALL_S: std::ops::Range<f64> = 1.1e-6..12e-3;
/// Shorter calls matter only inside steps, so only so many of them are kept.
const SHORT_S: f64 = 20e-6;
const MOST_SHORT: usize = CANDIDATES / 8;
/// The weights and outputs of the largest layers.
const MOST_BYTES: u64 = 4 << 30;

pub(super) fn draw(kernel: &Kernel, kernels: &[Kernel], prices: &Prices) -> Vec<(Workload, Point)> {
    let own = Vec::from_iter(kernels.iter().filter(|one| one.family == kernel.family));
    let is_selected =
        |workload: &Workload| Kernel::select(own.iter().copied(), workload) == Some(kernel);
    let mut drawn = Vec::new();
    draw_where(&mut drawn, CANDIDATES, kernel, prices, is_selected);
    draw_where(&mut drawn, FEWEST_CANDIDATES, kernel, prices, |_| true);
    drawn
}

fn draw_where(
    drawn: &mut Vec<(Workload, Point)>,
    count: usize,
    kernel: &Kernel,
    prices: &Prices,
    is_wanted: impl Fn(&Workload) -> bool,
) {
    let (family, mut sizes, mut short) = (kernel.family, Sizes(fastrand::Rng::with_seed(0)), 0);
    for _ in 0..MOST_DRAWS {
        if drawn.len() >= count {
            return;
        }
        let Ok(workload) = Workload::new(sizes.shape(family.op), family.format, family.act) else {
            continue;
        };
        let flops_s = workload.cost().flops().get() as f64 * prices.seconds_of(Basis::FLOP);
        if flops_s > CALL_S.end
            || workload.footprint().get() > MOST_BYTES
            || kernel.rank(&workload).is_none()
        {
            continue;
        }
        let terms = kernel.terms(&workload);
        let time_s = Parameters::at_roofs(&terms, prices).time(&terms).get();
        let is_short = time_s < SHORT_S;
        if CALL_S.contains(&time_s)
            && !(is_short && short >= MOST_SHORT)
            && drawn.iter().all(|(known, _)| *known != workload)
            && is_wanted(&workload)
        {
            short += usize::from(is_short);
            drawn.push((workload.clone(), Point::new(terms, &workload)));
        }
    }
}

struct Sizes(fastrand::Rng);

impl Sizes {
    /// Log-uniform.
    fn any(&mut self, least: u64, most: u64) -> u64 {
        (least as f64 * (most as f64 / least as f64).powf(self.0.f64())).round() as u64
    }

    /// Half of the time with only its first three bits, as the sizes of most layers are.
    fn size(&mut self, least: u64, most: u64) -> u64 {
        let size = self.any(least, most);
        let dropped = if self.0.bool() { size.ilog2().saturating_sub(2) } else { 0 };
        size >> dropped << dropped
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    /// 1, but for one time in `rarity`.
    fn seldom(&mut self, rarity: u8, most: u64) -> u64 {
        if self.one_in(rarity) { self.any(2, most) } else { 1 }
    }

    fn shape(&mut self, op: Op) -> Shape {
        match op {
            Op::Gemv => Shape::Matmul(Matmul::gemv(self.size(16, 1 << 17), self.size(16, 1 << 16))),
            Op::Gemm => {
                let plain = Matmul::gemm(
                    self.size(1, 1 << 13),
                    self.size(16, 1 << 15),
                    self.size(16, 1 << 15),
                );
                Shape::Matmul(Matmul { batch: self.seldom(5, 32), bias: self.0.bool(), ..plain })
            }
            Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
                Shape::Elementwise(Elementwise::of(op, self.any(256, 1 << 28)))
            }
            Op::Softmax => {
                let (rows, cols) = (self.size(1, 1 << 18), self.size(16, 1 << 18));
                Shape::Softmax(Softmax { rows, cols, fused: !self.one_in(3) })
            }
            Op::Layernorm | Op::Rmsnorm => {
                Shape::Norm(Norm::of(op, self.size(1, 1 << 18), self.size(16, 1 << 18)))
            }
            Op::Spmm => {
                let [m, n, k] = [1 << 15, 1 << 13, 1 << 13].map(|most| self.size(16, most));
                Shape::Spmm(Spmm::new(m, n, k, (1000 - self.any(2, 1000)) as f64 / 1000.0))
            }
            Op::Attention => Shape::Attention(self.attention()),
            Op::Conv2d => Shape::Conv2d(self.convolution()),
        }
    }

    fn attention(&mut self) -> Attention {
        let (kv_heads, group, kv_len) = (self.size(1, 32), self.any(1, 8), self.size(16, 1 << 15));
        let q_len = match self.0.u8(..3) {
            0 => 1,
            1 => kv_len,
            _ => self.any(1, kv_len),
        };
        Attention {
            batch: self.seldom(6, 32),
            causal: self.0.bool(),
            window: self.one_in(5).then(|| self.size(16, 4096)),
            fused: !self.one_in(3),
            ..Attention::new(kv_heads * group, kv_heads, q_len, kv_len, 16 * self.size(2, 16))
        }
    }

    fn convolution(&mut self) -> Conv2d {
        let (side, kernel, stride) = (self.any(2, 224), 2 * self.any(1, 4) - 1, self.any(1, 2));
        let mut channels = || if self.one_in(10) { self.any(3, 32) } else { 8 * self.size(1, 256) };
        let (c_in, c_out) = (channels(), channels());
        let (c_in, c_out, groups) = match self.0.u8(..10) {
            0..3 => (c_in, c_in, c_in),
            3 => {
                let groups = self.size(2, 32);
                (c_in.next_multiple_of(groups), c_out.next_multiple_of(groups), groups)
            }
            _ => (c_in, c_out, 1),
        };
        let square = Conv2d::square(c_in, side, c_out, kernel, stride);
        let dilation = self.seldom(12, 3);
        let axes = square.axes.map(|axis| Axis { dilation, pad: axis.pad * dilation, ..axis });
        Conv2d { batch: self.seldom(6, 64), groups, bias: self.0.bool(), axes, ..square }
    }
}
