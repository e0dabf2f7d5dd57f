//! The pipeline of a ResNet, as transformers or timm stores it.

use super::{activation, classes};
use crate::error::{Error, Result};
use crate::kernel::forward::Activation;
use crate::network::blueprint::{Tensors, cannot_run};
use crate::network::config::head;
use crate::network::config::keys::{Keys, size, wrong};
use crate::network::config::parts::labels;
use crate::network::pipeline::{Input, Output, Pipeline, Stage, Window};

/// PyTorch's default, which neither library's config can change.
const EPSILON: f32 = 1e-5;
/// A bottleneck's output is so many times as wide as its inside.
const EXPANSION: u64 = 4;
/// Twelve times those of ResNet-1001.
const MOST_BLOCKS: u64 = 4096;
/// The name of each of timm's, whether it has bottlenecks, and its blocks.
const TIMM: [(&str, bool, [u64; 4]); 5] = [
    ("resnet18", false, [2, 2, 2, 2]),
    ("resnet34", false, [3, 4, 6, 3]),
    ("resnet50", true, [3, 4, 6, 3]),
    ("resnet101", true, [3, 4, 23, 3]),
    ("resnet152", true, [3, 8, 36, 3]),
];

struct ResNet {
    is_timm: bool,
    channels: u64,
    stem_width: u64,
    /// Of each group of blocks.
    widths: Vec<u64>,
    depths: Vec<u64>,
    has_bottlenecks: bool,
    strides_first_group: bool,
    /// A bottleneck's stride is in its first convolution, and not in its second.
    strides_first_conv: bool,
    /// After the stem and after each block. Inside a block it is always a ReLU.
    activation: Activation,
    classes: Option<u64>,
}

/// Where a convolution and its norm stand. A block is its group and its place in that.
enum Place {
    Stem,
    Body([usize; 2], usize),
    Shortcut([usize; 2]),
}

pub(super) fn of_transformers(keys: &Keys, stem: &str) -> Result<Pipeline> {
    let has_bottlenecks = match keys.text("layer_type")? {
        None | Some("bottleneck") => true,
        Some("basic") => false,
        Some(other) => return Err(Error::unknown("`layer_type`", other, ["basic", "bottleneck"])),
    };
    let classifies = head(keys, stem, &[("ForImageClassification", true), ("Model", false)])?;
    let model = ResNet {
        is_timm: false,
        channels: keys.size("num_channels", 3)?,
        stem_width: keys.size("embedding_size", 64)?,
        widths: sizes(keys, "hidden_sizes", [256, 512, 1024, 2048])?,
        depths: sizes(keys, "depths", [3, 4, 6, 3])?,
        has_bottlenecks,
        strides_first_group: keys.switch("downsample_in_first_stage", false)?,
        strides_first_conv: keys.switch("downsample_in_bottleneck", false)?,
        activation: activation(keys, "hidden_act", Activation::Relu)?,
        classes: classifies.then(|| classes(keys, labels(keys)?)).transpose()?,
    };
    model.pipeline()
}

pub(super) fn of_timm(keys: &Keys) -> Result<Pipeline> {
    let given = keys.text("architecture")?.unwrap_or_default();
    let &(_, has_bottlenecks, depths) =
        TIMM.iter().find(|own| own.0 == given).ok_or_else(|| {
            let all = TIMM.map(|own| own.0).join(", ");
            cannot_run(format!("its `architecture` is `{given}`, and of timm's only {all} run"))
        })?;
    keys.fixed("global_pool", "avg")?;
    let (arguments, expansion) =
        (keys.part("model_args")?, if has_bottlenecks { EXPANSION } else { 1 });
    let widths = sizes(&arguments, "channels", [64, 128, 256, 512])?;
    let outputs = keys.count("num_classes", 1000)?;
    let model = ResNet {
        is_timm: true,
        channels: arguments.size("in_chans", 3)?,
        stem_width: 64,
        widths: widths.into_iter().map(|width| width * expansion).collect(),
        depths: sizes(&arguments, "layers", depths)?,
        has_bottlenecks,
        strides_first_group: false,
        strides_first_conv: false,
        activation: Activation::Relu,
        classes: (outputs > 0).then(|| classes(keys, outputs)).transpose()?,
    };
    if let Some((key, _)) = arguments.unread().next() {
        return Err(cannot_run(format!("its `model_args` has `{key}`, which is not handled")));
    }
    model.pipeline()
}

fn sizes(keys: &Keys, key: &'static str, default: [u64; 4]) -> Result<Vec<u64>> {
    let Some(value) = keys.given(key) else { return Ok(default.into()) };
    let all = value.as_array().filter(|all| !all.is_empty());
    all.ok_or_else(|| wrong(key, "a list of sizes", value))?
        .iter()
        .map(|one| size(key, one))
        .collect()
}

