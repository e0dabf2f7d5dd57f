//! What to compare, and the pass over the text.

use std::path::{Path, PathBuf};

use super::{Accuracy, Encoder, Importance, Reference, Text, Trial, input_run};
use crate::error::{Error, Result};
use crate::format::Scheme;
use crate::network::Setting;
use crate::progress::Progress;
use crate::quantize::Quantized;
use crate::quantize::forward::Checkpoint;
use crate::quantize::job::Job;
use crate::units::Bytes;

impl Job {
    pub(in crate::quantize) fn open_text(
        &self,
        model: &Checkpoint,
        limit: Option<usize>,
    ) -> Result<Text> {
        Text::open(model, self.text.as_deref(), self.tokenizer.as_deref(), limit)
    }

    pub(in crate::quantize) fn read_importance(
        &self,
        model: &Checkpoint,
    ) -> Result<Option<Importance>> {
        self.importance.as_ref().map(|path| Importance::load(path, &model.blueprint)).transpose()
    }
}

/// Runs a model and a quantised form of it on the same text, and compares their predictions.
///
/// ```no_run
/// use rooftest::{Evaluation, Quantized};
///
/// let quantized = Quantized::File("model-Q4_K_M.gguf".into());
/// let accuracy = Evaluation::new("model-F16.gguf", quantized).text("sample.txt").run()?;
/// assert!(accuracy.kl_mean() < 0.05);
/// # Ok::<(), rooftest::Error>(())
/// ```
#[must_use]
pub struct Evaluation {
    job: Job,
    quantized: Quantized,
}

/// The quantised model, before any weights are read.
enum Other {
    Schemes(Vec<Scheme>),
    File(Box<Checkpoint>),
}

impl Evaluation {
    /// `model` is a safetensors checkpoint, or a GGUF file in f32, f16 or bf16.
    pub fn new(model: impl Into<PathBuf>, quantized: Quantized) -> Self {
        Self { job: Job::new(model.into()), quantized }
    }

    /// Runs on this file, and not on seeded text that the model generates.
    pub fn text(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.text = Some(path.into());
        self
    }

    /// Reads the text with this `tokenizer.json`, and not with the model's own.
    pub fn tokenizer(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.tokenizer = Some(path.into());
        self
    }

    /// The most tokens to run; by default all of a file, or 4,096 generated ones.
    pub fn tokens(mut self, tokens: usize) -> Self {
        self.job.tokens = Some(tokens);
        self
    }

    /// Quantises ggml's types under this importance matrix, as `llama-quantize --imatrix` does.
    /// It is an error if no format can use it.
    pub fn importance_matrix(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.importance = Some(path.into());
        self
    }

    /// Says whether the runtime rounds the activations that meet integer weights to 8 bits, as a CPU's
    /// kernels do. By default they stay floats, and [`Accuracy::rounded_kl_mean`] is added.
    pub fn round_activations(mut self, rounds: bool) -> Self {
        self.job.rounds_activations = Some(rounds);
        self
    }

    /// Calls this as the work goes on. The steps are tokens.
    pub fn on_progress(
        mut self,
        on_progress: impl Fn(Progress<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.job.on_progress = Box::new(on_progress);
        self
    }

    /// Holds both models in memory, each in its own formats, and 2,048 tokens at a time.
    pub fn run(&self) -> Result<Accuracy> {
        let warning = self.check_importance()?;
        Ok(Accuracy { warning, ..self.run_reporting(&self.job.on_progress)? })
    }

    fn check_importance(&self) -> Result<Option<String>> {
        if self.job.importance.is_some()
            && let (Other::Schemes(schemes), _) =
                self.other(&Checkpoint::open_original(&self.job.model)?)?
        {
            return Importance::check_use(schemes);
        }
        Ok(None)
    }

    /// It allows an importance matrix that goes unused, since a suite gives one to all its formats.
    pub(crate) fn run_reporting(
        &self,
        on_progress: &(dyn Fn(Progress<'_>) + Sync),
    ) -> Result<Accuracy> {
        // From inside the pool, handing work to it wakes no thread.
        rayon::scope(|_| self.compare(on_progress))
    }

    fn compare(&self, on_progress: &dyn Fn(Progress<'_>)) -> Result<Accuracy> {
        let Self { job, .. } = self;
        let model = Checkpoint::open_original(&job.model)?;
        let (other, weight_bytes) = self.other(&model)?;
        let (importance, mut text) =
            (job.read_importance(&model)?, job.open_text(&model, job.tokens)?);
        let report =
            |[done, total]: [usize; 2], activity| on_progress(Progress::new(done, total, activity));

        report(text.progress(), "reading the model");
        let original = model.load(|_, _| None)?;
        report(text.progress(), "quantising");
        let rounds_activations = job.rounds_activations == Some(true);
        let other = match other {
            Other::File(file) => {
                file.load(|format, cols| input_run(format, cols).filter(|_| rounds_activations))?
            }
            Other::Schemes(schemes) => {
                Encoder { original: &original, importance: importance.as_ref(), rounds_activations }
                    .decoder(&schemes)?
            }
        };
        let mut trial = Trial::new(&original, other, job.rounds_activations);
        loop {
            let [done, total] = text.progress();
            let generating = |count: usize| report([(done + count) / 2, total], "generating text");
            let Some(batch) = text.next_batch(&original, &generating)? else { break };
            let halfway = done + batch.tokens.len() / 2;
            report(
                [if text.is_generated() { halfway } else { done }, total],
                "running the original",
            );
            let reference = Reference::new(&original, batch, &mut |_, _| ());
            report([halfway, total], "running the quantised model");
            trial.add(&reference)?;
        }
        Ok(trial.finish(weight_bytes, text.is_generated()))
    }

    fn other(&self, model: &Checkpoint) -> Result<(Other, Bytes)> {
        let setting = match &self.quantized {
            Quantized::Format(format) => Setting::new().format_or_mix(*format),
            Quantized::Plan(plan) => Setting::new().plan(plan),
            Quantized::File(_) if self.job.importance.is_some() => {
                return Err(Error::input(
                    "an importance matrix is for a format or a plan; a file is quantised already",
                ));
            }
            Quantized::File(path) => {
                let file = same_model(model, path)?;
                let bytes = file.network.step(&Setting::new())?.weight_bytes();
                return Ok((Other::File(Box::new(file)), bytes));
            }
        };
        let schemes = model.network.schemes(&setting, &model.blueprint)?;
        Ok((Other::Schemes(schemes), model.network.step(&setting)?.weight_bytes()))
    }
}

/// Opens `path`, and refuses it unless it has the shapes of `model`. One of them may store a tied head twice.
fn same_model(model: &Checkpoint, path: &Path) -> Result<Checkpoint> {
    let other = Checkpoint::open(path)?;
    let shapes = |own: &Checkpoint| {
        let slots =
            own.blueprint.tensors.matrices.iter().filter(|slot| slot.gguf_name != "output.weight");
        Vec::from_iter(
            slots
                .map(|slot| format!("`{}` of {}x{}", slot.gguf_name, slot.shape[0], slot.shape[1])),
        )
    };
    let (wanted, found) = (shapes(model), shapes(&other));
    let cause = match wanted.iter().zip(&found).find(|(wanted, found)| wanted != found) {
        Some((wanted, found)) => format!("it has {found} in place of {wanted}"),
        None if wanted.len() != found.len() => {
            format!("it has {} matrices in place of {}", found.len(), wanted.len())
        }
        None => return Ok(other),
    };
    Err(Error::input(format!("is another model than {}: {cause}", model.network.name()))
        .context(path.display()))
}
