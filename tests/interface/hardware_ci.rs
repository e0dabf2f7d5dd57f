//! `accept`, `summary`, and the files that `check` refuses before it times anything.

use std::fs;

use rstest::rstest;
use tempfile::TempDir;

use crate::commands::{assert_refused, json_beside, rooftest, stdout_beside};

/// Two GEMVs on one thread of a real CPU.
const RUN: &str = include_str!("../../fixtures/stored/run.json");
const BASELINE: &str = include_str!("../../fixtures/stored/baseline.yaml");

#[test]
fn accept_writes_a_baseline_once_and_keeps_one_that_it_cannot_read() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("baseline.yaml");
    fs::write(folder.path().join("run.json"), RUN).unwrap();
    let accept = || {
        let arguments = ["accept", "run.json", "-o", "baseline.yaml"];
        let output = rooftest().args(arguments).current_dir(&folder).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    fs::write(&path, "").unwrap();
    let (_, changes) = accept();
    assert!(changes.contains("\n  f16::gemv::4096x4096 is new"), "{changes}");
    assert_eq!(changes.matches("AMD EPYC").count(), 1, "{changes}");
    assert_eq!(fs::read_to_string(&path).unwrap(), BASELINE);
    assert_eq!(accept(), (Some(0), "baseline.yaml is unchanged\n".to_owned()));
    fs::write(&path, "schema: 2").unwrap();
    assert_eq!(accept().0, Some(2));
    assert_eq!(fs::read_to_string(&path).unwrap(), "schema: 2");
}

#[test]
fn accept_writes_to_a_pipe_without_reading_it() {
    assert!(stdout_beside(RUN.as_bytes(), "accept f.yaml -o /dev/stdout").starts_with(BASELINE));
}

#[test]
fn accept_takes_the_candidates_into_the_conventional_folder_once() {
    let folder = TempDir::new().unwrap();
    let candidates = folder.path().join("target/rooftest/candidates/amd-epyc");
    fs::create_dir_all(&candidates).unwrap();
    fs::write(candidates.join("1.json"), RUN).unwrap();
    let accept = || {
        let mut command = rooftest();
        command.arg("accept").env_remove("CARGO_TARGET_DIR").current_dir(&folder).output().unwrap()
    };
    assert_eq!(accept().status.code(), Some(0));
    let written = Vec::from_iter(fs::read_dir(folder.path().join("fixtures/baselines")).unwrap());
    let [Ok(file)] = &written[..] else { panic!("{written:?}") };
    assert_eq!(fs::read_to_string(file.path()).unwrap(), BASELINE);
    assert!(String::from_utf8(accept().stderr).unwrap().contains("no run has left a candidate"));
}

#[rstest]
#[case::a_required_gpu_is_absent("cuda", "gemv:n=64,k=64", 3)]
#[case::a_named_workload_has_no_kernel("", "gemm:m=64,n=64,k=64,format=nvfp4 --device cpu", 3)]
#[case::the_suite_is_missing("", "--suite missing.yaml", 2)]
#[case::a_flag_is_misspelt("", "--strickt", 2)]
fn a_run_that_checked_nothing_is_no_pass_and_leaves_none_standing(
    #[case] required: &str,
    #[case] arguments: &str,
    #[case] code: i32,
) {
    let folder = TempDir::new().unwrap();
    let reports = [
        ("--junit", "r.xml", r#"<testsuites name="rooftest" earlier="pass"/>"#),
        ("--markdown", "r.md", "### rooftest: earlier pass"),
        ("--html", "r.html", "<!doctype html> earlier pass"),
    ];
    let mut command = rooftest();
    command.arg("check").args(arguments.split(' ')).current_dir(&folder);
    for (flag, name, earlier) in reports {
        fs::write(folder.path().join(name), earlier).unwrap();
        command.args([flag, name]);
    }
    let output =
        command.env("ROOFTEST_REQUIRE", required).env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    for (_, name, earlier) in reports {
        let now = fs::read_to_string(folder.path().join(name)).unwrap();
        assert!(now != earlier && now.contains("no verdict"), "{name}");
    }
}

#[test]
fn summary_names_a_row_by_its_file_and_has_no_verdict_without_every_board() {
    assert!(
        stdout_beside(RUN.as_bytes(), "summary f.yaml").contains("| f | AMD EPYC | ✅ passed |")
    );
    let board = &json_beside(RUN, "summary f.yaml")["boards"][0];
    assert_eq!(
        (&board["outcome"], &board["formats"]["f16"]["pass"]),
        (&"passed".into(), &1.into())
    );
    let output = rooftest().args(["summary", "--absent", "xavier"]).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
}

#[rstest]
#[case("{}", "summary f.yaml", "f.yaml: is not the JSON of a run")]
#[case(BASELINE, "accept f.yaml -o b.yaml", "f.yaml: is not the JSON of a run")]
#[case(RUN, "accept f.yaml -o f.yaml", "the baseline would overwrite the input")]
#[case(RUN, "accept f.yaml -o .", "it names a folder")]
#[case(RUN, "check --device cpu --baseline f.yaml", "f.yaml")]
#[case("", "check --device cpu --junit no/folder.xml", "no/folder.xml")]
#[case("", "check --device cpu --markdown no/folder.md", "no/folder.md")]
#[case("schema: 1\ndevices: []", "check --device cpu --baseline f.yaml", "has nothing for")]
#[case(BASELINE, "check --baseline f.yaml --markdown f.yaml", "would overwrite")]
#[case("", "check --device cpu --junit x --markdown x", "would overwrite")]
#[case("", "model gpt2 --device t4 --measure", "needs a live device")]
#[case("", "model llama-3-70b --batch 4096 --context 8192 --device cpu --measure", "of memory")]
fn bad_input_is_refused(#[case] file: &str, #[case] arguments: &str, #[case] cause: &str) {
    assert_refused(file, arguments, 2, cause);
}
