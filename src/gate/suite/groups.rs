//! A suite's groups: workloads, each in some formats.

use serde::Deserialize;

use super::{Entry, refuse_empty};
use crate::device::DeviceSize;
use crate::error::{Error, Result};
use crate::format::Format;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Group {
    workloads: Vec<String>,
    formats: Option<Vec<Format>>,
    devices: Option<Vec<DeviceSize>>,
}

impl Group {
    pub(super) fn workload_count(&self) -> usize {
        self.workloads.len() * self.formats.as_ref().map_or(1, Vec::len)
    }

    pub(super) fn entries(&self) -> Result<Vec<Entry>> {
        refuse_empty("workloads", Some(&self.workloads))?;
        refuse_empty("formats", self.formats.as_deref())?;
        refuse_empty("devices", self.devices.as_deref())?;
        let is_fragment = |text: &&String| text.contains('=') && !text.contains(':');
        if let Some(text) = self.workloads.iter().skip(1).find(is_fragment) {
            return Err(Error::input(format!(
                "`{text}` is not a workload; inside [ ], quote each one, or YAML cuts it at its commas"
            )));
        }
        let mut workloads = Vec::new();
        for text in &self.workloads {
            let plain = text.parse()?;
            match &self.formats {
                None => workloads.push(plain),
                // Through the text, so that `act` is kept and a second `format` is refused.
                Some(formats) => {
                    for format in formats {
                        workloads.push(format!("{text},format={format}").parse()?);
                    }
                }
            }
        }
        Ok(workloads.into_iter().map(|one| Entry::of(one, self.devices.clone())).collect())
    }
}
