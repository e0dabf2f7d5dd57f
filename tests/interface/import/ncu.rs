//! A launch at each level of the hierarchy.

use rstest::rstest;
use serde_json::json;

use super::{Folder, assert_near, column};

/// A Jetson's launch of 100 us: 2e7 FLOPs, and 5e6 bytes to and from memory.
const METRICS: [[&str; 3]; 10] = [
    ["gpu__time_duration.sum", "ns", "100,000"],
    ["smsp__cycles_elapsed.avg.per_second", "Ghz", "0.5"],
    ["smsp__sass_thread_inst_executed_op_fadd_pred_on.sum.per_cycle_elapsed", "inst/cycle", "150"],
    ["smsp__sass_thread_inst_executed_op_fmul_pred_on.sum.per_cycle_elapsed", "inst/cycle", "50"],
    ["smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed", "inst/cycle", "100"],
    ["sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed", "%", "1.25"],
    ["lts__throughput.avg.pct_of_peak_sustained_elapsed", "%", "30"],
    ["dram__cycles_elapsed.sum", "cycle", "0"],
    ["lts__d_sectors_fill_sysmem.sum", "sector", "125,000"],
    ["lts__t_sectors_aperture_sysmem_op_write.sum", "sector", "31,250"],
];

fn raw() -> String {
    let starts = [r#""ID","Kernel Name""#, r#""","""#, r#""0","add<1, 2>""#];
    let row = |at: usize| String::from_iter(METRICS.map(|metric| format!(",\"{}\"", metric[at])));
    String::from_iter((0..3).map(|at| format!("{}{}\n", starts[at], row(at))))
}

fn details(metrics: &[[&str; 3]]) -> String {
    let row = |metric: &[&str; 3]| format!("\"0\",\"add<1, 2>\",\"{}\"\n", metric.join("\",\""));
    let header = "==PROF== Connected to process 1\nID,Kernel Name,Metric Name,Metric Unit,Metric Value,Rule Name\n";
    header.to_owned() + &String::from_iter(metrics.iter().map(row))
}

#[rstest]
fn both_pages_place_a_launch_at_each_level(#[values(raw(), details(&METRICS))] text: String) {
    let folder = Folder::with("a", text);
    let case = &folder.json("import a --device spec.yaml")["cases"][0];
    assert_eq!([&case["name"], &case["limiting_term"]], ["add<1, 2>", "memory"]);
    assert_eq!([&case["flops"], &case["bytes"]], [20_000_000, 5_000_000]);
    let levels = &case["imported"]["levels"];
    assert_eq!(column(levels, "/name"), json!(["compute", "l2", "dram"]));
    for (at, share) in [0.2, 0.3, 0.5].into_iter().enumerate() {
        assert_near(&levels[at]["roof_fraction"], share);
    }
    assert_near(&case["bound_s"], 50e-6);
    folder.says(0, "import a", "no bound for 1 of 1 case: no datasheet");
}

#[test]
fn the_default_labels_give_a_bound_without_a_datasheet() {
    let labels = [
        ["Duration", "usecond", "80.00"],
        ["Memory Throughput", "%", "60.00"],
        ["DRAM Throughput", "%", "25.00"],
        ["Compute (SM) Throughput", "%", "75.00"],
        ["Memory Throughput", "Gbyte/second", "1,000.00"],
    ];
    let case = &Folder::with("a", details(&labels)).json("import a")["cases"][0];
    assert_eq!((&case["bytes"], &case["limiting_term"]), (&json!(80_000_000), &json!("compute")));
    assert_near(&case["bound_s"], 60e-6);
}

#[test]
fn work_on_the_tensor_cores_is_not_counted_as_its_few_f32_instructions() {
    let run = Folder::with("a", raw().replace("1.25", "80.5")).json("import a --device spec.yaml");
    assert_eq!(run["cases"][0]["imported"]["is_counted"], false);
}

#[rstest]
#[case(raw().replace("\"ns\"", "\"cycle\""), "line 2: gpu__time_duration.sum: `cycle` is no multiple")]
#[case(raw().replace("100,000", "soon"), "line 3: gpu__time_duration.sum: `soon` is not a number")]
#[case(raw().replace("100,000", "n/a"), "line 3: this launch has no `gpu__time_duration.sum`")]
#[case(raw().replace("125,000", "-1"), "-1 is out of range")]
#[case(raw().replace(",250\"\n", ""), "line 3: a quote is not closed")]
#[case(raw().replace(",\"31,250\"", ""), "line 3: has 11 cells, and the header has 12")]
fn a_damaged_report_is_refused_by_its_line(#[case] text: String, #[case] cause: &str) {
    Folder::with("a", text).says(2, "import a", cause);
}
