//! A network's step as text: its counts, which make its snapshot, and its times on a device.

use std::fmt;

use super::cells::or_dash;
use super::table::{grouped, table};
use crate::network::{
    KindShare, OperatorEstimate, OperatorKind, Phase, Step, StepEstimate, StepOperator,
};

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

impl fmt::Display for StepEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.step();
        writeln!(f, "{}\n\n{}", title(step), self.operator_table())?;
        if step.operators().iter().any(|operator| operator.workload().is_none()) {
            writeln!(f, "* It has no kernel, and counts at its bound.")?;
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
        write_cache(f, step)?;
        writeln!(f, "{}", self.time_line())?;
        self.untimed_share().map_or(Ok(()), |untimed| {
            let untimed = share(untimed);
            writeln!(f, "Operators without timings count at their bound, {untimed} of that; they take longer.")
        })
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
            cells.push(share(estimate.share()));
            cells
        };
        table(headings, self.rows().map(row))
    }

    fn amdahl_table(&self) -> String {
        let row = |kind: KindShare| {
            let gain = |factor| Some(kind.speedup(factor)).filter(|gain| gain.is_finite());
            let [double, tenfold, free] = [2.0, 10.0, f64::INFINITY]
                .map(|factor| or_dash(gain(factor).map(|gain| format!("{gain:.2}x"))));
            [kind.kind().to_string(), share(kind.share()), double, tenfold, free]
        };
        let headings = ["kind", ">share", ">if 2x faster", ">if 10x faster", ">if free"];
        table(headings, self.kinds().into_iter().map(row))
    }

    /// Each once, with the first operator that it is about.
    pub(super) fn operator_warnings(&self) -> Vec<String> {
        let mut warnings: Vec<(&str, &StepOperator, usize)> = Vec::new();
        for (operator, estimate) in self.rows() {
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
        let verdict = match self.device_memory().zip(self.fits()) {
            Some((memory, true)) => format!("which fits in {memory}"),
            Some((memory, false)) => format!("which DOES NOT FIT in {memory}"),
            None => "and the device's size is unknown".to_owned(),
        };
        let (weights, activations, all) =
            (step.weight_bytes(), step.activation_bytes(), step.memory());
        format!("Memory: weights {weights}{cache} + activations {activations} = {all}, {verdict}.")
    }

    /// The part of a prediction that is only the bounds of kernels.
    fn untimed_share(&self) -> Option<f64> {
        self.predicted()?;
        let kernels = self.rows().filter(|(operator, _)| operator.workload().is_some());
        let untimed = kernels.filter(|(_, estimate)| estimate.predicted().is_none());
        untimed.map(|(_, estimate)| estimate.share()).reduce(|a, b| a + b)
    }

    fn time_line(&self) -> String {
        let what =
            if self.time_to_first_token().is_some() { "Time to first token" } else { "Step" };
        let rate = match self.tokens_per_second() {
            Some(tokens) => format!("{} tokens/s", figure(tokens)),
            None => format!("{} samples/s", figure(self.samples_per_second())),
        };
        match (self.predicted(), self.bound()) {
            (Some(time), bound) => {
                format!("{what}: predicted {time}, or {rate}; the bound is {bound}.")
            }
            (None, bound) => {
                format!("{what}: at least {bound}, or at most {rate}. Real kernels take longer.")
            }
        }
    }
}

pub(super) fn title(step: &Step) -> String {
    // An encoder keeps no cache, but its keys and values may still be given a format.
    let has_attention = step.flops_of(OperatorKind::Attention).get() > 0;
    let has_kv = step.kv_cache_bytes().get() > 0 || has_attention && step.kv_format() != step.act();
    let is_prefill = step.phase() == Phase::Prefill;
    let parts = [
        step.context().map(|context| format!("{}, context {context}", step.phase())),
        Some(format!("batch {}", step.batch())),
        Some(step.format().map_or("weights by a plan".into(), |one| format!("{one} weights"))),
        Some(format!("{} activations", step.act())),
        has_kv.then(|| format!("{} KV", step.kv_format())),
        (is_prefill && step.kv_cache_bytes().get() > 0)
            .then(|| format!("{} logits", step.logits())),
    ];
    format!("{}: {}", step.network(), Vec::from_iter(parts.into_iter().flatten()).join(", "))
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

fn share(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Three digits or more.
fn figure(rate: f64) -> String {
    match rate {
        100.0.. => grouped(rate.round() as u64),
        10.0.. => format!("{rate:.1}"),
        1.0.. => format!("{rate:.2}"),
        _ => format!("{rate:.3}"),
    }
}
