//! The record of a self-test.

use serde::Serialize;

use crate::device::DeviceState;
use crate::error::Result;

const SCHEMA: u32 = 1;

/// What [`Device::self_test`](crate::Device::self_test) found.
#[derive(Debug, Clone, Serialize)]
pub struct SelfTest {
    schema: u32,
    device: DeviceState,
    checks: Vec<SelfCheck>,
}

impl SelfTest {
    pub(super) fn new(device: DeviceState, checks: Vec<SelfCheck>) -> Self {
        Self { schema: SCHEMA, device, checks }
    }

    /// The name of the product that was tested.
    pub fn device_name(&self) -> &str {
        &self.device.name
    }

    /// In the order in which they were asked for.
    pub fn checks(&self) -> &[SelfCheck] {
        &self.checks
    }
}

/// One check of a [`SelfTest`]. One that has neither passed nor failed was skipped.
#[derive(Debug, Clone, Serialize)]
pub struct SelfCheck {
    name: String,
    verdict: Outcome,
    detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Pass,
    Fail,
    Skipped,
}

impl SelfCheck {
    pub(super) fn new(name: String, checked: Result<Option<String>>) -> Self {
        let (verdict, detail) = match checked {
            Ok(Some(what)) => (Outcome::Pass, what),
            Ok(None) => (Outcome::Skipped, "this device has no such kernel".to_owned()),
            Err(error) => (Outcome::Fail, error.to_string()),
        };
        Self { name, verdict, detail }
    }

    /// One of [`SelfTest::names`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it ran, and all was right.
    pub fn passed(&self) -> bool {
        self.verdict == Outcome::Pass
    }

    /// Whether something was wrong.
    pub fn failed(&self) -> bool {
        self.verdict == Outcome::Fail
    }

    /// What was checked, what was wrong, or why it was skipped.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}
