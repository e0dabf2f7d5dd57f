//! A neural network as a list of named workloads: its readers, one step's counts, and their times.

#[cfg(feature = "accuracy")]
pub(crate) mod blueprint;
mod cache;
mod config;
mod estimate;
mod gguf;
mod list;
mod memory;
mod onnx;
mod operator;
mod outline;
#[cfg(feature = "accuracy")]
pub(crate) mod pipeline;
mod presets;
mod runtime;
mod setting;
mod step;
mod storage;
mod trace;
mod weights;

use std::fmt;
use std::path::{MAIN_SEPARATOR, Path};
use std::sync::Arc;

pub(crate) use estimate::MOST_SHARE_STOOD_IN;
pub use estimate::{KindShare, OperatorEstimate, StepEstimate};
pub use gguf::{Mix, Uncounted};
pub use operator::{OperatorKind, StepOperator};
pub use setting::{FormatOrMix, Logits, Phase, Setting};
pub use step::Step;
pub(crate) use weights::names_of_matrix;

use self::gguf::Mixed;
use self::outline::Outline;
use self::storage::Storage;
use self::trace::Trace;
use crate::error::{Error, Result};
use crate::file;
use crate::format::Format;
use crate::gguf::Gguf;

/// The layers of one kind of network.
trait Layers: fmt::Debug + Send + Sync {
    /// Records every tensor, and every call of a step in the order of execution.
    fn trace(&self, trace: &mut Trace<'_>) -> Result<()>;

    fn uncounted(&self) -> Option<&Uncounted> {
        None
    }

    #[cfg(feature = "cli")]
    fn axes(&self) -> Vec<&str> {
        Vec::new()
    }

    /// From the text of the config that it was read from. `None` unless it is a decoder of text alone.
    #[cfg(feature = "accuracy")]
    fn blueprint(&self, _config: &str) -> Option<Result<blueprint::Blueprint>> {
        None
    }

    /// Refuses a name that can be none of its axes.
    fn check_axis(&self, _name: &str) -> Result<()> {
        Err(Error::input("only an ONNX graph has named axes to set"))
    }
}

/// A network's architecture, without its weights.
///
/// ```
/// use rooftest::{Format, Network, Setting};
///
/// let network = Network::load("llama-3-8b")?;
/// let step = network.step(&Setting::new().context(8192).format(Format::Q4_0))?;
/// assert_eq!(step.params(), 8_030_261_248);
/// assert_eq!(step.kv_cache_bytes().get(), 1 << 30);
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Network {
    outline: Outline,
    layers: Arc<dyn Layers>,
}

impl Network {
    /// A preset, or else a path: a GGUF file, an ONNX graph, a Hugging Face `config.json`, the folder of
    /// one of those or its folder in a cache, or a YAML list of layers.
    ///
    /// A preset's name is never taken for a file; `./gpt2` is one.
    pub fn load(preset_or_path: impl AsRef<Path>) -> Result<Self> {
        Self::load_from(Path::new(""), preset_or_path.as_ref())
    }

    /// The same, with a relative path starting at `folder`.
    pub(crate) fn load_from(folder: &Path, preset_or_path: &Path) -> Result<Self> {
        let (given, path) = (preset_or_path.to_string_lossy(), &folder.join(preset_or_path));
        if let Some((file_name, text)) = presets::find(&given) {
            return Self::parse(text, Path::new(file_name));
        }
        if !path.exists()
            && !given.contains(MAIN_SEPARATOR)
            && !has_known_extension(path)
            && !["gguf", "onnx"].iter().any(|extension| has_extension(path, extension))
        {
            let unknown = Error::unknown("preset or file", &given, Self::presets());
            return Err(unknown.and("a model that is no preset needs its config.json"));
        }
        file::check_is_local(path)?;
        if let Some(file) = Gguf::find(path)? {
            return gguf::read(&file);
        }
        if let Some(file) = onnx::find(path)? {
            return onnx::read(&file);
        }
        let weights = ["safetensors", "bin", "pt", "pth"];
        if path.is_file() && weights.iter().any(|extension| has_extension(path, extension)) {
            let cause =
                "holds weights; a network is read from its config.json, or that file's folder";
            return Err(Error::input(cause).context(path.display()));
        }
        let path =
            if path.is_dir() { &file::model_folder(path)?.join("config.json") } else { path };
        let mut network = Self::parse(&file::read_text(path)?, path)?;
        config::read_beside(path, &mut network.outline);
        Ok(network)
    }

    /// The names of the networks that are built in.
    pub fn presets() -> impl Iterator<Item = &'static str> {
        presets::names()
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let (name, origin) = (name_of(path), path.display().to_string());
        let is_json = match has_known_extension(path) {
            true => has_extension(path, "json"),
            false => text.trim_start().starts_with('{'),
        };
        if is_json {
            config::read(text, name).map_err(|error| error.context(origin))
        } else {
            list::read(text, name, &origin)
        }
    }

