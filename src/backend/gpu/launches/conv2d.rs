//! The programs and launches of `conv2d`, on a GPU and in the serial kernels.

use super::{Call, F32_BYTES, device_bytes, serial};
use crate::backend::gpu::plan::{Content, Parameter, index};
use crate::backend::gpu::program::Program;
use crate::device::schedule::gpu::serial::{LANES, SerialDepthwise};
use crate::device::schedule::gpu::{
    CHUNK_BYTES, ConvSchedule, DepthwiseSchedule, GpuSchedule, MOST_DEPTHWISE_TAPS, chunk_elements,
    row_chunks,
};
use crate::error::{Error, Result};
use crate::op::{Axis, Conv2d, Family, Matmul, Op, Workload};

const COPY_THREADS: u64 = 128;
/// The chunks of a patch that a thread copies, which spreads the cost of finding the patch.
const COPY_DEPTH: u64 = 4;
const SERIAL_COPY_ROWS: u64 = 32;

fn of_product(family: Family) -> Family {
    Family { op: Op::Gemm, ..family }
}

fn is_serial(schedule: &ConvSchedule) -> bool {
    matches!(*schedule.product, GpuSchedule::Serial(_))
}

fn gathering(product: Program) -> Program {
    product.renamed(|entry| entry.replacen("gemm", "conv2d", 1)).define("GATHER", 1)
}

pub(super) fn programs(family: Family, schedule: &ConvSchedule) -> Vec<Program> {
    let mut programs = super::programs(of_product(family), &schedule.product);
    if schedule.implicit {
        programs[0] = gathering(programs[0].clone());
    } else {
        programs.push(patches_program(family, schedule));
    }
    programs
}

fn patches_program(family: Family, schedule: &ConvSchedule) -> Program {
    let family = Family { format: family.act, ..family };
    match is_serial(schedule) {
        true => serial::program("patches", "patches", family).define("ROWS", SERIAL_COPY_ROWS),
        false => Program::for_family("patches", "conv2d/patches.cu", family)
            .define("THREADS", COPY_THREADS),
    }
}

pub(super) fn depthwise_program(family: Family, schedule: &DepthwiseSchedule) -> Program {
    Program::for_family("depthwise", "conv2d/depthwise.cu", family)
        .define("THREADS", schedule.threads)
        .define("RUN", schedule.run)
        .define("MIN_BLOCKS", schedule.min_blocks)
}

/// The one that convolves, and the one that turns its filters first.
pub(super) fn serial_depthwise_programs(
    family: Family,
    schedule: &SerialDepthwise,
) -> [Program; 2] {
    let widened = Family { format: family.act, ..family };
    [("depthwise", widened, 0), ("turn_filters", family, 1)].map(|(stem, family, turn)| {
        serial::program(stem, "depthwise", family)
            .define("RUN", schedule.run)
            .define("MOST_TAPS", MOST_DEPTHWISE_TAPS)
            .define("TURN", turn)
    })
}

/// The `WINDOW_PARAMETERS` of kernels/conv2d/window.h.
fn window(shape: Conv2d) -> Result<Vec<u64>> {
    let [height, width] = shape.axes;
    index(shape.batch * height.size * width.size)?;
    let of_axis = |axis: Axis| {
        // With room for the outputs past the end of a line that a thread may look at.
        index((axis.size + 2 * axis.pad).saturating_add(axis.stride.saturating_mul(LANES)))?;
        Ok([axis.size, axis.kernel, axis.stride, axis.pad, axis.dilation, axis.outputs()])
    };
    Ok([of_axis(height)?, of_axis(width)?].concat())
}

