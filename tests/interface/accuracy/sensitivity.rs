//! The end-to-end check of the plan that `sensitivity` recommends.

use serde_json::json;

use super::*;

const TEXT: &str = "--text text.txt --tokens 128 --schemes q4_0,q8_0";

#[test]
fn the_default_plan_is_tightened_and_an_explicit_threshold_is_only_checked() {
    let folder = Folder::new();
    let loose = folder.json(&format!("sensitivity small {TEXT} --threshold 0.01 -o plan.yaml"));
    let evaluated = folder.json("evaluate small --plan plan.yaml --text text.txt --tokens 128");
    assert_eq!((&loose["checked"], &loose["max_kl"]), (&json!(true), &Value::Null));
    assert_eq!(loose["accuracy"]["kl_mean"], evaluated["kl_mean"]);
    assert!(loose["layers"].as_array().unwrap().iter().all(|layer| layer["inputs"] == "recorded"));

    let most = number(&evaluated["kl_mean"]) / 2.0;
    let tight = folder.json(&format!("sensitivity small {TEXT} --max-kl {most}"));
    assert!(number(&tight["accuracy"]["kl_mean"]) <= most && number(&tight["threshold"]) < 0.01);
    assert!(number(&tight["plan"]["bytes"]) > number(&loose["plan"]["bytes"]));

    // Sharper predictions diverge more under the same error in each layer.
    folder.configure("small", json!({"model_type": "granite", "architectures": [], "attention_multiplier": 0.25, "logits_scaling": 0.1}));
    let [explicit, default] = [" --threshold 0.01", ""]
        .map(|flag| folder.json(&format!("sensitivity small {TEXT}{flag}")));
    assert!(number(&explicit["accuracy"]["kl_mean"]) > 0.05 && explicit["threshold"] == 0.01);
    assert!(number(&default["accuracy"]["kl_mean"]) <= 0.05 && default["max_kl"] == 0.05);
}

#[test]
fn a_plan_that_is_not_run_says_so_and_keeps_8_bits_by_default() {
    let folder = Folder::new();
    let skipped = folder.json("sensitivity small --no-check");
    folder.configure("small", json!({"model_type": "mixtral", "architectures": []}));
    for (found, why) in
        [(skipped, "was not run"), (folder.json("sensitivity small"), "a mixture of experts")]
    {
        let caveat = found["caveat"].as_str().unwrap();
        assert!(
            found["checked"] == false && caveat.contains("unchecked") && caveat.contains(why),
            "{caveat}"
        );
        assert_eq!(found["plan"]["layers_by_scheme"], json!({"q8_0": 15}));
    }
    assert!(
        folder.json("sensitivity small --threshold 0.01")["plan"]["layers_by_scheme"]["q4_0"]
            .is_u64()
    );
    folder.assert_refused("sensitivity small --max-kl 0.1", "a mixture of experts");
}

#[test]
fn a_plan_that_keeps_8_bits_is_told_from_that_of_its_threshold() {
    let folder = Folder::new();
    let (_, text, _) = folder.run("sensitivity small --no-check");
    let row = text.lines().find(|line| line.starts_with("0.01, 8 bits or more")).expect(&text);
    assert!(row.contains("70.0 kB") && text.matches("\n0.01, ").count() == 1, "{text}");
    assert!(text.contains("at 0.01, with every layer at 8 bits or more, takes 70.0 kB"), "{text}");
    let (_, text, _) = folder.run("sensitivity small --no-check --threshold 0.01");
    assert!(text.contains("The plan at 0.01 takes 42.3 kB"), "{text}");
}

#[test]
fn a_baseline_may_be_of_the_checkpoint_or_of_its_gguf_file() {
    let folder = Folder::new();
    folder.copy("gpt2");
    for (then, now) in
        [("small", "small/model.gguf"), ("small/model.gguf", "small"), ("gpt2", "gpt2/model.gguf")]
    {
        folder.json(&format!("sensitivity {then} --no-check --schemes f32 -o plan.yaml"));
        // The files store their weights in different formats.
        let (_, _, changes) =
            folder.run(&format!("sensitivity {now} --no-check --baseline plan.yaml"));
        assert!(!changes.contains("is not in the"), "{changes}");
    }
    folder.json("sensitivity small --no-check -o plan.yaml");
    let check = "sensitivity small/model.gguf --no-check --baseline plan.yaml";
    let plan = fs::read_to_string(folder.path("plan.yaml")).unwrap() + "  lm_head.weight: q8_0\n";
    folder.write("plan.yaml", &plan);
    folder.json(check);
    let plan = plan.replace("0.mlp.up_proj.weight: q8_0", "0.mlp.up_proj.weight: q4_0");
    folder.write("plan.yaml", plan.replace("1.mlp.up_proj", "2.mlp.up_proj"));
    let (code, _, changes) = folder.run(check);
    let expected = [
        "changed: blk.0.ffn_up.weight was q4_0, and is q8_0",
        "changed: blk.1.ffn_up.weight is not in the baseline",
        "changed: model.layers.2.mlp.up_proj.weight is not in the model",
    ];
    assert_eq!((code, Vec::from_iter(changes.lines())), (1, expected.into()));
}
