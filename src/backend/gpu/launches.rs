//! Turns a kernel's schedule and a workload into programs and launches.

mod attention;
mod blocks;
mod conv2d;
mod serial;
mod tiled;

use super::plan::{Content, Parameter, Plan, index};
use super::program::Program;
use super::sparse::Indices;
use crate::backend::PEER_PREFIX;
use crate::device::Kernel;
use crate::device::schedule::Schedule;
use crate::device::schedule::gpu::{
    CHUNK_BYTES, ElementwiseSchedule, Engine, GemmSchedule, GemvSchedule, GpuSchedule, Machine,
    RowsSchedule, Span, SpmmSchedule, Team, WARP, padded_cols, row_chunks,
};
use crate::error::{Error, Result};
use crate::format::Operand;
use crate::op::{
    Elementwise, Family, GELU_COEFFICIENTS, Matmul, NORM_EPSILON, Op, Shape, Spmm, Workload,
};
use blocks::{Planes, is_decoded, quantises_blocks};

const F32_BYTES: u64 = 4;
/// The largest of the `Summary` types in kernels/rows/.
const SUMMARY_BYTES: u64 = 16;
/// One summary from each warp of the largest block.
pub(super) const TEAM_SHARED_BYTES: u64 = WARP * SUMMARY_BYTES;
const FINISH_THREADS: u64 = 128;

/// The passes of kernels/rows.cu, by their numbers there.
#[derive(Clone, Copy)]
enum Pass {
    Whole,
    Summarise,
    Merge,
    Finish,
}

impl Pass {
    fn suffix(self) -> &'static str {
        ["", "_summarise", "_merge", "_finish"][self as usize]
    }
}

/// Every program that the schedule may launch. The first does the bulk of the work.
pub(super) fn programs(family: Family, schedule: &GpuSchedule) -> Vec<Program> {
    let mut programs = match schedule {
        GpuSchedule::Gemv(schedule) => vec![gemv_program(family, schedule)],
        GpuSchedule::Gemm(schedule) => vec![gemm_program(family, schedule), finish_program(family)],
        GpuSchedule::Elementwise(schedule) => vec![elementwise_program(family, schedule)],
        GpuSchedule::Spmm(schedule) => vec![spmm_program(family, schedule)],
        GpuSchedule::Rows(schedule) => {
            let passes: &[Pass] = match schedule.span {
                Span::Segments => &[Pass::Finish, Pass::Summarise, Pass::Merge],
                Span::Warp | Span::Block | Span::WideBlock => &[Pass::Whole],
            };
            passes.iter().map(|pass| rows_program(family, schedule, *pass)).collect()
        }
        GpuSchedule::Tiled(schedule) => vec![tiled::tiled_program(family, schedule.tile)],
        GpuSchedule::Naive(_) => vec![tiled::naive_program(family)],
        GpuSchedule::Serial(schedule) => return serial::programs(family, schedule),
        GpuSchedule::Attention(schedule) => return attention::programs(family, schedule),
        GpuSchedule::Conv(schedule) => return conv2d::programs(family, schedule),
        GpuSchedule::Depthwise(schedule) => {
            return vec![conv2d::depthwise_program(family, schedule)];
        }
    };
    programs.extend(family.format.has_row_scale().then(|| quantise_program(family)));
    // OpenCL's GEMMs multiply in f32 in any case, so they leave x as it is.
    if quantises_blocks(family.format)
        && matches!(schedule, GpuSchedule::Gemv(_) | GpuSchedule::Gemm(_))
    {
        programs.push(blocks::quantise_program(family));
    }
    programs
}

pub(super) fn plan(kernel: &Kernel, workload: &Workload) -> Result<Plan> {
    let mut call = Call::new(workload);
    let runs = kernel.family == workload.family() && kernel.rank(workload).is_some();
    match &kernel.schedule {
        Schedule::Gpu(schedule) if runs => call.launch_all(schedule, workload),
        _ => Err(cannot_run(kernel)),
    }
    .map_err(|error| error.context(workload))?;
    call.plan.by_peer = kernel.variant.starts_with(PEER_PREFIX).then(|| workload.clone());
    Ok(call.plan)
}

