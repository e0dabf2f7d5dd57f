//! What to analyse, and the pass over the layers.

use std::num::NonZero;
use std::path::PathBuf;
use std::slice;

use super::layer::{ByScheme, Inputs, Layer};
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

/// Measures what quantising each layer of a model costs, and chooses a [`Plan`](crate::Plan).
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
    weights: PathBuf,
    inputs: Option<PathBuf>,
    schemes: Vec<Scheme>,
    threshold: f64,
    safeguards: bool,
    protected: Vec<String>,
    threads: usize,
    on_progress: Box<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Analysis {
    /// The output error that a layer must stay under, unless another is set.
    pub const DEFAULT_THRESHOLD: f64 = 0.01;

    /// `weights` is a safetensors file, a sharded index, a model's folder, or its folder in a
    /// Hugging Face cache.
    pub fn new(weights: impl Into<PathBuf>) -> Self {
        Self {
            weights: weights.into(),
            inputs: None,
            schemes: DEFAULT_SCHEMES.into(),
            threshold: Self::DEFAULT_THRESHOLD,
            safeguards: true,
            protected: Vec::new(),
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            on_progress: Box::new(|_| ()),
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
    pub fn threshold(self, threshold: f64) -> Self {
        Self { threshold, ..self }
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

    /// Calls this before each layer. The steps are weights.
    pub fn on_progress(self, on_progress: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// The files that [`Analysis::run`] reads: the weights, their index and the recorded inputs.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(Weights::files(&self.weights)?.into_iter().chain(self.inputs.clone()).collect())
    }

    /// Reads the weights a few rows at a time, so a model need not fit in memory.
    pub fn run(&self) -> Result<Sensitivity> {
        self.check_settings()?;
        let Weights { tensors, mut warnings } = Weights::open(&self.weights)?;
        let (matrices, rest) = matrix::sort_out(&tensors)?;
        if matrices.is_empty() {
            let cause = "has no matrix or convolution in F32, F16 or BF16";
            return Err(Error::input(cause).context(self.weights.display()));
        }
        self.check_protected(&matrices)?;
        for tensor in rest.iter().filter(|tensor| matrix::must_be_finite(tensor)) {
            measure::extent(tensor, self.threads)?;
        }
        let layers = self.measure(&matrices, &mut warnings)?;
        warnings.extend(self.doubts(&layers));
        let other_bytes = Bytes::new(rest.iter().map(|tensor| tensor.bytes()).sum());
        let (schemes, Self { threshold, safeguards, .. }) = (self.schemes.clone(), self);
        Ok(Sensitivity::new(schemes, *threshold, *safeguards, layers, other_bytes, warnings))
    }

    fn check_settings(&self) -> Result<()> {
        check_threshold(self.threshold)?;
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

    fn measure(&self, matrices: &[Matrix<'_>], warnings: &mut Vec<String>) -> Result<Vec<Layer>> {
        let recorded = match &self.inputs {
            Some(path) => activations::assign(path, matrices)?,
            None => matrices.iter().map(|_| None).collect(),
        };
        let gaussian = Samples::gaussian(matrices.iter().map(|one| one.cols).max().unwrap_or(0));
        let total = matrices.iter().map(|matrix| matrix.tensor.elements()).sum();
        let (mut layers, mut done) = (Vec::new(), 0);
        for (matrix, recorded) in matrices.iter().zip(recorded) {
            let name = &matrix.tensor.name;
            (self.on_progress)(Progress::new(done, total, name));
            done += matrix.tensor.elements();
            let recorded = recorded.map(|activations| activations.load(matrix)).transpose()?;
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
            layer.recommended = layer.choose(self.threshold, self.safeguards);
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
