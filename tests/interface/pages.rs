//! Where pages are written, and where they are refused. tests/pages opens them in a browser.

use std::fs;

use rstest::rstest;
use tempfile::TempDir;

use crate::commands::{PROFILE, assert_refused, rooftest};

/// `cuda:99` would end with 3, so the destination is looked at before the device is.
#[rstest]
#[case("check --device cuda:99 --html")]
#[case("sweep precision --device cuda:99 --html")]
#[case("sweep sparsity --device cuda:99 --html")]
#[case("model gpt2 --measure --device cuda:99 --html")]
#[case("report absent.json -o")]
fn a_page_that_cannot_be_written_is_refused_first(#[case] command: &str) {
    assert_refused("", &format!("{command} absent/page.html"), 2, "there is no folder absent");
}

#[rstest]
#[case("check --device cuda:99 --profile f.yaml --html ./f.yaml")]
#[case("model gpt2 --profile f.yaml --html f.yaml")]
#[case("report f.yaml -o f.yaml")]
fn a_page_overwrites_no_input(#[case] arguments: &str) {
    assert_refused(PROFILE, arguments, 2, "the page would overwrite the input f.yaml");
}

#[test]
fn a_page_is_replaced_only_by_a_command_that_succeeds() {
    let folder = TempDir::new().unwrap();
    let page = folder.path().join("page.html");
    fs::write(&page, "<html>old").unwrap();
    fs::write(folder.path().join("cut.json"), r#"{"schema": 1, "cases": ["#).unwrap();
    let run = |arguments: &str| {
        let output = rooftest().args(arguments.split(' ')).current_dir(&folder).output().unwrap();
        (output.status.code().unwrap(), fs::read_to_string(&page).unwrap())
    };
    assert_eq!(run("report cut.json -o page.html"), (2, "<html>old".into()));
    assert_eq!(run("model gpt2 --context 9999 --html page.html"), (2, "<html>old".into()));
    let (code, html) = run("model gpt2 --device t4 --html page.html");
    assert!(code == 0 && html.contains("gpt2: decode") && html.ends_with("</html>\n"));
}

#[test]
fn a_sparsity_sweep_without_its_dense_product_is_refused() {
    let run = include_str!("../../fixtures/stored/run.json");
    let sweep = format!(r#"{{"schema": 1, "dense": {{}}, "rows": [], "run": {run}}}"#);
    assert_refused(&sweep, "report f.yaml -o p.html", 2, "f.yaml: its first case is no `gemm`");
}

#[rstest]
#[case("explore --no-open --device t5", "unknown device `t5`")]
#[case("explore --no-open --device cpu", "or give `--profile` what `rooftest calibrate` writes")]
#[case("explore --no-open gtp2", "did you mean `gpt2`?")]
fn explore_refuses_what_it_cannot_offer(#[case] arguments: &str, #[case] cause: &str) {
    assert_refused("", arguments, 2, cause);
}
