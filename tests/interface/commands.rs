//! The binary from outside: JSON keys, exit codes and messages.

use std::fs;
use std::process::{Command, Stdio};

use approx::assert_relative_eq;
use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::assert_snapshot;

const GEMV: &str = "gemv:n=4096,k=4096,format=f16";
const SPEC: &str = include_str!("../../fixtures/specs/example.yaml");

/// Invented, in round numbers. Only one thread has a kernel.
pub const PROFILE: &str = "
schema: 1
calibrations:
- device: &device
    {id: cpu, name: Invented, class: cpu-avx2, size: cpu, threads: 1, memory_bytes: 8000000000, settings: {}}
  roofs: &roofs
    bandwidth:
    - {level: l2, access: read, working_set_bytes: 100000, bytes_per_s: 60e9}
    - {level: dram, access: read, working_set_bytes: 100000000, bytes_per_s: 20e9}
    - {level: dram, access: triad, working_set_bytes: 100000000, bytes_per_s: 12e9}
    flops_per_s: {fma_f32: 60e9}
    launch_s: 1e-6
  kernels:
  - kernel:
      variant: stream
      family: {op: add, format: f32, act: f32}
      unit: fma_f32
      schedule: {device: cpu, kernel: elementwise, threads: 1}
    seconds_per: {launches: 2e-6, bytes: 1e-10, starting_bytes: 0}
    shapes: [{workload: 'add:n=5000', measured_s: 8e-6, fitted_s: 8e-6}]
- {device: {<<: *device, threads: 4}, roofs: *roofs, kernels: []}
";

/// Cargo starts a cross-compiled test through its runner, which the binary needs as well.
pub fn rooftest() -> Command {
    let variable = format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_RUNNER", std::env::consts::ARCH);
    let runner = std::env::var(variable.to_uppercase()).unwrap_or_default();
    let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_rooftest")]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    // Those that were set for the gate's own tests would reach `check` too.
    for name in ["SUITE", "PROFILE", "BASELINE", "STRICT", "REQUIRE", "SPEC", "OUT"] {
        command.env_remove(format!("ROOFTEST_{name}"));
    }
    command
}

/// The exit code, standard output and standard error, in a folder that holds only `f.yaml`.
fn run_beside(file: &[u8], arguments: &str) -> (i32, String, String) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("f.yaml"), file).unwrap();
    let output = rooftest().args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

pub fn stdout_beside(file: &[u8], arguments: &str) -> String {
    let (code, stdout, stderr) = run_beside(file, arguments);
    assert_eq!((code, stderr.as_str()), (0, ""));
    stdout
}

pub fn json_beside(file: &str, arguments: &str) -> Value {
    serde_json::from_str(&stdout_beside(file.as_bytes(), &format!("{arguments} --json"))).unwrap()
}

