//! Other libraries in the place of our kernels, for the benchmark alone.
//!
//! They are loaded from the folder that `ROOFTEST_PEERS` names, and only then. Each is a [`CpuProgram`], so it
//! gets the same cold pools as ours. A library is offered in each of its ways that may be the fastest.

mod ggml;
mod onednn;
mod openblas;

use std::path::Path;
use std::sync::OnceLock;

use crate::backend::cpu::openmp;
use crate::backend::cpu::program::CpuProgram;
use crate::error::{Error, Result};
use crate::format::{Operand, Tensor};
use crate::op::Workload;
use ggml::Ggml;
use onednn::OneDnn;
use openblas::OpenBlas;

const FOLDER_VARIABLE: &str = "ROOFTEST_PEERS";

/// A name for people, and what runs one workload.
pub(super) type Peer = (String, Box<dyn CpuProgram>);

/// They stay loaded, since threads of theirs outlive any call.
struct Libraries {
    openmp: openmp::OpenMp,
    openblas: OpenBlas,
    onednn: OneDnn,
    ggml: Ggml,
}

/// Every peer that does this workload's job on these CPUs. The first call must come from a thread that
/// is not pinned, since OpenMP then counts the processors.
pub(super) fn peers(workload: &Workload, cpus: &[usize]) -> Result<Vec<Peer>> {
    static LIBRARIES: OnceLock<Option<Result<Libraries, String>>> = OnceLock::new();
    let folder = || std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
    let loaded = LIBRARIES.get_or_init(|| folder().map(|folder| load(folder.as_ref())));
    let libraries = match loaded {
        None => return Ok(Vec::new()),
        Some(Err(why)) => return Err(Error::input(why).context(FOLDER_VARIABLE)),
        Some(Ok(libraries)) => libraries,
    };
    let team = libraries.openmp.team(cpus);
    let mut peers = libraries.openblas.peers(workload, &team);
    peers.extend(libraries.onednn.peers(workload, &team));
    peers.extend(libraries.ggml.peers(workload, &team));
    Ok(peers)
}

fn load(prefix: &Path) -> Result<Libraries, String> {
    let folder = prefix.join("lib");
    Ok(Libraries {
        // First, so that the others find it loaded and start no runtime of their own.
        openmp: openmp::OpenMp::load(&folder)?,
        openblas: OpenBlas::load(&folder)?,
        onednn: OneDnn::load(&folder)?,
        ggml: Ggml::load(&folder)?,
    })
}

fn row_as_f32(tensor: &Tensor, row: usize) -> Vec<f32> {
    tensor.row_values(row).into_iter().map(|value| value as f32).collect()
}

/// Four-byte outputs as the workload's own, by `value(row, col, bytes)`.
fn convert_output(
    output: &Operand,
    words: &[u8],
    value: impl Fn(usize, usize, [u8; 4]) -> f32,
) -> Result<Tensor> {
    let words = words.as_chunks().0;
    let (rows, cols) = (output.rows as usize, output.cols as usize);
    Tensor::from_fn(output.format, rows, cols, |row, col| value(row, col, words[row * cols + col]))
}
