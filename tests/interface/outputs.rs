//! No command loses what is already at its output, and none passes escape sequences on.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rooftest::{Baseline, Run};
use rstest::rstest;
use tempfile::TempDir;

use crate::commands::rooftest;

const RUN: &str = include_str!("../../fixtures/stored/run.json");
const BASELINE: &str = include_str!("../../fixtures/stored/baseline.yaml");
/// It is skipped, so the run ends at once.
const UNTIMED: &str = "check gemm:m=64,n=64,k=64,format=nvfp4 --device cpu";

fn command_in(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = rooftest();
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

fn weights(name: &str) -> Vec<u8> {
    let entry =
        serde_json::json!({ name: { "dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16] } });
    let header = entry.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0x3f; 16]].concat()
}

fn folder_with_inputs() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("run.json"), RUN).unwrap();
    fs::write(folder.path().join("t.csv"), "op,format,n,time_us\nadd,f32,9,5").unwrap();
    fs::write(folder.path().join("w.safetensors"), weights("w")).unwrap();
    folder
}

#[test]
fn eight_accepts_at_once_keep_every_board() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("b.yaml");
    let board = |index| {
        let own = folder.path().join(format!("{index}.json"));
        fs::write(&own, RUN.replace("AMD EPYC", &format!("board {index}"))).unwrap();
        Run::load(own).unwrap()
    };
    let runs = Vec::from_iter((0..8).map(board));
    let boards = || fs::read_to_string(&path).unwrap().matches("name: board").count();
    for _ in 0..50 {
        std::thread::scope(|scope| {
            for run in runs.chunks(1) {
                scope.spawn(|| Baseline::accept_into(&path, run, Baseline::accept).unwrap());
            }
        });
        assert_eq!(boards(), 8);
        fs::remove_file(&path).unwrap();
    }
    let start = |index| {
        command_in(&folder, &format!("accept {index}.json -o b.yaml")).stdout(Stdio::null()).spawn()
    };
    for child in Vec::from_iter((0..8).map(start)) {
        assert!(child.unwrap().wait().unwrap().success());
    }
    assert_eq!((boards(), fs::read_dir(&folder).unwrap().count()), (8, 9));
}

#[rstest]
#[case(&format!("{UNTIMED} --markdown /dev/stdout"), "### rooftest: ", true)]
#[case("accept run.json -o /dev/stdout", BASELINE, true)]
#[case("accept run.json -o /dev/fd/1", BASELINE, false)]
fn standard_output_is_added_to_and_not_replaced(
    #[case] arguments: &str,
    #[case] written: &str,
    #[case] appends: bool,
) {
    use std::io::Write;
    let folder = folder_with_inputs();
    let path = folder.path().join("log");
    let mut log =
        fs::File::options().create_new(true).write(true).append(appends).open(&path).unwrap();
    log.write_all(b"earlier\n").unwrap();
    command_in(&folder, arguments).stdout(log).output().unwrap();
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.starts_with("earlier\n") && text.matches(written).count() == 1, "{text}");
}

#[rstest]
fn an_output_replaces_only_a_file_of_its_own_kind(
    #[values(
        "report run.json -o",
        "model gpt2 --html",
        "fit t.csv --device t4 -o",
        "sensitivity w.safetensors -o",
        "accept run.json -o",
        "calibrate --device opencl:999 -o",
        &format!("{UNTIMED} --junit"),
        &format!("{UNTIMED} --markdown"),
        &format!("{UNTIMED} --samples")
    )]
    arguments: &str,
) {
    let folder = folder_with_inputs();
    let path = folder.path().join("out");
    let code = || command_in(&folder, &format!("{arguments} out")).output().unwrap().status.code();
    let first = code();
    assert!(first != Some(2) && code() == first);
    for other in [RUN, include_str!("../../fixtures/stored/network.yaml"), "# Notes\n<html>"] {
        fs::write(&path, other).unwrap();
        assert_eq!((code(), fs::read_to_string(&path).unwrap()), (Some(2), other.to_owned()));
    }
}

#[rstest]
fn escape_sequences_in_names_do_not_reach_the_terminal(
    #[values(
        "model NAME",
        "model NAME --device t4",
        "model NAME --json",
        "model NAME --context 0",
        "sensitivity w.safetensors",
        "sensitivity w.safetensors --json"
    )]
    arguments: &str,
) {
    const NAME: &str = "a\u{1b}[2J\u{9b}\r\u{7}\u{202e}b";
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join(NAME)).unwrap();
    fs::write(folder.path().join(NAME).join("config.json"), r#"{"model_type": "gpt2"}"#).unwrap();
    fs::write(folder.path().join("w.safetensors"), weights(NAME)).unwrap();
    let output = command_in(&folder, &arguments.replace("NAME", NAME)).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        text.contains("[2J") && !text.contains(['\u{1b}', '\u{9b}', '\r', '\u{7}', '\u{202e}']),
        "{text:?}"
    );
}
