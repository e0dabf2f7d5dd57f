//! What kept a run from passing: each cause, the next step, and its point on the roofline.

use serde::Serialize;

use crate::gate::{Answer, CaseResult, Finding, Outcome, Run, Verdict};
use crate::model::TOLERANCE;
use crate::quantize::least_limit;

const RUN_AGAIN: &str = "Close other programs, lock the clocks, and run it again.";
const COMPARE: &str = "See what else moved with `rooftest compare GOOD.json THIS.json`. If the \
    slowdown is meant, `rooftest accept` this run.";

/// A case, a roof, a family or a total that failed, or that left its run without a verdict.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Failure {
    name: String,
    verdict: Verdict,
    cause: String,
    next_step: String,
    #[serde(flatten)]
    place: Option<Place>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    /// An index into the page's cases.
    Case(usize),
    /// `dram` or a unit, of one of the page's devices.
    Roof {
        device: usize,
        name: String,
    },
    Family {
        format: String,
        op: String,
    },
}

/// The device's own come first, since they may explain those of the cases. The run's cases start at
/// `first_case` in the page's, and `devices` are its own, the fewest threads first.
pub(super) fn failures(run: &Run, first_case: usize, devices: &[usize]) -> Vec<Failure> {
    let verdict = match run.outcome() {
        Outcome::Failed => Verdict::Fail,
        _ if run.outcome() == Outcome::Passed => return Vec::new(),
        _ => Verdict::Inconclusive,
    };
    let findings = run.findings().into_iter().filter(|one| one.verdict == verdict);
    let cases = run.cases().iter().zip(first_case..).filter(|(case, _)| case.verdict == verdict);
    let of_case = |(case, at): (&CaseResult, usize)| Failure {
        name: case.name.clone(),
        verdict,
        cause: case.reason().unwrap_or("the record gives no reason").to_owned(),
        next_step: match verdict {
            Verdict::Fail => next_steps(case, run).join(" "),
            _ => RUN_AGAIN.to_owned(),
        },
        place: Some(Place::Case(at)),
    };
    findings.map(|one| of_finding(one, devices)).chain(cases.map(of_case)).collect()
}

fn of_finding(Finding { name, verdict, text }: Finding, devices: &[usize]) -> Failure {
    let (kind, own) = name.split_once("::").unwrap_or_default();
    let roof = |device: Option<&usize>| {
        let name = if own.starts_with("dram") { "dram" } else { own }.to_owned();
        Some(Place::Roof { device: *device?, name })
    };
    let (next_step, place) = match kind {
        "health" => (
            "Check the power mode, the cooling and other programs with `rooftest devices`. Mend \
             the board before you trust or accept any time from it.",
            roof(devices.last()),
        ),
        "roof" => (
            "Compare the board's settings with those in the baseline. If the board was changed on \
             purpose, `rooftest accept` this run.",
            roof(devices.first()),
        ),
        "family" => (
            COMPARE,
            own.split_once("::")
                .map(|(format, op)| Place::Family { format: format.into(), op: op.into() }),
        ),
        _ => (COMPARE, None),
    };
    let next_step = if verdict == Verdict::Fail { next_step } else { RUN_AGAIN }.to_owned();
    Failure { name, verdict, cause: text, next_step, place }
}

/// One for each assertion that it fails.
fn next_steps(case: &CaseResult, run: &Run) -> Vec<String> {
    let device = run.device_id();
    if case.questions.output == Answer::Failed {
        let family = case.workload().map(|one| format!(" {}::{}", one.format(), one.op()));
        return vec![format!(
            "Trust no result of this kernel. `rooftest selftest{} --device {device}` shows which \
             variants are wrong.",
            family.unwrap_or_default()
        )];
    }
    let threads = case.threads.map(|threads| format!(" --threads {threads}")).unwrap_or_default();
    let tolerance = Some(run.rules.tolerance).filter(|own| *own != TOLERANCE);
    let flags = threads + &tolerance.map(|own| format!(" --tolerance {own}")).unwrap_or_default();
    let alone = match case.workload() {
        Some(workload) => format!("`rooftest check {workload} --device {device}{flags}`"),
        None => "the same command".to_owned(),
    };
    let is_over = |used: Option<f64>, most: Option<f64>| used.zip(most).is_some_and(|(a, b)| a > b);
    let [memory, memory_budget] =
        [case.memory_bytes, case.memory_budget_bytes].map(|own| own.map(|own| own.get() as f64));
    let is_over_memory = is_over(memory, memory_budget);
    let has_drifted = case.questions.drift == Answer::Failed || case.only_drifted;
    let is_under_floor = is_over(case.floor, case.unshared_roof_fraction.or(case.roof_fraction));
    let is_mispredicted = is_over(case.error.map(f64::abs), Some(run.rules.tolerance));
    let is_impossible = !is_mispredicted && case.questions.prediction == Answer::Failed;
    let is_over_time =
        is_over(case.measured_s.map(|s| s.get()), case.time_budget_s.map(|s| s.get()));
    let least_kl_limit = case.kl_mean.map(|nats| least_limit(nats, case.rounded_kl_mean));
    let steps = [
        is_over(least_kl_limit, case.kl_budget).then(|| {
            "Find formats that meet it with `rooftest plan --max-kl`, or raise `kl_budget` in the suite.".to_owned()
        }),
        is_over_memory.then(|| {
            "Take a smaller format or context, or raise `memory_budget_mib` in the suite."
                .to_owned()
        }),
        is_over_time.then(|| {
            "Find the slowest operators with `rooftest model --measure`, or raise `time_budget_ms` \
             in the suite."
                .to_owned()
        }),
        is_mispredicted.then(|| {
            format!(
                "See whether it repeats with {alone}. If it does, mend the kernel or its cost \
                 model, or record a known miss with `rooftest accept --misses`."
            )
        }),
        is_impossible.then(|| {
            format!(
                "Run {alone} with `--samples FILE`, and check its counts and that its data is cold."
            )
        }),
        is_under_floor.then(|| {
            "Tune or restore the kernel: accepting the run does not lower a floor.".to_owned()
        }),
        (has_drifted && !is_under_floor).then(|| COMPARE.to_owned()),
    ];
    let steps = Vec::from_iter(steps.into_iter().flatten());
    match (steps.is_empty(), case.measured_s) {
        (false, _) => steps,
        (true, None) => vec![format!("Mend what the message names, and run {alone} again.")],
        (true, Some(_)) => vec![format!("See whether it repeats with {alone}.")],
    }
}

