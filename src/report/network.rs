//! A network's step as text: its counts, which make its snapshot, and its times on a device.

use std::collections::BTreeSet;
use std::fmt;

use super::cells::{decimal_percent, or_dash};
use super::table::{grouped, table};
use crate::format::Format;
use crate::model::PredictionBasis;
use crate::network::{
    KindShare, OperatorEstimate, OperatorKind, Phase, Step, StepEstimate, StepOperator,
};
use crate::op::Workload;
use crate::text::printable;
use crate::units::Seconds;

const NO_KERNEL: &str = "(no kernel)";

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", title(self))?;
        let flops = |kind| self.flops_of(kind).get();
        let totals = [
            ("params", self.params()),
            ("params_active", self.params_active()),
            ("linear_flops", flops(OperatorKind::Linear)),
            ("head_flops", flops(OperatorKind::Head)),
            ("attention_flops", flops(OperatorKind::Attention)),
            ("conv_flops", flops(OperatorKind::Conv)),
            ("weight_bytes", self.weight_bytes().get()),
            ("kv_cache_bytes", self.kv_cache_bytes().get()),
            ("activation_bytes", self.activation_bytes().get()),
        ];
        for (key, count) in totals {
            writeln!(f, "{key:<16} {:>19}", grouped(count))?;
        }
        write_cache(f, self)?;
        write_gguf(f, self)?;
        writeln!(f)?;
        // The widths are fixed: fitted to the cells, one longer cell would change every line.
        let mut line = |[name, calls, flops, bytes, work]: [String; 5]| {
            writeln!(f, "{name:<40} {calls:>5} {flops:>15} {bytes:>15}  {work}")
        };
        line(["operator", "calls", "FLOPs", "bytes", "workload"].map(str::to_owned))?;
        for one in self.operators() {
            let [calls, flops, bytes] =
                [one.calls(), one.flops().get(), one.bytes().get()].map(grouped);
            line([one.name(), calls, flops, bytes, work(one)])?;
        }
        self.warnings().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}

