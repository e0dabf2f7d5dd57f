//! Our roofs beside those of `likwid-bench`, on one thread and on all, in alternating runs.
//!
//!     apt-get install likwid
//!     cargo bench --bench likwid

use std::error::Error;
use std::process::Command;

use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 3;

/// A level, an access, and likwid's test of it. Those with `mem` store past the caches, as ours do.
const BANDWIDTHS: [(&str, &str, &str); 5] = [
    ("l1", "read", "load"),
    ("l2", "read", "load"),
    ("dram", "read", "load"),
    ("dram", "copy", "copy_mem"),
    ("dram", "triad", "stream_mem"),
];

fn main() -> Result<()> {
    if Command::new("likwid-bench").arg("-v").output().is_err() {
        eprintln!("likwid-bench is not installed, so there is nothing to compare the roofs with.");
        return Ok(());
    }
    println!(
        "threads  {:<12}{:<28}{:>8}{:>8}{:>8}",
        "roof", "likwid's test", "likwid", "ours", "ratio"
    );
    let mut teams = vec![1, std::thread::available_parallelism()?.get()];
    teams.dedup();
    for threads in teams {
        let rounds = (0..ROUNDS).map(|_| round(threads)).collect::<Result<Vec<_>>>()?;
        for (index, (roof, test, ..)) in rounds[0].iter().enumerate() {
            let theirs = median(rounds.iter().map(|rows| rows[index].2)) / 1e9;
            let ours = median(rounds.iter().map(|rows| rows[index].3)) / 1e9;
            let ratio = ours / theirs;
            println!("{threads:>7}  {roof:<12}{test:<28}{theirs:>8.1}{ours:>8.1}{ratio:>7.2}x");
        }
    }
    println!("\nBandwidths are in GB/s, and fma_f32 is in GFLOP/s.");
    Ok(())
}

/// Each roof's name, likwid's test, its rate and ours.
fn round(threads: usize) -> Result<Vec<(String, String, f64, f64)>> {
    let mut check = Command::new(env!("CARGO_BIN_EXE_rooftest"));
    check.args(["check", "gemv:n=2048,k=2048", "--device", "cpu", "--json", "--threads"]);
    let run: Value = serde_json::from_slice(&check.arg(threads.to_string()).output()?.stdout)?;
    let vectors = match run["device"]["settings"]["instruction_set"].as_str() {
        Some("avx512" | "avx512-floats") => "avx512",
        Some("avx2") => "avx",
        _ => return Err("likwid's tests are chosen here for x86 alone".into()),
    };
    let (roofs, mut rows) = (&run["calibrations"][0]["roofs"], Vec::new());
    for (level, access, test) in BANDWIDTHS {
        let mut all = roofs["bandwidth"].as_array().into_iter().flatten();
        let Some(roof) = all.find(|roof| roof["level"] == level && roof["access"] == access) else {
            continue;
        };
        let test = format!("{test}_{vectors}");
        let theirs = likwid(&test, number(&roof["working_set_bytes"])?, threads, "MByte/s:")?;
        rows.push((format!("{level} {access}"), test, theirs, number(&roof["bytes_per_s"])?));
    }
    let test = format!("peakflops_sp_{vectors}_fma");
    let theirs = likwid(&test, 16e3 * threads as f64, threads, "MFlops/s:")?;
    rows.push(("fma_f32".into(), test, theirs, number(&roofs["flops_per_s"]["fma_f32"])?));
    Ok(rows)
}

fn likwid(test: &str, bytes: f64, threads: usize, label: &str) -> Result<f64> {
    let work = format!("N:{:.0}kB:{threads}", bytes / 1e3);
    let output = Command::new("likwid-bench").args(["-t", test, "-w", &work]).output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let millions = text.lines().find_map(|line| line.strip_prefix(label));
    Ok(1e6 * millions.ok_or(format!("likwid-bench ran no {test}"))?.trim().parse::<f64>()?)
}

fn number(value: &Value) -> Result<f64> {
    Ok(value.as_f64().ok_or("the run lacks a roof")?)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