pub fn assert_refused(file: &str, arguments: &str, code: i32, cause: &str) {
    for arguments in [arguments.to_owned(), format!("{arguments} --json")] {
        let (found, stdout, stderr) = run_beside(file.as_bytes(), &arguments);
        assert_eq!((found, stdout.as_str()), (code, ""), "{stderr}");
        assert!(stderr.starts_with("error: ") && stderr.contains(cause), "{stderr}");
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn count_gives_exact_integers_in_the_order_asked() {
    let report = json_beside("", "count GEMM:k=262149,n=262147,m=262145 add_mul:n=4");
    assert_eq!(report["workloads"][0]["flops"], 36_030_033_981_603_870_u64);
    assert_eq!(
        report["workloads"][1],
        json!({"workload": "add_mul:n=4,format=f32", "flops": 8, "bytes": 64, "intensity": 0.125})
    );
}

#[test]
fn count_gives_the_softmax_of_attention_apart() {
    let arguments = "count attention:heads=12,q_len=64,head_dim=64 add:n=1";
    let row = &json_beside("", arguments)["workloads"][0];
    assert_eq!([&row["flops"], &row["softmax_flops"]], [12_582_912, 4 * 12 * 64 * 64]);
    let table = stdout_beside(b"", arguments);
    let lines: Vec<&str> = table.lines().collect();
    let ends = ["  softmax FLOPs", "  196,608", "  -"];
    assert!(lines.len() == 3 && lines.iter().zip(ends).all(|(a, b)| a.ends_with(b)), "{table}");
}

#[test]
fn predict_on_a_catalog_device_gives_a_bound_and_no_prediction() {
    let report =
        json_beside("", &format!("predict {GEMV} --device Jetson-Orin-Nano-8GB --mode 7w"));
    assert_eq!(
        report["device"],
        json!({"name": "jetson-orin-nano-8gb", "roofs": "datasheet", "mode": "7W", "threads": null})
    );
    let row = &report["workloads"][0];
    assert_eq!((&row["workload"], &row["bytes"]), (&json!(GEMV), &json!(33_570_816)));
    assert_eq!((row.get("predicted_s"), &row["limit"]), (Some(&Value::Null), &json!("memory")));
    // 2133 MHz on 128 bits, and 4 SMs at 408 MHz that each do 2048 a clock.
    assert_relative_eq!(number(&row["bound_s"]), 33_570_816.0 / 68.256e9, max_relative = 1e-9);
    assert_relative_eq!(number(&row["ridge"]), 3_342.336 / 68.256, max_relative = 1e-9);
}

#[test]
fn predict_on_a_spec_file_names_each_limit() {
    let workloads = format!("{GEMV} gemm:m=1000,n=1000,k=1000 add:n=100");
    let rows =
        &json_beside(SPEC, &format!("predict {workloads} --device f.yaml --mode 1"))["workloads"];
    assert_eq!([0, 1, 2].map(|row| &rows[row]["limit"]), ["memory", "compute", "launch"]);
    for (row, bound) in [33_570_816.0 / 51.2e9, 2e9 / 0.512e12, 1200.0 / 51.2e9].iter().enumerate()
    {
        assert_relative_eq!(number(&rows[row]["bound_s"]), bound, max_relative = 1e-9);
    }
}

#[rstest]
#[case(format!("\u{feff}{}", SPEC.replace('\n', "\r\n\r\n")).into_bytes())]
#[case(format!("\u{feff}{SPEC}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
#[case(SPEC.to_uppercase().replace("MY-BOARD", "my-board").into_bytes())]
fn a_spec_file_reads_alike_however_it_was_saved(#[case] file: Vec<u8>) {
    let arguments = format!("predict {GEMV} --device f.yaml --mode 7W --json");
    assert_eq!(stdout_beside(&file, &arguments), stdout_beside(SPEC.as_bytes(), &arguments));
}

#[test]
fn predict_on_a_profile_gives_a_prediction_where_it_has_a_kernel() {
    let arguments = format!("predict add:n=1000000 add:n=10 {GEMV} --profile f.yaml");
    let report = json_beside(PROFILE, &format!("{arguments} --threads 1"));
    let [large, small, uncalibrated] = [0, 1, 2].map(|row| &report["workloads"][row]);
    // 12 MB at the triad's 12 GB/s; and 2 us, then 0.1 ns a byte.
    assert_relative_eq!(number(&large["bound_s"]), 1e-3, max_relative = 1e-9);
    assert_relative_eq!(number(&large["predicted_s"]), 1.202e-3, max_relative = 1e-9);
    assert_relative_eq!(number(&large["levels"][0]["bound_s"]), 2e-4, max_relative = 1e-9);
    assert_eq!((&large["limit"], &large["warnings"]), (&json!("memory"), &json!([])));
    assert_eq!(small["limit"], "launch");
    assert_eq!(
        small["warnings"],
        json!(["outside the kernel's range, which begins at 20.0 us, so this prediction is rough"])
    );
    assert_relative_eq!(number(&uncalibrated["bound_s"]), 33_570_816.0 / 20e9, max_relative = 1e-9);
    assert_eq!(uncalibrated.get("predicted_s"), Some(&Value::Null));
    assert_eq!(uncalibrated["warnings"], json!(["no calibrated kernel runs gemv in f16"]));

    assert_eq!(
        json_beside(PROFILE, &arguments)["device"],
        json!({"name": "Invented", "roofs": "measured", "mode": null, "threads": 4})
    );
    assert_refused(PROFILE, &format!("{arguments} --threads 2"), 2, "threads 1 and 4, not 2");
}

#[test]
fn tables_say_what_kind_of_number_they_hold() {
    let workloads = format!("{GEMV} gemm:m=1024,n=1024,k=1024 add:n=100");
    let commands = [format!("count {workloads}"), format!("predict {workloads} --device f.yaml")];
    let transcript =
        |command: &String| format!("$ {command}\n{}\n", stdout_beside(SPEC.as_bytes(), command));
    assert_snapshot("tables", &commands.iter().map(transcript).collect::<String>());
}

#[test]
fn formats_gives_the_bits_and_bound_of_each() {
    let report = json_beside("", "formats");
    let formats = report["formats"].as_array().unwrap();
    let q4_0 = formats.iter().find(|format| format["name"] == "q4_0").unwrap();
    assert_eq!((formats.len(), &q4_0["bits_per_element"]), (29, &json!(4.5)));
    assert_eq!(q4_0["error_bound"]["largest_input"], 8.0 * 65504.0);
    let min_max = &json_beside("", "formats MinMax2")["min_max"][0];
    assert_eq!((&min_max["name"], &min_max["exact_zero"]), (&json!("minmax2"), &json!(false)));
    assert_eq!(min_max["error_bound"]["relative"], 1.0 / 6.0);
    assert_snapshot("formats", &stdout_beside(b"", "formats"));
}

#[test]
fn devices_accounts_for_every_backend_and_lists_the_catalog() {
    let report = json_beside("", "devices");
    let names = |list: &str| -> Vec<&str> {
        report[list].as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap()).collect()
    };
    assert!(names("found").contains(&"cpu"));
    assert!([names("found"), names("absent")].concat().iter().any(|name| name.starts_with("cuda")));
    for name in ["a100-80gb", "h100-sxm", "h200", "t4", "rx-580", "jetson-orin-nano-8gb"] {
        assert!(names("catalog").contains(&name), "{name}");
    }
    let text = stdout_beside(b"", "devices");
    for absent in report["absent"].as_array().unwrap() {
        assert!(text.contains(absent["reason"].as_str().unwrap()), "{text}");
    }
}

#[rstest]
#[case("count", "<WORKLOAD>")]
#[case("cuont add:n=1", "'count'")]
#[case("count add:n=1 gemvv:n=1,k=1", "did you mean `gemv`?")]
#[case("count gemm:m=4294967296,n=4294967296,k=2", "does not fit in 64 bits")]
#[case("formats q4_00", "did you mean `q4_0`?")]
#[case("formats minmax25", "1 to 24 bits")]
#[case("predict add:n=1 --device h100-smx", "did you mean `h100-sxm`?")]
#[case("predict add:n=1 --device cpuu", "`cpu`")]
#[case("predict add:n=1 --device jetson-orin-nano-8gb --mode 60W", "has 15W, 7W")]
#[case("predict add:n=1 --device t4 --mode 7W", "t4 has no power modes")]
#[case("predict add:n=1 --device cpu --mode 7W", "`--mode` is for a catalog device")]
#[case("predict add:n=1 --device t4 --threads 2", "`--threads` is for")]
#[case("predict add:n=1 --device cpu --threads 0", "threads must be from 1")]
#[case("predict add:n=1 --device t4 --profile f.yaml", "cannot be used with")]
#[case("predict add:n=1 --device absent.yaml", "absent.yaml: cannot be read")]
#[case("predict add:n=1 --device .", ".: cannot be read")]
#[case("predict add:n=1 --profile f.yaml", "f.yaml: is a spec file, not a profile")]
#[case("check --device t4", "`t4` is a datasheet")]
#[case("selftest --device f.yaml", "`f.yaml` is a datasheet")]
#[case("check --device gpu", "expected `cpu`, `cuda:0` or `opencl:0`")]
#[case("check f.yaml", "a suite goes after `--suite`")]
#[case("check --tolerance 15%", "expected a share")]
#[case("check --junit x --html ./x", "--html would overwrite what --junit writes")]
#[case("selftest zzz --device cpu", "FORMAT::OPERATOR")]
#[case("sweep sparsity --size 0 --device cpu", "the size must be at least 1")]
#[case("count add:n=1,format=int16", "`rooftest formats`")]
#[case("model llama-2-7b", "needs its config.json")]
#[case("model Qwen/Qwen2.5-7B", "downloads nothing")]
#[case("sensitivity gpt2", "downloads nothing")]
fn bad_arguments_exit_with_2(#[case] arguments: &str, #[case] cause: &str) {
    assert_refused(SPEC, arguments, 2, cause);
}

#[rstest]
#[case(
    "bandwidth_gb_s: 102.4",
    "bandwith_gb_s: 102.4",
    "line 7: bandwith_gb_s: unknown key `bandwith_gb_s`; did you mean `bandwidth_gb_s`?"
)]
#[case("102.4", "102,4", "line 7: bandwidth_gb_s: expected a number")]
#[case("102.4", "0", "line 7: bandwidth_gb_s: must be from")]
#[case("bandwidth_gb_s: 102.4", "", "`bandwidth_gb_s` is missing")]
#[case("2.048", "2,048", "line 13: peak_tflop_s.fma_f32: expected a number")]
#[case("size_mib: 2,", "size_mib: 2,5,", "line 11: levels.l2.5: unknown key")]
#[case("schema: 1", "schema: 2", "`schema` is 2")]
fn a_bad_spec_file_exits_with_2(#[case] good: &str, #[case] bad: &str, #[case] cause: &str) {
    let cause = format!("f.yaml: {cause}");
    assert_refused(&SPEC.replace(good, bad), "predict add:n=1 --device f.yaml", 2, &cause);
}

