//! Chooses a format for each matrix, for the least KL divergence within a budget.
//!
//! Small errors in different matrices add up in the divergence. So each matrix's share is measured
//! alone, a knapsack search picks the formats, and the whole plan is then run.

mod costs;
mod impact;
mod knapsack;
mod llama_cpp;
mod planned;
mod search;

use std::path::PathBuf;

pub use planned::Planned;
pub(crate) use planned::{Kind, Point};

use self::costs::{Costs, Timing};
use self::search::Search;
use super::forward::Checkpoint;
use super::job::{Job, check_kl};
use crate::error::{Error, Result};
use crate::file::FileKind;
use crate::format::Format;
use crate::network::{Setting, Step, StepEstimate};
use crate::progress::Progress;
use crate::units::{Bytes, Seconds};

/// What a plan must stay within.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Budget {
    /// The smallest plan whose mean KL divergence is at most so many nats, and at most twice that with
    /// rounded activations.
    Kl(f64),
    /// The most accurate plan whose tensors take no more.
    Bytes(Bytes),
    /// The most accurate plan whose step takes no longer. It needs [`Planner::timed`].
    Time(Seconds),
}

/// Finds the best [`Plan`](crate::Plan) within a [`Budget`], and checks it on text that the search did not see.
///
/// ```no_run
/// use rooftest::{Budget, Planner};
///
/// let planned = Planner::new("model-F16.gguf", Budget::Kl(0.03)).for_llama_cpp().run()?;
/// planned.plan().save("plan.yaml")?;
/// println!("{:?}", planned.llama_quantize_args());
/// # Ok::<(), rooftest::Error>(())
/// ```
#[must_use]
pub struct Planner {
    job: Job,
    budget: Budget,
    formats: Option<Vec<Format>>,
    is_for_llama_cpp: bool,
    new_importance: Option<PathBuf>,
    timing: Option<Timing>,
    has_frontier: bool,
}

impl Planner {
    /// `model` is a safetensors checkpoint, or a GGUF file in f32, f16 or bf16.
    pub fn new(model: impl Into<PathBuf>, budget: Budget) -> Self {
        let (job, formats, new_importance, timing) = (Job::new(model.into()), None, None, None);
        Self {
            job,
            budget,
            formats,
            is_for_llama_cpp: false,
            new_importance,
            timing,
            has_frontier: true,
        }
    }

    /// Runs on this file, and not on seeded text that the model generates. Its windows go to the search
    /// and to the check in turn.
    pub fn text(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.text = Some(path.into());
        self
    }

    /// Reads the text with this `tokenizer.json`, and not with the model's own.
    pub fn tokenizer(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.tokenizer = Some(path.into());
        self
    }

    /// The most tokens for the search, and as many for the check; by default 4,096.
    pub fn tokens(mut self, tokens: usize) -> Self {
        self.job.tokens = Some(tokens);
        self
    }

    /// Chooses among these, and not among ggml's types. A matrix whose rows are whole blocks of none keeps 16 bits.
    pub fn formats(self, formats: impl IntoIterator<Item = Format>) -> Self {
        Self { formats: Some(formats.into_iter().collect()), ..self }
    }

    /// Keeps to what `llama-quantize` can write, and gives its arguments.
    pub fn for_llama_cpp(self) -> Self {
        Self { is_for_llama_cpp: true, ..self }
    }

    /// Plans for quantisation under this importance matrix. It is an error if no format can use it.
    pub fn importance_matrix(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.importance = Some(path.into());
        self
    }

    /// Plans for an importance matrix of the search's own activations, and writes that to this file.
    pub fn write_importance_matrix(self, path: impl Into<PathBuf>) -> Self {
        Self { new_importance: Some(path.into()), ..self }
    }

    /// Says whether the runtime rounds the activations that meet integer weights to 8 bits, as a CPU's
    /// kernels do. By default they stay floats, and [`Accuracy::rounded_kl_mean`](crate::Accuracy::rounded_kl_mean) is added.
    pub fn round_activations(mut self, rounds: bool) -> Self {
        self.job.rounds_activations = Some(rounds);
        self
    }

    /// Gives each plan the time of the step that `setting` describes. `estimate` is that of a
    /// [`Spec`](crate::Spec) or a [`Profile`](crate::Profile).
    pub fn timed(
        self,
        device: impl Into<String>,
        setting: Setting,
        estimate: impl Fn(&Step) -> Result<StepEstimate> + Send + Sync + 'static,
    ) -> Self {
        Self {
            timing: Some(Timing { device: device.into(), setting, estimate: Box::new(estimate) }),
            ..self
        }
    }

    /// Runs only the plan that is chosen, and not the formats, labels and other plans that it is compared with.
    pub fn without_frontier(self) -> Self {
        Self { has_frontier: false, ..self }
    }

    /// Calls this as the work goes on.
    pub fn on_progress(
        mut self,
        on_progress: impl Fn(Progress<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.job.on_progress = Box::new(on_progress);
        self
    }

    /// The files that [`Planner::run`] reads.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let Job { model, text, tokenizer, importance, .. } = &self.job;
        let others = [text, tokenizer, importance].into_iter().flatten().cloned();
        Ok(Checkpoint::open_original(model)?.files().into_iter().chain(others).collect())
    }

    /// A step in each format that may be chosen, to calibrate a device for.
    pub fn steps(&self, setting: &Setting) -> Result<Vec<Step>> {
        let model = Checkpoint::open_original(&self.job.model)?;
        Costs::new(&model, self.formats.as_deref(), self.is_for_llama_cpp)?.steps(setting)
    }

    /// A budget that no plan meets is an error, which gives the nearest one that can be met.
    pub fn run(&self) -> Result<Planned> {
        self.check_settings()?;
        // From inside the pool, handing work to it wakes no thread.
        rayon::scope(|_| Search::plan(self))
    }

    fn check_settings(&self) -> Result<()> {
        match self.budget {
            Budget::Kl(nats) => check_kl(nats)?,
            Budget::Time(_) if self.timing.is_none() => {
                return Err(Error::input("a budget of time needs a device"));
            }
            Budget::Time(time) if !time.get().is_finite() => {
                return Err(Error::input("a budget of time must be finite"));
            }
            _ => {}
        }
        if self.job.importance.is_some() && self.new_importance.is_some() {
            return Err(Error::input("an importance matrix is either read or written"));
        }
        self.new_importance
            .iter()
            .try_for_each(|path| FileKind::ImportanceMatrix.check_destination(path))
    }
}
