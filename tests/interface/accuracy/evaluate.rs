//! `evaluate`, and a suite's budget of accuracy.

use rooftest::LanguageModel;
use serde_json::json;

use super::*;

const TEXT: &str = "--text text.txt --tokens 1024";

#[test]
fn every_figure_is_that_of_pytorch() {
    let found = Folder::new().json(&format!("evaluate small --format q4_0 {TEXT}"));
    for (key, wanted) in
        read_json(fixture("small/figures.json"))["pytorch-q4_0"].as_object().unwrap()
    {
        assert_near(&found[key], wanted, 1e-3);
    }
    assert_eq!(found["tokens"], 1024);
}

#[test]
fn the_divergence_is_that_of_llama_perplexity() {
    let (folder, oracle) = (Folder::new(), read_json(fixture("small/figures.json")));
    for (arguments, label) in [
        ("small/model.gguf --mix Q8_0", "Q8_0"),
        ("small --mix Q4_0", "Q4_0"),
        ("small/model.gguf --format Q4_K_M", "Q4_K_M"),
        ("small --quantized small/Q4_K_M.gguf", "Q4_K_M"),
    ] {
        let (found, wanted) = (
            folder.json(&format!("evaluate {arguments} --round-activations {TEXT}")),
            &oracle["llama-perplexity"][label],
        );
        assert_near(&found["kl_mean"], &wanted["kl_mean"], 0.1);
        assert_eq!(found["weight_bytes"], wanted["weight_bytes"]);
    }
}

#[test]
fn every_instruction_set_gives_the_same_figures() {
    let (folder, arguments) =
        (Folder::new(), "evaluate small --format q4_k --text text.txt --tokens 77");
    let mut portable = rooftest();
    portable
        .args(arguments.split(' '))
        .arg("--json")
        .env("ROOFTEST_CPU_ISA", "portable")
        .current_dir(&folder.0);
    let portable: Value = serde_json::from_slice(&portable.output().unwrap().stdout).unwrap();
    assert_near(&folder.json(arguments)["kl_mean"], &portable["kl_mean"], 1e-3);
}

#[test]
fn generated_text_is_seeded_and_is_drawn_from_the_model() {
    let (folder, arguments) = (Folder::new(), "evaluate small --format bf16 --tokens 300");
    fs::remove_file(folder.path("small/tokenizer.json")).unwrap();
    let found = folder.json(arguments);
    assert_eq!(found, folder.json(arguments));
    assert_eq!((number(&found["kl_mean"]), number(&found["top1_agreement"])), (0.0, 1.0));
    assert_eq!([&found["tokens"], &found["scored_tokens"]], [300, 63 + 63 + 21]);
    // Any text but the model's own has a perplexity above the size of the vocabulary.
    assert!((10.0..250.0).contains(&number(&found["perplexity"])), "{found}");
}

#[test]
fn formats_with_outer_scales_and_min_max_lose_more_with_fewer_bits() {
    let folder = Folder::new();
    let kl = |what: &str| {
        number(
            &folder.json(&format!("evaluate small {what} --text text.txt --tokens 64"))["kl_mean"],
        )
    };
    let of_plan = |scheme: &str| {
        folder.json(&format!(
            "sensitivity small --schemes {scheme} --no-check --no-safeguards --threshold 1 -o p.yaml"
        ));
        kl("--plan p.yaml")
    };
    for [fine, coarse] in [
        [kl("--format int8"), kl("--format int4")],
        [kl("--format mxfp8"), kl("--format nvfp4")],
        [of_plan("minmax8"), of_plan("minmax5")],
    ] {
        assert!(0.0 < fine && 3.0 * fine < coarse && coarse < 0.5, "{fine} and {coarse}");
    }
}

#[test]
fn a_long_text_reads_the_same_in_pieces_however_it_was_saved() {
    // Long words make few tokens of many bytes.
    let text = "the License the Derivative Work\n".repeat(530);
    let folder = Folder::new();
    folder.configure("small", json!({"max_position_embeddings": 4}));
    let tokens = LanguageModel::load(folder.path("small")).unwrap().tokenize(&text).unwrap().len();
    folder.write("plain.txt", &text);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    folder.write("wide.txt", Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)));
    folder.write("mac.txt", text.replace('\n', "\r"));
    let [plain, wide, mac] = ["plain", "wide", "mac"]
        .map(|name| folder.json(&format!("evaluate small --format bf16 --text {name}.txt")));
    assert_eq!((&plain, &plain["tokens"]), (&wide, &(tokens / 4 * 4).into()));
    assert_eq!(plain, mac);
}

