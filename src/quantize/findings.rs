//! The record of an analysis: each layer's errors, the plan, and what other thresholds would give.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use super::{Layer, Role, Savings};
use crate::error::Result;
use crate::format::{Plan, Scheme};
use crate::model::Estimate;
use crate::op::Workload;
use crate::units::{Bytes, Seconds};

const SCHEMA: u32 = 1;
const TRADE_OFF_THRESHOLDS: [f64; 7] = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1];
const CAVEAT: &str = "Per-layer error is a screen, not proof of accuracy: errors add up through a \
    network. Test the quantised model on your own task.";

/// What an [`Analysis`](super::Analysis) found. It serialises as `sensitivity --json` prints it,
/// and displays as tables.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sensitivity {
    schema: u32,
    pub(crate) caveat: String,
    /// The plan was run end to end.
    checked: bool,
    #[cfg(feature = "accuracy")]
    accuracy: Option<super::Accuracy>,
    #[cfg(feature = "accuracy")]
    similarity: Option<super::Similarity>,
    /// What the threshold was lowered for, if it was free to be.
    max_kl: Option<f64>,
    min_cosine: Option<f64>,
    min_agreement: Option<f64>,
    pub(crate) schemes: Vec<Scheme>,
    pub(crate) threshold: f64,
    pub(crate) safeguards: bool,
    layers: Vec<Layer>,
    pub(crate) stored: Savings,
    #[serde(rename = "plan")]
    pub(crate) planned: Savings,
    pub(crate) trade_off: Vec<Savings>,
    pub(crate) device: Option<String>,
    warnings: Vec<String>,
    #[serde(skip)]
    other_bytes: Bytes,
    /// The plan protects every layer, so it need not be the trade-off's at its threshold.
    #[serde(skip)]
    pub(crate) protects_all: bool,
}

impl Sensitivity {
    pub(super) fn new(
        schemes: Vec<Scheme>,
        threshold: f64,
        safeguards: bool,
        layers: Vec<Layer>,
        other_bytes: Bytes,
        warnings: Vec<String>,
    ) -> Self {
        let at = |threshold| {
            let choose = |layer: &Layer| layer.choose(threshold, safeguards, false);
            Savings::new(Some(threshold), &layers, other_bytes, choose)
        };
        Self {
            schema: SCHEMA,
            caveat: CAVEAT.to_owned(),
            checked: false,
            #[cfg(feature = "accuracy")]
            accuracy: None,
            #[cfg(feature = "accuracy")]
            similarity: None,
            max_kl: None,
            min_cosine: None,
            min_agreement: None,
            other_bytes,
            protects_all: false,
            schemes,
            threshold,
            safeguards,
            stored: Savings::new(None, &layers, other_bytes, |layer| layer.stored.into()),
            planned: at(threshold),
            trade_off: TRADE_OFF_THRESHOLDS.map(at).into(),
            layers,
            device: None,
            warnings,
        }
    }

    /// Makes the plan anew.
    pub(super) fn choose(&mut self, threshold: f64, protects_all: bool) {
        for layer in &mut self.layers {
            layer.recommended = layer.choose(threshold, self.safeguards, protects_all);
        }
        (self.threshold, self.protects_all) = (threshold, protects_all);
        self.planned =
            Savings::new(Some(threshold), &self.layers, self.other_bytes, Layer::recommended);
    }

    pub(super) fn unchecked(mut self, why: &str, keeps_8_bits: bool) -> Self {
        self.choose(self.threshold, keeps_8_bits);
        let bits = if keeps_8_bits {
            " So every layer keeps 8 bits, unless a threshold is given."
        } else {
            ""
        };
        Self { caveat: format!("The plan is unchecked: {why}.{bits}\n{CAVEAT}"), ..self }
    }

    #[cfg(feature = "accuracy")]
    pub(super) fn checked(self, accuracy: super::Accuracy, max_kl: Option<f64>) -> Self {
        let limit =
            max_kl.map(|most| format!(" The threshold is lowered until the divergence is at most {most}, and twice that with activations in 8 bits."));
        let caveat = format!(
            "The plan was run on {} tokens: its mean KL divergence is {:.4}, and {:.1}% of its top tokens are \
             the original's.{}\nTest the quantised model on your own task.",
            accuracy.tokens(),
            accuracy.kl_mean(),
            100.0 * accuracy.top1_agreement(),
            limit.unwrap_or_default()
        );
        Self { caveat, checked: true, accuracy: Some(accuracy), max_kl, ..self }
    }

    /// `least` is a limit on the agreement if there is one, and otherwise on the cosine.
    #[cfg(feature = "accuracy")]
    pub(super) fn compared(self, similarity: super::Similarity, least: Option<f64>) -> Self {
        let (figure, [min_cosine, min_agreement], shown) = match similarity.top1_agreement() {
            Some(share) => (
                format!("{:.1}% of its top classes are the original's", 100.0 * share),
                [None, least],
                least.map(|least| format!("{}%", (100.0 * least) as f32)),
            ),
            None => (
                format!(
                    "the mean cosine similarity of its embeddings ({}) to the original's is {:.4}",
                    similarity.output,
                    similarity.cosine_mean()
                ),
                [least, None],
                least.map(|least| least.to_string()),
            ),
        };
        let limit =
            shown.map(|least| format!(" The threshold is lowered until that is at least {least}."));
        let inputs = similarity.inputs();
        let caveat = format!(
            "The plan was run on {inputs} input{}: {figure}.{}\nTest the quantised model on your own task.",
            if inputs == 1 { "" } else { "s" },
            limit.unwrap_or_default()
        );
        Self {
            caveat,
            checked: true,
            similarity: Some(similarity),
            min_cosine,
            min_agreement,
            ..self
        }
    }