#[rstest]
#[case("ROOFTEST_SUITE", "", "absent.yaml: cannot be read")]
#[case("ROOFTEST_PROFILE", "", "absent.yaml: cannot be read")]
#[case("ROOFTEST_BASELINE", "", "absent.yaml: cannot be read")]
#[case("ROOFTEST_BASELINE", "--baseline=flag.yaml", "flag.yaml: cannot be read")]
#[case("ROOFTEST_STRICT", "", "ROOFTEST_STRICT must be 1 or 0")]
fn check_takes_the_variables_of_the_gate(
    #[case] name: &str,
    #[case] flag: &str,
    #[case] cause: &str,
) {
    let mut command = rooftest();
    command.env(name, "absent.yaml").args(["check", "--device", "opencl:999"]);
    let output = command.args(flag.split_terminator(' ')).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(2) && stderr.contains(cause), "{stderr}");
}

#[rstest]
#[case("model", "tensorrt-edge-llm", true)]
#[case("plan", "tensorrt-edge-llm", false)]
#[case("compare", "tensorrt-edge-llm", false)]
#[case("calibrate", "tensorrt-edge-llm", false)]
#[case("check", "on one and on all", true)]
#[case("compare", "on one and on all", false)]
#[case("bench", "on one and on all", false)]
#[case("sweep sparsity", "on one and on all", false)]
fn a_shared_flag_has_the_help_of_its_command(
    #[case] command: &str,
    #[case] part: &str,
    #[case] is_there: bool,
) {
    let help = stdout_beside(b"", &format!("{command} --help"));
    assert_eq!(
        Vec::from_iter(help.split_whitespace()).join(" ").contains(part),
        is_there,
        "{help}"
    );
}

