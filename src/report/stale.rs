//! What stands in the place of a run's reports until it has ended.

use std::path::Path;

use crate::error::Result;
use crate::file::{self, FileKind};

const REASON: &str = "The run did not finish: it failed early, was stopped, or is still going.";

/// A kind of file that shows a run to people or to CI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Report {
    /// As [`Run::save_junit`](crate::Run::save_junit) writes it.
    Junit,
    /// As [`Fleet::save_markdown`](crate::Fleet::save_markdown) does.
    Markdown,
    /// As [`Page::save`](crate::Page::save) does.
    Html,
}

impl Report {
    /// Writes a report that says "no verdict". Call it before a run, so that an earlier pass cannot
    /// outlive a run that fails early or is killed. A pipe keeps nothing, and is left alone.
    pub fn save_no_verdict(self, path: impl AsRef<Path>) -> Result<()> {
        match file::is_stream(path.as_ref()) {
            true => Ok(()),
            false => self.kind().write(path.as_ref(), &self.no_verdict()),
        }
    }

    /// The kind of its file.
    pub fn kind(self) -> FileKind {
        match self {
            Self::Junit => FileKind::Junit,
            Self::Markdown => FileKind::Markdown,
            Self::Html => FileKind::Html,
        }
    }

    fn no_verdict(self) -> String {
        match self {
            Self::Junit => format!(
                r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="rooftest" tests="1" failures="1" errors="0">
  <testsuite name="rooftest" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="rooftest" name="verdict" time="0">
      <failure message="no verdict">{REASON}</failure>
    </testcase>
  </testsuite>
</testsuites>
"#
            ),
            Self::Markdown => format!("### rooftest: ❔ no verdict\n\n{REASON}\n"),
            Self::Html => format!(
                "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>rooftest</title>\n\
                 <h1>rooftest: no verdict</h1>\n<p>{REASON}</p>\n</html>\n"
            ),
        }
    }
}