fn cannot_run(kernel: &Kernel) -> Error {
    Error::input(format!("the GPU kernel {} for {} cannot run it", kernel.variant, kernel.family))
}

pub(super) fn device_bytes(operand: &Operand) -> u64 {
    (row_chunks(operand.format, operand.cols).saturating_mul(CHUNK_BYTES))
        .saturating_mul(operand.rows)
}

/// A plan in the making, with the regions of the workload's operands.
struct Call {
    plan: Plan,
    family: Family,
    /// Null past the workload's last input.
    inputs: [Parameter; 3],
    /// Those of their rows, or of the whole tensor.
    weight_scales: Parameter,
    /// Of each input.
    planes: [Planes; 3],
    output: Parameter,
}

impl Call {
    fn new(workload: &Workload) -> Self {
        let mut plan = Plan::default();
        let (mut inputs, mut weight_scales) = ([Parameter::Null; 3], Parameter::Null);
        let mut planes = [Planes::NONE; 3];
        for (slot, input) in workload.inputs().into_iter().enumerate() {
            // A matrix of zeros stores no values, and no driver allocates nothing.
            let bytes = device_bytes(&input).max(CHUNK_BYTES);
            inputs[slot] = plan.region(Content::Codes(input.format), bytes);
            let scales = input.format.outer_scales(input.rows as usize) as u64;
            if scales > 0 {
                weight_scales = plan.region(Content::Scales, scales * F32_BYTES);
            }
            if input.format.block_scale_bytes() > 0 {
                planes[slot] = Planes::of(&input, workload.op(), &mut plan);
            }
        }
        let output = plan.region(Content::Output, device_bytes(&workload.output()));
        Self { plan, family: workload.family(), inputs, weight_scales, planes, output }
    }

    fn launch_all(&mut self, schedule: &GpuSchedule, workload: &Workload) -> Result<()> {
        match (schedule, workload.shape()) {
            (GpuSchedule::Gemv(own), Shape::Matmul(shape)) => self.gemv(own, shape),
            (GpuSchedule::Gemm(own), Shape::Matmul(shape)) => self.gemm(own, shape),
            (GpuSchedule::Elementwise(own), Shape::Elementwise(shape)) => {
                self.elementwise(own, shape.n)
            }
            (GpuSchedule::Spmm(own), Shape::Spmm(shape)) => self.spmm(own, shape),
            (GpuSchedule::Rows(own), _) => self.rows(own, workload),
            (GpuSchedule::Attention(own), Shape::Attention(shape)) => self.attention(own, shape),
            (GpuSchedule::Conv(own), _) => self.conv2d(own, workload),
            (GpuSchedule::Depthwise(own), Shape::Conv2d(shape)) => self.depthwise(own, shape),
            (GpuSchedule::Tiled(own), Shape::Matmul(shape)) => self.tiled(own, shape),
            (GpuSchedule::Naive(own), Shape::Matmul(shape)) => self.naive(own, shape),
            (GpuSchedule::Serial(own), _) => self.serial(own, workload),
            _ => Err(Error::input(format!("this kernel of {} cannot run it", self.family))),
        }
    }

    /// x and its scales as the product reads them: quantised first, for integer weights.
    fn activations(&mut self, shape: Matmul, machine: Machine) -> Result<[Parameter; 2]> {
        let Family { format, act, .. } = self.family;
        if quantises_blocks(format) {
            return self.quantised_blocks(shape);
        }
        if !format.has_row_scale() {
            return Ok([self.inputs[0], Parameter::Null]);
        }
        let rows = shape.batch * shape.m;
        let groups = padded_cols(format, shape.k) / 8;
        let codes = self.plan.region(Content::Scratch, rows.saturating_mul(groups * 8));
        let scales = self.plan.region(Content::Scratch, rows * F32_BYTES);
        let team =
            Team::of(groups.div_ceil(quantise_depth(self.family)).min(machine.largest_block()));
        self.plan.launch(
            quantise_program(self.family),
            [team.blocks(rows), team.block_threads, TEAM_SHARED_BYTES],
            &[self.inputs[0], codes, scales],
            &[rows, row_chunks(act, shape.k), groups, team.size],
        )?;
        Ok([codes, scales])
    }

