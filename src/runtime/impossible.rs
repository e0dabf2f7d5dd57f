//! Refuses timings that cannot be those of the device, before anything is fitted to them.

use super::shapes::Shapes;
use super::timings::{Timing, Timings};
use crate::device::Spec;
use crate::error::Result;
use crate::text::counted;

/// About what a call takes beside its work.
const LAUNCH_S: f64 = 10e-6;
/// Milliseconds read as seconds give 1000, and no library is this far from the bound.
const MOST_SLOWDOWN: f64 = 200.0;
/// A count that leaves this little of the scatter about the bound, over so many rows, is a part of the work.
const EXPLAINED_SCATTER: f64 = 0.5;
const FEWEST_ROWS_TO_TELL: usize = 5;
const MOST_NAMED_ROWS: usize = 10;

pub(super) fn refuse_impossible(spec: &Spec, timings: &Timings) -> Result<()> {
    let name = spec.name();
    let is_too_fast = |row: &&Timing| row.time < spec.least_with_warm_caches(&row.workload);
    let too_fast = Vec::from_iter(timings.rows.iter().filter(is_too_fast));
    if !too_fast.is_empty() {
        return Err(timings.error(format!(
            "{} beat the datasheet bound of {name} by more than its caches allow; check the unit of \
             time, the device and the format, or remove them:{}",
            counted(too_fast.len(), "row"),
            named(spec, &too_fast)
        )));
    }
    refuse_unread_work(spec, timings)?;
    let span_s = |row: &Timing| spec.bound(&row.workload).get() + LAUNCH_S;
    for shapes in Shapes::of(timings)? {
        // The slow repeats of a shape may be warm-up calls.
        let rows = Vec::from_iter(shapes.fastest_and_slowest().map(|[fastest, _]| fastest));
        let slowdown = |row: &Timing| row.time.get() / span_s(row);
        let least = |of: &dyn Fn(&Timing) -> f64| {
            rows.iter().map(|row| of(row)).fold(f64::INFINITY, f64::min)
        };
        let (least_slowdown, least_span_s) = (least(&slowdown), least(&span_s));
        // A kernel may be slow on every shape, so a few rows must also stand far from the best.
        let limit = if least_slowdown > MOST_SLOWDOWN {
            0.0
        } else {
            MOST_SLOWDOWN * least_slowdown.max(1.0)
        };
        let too_slow = Vec::from_iter(rows.iter().copied().filter(|row| slowdown(row) > limit));
        if !too_slow.is_empty() {
            return Err(timings.error(format!(
                "{} of {} took over {MOST_SLOWDOWN} times the datasheet bound of {name}; check the unit of \
                 time and the device, or remove them:{}",
                counted(too_slow.len(), "shape"),
                shapes.family,
                named(spec, &too_slow)
            )));
        }
        let is_flat = rows.iter().all(|row| row.time == rows[0].time);
        if is_flat && rows.iter().any(|row| span_s(row) > 3.0 * least_span_s) {
            return Err(timings.error(format!(
                "every shape of {} has the same time; the timer is too coarse, or did not wait for the device:{}",
                shapes.family,
                named(spec, &rows)
            )));
        }
    }
    Ok(())
}

/// Whatever its name, a column that says how many times its bound each row takes multiplies the work.
fn refuse_unread_work(spec: &Spec, timings: &Timings) -> Result<()> {
    if timings.unread_counts.is_empty() || timings.rows.len() < FEWEST_ROWS_TO_TELL {
        return Ok(());
    }
    let scatter = |logs: &[f64]| {
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        (logs.iter().map(|log| (log - mean).powi(2)).sum::<f64>() / logs.len() as f64).sqrt()
    };
    let excess =
        Vec::from_iter(timings.rows.iter().map(|row| (row.time / spec.bound(&row.workload)).ln()));
    for (column, counts) in &timings.unread_counts {
        let rest = Vec::from_iter(
            excess.iter().zip(counts).map(|(log, count)| log - f64::from(*count).ln()),
        );
        if scatter(&rest) < EXPLAINED_SCATTER * scatter(&excess) {
            return Err(timings.error(format!(
                "the column `{column}` is not read, and the times rise with it, so it seems to change the \
                 work; give it as a key such as `batch`, or remove it if it does not"
            )));
        }
    }
    Ok(())
}

/// A line for each of the first few, in the order of the file.
fn named(spec: &Spec, rows: &[&Timing]) -> String {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| row.line);
    let line = |Timing { workload, time, line }: &Timing| {
        let place = line.map_or(String::new(), |line| format!("line {line}: "));
        format!("\n  {place}`{workload}` takes {time}, and its bound is {}", spec.bound(workload))
    };
    let first: String = rows.iter().take(MOST_NAMED_ROWS).map(|row| line(row)).collect();
    match rows.len().saturating_sub(MOST_NAMED_ROWS) {
        0 => first,
        more => format!("{first}\n  and {more} more"),
    }
}
