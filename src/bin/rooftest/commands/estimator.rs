//! A datasheet or a profile behind one face, and how output names it.

use std::fmt;

use rooftest::{Estimate, Page, Profile, Spec, Step, StepEstimate, Workload};
use serde::Serialize;

pub enum Estimator {
    Datasheet(Box<Spec>),
    Measured(Profile, Option<usize>),
}

#[derive(Serialize)]
pub struct Source {
    name: String,
    pub roofs: Roofs,
    mode: Option<String>,
    threads: Option<usize>,
    /// Predictions are from other people's timings.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fitted: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Roofs {
    Datasheet,
    Measured,
}

impl Estimator {
    /// A CPU is taken on `threads`, or else on the most that were calibrated.
    pub fn measured(profile: Profile, threads: Option<usize>) -> Self {
        let threads = threads.or(profile.thread_counts().max());
        Self::Measured(profile, threads)
    }

    pub fn estimate(&self, workload: &Workload) -> rooftest::Result<Estimate> {
        match self {
            Estimator::Datasheet(spec) => Ok(spec.estimate(workload)),
            Estimator::Measured(profile, threads) => profile.estimate(workload, *threads),
        }
    }

    pub fn estimate_step(&self, step: &Step) -> rooftest::Result<StepEstimate> {
        match self {
            Estimator::Datasheet(spec) if step.runtime().is_some() => {
                spec.estimate_in_runtime(step)
            }
            Estimator::Datasheet(spec) => Ok(spec.estimate_step(step)),
            Estimator::Measured(profile, threads) => profile.estimate_step(step, *threads),
        }
    }

    pub fn show_step(&self, step: &Step, page: Page) -> rooftest::Result<Page> {
        match self {
            Estimator::Datasheet(spec) => Ok(page.step_on_spec(step, spec)),
            Estimator::Measured(profile, threads) => page.step_on_profile(step, profile, *threads),
        }
    }

    pub fn source(&self) -> Source {
        let (name, roofs, mode, threads) = match self {
            Estimator::Datasheet(spec) => (spec.name(), Roofs::Datasheet, spec.mode(), None),
            Estimator::Measured(profile, threads) => match profile.datasheet() {
                Some(spec) => (spec.name(), Roofs::Datasheet, spec.mode(), None),
                None => (profile.device_name(), Roofs::Measured, None, *threads),
            },
        };
        let fitted = matches!(self, Estimator::Measured(one, _) if one.datasheet().is_some());
        Source { name: name.to_owned(), roofs, mode: mode.map(str::to_owned), threads, fitted }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        match (&self.mode, self.threads) {
            (Some(mode), _) => write!(f, ", power mode {mode}"),
            (_, Some(threads)) => write!(f, ", {}", crate::text::counted(threads, "thread")),
            _ => Ok(()),
        }
    }
}