    fn gemv(&mut self, schedule: &GemvSchedule, shape: Matmul) -> Result<()> {
        let [x, x_scale] = self.activations(shape, schedule.machine)?;
        let grid = schedule.grid(shape, self.family.format);
        index(grid.chunks.saturating_mul(schedule.rows.get().into()))?;
        if is_decoded(self.family.format) {
            return self.decoded_gemv(schedule, shape, [x, x_scale]);
        }
        self.plan.launch(
            gemv_program(self.family, schedule),
            [grid.blocks, schedule.threads.get().into(), TEAM_SHARED_BYTES],
            &[x, x_scale, self.inputs[1], self.weight_scales, self.output],
            &[shape.n, grid.chunks, grid.team.ilog2().into()],
        )
    }

    fn gemm(&mut self, schedule: &GemmSchedule, shape: Matmul) -> Result<()> {
        let Family { format, act, .. } = self.family;
        let [x, x_scales] = self.activations(shape, schedule.machine)?;
        let grid = schedule.grid(shape, self.family);
        let y_chunks = row_chunks(act, shape.n);
        let y_cols = y_chunks * CHUNK_BYTES / act.row_code_bytes(1);
        let outputs = u64::from(index(shape.batch * shape.m)?) * u64::from(index(y_cols)?);
        let partials = match grid.splits {
            1 => Parameter::Null,
            splits => {
                self.plan.region(Content::Scratch, outputs.saturating_mul(splits * F32_BYTES))
            }
        };
        let pointers = [
            x,
            self.inputs[1],
            x_scales,
            self.gemm_scales(),
            self.inputs[2],
            self.output,
            partials,
        ];
        let numbers = [shape.m, shape.n, shape.batch, y_chunks, shape.bias.into(), grid.splits];
        self.plan.launch(
            gemm_program(self.family, schedule),
            [grid.blocks, schedule.tile.threads(), schedule.tile.shared_bytes(format)],
            &pointers,
            &[&numbers[..], &[grid.chunks, grid.slabs, grid.band, grid.tasks, grid.blocks]]
                .concat(),
        )?;
        if grid.splits > 1 {
            let blocks = u64::from(index(outputs / 8)?).div_ceil(FINISH_THREADS);
            self.plan.launch(
                finish_program(self.family),
                [blocks, FINISH_THREADS, 0],
                &pointers[2..],
                &numbers,
            )?;
        }
        Ok(())
    }

    fn elementwise(&mut self, schedule: &ElementwiseSchedule, elements: u64) -> Result<()> {
        let chunks = row_chunks(self.family.format, elements);
        let threads = u64::from(schedule.threads.get());
        self.plan.launch(
            elementwise_program(self.family, schedule),
            [chunks.div_ceil(threads * u64::from(schedule.depth.get())), threads, 0],
            &[self.inputs[0], self.inputs[1], self.inputs[2], self.output],
            &[chunks],
        )
    }

    fn spmm(&mut self, schedule: &SpmmSchedule, shape: Spmm) -> Result<()> {
        let (grid, indices) = (schedule.grid(shape, self.family.format), Indices::Csr(shape));
        index(shape.m.saturating_add(shape.nonzeros()))?;
        let offsets = self.plan.region(Content::Indices(indices), indices.bytes());
        self.plan.launch(
            spmm_program(self.family, schedule),
            [grid.panels.saturating_mul(grid.panel_blocks), schedule.threads.get().into(), 0],
            &[self.inputs[0], self.inputs[1], offsets, self.output],
            &[shape.m, grid.chunks, grid.team.ilog2().into(), grid.panel_blocks],
        )
    }