/// What to do about a run that has no verdict.
pub(super) fn next_step_after_doubts(run: &Run) -> &'static str {
    match run.import.is_some() && !run.has_baseline() {
        true => "To gate later imports, `rooftest accept` this run.",
        false => "Nothing failed beyond doubt, so it may be run again once that is mended.",
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    /// The stored run that passes, with the values at these pointers changed.
    fn failed(changes: &[(&str, Value)]) -> Vec<Value> {
        let text = include_str!("../../../fixtures/stored/run-questions.json");
        let mut run: Value = serde_json::from_str(text).unwrap();
        run["outcome"] = json!("failed");
        for (at, value) in changes {
            let (parent, key) = at.rsplit_once('/').unwrap();
            run.pointer_mut(parent).unwrap()[key] = value.clone();
        }
        let found = failures(&Run::parse(&run.to_string()).unwrap(), 10, &[4, 5]);
        found.iter().map(|one| json!(one)).collect()
    }

    #[rstest]
    #[case(&[("questions/output", json!("failed"))], "`rooftest selftest f16::gemv --device cpu`")]
    #[case(&[("error", json!(0.4))], "check gemv:n=4096,k=1024,format=f16 --device cpu --threads 1`")]
    #[case(&[("questions/prediction", json!("failed"))], "its data is cold")]
    #[case(&[("questions/drift", json!("failed"))], "`rooftest accept` this run")]
    #[case(&[("questions/drift", json!("failed")), ("floor", json!(2))], "does not lower a floor.")]
    #[case(&[("time_budget_s", json!(1e-6))], "`time_budget_ms`")]
    #[case(&[("memory_bytes", json!(2)), ("memory_budget_bytes", json!(1))], "`memory_budget_mib`")]
    #[case(&[("kl_mean", json!(0.2)), ("kl_budget", json!(0.1))], "`kl_budget`")]
    #[case(&[("kl_mean", json!(0.1)), ("rounded_kl_mean", json!(0.5)), ("kl_budget", json!(0.2))], "`kl_budget`")]
    #[case(&[("measured_s", json!(null))], "Mend what the message names")]
    fn each_assertion_has_its_own_next_step(#[case] keys: &[(&str, Value)], #[case] words: &str) {
        let keys = keys.iter().cloned().chain([("verdict", json!("fail"))]);
        let keys = Vec::from_iter(keys.map(|(key, value)| (format!("/cases/1/{key}"), value)));
        let changes = Vec::from_iter(keys.iter().map(|(at, value)| (at.as_str(), value.clone())));
        let [failure] = &failed(&changes)[..] else { panic!() };
        let step = failure["next_step"].as_str().unwrap();
        assert!(step.contains(words) && failure["case"] == 11, "{failure}");
        assert_eq!(step.contains("`rooftest accept`"), words.contains("`rooftest accept`"));
    }

    #[test]
    fn the_command_that_repeats_a_miss_has_the_runs_tolerance() {
        let changes = [("/tolerance", json!(0.001)), ("/cases/0/verdict", json!("fail"))];
        assert!(failed(&changes)[0].to_string().contains("--threads 1 --tolerance 0.001`"));
    }

    #[test]
    fn the_devices_failures_come_first_and_know_their_places() {
        let all = ["cases/0", "family_drifts/0", "roof_drifts/1", "roof_health/1"];
        let all = all.map(|part| format!("/{part}/verdict"));
        let found = failed(&all.each_ref().map(|at| (at.as_str(), json!("fail"))));
        assert_eq!(found[0]["roof"], json!({ "device": 5, "name": "fma_f32" }));
        assert_eq!(found[1]["roof"], json!({ "device": 4, "name": "dram" }));
        assert_eq!(found[2]["family"], json!({ "format": "f16", "op": "gemv" }));
        assert_eq!((&found[3]["case"], found.len()), (&json!(10), 4));
    }
}
