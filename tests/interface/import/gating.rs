//! An import against its baseline, and in every report.

use rstest::rstest;
use serde_json::Value;

use super::{Folder, profile, table, times};

const ENGINE: [(&str, f64); 4] = [("a", 1.0), ("b", 1.0), ("tiny", 0.004), ("view", 0.0)];
const CHECK: &str = "import now --baseline base.yaml";

/// With `then` accepted into `base.yaml`.
fn accepted(then: impl ToString) -> Folder {
    let folder = Folder::with("now", then);
    folder.exits(0, "import now -o run.json");
    folder.exits(0, "accept run.json -o base.yaml");
    folder
}

#[rstest]
#[case::unchanged(&ENGINE, 0, "drift passed")]
#[case::faster(&[("a", 0.5), ENGINE[1], ("tiny", 0.0)], 0, "drift passed")]
#[case::noise(&[("a", 1.14), ENGINE[1], ("tiny", 0.012)], 0, "drift passed")]
#[case::one_layer(&[("a", 1.16), ENGINE[1], ENGINE[2]], 1, "fail: 16.0% slower than its baseline")]
#[case::all_a_little(&[("a", 1.12), ("b", 1.12), ENGINE[2]], 1, "fail: the profiled sum is 12.2% slower")]
#[case::a_view_becomes_a_copy(&[ENGINE[0], ENGINE[1], ENGINE[2], ("view", 0.5)], 1, "the profiled sum")]
#[case::vanished(&ENGINE[1..], 3, "in the baseline, but not in these files: a ")]
fn an_engine_is_held_to_its_layers_and_their_sum(
    #[case] now: &[(&str, f64)],
    #[case] code: i32,
    #[case] part: &str,
) {
    let folder = accepted(profile(&ENGINE));
    folder.write("now", profile(now)).says(code, &format!("{CHECK} -o run.json"), part);
    folder.exits(code, "summary run.json");
    folder.exits(0, "accept run.json -o base.yaml");
    folder.exits(0, CHECK);
}

fn scattered(median_ms: f64, reach_ms: f64, count: i32) -> Value {
    times(
        (-count / 2..=count / 2)
            .map(|at| median_ms + reach_ms * f64::from(at) / f64::from(count / 2)),
    )
}

#[rstest]
#[case(scattered(11.0, 3.0, 101), 0)]
#[case(scattered(13.0, 3.0, 101), 1)]
#[case(scattered(11.7, 3.0, 101), 3)]
#[case(scattered(13.0, 1.0, 5), 1)]
#[case(scattered(13.0, 3.0, 5), 3)]
fn samples_fail_only_beyond_doubt(#[case] now: Value, #[case] code: i32) {
    accepted(times([10.0])).write("now", now).exits(code, CHECK);
}

#[rstest]
#[case("90.00 ± 9.00", 0)]
#[case("80.00 ± 1.00", 1)]
#[case("80.00 ± 9.00", 3)]
fn a_mean_is_judged_with_its_deviation(#[case] rate: &str, #[case] code: i32) {
    let bench = |rate| table("m Q8_0", &[("tg128", rate)]);
    accepted(bench("100.00 ± 1.00")).write("now", bench(rate)).exits(code, CHECK);
}

#[test]
fn another_device_mode_or_name_is_no_pass() {
    let (folder, import) =
        (Folder::with("now", profile(&ENGINE)), "import now --device jetson-orin-nano-8gb");
    folder.exits(0, &format!("{import} -o run.json"));
    folder.exits(0, "accept run.json -o base.yaml");
    folder.exits(0, "accept run.json");
    folder.says(0, import, "drift passed");
    folder.says(3, &format!("{import} --mode 7W"), "the baseline has nothing for");
    folder.says(3, &format!("{import} --name b"), "the baseline has nothing for");
    folder.says(0, &format!("{import} --mode 7W --baseline none"), "drift not asked");
    for other in [
        format!("{import} --mode 7W"),
        format!("{import} --name b"),
        "import now --device t4".into(),
    ] {
        folder.says(2, &format!("{other} --baseline base.yaml"), "the baseline has nothing for");
    }
}

