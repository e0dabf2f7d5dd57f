//! What a simulated device really takes. None of it is the cost model's formula: memory and arithmetic
//! meet in a sharp corner with a part that never overlaps, bandwidth builds up with the size of a call,
//! caches end in steps that are not where the device reports them, and every shape has a quirk of its own.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::device::{Spec, Unit};
use crate::kernel::{GpuSchedule, Kernel, Schedule};
use crate::op::{Family, Op, Shape, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::gate::tests) enum Board {
    OrinNano,
    AgxOrin,
    H100,
    /// A neighbour has the core's other thread half of the time.
    SharedXeon,
    /// Small caches, and a core to itself.
    Cortex,
}

impl Board {
    pub(super) const ALL: [Self; 5] =
        [Self::OrinNano, Self::AgxOrin, Self::H100, Self::SharedXeon, Self::Cortex];

    pub(super) fn spec(self) -> Option<Spec> {
        let (name, mode) = match self {
            Self::OrinNano => ("jetson-orin-nano-8gb-super", Some("25W")),
            Self::AgxOrin => ("jetson-agx-orin-64gb", Some("MAXN")),
            Self::H100 => ("h100-sxm", None),
            Self::SharedXeon | Self::Cortex => return None,
        };
        Some(
            mode.into_iter()
                .fold(Spec::named(name).unwrap(), |spec, mode| spec.with_mode(mode).unwrap()),
        )
    }

    pub(super) fn workloads(self) -> [&'static str; 7] {
        let (large, gemm) = match self {
            Self::H100 => {
                ("gemv:n=128256,k=4096,format=f16", "gemm:m=4096,n=4096,k=4096,format=f16")
            }
            Self::OrinNano | Self::AgxOrin => {
                ("gemv:n=32000,k=2048,format=f16", "gemm:m=1536,n=2048,k=1024,format=f16")
            }
            Self::SharedXeon | Self::Cortex => {
                ("gemv:n=2048,k=5632,format=f16", "gemm:m=256,n=512,k=1024,format=f16")
            }
        };
        [
            large,
            "gemv:n=4096,k=4096,format=f16",
            "gemv:n=3001,k=1999,format=f16",
            gemm,
            "gemm:m=128,n=3072,k=768,format=f16",
            "gemm:m=67,n=523,k=771,format=f16",
            "add:n=4194304",
        ]
    }
}

/// One unit of a board. Its seed moves every figure.
#[derive(Debug, Clone)]
pub(super) struct Truth {
    /// A CPU has one.
    pub multiprocessors: u64,
    pub bytes_per_s: f64,
    pub fma_per_s: f64,
    /// Of the unit that a GEMM uses.
    pub gemm_per_s: f64,
    pub launch_s: f64,
    /// As the device reports them. A GPU has only the second.
    pub cache_bytes: [u64; 2],
    /// The share of that size at which the cache really ends, and what falling out of it costs.
    cliff: (f64, f64),
    memory_efficiency: f64,
    compute_efficiency: f64,
    /// The share of the shorter of memory and arithmetic that is not hidden.
    unhidden: f64,
    /// A call of so many bytes gets half of the bandwidth.
    half_rate_bytes: f64,
    seed: u64,
}

impl Truth {
    pub(super) fn new(board: Board, unit: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(hash_of((board, unit)));
        let mut between = |least: f64, most: f64| least + (most - least) * random.f64();
        let (multiprocessors, gb_s, fma_gflop_s, gemm_gflop_s, launch_us, cache_kib) = match board {
            Board::OrinNano => (8, 94.0, 1800.0, 13_000.0, 6.0, [0, 2048]),
            Board::AgxOrin => (16, 187.0, 5000.0, 36_000.0, 4.0, [0, 4096]),
            Board::H100 => (132, 3190.0, 65_400.0, 636_000.0, 2.0, [0, 51_200]),
            Board::SharedXeon => (1, 15.0, 180.0, 180.0, 1.0, [48, 1280]),
            Board::Cortex => (1, 11.0, 27.0, 27.0, 1.5, [64, 256]),
        };
        let bytes_per_s = gb_s * 1e9 * between(0.95, 1.02);
        Self {
            multiprocessors,
            bytes_per_s,
            fma_per_s: fma_gflop_s * 1e9,
            gemm_per_s: gemm_gflop_s * 1e9,
            launch_s: launch_us * 1e-6 * between(0.5, 2.0),
            cache_bytes: cache_kib.map(|kib| kib << 10),
            cliff: (between(0.5, 1.2), between(0.03, 0.1)),
            memory_efficiency: between(0.8, 0.98),
            compute_efficiency: between(0.6, 0.9),
            unhidden: between(0.05, 0.5),
            half_rate_bytes: bytes_per_s * between(0.3e-6, 2e-6),
            seed: unit,
        }
    }

