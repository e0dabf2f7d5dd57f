//! What to analyse, and the pass over the layers.

use std::num::NonZero;
use std::path::PathBuf;
use std::slice;

use super::job::Job;
use super::layer::{ByScheme, Inputs, Layer};
use super::limit::Limit;
use super::matrix::{self, Matrix};
use super::samples::Samples;
use super::weights::Weights;
use super::{Role, Sensitivity, activations, measure};
use crate::error::{Error, Result, nearest};
use crate::format::{Format, Scheme, check_threshold};
use crate::progress::Progress;
use crate::units::Bytes;

const DEFAULT_SCHEMES: [Scheme; 6] = [
    Scheme::MinMax(4),
    Scheme::MinMax(8),
    Scheme::MinMax(16),
    Scheme::Format(Format::Q8_0),
    Scheme::Format(Format::Q4_0),
    Scheme::Format(Format::Mxfp4),
];

/// Gives a layer's inputs from a run of the model.
pub(super) type OwnInputs<'a> = &'a dyn Fn(&Matrix<'_>) -> Option<Samples>;

/// Measures what quantising each layer of a model costs, and chooses a [`Plan`](crate::Plan).
///
/// With the feature `accuracy`, a dense decoder is also run: its layers get their real inputs, and the
/// plan is held to a KL divergence. Given [text](Self::text) or [images](Self::images), so is an encoder
/// or a classifier, whose plan is held to a cosine similarity or to top-1 agreement. Any other plan is
/// unchecked, and by default keeps 8 bits.
///
/// ```no_run
/// use rooftest::Analysis;
///
/// let sensitivity = Analysis::new("models/distilgpt2").threshold(0.005).run()?;
/// insta::assert_snapshot!(sensitivity.plan());
/// # Ok::<(), rooftest::Error>(())
/// ```
#[must_use]
pub struct Analysis {
    job: Job,
    inputs: Option<PathBuf>,
    schemes: Vec<Scheme>,
    threshold: Option<f64>,
    limit: Option<Limit>,
    runs_model: bool,
    safeguards: bool,
    protected: Vec<String>,
    threads: usize,
}

impl Analysis {
    /// The output error that a layer must stay under, unless another is set.
    pub const DEFAULT_THRESHOLD: f64 = 0.01;
    /// The mean KL divergence in nats that a plan is tightened to, unless a threshold or another is set.
    /// It is about that of llama.cpp's Q4_K_M on a small model.
    pub const DEFAULT_MAX_KL: f64 = 0.05;
    /// The same for an encoder: the mean cosine similarity of its embeddings to the original's.
    pub const DEFAULT_MIN_COSINE: f64 = 0.99;
    /// The same for a classifier: the share of the inputs that keep their top class.
    pub const DEFAULT_MIN_AGREEMENT: f64 = 0.98;

    /// `weights` is a safetensors or GGUF file, a sharded index, a model's folder, or its folder in a
    /// Hugging Face cache.
    pub fn new(weights: impl Into<PathBuf>) -> Self {
        Self {
            job: Job::new(weights.into()),
            inputs: None,
            schemes: DEFAULT_SCHEMES.into(),
            threshold: None,
            limit: None,
            runs_model: true,
            safeguards: true,
            protected: Vec::new(),
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
        }
    }

    /// Takes output errors on the activations in this safetensors file, where each tensor is named
    /// as its layer is. Layers that it lacks get seeded Gaussian inputs.
    pub fn inputs(self, path: impl Into<PathBuf>) -> Self {
        Self { inputs: Some(path.into()), ..self }
    }

    /// Measures these, in place of minmax4, minmax8, minmax16, q8_0, q4_0 and mxfp4.
    pub fn schemes(mut self, schemes: impl IntoIterator<Item = impl Into<Scheme>>) -> Self {
        self.schemes.clear();
        for scheme in schemes.into_iter().map(Into::into) {
            if !self.schemes.contains(&scheme) {
                self.schemes.push(scheme);
            }
        }
        self
    }

    /// Sets the relative mean squared error, above 0 and at most 1, that an output must stay under.
    /// The plan then follows from it, whatever its divergence is.
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// Lowers the threshold until the plan's mean KL divergence is at most so many nats. A model that
    /// cannot be run is then an error.
    pub fn max_kl(self, nats: f64) -> Self {
        Self { limit: Some(Limit::Kl(nats)), ..self }
    }

    /// In place of [`Self::max_kl`] for an encoder: the least mean cosine similarity of its embeddings.
    pub fn min_cosine(self, cosine: f64) -> Self {
        Self { limit: Some(Limit::Cosine(cosine)), ..self }
    }

    /// In place of [`Self::max_kl`] for a classifier: the least share of inputs that keep their top class.
    pub fn min_agreement(self, share: f64) -> Self {
        Self { limit: Some(Limit::Agreement(share)), ..self }
    }

    /// Runs a decoder on this file, and not on seeded text that it generates. A text encoder takes each
    /// line as one input. A model that cannot be run is then an error.
    pub fn text(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.text = Some(path.into());
        self
    }

    /// Reads the text with this `tokenizer.json`, and not with the model's own.
    pub fn tokenizer(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.tokenizer = Some(path.into());
        self
    }

    /// Runs an image model on the tensor `pixel_values` of this safetensors file, whose shape is
    /// `[images, channels, height, width]`. A model that cannot be run is then an error.
    pub fn images(mut self, path: impl Into<PathBuf>) -> Self {
        self.job.images = Some(path.into());
        self
    }

    /// The most tokens to run a decoder on; by default 2,048.
    pub fn tokens(mut self, tokens: usize) -> Self {
        self.job.tokens = Some(tokens);
        self
    }

    /// Does not run the model, which then need not fit in memory. The plan is unchecked.
    pub fn without_check(self) -> Self {
        Self { runs_model: false, ..self }
    }

    /// Also keeps every layer whose name contains this text at 8 bits or more.
    pub fn protect(mut self, part_of_name: impl Into<String>) -> Self {
        self.protected.push(part_of_name.into());
        self
    }

    /// Lets the threshold alone choose: schemes with no exact zero, and under 8 bits for
    /// embeddings, heads, first convolutions and the like. Such plans have ruined real models.
    pub fn without_safeguards(self) -> Self {
        Self { safeguards: false, ..self }
    }

    /// Works on this many threads, and not on one for each core. The results are the same.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls this before each layer. The steps are weights, or tokens or inputs while the model runs.
    pub fn on_progress(
        mut self,
        on_progress: impl Fn(Progress<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.job.on_progress = Box::new(on_progress);
        self
    }

    /// The files that [`Analysis::run`] reads: the weights, their index, and every file of inputs.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(Weights::files(&self.job.model)?
            .into_iter()
            .chain(self.inputs.clone())
            .chain(self.job.text.clone())
            .chain(self.job.tokenizer.clone())
            .chain(self.job.images.clone())
            .collect())
    }

    /// Reads the weights a few rows at a time, so a model that is not run need not fit in memory.
    pub fn run(&self) -> Result<Sensitivity> {
        self.check_settings()?;
        if !self.runs_model {
            return self.unchecked(Error::input("the model was not run"));
        }
        self.checked_if_possible()
    }

    #[cfg(feature = "accuracy")]
    fn checked_if_possible(&self) -> Result<Sensitivity> {
        let model = match super::check::Runnable::open(&self.job) {
            Ok(model) => model,
            Err(why) => return self.unchecked(why),
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.max(1)).build();
        pool.map_err(Error::device)?.install(|| {
            let analyse = |own_inputs: OwnInputs<'_>| self.analyse(own_inputs);
            model.check(&self.job, self.limit, self.is_threshold_free(), &analyse)
        })
    }

    #[cfg(not(feature = "accuracy"))]
    fn checked_if_possible(&self) -> Result<Sensitivity> {
        self.unchecked(Error::input("rooftest was built without its feature `accuracy`"))
    }

    fn is_threshold_free(&self) -> bool {
        self.threshold.is_none() && self.safeguards
    }

    fn unchecked(&self, why: Error) -> Result<Sensitivity> {
        let Job { text, images, tokenizer, tokens, .. } = &self.job;
        let has_file = [text, images, tokenizer].into_iter().any(Option::is_some);
        if has_file || tokens.is_some() || self.limit.is_some() {
            return Err(why.and("text, images and a limit on the plan are for a model that is run"));
        }
        Ok(self.analyse(&|_| None)?.unchecked(&why.to_string(), self.is_threshold_free()))
    }

    fn analyse(&self, own_inputs: OwnInputs<'_>) -> Result<Sensitivity> {
        let Weights { tensors, mut warnings } = Weights::open(&self.job.model)?;
        let (matrices, rest) = matrix::sort_out(&tensors)?;
        if matrices.is_empty() {
            let cause = "has no matrix or convolution in F32, F16 or BF16";
            return Err(Error::input(cause).context(self.job.model.display()));
        }
        self.check_protected(&matrices)?;
        for tensor in rest.iter().filter(|tensor| matrix::must_be_finite(tensor)) {
            measure::extent(tensor, self.threads)?;
        }
        let layers = self.measure(&matrices, own_inputs, &mut warnings)?;
        warnings.extend(self.doubts(&layers));
        let other_bytes = Bytes::new(rest.iter().map(|tensor| tensor.bytes()).sum());
        let (schemes, threshold) = (self.schemes.clone(), self.first_threshold());
        Ok(Sensitivity::new(schemes, threshold, self.safeguards, layers, other_bytes, warnings))
    }

    fn first_threshold(&self) -> f64 {
        self.threshold.unwrap_or(Self::DEFAULT_THRESHOLD)
    }

    fn check_settings(&self) -> Result<()> {
        check_threshold(self.first_threshold())?;
        self.limit.map_or(Ok(()), Limit::check)?;
        if self.schemes.is_empty() {
            return Err(Error::input("there is no scheme to measure"));
        }
        Ok(())
    }

    fn check_protected(&self, matrices: &[Matrix<'_>]) -> Result<()> {
        let names = Vec::from_iter(matrices.iter().map(|layer| layer.tensor.name.as_str()));
        let is_unused = |part: &&String| !names.iter().any(|name| name.contains(*part));
        let Some(part) = self.protected.iter().find(is_unused) else { return Ok(()) };
        let parts = names.iter().flat_map(|name| name.split('.').chain([*name]));
        let hint = nearest(part, &Vec::from_iter(parts));
        let hint = hint.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        Err(Error::input(format!("no layer to protect has `{part}` in its name{hint}")))
    }

    fn measure(
        &self,
        matrices: &[Matrix<'_>],
        own_inputs: OwnInputs<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Layer>> {
        let recorded = match &self.inputs {
            Some(path) => activations::assign(path, matrices)?,
            None => matrices.iter().map(|_| None).collect(),
        };
        let gaussian = Samples::gaussian(matrices.iter().map(|one| one.cols).max().unwrap_or(0));
        let total = matrices.iter().map(|matrix| matrix.tensor.elements()).sum();
        let (mut layers, mut done) = (Vec::new(), 0);
        for (matrix, recorded) in matrices.iter().zip(recorded) {
            let name = &matrix.tensor.name;
            (self.job.on_progress)(Progress::new(done, total, name));
            done += matrix.tensor.elements();
            let recorded = recorded.map(|activations| activations.load(matrix)).transpose()?;
            let own = || own_inputs(matrix).filter(|_| self.inputs.is_none()).map(|own| vec![own]);
            let recorded = recorded.or_else(own);
            let inputs = recorded.as_deref().unwrap_or(slice::from_ref(&gaussian));
            let errors = measure::errors(matrix, &self.schemes, inputs, self.threads)?;
            let beyond_range = errors.iter().filter_map(|errors| errors.as_ref().err());
            warnings.extend(beyond_range.map(|cause| format!("{name}: {cause}")));
            let errors = self.schemes.iter().copied().zip(errors.into_iter().map(Result::ok));
            let mut layer = Layer {
                name: name.clone(),
                role: matrix.role,
                shape: matrix.tensor.shape.clone(),
                rows: matrix.rows as u64,
                cols: matrix.cols as u64,
                stored: matrix.format,
                inputs: if recorded.is_some() { Inputs::Recorded } else { Inputs::Gaussian },
                protected: self.safeguards && (matrix.role.is_fragile() || matrix.may_be_head)
                    || self.protected.iter().any(|part| name.contains(part)),
                errors: ByScheme(errors.collect()),
                recommended: matrix.format.into(),
            };
            layer.recommended = layer.choose(self.first_threshold(), self.safeguards, false);
            layers.push(layer);
        }
        Ok(layers)
    }

    /// Where the plan may not be what the user takes it for.
    fn doubts(&self, layers: &[Layer]) -> impl Iterator<Item = String> {
        let is_head = |layer: &Layer| matches!(layer.role, Role::Head | Role::TiedEmbedding);
        let gaussian = layers.iter().filter(|layer| layer.inputs == Inputs::Gaussian).count();
        let doubts = [
            (!self.safeguards)
                .then(|| "the safeguards are off; such plans have ruined real models".to_owned()),
            (self.safeguards && !self.schemes.iter().any(|scheme| scheme.has_exact_zero()))
                .then(|| "no scheme has an exact zero, so none is recommended".to_owned()),
            (self.safeguards && !layers.iter().any(is_head)).then(|| {
                "no output head was recognised, so each layer that may be one keeps 8 bits"
                    .to_owned()
            }),
            (self.inputs.is_some() && gaussian > 0).then(|| {
                format!(
                    "the inputs lack {gaussian} of {} layers, which got Gaussian ones",
                    layers.len()
                )
            }),
        ];
        doubts.into_iter().flatten()
    }
}