/// With `{:#}` it leaves out the step's time, for a reader who is given a measured one.
impl fmt::Display for StepEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step();
        writeln!(f, "{}\n\n{}", title(step), self.operator_table())?;
        let mut lacking =
            self.rows().filter(|(operator, _)| operator.workload().is_none()).peekable();
        if lacking.peek().is_some() {
            let predicted = lacking.filter(|(_, estimate)| estimate.predicted().is_some());
            let kinds = Vec::from_iter(predicted.map(|(operator, _)| operator.kind()));
            let stand_in = match kinds.contains(&OperatorKind::Attention) {
                true => " A prediction is that of the nearest attention or elementwise kernel.",
                false if kinds.is_empty() => "",
                false => {
                    " A prediction is that of an elementwise kernel which moves as many bytes."
                }
            };
            writeln!(f, "* It has no kernel.{stand_in}")?;
        }
        writeln!(f, "\n{}\n", self.amdahl_table())?;
        for warning in step.warnings().map(str::to_owned).chain(self.operator_warnings()) {
            writeln!(f, "warning: {warning}")?;
        }
        write!(f, "Parameters: {}", grouped(step.params()))?;
        if step.params_active() != step.params() {
            write!(f, ", of which a token uses {}", grouped(step.params_active()))?;
        }
        writeln!(f, ".\n{}", self.memory_line())?;
        if let Some(context) =
            self.device_memory().and_then(|memory| step.longest_context_in(memory))
        {
            let limit = if Some(context) == step.positions() {
                ", which is the network's limit"
            } else {
                ""
            };
            writeln!(f, "The longest context that fits is {}{limit}.", grouped(context))?;
        }
        write_cache(f, step)?;
        write_gguf(f, step)?;
        if !f.alternate() {
            writeln!(f, "{}", self.time_line())?;
        }
        self.meanings().iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl StepEstimate {
    fn rows(&self) -> impl Iterator<Item = (&StepOperator, &OperatorEstimate)> {
        self.step().operators().iter().zip(self.operators())
    }

    fn operator_table(&self) -> String {
        let is_calibrated = self.operators().iter().any(|one| one.predicted().is_some());
        let mut headings =
            vec!["operator", "kind", ">calls", ">FLOPs", ">bytes", "limit", ">bound"];
        headings.extend(is_calibrated.then_some(">predicted"));
        headings.push(">share");
        let row = |(operator, estimate): (&StepOperator, &OperatorEstimate)| {
            let mark = if operator.workload().is_some() { "" } else { " *" };
            let mut cells = vec![
                operator.name() + mark,
                operator.kind().to_string(),
                operator.calls().to_string(),
                operator.flops().to_string(),
                operator.bytes().to_string(),
                estimate.limit().to_string(),
                estimate.bound().to_string(),
            ];
            cells.extend(is_calibrated.then(|| or_dash(estimate.predicted())));
            cells.push(decimal_percent(estimate.share()));
            cells
        };
        table(headings, self.rows().map(row))
    }

    fn amdahl_table(&self) -> String {
        let row = |kind: KindShare| {
            let gain = |factor| Some(kind.speedup(factor)).filter(|gain| gain.is_finite());
            let [double, tenfold, free] = [2.0, 10.0, f64::INFINITY]
                .map(|factor| or_dash(gain(factor).map(|gain| format!("{gain:.2}x"))));
            [kind.kind().to_string(), decimal_percent(kind.share()), double, tenfold, free]
        };
        let headings = ["kind", ">share", ">if 2x faster", ">if 10x faster", ">if free"];
        table(headings, self.kinds().into_iter().map(row))
    }

    /// Each once, with the first operator that it is about.
    pub(super) fn operator_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<(&str, &StepOperator, usize)> = Vec::new();
        // A runtime's profile has no kernels, and needs none.
        for (operator, estimate) in self.rows().filter(|_| self.in_runtime().is_none()) {
            for warning in estimate.warnings() {
                match warnings.iter_mut().find(|(text, ..)| *text == warning) {
                    Some((.., others)) => *others += 1,
                    None => warnings.push((warning, operator, 0)),
                }
            }
        }
        let line = |(text, first, others): (&str, &StepOperator, usize)| match others {
            0 => format!("{}: {text}", first.name()),
            _ => format!("{} and {others} more: {text}", first.name()),
        };
        warnings.into_iter().map(line).collect()
    }

    fn memory_line(&self) -> String {
        let step = self.step();
        let cache = match step.kv_cache_bytes() {
            bytes if bytes.get() == 0 => String::new(),
            bytes => format!(" + KV cache {bytes}"),
        };
        let verdict = match self.memory().zip(self.fits()) {
            Some((memory, true)) => format!("which fits in {memory}"),
            Some((memory, false)) => format!("which DOES NOT FIT in {memory}"),
            None => "and the device's size is unknown".to_owned(),
        };
        let (weights, activations, all) =
            (step.weight_bytes(), step.activation_bytes(), step.memory());
        let runtime = match step.runtime_bytes() {
            bytes if bytes.get() > 0 => format!(" + the runtime's own {bytes}"),
            _ => String::new(),
        };
        format!(
            "Memory: weights {weights}{cache} + activations {activations}{runtime} = {all}, {verdict}."
        )
    }

    /// What its times are the times of, a sentence each.
    pub(super) fn meanings(&self) -> Vec<String> {
        if let Some(own) = self.in_runtime() {
            let basis = match own.basis() {
                PredictionBasis::Published => {
                    "This rests on times that other people published for Jetsons."
                }
                PredictionBasis::Measured => "This rests on your own times of that runtime.",
            };
            let warnings = own.warnings().map(|warning| format!("warning: {}", printable(warning)));
            return [format!("{basis} The table has bounds.")]
                .into_iter()
                .chain(warnings)
                .collect();
        }
        let whose = self.predicted().map(|_| match self.is_fitted() {
            true => "These are the times of the kernels whose timings were fitted.",
            false => {
                "These are the times of rooftest's own kernels. A runtime such as llama.cpp can be \
                 several times slower: predict it with `--runtime`, or give its timings to `rooftest fit`."
            }
        });
        let partial = self.is_partial().then(|| {
            let unsure = self.rows().filter(|(operator, estimate)| {
                operator.workload().is_none() || estimate.predicted().is_none()
            });
            let (count, part) = unsure.fold((0, 0.0), |(n, sum), (_, one)| (n + 1, sum + one.share()));
            format!(
                "The prediction is partial, so hold it to no budget: {count} of {} operators, {} of it, \
                 have no timed kernel of their own. Those without a prediction count only at their bound.",
                self.operators().len(),
                decimal_percent(part)
            )
        });
        let routing = self.step().is_routed().then_some(
            "The bound is for tokens that all choose the same experts. A prediction is for the slowest \
             routing, which spreads them evenly.",
        );
        [whose.map(str::to_owned), partial, routing.map(str::to_owned)]
            .into_iter()
            .flatten()
            .collect()
    }

    fn time_line(&self) -> String {
        let what =
            if self.time_to_first_token().is_some() { "Time to first token" } else { "Step" };
        let rate = match self.tokens_per_second() {
            Some(tokens) => format!("{} tokens/s", figure(tokens)),
            None => format!("{} samples/s", figure(self.samples_per_second())),
        };
        if let Some(own) = self.in_runtime() {
            let (time, [low, high]) = (own.time(), own.range());
            let per_s = |at: Seconds| figure(self.tokens_per_second().unwrap_or(0.0) * (time / at));
            return format!(
                "{what} in {}: predicted {time}, or {rate}; the bound is {}.\n\
                 Nine in ten measured times lay within {low} to {high}, or {} to {} tokens/s.",
                own.runtime(),
                self.bound(),
                per_s(high),
                per_s(low)
            );
        }
        match (self.predicted(), self.bound()) {
            (Some(time), bound) if self.is_partial() => {
                format!(
                    "{what}: partial prediction {time} or more, or at most {rate}; the bound is {bound}."
                )
            }
            (Some(time), bound) => {
                format!("{what}: predicted {time}, or {rate}; the bound is {bound}.")
            }
            (None, bound) if self.expected().is_some() => format!(
                "{what}: at least {}, or at most {rate}, at the bandwidth that a healthy device \
                 reaches; the datasheet's bound is {bound}. Real kernels take longer.",
                self.time()
            ),
            (None, bound) => {
                format!("{what}: at least {bound}, or at most {rate}. Real kernels take longer.")
            }
        }
    }
}

