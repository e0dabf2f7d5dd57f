//! The roles of the layers in models that are named as published ones are.

use rooftest::Role;
use rstest::rstest;

use super::*;

#[rstest]
#[case::gpt2(&[
    ("transformer.h.0.attn.bias", &[1, 1, 8, 8][..], None),
    ("transformer.h.0.attn.c_attn.weight", &[8, 24], Some(Role::Linear)),
    ("transformer.wpe.weight", &[16, 8], Some(Role::Embedding)),
    ("transformer.wte.weight", &[50, 8], Some(Role::TiedEmbedding)),
])]
#[case::untied_with_experts(&[
    ("lm_head.weight", &[50, 8][..], Some(Role::Head)),
    ("model.embed_tokens.weight", &[50, 8], Some(Role::Embedding)),
    ("model.layers.0.mlp.experts.down_proj", &[3, 8, 16], Some(Role::Expert)),
    ("model.layers.1.mlp.experts.7.up_proj.weight", &[16, 8], Some(Role::Expert)),
    ("model.layers.0.mlp.shared_expert.up_proj.weight", &[16, 8], Some(Role::Linear)),
])]
#[case::head_of_any_name(&[
    ("tok_embeddings.weight", &[50, 8][..], Some(Role::Embedding)),
    ("to_vocabulary.weight", &[50, 8], Some(Role::Head)),
])]
#[case::table_of_any_name(&[
    ("blocks.0.up.weight", &[32, 8][..], Some(Role::Linear)),
    ("lm_head.weight", &[50, 8], Some(Role::Head)),
    ("pos.weight", &[16, 8], Some(Role::Embedding)),
    ("tok.weight", &[50, 8], Some(Role::Embedding)),
])]
#[case::blocks_in_the_heads_shape(&[
    ("blocks.0.up.weight", &[32, 8][..], Some(Role::Linear)),
    ("lm_head.weight", &[32, 8], Some(Role::Head)),
    ("source.weight", &[32, 8], Some(Role::Embedding)),
    ("target.weight", &[32, 8], Some(Role::Embedding)),
])]
#[case::open_clip(&[
    ("text_projection", &[8, 8][..], Some(Role::Head)),
    ("transformer.resblocks.0.attn.out_proj.weight", &[8, 8], Some(Role::Linear)),
    ("visual.proj", &[16, 8], Some(Role::Head)),
])]
#[case::bert(&[
    ("bert.embeddings.word_embeddings.weight", &[50, 8][..], Some(Role::Embedding)),
    ("bert.encoder.layer.0.output.dense.weight", &[8, 32], Some(Role::Linear)),
    ("classifier.weight", &[1, 8], Some(Role::Head)),
])]
#[case::vit(&[
    ("blocks.0.mlp.fc.weight", &[32, 8][..], Some(Role::Linear)),
    ("cls_token", &[1, 1, 8], None),
    ("head.weight", &[10, 8], Some(Role::Head)),
    ("patch_embed.proj.weight", &[8, 1, 4, 4], Some(Role::FirstConv)),
    ("pos_embed", &[1, 5, 8], Some(Role::Embedding)),
])]
#[case::mobilenet(&[
    ("block.depthwise.weight", &[8, 1, 3, 3][..], Some(Role::Conv)),
    ("fc.weight", &[10, 8], Some(Role::Head)),
    ("start.weight", &[8, 3, 3, 3], Some(Role::FirstConv)),
])]
#[case::whisper(&[
    ("encoder.conv1.weight", &[16, 8, 3][..], Some(Role::FirstConv)),
    ("encoder.conv2.weight", &[16, 16, 3], Some(Role::Conv)),
])]
#[case::four_channels_and_depthwise(&[
    ("features.0.0.weight", &[32, 4, 4, 4][..], Some(Role::FirstConv)),
    ("features.1.conv.0.0.weight", &[32, 1, 3, 3], Some(Role::Conv)),
    ("features.1.conv.1.weight", &[16, 32, 1, 1], Some(Role::Conv)),
    ("features.2.conv.0.0.weight", &[16, 1, 3, 3], Some(Role::Conv)),
])]
#[case::conformer(&[
    ("encoder.conv1.weight", &[16, 128, 3][..], Some(Role::FirstConv)),
    ("encoder.layers.0.conv.depthwise.weight", &[16, 1, 31], Some(Role::Conv)),
])]
#[case::lenet(&[
    ("conv1.weight", &[6, 1, 5, 5][..], Some(Role::FirstConv)),
    ("conv2.weight", &[16, 6, 5, 5], Some(Role::Conv)),
])]
#[case::grey_and_then_depthwise(&[
    ("0.weight", &[8, 1, 3, 3][..], Some(Role::FirstConv)),
    ("2.weight", &[8, 1, 3, 3], Some(Role::Conv)),
    ("4.weight", &[16, 8, 1, 1], Some(Role::Conv)),
])]
#[case::one_input_that_nothing_explains(&[
    ("a.weight", &[16, 1, 3][..], Some(Role::FirstConv)),
    ("b.weight", &[16, 80, 3], Some(Role::FirstConv)),
])]
#[case::mamba_has_no_first_conv(&[
    ("backbone.layers.0.mixer.conv1d.weight", &[16, 1, 4][..], Some(Role::Conv)),
    ("backbone.layers.1.mixer.conv1d.weight", &[16, 1, 4], Some(Role::Conv)),
])]
#[case::decay_among_bare_names(&[
    ("layers.0.A_log", &[16, 4][..], Some(Role::Parameter)),
    ("layers.0.time_faaaa", &[4, 4], Some(Role::Parameter)),
    ("layers.0.w1", &[32, 8], Some(Role::Linear)),
])]
#[case::table_among_stacked_experts(&[
    ("layers.0.attn.relative_position_bias_table", &[9, 2][..], Some(Role::Parameter)),
    ("layers.0.mlp.experts.down_proj", &[3, 8, 16], Some(Role::Expert)),
    ("layers.0.self_attn.q_proj.weight", &[8, 8], Some(Role::Linear)),
])]
#[case::masked_bert(&[
    ("bert.embeddings.word_embeddings.weight", &[50, 8][..], Some(Role::TiedEmbedding)),
    ("cls.predictions.bias", &[50], None),
    ("cls.seq_relationship.weight", &[2, 8], Some(Role::Head)),
])]
#[case::bloom(&[
    ("word_embeddings.weight", &[50, 8][..], Some(Role::TiedEmbedding)),
])]
#[case::mamba(&[
    ("backbone.embeddings.weight", &[50, 8][..], Some(Role::TiedEmbedding)),
    ("backbone.layers.0.mixer.A_log", &[16, 4], Some(Role::Parameter)),
    ("backbone.layers.0.mixer.in_proj.weight", &[32, 8], Some(Role::Linear)),
])]
#[case::gemma_3n(&[
    ("model.embed_tokens.weight", &[50, 8][..], Some(Role::TiedEmbedding)),
    ("model.embed_tokens_per_layer.weight", &[50, 32], Some(Role::Embedding)),
])]
#[case::head_shorter_than_its_table(&[
    ("lm_head.weight", &[50, 8][..], Some(Role::Head)),
    ("model.embed_tokens.weight", &[58, 8], Some(Role::Embedding)),
])]
#[case::bart_classifier(&[
    ("classification_head.out_proj.weight", &[3, 8][..], Some(Role::Head)),
    ("model.shared.weight", &[50, 8], Some(Role::Embedding)),
])]
#[case::t5(&[
    ("encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight", &[32, 2][..], Some(Role::Embedding)),
    ("shared.weight", &[50, 8], Some(Role::TiedEmbedding)),
])]
#[case::mixtral(&[
    ("model.layers.0.block_sparse_moe.experts.0.w1.weight", &[16, 8][..], Some(Role::Expert)),
    ("model.layers.0.block_sparse_moe.gate.weight", &[4, 8], Some(Role::Router)),
])]
#[case::granite(&[
    ("model.layers.0.block_sparse_moe.input_linear.weight", &[4, 16, 8][..], Some(Role::Expert)),
    ("model.layers.0.block_sparse_moe.router.layer.weight", &[4, 8], Some(Role::Router)),
])]
#[case::dense_with_wide_norms(&[
    ("layers.0.mlp.gate.weight", &[16, 8][..], Some(Role::Linear)),
    ("layers.0.self_attn.in_proj_weight", &[24, 8], Some(Role::Linear)),
    ("layers.0.self_attn.out_proj.weight", &[8, 8], Some(Role::Linear)),
    ("layers.0.self_attn.q_norm.weight", &[2, 4], None),
])]
#[case::swin_and_registers(&[
    ("head.fc.weight", &[10, 8][..], Some(Role::Head)),
    ("head_dist.weight", &[10, 8], Some(Role::Head)),
    ("layers.0.blocks.0.attn.relative_position_bias_table", &[9, 2], Some(Role::Parameter)),
    ("patch_embed.proj.weight", &[8, 3, 4, 4], Some(Role::FirstConv)),
    ("reg_token", &[1, 4, 8], Some(Role::Parameter)),
])]
#[case::grey_convnext(&[
    ("stages.0.blocks.0.conv_dw.weight", &[8, 1, 7, 7][..], Some(Role::Conv)),
    ("stages.0.blocks.0.grn.weight", &[1, 1, 1, 8], None),
    ("stem.0.weight", &[8, 1, 4, 4], Some(Role::FirstConv)),
])]
#[case::detr(&[
    ("class_labels_classifier.weight", &[10, 8][..], Some(Role::Head)),
])]
#[case::unet(&[
    ("conv_in.weight", &[8, 4, 3, 3][..], Some(Role::FirstConv)),
    ("conv_out.weight", &[4, 8, 3, 3], Some(Role::Head)),
])]
fn roles_follow_from_names_and_shapes(#[case] model: &[(&str, &[usize], Option<Role>)]) {
    let found = analyse(&Vec::from_iter(model.iter().map(|(name, shape, _)| random(name, shape))));
    for (name, _, role) in model {
        let layer = found.layers().iter().find(|layer| layer.name() == *name);
        assert_eq!(layer.map(Layer::role), *role, "{name}");
    }
}

