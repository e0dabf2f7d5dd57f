//! A table that another program wrote as CSV, among whatever else it printed.

use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord, Trim};

use super::timings::number::Notation;
use crate::error::{Error, Result};
use crate::text::counted;

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];

pub(super) struct Sheet {
    /// In lower case.
    pub header: Vec<String>,
    /// Each with its line. A row may be shorter than the header.
    pub rows: Vec<(usize, StringRecord)>,
    notation: Notation,
}

impl Sheet {
    pub(super) fn is_in(text: &str, columns: &[&str]) -> bool {
        find_header(text, columns).is_some()
    }

    /// The table under the first line that names all of `columns`. A line of under `fewest_cells` is
    /// a message, unless it starts with a quote, as a row that was cut short does.
    pub(super) fn read(text: &str, columns: &[&str], fewest_cells: usize) -> Result<Self> {
        let (start, delimiter, header) = find_header(text, columns)
            .ok_or_else(|| Error::input(format!("no line names {}", columns.join(" and "))))?;
        let is_repeated = |(at, name): &(usize, &String)| header[..*at].contains(name);
        if let Some((_, name)) =
            header.iter().enumerate().filter(|(_, name)| !name.is_empty()).find(is_repeated)
        {
            return Err(Error::input(format!("line {}: has two columns `{name}`", start + 1)));
        }
        let (mut rows, mut notation) = (Vec::new(), Notation::new(delimiter));
        let mut splitter = Splitter::new(delimiter);
        // Line by line, so that a quote in a message cannot swallow the rows after it.
        for (line, text) in (1..).zip(text.lines()).skip(start + 1) {
            let cells = splitter.cells(text);
            let is_quoted = text.trim_start().starts_with('"');
            if cells.iter().all(str::is_empty) || (cells.len() < fewest_cells && !is_quoted) {
                continue;
            }
            let refuse = |cause: String| Err(Error::input(format!("line {line}: {cause}")));
            if names_all(&cells, columns) {
                if lower_case(&cells) == header {
                    continue;
                }
                return refuse("starts a table with other columns; give each its own file".into());
            }
            if cells.len() < fewest_cells || cells.iter().skip(header.len()).any(|c| !c.is_empty())
            {
                let (own, all) = (cells.len(), header.len());
                return refuse(format!("has {}, and the header has {all}", counted(own, "cell")));
            }
            if is_quoted && text.matches('"').count() % 2 == 1 {
                return refuse("a quote is not closed".into());
            }
            rows.push((line, cells));
        }
        // Versions and lists, such as `8.7` and `0.00`, keep their point under any notation.
        for mark in [',', '.'] {
            for (line, cells) in &rows {
                let marked = cells.iter().filter(|cell| cell.contains(mark));
                marked.for_each(|cell| notation.learn(cell, *line as u64));
            }
        }
        Ok(Self { header, rows, notation })
    }

    /// With or without grouped digits, and with the decimal mark of the rest of the file.
    pub(super) fn number(&self, cell: &str) -> Result<f64> {
        self.notation.real(cell)
    }
}

fn find_header(text: &str, columns: &[&str]) -> Option<(usize, u8, Vec<String>)> {
    let may_be = |(_, line): &(usize, &str)| line.to_lowercase().contains(columns[0]);
    text.lines().enumerate().filter(may_be).find_map(|(index, line)| {
        DELIMITERS.into_iter().find_map(|delimiter| {
            let cells = Splitter::new(delimiter).cells(line);
            names_all(&cells, columns).then(|| (index, delimiter, lower_case(&cells)))
        })
    })
}

fn names_all(cells: &StringRecord, columns: &[&str]) -> bool {
    columns.iter().all(|name| cells.iter().any(|cell| cell.eq_ignore_ascii_case(name)))
}

fn lower_case(cells: &StringRecord) -> Vec<String> {
    cells.iter().map(str::to_lowercase).collect()
}

/// One reader for many lines, since making one takes far longer than reading a line.
struct Splitter(Reader<Cursor<Vec<u8>>>);

impl Splitter {
    fn new(delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        Self(builder.from_reader(Cursor::default()))
    }

    fn cells(&mut self, line: &str) -> StringRecord {
        *self.0.get_mut() = Cursor::new(line.into());
        let mut cells = StringRecord::new();
        // Text in memory can be neither unreadable nor invalid.
        let _ = self.0.seek_raw(SeekFrom::Start(0), Position::new());
        let _ = self.0.read_record(&mut cells);
        // The reader leaves the quotes of a cell that starts with a space.
        cells.iter().map(|cell| cell.trim_matches('"')).collect()
    }
}