#[test]
fn max_kl_makes_it_a_test() {
    let (folder, arguments) =
        (Folder::new(), "evaluate small --text text.txt --tokens 64 --max-kl 0.002 --format");
    assert_eq!(folder.json(&format!("{arguments} q8_0"))["passed"], true);
    let (code, stdout, stderr) = folder.run(&format!("{arguments} q4_0"));
    assert!(
        code == 1
            && stdout.contains("KL divergence, mean")
            && stderr.contains("over the limit of 0.002"),
        "{stderr}"
    );
    let (_, _, stderr) = folder.run("evaluate small --format f16 --tokens 16 --max-kl 0");
    assert!(stderr.contains("e-") && stderr.contains("over the limit of 0"), "{stderr}");
}

#[test]
fn bad_input_is_refused() {
    let folder = Folder::new();
    folder.copy("llama");
    folder.write("empty.txt", "");
    folder.write("binary.txt", b"text \xff\xfe\xfd");
    folder.write("plan.yaml", "{schema: 1, layers: {fc.weight: q8_0}}");
    for (arguments, cause) in [
        ("small", "required arguments"),
        ("small --format q8_0 --tokens 3", "it takes 4 tokens"),
        ("small --format q8_0 --max-kl -1", "expected a KL divergence"),
        ("small --format q8_0 --text absent.txt", "absent.txt: cannot be read"),
        ("small --format q8_0 --text empty.txt", "empty.txt: has 0 tokens"),
        ("small --format q8_0 --text binary.txt", "is not text in UTF-8"),
        ("small --format q4_0 --imatrix small/model.gguf", "is no importance matrix"),
        ("small --plan plan.yaml", "which the network lacks"),
        ("small --quantized llama/model.gguf", "is another model than small"),
        ("small/Q4_K_M.gguf --format q8_0", "already; give the model's f32"),
        ("llama --format q8_0 --text text.txt", "with `--tokenizer`"),
        ("llama --format q8_0 --text text.txt --tokenizer small/tokenizer.json", "another model's"),
    ] {
        folder.assert_refused(&format!("evaluate {arguments}"), cause);
    }
    let mut weights = fs::read(folder.path("small/model.safetensors")).unwrap();
    *weights.last_chunk_mut().unwrap() = half::bf16::NAN.to_le_bytes();
    folder.write("small/model.safetensors", weights);
    folder.assert_refused("evaluate small --format q8_0", "has a NaN or an infinity");
}

#[test]
fn an_onnx_graph_is_refused_as_one() {
    let folder = Folder::new();
    fs::create_dir(folder.path("graph")).unwrap();
    fs::copy(fixture("../onnx/llama.onnx"), folder.path("graph/llama.onnx")).unwrap();
    for model in ["graph", "graph/llama.onnx"] {
        for command in [
            "evaluate --format q4_0",
            "evaluate small --quantized",
            "plan --max-kl 1",
            "sensitivity",
        ] {
            folder.assert_refused(&format!("{command} {model}"), "ONNX graphs are not run");
        }
    }
}

