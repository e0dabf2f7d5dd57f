//! Plans from `sensitivity`, applied to the networks that they were made for.

use rooftest::{Network, Plan, Setting};
use rstest::rstest;

use super::{assert_refused, config, operator, step, work};

/// The plans that `sensitivity` makes of the published weights.
const DISTILGPT2: &str =
    include_str!("../../../fixtures/snapshots/plan_distilbert_distilgpt2.snap");
const RESNET: &str = include_str!("../../../fixtures/snapshots/plan_timm_resnet18_a1_in1k.snap");

fn under(snapshot: &str) -> Setting {
    let plan: Plan = snapshot.rsplit("---\n").next().unwrap().parse().unwrap();
    Setting::new().plan(&plan)
}

fn distilgpt2() -> rooftest::Result<Network> {
    config("gpt2", r#""n_layer": 6, "architectures": ["GPT2LMHeadModel"]"#)
}

#[rstest]
#[case(DISTILGPT2.to_owned())]
#[case(DISTILGPT2.replace("transformer.", ""))]
#[case(DISTILGPT2.replace("transformer.", "_orig_mod.transformer."))]
#[case(DISTILGPT2.replace("transformer.", "module.transformer.").replace(".mlp.", "._orig_mod.mlp."))]
#[case(format!("{DISTILGPT2}  lm_head.weight: q8_0\n"))]
#[case(DISTILGPT2.replace("transformer.", "model.transformer.").replace(".weight", ".base_layer.weight"))]
fn each_matrix_takes_its_scheme(#[case] plan: String) {
    let step = distilgpt2().unwrap().step(&under(&plan)).unwrap();
    let (blocks, tables) = (6 * 12 * 768 * 768, (50_257 + 1024) * 768);
    let vectors = 81_912_576 - blocks - tables;
    assert_eq!(step.weight_bytes().get(), blocks / 32 * 18 + tables / 32 * 34 + 2 * vectors);
    // The file has this matrix as [768, 3072], and its blocks run along the input.
    assert_eq!(work(&step, "mlp.c_fc"), "gemm:m=1,n=3072,k=768,bias=1,format=q4_0");
    assert_eq!(work(&step, "lm_head"), "gemv:n=50257,k=768,format=q8_0");
    assert_eq!((step.format(), step.warnings().count()), (None, 0));
}

#[test]
fn copies_of_a_layer_in_different_formats_are_different_operators() {
    let plan = DISTILGPT2.replace("h.4.mlp.c_fc.weight: q4_0", "h.4.mlp.c_fc.weight: minmax8");
    let [usual, changed] =
        [DISTILGPT2, &plan].map(|plan| distilgpt2().unwrap().step(&under(plan)).unwrap());
    let copies = changed.operators().iter().filter(|one| one.name() == "mlp.c_fc");
    let copies = copies.map(|one| (one.workload().unwrap().format().name(), one.calls()));
    assert_eq!(Vec::from_iter(copies), [("q4_0", 5), ("int8", 1)]);
    assert!(changed.warnings().any(|warning| warning.contains("min-max")));
    assert_ne!(usual.label(), changed.label());
}

#[test]
fn rows_that_no_block_divides_are_padded() {
    let step = step("resnet-18", under(RESNET));
    // 64 filters of 147 weights, in five blocks each.
    let activations = 2 * (3 * 224 * 224 + 64 + 64 * 112 * 112);
    assert_eq!(operator(&step, "conv1").bytes().get(), 64 * 5 * 34 + activations);
    assert!(work(&step, "layer2.1.conv2").ends_with("q4_0"));
}

#[rstest]
#[case(DISTILGPT2.replace("  transformer.wpe.weight: q8_0\n", ""), "lacks the network's `wpe.weight`")]
#[case(DISTILGPT2.replace("wpe", "wp"), "`transformer.wp.weight`, which the network lacks; did you mean `wpe.weight`?")]
#[case(format!("{DISTILGPT2}  h.6.mlp.c_fc.weight: f16\n"), "`h.6.mlp.c_fc.weight`, which the network lacks")]
#[case(format!("{DISTILGPT2}  wpe.weight: f16\n"), "names `wpe.weight` twice")]
#[case(format!("{DISTILGPT2}  lm_head.weight: f16\n"), "they are tied")]
#[case(RESNET.to_owned(), "`conv1.weight` and 20 more, which the network lacks")]
fn a_plan_of_other_tensors_is_refused(#[case] plan: String, #[case] cause: &str) {
    assert_refused(distilgpt2(), under(&plan), cause);
}

const DECODER: &str = "model.embed_tokens lm_head";
const ATTENTION: &str = "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.o_proj";
const EXPERTS: &str = "block_sparse_moe.gate block_sparse_moe.experts.0.w1 \
    block_sparse_moe.experts.0.w2 block_sparse_moe.experts.0.w3";

/// Of a network of one layer, under a plan of the `outer` layers and the `inner` ones after `prefix`.
fn warnings(model_type: &str, keys: &str, outer: &str, prefix: &str, inner: &[&str]) -> usize {
    let inner =
        inner.iter().flat_map(|names| names.split(' ')).map(|name| format!("{prefix}{name}"));
    let names = outer.split(' ').map(str::to_owned).chain(inner);
    let plan = Vec::from_iter(names.map(|name| name + ".weight: int8")).join(", ");
    let network = config(model_type, &format!(r#""num_hidden_layers": 1{keys}"#)).unwrap();
    let step = network.step(&under(&format!("{{schema: 1, layers: {{{plan}}}}}"))).unwrap();
    step.warnings().filter(|warning| warning.contains("the plan")).count()
}

#[rstest]
#[case("llama", "", &[ATTENTION, "mlp.gate_proj mlp.up_proj mlp.down_proj"])]
#[case("phi3", "", &["self_attn.qkv_proj self_attn.o_proj mlp.gate_up_proj mlp.down_proj"])]
#[case("mixtral", r#", "num_experts": 1, "num_experts_per_tok": 1"#, &[ATTENTION, EXPERTS])]
fn tensors_have_the_names_of_checkpoints(
    #[case] model_type: &str,
    #[case] keys: &str,
    #[case] inner: &[&str],
) {
    assert_eq!(warnings(model_type, keys, DECODER, "model.layers.0.", inner), 0);
}

#[test]
fn the_spare_heads_of_a_bert_checkpoint_are_warnings() {
    let outer = "bert.embeddings.word_embeddings bert.embeddings.position_embeddings \
        bert.embeddings.token_type_embeddings cls.predictions.transform.dense \
        bert.pooler.dense cls.seq_relationship";
    let attention = "attention.self.query attention.self.key attention.self.value";
    let inner = [attention, "attention.output.dense intermediate.dense output.dense"];
    assert_eq!(warnings("bert", "", outer, "bert.encoder.layer.0.", &inner), 2);
}

/// 90 rows of 32 weights in q8_0, and 1,120 values in f16.
#[test]
fn one_entry_serves_all_the_experts_of_a_stack() {
    let keys = r#""vocab_size": 12, "hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1,
        "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 8, "num_local_experts": 2"#;
    let inner = "self_attn.q_proj.weight: q8_0, self_attn.k_proj.weight: q8_0, self_attn.v_proj.weight: q8_0, \
        self_attn.o_proj.weight: f16, mlp.gate.weight: q8_0, mlp.experts.gate_up_proj: q8_0, mlp.experts.down_proj: f16";
    let inner = inner.replace(", ", ", model.layers.0.");
    let outer = "model.embed_tokens.weight: q8_0, lm_head.weight: q8_0";
    let plan = under(&format!("{{schema: 1, layers: {{{outer}, model.layers.0.{inner}}}}}"));
    assert_eq!(config("mixtral", keys).unwrap().step(&plan).unwrap().weight_bytes().get(), 5300);
}

#[test]
fn a_tensor_named_as_yamls_merge_key_is_quoted() {
    let plan: Plan = "{schema: 1, layers: {'<<': q8_0}}".parse().unwrap();
    assert_eq!(plan.to_string(), "schema: 1\nlayers:\n  '<<': q8_0\n");
    assert_eq!(plan.to_string().parse(), Ok(plan));
}
