//! Our CPU kernels beside OpenBLAS, oneDNN and ggml, on one thread and on all.
//!
//!     tests/benches/install-peers
//!     cargo bench --bench peers [-- WORKLOAD...]

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

/// Each makes OpenBLAS, oneDNN or OpenMP do other than its best.
const HINDERING_VARIABLES: [&str; 6] = [
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OPENBLAS_NUM_THREADS",
    "ONEDNN_MAX_CPU_ISA",
    "OMP_PROC_BIND",
    "OMP_WAIT_POLICY",
];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers");
    let peers = std::env::var_os("ROOFTEST_PEERS").or(installed.exists().then(|| installed.into()));
    if peers.is_none() {
        eprintln!("There are no peers yet: tests/benches/install-peers installs them.\n");
    }
    let workloads: Vec<String> = std::env::args().skip(1).filter(|one| one != "--bench").collect();
    let mut teams = vec![&["--threads", "1"][..]];
    teams.extend((std::thread::available_parallelism()?.get() > 1).then_some(&[][..]));
    for threads in teams {
        let mut bench = Command::new(env!("CARGO_BIN_EXE_rooftest"));
        bench.args(["bench", "--device", "cpu"]).args(threads).args(&workloads);
        bench.envs(peers.iter().map(|folder| ("ROOFTEST_PEERS", folder)));
        for variable in HINDERING_VARIABLES {
            bench.env_remove(variable);
        }
        if !bench.status()?.success() {
            return Ok(ExitCode::FAILURE);
        }
        println!();
    }
    Ok(ExitCode::SUCCESS)
}
