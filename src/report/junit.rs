//! A run as JUnit XML.

use std::fmt::{self, Write};
use std::path::Path;

use crate::error::Result;
use crate::file::FileKind;
use crate::gate::{Outcome, Run, Verdict};

/// One `testcase`. What did not pass has its element, a line for its message, and its text.
struct Test {
    name: String,
    time_s: f64,
    miss: Option<(&'static str, String)>,
}

impl Run {
    /// Writes JUnit XML, whole or not at all: a test for each case, each roof and family that was judged, and
    /// one for the verdict. What is inconclusive or skipped shows as skipped, never as a pass.
    pub fn save_junit(&self, path: impl AsRef<Path>) -> Result<()> {
        FileKind::Junit.write(path.as_ref(), &Junit(self).to_string())
    }
}

struct Junit<'a>(&'a Run);

impl Junit<'_> {
    fn tests(&self) -> Vec<Test> {
        let (run, prefix) = (self.0, self.0.device.id.replace(':', ""));
        let element = |verdict| match verdict {
            Verdict::Pass => None,
            Verdict::Fail => Some("failure"),
            Verdict::Inconclusive if run.rules.strict => Some("failure"),
            _ => Some("skipped"),
        };
        let cases = run.cases().iter().map(|case| Test {
            name: case.name.clone(),
            time_s: case.measured_s.map_or(0.0, |time| time.get()),
            miss: element(case.verdict).map(|element| (element, case.to_string())),
        });
        let findings = run.findings().into_iter().map(|finding| Test {
            name: format!("{prefix}::{}", finding.name),
            time_s: 0.0,
            miss: element(finding.verdict).map(|element| (element, finding.to_string())),
        });
        let summary = run.summary();
        let last_line_first =
            format!("{}\n\n{summary}", summary.lines().last().unwrap_or_default());
        let verdict = Test {
            name: format!("{prefix}::verdict"),
            time_s: 0.0,
            miss: (run.outcome() != Outcome::Passed).then_some(("failure", last_line_first)),
        };
        cases.chain(findings).chain([verdict]).collect()
    }
}

impl fmt::Display for Junit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tests, device) = (self.tests(), &self.0.device);
        let count = |wanted| {
            tests
                .iter()
                .filter(|test| test.miss.as_ref().is_some_and(|miss| miss.0 == wanted))
                .count()
        };
        let totals =
            format!(r#"tests="{}" failures="{}" errors="0""#, tests.len(), count("failure"));
        let suite = Escaped(&device.name);
        writeln!(f, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(f, r#"<testsuites name="rooftest" {totals}>"#)?;
        writeln!(f, r#"  <testsuite name="{suite}" {totals} skipped="{}">"#, count("skipped"))?;
        writeln!(f, "    <properties>")?;
        for (key, value) in &device.settings {
            writeln!(f, r#"      <property name="{}" value="{}"/>"#, Escaped(key), Escaped(value))?;
        }
        for (question, answer) in self.0.questions().by_name() {
            writeln!(f, r#"      <property name="question_{question}" value="{answer}"/>"#)?;
        }
        writeln!(f, "    </properties>")?;
        for Test { name, time_s, miss } in &tests {
            write!(
                f,
                r#"    <testcase classname="{suite}" name="{}" time="{time_s:.6}""#,
                Escaped(name)
            )?;
            let Some((element, text)) = miss else {
                writeln!(f, "/>")?;
                continue;
            };
            let (message, text) = (Escaped(text.lines().next().unwrap_or_default()), Escaped(text));
            writeln!(
                f,
                ">\n      <{element} message=\"{message}\">{text}</{element}>\n    </testcase>"
            )?;
        }
        writeln!(f, "    <system-out>{}</system-out>", Escaped(&self.0.summary()))?;
        writeln!(f, "  </testsuite>\n</testsuites>")
    }
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\t' | '\n' | '\r' => write!(f, "&#{};", u32::from(character)),
            // XML 1.0 cannot hold these in any form.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(character),
        })
    }
}
