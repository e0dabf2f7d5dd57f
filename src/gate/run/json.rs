//! A run's file.

use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Rules, Run, SCHEMA, Summary};
use crate::device::{Calibration, DeviceState, drop_outdated_kernels};
use crate::error::{Error, Result};
use crate::file;
use crate::gate::{CaseResult, RoofDrift};

/// Apart from [`Run`], so that the only way to read one is the one that checks it. A key that is
/// added here or to a case needs a default, since older runs lack it.
#[derive(Deserialize)]
#[serde(remote = "Run")]
struct RunFile {
    schema: u32,
    device: DeviceState,
    device_after: DeviceState,
    #[serde(flatten)]
    rules: Rules,
    outcome: Outcome,
    summary: Summary,
    notes: Vec<String>,
    self_tests: Vec<String>,
    cases: Vec<CaseResult>,
    roof_drifts: Vec<RoofDrift>,
    calibrations: Vec<Calibration>,
}

impl Run {
    /// Several times the record of the largest suite.
    pub(crate) const MAX_BYTES: u64 = 64 << 20;

    /// Reads a run that [`Run::save`] or `check --json` wrote, or the run in a sweep's JSON.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let text = file::read_text_within(path.as_ref(), Self::MAX_BYTES)?;
        Self::parse(&text).map_err(|error| error.context(path.as_ref().display()))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut json: Value = serde_json::from_str(text).map_err(no_run)?;
        check_schema(&json)?;
        if let Some(inner) = json.get_mut("run") {
            json = inner.take();
            check_schema(&json)?;
        }
        // Its verdicts hold whatever has become of the kernels since.
        drop_outdated_kernels(&mut json);
        let mut run = RunFile::deserialize(json).map_err(no_run)?;
        let stated = run.outcome;
        run.conclude();
        match run.outcome == stated {
            true => Ok(run),
            false => Err(Error::input("its `outcome` does not follow from its cases")),
        }
    }

    /// Writes the run as JSON, whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    fn write(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).map_err(Error::input)?;
        file::write_whole(path, (json + "\n").as_bytes())
    }
}

fn check_schema(json: &Value) -> Result<()> {
    let schema = json["schema"].as_u64().and_then(|schema| schema.try_into().ok());
    file::check_schema(schema.ok_or_else(|| no_run("it has no `schema` number"))?, SCHEMA)
}

fn no_run(cause: impl Display) -> Error {
    Error::input(format!("is not the JSON of a run: {cause}"))
}
