//! `plan`.

use std::process::Command;

use rooftest::Plan;

use super::*;
use crate::commands::PROFILE;

const TEXT: &str = "--text text.txt --tokens 128";
const FEW: &str = "--formats q4_0,q5_1,q8_0";

/// Invented. Only the weights take time: so many seconds a byte in each format.
fn llama_cpp_profile(formats: &[(&str, f64)]) -> String {
    let others = ["calls", "pass_bytes", "scores", "attention_flops", "kv_bytes"]
        .map(|name| format!("{name}: 1e-15"));
    let own =
        formats.iter().map(|(name, cost)| format!("{name}_bytes: {cost:e}, {name}_outputs: 1e-15"));
    let costs = Vec::from_iter(own.chain(others)).join(", ");
    format!(
        "{PROFILE}runtime:
  name: llama.cpp
  flags: {{flash_attention: true, kv_format: f16}}
  decode: {{seconds_per: {{{costs}}}, range: [0.9, 1.1]}}"
    )
}

fn bits(plan: &Plan, layer: &str) -> f64 {
    plan.scheme(&format!("model.layers.{layer}_proj.weight")).unwrap().bits_per_element()
}

#[test]
fn at_a_labels_size_the_plan_is_better_and_spends_nothing_on_what_does_not_matter() {
    let folder = Folder::new();
    let size =
        &read_json(fixture("small/figures.json"))["llama-perplexity"]["Q4_K_M"]["weight_bytes"];
    let found = folder.json(&format!(
        "plan small --max-bytes {size} --for llama.cpp {TEXT} -o plan.yaml --html plan.html"
    ));
    let point = |name: &str| {
        found["frontier"].as_array().unwrap().iter().find(|own| own["name"] == name).unwrap()
    };
    assert_eq!(
        (&point("Q4_K_M")["weight_bytes"], &point("this plan")["kl_mean"]),
        (size, &found["kl_mean"])
    );
    assert!((0.98..=1.0).contains(&(number(&found["weight_bytes"]) / number(size))));
    assert!(number(&found["kl_mean"]) < 0.6 * number(&point("Q4_K_M")["kl_mean"]), "{found}");
    assert!(number(&point("q8_0")["kl_mean"]) < number(&point("q4_0")["kl_mean"]));

    let plan = Plan::load(folder.path("plan.yaml")).unwrap();
    assert!(
        bits(&plan, "1.mlp.down") < 3.0
            && bits(&plan, "1.mlp.up") == 4.5
            && bits(&plan, "0.mlp.down") > 5.0,
        "{plan}"
    );
    let formats = found["matrices_by_format"].as_object().unwrap().keys();
    folder.write(
        "llama.yaml",
        llama_cpp_profile(&Vec::from_iter(formats.map(|name| (&**name, 1e-9)))),
    );
    let in_runtime = folder.json("model small --plan plan.yaml --profile llama.yaml");
    assert_eq!(in_runtime["weight_bytes"], found["weight_bytes"]);
    assert!(
        fs::read_to_string(folder.path("plan.html"))
            .unwrap()
            .contains("plan for the size of Q5_K_M")
    );
}

#[test]
fn the_reported_figures_are_of_text_that_the_search_did_not_see() {
    let folder = Folder::new();
    let found = folder
        .json(&format!("plan small --max-bytes 50kB {FEW} {TEXT} --no-frontier -o plan.yaml"));
    let [first, both] = [128, 256].map(|tokens| {
        folder.json(&format!("evaluate small --plan plan.yaml --text text.txt --tokens {tokens}"))
    });
    assert_near(&found["search_kl_mean"], &first["kl_mean"], 1e-4);
    assert_near(
        &found["kl_mean"],
        &(2.0 * number(&both["kl_mean"]) - number(&first["kl_mean"])).into(),
        1e-4,
    );
    assert_eq!(found["weight_bytes"], first["weight_bytes"]);
}

#[test]
fn a_tighter_budget_of_divergence_costs_more_bytes() {
    let folder = Folder::new();
    let [loose, tight] = [0.01, 0.001].map(|most| {
        let found = folder.json(&format!("plan small --max-kl {most} {FEW} {TEXT} --no-frontier"));
        assert!((0.3 * most..=most).contains(&number(&found["search_kl_mean"])), "{found}");
        assert_eq!(found["within_budget"], number(&found["kl_mean"]) <= most);
        number(&found["weight_bytes"])
    });
    assert!(loose < tight);
}

