//! What a setting does to a step: its shapes, its memory and its label.

use proptest::prelude::*;
use rooftest::{Format, Logits, Network, OperatorKind, Phase, Setting, Spec};
use rstest::rstest;

use super::{assert_refused, config, load, operator, prefill, step, work};

#[test]
fn decode_reads_a_tied_table_whole_as_the_head_and_one_row_of_an_input_table() {
    let (tied, untied) = (step("smollm2-135m", Setting::new()), step("llama-3-8b", Setting::new()));
    assert_eq!(operator(&tied, "lm_head").bytes().get(), 2 * (49_152 * 576 + 576 + 49_152));
    assert_eq!(operator(&untied, "embed_tokens").bytes().get(), 2 * (4096 + 4096));
    let traffic = |step: &rooftest::Step| step.bytes().get() - step.kv_cache_bytes().get();
    assert!(traffic(&tied) > tied.weight_bytes().get());
    assert!(traffic(&untied) < untied.weight_bytes().get() - 1_000_000_000);
}

#[rstest]
#[case(Format::F16, 16_777_216)]
#[case(Format::Q8_0, 16_777_216 / 64 * 34)]
fn one_layer_of_llama_3_keeps_4096_tokens_in(#[case] format: Format, #[case] bytes: u64) {
    let step = step("llama-3-8b", Setting::new().context(4096).kv_format(format));
    assert_eq!(step.kv_cache_bytes().get(), 32 * bytes);
    assert_eq!(operator(&step, "attention").workload().unwrap().format(), format);
}

#[test]
fn a_windowed_layer_decodes_over_its_window() {
    let step = step("gemma-2-2b", Setting::new().context(5000));
    let layers = step.operators().iter().filter(|one| one.kind() == OperatorKind::Attention);
    let layers =
        Vec::from_iter(layers.map(|one| (one.calls(), one.workload().unwrap().to_string())));
    let over = |keys| {
        format!("attention:heads=8,kv_heads=4,q_len=1,kv_len={keys},head_dim=256,format=bf16")
    };
    assert_eq!(layers, [(13, over(4096)), (13, over(5000))]);
}

#[rstest]
// The weights' bytes over a token's, rounded down, and one more.
#[case("llama-3-8b", 1, Some(2 * 8_030_261_248 / 131_072 + 1))]
#[case("llama-3-8b", 16, Some(2 * 8_030_261_248 / (16 * 131_072) + 1))]
#[case("mistral-7b", 1, None)]
#[case("mistral-7b", 64, Some(2 * 7_241_732_096 / (64 * 131_072) + 1))]
// Half of the layers stop at 4096 tokens, and each takes 4096 bytes a token.
#[case("gemma-2-2b", 1, Some((2 * 2_614_341_888 - 13 * 4096 * 4096) / (13 * 4096) + 1))]
#[case("bert-base", 1, None)]
fn the_cache_overtakes_the_weights(
    #[case] preset: &str,
    #[case] batch: u64,
    #[case] at: Option<u64>,
) {
    assert_eq!(step(preset, Setting::new().batch(batch)).kv_overtakes_weights_at(), at);
}

#[rstest]
#[case(1, &[(2, "gemv:")])]
#[case(5, &[(2, "gemm:m=2,"), (6, "gemv:")])]
#[case(64, &[(8, "gemm:m=16,")])]
fn tokens_spread_evenly_over_experts(#[case] batch: u64, #[case] experts: &[(u64, &str)]) {
    let step = step("mixtral-8x7b", Setting::new().batch(batch));
    let found = Vec::from_iter(step.operators().iter().filter(|one| one.name() == "experts.w2"));
    assert_eq!(found.len(), experts.len());
    for (found, (count, start)) in found.iter().zip(experts) {
        assert_eq!(found.calls(), 32 * count);
        assert!(found.workload().unwrap().to_string().starts_with(start), "{found:?}");
    }
}

#[rstest]
// The stream, and the gate's two inputs and its output.
#[case(Logits::Last, 4096 + 3 * 14_336)]
// The stream, and the head's input and its output.
#[case(Logits::All, 4096 + 4096 + 128_256)]
fn memory_has_the_largest_live_activations(#[case] logits: Logits, #[case] per_token: u64) {
    let step = step("llama-3-8b", prefill(1000).logits(logits));
    assert_eq!(step.memory().get(), 2 * 8_030_261_248 + 1000 * (131_072 + 2 * per_token));
}

