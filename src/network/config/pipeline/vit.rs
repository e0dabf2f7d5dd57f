//! The pipeline of the vision transformer.

use super::classes;
use super::transformer::{Layout, Transformer};
use crate::error::{Error, Result};
use crate::network::blueprint::Tensors;
use crate::network::config::head;
use crate::network::config::keys::Keys;
use crate::network::config::parts::labels;
use crate::network::config::vit::pair;
use crate::network::pipeline::{Input, Output, Pipeline, Stage, Window};

const LAYOUT: Layout = Layout {
    layers: "encoder.layer",
    attention: [
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
    ],
    mlp: ["intermediate.dense", "output.dense"],
    norms: ["layernorm_before", "layernorm_after"],
    norms_first: true,
};

pub(super) fn read(keys: &Keys, stem: &str) -> Result<Pipeline> {
    let transformer = Transformer {
        has_qkv_bias: keys.switch("qkv_bias", true)?,
        ..Transformer::read(keys, keys.size_or_null("head_dim", None)?)?
    };
    let (image, patch) = (pair(keys, "image_size", 224)?, pair(keys, "patch_size", 16)?);
    let (hidden, channels) = (transformer.hidden, keys.size("num_channels", 3)?);
    let patches = (image[0] / patch[0]) * (image[1] / patch[1]);
    if patches == 0 {
        return Err(Error::input("`patch_size` cannot exceed `image_size`"));
    }
    let mut tensors = Tensors::new("vit.");
    let filters = [hidden, channels, patch[0], patch[1]];
    let [sides, kernel] = [image, patch].map(|own| own.map(|size| size as usize));
    let mut stages = vec![
        Stage::Conv(
            tensors.product("embeddings.patch_embeddings.projection", &filters, true),
            Window { kernel, stride: kernel, pad: [0; 2] },
        ),
        Stage::ClassToken {
            token: tensors.stored_vector("embeddings.cls_token".into(), &[1, 1, hidden]),
            positions: tensors.stored_matrix(
                "embeddings.position_embeddings".into(),
                &[1, patches + 1, hidden],
                2,
            ),
        },
    ];
    stages.extend(transformer.stages(&mut tensors, &LAYOUT));
    stages.push(transformer.norm(&mut tensors, "layernorm"));
    let classifies = head(keys, stem, &[("ForImageClassification", true), ("Model", false)])?;
    if classifies {
        let classifier = tensors.dense("classifier", [classes(keys, labels(keys)?)?, hidden]);
        stages.extend([Stage::FirstRow, classifier]);
    }
    Ok(Pipeline {
        tensors,
        input: Input::Images { channels: channels as usize, sides: Some(sides) },
        stages,
        output: if classifies { Output::Logits } else { Output::FirstToken },
        spare: &["pooler.", "embeddings.mask_token"],
    })
}
