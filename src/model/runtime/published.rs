//! Runtimes on Jetsons, from coefficients that were fitted to other people's measurements.
//!
//! Each amount is in seconds at one of the board's rates: its healthy bandwidth, its GPU's clock, or
//! that clock times its multiprocessors. One set of coefficients so serves every board and mode of a family.

use std::sync::LazyLock;

use serde::Deserialize;

use super::calibrated::TOKENS_A_PASS;
use super::demand::{Demand, Product};
use super::{PhaseCosts, PredictionBasis, Runtime, RuntimePrediction};
use crate::device::{Spec, Unit};
use crate::error::{Error, Result};
use crate::file::parse_yaml;
use crate::format::Format;
use crate::model::{Basis, Role, Term};

/// Of every GPU that the tables have.
const F32_FLOPS_AN_SM_CLOCK: f64 = 256.0;
/// For a card whose datasheet gives its peaks and no clock.
const USUAL_GPU_MHZ: f64 = 1500.0;
/// Edge-LLM's products take so many rows at a time.
const TILE_ROWS: u64 = 128;

/// One runtime on one family of boards.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Published {
    runtime: Runtime,
    /// A word that the catalog names of these boards have.
    boards: String,
    formats: Vec<Format>,
    params: [u64; 2],
    most_batch: u64,
    prompt_tokens: [u64; 2],
    prefill: PhaseCosts,
    decode: PhaseCosts,
    /// For a model of which another power mode was measured.
    other_modes_range: Option<[f64; 2]>,
}

static TABLES: LazyLock<Vec<Published>> = LazyLock::new(|| {
    let text = include_str!("../../../fixtures/published.yaml");
    parse_yaml(text, "the published coefficients").expect("a test reads them")
});

impl Published {
    /// Those for llama.cpp on an Orin, which a fit on any GPU starts from.
    pub(crate) fn llama_cpp() -> &'static Self {
        &TABLES[0]
    }

    pub(crate) fn costs(&self, is_prefill: bool) -> &PhaseCosts {
        if is_prefill { &self.prefill } else { &self.decode }
    }

    pub(super) fn other_modes_range(&self) -> Option<[f64; 2]> {
        self.other_modes_range
    }

    pub(crate) fn covers(&self, spec: &Spec) -> bool {
        spec.name().starts_with("jetson") && spec.name().contains(&self.boards)
    }

    /// Whether this runtime has published times on this board.
    pub(crate) fn exists(runtime: Runtime, spec: &Spec) -> bool {
        TABLES.iter().any(|table| table.runtime == runtime && table.covers(spec))
    }

    pub(crate) fn predict(
        runtime: Runtime,
        demand: &Demand,
        spec: &Spec,
    ) -> Result<RuntimePrediction> {
        let tables = TABLES.iter().filter(|table| table.runtime == runtime && table.covers(spec));
        let has_formats = |table: &&Self| table.lacking_format(demand).is_none();
        let refused = |what: String| {
            let error = Error::input(format!("no published times of {runtime} cover {what}"));
            match runtime {
                Runtime::LlamaCpp => {
                    error.and("run `rooftest calibrate --runtime llama.cpp` on the board")
                }
                Runtime::TensorRtEdgeLlm => error,
            }
        };
        let table = tables.clone().find(has_formats).or(tables.clone().next());
        let table = table.ok_or_else(|| refused(spec.name().to_owned()))?;
        if let Some(what) = table.uncovered(demand) {
            return Err(refused(what));
        }
        let costs = table.costs(demand.is_prefill);
        let time = costs.time(&gpu_terms(runtime, demand, spec));
        let is_lowered = spec.gpu_mhz() < spec.at_top_clocks().gpu_mhz();
        let warnings =
            Vec::from_iter((runtime == Runtime::TensorRtEdgeLlm && is_lowered).then(|| {
                "the published times are of the top power mode, so no measurement confirms this one"
                    .into()
            }));
        let basis = PredictionBasis::Published;
        Ok(RuntimePrediction { runtime, basis, time, range: costs.range, warnings })
    }

    fn lacking_format(&self, demand: &Demand) -> Option<Format> {
        demand.formats().into_iter().find(|format| !self.formats.contains(format))
    }

    /// What of this step lies outside the measurements, if anything.
    pub(super) fn uncovered(&self, demand: &Demand) -> Option<String> {
        let [fewest, most] = self.params;
        let billions = |params: u64| params as f64 / 1e9;
        if let Some(format) = self.lacking_format(demand) {
            return Some(format!("weights in {format} on this board"));
        }
        Some(match *demand {
            Demand { has_experts: true, .. } => "a mixture of experts".to_owned(),
            Demand { kv_format, .. } if kv_format != Format::F16 => {
                format!("a KV cache in {kv_format}")
            }
            Demand { params, .. } if !(fewest..=most).contains(&params) => format!(
                "a model of {} parameters, only those of {} to {} billion",
                match params {
                    ..1_000_000 => params.to_string(),
                    1_000_000..1_000_000_000 => format!("{:.1} million", params as f64 / 1e6),
                    _ => format!("{:.2} billion", billions(params)),
                },
                billions(fewest),
                billions(most)
            ),
            Demand { batch, .. } if batch > self.most_batch => {
                format!("a batch of {batch}, only up to {}", self.most_batch)
            }
            _ => return self.uncovered_context(demand.is_prefill, demand.context),
        })
    }

    pub(super) fn uncovered_context(&self, is_prefill: bool, context: u64) -> Option<String> {
        match self.prompt_tokens {
            [_, longest] if context > longest => {
                Some(format!("a context of {context}, only up to {longest}"))
            }
            [shortest, _] if is_prefill && context < shortest => {
                Some(format!("a prompt of {context} tokens, only from {shortest}"))
            }
            _ => None,
        }
    }
}