#[test]
fn a_budget_of_time_is_met_by_the_step_that_model_predicts() {
    let folder = Folder::new();
    folder
        .write("llama.yaml", llama_cpp_profile(&[("q4_0", 1e-9), ("q5_1", 9e-9), ("q8_0", 1e-9)]));
    for (device, key) in [("--device t4", "bound_s"), ("--profile llama.yaml", "predicted_s")] {
        let time_s = |weights: &str| {
            number(&folder.json(&format!("model small {weights} --context 64 {device}"))[key])
        };
        let most_s = (time_s("--format q4_0") + time_s("--format q8_0")) / 2.0;
        let budget = format!("--max-ms {} --context 64 {device}", 1e3 * most_s);
        let found = folder.json(&format!(
            "plan small {budget} {FEW},iq4_nl --tokens 32 --no-frontier -o plan.yaml"
        ));
        assert_near(&found["time_s"], &time_s("--plan plan.yaml").into(), 1e-9);
        assert!((0.95 * most_s..=most_s).contains(&number(&found["time_s"])), "{found}");

        // In this llama.cpp, q5_1 is smaller than q8_0 and slower, and iq4_nl has no times.
        let is_runtime = key == "predicted_s";
        assert_eq!(found["matrices_by_format"]["q5_1"].is_null(), is_runtime, "{found}");
        assert_eq!(found["warnings"].to_string().contains("no times for iq4_nl"), is_runtime);
        assert_eq!(
            [found["predicted_s"].is_f64(), found["llama_quantize_args"].is_array()],
            [is_runtime; 2]
        );
    }
}

#[test]
fn an_impossible_budget_names_the_nearest_and_that_one_is_possible() {
    let folder = Folder::new();
    for flags in ["--max-bytes 1", "--max-ms 0.000001 --device t4", "--max-kl 1e-9"] {
        let run = |flags: &str| {
            folder.run(&format!(
                "plan small {flags} --formats q4_0,q8_0 --tokens 16 --no-frontier -o plan.yaml"
            ))
        };
        _ = fs::remove_file(folder.path("plan.yaml"));
        let (code, _, stderr) = run(flags);
        assert!(code == 2 && !folder.path("plan.yaml").exists(), "{stderr}");
        let nearest = stderr
            .split_once("the nearest budget is ")
            .expect(&stderr)
            .1
            .split_whitespace()
            .next()
            .unwrap();
        assert_eq!(
            run(&flags.replacen(flags.split(' ').nth(1).unwrap(), nearest, 1)).0,
            0,
            "{stderr}"
        );
    }
}

#[test]
fn its_importance_matrix_is_read_back_and_lowers_the_divergence() {
    let folder = Folder::new();
    let plan =
        format!("plan small --max-bytes 1MB --formats q4_1 --for llama.cpp {TEXT} --no-frontier");
    let written = folder.json(&format!("{plan} --write-imatrix own.gguf"));
    assert_eq!(written, folder.json(&format!("{plan} --imatrix own.gguf")));
    assert_eq!(written["llama_quantize_args"].as_array().unwrap()[..2], ["--imatrix", "own.gguf"]);
    let kl = |flags: &str| {
        number(
            &folder
                .json(&format!("evaluate small --format q4_1 --text text.txt --tokens 512{flags}"))
                ["kl_mean"],
        )
    };
    assert!(kl(" --imatrix own.gguf") < kl(""));

    folder.copy("llama");
    folder.assert_refused(
        "evaluate llama --format q4_1 --imatrix own.gguf",
        "this model calls for 16",
    );
    folder.assert_refused(
        &format!("{plan} --write-imatrix small/Q4_K_M.gguf"),
        "is not an importance matrix",
    );
}

#[test]
fn an_importance_matrix_that_formats_cannot_use_is_refused_or_warned_of() {
    let folder = Folder::new();
    let plan = "plan small --max-bytes 1MB --tokens 16 --no-frontier";
    folder.json(&format!("{plan} --formats q4_1 --write-imatrix own.gguf -o plan.yaml"));
    let (plan, evaluate) =
        (format!("{plan} --imatrix own.gguf"), "evaluate small --tokens 16 --imatrix own.gguf");
    folder.assert_refused(&format!("{plan} --formats int8,q8_0"), "does nothing for int8, q8_0");
    folder.assert_refused(&format!("{evaluate} --format nf4"), "does nothing for nf4");

    let uniform = fs::read_to_string(folder.path("plan.yaml")).unwrap();
    folder.write("plan.yaml", uniform.replacen("q4_1", "int8", 1));
    for (command, warns) in [
        (format!("{plan} --formats q4_0,int8,q8_0"), true),
        (format!("{evaluate} --plan plan.yaml"), true),
        (plan, false),
        (format!("{evaluate} --mix Q4_K_M"), false),
    ] {
        let (code, stdout, stderr) = folder.run(&command);
        let shown = stdout + &stderr;
        assert_eq!((code, shown.contains("does nothing for")), (0, warns), "{command}: {shown}");
        assert_eq!(shown.contains("warning: the importance matrix does nothing for int8;"), warns);
    }
}

