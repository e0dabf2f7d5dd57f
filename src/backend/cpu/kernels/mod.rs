//! The kernels, each written once over an instruction-set token and a format.

mod attention;
mod depthwise;
mod element;
mod elementwise;
mod exponential;
mod matmul;
mod pages;
mod rows;
mod spmm;
mod staging;

use std::num::NonZeroU16;

use super::isa::{InstructionSet, Isa, LINE_BYTES, WithIsa};
use super::program::Program;
use crate::device::schedule::Schedule;
use crate::device::schedule::cpu::{
    AttentionPath, AttentionSchedule, Conv2dSchedule, CpuSchedule, DepthwiseSchedule,
    ElementwiseSchedule, MatmulPath, MatmulSchedule, RowsPath, RowsSchedule, SpmmSchedule,
};
use crate::device::{Caches, Kernel, Unit};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::op::{Family, Op, Shape, Workload};
use element::{Bf16, Element, F16, F32};

/// How far ahead of its loads a stream is prefetched: well past what is in flight from DRAM.
const PREFETCH_BYTES: usize = 4096;

/// Split streams are this far apart within a way of the first-level cache. In the same sets they can
/// confuse Zen's way predictor, which has cost a third of the speed.
const STREAM_SKEW_BYTES: usize = 17 * LINE_BYTES;
const CACHE_WAY_BYTES: usize = 4096;

/// The threads that kernels run on.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cores {
    pub threads: usize,
    pub caches: Caches,
}

/// A family's variants.
pub(super) fn variants(set: InstructionSet, cores: Cores, family: Family) -> Vec<Kernel> {
    if !Family::runnable().any(|runnable| runnable == family) {
        return Vec::new();
    }
    set_for(set, family).dispatch(Variants { cores, family })
}

fn set_for(set: InstructionSet, family: Family) -> InstructionSet {
    // Attention decodes its cache to floats.
    let has_dots = family.format.has_integer_codes() && family.op != Op::Attention;
    if has_dots { set.for_dots() } else { set }
}

pub(super) fn program(
    set: InstructionSet,
    cores: Cores,
    kernel: &Kernel,
    workload: &Workload,
) -> Result<Box<dyn Program>> {
    let own = variants(set, cores, workload.family()).contains(kernel);
    let set = set_for(set, workload.family());
    let program = match &kernel.schedule {
        Schedule::Cpu(schedule) if own => set.dispatch(Build { schedule, workload }),
        _ => None,
    };
    program.ok_or_else(|| {
        Error::device(format!("this CPU has no kernel `{}` that runs `{workload}`", kernel.variant))
    })
}

struct Variants {
    cores: Cores,
    family: Family,
}

impl WithIsa for Variants {
    type Output = Vec<Kernel>;

