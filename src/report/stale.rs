//! What stands in the place of a run's reports until it has ended.

use std::fs;
use std::io::Read;
use std::path::Path;

use crate::error::Result;
use crate::file;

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
            false => file::write_whole(path.as_ref(), self.no_verdict().as_bytes()),
        }
    }

    /// Whether the file is there, and is a report of this kind that rooftest wrote.
    pub fn is_at(self, path: impl AsRef<Path>) -> bool {
        let mark = match self {
            Self::Junit => r#"<testsuites name="rooftest""#,
            Self::Markdown => "### rooftest: ",
            Self::Html => "<title>rooftest</title>",
        };
        let (path, mut start) = (path.as_ref(), Vec::new());
        let read = |file: fs::File| file.take(1024).read_to_end(&mut start);
        path.is_file()
            && fs::File::open(path).and_then(read).is_ok()
            && String::from_utf8_lossy(&start).contains(mark)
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
