//! The two layouts of `ncu --csv`: the raw page has a row for each launch, and the details page one
//! for each metric.

use std::collections::HashMap;

use csv::StringRecord;

use super::metrics::{Launch, Scaled};
use crate::error::{Error, Result};
use crate::runtime::sheet::Sheet;
use crate::text::counted;

const COLUMNS: [&str; 2] = ["kernel name", "id"];
const METRIC_COLUMNS: [&str; 3] = ["metric name", "metric unit", "metric value"];
const DEVICE_METRIC: &str = "device__attribute_display_name";
/// An id, a kernel and a time. ncu's own messages have fewer.
const FEWEST_CELLS: usize = 3;

pub(in crate::runtime::import) fn is_in(text: &str) -> bool {
    Sheet::is_in(text, &COLUMNS)
}

/// The device's name, if the page has it, and the launches.
pub(super) fn read(text: &str) -> Result<(Option<String>, Vec<Launch>)> {
    let sheet = Sheet::read(text, &COLUMNS, FEWEST_CELLS)?;
    let mut page = Page { sheet: &sheet, device: None, launches: Vec::new(), ids: HashMap::new() };
    let is_details = sheet.header.iter().any(|name| name == METRIC_COLUMNS[0]);
    let mut units = None;
    for (line, cells) in &sheet.rows {
        let read = match page.cell(cells, "id") {
            Ok(id) if id.starts_with("==") => Ok(()),
            _ if is_details => page.metric_row(*line, cells),
            Ok("") => page.units_row(cells).map(|own| units = Some(own)),
            _ => page.launch_row(*line, cells, units.as_deref()),
        };
        read.map_err(|error| error.context(format!("line {line}")))?;
    }
    Ok((page.device, page.launches))
}

struct Page<'a> {
    sheet: &'a Sheet,
    device: Option<String>,
    launches: Vec<Launch>,
    /// Each launch's place among those.
    ids: HashMap<&'a str, usize>,
}

impl<'a> Page<'a> {
    fn cell(&self, cells: &'a StringRecord, column: &str) -> Result<&'a str> {
        let at = self.sheet.header.iter().position(|name| name == column);
        at.and_then(|at| cells.get(at)).ok_or_else(|| Error::input(format!("has no `{column}`")))
    }

    fn metric_row(&mut self, line: usize, cells: &'a StringRecord) -> Result<()> {
        let [name, unit, value] = METRIC_COLUMNS.map(|column| self.cell(cells, column));
        let (name, unit, value) = (name?, unit?, value?);
        let (id, kernel) = (self.cell(cells, "id")?, self.cell(cells, COLUMNS[0])?);
        let at = *self.ids.entry(id).or_insert(self.launches.len());
        match self.launches.get(at) {
            None => self.launches.push(Launch::new(line, kernel)),
            Some(known) if known.kernel != kernel => {
                return Err(Error::input(format!(
                    "line {} gives ID {id} another kernel",
                    known.line
                )));
            }
            Some(_) => {}
        }
        if name == DEVICE_METRIC {
            self.device = Some(value.to_owned());
        }
        Scaled::find(name, unit)?.map_or(Ok(()), |metric| self.set(at, (name, metric), value))
    }

    /// The columns that hold a metric of ours.
    fn units_row(&self, cells: &StringRecord) -> Result<Vec<(usize, Scaled)>> {
        let find = |(at, (name, unit)): (usize, (&String, &str))| {
            Scaled::find(name, unit).map(|found| Some((at, found?))).transpose()
        };
        self.sheet.header.iter().zip(cells).enumerate().filter_map(find).collect()
    }

    fn launch_row(
        &mut self,
        line: usize,
        cells: &'a StringRecord,
        units: Option<&[(usize, Scaled)]>,
    ) -> Result<()> {
        let header = &self.sheet.header;
        let units = units.ok_or_else(|| Error::input("the row of units above it is missing"))?;
        if cells.len() < header.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1) {
            let (own, all) = (cells.len(), header.len());
            return Err(Error::input(format!(
                "has {}, and the header has {all}",
                counted(own, "cell")
            )));
        }
        self.launches.push(Launch::new(line, self.cell(cells, COLUMNS[0])?));
        self.device = self.cell(cells, DEVICE_METRIC).ok().map(str::to_owned);
        let at = self.launches.len() - 1;
        let mut values = units.iter();
        values.try_for_each(|(column, metric)| {
            self.set(at, (&header[*column], *metric), &cells[*column])
        })
    }

    fn set(&mut self, at: usize, (name, metric): (&str, Scaled), value: &str) -> Result<()> {
        if ["", "n/a", "nan", "no data"].iter().any(|blank| value.eq_ignore_ascii_case(blank)) {
            return Ok(());
        }
        let number = self.sheet.number(value);
        number.and_then(|number| self.launches[at].set(metric, number)).map_err(|e| e.context(name))
    }
}
