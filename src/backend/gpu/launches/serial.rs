//! The programs and launches of the kernels for a CPU's OpenCL. A block is one thread.

use super::blocks::{Planes, is_decoded};
use super::{Call, F32_BYTES, Pass, attention, conv2d, pointwise};
use crate::backend::gpu::plan::{Content, Parameter, index};
use crate::backend::gpu::program::Program;
use crate::backend::gpu::sparse::Indices;
use crate::backend::runs::Layout;
use crate::device::schedule::gpu::row_chunks;
use crate::device::schedule::gpu::serial::{
    LANES, SerialElementwise, SerialGemm, SerialGemv, SerialRows, SerialSchedule, SerialSpmm,
};
use crate::error::{Error, Result};
use crate::format::Operand;
use crate::op::{Family, Matmul, NORM_EPSILON, Op, Shape, Spmm, Workload};

/// GEMV reads int2 in steps of this many vectors, and so may read that far into x.
const GEMV_STEP: u64 = 8;
/// With tiles of one row, any slab gives the same layout.
const GEMV_LAYOUT: [u64; 2] = [1, 1024];

pub(super) fn programs(family: Family, schedule: &SerialSchedule) -> Vec<Program> {
    match schedule {
        SerialSchedule::Gemv(own) => {
            vec![gemv_program(family, own), prepare_program(family, GEMV_LAYOUT)]
        }
        SerialSchedule::Gemm(own) => {
            vec![gemm_program(family, own), prepare_program(family, gemm_layout(own))]
        }
        SerialSchedule::Elementwise(own) => vec![elementwise_program(family, own)],
        SerialSchedule::Rows(own) => rows_programs(family, own),
        SerialSchedule::Spmm(own) => vec![spmm_program(family, own)],
        SerialSchedule::Attention(own) => attention::serial_programs(family, own),
        SerialSchedule::Depthwise(own) => conv2d::serial_depthwise_programs(family, own).into(),
    }
}

impl Call {
    pub(super) fn serial(&mut self, schedule: &SerialSchedule, workload: &Workload) -> Result<()> {
        match (schedule, workload.shape()) {
            (SerialSchedule::Gemv(own), Shape::Matmul(shape)) => self.serial_gemv(own, shape),
            (SerialSchedule::Gemm(own), Shape::Matmul(shape)) => self.serial_gemm(own, shape),
            (SerialSchedule::Elementwise(own), Shape::Elementwise(shape)) => self.plan.launch(
                elementwise_program(self.family, own),
                [shape.n.div_ceil(LANES * u64::from(own.piece.get())), 1, 0],
                &[self.inputs[0], self.inputs[1], self.inputs[2], self.output],
                &[shape.n / LANES, shape.n % LANES],
            ),
            (SerialSchedule::Spmm(own), Shape::Spmm(shape)) => self.serial_spmm(own, shape),
            (SerialSchedule::Attention(own), Shape::Attention(shape)) => {
                self.serial_attention(own, shape)
            }
            (SerialSchedule::Depthwise(own), Shape::Conv2d(shape)) => {
                self.serial_depthwise(own, shape)
            }
            (SerialSchedule::Rows(own), _) => self.serial_rows(own, workload.output()),
            _ => Err(Error::input(format!("no serial kernel of {} runs it", self.family))),
        }
    }

    /// x in f32, with `vectors` in each row, and its row scales.
    fn prepare(&mut self, shape: Matmul, vectors: u64, layout: [u64; 2]) -> Result<[Parameter; 2]> {
        let tiles = shape.m.div_ceil(layout[0]);
        let rows = shape.batch * tiles * layout[0];
        let bytes = rows.saturating_mul(vectors * LANES * F32_BYTES);
        let prepared = self.plan.region(Content::Scratch, bytes);
        let scales = self.plan.region(Content::Scratch, rows * F32_BYTES);
        self.plan.launch(
            prepare_program(self.family, layout),
            [rows, 1, 0],
            &[self.inputs[0], prepared, scales],
            &[shape.m, shape.k, row_chunks(self.family.act, shape.k), vectors, tiles],
        )?;
        Ok([prepared, scales])
    }

    fn serial_gemv(&mut self, schedule: &SerialGemv, shape: Matmul) -> Result<()> {
        let vectors = shape.k.div_ceil(LANES).next_multiple_of(GEMV_STEP);
        let [x, x_scale] = self.prepare(shape, vectors, GEMV_LAYOUT)?;
        let run = schedule.run(shape);
        let (w, Planes { scales, tails }) = (self.inputs[1], self.planes[1]);
        let pointers: &[Parameter] = match is_decoded(self.family.format) {
            true => &[x, w, scales, tails, self.weight_scales, self.output],
            false => &[x, x_scale, w, self.weight_scales, self.output],
        };
        self.plan.launch(
            gemv_program(self.family, schedule),
            [run.div_ceil(schedule.rows.get().into()), 1, 0],
            pointers,
            &[shape.n, shape.k, row_chunks(self.family.format, shape.k), run],
        )
    }

