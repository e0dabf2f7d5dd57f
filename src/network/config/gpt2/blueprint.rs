//! The blueprint of GPT-2.

use super::Gpt2;
use crate::error::Result;
use crate::kernel::forward::{Activation, Heads};
use crate::network::blueprint::{Block, Blueprint, Sublayer, Tensors};
use crate::network::config::constants;
use crate::network::config::keys::Keys;

impl Gpt2 {
    pub(super) fn dense_blueprint(&self, keys: &Keys) -> Result<Blueprint> {
        let Self { vocabulary, positions, hidden, heads, mlp: (inner, _), .. } = *self;
        let is_tied = self.head.is_tied_vocabulary()?;
        let (count, width) = (heads as usize, (hidden / heads) as usize);
        let scale =
            if keys.switch("scale_attn_weights", true)? { (width as f32).powf(-0.5) } else { 1.0 };
        let scales_by_layer = keys.switch("scale_attn_by_inverse_layer_idx", false)?;

        let mut tensors = Tensors::new("transformer.");
        let token_table = tensors.matrix("wte", [vocabulary, hidden]);
        let position_table = Some(tensors.matrix("wpe", [positions, hidden]));
        let block = |layer: u64| {
            let mut sublayer = |[norm, gguf_norm, input, output]: [&str; 4], outputs, inputs| {
                let module = |name: &str| format!("h.{layer}.{name}");
                let gguf_norm = format!("blk.{layer}.{gguf_norm}");
                Sublayer {
                    norm_before: Some(tensors.norm([&module(norm), &gguf_norm], hidden, true)),
                    inputs: vec![tensors.linear(&module(input), [outputs, hidden], true)],
                    output: tensors.linear(&module(output), [hidden, inputs], true),
                    norm_after: None,
                }
            };
            let score_scale = if scales_by_layer { scale / (layer + 1) as f32 } else { scale };
            Block {
                attention: sublayer(
                    ["ln_1", "attn_norm", "attn.c_attn", "attn.c_proj"],
                    3 * hidden,
                    hidden,
                ),
                heads: Heads {
                    count,
                    kv_count: count,
                    width,
                    is_causal: true,
                    window: None,
                    score_scale,
                    score_cap: None,
                },
                qk_norms: None,
                rope: None,
                mlp: sublayer(["ln_2", "ffn_norm", "mlp.c_fc", "mlp.c_proj"], inner, inner),
                is_gated: false,
            }
        };
        Ok(Blueprint {
            hidden: hidden as usize,
            vocabulary: vocabulary as usize,
            positions: positions as usize,
            start_token: constants::start_token(keys, vocabulary),
            token_table,
            position_table,
            blocks: (0..self.layers).map(block).collect(),
            last_norm: tensors.norm(["ln_f", "output_norm"], hidden, true),
            head: tensors.head(token_table, is_tied),
            tensors,
            activation: constants::activation(keys, "activation_function", Activation::GeluTanh)?,
            epsilon: constants::positive(keys, "layer_norm_epsilon", 1e-5)? as f32,
            gain_offset: 0.0,
            embedding_scale: 1.0,
            residual_scale: 1.0,
            logit_scale: 1.0,
            logit_cap: None,
            interleaves_pairs: false,
            transposes_blocks: true,
            frequency_divisors: None,
        })
    }
}