#[rstest]
#[case("Orin", "jetson-agx-orin-64gb --mode MAXN")]
#[case("Tesla T4", "t4")]
#[case("Orin", "spec.yaml")]
fn a_device_is_the_same_with_and_without_its_log(#[case] gpu: &str, #[case] device: &str) {
    let bench = |rate| table("m Q8_0", &[("tg128", rate)]);
    let log = |gpu| format!("  Device 0: {gpu}, compute capability 8.7, VMM: yes");
    let folder = Folder::with("now", bench("128.00 ± 1.00"));
    folder
        .write("slow", bench("64.00 ± 1.00"))
        .write("log", log(gpu))
        .write("other", log("Xavier"));
    let import = |code, rest: &str| folder.exits(code, &format!("import --device {device} {rest}"));
    import(0, "now log -o named.json");
    import(0, "now -o bare.json");
    for (run, logs) in [("named", ""), ("bare", " log")] {
        folder.exits(0, &format!("accept {run}.json -o {run}.yaml"));
        import(0, &format!("now{logs} --baseline {run}.yaml"));
        import(1, &format!("slow{logs} --baseline {run}.yaml"));
    }
    // One entry takes both kinds of run, and keeps the name that tells it from another GPU.
    folder.says(0, "accept bare.json -o named.yaml", "is unchanged");
    import(2, "now other --baseline named.yaml");
    import(0, "slow -o slow.json");
    folder.exits(0, "accept named.json slow.json -o both.yaml");
    let both = folder.read("both.yaml");
    assert!(both.matches("- device:").count() == 1 && both.contains("+- 500"), "{both}");
}

#[test]
fn a_failed_import_leaves_no_earlier_run() {
    let folder = Folder::with("now", profile(&ENGINE));
    folder.exits(0, "import now -o run.json");
    folder.exits(2, "import absent -o run.json");
    folder.says(2, "summary run.json", "run.json");
}

#[test]
fn what_asserted_nothing_is_no_pass_in_any_report() {
    let folder = Folder::with("now", profile(&ENGINE));
    folder.says(
        0,
        "import now -o run.json --junit r.xml --markdown r.md --html r.html",
        "has no verdict",
    );
    folder.says(3, "summary run.json", "nothing was asserted");
    assert!(
        folder.read("r.xml").contains("<failure") && folder.read("r.md").contains("no verdict")
    );
    assert!(folder.read("r.html").contains(r#""outcome":"no_verdict""#));
    folder.says(2, "import run.json", "is a run already");
    folder.says(2, "import now -o now", "would overwrite the input");
}

#[test]
fn names_stay_text_and_a_failed_import_leaves_no_old_pass() {
    let long = "k".repeat(2000);
    let names =
        ["</script>|*a*\u{1b}[2J\nzz", "<<", "null", "12", "A", "a", "a", " x: #y ", "", &long];
    let engine = |ms| profile(&names.map(|name| (name, ms)));
    let (folder, check) =
        (accepted(engine(1.0)), format!("{CHECK} --junit r.xml --markdown r.md --html r.html"));
    let text = folder.write("now", engine(2.0)).exits(1, &check);
    assert!(!text.contains('\u{1b}') && !text.contains("\nzz"), "{text}");
    assert!(folder.read("r.md").contains(r"\</script\>\|\*a\*"));
    assert_eq!(folder.read("r.html").matches("</script>").count(), 2);
    roxmltree::Document::parse(&folder.read("r.xml")).unwrap();
    folder.write("now", engine(1.0)).says(0, &check, "10 pass");
    folder.write("now", "").exits(2, &check);
    assert!(folder.read("r.md").contains("did not finish"));
}
