//! A benchmark as text for a terminal.

use std::fmt;

use super::cells::{on_threads, or_dash, percent};
use super::table::table;
use crate::gate::Benchmark;

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_peers = self.rows.iter().any(|row| row.peer.is_some());
        let headings = [
            "workload",
            "kernel",
            ">time",
            ">bandwidth",
            ">rate",
            ">roof",
            ">speed",
            "fastest peer",
            ">over naive",
        ];
        let rows = self.rows.iter().map(|row| {
            let cost = row.workload.cost();
            [
                row.workload.to_string(),
                row.variant.clone(),
                or_dash(row.measured_s),
                or_dash(row.measured_s.map(|time| cost.bytes() / time)),
                or_dash(row.measured_s.map(|time| cost.flops() / time)),
                percent(row.roof_fraction),
                or_dash(row.speed_over_peer.map(|ratio| format!("{ratio:.2}x"))),
                or_dash(row.peer.as_ref()),
                or_dash(row.speed_over_naive.map(|ratio| format!("{ratio:.1}x"))),
            ]
        });
        let (device, table) = (&self.device, table(headings, rows));
        writeln!(f, "{}: {}{}\n\n{table}\n", device.id, device.name, on_threads(device.threads))?;
        f.write_str(match has_peers {
            true => "Speed is the fastest peer's time over ours: above 1.00x, ours is faster.",
            false => "No peer library was found that runs these workloads.",
        })
    }
}
