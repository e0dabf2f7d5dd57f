//! The programs and launches of CUDA's `gemm`.

use super::gemm::{Engine, GpuGemm};
use super::quantise::quantiser;
use crate::backend::gpu::dispatch::{Content, Parameter, index};
use crate::backend::gpu::layout::{CHUNK_BYTES, row_chunks};
use crate::backend::gpu::program::GpuProgram;
use crate::error::Result;
use crate::kernel::gpu::call::{F32_BYTES, GpuCall};
use crate::kernel::gpu::{GpuKernel, Resident};
use crate::op::{Family, Shape, Workload};

const FINISH_THREADS: u64 = 128;
/// kernels/matmul/output.h explains it.
const X_AS_IT_IS: &str = "X_AS_IT_IS";

impl GpuKernel for GpuGemm {
    fn programs(&self, family: Family) -> Vec<GpuProgram> {
        [gemm_program(family, self), finish_program(family, self.engine)]
            .into_iter()
            .chain(quantiser(family).filter(|_| self.engine != Engine::Widened))
            .collect()
    }

    fn launch(&self, call: &mut GpuCall, workload: &Workload) -> Result<()> {
        let Shape::Matmul(shape) = workload.shape() else { return Err(call.mismatch()) };
        let Family { format, act, .. } = call.family;
        let [x, x_scales] = match self.engine {
            Engine::Widened => [call.inputs[0], Parameter::Null],
            _ => call.activations(shape, self.machine)?,
        };
        let grid = self.grid(shape, call.family);
        let y_chunks = row_chunks(act, shape.n);
        let y_cols = y_chunks * CHUNK_BYTES / act.row_code_bytes(1);
        let outputs = u64::from(index(shape.batch * shape.m)?) * u64::from(index(y_cols)?);
        let partials = match grid.splits {
            1 => Parameter::Null,
            splits => {
                call.dispatch.region(Content::Scratch, outputs.saturating_mul(splits * F32_BYTES))
            }
        };
        let pointers = [
            x,
            call.inputs[1],
            call.planes[1].tails,
            x_scales,
            call.gemm_scales(),
            call.inputs[2],
            call.output,
            partials,
        ];
        let numbers = [shape.m, shape.n, shape.batch, y_chunks, shape.bias.into(), grid.splits];
        let last = match self.engine {
            Engine::Widened => vec![row_chunks(act, shape.k)],
            _ => vec![grid.tasks, grid.blocks],
        };
        call.dispatch.launch(
            gemm_program(call.family, self),
            [grid.blocks, self.tile.threads(), self.shared_bytes(format)],
            &pointers,
            &[&numbers[..], &[grid.chunks, grid.k_tiles, grid.band], &last].concat(),
        )?;
        if grid.splits > 1 {
            let blocks = u64::from(index(outputs / 8)?).div_ceil(FINISH_THREADS);
            call.dispatch.launch(
                finish_program(call.family, self.engine),
                [blocks, FINISH_THREADS, 0],
                &pointers[3..],
                &numbers,
            )?;
        }
        Ok(())
    }

    fn set_occupancy(&mut self, family: Family, resident: Resident) -> Result<()> {
        self.resident_blocks = resident(self.tile.threads(), self.shared_bytes(family.format))?;
        Ok(())
    }
}

fn gemm_program(family: Family, schedule: &GpuGemm) -> GpuProgram {
    let tile = schedule.tile;
    let of_body = |body| GpuProgram::for_family(&format!("gemm_{}", schedule.name()), body, family);
    let of_engine = |engine| of_body("matmul/gemm.cu").define("ENGINE", engine);
    let program = match schedule.engine {
        Engine::Vector => of_engine("VECTOR"),
        Engine::Wmma => of_engine("WMMA"),
        Engine::Mma => of_engine("MMA_SYNC"),
        Engine::Widened => of_body("matmul/gemm_widened.cu").define(X_AS_IT_IS, 1),
    };
    program
        .define("TILE_M", tile.m)
        .define("TILE_N", tile.n)
        .define("WARP_M", tile.warp_m)
        .define("WARP_N", tile.warp_n)
        .define("X_WIDTH", tile.k_tile_chunks)
        .define("STAGES", tile.stages)
        .define("MIN_BLOCKS", tile.min_blocks)
}

fn finish_program(family: Family, engine: Engine) -> GpuProgram {
    let named = |stem| {
        GpuProgram::for_family(stem, "matmul/finish.cu", family).define("THREADS", FINISH_THREADS)
    };
    // Block scales are in the partial sums already, whatever the engine.
    match engine == Engine::Widened && family.format.has_row_scale() {
        true => named("gemm_finish_widened").define(X_AS_IT_IS, 1),
        false => named("gemm_finish"),
    }
}
