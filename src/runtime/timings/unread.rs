//! Refuses a file in which a column that is not read changes the work, or holds a part of a number.

use std::collections::HashMap;

use csv::StringRecord;

use super::Timing;
use super::header::{Columns, Header, shortened};
use super::names::{contradicts, is_harmless, is_unusual, suggested_key};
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
    /// The columns that have held a count in every row so far, with those counts.
    counts: Vec<(usize, &'a str, Vec<u32>)>,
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
        let doubted = columns.iter().filter(|(_, name)| !is_harmless(name));
        let counts = doubted.map(|&(at, name)| (at, name, Vec::new())).collect();
        Self { columns, suspects, read, fewest_cells, first_rows: HashMap::new(), counts }
    }

    pub(super) fn into_counts(self) -> Vec<(String, Vec<u32>)> {
        self.counts.into_iter().map(|(_, name, counts)| (shortened(name), counts)).collect()
    }

    pub(super) fn check(&mut self, row: &Timing, cells: &StringRecord) -> Result<()> {
        self.check_spill(cells)?;
        for (at, name, key) in &self.suspects[&row.workload.op()] {
            let cell = cell(cells, *at).to_lowercase();
            if is_unusual(key, &cell) {
                return Err(Error::input(format!(
                    "the column `{}` is {}, and seems to give `{key}`, which changes the work; name it \
                     `{key}`, or remove it if it does not",
                    shortened(name),
                    shortened(&cell)
                )));
            }
        }
        let is_at_odds = |(at, name): &&(usize, &str)| {
            contradicts(name, &cell(cells, *at).to_lowercase(), &row.workload)
        };
        if let Some((at, name)) = self.columns.iter().find(is_at_odds) {
            return Err(Error::input(format!(
                "the column `{}` is {}, and the row would count as `{}`; say so in `format` or `act`, or \
                 remove the row or the column",
                shortened(name),
                shortened(cell(cells, *at)),
                row.workload
            )));
        }
        self.counts.retain_mut(|(at, _, counts)| {
            let count = cell(cells, *at).parse::<u32>().ok().filter(|count| *count > 0);
            counts.extend(count);
            count.is_some()
        });
        self.check_repeat(row, cells)
    }

    /// A comma in a number pushes its end into the next column, which may have been empty.
    fn check_spill(&self, cells: &StringRecord) -> Result<()> {
        let is_number =
            |at: usize| self.read.keys.iter().chain([&self.read.time]).any(|one| one.index == at);
        let [usual, header] = [self.fewest_cells, self.read.count];
        let holds_an_end = |(at, _): &(usize, &str)| {
            let Some(before) = at.checked_sub(1).filter(|before| is_number(*before)) else {
                return false;
            };
            let (start, end) = (cell(cells, before), cell(cells, *at));
            let digits = end.bytes().take_while(u8::is_ascii_digit).count();
            let is_grouped = start.len() <= 3 && !start.contains('.') && digits == 3;
            cells.len() > usual.max(header) && digits > 0
                || cells.len() > usual.min(header) && is_grouped
        };
        let Some((at, _)) = self.columns.iter().find(|column| holds_an_end(column)) else {
            return Ok(());
        };
        Err(Error::input(format!(
            "has {} cells, more than the header or another row, so `{},{}` may be one number; a number \
             with a comma in it needs quotes",
            cells.len(),
            shortened(cell(cells, at - 1)),
            shortened(cell(cells, *at))
        )))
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
                true => now >= then.saturating_mul(2).max(2),
                false => then >= now.saturating_mul(2).max(2),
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

fn cell(cells: &StringRecord, index: usize) -> &str {
    cells.get(index).unwrap_or_default().trim()
}
