//! Refuses timings that cannot be those of the device, before anything is fitted to them.

use super::doubts::counted;
use super::shapes::Shapes;
use super::timings::{Timing, Timings};
use crate::device::Spec;
use crate::error::Result;
use crate::units::Seconds;

/// Work with a bound this long is not hidden behind its launch.
const LONG_BOUND: Seconds = Seconds::new(20e-6);
/// Milliseconds read as seconds give 1000, and no library is this far from the bound on every shape.
const MOST_SLOWDOWN: f64 = 200.0;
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
    for shapes in Shapes::of(timings)? {
        let rows = Vec::from_iter(shapes.rows(|_| true));
        let bounds = || rows.iter().map(|row| (row.time, spec.bound(&row.workload)));
        let has_long_work = bounds().any(|(_, bound)| bound >= LONG_BOUND);
        let (least_s, most_s) = bounds().fold((f64::INFINITY, 0.0), |(least, most), (_, bound)| {
            (bound.get().min(least), bound.get().max(most))
        });
        let is_flat = rows.iter().all(|row| row.time == rows[0].time);
        let cause = if has_long_work && bounds().all(|(time, bound)| time / bound > MOST_SLOWDOWN) {
            format!(
                "comes within {MOST_SLOWDOWN} times of the datasheet bound of {name}; check the unit of \
                 time and the device"
            )
        } else if is_flat
            && (has_long_work && most_s > 2.0 * least_s || shapes.len() > MOST_NAMED_ROWS)
        {
            "differs in its time from the others; the timer is too coarse, or did not wait for the device".into()
        } else {
            continue;
        };
        return Err(timings.error(format!(
            "no row of {} {cause}:{}",
            shapes.family,
            named(spec, &rows)
        )));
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