    fn serial_gemm(&mut self, schedule: &SerialGemm, shape: Matmul) -> Result<()> {
        let [x, x_scales] = self.prepare(shape, shape.k.div_ceil(LANES), gemm_layout(schedule))?;
        let chunks = row_chunks(self.family.format, shape.k);
        let y_chunks = row_chunks(self.family.act, shape.n);
        self.plan.launch(
            gemm_program(self.family, schedule),
            [schedule.blocks(shape), 1, 0],
            &[x, self.inputs[1], x_scales, self.gemm_scales(), self.inputs[2], self.output],
            &[shape.m, shape.n, shape.k, chunks, y_chunks, shape.bias.into()],
        )
    }

    fn serial_spmm(&mut self, schedule: &SerialSpmm, shape: Spmm) -> Result<()> {
        let layout = Layout::new(&schedule.tiles, shape, 1);
        let [_, columns, runs, most] = layout.bounds().map(|words| words as u64);
        index(most)?;
        let indices = Indices::Runs(layout);
        let indices = self.plan.region(Content::Indices(indices), indices.bytes());
        let (passes, chunks) = (layout.passes as u64, row_chunks(self.family.act, shape.n));
        let tiles = shape.n.div_ceil(schedule.tiles.tile_cols.get().into());
        self.plan.launch(
            spmm_program(self.family, schedule),
            [passes.saturating_mul(tiles), 1, 0],
            &[self.inputs[0], self.inputs[1], indices, self.output],
            &[shape.m, shape.n, shape.k, chunks, passes, layout.blocks as u64, columns, runs],
        )
    }

    fn serial_rows(&mut self, schedule: &SerialRows, output: Operand) -> Result<()> {
        let summaries = match schedule.fused {
            true => Parameter::Null,
            false => self.plan.region(Content::Scratch, output.rows.saturating_mul(2 * F32_BYTES)),
        };
        let pointers = [self.inputs[0], self.inputs[1], self.inputs[2], self.output, summaries];
        let numbers = [output.cols, row_chunks(output.format, output.cols)];
        (rows_programs(self.family, schedule).into_iter())
            .try_for_each(|pass| self.plan.launch(pass, [output.rows, 1, 0], &pointers, &numbers))
    }
}

pub(super) fn program(stem: &str, body: &str, family: Family) -> Program {
    Program::for_family(&format!("serial_{stem}"), &format!("serial/{body}.cl"), family)
        .define("ACT", family.act)
        .define("WEIGHTS", family.format)
}

/// The rows of a tile, and the vectors of a slab.
fn gemm_layout(schedule: &SerialGemm) -> [u64; 2] {
    [schedule.tile_rows, schedule.slab].map(|size| size.get().into())
}

fn prepare_program(family: Family, [tile_rows, slab]: [u64; 2]) -> Program {
    // Decoded weights all take x as it is, so one program serves them.
    let format = if is_decoded(family.format) { family.act } else { family.format };
    let family = Family { format, ..family };
    program("prepare", "prepare", family).define("TILE_ROWS", tile_rows).define("SLAB", slab)
}

fn gemv_program(family: Family, schedule: &SerialGemv) -> Program {
    program("gemv", if is_decoded(family.format) { "gemv_blocks" } else { "gemv" }, family)
        .define("STREAMS", schedule.streams)
        .define("ROWS", schedule.rows)
}

fn gemm_program(family: Family, schedule: &SerialGemm) -> Program {
    program("gemm", "gemm", family)
        .define("TILE_ROWS", schedule.tile_rows)
        .define("TILE_VECTORS", schedule.tile_vectors)
        .define("BLOCK_ROWS", schedule.block_rows)
        .define("BLOCK_VECTORS", schedule.block_vectors)
        .define("SLAB", schedule.slab)
}

fn elementwise_program(family: Family, schedule: &SerialElementwise) -> Program {
    pointwise(program(family.op.name(), "elementwise", family), family.op)
        .define("PIECE", schedule.piece)
}

fn spmm_program(family: Family, schedule: &SerialSpmm) -> Program {
    program("spmm", "spmm", family)
        .define("TILE_VECTORS", u64::from(schedule.tiles.tile_cols.get()) / LANES)
        .define("BLOCK_DEPTH", schedule.tiles.block_depth)
        .define("PASS_ROWS", schedule.tiles.pass_rows)
        .define("SETS", schedule.sets)
}

/// In the order of their launches.
fn rows_programs(family: Family, schedule: &SerialRows) -> Vec<Program> {
    let passes: &[Pass] =
        if schedule.fused { &[Pass::Whole] } else { &[Pass::Summarise, Pass::Finish] };
    let of_pass = |pass: &Pass| {
        program(&format!("{}{}", family.op, pass.suffix()), "rows", family)
            .define("SOFTMAX", u8::from(family.op == Op::Softmax))
            .define("CENTRED", u8::from(family.op == Op::Layernorm))
            .define("EPSILON", format!("{NORM_EPSILON:e}f"))
            .define("PASS", *pass as u8)
    };
    passes.iter().map(of_pass).collect()
}