    fn call<I: Isa>(self, _: I) -> Vec<Kernel> {
        let count = |count: usize| NonZeroU16::new(count as u16).unwrap_or(NonZeroU16::MIN);
        let (family, threads, lanes) = (self.family, count(self.cores.threads), count(I::LANES));
        let caches = self.cores.caches;
        let unit = if family.format.has_integer_codes() { Unit::DotI8 } else { Unit::FmaF32 };
        let kernel = |variant: &str, schedule| Kernel {
            variant: variant.to_owned(),
            family,
            unit,
            schedule: Schedule::Cpu(schedule),
        };
        let matmul = |variant, path| {
            let (tile_rows, tile_vectors) = matmul::tile_size::<I>(path, family.format);
            let schedule = MatmulSchedule {
                path,
                threads,
                lanes,
                tile_vectors: count(tile_vectors),
                tile_rows: count(tile_rows),
                block_rows: count(matmul::BLOCK_ROWS),
                caches,
            };
            kernel(
                variant,
                match family.op {
                    Op::Conv2d => CpuSchedule::Conv2d(Conv2dSchedule { product: schedule }),
                    _ => CpuSchedule::Matmul(schedule),
                },
            )
        };
        let rows = |variant, path| {
            kernel(variant, CpuSchedule::Rows(RowsSchedule { path, threads, lanes, caches }))
        };
        let in_floats =
            |variant, schedule| Kernel { unit: Unit::FmaF32, ..kernel(variant, schedule) };
        let attention = |variant, path| {
            let schedule = AttentionSchedule {
                path,
                threads,
                grain: count(I::TILE_VECTORS * I::LANES / 2),
                tile_rows: count(I::FLOAT_TILE_ROWS),
                block_tiles: count(attention::BLOCK_TILES),
                block_keys: count(attention::block_keys::<I>(path)),
                caches,
            };
            in_floats(variant, CpuSchedule::Attention(schedule))
        };
        match family.op {
            Op::Gemv => vec![matmul("one_row", MatmulPath::OneRow)],
            Op::Gemm | Op::Conv2d => {
                let mut variants = vec![
                    matmul("few_rows", MatmulPath::FewRows),
                    matmul("skinny", MatmulPath::Skinny),
                    matmul("shallow", MatmulPath::Shallow),
                    matmul("blocked", MatmulPath::Blocked),
                ];
                if family.op == Op::Conv2d {
                    let tile_pixels = count(depthwise::TILE_PIXELS);
                    let regimes = [
                        ("depthwise", false, false),
                        ("depthwise_strided", false, true),
                        ("depthwise_wide", true, false),
                        ("depthwise_wide_strided", true, true),
                    ];
                    variants.extend(regimes.map(|(variant, is_wide, is_strided)| {
                        let schedule = DepthwiseSchedule {
                            is_wide,
                            is_strided,
                            threads,
                            lanes,
                            tile_pixels,
                            caches,
                        };
                        in_floats(variant, CpuSchedule::Depthwise(schedule))
                    }));
                }
                variants
            }
            Op::Attention => vec![
                attention("few_rows", AttentionPath::FewRows),
                attention("blocked", AttentionPath::Blocked),
                attention("unfused", AttentionPath::Unfused),
                attention("unfused_few_rows", AttentionPath::UnfusedFewRows),
            ],
            Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
                vec![kernel("stream", CpuSchedule::Elementwise(ElementwiseSchedule { threads }))]
            }
            Op::Spmm => {
                let schedule = SpmmSchedule {
                    threads,
                    tile_cols: count(spmm::tile_cols::<I>()),
                    block_depth: count(spmm::block_depth::<I>()),
                    pass_rows: count(spmm::PASS_ROWS),
                    caches,
                };
                vec![kernel("runs", CpuSchedule::Spmm(schedule))]
            }
            Op::Softmax | Op::Layernorm | Op::Rmsnorm => {
                let mut variants = vec![
                    rows("short_rows", RowsPath::ShortRows),
                    rows("whole_rows", RowsPath::WholeRows),
                    rows("aligned_rows", RowsPath::AlignedRows),
                    rows("split_rows", RowsPath::SplitRows),
                ];
                variants.push(match family.op {
                    Op::Softmax => rows("unfused", RowsPath::Unfused),
                    _ => rows("tiled_rows", RowsPath::TiledRows),
                });
                variants
            }
        }
    }
}

struct Build<'a> {
    schedule: &'a CpuSchedule,
    workload: &'a Workload,
}

impl WithIsa for Build<'_> {
    type Output = Option<Box<dyn Program>>;

    fn call<I: Isa>(self, isa: I) -> Self::Output {
        let format = self.workload.format();
        match (self.schedule, self.workload.shape()) {
            (CpuSchedule::Matmul(schedule), Shape::Matmul(shape)) => {
                Some(matmul::program(isa, schedule, format, shape, None))
            }
            (CpuSchedule::Conv2d(Conv2dSchedule { product }), Shape::Conv2d(shape)) => {
                Some(matmul::program(isa, product, format, shape.as_matmul(), Some(shape)))
            }
            (CpuSchedule::Depthwise(schedule), Shape::Conv2d(shape)) if shape.is_depthwise() => {
                Some(depthwise::program(isa, schedule, format, shape))
            }
            (CpuSchedule::Attention(schedule), Shape::Attention(shape)) => {
                Some(attention::program(isa, schedule, format, shape))
            }
            _ => match format {
                Format::F32 => self.in_floats::<I, F32>(isa),
                Format::F16 => self.in_floats::<I, F16>(isa),
                Format::Bf16 => self.in_floats::<I, Bf16>(isa),
                _ => None,
            },
        }
    }
}

impl Build<'_> {
    fn in_floats<I: Isa, E: Element>(&self, isa: I) -> Option<Box<dyn Program>> {
        match (self.schedule, self.workload.shape()) {
            (CpuSchedule::Elementwise(schedule), Shape::Elementwise(shape)) => {
                Some(elementwise::program::<I, E>(isa, schedule, shape))
            }
            (CpuSchedule::Spmm(schedule), Shape::Spmm(shape)) => {
                Some(spmm::program::<I, E>(isa, schedule, shape))
            }
            (CpuSchedule::Rows(schedule), Shape::Softmax(shape)) => {
                Some(rows::program::<I, E, rows::Softmax>(isa, schedule, shape.rows, shape.cols))
            }
            (CpuSchedule::Rows(schedule), Shape::Norm(shape)) => {
                let build = match shape.centred {
                    true => rows::program::<I, E, rows::Layernorm>,
                    false => rows::program::<I, E, rows::Rmsnorm>,
                };
                Some(build(isa, schedule, shape.rows, shape.cols))
            }
            _ => None,
        }
    }
}
