//! What the environment asks of the gate.

use std::env;
use std::path::{Path, PathBuf};

use rooftest::{Baseline, Device, Gate, Profile, Suite};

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
    baseline: Option<Baseline>,
    pub records: PathBuf,
}

impl Settings {
    pub fn from_environment() -> Result<Self, String> {
        let suite = Suite::load(variable("ROOFTEST_SUITE").unwrap_or("default".into()));
        let profile = variable("ROOFTEST_PROFILE").map(Profile::load).transpose();
        let baseline = variable("ROOFTEST_BASELINE").map(Baseline::load).transpose();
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
            baseline: baseline.map_err(|error| format!("ROOFTEST_BASELINE: {error}"))?,
            records: variable("ROOFTEST_OUT").unwrap_or_else(default_records),
        })
    }

    pub fn requires(&self, backend: &str) -> bool {
        self.required.iter().any(|name| name == backend)
    }

    pub fn gate(&self, device: Device) -> Gate {
        let gate = Gate::new(device).strict(self.strict).required(self.requires(device.backend()));
        let gate = self.profile.clone().into_iter().fold(gate, Gate::profile);
        self.baseline.clone().into_iter().fold(gate, Gate::baseline)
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

/// Cargo's target folder, or one of that name here if this binary was copied away from it.
fn default_records() -> PathBuf {
    let built_in = Path::new(env!("CARGO_TARGET_TMPDIR")).parent();
    built_in.filter(|folder| folder.is_dir()).unwrap_or(Path::new("target")).join("rooftest")
}
