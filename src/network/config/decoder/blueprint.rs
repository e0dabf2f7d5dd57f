//! The blueprint of a dense decoder of Llama's family.

use super::attention::{Grouped, QkNorm};
use super::designs::{Norms, Scales};
use super::windows::Reach;
use super::{AttentionKind, Decoder};
use crate::error::Result;
use crate::kernel::forward::{Activation, Heads};
use crate::network::blueprint::{Block, Blueprint, Linear, Norm, Sublayer, Tensors, cannot_run};
use crate::network::config::constants::{self, RopeKeys, positive};
use crate::network::config::keys::Keys;
use crate::network::config::parts;
use crate::network::trace::Bias;

/// A sublayer's norms before and after it: their names in a checkpoint and in a GGUF file.
type NormNames = [Option<[&'static str; 2]>; 2];

/// Of attention, and of the MLP.
fn norm_names(norms: Norms) -> [NormNames; 2] {
    let first = Some(["input_layernorm", "attn_norm"]);
    let after_attention = Some(["post_attention_layernorm", "post_attention_norm"]);
    let last = Some(["post_feedforward_layernorm", "post_ffw_norm"]);
    match norms {
        Norms::Before => [[first, None], [Some(["post_attention_layernorm", "ffn_norm"]), None]],
        Norms::After => [[None, after_attention], [None, last]],
        Norms::Around => {
            [[first, after_attention], [Some(["pre_feedforward_layernorm", "ffn_norm"]), last]]
        }
    }
}

/// The tensors of one layer.
struct LayerTensors<'a>(&'a mut Tensors, usize);

impl LayerTensors<'_> {
    fn norm(&mut self, [name, gguf_name]: [&str; 2], width: u64) -> Norm {
        let names = [format!("layers.{}.{name}", self.1), format!("blk.{}.{gguf_name}", self.1)];
        self.0.norm([&names[0], &names[1]], width, false)
    }

    /// The last of `products` is the output.
    fn sublayer(
        &mut self,
        module: &str,
        norms: NormNames,
        products: &[(&str, [u64; 2], Bias)],
    ) -> Sublayer {
        let width = products[0].1[1];
        let [norm_before, norm_after] =
            norms.map(|names| names.map(|names| self.norm(names, width)));
        let mut inputs = Vec::<Linear>::from_iter(products.iter().map(|(name, shape, bias)| {
            self.0.linear(
                &format!("layers.{}.{module}.{name}", self.1),
                *shape,
                *bias == Bias::With,
            )
        }));
        let output = inputs.pop().expect("a sublayer has products");
        Sublayer { norm_before, inputs, output, norm_after }
    }
}

