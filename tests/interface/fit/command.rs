//! `rooftest fit` from outside, and the commands that take its profile or refuse it.

use std::fs;

use approx::assert_relative_eq;
use rooftest::Op;
use rstest::rstest;
use serde_json::{Value, json};

use super::{fit, invented_rows, invented_time};
use crate::commands::{assert_refused, json_beside, rooftest, stdout_beside};
use crate::workload;

fn csv(count: usize, seed: u64) -> String {
    let row = |(workload, time): super::Row| {
        let sizes = workload.to_string().replace(|c: char| !c.is_numeric() && c != ',', "");
        format!("gemm,f32,{},{}\n", sizes.trim_end_matches(",32"), time.get() * 1e3)
    };
    let rows: String = invented_rows(Op::Gemm, count, seed).into_iter().map(row).collect();
    format!("op,format,m,n,k,time_ms\n{rows}")
}

#[test]
fn its_profile_serves_predict_and_model() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), csv(60, 1)).unwrap();
    fs::write(folder.path().join("b.csv"), csv(25, 2)).unwrap();
    let run = |arguments: &str| -> Value {
        let mut command = rooftest();
        let output = command.args(arguments.split(' ')).arg("--json").current_dir(&folder).output();
        serde_json::from_slice(&output.unwrap().stdout).unwrap()
    };
    let report = run("fit a.csv --device t4 --test b.csv -o p.yaml");
    assert_eq!([&report["rows"], &report["test"]["rows"]], [60, 25]);
    assert!(report["test"]["median_error"].as_f64().unwrap() < 0.06, "{report}");
    assert!(report["test"]["within_tolerance"].as_f64().unwrap() > 0.85, "{report}");

    let worst = &report["worst"][0];
    let text = worst["workload"].as_str().unwrap();
    let predicted = run(&format!("predict {text} gemm:m=64,n=512,k=512 --profile p.yaml"));
    assert_eq!(predicted["workloads"][0]["predicted_s"], worst["predicted_s"]);
    let right_s = invented_time(&workload("gemm:m=64,n=512,k=512")).get();
    let found_s = predicted["workloads"][1]["predicted_s"].as_f64().unwrap();
    assert_relative_eq!(found_s, right_s, max_relative = 0.15);
    let device =
        json!({"name": "t4", "roofs": "datasheet", "mode": null, "threads": null, "fitted": true});
    assert_eq!(predicted["device"], device);

    let step = run("model gpt2 --phase prefill --profile p.yaml");
    assert!(step["predicted_s"].as_f64().unwrap() > step["bound_s"].as_f64().unwrap());
}

#[test]
fn without_a_test_file_it_cross_validates_every_row() {
    let report = json_beside(&csv(30, 1), "fit f.yaml --device jetson-agx-orin-64gb --mode maxn");
    assert_eq!(
        (&report["test"]["method"], &report["test"]["rows"]),
        (&json!("cross_validation"), &json!(30))
    );
    assert_eq!(report["device"]["mode"], "MAXN");
    let text = stdout_beside(csv(30, 1).as_bytes(), "fit f.yaml --device t4");
    assert!(text.contains("bound: median error") && text.contains("worst rows"), "{text}");
}

#[test]
fn impossible_rows_are_named_and_no_profile_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), csv(9, 1) + "gemm,f32,4096,4096,4096,0.02\n").unwrap();
    let output = rooftest()
        .args("fit a.csv --device t4 -o p.yaml".split(' '))
        .current_dir(&folder)
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(2) && message.contains("line 11: `gemm:m=4096"),
        "{message}"
    );
    assert!(!folder.path().join("p.yaml").exists());
}

#[rstest]
#[case("fit f.yaml --device cpu", "`fit` needs a datasheet")]
#[case("fit f.yaml --device cuda:0", "`fit` needs a datasheet")]
#[case("fit f.yaml --device h100-sxn", "did you mean `h100-sxm`?")]
#[case("fit f.yaml --device t4 --mode 7W", "t4 has no power modes")]
#[case("fit f.yaml --device t4 --test absent.csv", "absent.csv: cannot be read")]
#[case("fit f.yaml --device t4 -o ./f.yaml", "the profile would overwrite the input")]
fn bad_arguments_are_refused(#[case] arguments: &str, #[case] cause: &str) {
    assert_refused(&csv(3, 1), arguments, 2, cause);
}

#[rstest]
#[case("check add:n=1000 --device cpu --profile f.yaml", "fitted to timings of other kernels")]
#[case("model gpt2 --measure --profile f.yaml", "fitted to timings of others")]
#[case("predict add:n=1000 --threads 2 --profile f.yaml", "has no thread count")]
fn a_fitted_profile_cannot_judge_our_kernels(#[case] arguments: &str, #[case] cause: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fit(invented_rows(Op::Add, 5, 1)).profile().save(file.path()).unwrap();
    assert_refused(&fs::read_to_string(file.path()).unwrap(), arguments, 2, cause);
}