pub(super) fn title(step: &Step) -> String {
    let attention = || step.operators().iter().filter(|one| one.kind() == OperatorKind::Attention);
    let kv = listed(
        attention().filter_map(|one| one.workload().map(Workload::format)),
        step.kv_format(),
    );
    let act = listed(step.workloads().map(Workload::act), step.act());
    // An encoder keeps no cache, but its keys and values may still be given a format.
    let has_kv =
        step.kv_cache_bytes().get() > 0 || attention().next().is_some() && kv != step.act().name();
    let is_prefill = step.phase() == Phase::Prefill;
    let weights = |usual| format!("{} weights", listed(step.weight_formats(), usual));
    let parts = [
        step.runtime().map(|runtime| runtime.to_string()),
        step.context().map(|context| format!("{}, context {context}", step.phase())),
        Some(format!("batch {}", step.batch())),
        Some(step.format().map_or("weights by a plan".into(), weights)),
        Some(format!("{act} activations")),
        has_kv.then(|| format!("{kv} KV")),
        (is_prefill && step.kv_cache_bytes().get() > 0)
            .then(|| format!("{} logits", step.logits())),
    ];
    let name = printable(step.network());
    let dims = step.dims().iter().map(|(axis, size)| format!("{} {size}", printable(axis)));
    format!("{name}: {}", Vec::from_iter(dims.chain(parts.into_iter().flatten())).join(", "))
}

/// The formats that are really used, since a layer may name its own. `usual` stands for none.
fn listed(used: impl Iterator<Item = Format>, usual: Format) -> String {
    let names = Vec::from_iter(BTreeSet::from_iter(used).into_iter().map(Format::name));
    if names.is_empty() { usual.to_string() } else { names.join(" and ") }
}

fn work(operator: &StepOperator) -> String {
    operator.workload().map_or(NO_KERNEL.into(), ToString::to_string)
}

/// The windows are named, since one that is longer than the context shows in no count.
fn write_cache(f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
    let layers: u64 = step.cache_windows().map(|(_, layers)| layers).sum();
    for (window, count) in step.cache_windows() {
        if let Some(window) = window.map(grouped) {
            writeln!(f, "{count} of {layers} layers keep a window of {window} tokens.")?;
        }
    }
    match step.kv_overtakes_weights_at() {
        Some(context) => {
            let passed = step.positions().filter(|most| context > *most).map(grouped);
            let past = passed.map_or(String::new(), |most| format!(", past its {most} positions"));
            writeln!(
                f,
                "The KV cache overtakes the weights at a context of {}{past}.",
                grouped(context)
            )
        }
        None if layers > 0 => writeln!(f, "The KV cache never overtakes the weights."),
        None => Ok(()),
    }
}

fn write_gguf(f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
    let Some(repacked) = step.repacked_bytes() else { return Ok(()) };
    match step.mix() {
        Some(mix) => write!(f, "The weights are those that llama-quantize writes as {mix}.")?,
        None => write!(f, "The weights are the file's own.")?,
    }
    writeln!(f, " The KV cache and the activations are llama.cpp's buffers.")?;
    if repacked.get() > 0 {
        writeln!(
            f,
            "On a CPU it also repacks {repacked} of the weights, and the system can then drop the originals."
        )?;
    }
    Ok(())
}

/// Three digits or more.
pub(super) fn figure(rate: f64) -> String {
    match rate {
        100.0.. => grouped(rate.round() as u64),
        10.0.. => format!("{rate:.1}"),
        1.0.. => format!("{rate:.2}"),
        _ => format!("{rate:.3}"),
    }
}
