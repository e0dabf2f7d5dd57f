//! The pipelines of BERT, RoBERTa and DistilBERT.

use super::transformer::{Layout, Transformer, USUAL_EPSILON};
use super::{activation, classes};
use crate::error::{Error, Result};
use crate::kernel::forward::Activation;
use crate::network::blueprint::Tensors;
use crate::network::config::head;
use crate::network::config::keys::Keys;
use crate::network::config::parts::{equal_heads, fix_plain_attention, labels};
use crate::network::pipeline::{Input, Output, Pipeline, Stage, Tables};

const BERT: Layout = Layout {
    layers: "encoder.layer",
    attention: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
    ],
    mlp: ["intermediate.dense", "output.dense"],
    norms: ["attention.output.LayerNorm", "output.LayerNorm"],
    norms_first: false,
};

const DISTILBERT: Layout = Layout {
    layers: "transformer.layer",
    attention: ["attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"],
    mlp: ["ffn.lin1", "ffn.lin2"],
    norms: ["sa_layer_norm", "output_layer_norm"],
    norms_first: false,
};

/// Whether each class is a classifier. The others are checked by their embedding.
const HEADS: [(&str, bool); 4] = [
    ("Model", false),
    ("ForMaskedLM", false),
    ("ForPreTraining", false),
    ("ForSequenceClassification", true),
];

/// The heads of pretraining, and buffers that hold only a count.
const SPARE: &[&str] = &[
    "pooler.",
    "cls.",
    "lm_head.",
    "vocab_",
    "embeddings.position_ids",
    "embeddings.token_type_ids",
];

/// What differs between the types.
struct Design {
    prefix: &'static str,
    transformer: Transformer,
    layout: &'static Layout,
    usual_vocabulary: u64,
    token_types: Option<u64>,
    padding: Option<u64>,
    /// A classifier's first product, its activation and its second product.
    head: (&'static str, Stage, &'static str),
}

pub(super) fn bert(keys: &Keys, stem: &str) -> Result<Pipeline> {
    Design::of_bert(keys)?.pipeline(keys, stem)
}

pub(super) fn roberta(keys: &Keys, stem: &str) -> Result<Pipeline> {
    let bert = Design::of_bert(keys)?;
    let design = Design {
        prefix: "roberta.",
        usual_vocabulary: if stem == "Roberta" { 50_265 } else { bert.usual_vocabulary },
        padding: Some(keys.count("pad_token_id", 1)?),
        head: ("classifier.dense", Stage::Tanh, "classifier.out_proj"),
        ..bert
    };
    design.pipeline(keys, stem)
}

pub(super) fn distilbert(keys: &Keys, stem: &str) -> Result<Pipeline> {
    let (hidden_key, heads_key) =
        (keys.either("dim", "hidden_size")?, keys.either("n_heads", "num_attention_heads")?);
    let (hidden, heads) = (keys.size(hidden_key, 768)?, keys.size(heads_key, 12)?);
    fix_plain_attention(keys, heads, false)?;
    keys.fixed("is_decoder", false)?;
    keys.fixed("layer_norm_eps", USUAL_EPSILON)?;
    let transformer = Transformer {
        hidden,
        layers: keys.repeats(keys.either("n_layers", "num_hidden_layers")?, 6)?,
        heads,
        head_dim: equal_heads((hidden_key, hidden), (heads_key, heads))?,
        inner: keys.size("hidden_dim", 3072)?,
        activation: activation(keys, "activation", Activation::Gelu)?,
        epsilon: USUAL_EPSILON as f32,
        has_qkv_bias: true,
    };
    // `sinusoidal_pos_embds` only says how the stored table of positions was filled.
    let design = Design {
        prefix: "distilbert.",
        transformer,
        layout: &DISTILBERT,
        usual_vocabulary: 30_522,
        token_types: None,
        padding: None,
        head: ("pre_classifier", Stage::Activation(Activation::Relu), "classifier"),
    };
    design.pipeline(keys, stem)
}

impl Design {
    fn of_bert(keys: &Keys) -> Result<Self> {
        Ok(Self {
            prefix: "bert.",
            transformer: Transformer::read(keys, None)?,
            layout: &BERT,
            usual_vocabulary: 30_522,
            token_types: Some(keys.size("type_vocab_size", 2)?),
            padding: None,
            head: ("pooler.dense", Stage::Tanh, "classifier"),
        })
    }

    fn pipeline(self, keys: &Keys, stem: &str) -> Result<Pipeline> {
        let Self { transformer, head: (first, activation, second), .. } = self;
        let (hidden, mut tensors) = (transformer.hidden, Tensors::new(self.prefix));
        keys.fixed("head_dim", transformer.head_dim)?;
        keys.fixed("embedding_size", hidden)?;
        let positions = keys.size("max_position_embeddings", 512)?;
        let most_tokens = positions.saturating_sub(self.padding.map_or(0, |token| token + 1));
        if most_tokens == 0 {
            return Err(Error::input(
                "`max_position_embeddings` leaves no position after `pad_token_id`",
            ));
        }
        let mut table = |name: &str, rows| {
            tensors.product(&format!("embeddings.{name}_embeddings"), &[rows, hidden], false).matrix
        };
        let tables = Tables {
            tokens: table("word", keys.size("vocab_size", self.usual_vocabulary)?),
            positions: table("position", positions),
            token_types: self.token_types.map(|rows| table("token_type", rows)),
            padding: self.padding.map(|token| token as usize),
            most_tokens: most_tokens as usize,
        };
        let mut stages = vec![transformer.norm(&mut tensors, "embeddings.LayerNorm")];
        stages.extend(transformer.stages(&mut tensors, self.layout));
        let classifies = head(keys, stem, &HEADS)?;
        if classifies {
            let first = tensors.dense(first, [hidden, hidden]);
            let second = tensors.dense(second, [classes(keys, labels(keys)?)?, hidden]);
            stages.extend([Stage::FirstRow, first, activation, second]);
        }
        let output = if classifies { Output::Logits } else { Output::Mean };
        Ok(Pipeline { tensors, input: Input::Text(tables), stages, output, spare: SPARE })
    }
}