#[test]
fn the_command_is_quoted_for_a_shell_and_its_patterns_are_anchored() {
    let (code, stdout, _) = Folder::new().run("plan small/model.gguf --max-bytes 1MB --formats q4_k --for llama.cpp --tokens 16 --no-frontier");
    assert_eq!(code, 0);
    // Only the rows of `ffn_down` are whole blocks of 256.
    for line in [
        r"--tensor-type '^blk\.(0|1)\.ffn_down\.weight$=q4_k' \",
        r"--tensor-type '^blk\.(0|1)\.ffn_up\.weight$=f16' \",
        "small/model.gguf model-planned.gguf Q8_0",
    ] {
        assert!(stdout.lines().any(|own| own.trim() == line), "{stdout}");
    }
}

#[test]
fn a_shell_reads_each_name_in_the_command_as_one_word_and_no_file_is_overwritten() {
    let folder = Folder::new();
    for stem in ["model-planned", "it's;$(x)`y`*\""] {
        fs::copy(folder.path("small/model.gguf"), folder.path(&format!("{stem}.gguf"))).unwrap();
        let (_, stdout, stderr) = folder.run(&format!("plan {stem}.gguf --max-bytes 1MB --formats q8_0 --for llama.cpp --tokens 16 --no-frontier --write-imatrix {stem}.imatrix"));
        let command =
            stdout.split("\n\n").find(|own| own.starts_with("llama-quantize")).expect(&stderr);
        let printing = command.replacen("llama-quantize", r"printf '%s\n'", 1);
        let words = Command::new("sh")
            .args(["-c", &printing])
            .current_dir(&folder.0)
            .output()
            .unwrap()
            .stdout;
        let words = Vec::from_iter(str::from_utf8(&words).unwrap().lines());
        let names = [".imatrix", ".gguf", "-planned.gguf"].map(|end| format!("{stem}{end}"));
        assert_eq!([words[1], words[6], words[7]], names);
    }
}

#[test]
fn a_plan_that_is_far_over_its_budget_on_unseen_text_fails() {
    let folder = Folder::new();
    let text = fs::read_to_string(folder.path("text.txt")).unwrap();
    // The search gets one letter, over and over.
    folder.write("unlike.txt", "z".repeat(128) + &text);
    let (code, stdout, stderr) = folder
        .run("plan small --max-kl 0.005 --text unlike.txt --tokens 128 --no-frontier -o plan.yaml");
    assert!(
        code == 1 && stdout.contains("over the budget") && stderr.contains("misses its budget"),
        "{stdout}"
    );
    assert!(folder.path("plan.yaml").exists());
}

#[test]
fn bad_arguments_are_refused_before_the_search() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("", "required arguments"),
        (" --max-kl 0.1 --max-bytes 9", "cannot be used with"),
        (" --max-kl 0", "must be above zero"),
        (" --max-bytes 5TB5", "expected a size"),
        (" --max-kl 0.1 --for llama.cpp --formats nf4", "cannot have nf4"),
        (" --max-kl 0.1 --phase prefill", "needs `--device` or `--profile`"),
        (" --max-kl 0.1 --tokens 3", "take 8 tokens or more"),
        (" --max-kl 0.1 -o small/config.json", "would overwrite the input"),
        (" --max-kl 0.1 -o same --write-imatrix same", "a file of its own"),
    ] {
        folder.assert_refused(&format!("plan small{arguments}"), cause);
    }
}

#[test]
#[ignore = "needs llama.cpp, which `.ci/run models` installs"]
fn real_models_llama_quantize_writes_exactly_the_plan() {
    let (folder, programs) = (Folder::new(), std::env::var("ROOFTEST_LLAMA_CPP").unwrap());
    for importance in ["", " --write-imatrix own.gguf"] {
        let found = folder.json(&format!("plan small/model.gguf --max-bytes 48kB --for llama.cpp {TEXT} --no-frontier -o plan.yaml{importance}"));
        let arguments: Vec<String> =
            serde_json::from_value(found["llama_quantize_args"].clone()).unwrap();
        let (base, options) = arguments.split_last().unwrap();
        let mut quantize = Command::new(Path::new(&programs).join("llama-quantize"));
        let output = quantize
            .args(options)
            .args(["small/model.gguf", "out.gguf", base])
            .current_dir(&folder.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let written = folder
            .json("evaluate small/model.gguf --quantized out.gguf --text text.txt --tokens 2048");
        let flags = importance.replace("--write-", "--");
        let planned = folder.json(&format!(
            "evaluate small/model.gguf --plan plan.yaml --text text.txt --tokens 2048{flags}"
        ));
        assert_eq!(written["weight_bytes"], found["weight_bytes"]);
        assert_near(&written["kl_mean"], &planned["kl_mean"], 0.05);
    }
}