    /// Gives a size to a named axis of an ONNX graph, such as `height`. The axes of the batch and of the
    /// sequence need none, since a [`Setting`] has those.
    pub fn dim(mut self, axis: &str, size: u64) -> Result<Self> {
        self.layers.check_axis(axis).map_err(|error| error.context(self.name()))?;
        match self.outline.dims.insert(axis.to_owned(), size) {
            Some(other) if other != size => {
                Err(Error::input(format!("the axis `{axis}` is given both {other} and {size}")))
            }
            _ => Ok(self),
        }
    }

    /// The names of an ONNX graph's axes.
    #[cfg(feature = "cli")]
    pub(crate) fn axes(&self) -> Vec<&str> {
        self.layers.axes()
    }

    /// A preset's name, a YAML file's `name`, or else that of the file or of a config's folder.
    pub fn name(&self) -> &str {
        &self.outline.name
    }

    /// The sizes of a GGUF file whose network cannot be counted. Such a one has no [step](Self::step).
    pub fn uncounted(&self) -> Option<&Uncounted> {
        self.layers.uncounted()
    }

    /// Counts one step. Nothing is allocated for weights or activations.
    pub fn step(&self, setting: &Setting) -> Result<Step> {
        let count = || {
            let setting = &runtime::adapted(setting, &self.outline)?;
            let mixed = setting.mix.map(|mix| self.mixed(mix)).transpose()?;
            let storage = match &mixed {
                Some(mixed) => Some(mixed as &dyn Storage),
                None if setting.runtime.is_some() && setting.plan.is_some() => {
                    Some(&runtime::PlannedGguf as _)
                }
                None => self.outline.storage_under(setting),
            };
            let (trace, warnings) = self.trace(setting, storage)?;
            trace.finish(&self.outline, warnings)
        };
        count().map_err(|error| error.context(self.name()))
    }

    fn trace<'a>(
        &'a self,
        setting: &'a Setting,
        storage: Option<&'a dyn Storage>,
    ) -> Result<(Trace<'a>, Vec<String>)> {
        let (choices, warnings) = self.outline.choose(setting, storage)?;
        let mut trace = Trace::new(choices, setting, &self.outline);
        (trace.weights.storage, trace.weights.file) = (storage, self.outline.storage.as_deref());
        self.layers.trace(&mut trace)?;
        Ok((trace, warnings))
    }

    /// Each stored matrix's name and shape.
    fn matrices(&self, storage: Option<&dyn Storage>) -> Result<Vec<(String, [u64; 2])>> {
        let setting = Setting::new().format(Format::F16);
        let (trace, _) = self.trace(&setting, storage)?;
        Ok(trace
            .weights
            .matrices()
            .map(|(name, one)| (name.to_owned(), [one.rows, one.cols]))
            .collect())
    }

    fn mixed(&self, mix: Mix) -> Result<Mixed> {
        Ok(Mixed::new(mix, &self.matrices(None)?))
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

fn has_known_extension(path: &Path) -> bool {
    ["json", "yaml", "yml"].iter().any(|extension| has_extension(path, extension))
}

/// The name of the model whose weights these are: that of the file, or else of its folder.
pub(crate) fn name_of_weights(path: &Path) -> String {
    let own = path.file_name().unwrap_or_default().to_string_lossy();
    let own = [".json", ".index", ".safetensors", ".gguf"]
        .into_iter()
        .fold(&*own, |name, ending| name.strip_suffix(ending).unwrap_or(name));
    match file::model_folder(path) {
        Ok(folder) if path.is_dir() => name_of(&folder.join("config.json")),
        _ if own == "model" || own.starts_with("model-0") => {
            name_of(&path.with_file_name("config.json"))
        }
        _ => own.to_owned(),
    }
}

/// A file with the name that every model gives it is called after its folder. The hub's cache keeps
/// a model in `models--OWNER--NAME/snapshots/COMMIT/`, and its graphs in `onnx/` below that.
fn name_of(path: &Path) -> String {
    let is_graph = has_extension(path, "onnx");
    let has_stem = is_graph || has_known_extension(path);
    let own = if has_stem { path.file_stem() } else { path.file_name() };
    let own = own.unwrap_or_default().to_string_lossy().into_owned();
    let variant = match is_graph {
        true => own.strip_prefix("model").filter(|rest| rest.is_empty() || rest.starts_with('_')),
        false => own.eq_ignore_ascii_case("config").then_some(""),
    };
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    let Some((folder, variant)) = folder.zip(variant) else { return own };
    let mut folders = Vec::from_iter(folder.iter().skip(1).map(|name| name.to_string_lossy()));
    folders.pop_if(|last| is_graph && last == "onnx");
    match &folders[..] {
        [.., model, snapshots, _] if snapshots == "snapshots" && model.starts_with("models--") => {
            format!("{}{variant}", model.rsplit("--").next().unwrap_or(model))
        }
        [.., folder] => format!("{folder}{variant}"),
        [] => own,
    }
}

fn too_large() -> Error {
    Error::input("a count does not fit in 64 bits")
}

fn product(factors: &[u64]) -> Result<u64> {
    factors.iter().try_fold(1u64, |all, factor| all.checked_mul(*factor)).ok_or_else(too_large)
}

fn sum(terms: impl IntoIterator<Item = u64>) -> Result<u64> {
    terms.into_iter().try_fold(0, u64::checked_add).ok_or_else(too_large)
}
