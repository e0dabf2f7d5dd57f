//! A benchmark as text for a terminal.

use std::fmt;

use super::cells::{on_threads, or_dash, percent};
use super::table::table;
use crate::gate::Benchmark;

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_peers = self.rows.iter().any(|row| row.peer.is_some());
        let has_naive = self.rows.iter().any(|row| row.speed_over_naive.is_some());
        let mut headings = vec!["workload", "kernel", ">time", ">bandwidth", ">rate", ">roof"];
        headings.extend(has_peers.then_some([">over peer", "fastest peer"]).into_iter().flatten());
        headings.extend(has_naive.then_some(">over naive"));
        let rows = self.rows.iter().map(|row| {
            let cost = row.workload.cost();
            let mut cells = vec![
                row.workload.to_string(),
                row.variant.clone(),
                or_dash(row.measured_s),
                or_dash(row.measured_s.map(|time| cost.bytes() / time)),
                or_dash(row.measured_s.map(|time| cost.flops() / time)),
                percent(row.roof_fraction),
            ];
            if has_peers {
                cells.push(or_dash(row.speed_over_peer.map(|ratio| format!("{ratio:.2}x"))));
                cells.push(or_dash(row.peer.as_ref()));
            }
            if has_naive {
                cells.push(or_dash(row.speed_over_naive.map(|ratio| format!("{ratio:.1}x"))));
            }
            cells
        });
        let (device, table) = (&self.device, table(headings, rows));
        writeln!(f, "{}: {}{}\n\n{table}\n", device.id, device.name, on_threads(device.threads))?;
        f.write_str(match has_peers {
            true => "Above 1.00x, ours is faster than every peer.",
            false => "No peer library was found that runs these workloads.",
        })
    }
}
