//! `bench`: our kernels beside the measured roofs and other libraries.

use rooftest::Suite;

use super::live::{Live, on_all_threads};
use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
#[command(mut_arg("threads", on_all_threads))]
pub struct Arguments {
    /// Such as gemm:m=4096,n=4096,k=4096,format=f16 [default: those of the benchmark suite]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,

    #[command(flatten)]
    live: Live,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let suite = match arguments.workloads.as_slice() {
        [] => Suite::load("benchmark")?,
        texts => Suite::of(super::parse_workloads(texts)?),
    };
    let benchmark = with_bar(arguments.live.gate()?, |gate| gate.benchmark(&suite))?;
    output.print(&benchmark, &benchmark)?;
    Ok(Exit::Passed)
}