    fn rows(&mut self, schedule: &RowsSchedule, workload: &Workload) -> Result<()> {
        let grid = schedule.grid(workload);
        let pieces = u64::from(index(grid.rows * grid.segments)?);
        let summaries = match schedule.span {
            Span::Segments => self.plan.region(Content::Scratch, pieces * SUMMARY_BYTES),
            Span::Warp | Span::Block | Span::WideBlock => Parameter::Null,
        };
        let program = |pass| rows_program(self.family, schedule, pass);
        let geometry = [grid.team.blocks(pieces), grid.team.block_threads, TEAM_SHARED_BYTES];
        let pointers = [self.inputs[0], self.inputs[1], self.inputs[2], self.output, summaries];
        let numbers = [grid.rows, grid.cols, grid.chunks, grid.segments, grid.team.size];
        if schedule.span != Span::Segments {
            return self.plan.launch(program(Pass::Whole), geometry, &pointers, &numbers);
        }
        self.plan.launch(program(Pass::Summarise), geometry, &pointers, &numbers)?;
        let team = Team::of(grid.segments.min(schedule.machine.largest_block()));
        self.plan.launch(
            program(Pass::Merge),
            [team.blocks(grid.rows), team.block_threads, TEAM_SHARED_BYTES],
            &[summaries],
            &[grid.rows, grid.segments, team.size],
        )?;
        self.plan.launch(program(Pass::Finish), geometry, &pointers, &numbers)
    }
}

fn gemv_program(family: Family, schedule: &GemvSchedule) -> Program {
    let body = if is_decoded(family.format) { "gemv_blocks.cu" } else { "gemv.cu" };
    Program::for_family("gemv", body, family)
        .define("THREADS", schedule.threads)
        .define("ROWS", schedule.rows)
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}

fn gemm_program(family: Family, schedule: &GemmSchedule) -> Program {
    let tile = schedule.tile;
    let (name, engine) = match schedule.engine {
        Engine::Vector => ("vector", "VECTOR"),
        Engine::Wmma => ("wmma", "WMMA"),
        Engine::Mma => ("mma", "MMA_SYNC"),
    };
    Program::for_family(&format!("gemm_{name}_{}x{}", tile.m, tile.n), "gemm.cu", family)
        .define("ENGINE", engine)
        .define("TILE_M", tile.m)
        .define("TILE_N", tile.n)
        .define("WARP_M", tile.warp_m)
        .define("WARP_N", tile.warp_n)
        .define("X_WIDTH", tile.slab_chunks)
        .define("STAGES", tile.stages)
        .define("MIN_BLOCKS", tile.min_blocks)
}

fn finish_program(family: Family) -> Program {
    Program::for_family("gemm_finish", "gemm/finish.cu", family).define("THREADS", FINISH_THREADS)
}

fn quantise_program(family: Family) -> Program {
    Program::for_family("quantise", "quantise.cu", family).define("DEPTH", quantise_depth(family))
}

/// One row wants many threads, to be done soon; many rows want more loads in flight in each.
fn quantise_depth(family: Family) -> u64 {
    if family.op == Op::Gemv { 2 } else { 4 }
}

fn elementwise_program(family: Family, schedule: &ElementwiseSchedule) -> Program {
    pointwise(Program::for_family(family.op.name(), "elementwise.cu", family), family.op)
        .define("THREADS", schedule.threads)
        .define("DEPTH", schedule.depth)
}

/// With the choices of kernels/pointwise.h.
fn pointwise(program: Program, op: Op) -> Program {
    let (function, [linear, cubic]) = (Elementwise::of(op, 1).function, GELU_COEFFICIENTS);
    (program.define("FUNCTION", op.name().to_uppercase()))
        .define("INPUTS", function.inputs())
        .define("GELU_LINEAR", format!("{linear:e}f"))
        .define("GELU_CUBIC", format!("{cubic:e}f"))
}

fn spmm_program(family: Family, schedule: &SpmmSchedule) -> Program {
    Program::for_family("spmm", "spmm.cu", family)
        .define("THREADS", schedule.threads)
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}

fn rows_program(family: Family, schedule: &RowsSchedule, pass: Pass) -> Program {
    Program::for_family(&format!("{}{}", family.op, pass.suffix()), "rows.cu", family)
        .define("SOFTMAX", u8::from(family.op == Op::Softmax))
        .define("CENTRED", u8::from(family.op == Op::Layernorm))
        .define("EPSILON", format!("{NORM_EPSILON:e}f"))
        .define("PASS", pass as u8)
        .define("DEPTH", schedule.depth)
        .define("MIN_BLOCKS", schedule.min_blocks)
}
