//! llama-bench's tests, and their bounds from a model.

use serde_json::json;

use super::{Folder, assert_near, column, table};

#[test]
fn a_test_has_the_bound_of_its_steps_under_its_label() {
    let tests =
        [("pp64", "640.00 ± 1.00"), ("tg2 @ d99", "50.00 ± 1.00"), ("pp64 @ d64", "320.00 ± 1.00")];
    let folder = Folder::with("a", table("llama 256M Q4_K - Medium", &tests));
    let cases = &folder.json("import a --model smollm2-135m --device spec.yaml")["cases"];
    let step =
        |more| folder.json(&format!("model smollm2-135m --mix Q4_K_M --device spec.yaml {more}"));
    let bound_s = |more| step(more)["bound_s"].as_f64().unwrap();
    assert_near(&cases[0]["measured_s"], 0.1);
    assert_near(&cases[0]["bound_s"], bound_s("--phase prefill --context 64"));
    assert_near(&cases[1]["bound_s"], 2.0 * bound_s("--context 100"));
    assert_near(&cases[1]["imported"]["tokens_per_s"], 50.0);
    // 30 layers of 9 heads of 64, where each of 64 new tokens meets 64 cached ones in two products.
    let [plain, deep] = [0, 2].map(|at| cases[at]["flops"].as_u64().unwrap());
    assert_eq!(deep - plain, 30 * 9 * 64 * 64 * 64 * 4);
    folder.says(
        0,
        "import a --device spec.yaml",
        "no bound for 3 of 3 cases: llama-bench gives no shapes",
    );
    folder.says(
        2,
        "import a --model llama-3-8b",
        "a: line 3: `llama 256M Q4_K - Medium` has 134520000 parameters",
    );
}

#[test]
fn a_setting_that_varies_joins_the_name_and_the_log_names_the_device() {
    let rows = table("m Q8_0", &[("pp 8", "8.00 ± 0.00"), ("pp 8", "4.00 ± 0.00")]);
    let folder = Folder::with("a", rows.replacen("| 99 |", "| 10 |", 1));
    folder.write("log", "  Device 0: Orin, compute capability 8.7, VMM: yes");
    let run = folder.json("import a log");
    let names = json!(["m Q8_0 pp8 n_gpu_layers=10", "m Q8_0 pp8 n_gpu_layers=99"]);
    assert_eq!((column(&run["cases"], "/name"), &run["device"]["name"]), (names, &json!("Orin")));
    folder.says(2, "import log", "log: holds no measurement");
    folder.says(0, "import a log --device t4", "warning: the files name Orin");
}

#[test]
fn a_label_that_is_not_known_is_not_taken_for_its_sibling() {
    let bench = |size| table(&format!("llama 256M Q2_K - {size}"), &[("tg2", "50.00 ± 1.00")]);
    let (folder, import) = (Folder::with("a", bench("Medium")), "import a --model smollm2-135m");
    folder.exits(0, import);
    folder.write("a", bench("Small")).says(2, import, "has no known label");
}