#[rstest]
#[case(Format::Q4_0, "f16")]
#[case(Format::Bf16, "bf16")]
#[case(Format::Tf32, "f32")]
fn all_but_the_products_run_in_the_format_of_activations(
    #[case] format: Format,
    #[case] act: &str,
) {
    let step = step("smollm2-135m", Setting::new().format(format));
    assert_eq!(work(&step, "down_proj"), format!("gemv:n=576,k=1536,format={format}"));
    for name in ["norm", "residual", "silu_mul", "attention"] {
        assert!(work(&step, name).ends_with(&format!("format={act}")), "{name}");
    }
}

#[rstest]
#[case("smollm2-135m", Setting::new().format(Format::F16), "f16::smollm2-135m::decode_context512")]
#[case("gpt2", prefill(8).batch(4).kv_format(Format::Q8_0).logits(Logits::All), "f32::gpt2::prefill_context8_batch4_kv_q8_0_logits_all")]
#[case("resnet-18", Setting::new(), "f32::resnet-18::pass")]
#[case("vit-base", prefill(197).batch(2), "f32::vit-base::pass_batch2")]
fn a_label_has_each_choice(#[case] preset: &str, #[case] setting: Setting, #[case] label: &str) {
    assert_eq!(step(preset, setting).label(), label);
}

#[rstest]
#[case("gpt2", Setting::new().context(1025), "its positions end at 1024 (`n_positions`)")]
#[case("bert-base", prefill(513), "end at 512 (`max_position_embeddings`)")]
#[case("vit-base", prefill(196), "make 197 tokens")]
#[case("bert-base", Setting::new().phase(Phase::Decode), "bert-base: it generates no tokens")]
#[case("resnet-18", Setting::new().phase(Phase::Decode), "generates no tokens")]
#[case("gpt2", Setting::new().batch(0), "`batch` must be at least 1")]
#[case("gpt2", Setting::new().context(0), "`context` must be at least 1")]
#[case("llama-3-70b", prefill(1 << 40), "64 bits")]
fn an_impossible_setting_is_refused(
    #[case] preset: &str,
    #[case] setting: Setting,
    #[case] cause: &str,
) {
    assert_refused(Network::load(preset), setting, cause);
}

#[rstest]
#[case(
    "llama-3-8b",
    prefill(8193),
    "a context of 8193 is past its `max_position_embeddings` of 8192"
)]
#[case("resnet-18", prefill(224), "it has no sequence, so `context` is unused")]
#[case("resnet-18", Setting::new().kv_format(Format::Q8_0), "it has no attention, so the KV format is unused")]
fn a_doubtful_setting_is_a_warning(
    #[case] preset: &str,
    #[case] setting: Setting,
    #[case] text: &str,
) {
    assert_eq!(Vec::from_iter(step(preset, setting).warnings()), [text]);
}

#[test]
fn the_default_context_is_within_a_short_table() {
    let network = config("gpt2", r#""n_positions": 64"#).unwrap();
    assert_eq!(network.step(&Setting::new()).unwrap().context(), Some(64));
}

#[test]
fn fewer_kv_heads_change_a_few_lines_of_the_snapshot() {
    let before = include_str!("../../../fixtures/networks/llama-3-8b.json");
    let after = before.replace(r#""num_key_value_heads": 8"#, r#""num_key_value_heads": 4"#);
    let [before, after] = [before, &after]
        .map(|text| load("net.json", text).unwrap().step(&Setting::new()).unwrap().to_string());
    let changed = before.lines().zip(after.lines()).filter(|(old, new)| old != new);
    let starts = Vec::from_iter(changed.map(|(old, _)| old.split(' ').next().unwrap())).join(" ");
    let totals = "params params_active linear_flops weight_bytes kv_cache_bytes The";
    assert_eq!(starts, format!("{totals} k_proj, rope kv_cache_write attention"));
}

proptest! {
    #[test]
    fn a_step_of_any_size_is_exact_or_refused(
        preset in prop::sample::select(Vec::from_iter(Network::presets())),
        shifts in [0..64u32, 0..64],
        is_prefill: bool,
    ) {
        let [batch, context] = shifts.map(|shift| u64::MAX >> shift >> (shift % 2 * 20)).map(|n| n.max(1));
        let network = Network::load(preset).unwrap();
        let phase = if is_prefill { Phase::Prefill } else { Phase::Decode };
        let at = |batch| network.step(&Setting::new().phase(phase).context(context).batch(batch));
        if let Ok(step) = at(batch) {
            let one = at(1).unwrap();
            prop_assert_eq!(u128::from(step.flops().get()), u128::from(one.flops().get()) * u128::from(batch));
            prop_assert!(Spec::named("t4").unwrap().estimate_step(&step).bound().get().is_finite());
        }
    }
}