    pub(super) fn is_gpu(&self) -> bool {
        self.multiprocessors > 1
    }

    /// A variant with one of the real schedules.
    pub(super) fn kernel(&self, family: Family) -> Kernel {
        let [l1_bytes, l2_bytes] = self.cache_bytes;
        let machine = json!({ "largest_block": 1024, "multiprocessors": self.multiprocessors, "l2_bytes": l2_bytes });
        let on_cpu = |path, tile_rows| {
            json!({
                "device": "cpu", "kernel": "matmul", "path": path, "threads": 1, "lanes": 16, "tile_vectors": 4,
                "tile_rows": tile_rows, "block_rows": 120, "caches": { "l1_bytes": l1_bytes, "l2_bytes": l2_bytes },
            })
        };
        let schedule: Value = match (self.is_gpu(), family.op) {
            (false, Op::Gemv) => on_cpu("one_row", 1),
            (false, Op::Gemm) => on_cpu("blocked", 6),
            (false, _) => json!({ "device": "cpu", "kernel": "elementwise", "threads": 1 }),
            (true, Op::Gemv) => json!({
                "device": "gpu", "kind": "gemv", "machine": machine, "threads": 256, "rows": 4, "depth": 2,
                "steps": 4, "min_blocks": 4, "resident_blocks": 4,
            }),
            (true, Op::Gemm) => json!({
                "device": "gpu", "kind": "gemm", "machine": machine, "engine": "mma", "resident_blocks": 2,
                "tile": { "m": 128, "n": 128, "warp_m": 64, "warp_n": 64, "k_tile_chunks": 8, "stages": 3, "min_blocks": 2 },
            }),
            (true, _) => {
                json!({ "device": "gpu", "kind": "elementwise", "machine": machine, "threads": 256, "depth": 1 })
            }
        };
        let unit =
            if self.is_gpu() && family.op == Op::Gemm { Unit::TensorF16 } else { Unit::FmaF32 };
        Kernel {
            variant: "only".to_owned(),
            family,
            unit,
            schedule: serde_json::from_value(schedule).unwrap(),
        }
    }

    /// The seconds in memory, in arithmetic and in neither.
    pub(super) fn parts_s(&self, kernel: &Kernel, workload: &Workload) -> [f64; 3] {
        let bytes = workload.footprint().get() as f64;
        let (flops, reused_bytes, launches) = self.work(kernel, workload);
        let is_past_cache = reused_bytes > self.cliff.0 * self.cache_bytes[1] as f64;
        let ramp = 1.0 + (self.half_rate_bytes / bytes).powf(0.8);
        let quirk =
            1.0 + 0.04 * (fastrand::Rng::with_seed(hash_of((workload, self.seed))).f64() - 0.5);
        let slower = quirk * if is_past_cache { 1.0 + self.cliff.1 } else { 1.0 };
        [
            slower * ramp * bytes / (self.memory_efficiency * self.bytes_per_s),
            slower * flops / (self.compute_efficiency * self.gemm_per_s),
            launches * self.launch_s,
        ]
    }

    pub(super) fn time_s(&self, [memory_s, compute_s, fixed_s]: [f64; 3]) -> f64 {
        fixed_s + memory_s.max(compute_s) + self.unhidden * memory_s.min(compute_s)
    }

    /// The FLOPs that the busiest multiprocessor makes all wait for, what is read again, and the launches.
    fn work(&self, kernel: &Kernel, workload: &Workload) -> (f64, f64, f64) {
        let Shape::Matmul(shape) = workload.shape() else { return (0.0, 0.0, 1.0) };
        let [m, n, k, batch] = [shape.m, shape.n, shape.k, shape.batch].map(|size| size as f64);
        let up = |size: f64, step: f64| (size / step).ceil() * step;
        match &kernel.schedule {
            _ if shape.vector => (workload.cost().flops().get() as f64, 4.0 * k, 1.0),
            Schedule::Gpu(GpuSchedule::Gemm(schedule)) => {
                let grid = schedule.grid(shape, kernel.family);
                let tasks = up(grid.tasks as f64, self.multiprocessors as f64);
                // Filling the pipeline and storing the tile take as long as three K tiles.
                let flops = tasks * 2.0 * 128.0 * 128.0 * 64.0 * (grid.k_tiles as f64 + 3.0);
                (flops, 2.0 * n * k, if grid.splits > 1 { 2.0 } else { 1.0 })
            }
            // Packing x takes as long as 30 more columns, and writing the outputs as 20 more of k.
            _ => (
                2.0 * batch * up(m, 2.0) * (up(n, 64.0) + 30.0) * (k + 20.0),
                4.0 * m.min(120.0) * k,
                1.0,
            ),
        }
    }
}

pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
