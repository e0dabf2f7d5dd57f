//! `count`: FLOPs, bytes and intensity.

use rooftest::{Bytes, Flops, Workload};
use serde::Serialize;

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::{grouped, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as gemv:n=4096,k=4096,format=f16
    #[arg(required = true, value_name = "WORKLOAD")]
    workloads: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    workloads: Vec<Count>,
}

#[derive(Serialize)]
pub(super) struct Count {
    pub workload: String,
    flops: Flops,
    bytes: Bytes,
    pub intensity: f64,
}

impl Count {
    pub(super) fn of(workload: &Workload) -> Self {
        let cost = workload.cost();
        let (flops, bytes, intensity) = (cost.flops(), cost.bytes(), cost.intensity());
        Self { workload: workload.to_string(), flops, bytes, intensity }
    }
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let workloads = super::parse_workloads(&arguments.workloads)?;
    let report = Report { workloads: workloads.iter().map(Count::of).collect() };
    let rows = report.workloads.iter().map(|count| {
        let (flops, bytes) = (grouped(count.flops.get()), grouped(count.bytes.get()));
        [count.workload.clone(), flops, bytes, intensity(count.intensity)]
    });
    output.print(&report, table(["workload", ">FLOPs", ">bytes", ">FLOP/B"], rows))?;
    Ok(Exit::Passed)
}

/// Elementwise operators need more decimals than products do.
pub(super) fn intensity(flops_per_byte: f64) -> String {
    let decimals = if flops_per_byte < 1.0 { 4 } else { 2 };
    format!("{flops_per_byte:.decimals$}")
}
