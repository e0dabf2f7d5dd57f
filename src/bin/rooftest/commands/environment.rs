//! The variables that `check` and `accept` share with `cargo test`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rooftest::Baselines;

use crate::exit::{Failure, Result};

/// An empty variable is an unset one, as CI systems have it.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn lowered(name: &str) -> String {
    variable(name).unwrap_or_default().to_string_lossy().trim().to_lowercase()
}

fn is_off(value: &str) -> bool {
    matches!(value, "" | "0" | "false" | "no" | "off")
}

pub fn switch(name: &str) -> Result<bool> {
    match lowered(name).as_str() {
        value if is_off(value) => Ok(false),
        "1" | "true" | "yes" | "on" => Ok(true),
        other => Err(Failure::Usage(format!("{name} must be 1 or 0, not `{other}`"))),
    }
}

pub fn is_ci() -> bool {
    !is_off(&lowered("CI"))
}

/// The backends that must be there.
pub fn required() -> Vec<String> {
    let names = lowered("ROOFTEST_REQUIRE");
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// Those under the current folder, with their candidates where `cargo test` leaves its records.
pub fn baselines() -> Baselines {
    let target =
        || Path::new(&variable("CARGO_TARGET_DIR").unwrap_or("target".into())).join("rooftest");
    Baselines::new(Baselines::FOLDER, variable("ROOFTEST_OUT").map_or_else(target, PathBuf::from))
}
