//! The calls of a decoder of Llama's design.

use super::{Decoder, Experts, Type};
use crate::error::Result;
use crate::network::config::parts::{Stream, in_place};
use crate::network::trace::{Bias, Formats, Trace};
use crate::network::{Layers, OperatorKind, product, sum, too_large};
use crate::op::{Attention, Op, Shape, Softmax};

/// A pair is turned by four products and two sums.
const ROTARY_FLOPS: u64 = 3;
/// cap * tanh(x / cap).
const SOFT_CAP_FLOPS: u64 = 3;

impl Layers for Decoder {
    fn trace(&self, trace: &mut Trace<'_>) -> Result<()> {
        let stream = Stream::begin(trace, self.hidden)?;
        let is_gemma = self.design == Type::Gemma2;
        stream.embed(trace, "embed_tokens", self.vocabulary)?;
        if is_gemma {
            let layer = ("embed_scale", OperatorKind::Elementwise);
            trace.counted(layer, stream.elements, product(&[2, stream.elements])?)?;
        }
        for (layer, window) in self.windows.iter().enumerate() {
            stream.norm(trace, "input_norm", Op::Rmsnorm)?;
            trace.scope = format!("layers.{layer}.self_attn.");
            self.attention(trace, stream, *window)?;
            self.join(trace, stream)?;
            stream.norm(trace, "mlp_norm", Op::Rmsnorm)?;
            match self.experts {
                Some(experts) => self.mixture(trace, stream, experts, layer)?,
                None => self.mlp(trace, stream, layer)?,
            }
            self.join(trace, stream)?;
        }
        trace.scope.clear();
        stream.norm(trace, "norm", Op::Rmsnorm)?;
        self.head.trace(trace, "embed_tokens.weight", [self.vocabulary, self.hidden])?;
        if self.caps_logits && self.head.generates() {
            let logits = product(&[trace.batched(trace.scored_tokens())?, self.vocabulary])?;
            in_place(trace, "logit_soft_cap", SOFT_CAP_FLOPS, logits)?;
        }
        Ok(())
    }
}

impl Decoder {
    /// Adds a block's output to the stream. Gemma 2 normalises it first.
    fn join(&self, trace: &mut Trace<'_>, stream: Stream) -> Result<()> {
        if self.design == Type::Gemma2 {
            stream.norm(trace, "post_norm", Op::Rmsnorm)?;
        }
        stream.add(trace, "residual")
    }

    fn attention(&self, trace: &mut Trace<'_>, stream: Stream, window: Option<u64>) -> Result<()> {
        let Self { heads, kv_heads, head_dim, .. } = *self;
        let (queries, keys) = (heads * head_dim, kv_heads * head_dim);
        let projections: &[_] = match self.design {
            Type::Phi3 => &[("qkv_proj", queries + 2 * keys)],
            _ => &[("q_proj", queries), ("k_proj", keys), ("v_proj", keys)],
        };
        for (name, outputs) in projections {
            stream.project(trace, name, *outputs, self.qkv_bias)?;
        }
        if self.design == Type::Qwen3 {
            for (name, heads) in [("q_norm", heads), ("k_norm", kv_heads)] {
                trace.norm(name, Op::Rmsnorm, product(&[stream.rows, heads])?, head_dim)?;
            }
        }
        self.rotate(trace, stream)?;
        let shape =
            Attention { causal: true, window, ..trace.self_attention(heads, kv_heads, head_dim) };
        trace.attention("attention", shape, self.head.generates(), Formats::default())?;
        if self.caps_scores {
            // The scores never reach memory, so their cap moves no bytes.
            let scores = shape.pairs().ok_or_else(too_large)?;
            trace.transcendental("score_soft_cap", SOFT_CAP_FLOPS, scores, 0)?;
        }
        stream.gather(trace, "o_proj", queries, self.output_bias)
    }

    /// It reads and writes the queries and the keys, and reads a cosine and a sine for each pair of
    /// one head at each position.
    fn rotate(&self, trace: &mut Trace<'_>, stream: Stream) -> Result<()> {
        let rotated = product(&[stream.rows, self.heads + self.kv_heads, self.rotary_dim])?;
        let moved = sum([rotated, rotated, product(&[trace.tokens(), self.rotary_dim])?])?;
        trace.counted(
            ("rope", OperatorKind::Elementwise),
            product(&[ROTARY_FLOPS, rotated])?,
            moved,
        )
    }

    fn mlp(&self, trace: &mut Trace<'_>, stream: Stream, layer: usize) -> Result<()> {
        trace.scope = format!("layers.{layer}.mlp.");
        let projections: &[_] = match self.design {
            Type::Phi3 => &[("gate_up_proj", 2 * self.inner)],
            _ => &[("gate_proj", self.inner), ("up_proj", self.inner)],
        };
        for (name, outputs) in projections {
            stream.project(trace, name, *outputs, self.mlp_bias)?;
        }
        self.activation.gate(trace, product(&[stream.rows, self.inner])?)?;
        stream.gather(trace, "down_proj", self.inner, self.mlp_bias)
    }

    /// The tokens' choices spread as evenly as they can, which reads the most experts: a prediction
    /// is of the slowest routing. The bound is of the fastest, and the FLOPs are the same under any.
    fn mixture(
        &self,
        trace: &mut Trace<'_>,
        stream: Stream,
        experts: Experts,
        layer: usize,
    ) -> Result<()> {
        let Experts { stored, per_token } = experts;
        let scope = format!("layers.{layer}.block_sparse_moe.");
        trace.scope.clone_from(&scope);
        let router = trace.store("gate", [stored, self.hidden])?;
        trace.multiply(("router", OperatorKind::Linear), stream.rows, router, Bias::Without)?;
        let softmax = Softmax { rows: stream.rows, cols: stored, fused: true };
        trace.on_activations("router_softmax", Shape::Softmax(softmax), Formats::default())?;
        let choices = product(&[stream.rows, per_token])?;
        for expert in 0..stored {
            trace.scope = format!("{scope}experts.{expert}.");
            let gate = trace.store("w1", [self.inner, self.hidden])?;
            let up = trace.store("w3", [self.inner, self.hidden])?;
            let down = trace.store("w2", [self.hidden, self.inner])?;
            let rows = choices / stored + u64::from(expert < choices % stored);
            if rows > 0 {
                trace.multiply_routed("experts.w1", [rows, stream.rows], gate)?;
                trace.multiply_routed("experts.w3", [rows, stream.rows], up)?;
                self.activation.gate(trace, product(&[rows, self.inner])?)?;
                trace.multiply_routed("experts.w2", [rows, stream.rows], down)?;
            }
        }
        // No more than the parameters that were stored just now, so it cannot overflow.
        trace.idle_params += (stored - per_token) * 3 * self.inner * self.hidden;
        let outputs = product(&[choices, self.hidden])?;
        let moved = sum([outputs, choices, stream.elements])?;
        trace.counted(("experts_sum", OperatorKind::Elementwise), product(&[2, outputs])?, moved)
    }
}