impl ResNet {
    fn pipeline(&self) -> Result<Pipeline> {
        let (groups, blocks) = (self.widths.len(), self.depths.iter().sum::<u64>());
        if groups != self.depths.len() {
            return Err(Error::input(format!(
                "it has {groups} widths for {} depths",
                self.depths.len()
            )));
        }
        if blocks > MOST_BLOCKS {
            return Err(Error::input(format!(
                "its {blocks} blocks are over the limit of {MOST_BLOCKS}"
            )));
        }
        let mut tensors = Tensors::new(if self.is_timm { "timm_model." } else { "resnet." });
        let (activation, mut inputs) = (Stage::Activation(self.activation), self.stem_width);
        let mut stages = self.conv(&mut tensors, Place::Stem, [inputs, self.channels], 7, 2);
        stages.extend([activation.clone(), Stage::MaxPool(Window::centred(3, 2))]);
        for (group, (width, depth)) in self.widths.iter().zip(&self.depths).enumerate() {
            for place in 0..*depth as usize {
                let halves = place == 0 && (group > 0 || self.strides_first_group);
                let block = self.block(
                    &mut tensors,
                    [group, place],
                    [*width, inputs],
                    1 + usize::from(halves),
                );
                stages.extend([block, activation.clone()]);
                inputs = *width;
            }
        }
        if let Some(classes) = self.classes {
            let module = if self.is_timm { "fc" } else { "classifier.1" };
            stages.extend([Stage::MeanRow, tensors.dense(module, [classes, inputs])]);
        }
        Ok(Pipeline {
            tensors,
            input: Input::Images { channels: self.channels as usize, sides: None },
            stages,
            output: if self.classes.is_some() { Output::Logits } else { Output::Mean },
            spare: &[],
        })
    }

    fn block(
        &self,
        tensors: &mut Tensors,
        block: [usize; 2],
        [outputs, inputs]: [u64; 2],
        stride: usize,
    ) -> Stage {
        let inner = outputs / EXPANSION;
        // The outputs, the kernel and the stride of each.
        let convs: &[_] = match (self.has_bottlenecks, self.strides_first_conv) {
            (false, _) => &[(outputs, 3, stride), (outputs, 3, 1)],
            (true, false) => &[(inner, 1, 1), (inner, 3, stride), (outputs, 1, 1)],
            (true, true) => &[(inner, 1, stride), (inner, 3, 1), (outputs, 1, 1)],
        };
        let (mut body, mut width) = (Vec::new(), inputs);
        for (at, &(outputs, kernel, stride)) in convs.iter().enumerate() {
            body.extend((at > 0).then_some(Stage::Activation(Activation::Relu)));
            body.extend(self.conv(
                tensors,
                Place::Body(block, at),
                [outputs, width],
                kernel,
                stride,
            ));
            width = outputs;
        }
        let shortcut = (inputs != outputs || stride > 1)
            .then(|| self.conv(tensors, Place::Shortcut(block), [outputs, inputs], 1, stride));
        Stage::Residual { body, shortcut: shortcut.unwrap_or_default() }
    }

    /// With its norm.
    fn conv(
        &self,
        tensors: &mut Tensors,
        place: Place,
        [outputs, inputs]: [u64; 2],
        kernel: usize,
        stride: usize,
    ) -> Vec<Stage> {
        let [conv, norm] = if self.is_timm { place.in_timm() } else { place.in_transformers() };
        let filters =
            tensors.product(&conv, &[outputs, inputs, kernel as u64, kernel as u64], false);
        vec![
            Stage::Conv(filters, Window::centred(kernel, stride)),
            tensors.batch_norm(&norm, outputs, EPSILON),
        ]
    }
}

impl Place {
    fn in_transformers(self) -> [String; 2] {
        let block = |[group, place]: [usize; 2]| format!("encoder.stages.{group}.layers.{place}");
        let module = match self {
            Self::Stem => "embedder.embedder".to_owned(),
            Self::Body(own, at) => format!("{}.layer.{at}", block(own)),
            Self::Shortcut(own) => format!("{}.shortcut", block(own)),
        };
        ["convolution", "normalization"].map(|part| format!("{module}.{part}"))
    }

    fn in_timm(self) -> [String; 2] {
        let block = |[group, place]: [usize; 2]| format!("layer{}.{place}", group + 1);
        match self {
            Self::Stem => ["conv1", "bn1"].map(str::to_owned),
            Self::Body(own, at) => {
                ["conv", "bn"].map(|part| format!("{}.{part}{}", block(own), at + 1))
            }
            Self::Shortcut(own) => [0, 1].map(|part| format!("{}.downsample.{part}", block(own))),
        }
    }
}