/// An unknown key is refused with all the valid ones, which the help must not fall behind.
#[test]
fn help_has_every_key_of_every_operator() {
    let help = stdout_beside(b"", "count --help");
    let words = |line: &str| Vec::from_iter(line.split([' ', ',', '[', ']']).map(str::to_owned));
    for op in rooftest::Op::ALL {
        let row = help.lines().rev().map(words).find(|row| row.contains(&op.to_string())).unwrap();
        let error = format!("{op}:?=1").parse::<rooftest::Workload>().unwrap_err().to_string();
        let keys = error.split_once("expected one of ").unwrap().1.strip_suffix(", format, act");
        assert!(keys.unwrap().split(", ").all(|key| row.contains(&key.to_owned())), "{row:?}");
    }
}

#[test]
fn an_absent_device_exits_with_3() {
    assert_refused("", "predict add:n=1 --device opencl:999", 3, "opencl:999");
    #[cfg(not(feature = "cuda"))]
    assert_refused("", "predict add:n=1 --device cuda:0", 3, "--features cuda");
}

#[rstest]
#[case(&["count", GEMV])]
#[case(&["predict", GEMV, "--device", "t4", "--json"])]
#[case(&["--help"])]
fn a_closed_pipe_ends_quietly(#[case] arguments: &[&str]) {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = rooftest().args(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn a_folder_without_the_peers_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let mut bench = rooftest();
    bench.args(["bench", "add:n=1000", "--device", "cpu"]).env("ROOFTEST_PEERS", folder.path());
    let output = bench.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains("ROOFTEST_PEERS") && message.contains("install-peers"), "{message}");
}
