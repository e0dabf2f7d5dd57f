//! What the environment asks of the gate.

use std::env;
use std::path::{Path, PathBuf};

use rooftest::{Baseline, Baselines, Device, Gate, Profile, Spec, Suite};

pub struct Settings {
    /// The backends that must give a verdict.
    pub required: Vec<String>,
    pub strict: bool,
    /// Why nothing is to be timed here, if so.
    pub untimed: Option<String>,
    /// nextest starts a process for each test, and shows one that ignores itself as a pass.
    pub nextest: bool,
    pub suite: Suite,
    profile: Option<Profile>,
    spec: Option<Spec>,
    /// Whether raw samples go with the records.
    keeps_samples: bool,
    baseline: Option<Baseline>,
    /// Where the baseline was found, unless a variable named it.
    pub baselines: Option<Baselines>,
    pub records: PathBuf,
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let suite = Suite::load(variable("ROOFTEST_SUITE").unwrap_or("default".into()));
        let profile = variable("ROOFTEST_PROFILE").map(Profile::load).transpose();
        let records = records();
        let (baseline, baselines) = match variable("ROOFTEST_BASELINE") {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => (None, None),
            Some(path) => (
                Some(Baseline::load(path).map_err(|error| format!("ROOFTEST_BASELINE: {error}"))?),
                None,
            ),
            None => {
                let baselines = Baselines::new(Baselines::FOLDER, &records);
                (Some(baselines.load().map_err(|error| error.to_string())?), Some(baselines))
            }
        };
        let spec =
            variable("ROOFTEST_SPEC").map(|name| match Spec::named(&name.to_string_lossy()) {
                Err(_) if name.exists() || name.extension().is_some() => Spec::load(name),
                named => named,
            });
        let required = text("ROOFTEST_REQUIRE").unwrap_or_default().to_lowercase();
        let required = required.split(',').map(str::trim).filter(|name| !name.is_empty());
        let asked_to_skip = switch("ROOFTEST_SKIP_TIMED")?.then_some("ROOFTEST_SKIP_TIMED is set");
        let emulated = is_emulated().then_some("an emulator's times mean nothing");
        Ok(Self {
            required: required.map(str::to_owned).collect(),
            strict: switch("ROOFTEST_STRICT")?,
            untimed: asked_to_skip.or(emulated).map(|why| format!("not timed: {why}")),
            nextest: variable("NEXTEST").is_some(),
            suite: suite.map_err(|error| format!("ROOFTEST_SUITE: {error}"))?,
            profile: profile.map_err(|error| format!("ROOFTEST_PROFILE: {error}"))?,
            spec: spec.transpose().map_err(|error| format!("ROOFTEST_SPEC: {error}"))?,
            keeps_samples: switch("ROOFTEST_SAMPLES")?,
            baseline,
            baselines,
            records,
        })
    }

    pub fn requires(&self, backend: &str) -> bool {
        self.required.iter().any(|name| name == backend)
    }

    pub fn gate(&self, device: Device) -> Gate {
        let is_required = self.requires(device.backend());
        let gate = Gate::new(device).strict(self.strict).required(is_required);
        let gate = self.profile.clone().into_iter().fold(gate, Gate::profile);
        let gate = self.spec.clone().into_iter().fold(gate, Gate::spec);
        let samples = self.records.join(format!("{}.samples", device.to_string().replace(':', "")));
        let gate =
            self.keeps_samples.then_some(samples).into_iter().fold(gate, Gate::record_samples);
        // Other values, such as a service's name, are as good as 1.
        let is_ci = switch("CI").unwrap_or(true);
        match (self.baseline.clone(), &self.baselines) {
            (None, _) => gate,
            (Some(named), None) => gate.baseline(named),
            (Some(found), Some(_)) => {
                gate.baseline_if_known(found).needs_baseline(is_required && is_ci)
            }
        }
    }
}

/// An empty variable is an unset one, as CI systems have it.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn text(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().trim().to_owned())
}

fn switch(name: &str) -> Result<bool, String> {
    match text(name).map(|value| value.to_lowercase()).as_deref() {
        None | Some("0" | "false" | "no" | "off") => Ok(false),
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some(other) => Err(format!("{name} must be 1 or 0, not `{other}`")),
    }
}

/// qemu-user up to version 8.1 shows an Arm program the description of its x86 host.
fn is_emulated() -> bool {
    let description = || std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cfg!(target_arch = "aarch64") && description().contains("vendor_id")
}

pub fn records() -> PathBuf {
    variable("ROOFTEST_OUT").unwrap_or_else(default_records)
}

/// Cargo's target folder, or one of that name here if this binary was copied away from it.
fn default_records() -> PathBuf {
    let built_in = Path::new(env!("CARGO_TARGET_TMPDIR")).parent();
    built_in.filter(|folder| folder.is_dir()).unwrap_or(Path::new("target")).join("rooftest")
}