#[test]
fn a_suite_holds_each_step_to_its_budget_of_accuracy() {
    let folder = Folder::new();
    let suite = |keys: &str| {
        folder.write("suite.yaml", format!("schema: 1\nnetworks:\n- {{measure: false, {keys}}}"))
    };
    let check = || {
        let (code, stdout, stderr) =
            folder.run("check --suite suite.yaml --device cpu --threads 1 --json");
        (code, serde_json::from_str::<Value>(&stdout).expect(&stderr)["cases"].clone())
    };
    suite("network: small, formats: [q8_0, q4_0], kl_budget: 0.002, text: text.txt, tokens: 64");
    let (code, cases) = check();
    assert_eq!(code, 1);
    assert_eq!([&cases[0]["verdict"], &cases[1]["verdict"]], ["pass", "fail"]);
    assert!(cases[1]["reason"].as_str().unwrap().contains("over its budget of 0.002"));
    assert_eq!(
        cases[1]["kl_mean"],
        folder.json("evaluate small --format q4_0 --text text.txt --tokens 64")["kl_mean"]
    );

    suite("network: small/Q4_K_M.gguf, reference: small, kl_budget: 0.5, tokens: 16");
    let (code, cases) = check();
    assert!(code == 0 && number(&cases[0]["kl_mean"]) > 0.0, "{cases}");

    folder.json(
        "plan small --max-kl 1 --formats q4_1 --tokens 16 --no-frontier --write-imatrix own.gguf",
    );
    fs::rename(folder.path("small/tokenizer.json"), folder.path("own.json")).unwrap();
    let keys = "text: text.txt, tokens: 64, tokenizer: own.json, imatrix: own.gguf";
    suite(&format!("network: small, formats: [q4_1], kl_budget: 0.5, {keys}"));
    let flags = keys.replace(':', "").replace(", ", " --");
    let evaluated = folder.json(&format!("evaluate small --format q4_1 --{flags}"));
    assert_eq!(check().1[0]["kl_mean"], evaluated["kl_mean"]);
    suite(&format!("network: small, formats: [q4_1, q8_0], kl_budget: 0.5, {keys}"));
    assert!(number(&check().1[1]["kl_mean"]) > 0.0);

    for (keys, cause) in [
        ("network: small, formats: [q8_0], kl_budget: 0.1, text: ", "text"),
        ("network: gpt2, formats: [q8_0], kl_budget: 0.1", "a preset has none"),
        ("network: small/Q4_K_M.gguf, kl_budget: 0.1", "as `reference`"),
        ("network: small, formats: [q8_0], kl_budget: 0", "must be above zero"),
        ("network: small, memory_budget_mib: 9, text: text.txt", "are for a `kl_budget`"),
    ] {
        suite(keys);
        folder.assert_refused("check --suite suite.yaml --device cpu", cause);
    }
}

#[test]
fn a_suite_refuses_an_importance_matrix_that_no_format_of_its_entry_can_use() {
    let folder = Folder::new();
    folder.json("sensitivity small --no-check -o plan.yaml");
    let load = |keys: &str| {
        let entry = format!("{{network: {keys}, kl_budget: 1, imatrix: own.gguf}}");
        folder.write("suite.yaml", format!("schema: 1\nnetworks: [{entry}]"));
        "snapshot --suite suite.yaml --accept"
    };
    for (keys, cause) in [
        ("small, formats: [q8_0, int4]", "does nothing for int4, q8_0"),
        ("small, plan: plan.yaml", "does nothing for q8_0"),
        ("small/Q4_K_M.gguf, reference: small", "quantised already"),
    ] {
        folder.assert_refused(load(keys), cause);
    }
    folder.json(load("small, formats: [q8_0, q4_1]"));
    folder.json(load("small, mix: Q4_K_M"));
}

#[test]
#[ignore = "needs the models that `.ci/run models` downloads"]
fn real_models_distilgpt2_has_the_figures_of_pytorch() {
    let (folder, oracle) = (Folder::new(), read_json(fixture("../distilgpt2.json")));
    let cache = PathBuf::from(std::env::var("ROOFTEST_MODELS").unwrap());
    let mut snapshots =
        fs::read_dir(cache.join("models--distilbert--distilgpt2/snapshots")).unwrap();
    let weights = snapshots.next().unwrap().unwrap().path().join("model.safetensors");
    fs::create_dir(folder.path("model")).unwrap();
    std::os::unix::fs::symlink(weights, folder.path("model/model.safetensors")).unwrap();
    folder.write("model/config.json", oracle["config"].to_string());
    // Only the weights are downloaded, so the text is the oracle's tokens as numbers.
    let tokens = oracle["tokens"].as_array().unwrap();
    let vocabulary =
        Value::from_iter(tokens.iter().map(|token| (token.to_string(), token.clone())));
    let model =
        json!({ "type": "WordLevel", "vocab": vocabulary, "unk_token": tokens[0].to_string() });
    let tokenizer = json!({ "pre_tokenizer": { "type": "WhitespaceSplit" }, "model": model });
    folder.write("model/tokenizer.json", tokenizer.to_string());
    folder.write("text.txt", Vec::from_iter(tokens.iter().map(Value::to_string)).join(" "));

    let found = folder.json("evaluate model --format q8_0 --text text.txt");
    for (key, wanted) in oracle["figures"].as_object().unwrap() {
        assert_near(&found[key], wanted, 0.01);
    }
    // An activation that lies between two levels goes either way, and later layers then differ.
    assert_near(&found["rounded_kl_mean"], &oracle["rounded_kl_mean"], 0.15);
}
