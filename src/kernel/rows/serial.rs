//! `softmax` and the norms on a CPU's OpenCL: two or three passes over each row.

use serde::{Deserialize, Serialize};

use super::pass::Pass;
use crate::backend::gpu::dispatch::{Content, Parameter};
use crate::backend::gpu::layout::{LANES, row_chunks};
use crate::backend::gpu::program::GpuProgram;
use crate::device::Caches;
use crate::error::Result;
use crate::kernel::gpu::call::{F32_BYTES, GpuCall};
use crate::kernel::gpu::serial::streams_long;
use crate::kernel::gpu::{GpuKernel, serial};
use crate::model::{Basis, Costs, Term};
use crate::op::{Family, Workload};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SerialRows {
    /// Unfused, all rows are summarised in a launch of their own.
    pub fused: bool,
    pub caches: Caches,
}

impl Costs for SerialRows {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let one_pass = workload.cost().bytes() == workload.footprint();
        (one_pass == self.fused).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let output = workload.output();
        let (rows, vectors) = (output.rows as f64, output.cols.div_ceil(LANES) as f64);
        let row_bytes = output.format.row_code_bytes(output.cols) as f64;
        let (bytes, inputs) = (rows * row_bytes, workload.inputs().len() as f64);
        // What is read between two passes over an element.
        let reused = if self.fused { (inputs + 1.0) * row_bytes } else { bytes };
        vec![
            Term::launch(),
            Term::serial("rows", Basis::LOOP, rows),
            Term::serial(
                "unaligned_rows",
                Basis::LOOP,
                rows * f64::from(!output.cols.is_multiple_of(LANES)),
            ),
            Term::compute("vectors", Basis::STEP, rows * vectors),
            Term::streamed("bytes", workload.footprint().get() as f64),
            Term::serial("bytes_past_l1", Basis::L2_BYTE, bytes * self.caches.past_l1(reused)),
            Term::serial("bytes_past_l2", Basis::L3_BYTE, bytes * self.caches.past_l2(reused)),
        ]
    }

    fn is_large(&self, workload: &Workload) -> bool {
        workload.output().cols >= 512 && streams_long(workload)
    }
}

impl GpuKernel for SerialRows {
    /// In the order of their launches.
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        let passes: &[Pass] =
            if self.fused { &[Pass::Whole] } else { &[Pass::Summarise, Pass::Finish] };
        let source = |stem: &str| serial::program(stem, "rows/serial.cl", family);
        passes.iter().map(|pass| pass.program(family.op, source)).collect()
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let output = workload.output();
        let summaries = match self.fused {
            true => Parameter::Null,
            false => {
                call.dispatch.region(Content::Scratch, output.rows.saturating_mul(2 * F32_BYTES))
            }
        };
        let pointers = [call.inputs[0], call.inputs[1], call.inputs[2], call.output, summaries];
        let numbers = [output.cols, row_chunks(output.format, output.cols)];
        (self.programs(call.family).into_iter()).try_for_each(|pass| {
            call.dispatch.launch(pass, [output.rows, 1, 0], &pointers, &numbers)
        })
    }
}
