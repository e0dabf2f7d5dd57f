//! Finds the header of a timings file below any title, with its delimiter and its columns.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::names::{with_cutlass_names, with_our_names};
use crate::error::{Error, Result, excerpt, nearest};
use crate::op::Op;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_LINES: usize = 100;
/// Each with its units in a second.
const TIME_COLUMNS: [(&str, f64); 4] =
    [("time_us", 1e6), ("time_ms", 1e3), ("time_s", 1.0), ("time_ns", 1e9)];
const MOST_QUOTED_LETTERS: usize = 40;
const MOST_LISTED_COLUMNS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Column {
    pub index: usize,
    pub name: &'static str,
}

pub(super) struct Header<'a> {
    pub delimiter: u8,
    /// From 1.
    pub line: u64,
    /// The text from the header on.
    pub text: &'a str,
    /// As [`plain_name`] gives them.
    given: Vec<String>,
    /// The same, with ours in the place of other tools'.
    names: Vec<String>,
}

pub(super) struct Columns {
    pub op: Column,
    pub format: Column,
    pub act: Option<Column>,
    pub time: Column,
    pub time_units_per_s: f64,
    pub keys: Vec<Column>,
    pub count: usize,
}

fn key_names() -> Vec<&'static str> {
    let mut names = Vec::from_iter(Op::ALL.iter().flat_map(|op| op.keys()).copied());
    names.sort_unstable();
    names.dedup();
    names
}

fn known_names() -> Vec<&'static str> {
    let times = TIME_COLUMNS.map(|(name, _)| name);
    [&["op", "format", "act"], &times[..], &key_names()].concat()
}

/// `Time (µs)` is `time_us`.
pub(super) fn plain_name(cell: &str) -> String {
    let lower = cell.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
    let words = lower.split(|letter: char| !letter.is_alphanumeric());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// Short enough for a message.
pub(super) fn shortened(cell: &str) -> String {
    excerpt(cell, MOST_QUOTED_LETTERS)
}

pub(super) fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

impl<'a> Header<'a> {
    /// The first of the lines that name the most columns.
    pub(super) fn find(text: &'a str) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::input("is empty"));
        }
        let (known, mut start, mut best) = (known_names(), 0, (1, None));
        for (content, line) in text.split_inclusive('\n').zip(1..).take(MOST_TITLE_LINES) {
            for delimiter in DELIMITERS {
                let cells = reader(content, delimiter).records().next().and_then(Result::ok);
                let given = Vec::from_iter(cells.iter().flatten().map(plain_name));
                let names = with_our_names(with_cutlass_names(given.clone()));
                let count = known.iter().filter(|known| names.iter().any(|n| n == *known)).count();
                if count > best.0 {
                    best =
                        (count, Some(Self { delimiter, line, text: &text[start..], given, names }));
                }
            }
            start += content.len();
        }
        best.1.ok_or_else(|| {
            Error::input(format!(
                "has no header in its first {MOST_TITLE_LINES} lines; expected one such as \
                 `op,format,m,n,k,time_us`, divided by commas, semicolons or tabs"
            ))
        })
    }

    pub(super) fn columns(&self) -> Result<Columns> {
        let mut times = Vec::new();
        for (name, units_per_s) in TIME_COLUMNS {
            times.extend(self.column(name)?.map(|column| (column, units_per_s)));
        }
        let required = |name| self.column(name)?.ok_or_else(|| self.missing(name));
        let (op, format) = (required("op")?, required("format")?);
        let (time, time_units_per_s) = match times[..] {
            [only] => only,
            [] => {
                let advice =
                    "the time's column names its unit: time_ns, time_us, time_ms or time_s";
                return Err(Error::input(format!("{} ({advice})", self.missing("time_us"))));
            }
            [(first, _), (second, _), ..] => {
                let (first, second) = (first.name, second.name);
                return Err(Error::input(format!(
                    "both `{first}` and `{second}` give the time; keep one"
                )));
            }
        };
        let keys = key_names().into_iter().filter_map(|name| self.column(name).transpose());
        let (keys, act) = (keys.collect::<Result<_>>()?, self.column("act")?);
        Ok(Columns { op, format, act, time, time_units_per_s, keys, count: self.names.len() })
    }

    fn column(&self, name: &'static str) -> Result<Option<Column>> {
        let mut found = self.names.iter().enumerate().filter(|(_, given)| *given == name);
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(Error::input(format!("the column `{name}` is given twice"))),
            (first, None) => Ok(first.map(|(index, _)| Column { index, name })),
        }
    }

    /// The index and the name of each column that is not read.
    pub(super) fn unread(&self) -> Vec<(usize, &str)> {
        let (known, names) = (known_names(), self.names.iter().map(String::as_str));
        names.enumerate().filter(|(_, name)| !known.contains(name)).collect()
    }

    fn unknown(&self) -> Vec<String> {
        let named = self.unread().into_iter().filter(|(_, name)| !name.is_empty());
        named.map(|(_, name)| shortened(name)).collect()
    }

    pub(super) fn missing(&self, name: &str) -> Error {
        let unknown = self.unknown();
        let hint = nearest(name, &Vec::from_iter(unknown.iter().map(String::as_str)));
        let hint = hint.map_or(String::new(), |given| format!("; is `{given}` meant to be it?"));
        Error::input(format!("the header has no column `{name}`{hint}"))
    }

    /// Other tools add columns of their own.
    pub(super) fn ignored(&self) -> Option<String> {
        let unknown = self.unknown();
        let listed = Vec::from_iter(
            unknown.iter().take(MOST_LISTED_COLUMNS).map(|name| format!("`{name}`")),
        );
        let more = if unknown.len() > listed.len() { " and more" } else { "" };
        (!listed.is_empty()).then(|| format!("columns not read: {}{more}", listed.join(", ")))
    }

    /// Files that were joined end to end have the header again.
    pub(super) fn is_repeated_by(&self, cells: &StringRecord) -> bool {
        let is_same = |(cell, name): (&str, &String)| plain_name(cell) == *name;
        cells.len() == self.names.len() && cells.iter().zip(&self.given).all(is_same)
    }
}
