//! Refuses a file in which a column that is not read changes the work, or holds a part of a number.

use std::collections::HashMap;

use csv::StringRecord;

use super::Timing;
use super::header::{Columns, Header, shortened};
use super::names::{is_harmless, suggested_key};
use crate::error::{Error, Result};
use crate::op::{Op, Workload};

/// Repeats of one kernel differ by less than this factor.
const SUSPECT_SPREAD: f64 = 2.0;

pub(super) struct Unread<'a> {
    columns: Vec<(usize, &'a str)>,
    /// For each operator, the columns that seem to give one of its keys.
    suspects: HashMap<Op, Vec<(usize, &'a str, &'static str)>>,
    read: &'a Columns,
    /// Of any row. Some programs end every row with a delimiter.
    fewest_cells: usize,
    /// The first row of each workload.
    first_rows: HashMap<Workload, (Timing, StringRecord)>,
}

impl<'a> Unread<'a> {
    pub(super) fn new(header: &'a Header, read: &'a Columns, fewest_cells: usize) -> Self {
        let columns = header.unread();
        let suspects_of = |op: &Op| {
            let is_absent = |key: &&str| read.keys.iter().all(|column| column.name != *key);
            let absent = Vec::from_iter(op.keys().iter().copied().filter(is_absent));
            let suspect =
                |&(at, name): &(usize, &'a str)| Some((at, name, suggested_key(name, &absent)?));
            (*op, columns.iter().filter_map(suspect).collect())
        };
        let suspects = Op::ALL.iter().map(suspects_of).collect();
        Self { columns, suspects, read, fewest_cells, first_rows: HashMap::new() }
    }

    pub(super) fn check(&mut self, row: &Timing, cells: &StringRecord) -> Result<()> {
        self.check_spill(cells)?;
        for (at, name, key) in &self.suspects[&row.workload.op()] {
            let cell = cell(cells, *at).to_lowercase();
            let usual: &[&str] = match *key {
                "causal" | "bias" | "pad" | "window" => &["0", "0.0", "false", "no", "-1"],
                _ => &["1", "1.0", "true", "yes"],
            };
            if !super::table::is_blank(&cell) && !usual.contains(&cell.as_str()) {
                return Err(Error::input(format!(
                    "the column `{}` is {}, and seems to give `{key}`, which changes the work; name it \
                     `{key}`, or remove it if it does not",
                    shortened(name),
                    shortened(&cell)
                )));
            }
        }
        self.check_repeat(row, cells)
    }

    /// A comma in a number pushes its end into the next column, which may have been empty.
    fn check_spill(&self, cells: &StringRecord) -> Result<()> {
        let is_number =
            |at: usize| self.read.keys.iter().chain([&self.read.time]).any(|one| one.index == at);
        let holds_an_end = |(at, _): &(usize, &str)| {
            at.checked_sub(1).is_some_and(is_number)
                && cell(cells, *at).starts_with(|c: char| c.is_ascii_digit())
        };
        match cells.len() > self.read.count.max(self.fewest_cells)
            && self.columns.iter().any(holds_an_end)
        {
            true => Err(too_many_cells(cells, self.read)),
            false => Ok(()),
        }
    }

    /// Whatever its name, a count that rises with the time of one workload is a part of that work.
    fn check_repeat(&mut self, row: &Timing, cells: &StringRecord) -> Result<()> {
        if self.columns.iter().all(|(_, name)| is_harmless(name)) {
            return Ok(());
        }
        let first = self.first_rows.entry(row.workload.clone());
        let (first, first_cells) = &*first.or_insert_with(|| (row.clone(), cells.clone()));
        let slowdown = row.time / first.time;
        let explains = |(at, name): &&(usize, &str)| {
            let [now, then] = [cells, first_cells].map(|own| cell(own, *at).parse::<u64>().ok());
            let grows_alike = |(now, then): (u64, u64)| match slowdown > 1.0 {
                true => now >= then.saturating_mul(2).max(1),
                false => then >= now.saturating_mul(2).max(1),
            };
            !is_harmless(name) && now.zip(then).is_some_and(grows_alike)
        };
        let is_apart = slowdown.max(slowdown.recip()) > SUSPECT_SPREAD;
        let Some((_, name)) = self.columns.iter().filter(|_| is_apart).find(explains) else {
            return Ok(());
        };
        Err(Error::input(format!(
            "`{}` takes {} here and {} on line {}, and the column `{}`, which is not read, seems to change \
             the work; give it as one of the keys {}, or remove it if it does not",
            row.workload,
            row.time,
            first.time,
            first.line.unwrap_or_default(),
            shortened(name),
            row.workload.op().keys().join(", ")
        )))
    }
}

pub(super) fn too_many_cells(cells: &StringRecord, read: &Columns) -> Error {
    Error::input(format!(
        "has {} cells, and the header has {}; a number with a comma in it needs quotes",
        cells.len(),
        read.count
    ))
}

fn cell(cells: &StringRecord, index: usize) -> &str {
    cells.get(index).unwrap_or_default().trim()
}
