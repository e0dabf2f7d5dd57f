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