impl Call {
    /// The product runs as any GEMM would, on operands that the copies have put in its layout.
    pub(super) fn conv2d(&mut self, schedule: &ConvSchedule, workload: &Workload) -> Result<()> {
        let (shape, product) = ConvSchedule::parts(workload)
            .ok_or_else(|| Error::input("its patches do not fit in 64 bits"))?;
        let (copies, output) = (schedule.copies(shape), self.output);
        for (input, copy) in [(0, copies.patches), (2, copies.bias)] {
            let Some(copy) = copy else { continue };
            let copied = self.plan.region(Content::Scratch, device_bytes(&product.inputs()[input]));
            self.copy_patches(schedule, copy, [self.inputs[input], copied])?;
            self.inputs[input] = copied;
        }
        if copies.outputs.is_some() {
            self.output = self.plan.region(Content::Scratch, device_bytes(&product.output()));
        }
        self.family = of_product(self.family);
        self.launch_all(&schedule.product, &product)?;
        if schedule.implicit {
            let act = self.family.act;
            let chunks = [shape.c_in / chunk_elements(act), row_chunks(act, shape.c_in)];
            let launch = &mut self.plan.launches[0];
            launch.program = gathering(launch.program.clone());
            for number in window(shape)?.into_iter().chain(chunks) {
                launch.parameters.push(Parameter::Number(index(number)?));
            }
        }
        copies
            .outputs
            .map_or(Ok(()), |copy| self.copy_patches(schedule, copy, [self.output, output]))
    }

    fn copy_patches(
        &mut self,
        schedule: &ConvSchedule,
        copy: Conv2d,
        pointers: [Parameter; 2],
    ) -> Result<()> {
        let (Matmul { m, k, batch, .. }, act) = (copy.as_matmul(), self.family.act);
        let (rows, chunks) = (batch * m, row_chunks(act, k));
        index(chunks.saturating_mul(CHUNK_BYTES))?;
        let mut numbers = window(copy)?;
        numbers.extend([copy.c_in / copy.groups, row_chunks(act, copy.c_in), m, rows, chunks]);
        let geometry = if is_serial(schedule) {
            [rows.div_ceil(SERIAL_COPY_ROWS), 1, 0]
        } else {
            // At least a line of the caches at a time, if a row is that long.
            let team = chunks
                .div_ceil(COPY_DEPTH)
                .max(chunks.min(8))
                .min(COPY_THREADS)
                .next_power_of_two();
            numbers.push(team.ilog2().into());
            [rows.div_ceil(COPY_THREADS / team), COPY_THREADS, 0]
        };
        self.plan.launch(patches_program(self.family, schedule), geometry, &pointers, &numbers)
    }

    pub(super) fn depthwise(&mut self, schedule: &DepthwiseSchedule, shape: Conv2d) -> Result<()> {
        let grid = schedule.grid(shape, self.family.act);
        let (pointers, mut numbers) = self.depthwise_parameters(shape, Parameter::Null)?;
        numbers.extend([grid.strip.ilog2().into(), grid.strips]);
        let geometry = [grid.blocks, schedule.threads.get().into(), grid.shared_bytes];
        self.plan.launch(depthwise_program(self.family, schedule), geometry, &pointers, &numbers)
    }

    pub(super) fn serial_depthwise(
        &mut self,
        schedule: &SerialDepthwise,
        shape: Conv2d,
    ) -> Result<()> {
        let vectors = u64::from(index(shape.c_in)?).div_ceil(LANES);
        let filters =
            self.plan.region(Content::Scratch, vectors * (shape.taps() + 1) * LANES * F32_BYTES);
        let (pointers, numbers) = self.depthwise_parameters(shape, filters)?;
        let [convolve, turn] = serial_depthwise_programs(self.family, schedule);
        self.plan.launch(turn, [vectors, 1, 0], &pointers, &numbers)?;
        self.plan.launch(
            convolve,
            [shape.batch * shape.axes[0].outputs(), 1, 0],
            &pointers,
            &numbers,
        )
    }

    /// The `DEPTHWISE_PARAMETERS` of kernels/conv2d/filters.h.
    fn depthwise_parameters(
        &self,
        shape: Conv2d,
        filters: Parameter,
    ) -> Result<([Parameter; 6], Vec<u64>)> {
        let (Family { format, act, .. }, [x, w, bias]) = (self.family, self.inputs);
        index(shape.as_matmul().m)?;
        let lines = shape.batch * shape.axes[0].outputs();
        let mut numbers = window(shape)?;
        numbers.extend([shape.c_in, row_chunks(act, shape.c_in), row_chunks(format, shape.taps())]);
        numbers.extend([lines, shape.bias.into()]);
        Ok(([x, w, self.weight_scales, bias, self.output, filters], numbers))
    }
}
