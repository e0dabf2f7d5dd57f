//! An engine's layers, and its unprofiled time.

use rstest::rstest;
use serde_json::{Value, json};

use super::{Folder, assert_near, column, profile, table, times};

const LAYERS: [(&str, f64); 5] =
    [("copy", 0.1), ("conv + relu", 0.5), ("skip", 0.2), ("plugin", 0.3), ("view", 0.0)];

fn layers() -> Value {
    let port =
        |dims: [u32; 4], element: &str| json!([{"Dimensions": dims, "Format/Datatype": element}]);
    let half = |dims| port(dims, "Channel major FP16 format where channel % 8 == 0");
    let (image, halved) = ([1, 100, 100, 100], [1, 100, 50, 50]);
    let convolution = |name, taps: u32, output| {
        json!({"Name": name, "LayerType": "CaskConvolution", "ParameterType": "Convolution",
            "Inputs": half(image), "Outputs": half(output), "Kernel": [taps, taps], "OutMaps": 100,
            "Weights": {"Type": "Half", "Count": 10_000 * taps * taps}, "Bias": {"Type": "Half", "Count": 0}})
    };
    json!({"Layers": [
        {"Name": "copy", "LayerType": "Reformat", "Inputs": port(image, "Row major linear FP32"), "Outputs": half(image)},
        convolution("conv + relu", 3, image),
        convolution("skip", 1, halved),
        {"Name": "plugin", "LayerType": "PluginV2", "Inputs": half(halved), "Outputs": half(halved)},
        {"Name": "view", "LayerType": "NoOp"},
    ]})
}

#[test]
fn each_layer_has_its_bound_and_its_rank_and_the_unprofiled_time_stays_apart() {
    let folder = Folder::with("a", profile(&LAYERS));
    folder.write("b", layers()).write("c", times([0.9, 1.0, 5.0]));
    let run = folder.json("import c b a --device spec.yaml");
    let cases = &run["cases"];
    assert_eq!(column(cases, "/flops"), json!([0, 1_800_000_000, 50_000_000, 0, 0, 0]));
    // A stride of 2 under one tap reads a quarter of the image.
    assert_eq!(column(cases, "/bytes"), json!([6_000_000, 4_180_000, 1_020_000, 0, 0, 0]));
    assert_eq!(
        column(cases, "/limiting_term"),
        json!(["memory", "compute", "memory", null, null, "compute"])
    );
    assert_eq!(column(cases, "/imported/rank"), json!([3, 1, 2, null, null, 1]));
    assert_near(&cases[1]["roof_fraction"], 0.18 / 0.5);
    assert_near(&cases[1]["imported"]["lost_s"], 0.32e-3);
    assert!(cases[3]["bound_s"].is_null() && cases[3]["imported"]["no_bound"].is_string());
    assert_eq!(
        (&cases[5]["name"], &cases[5]["imported"]["scope"]),
        (&json!("inference"), &json!("unprofiled"))
    );
    assert_near(&cases[5]["measured_s"], 1e-3);
    assert_near(&cases[5]["bound_s"], 60e-6 + 180e-6 + 10.2e-6);
    assert_near(&run["import"]["totals"][0]["measured_s"], 1.1e-3);
    folder.says(0, "import a c", "profiled sum: 1.10 ms (profiled, mean)");
    folder.says(0, "import a c", "inference: 1.00 ms (unprofiled, median of 3)");
}

#[test]
fn a_layer_that_beats_its_bound_is_not_said_to_lose() {
    let folder = Folder::with("a", profile(&[("copy", 0.1), ("conv + relu", 0.1)]));
    let text = folder.write("b", layers()).exits(0, "import a b --device spec.yaml");
    assert!(text.contains("copy loses 40.0 us") && text.matches(" loses ").count() == 1, "{text}");
}

#[rstest]
#[case("import a", true)]
#[case("import a --device t4", false)]
fn the_device_is_assumed_only_if_nothing_names_it(#[case] import: &str, #[case] is_assumed: bool) {
    let folder = Folder::with("a", profile(&LAYERS));
    folder.exits(0, &format!("{import} -o run.json"));
    folder.exits(0, "accept run.json -o base.yaml");
    let text = folder.exits(0, &format!("{import} --baseline base.yaml"));
    assert_eq!(text.contains("taken to be from the baseline's"), is_assumed, "{text}");
}

#[test]
fn the_log_names_the_device_and_has_a_time() {
    let log = "[01/02/2025-10:00:00] [I] Selected Device: Tesla T4\n[01/02/2025-10:00:09] [I] GPU \
               Compute Time: min = 1 ms, max = 4 ms, mean = 2.5 ms, median = 2 ms, percentile(99%) = 4 ms";
    let run = Folder::with("log", log).json("import log");
    assert_eq!([&run["device"]["name"], &run["import"]["spec"]["name"]], ["Tesla T4", "t4"]);
    assert_near(&run["cases"][0]["measured_s"], 2e-3);
}

#[test]
fn without_layer_information_the_graph_counts_a_layer_by_its_nodes() {
    let graph = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/oracles/onnx/resnet-18.onnx");
    let named =
        [("/conv1/Conv + /relu/Relu", 1.0), ("Reformatting CopyNode for x + /conv1/Conv", 1.0)];
    let folder = Folder::with("a", profile(&named));
    std::fs::copy(graph, folder.0.path().join("net.onnx")).unwrap();
    let run = folder.json("import a --model net.onnx --format f16 --device spec.yaml");
    assert_eq!(column(&run["cases"], "/flops"), json!([2 * 64 * 112 * 112 * 3 * 7 * 7, 0]));
}

#[rstest]
#[case(profile(&[("copy", -1.0)]).to_string(), "a: [1]: averageMs: a time must be from 1 ns")]
#[case(profile(&[("other", 1.0)]).to_string(), "b: lacks the profile's layer `other`")]
#[case(r#"[{"name": "copy", "averageMs": "fast"}]"#, "expected f64 at line 1")]
#[case("[\n{\"name\": \"copy\", \"averageMs\": 1},", "a: is cut short at line 2")]
#[case(layers().to_string(), "b: is a second file of layer information")]
#[case(table("x", &[]), "b: is from trtexec, and a is from llama-bench")]
#[case("", "a: is none of what `import` reads")]
fn files_that_cannot_be_right_are_refused(#[case] text: impl ToString, #[case] cause: &str) {
    Folder::with("a", text).write("b", layers()).says(2, "import a b", cause);
}