#[test]
fn only_inner_layers_go_under_8_bits() {
    let names = ["0.A_log", "0.mlp.experts.0.w1.weight", "0.mlp.gate.weight", "0.q_proj.weight"];
    let plan = analyse(&names.map(|name| random(name, &[64, 64]))).plan();
    assert_eq!(
        names.map(|name| plan.scheme(name)),
        ["q8_0", "q4_0", "q8_0", "q4_0"].map(|name| Some(scheme(name)))
    );
}

/// Each model's last tensor gives its output, under a name that says nothing of it.
#[rstest]
#[case::outside_the_blocks(&[("blocks.0.a.weight", 64), ("blocks.1.a.weight", 64), ("readout.weight", 40)], 1)]
#[case::sequential(&[("0.weight", 64), ("2.weight", 64), ("4.weight", 64)], 1)]
#[case::last_block(&[("model.0.cv.weight", 64), ("model.1.cv.weight", 64), ("model.2.cv2.0.weight", 40)], 1)]
#[case::list_of_heads(&[("layers.0.mlp.up.weight", 64), ("outputs.0.to.weight", 40), ("outputs.1.to.weight", 40)], 2)]
#[case::unnumbered(&[("fc1.weight", 64), ("fc2.weight", 40)], 2)]
#[case::beside_a_table(&[("embed_tokens.weight", 50), ("layers.0.mlp.up.weight", 64), ("z.weight", 56)], 2)]
#[case::beside_another_head(&[("trunk.weight", 64), ("value_head.weight", 1), ("policy.weight", 40)], 2)]
#[case::repeated(&[("reg.0.0.weight", 64), ("reg.1.0.weight", 64), ("reg.0.4.weight", 4), ("reg.1.4.weight", 4)], 2)]
#[case::equal_blocks(&[("layers.0.linear.weight", 64), ("layers.1.linear.weight", 64)], 1)]
#[case::end_of_an_mlp(&[("decoders.0.mlp.0.weight", 64), ("decoders.0.mlp.2.weight", 10)], 1)]
fn without_a_known_head_each_candidate_keeps_8_bits(
    #[case] model: &[(&str, usize)],
    #[case] kept: usize,
) {
    let plan =
        analyse(&Vec::from_iter(model.iter().map(|(name, rows)| random(name, &[*rows, 64]))))
            .plan();
    assert_eq!(plan.scheme(model[model.len() - 1].0), Some(scheme("q8_0")));
    assert_eq!(plan.layers().filter(|(_, own)| *own == scheme("q8_0")).count(), kept, "{plan}");
}

#[rstest]
fn a_matrix_that_is_stored_as_inputs_by_outputs_has_its_blocks_along_the_inputs(
    #[values("dense.kernel", "params/dense/kernel", "visual.proj")] name: &str,
) {
    let found = serde_json::to_value(analyse(&[random(name, &[64, 10])])).unwrap();
    assert_eq!([&found["layers"][0]["rows"], &found["layers"][0]["cols"]], [10, 64]);
}

#[test]
fn a_convolution_of_flax_has_its_outputs_last() {
    let found = serde_json::to_value(analyse(&[random("conv/kernel", &[3, 3, 16, 10])])).unwrap();
    assert_eq!([&found["layers"][0]["rows"], &found["layers"][0]["cols"]], [10, 144]);
}