impl Decoder {
    pub(super) fn dense_blueprint(&self, keys: &Keys) -> Result<Blueprint> {
        let Self { design, hidden, vocabulary, .. } = *self;
        let refuse = |what: &str| Err(cannot_run(format!("`{}` has {what}", design.model_type)));
        let attention = match &self.attention {
            _ if design.routing.is_some() => return refuse("a mixture of experts"),
            _ if self.convolution.is_some() => return refuse("convolutions"),
            AttentionKind::Latent(_) => return refuse("latent attention"),
            AttentionKind::Grouped(own) => own,
        };
        let is_tied = self.head.is_tied_vocabulary()?;
        let is_gemma = matches!(design.scales, Scales::Embeddings);
        let by_key = |key| match design.scales {
            Scales::ByKeys => positive(keys, key, 1.0),
            _ => Ok(1.0),
        };
        let score_scale = match design.scales {
            Scales::Nothing => (attention.head_dim as f64).powf(-0.5),
            Scales::Embeddings => positive(keys, "query_pre_attn_scalar", 256.0)?.powf(-0.5),
            Scales::ByKeys => by_key("attention_multiplier")?,
        };
        let cap = |is_capped: bool, key, usual| {
            is_capped.then(|| positive(keys, key, usual).map(|cap| cap as f32)).transpose()
        };
        let heads = Heads {
            count: attention.heads as usize,
            kv_count: attention.kv_heads as usize,
            width: attention.head_dim as usize,
            is_causal: true,
            window: None,
            score_scale: score_scale as f32,
            score_cap: cap(attention.caps_scores, "attn_logit_softcapping", 50.0)?,
        };
        let stated = keys
            .span("max_position_embeddings", Some(design.positions))?
            .unwrap_or(design.positions);
        let global = RopeKeys {
            layer_type: "full_attention",
            base: ("rope_theta", design.rope_base),
            takes_shared: true,
        };
        let local = match design.local_rope_base {
            Some(base) => RopeKeys {
                layer_type: "sliding_attention",
                base: ("rope_local_base_freq", base),
                takes_shared: false,
            },
            None => RopeKeys { layer_type: "sliding_attention", ..global },
        };

        let (mut tensors, mut positions) = (Tensors::new("model."), stated);
        let token_table = tensors.matrix("embed_tokens", [vocabulary, hidden]);
        let mut blocks = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            let (window, place) = match layer.reach {
                Reach::Window(window) => (Some(window as usize), &local),
                _ => (None, &global),
            };
            let (rope, longest) = constants::rope(keys, place, attention.rotary_dim, stated)?;
            positions = positions.min(longest);
            let block = self.block_of(
                attention,
                LayerTensors(&mut tensors, index),
                Heads { window, ..heads },
            );
            blocks.push(Block { rope: layer.rotates.then_some(rope), ..block });
        }
        let activation = match design.activation {
            Some((key, parts::Activation::Gelu)) => {
                constants::activation(keys, key, Activation::GeluTanh)?
            }
            Some((key, _)) => constants::activation(keys, key, Activation::Silu)?,
            None => Activation::Silu,
        };
        Ok(Blueprint {
            hidden: hidden as usize,
            vocabulary: vocabulary as usize,
            positions: positions as usize,
            start_token: constants::start_token(keys, vocabulary),
            token_table,
            position_table: None,
            blocks,
            last_norm: tensors.norm(["norm", "output_norm"], hidden, false),
            head: tensors.head(token_table, is_tied),
            tensors,
            activation,
            epsilon: positive(keys, "rms_norm_eps", design.epsilon)? as f32,
            gain_offset: if is_gemma { 1.0 } else { 0.0 },
            embedding_scale: if is_gemma {
                (hidden as f64).sqrt()
            } else {
                by_key("embedding_multiplier")?
            } as f32,
            residual_scale: by_key("residual_multiplier")? as f32,
            logit_scale: by_key("logits_scaling")?.recip() as f32,
            logit_cap: cap(self.caps_logits, "final_logit_softcapping", 30.0)?,
            interleaves_pairs: false,
            transposes_blocks: false,
            frequency_divisors: None,
        })
    }

    /// Without its rotation.
    fn block_of(&self, own: &Grouped, mut tensors: LayerTensors<'_>, heads: Heads) -> Block {
        let Self { design, hidden, .. } = *self;
        let [attention_norms, mlp_norms] = norm_names(design.norms);
        let (queries, keys) = (own.heads * own.head_dim, own.kv_heads * own.head_dim);
        let projections =
            own.projections().into_iter().map(|(name, rows)| (name, [rows, hidden], own.qkv_bias));
        let attention = Vec::from_iter(projections.chain([(
            design.output,
            [hidden, queries],
            own.output_bias,
        )]));
        let mlp = self.mlp.matrices(hidden).map(|(name, shape)| (name, shape, self.mlp.bias));
        let qk_widths = match design.qk_norm {
            QkNorm::Absent => None,
            QkNorm::EachHead => Some([own.head_dim; 2]),
            QkNorm::AllHeads => Some([queries, keys]),
        };
        Block {
            attention: tensors.sublayer("self_attn", attention_norms, &attention),
            heads,
            qk_norms: qk_widths.map(|[queries, keys]| {
                [
                    tensors.norm(["self_attn.q_norm", "attn_q_norm"], queries),
                    tensors.norm(["self_attn.k_norm", "attn_k_norm"], keys),
                ]
            }),
            rope: None,
            mlp: tensors.sublayer(design.mlp.0, mlp_norms, &Vec::from_iter(mlp)),
            is_gated: true,
        }
    }
}