/// The same names for every step of a runtime and a phase. A basis is where a fit starts.
pub(crate) fn gpu_terms(runtime: Runtime, demand: &Demand, spec: &Spec) -> Vec<Term> {
    let bandwidth = spec.expected_bandwidth().unwrap_or(spec.bandwidth()).get();
    let sm_hz = spec.peaks()[&Unit::FmaF32].get() / F32_FLOPS_AN_SM_CLOCK;
    let hz = spec.gpu_mhz().unwrap_or(USUAL_GPU_MHZ) * 1e6;
    let term = |name, start, amount| Term::serial(name, Basis::Seconds(start), amount);
    let sum = |amount: &dyn Fn(&Product) -> f64| demand.over_products(amount);
    let kv = term("kv_bytes", 1.0, demand.kv_bytes() / bandwidth);
    let attention = term("attention_flops", 1e-3, demand.attention_flops() / sm_hz);
    let layers = |start| term("layers", start, demand.attentions.len() as f64);
    // Edge-LLM keeps its head in 16 bits.
    let with_wide_head = |one: &Product| match one.is_head {
        true => Product { format: Format::F16, ..*one }.weight_bytes(),
        false => one.weight_bytes(),
    };
    match (runtime, demand.is_prefill) {
        // At these clocks, unpacking the weights takes about as long as reading them.
        (Runtime::LlamaCpp, false) => {
            let compute = |name, start, amount: f64| {
                Term::compute(name, Basis::Seconds(start), amount / sm_hz)
            };
            vec![
                Term::new(
                    "weight_bytes",
                    Role::Memory,
                    Basis::Seconds(1.1),
                    sum(&Product::weight_bytes) / bandwidth,
                ),
                compute("flops", 0.02, sum(&Product::flops)),
                // Their scales are packed too.
                compute(
                    "k_quant_flops",
                    0.01,
                    sum(&|one| if is_k_quant(one.format) { one.flops() } else { 0.0 }),
                ),
                // Each row of weights is a block of threads, with a reduction at its end.
                compute("outputs", 100.0, sum(&Product::outputs)),
                // Each is a launch with one block, so more multiprocessors are no help.
                term("norms", 1e4, demand.norm_calls / hz),
                kv,
            ]
        }
        (Runtime::LlamaCpp, true) => vec![
            term(
                "weight_bytes",
                1.0,
                sum(&|one| one.weight_bytes() * one.m.div_ceil(TOKENS_A_PASS) as f64) / bandwidth,
            ),
            term("flops", 1e-3, sum(&Product::flops) / sm_hz),
            term("pass_bytes", 0.5, demand.pass_bytes() / sm_hz),
            // The host looks each token up, and writes its row of the mask.
            term("tokens", 3e-5, demand.tokens()),
            attention,
        ],
        (Runtime::TensorRtEdgeLlm, false) => {
            vec![term("weight_bytes", 1.0, sum(&with_wide_head) / bandwidth), layers(5e-5), kv]
        }
        (Runtime::TensorRtEdgeLlm, true) => {
            let padded = |one: &Product| match one.is_head {
                true => 0.0,
                false => Product { m: one.m.next_multiple_of(TILE_ROWS), ..*one }.flops(),
            };
            let past_cache = |bytes: f64| (bytes - spec.cache_bytes().get() as f64).max(0.0);
            let spilled = sum(&|one| past_cache(one.activation_bytes()))
                + demand.passes.iter().map(|bytes| past_cache(*bytes)).sum::<f64>();
            vec![
                term("weight_bytes", 1.0, sum(&with_wide_head) / bandwidth),
                term("padded_flops", 3e-4, sum(&padded) / sm_hz),
                term("spilled_bytes", 1.0, spilled / bandwidth),
                layers(2e-4),
                attention,
            ]
        }
    }
}

fn is_k_quant(format: Format) -> bool {
    format.name().ends_with("_k")
}