    /// Keeps some more layers at 8 bits or more.
    #[cfg(feature = "accuracy")]
    pub(super) fn protecting(mut self, is_protected: impl Fn(&Layer) -> bool) -> Self {
        for layer in self.layers.iter_mut().filter(|layer| is_protected(layer)) {
            layer.protected = true;
            layer.recommended = layer.choose(self.threshold, self.safeguards, false);
        }
        let Self { schemes, threshold, safeguards, layers, other_bytes, warnings, .. } = self;
        Self::new(schemes, threshold, safeguards, layers, other_bytes, warnings)
    }

    #[cfg(feature = "accuracy")]
    pub(super) fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.extend(warnings);
    }

    /// The plan's figures end to end, if the model is an encoder or a classifier that was run.
    #[cfg(feature = "accuracy")]
    pub fn similarity(&self) -> Option<&super::Similarity> {
        self.similarity.as_ref()
    }

    /// The plan's figures end to end, if the model is a decoder that was run.
    #[cfg(feature = "accuracy")]
    pub fn accuracy(&self) -> Option<&super::Accuracy> {
        self.accuracy.as_ref()
    }

    /// The matrices and convolutions, in the natural order of their names.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The recommended scheme of each layer.
    pub fn plan(&self) -> Plan {
        let layers = self.layers.iter().map(|layer| (layer.name.clone(), layer.recommended));
        Plan::new(Some(self.threshold), layers)
    }

    /// The size of every tensor under the plan, scales and padding included.
    pub fn planned_bytes(&self) -> Bytes {
        self.planned.bytes
    }

    /// By how much that is less than the size as stored.
    pub fn saved_bytes(&self) -> Bytes {
        self.planned.saved_bytes
    }

    /// By how much the plan shortens a pass over the weights, after [`Sensitivity::with_times`]: from
    /// predictions where both have them, or else from bounds.
    pub fn saved_time(&self) -> Option<Seconds> {
        let (before, after) = self.pass_times()?;
        Some(Seconds::new(before.get() - after.get()))
    }

    /// Reasons to trust the plan less, each in one line for a person.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// Every workload that [`Sensitivity::with_times`] asks about, to calibrate a device for.
    pub fn workloads(&self) -> Vec<Workload> {
        let mut seen = HashSet::new();
        let all = [&self.stored, &self.planned].into_iter().chain(&self.trade_off);
        all.flat_map(|savings| &savings.pass).filter(|one| seen.insert(*one)).cloned().collect()
    }

    /// Adds the time of a pass over the weights: a GEMV for each layer that is not only looked up.
    /// `estimate` is that of a [`Spec`](crate::Spec) or a [`Profile`](crate::Profile).
    pub fn with_times(
        mut self,
        device: impl Into<String>,
        estimate: impl Fn(&Workload) -> Result<Estimate>,
    ) -> Result<Self> {
        let mut doubts = BTreeSet::new();
        let mut noting = |workload: &Workload| {
            estimate(workload).inspect(|one| doubts.extend(one.warnings().map(str::to_owned)))
        };
        for savings in [&mut self.stored, &mut self.planned].into_iter().chain(&mut self.trade_off)
        {
            savings.time(&mut noting)?;
        }
        self.warnings
            .extend(doubts.into_iter().map(|doubt| format!("times of some layers: {doubt}")));
        if let Some(cause) = self.why_no_token() {
            self.warnings.push(format!(
                "times: {cause}, so they tell the most that fewer bytes can save in a pass, and \
                not its length"
            ));
        }
        Ok(Self { device: Some(device.into()), ..self })
    }

    /// Why a GEMV for each layer is not the work of one token, if it is not.
    pub(crate) fn why_no_token(&self) -> Option<&'static str> {
        let is_known = |layer: &Layer| layer.role.is_gemv() && layer.shape.len() == 2;
        let has = |module: &str| {
            let mut linear = self.layers.iter().filter(|layer| layer.role == Role::Linear);
            linear.any(|layer| layer.name.split('.').any(|part| part == module))
        };
        if !self.layers.iter().all(|layer| is_known(layer) || layer.role == Role::Embedding) {
            return Some("a convolution counts at one pixel and each expert once");
        }
        (has("encoder") && has("decoder")).then_some("the encoder counts as often as the decoder")
    }

    /// As stored and as planned.
    pub(crate) fn pass_times(&self) -> Option<(Seconds, Seconds)> {
        let predicted = self.stored.predicted_s.zip(self.planned.predicted_s);
        predicted.or(self.stored.bound_s.zip(self.planned.bound_s))
    }
}
