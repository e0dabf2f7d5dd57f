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
    /// Of attention, whose `flops` are those of its two products.
    #[serde(skip_serializing_if = "Option::is_none")]
    softmax_flops: Option<Flops>,
}

impl Count {
    pub(super) fn of(workload: &Workload) -> Self {
        let cost = workload.cost();
        let (flops, bytes, intensity) = (cost.flops(), cost.bytes(), cost.intensity());
        let softmax_flops = workload.softmax_flops();
        Self { workload: workload.to_string(), flops, bytes, intensity, softmax_flops }
    }
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let workloads = super::parse_workloads(&arguments.workloads)?;
    let report = Report { workloads: workloads.iter().map(Count::of).collect() };
    output.print(&report, text(&report.workloads))?;
    Ok(Exit::Passed)
}

fn text(counts: &[Count]) -> String {
    let has_attention = counts.iter().any(|count| count.softmax_flops.is_some());
    let mut headings = vec!["workload", ">FLOPs", ">bytes", ">FLOP/B"];
    headings.extend(has_attention.then_some(">softmax FLOPs"));
    let row = |count: &Count| {
        let (flops, bytes) = (grouped(count.flops.get()), grouped(count.bytes.get()));
        let mut cells = vec![count.workload.clone(), flops, bytes, intensity(count.intensity)];
        let softmax = count.softmax_flops.map_or("-".to_owned(), |flops| grouped(flops.get()));
        cells.extend(has_attention.then_some(softmax));
        cells
    };
    table(headings, counts.iter().map(row))
}

/// Elementwise operators need more decimals than products do.
pub(super) fn intensity(flops_per_byte: f64) -> String {
    let decimals = if flops_per_byte < 1.0 { 4 } else { 2 };
    format!("{flops_per_byte:.decimals$}")
}
