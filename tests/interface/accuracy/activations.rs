//! Limits and plans for a model that rounded activations ruin.

use rooftest::Plan;

use super::*;

const TEXT: &str = "--text text.txt --tokens 512";
/// Far over what q8_0 loses in weights, and far under what rounding loses beside the outlier.
const LIMIT: &str = "0.005";

/// One input of the first MLP is huge, and has weights of zero. So it changes nothing, but for the
/// scale that the other inputs are rounded under.
fn with_outlier() -> Folder {
    let folder = Folder::new();
    let mut file = fs::read(folder.path("small/model.safetensors")).unwrap();
    let data_start = 8 + u64::from_le_bytes(*file.first_chunk().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&file[8..data_start]).unwrap();
    for (name, value) in
        [("post_attention_layernorm", 4096.0), ("mlp.gate_proj", 0.0), ("mlp.up_proj", 0.0)]
    {
        let offsets = &header[format!("model.layers.0.{name}.weight")]["data_offsets"];
        let [start, end] = [0, 1].map(|at| data_start + number(&offsets[at]) as usize);
        for row in file[start..end].chunks_mut(2 * 32) {
            row[..2].copy_from_slice(&half::bf16::from_f32(value).to_le_bytes());
        }
    }
    folder.write("small/model.safetensors", file);
    folder
}

#[test]
fn the_sample_estimates_the_whole_text() {
    let evaluate = |flags: &str| Folder::new().json(&format!("evaluate small {TEXT} {flags}"));
    let [both, float, rounded] = ["", " --float-activations", " --round-activations"]
        .map(|flag| evaluate(&format!("--format q8_0{flag}")));
    assert_eq!(both["kl_mean"], float["kl_mean"]);
    assert_near(&both["rounded_kl_mean"], &rounded["kl_mean"], 0.2);
    for found in [float, rounded, evaluate("--format f16")] {
        assert!(found["rounded_kl_mean"].is_null(), "{found}");
    }
}

#[test]
fn a_limit_fails_unless_the_runtime_keeps_floats() {
    let folder = with_outlier();
    let evaluate = format!("evaluate small --format q8_0 {TEXT} --max-kl {LIMIT}");
    let (code, stdout, stderr) = folder.run(&evaluate);
    assert!(code == 1 && stdout.contains("8-bit activations"), "{stdout}");
    assert!(stderr.contains("where activations are rounded to 8 bits"), "{stderr}");
    assert_eq!(folder.json(&format!("{evaluate} --float-activations"))["passed"], true);

    for (key, wanted) in [("", 1), ("round_activations: true", 1), ("round_activations: false", 0)]
    {
        let keys =
            format!("formats: [q8_0], kl_budget: {LIMIT}, text: text.txt, tokens: 64, {key}");
        folder.write(
            "suite.yaml",
            format!("schema: 1\nnetworks:\n- {{network: small, measure: false, {keys}}}"),
        );
        let (code, stdout, _) = folder.run("check --suite suite.yaml --device cpu --threads 1");
        assert_eq!(code, wanted, "{stdout}");
    }
}

#[test]
fn a_plan_keeps_floats_where_rounding_ruins_the_model() {
    let folder = with_outlier();
    for budget in [&format!("--max-kl {LIMIT}"), "--max-bytes 90kB"] {
        let plan = format!(
            "plan small {budget} --formats q4_0,q8_0,bf16 --text text.txt --tokens 128 --no-frontier -o plan.yaml"
        );
        let bits = ["", " --float-activations"].map(|flag| {
            folder.json(&format!("{plan}{flag}"));
            let plan = Plan::load(folder.path("plan.yaml")).unwrap();
            let bits = |name| {
                plan.scheme(&format!("model.layers.0.mlp.{name}_proj.weight"))
                    .unwrap()
                    .bits_per_element()
            };
            bits("gate").min(bits("up"))
        });
        assert_eq!(bits.map(|own| own == 16.0), [true, false], "{budget}");
    }
}
