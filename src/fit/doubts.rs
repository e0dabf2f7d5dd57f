//! Warnings about timings that fit well enough, and may still not be what their owner thinks.

use std::collections::HashSet;

use super::shapes::Shapes;
use super::timings::{Timing, Timings};
use crate::device::{FittedFamily, Spec};
use crate::op::Family;
use crate::units::Seconds;

const FEW_SHAPES: usize = FittedFamily::FEW_SHAPES;
/// Repeats of one kernel on one device differ by less than this factor.
const SUSPECT_SPREAD: f64 = 2.0;
/// Work with a bound this long is not hidden behind its launch.
const LONG_BOUND: Seconds = Seconds::new(20e-6);
/// Milliseconds read as seconds give 1000, and few kernels are this far from their bound.
const SUSPECT_SLOWDOWN: f64 = 200.0;
const MOST_LISTED: usize = 6;

pub(super) fn of_timings(spec: &Spec, timings: &Timings, families: &[Shapes]) -> Vec<String> {
    let mut warnings = timings.warnings.clone();
    warnings.extend(against_the_datasheet(spec, &timings.rows));
    warnings.extend(repeats_that_disagree(families));
    let is_flat = |shapes: &&Shapes| {
        let mut times = shapes.rows(|_| true).map(|row| row.time);
        shapes.len() > 1 && times.next().is_some_and(|first| times.all(|time| time == first))
    };
    let flat = Vec::from_iter(families.iter().filter(is_flat).map(|shapes| &shapes.family));
    if !flat.is_empty() {
        warnings.push(format!(
            "every shape of {} has the same time: the timer is too coarse, or did not wait for \
             the device",
            listed(flat.into_iter())
        ));
    }
    let few = Vec::from_iter(families.iter().filter(|shapes| shapes.len() < FEW_SHAPES));
    if !few.is_empty() {
        warnings.push(format!(
            "under {FEW_SHAPES} shapes make both a fit and its error uncertain: {}",
            listed(few.iter().map(|shapes| &shapes.family))
        ));
    }
    if spec.sms().is_none() {
        warnings.push(format!("{} gives no `sms`, so the fit sees no waves of tiles", spec.name()));
    }
    warnings
}

fn repeats_that_disagree(families: &[Shapes]) -> Option<String> {
    let spread = |[fastest, slowest]: &[&Timing; 2]| slowest.time / fastest.time;
    let ends = families.iter().flat_map(Shapes::fastest_and_slowest);
    let apart = Vec::from_iter(ends.filter(|ends| spread(ends) > SUSPECT_SPREAD));
    let [fastest, slowest] = apart.iter().max_by(|a, b| spread(a).total_cmp(&spread(b)))?;
    Some(format!(
        "the repeats of {} differ over {SUSPECT_SPREAD}-fold (`{}` takes {} and {}), and count at \
         their median: look for warm-up calls, or for rows of another device or kernel",
        counted(apart.len(), "shape"),
        fastest.workload,
        fastest.time,
        slowest.time
    ))
}

fn against_the_datasheet(spec: &Spec, rows: &[Timing]) -> Option<String> {
    let bounded = Vec::from_iter(rows.iter().map(|row| (row, spec.bound(&row.workload))));
    let slowdown = |(row, bound): &(&Timing, Seconds)| row.time / *bound;
    let fastest = bounded.iter().min_by(|a, b| slowdown(a).total_cmp(&slowdown(b)))?;
    let too_fast = bounded.iter().filter(|one| slowdown(one) < 1.0).count();
    let (name, (row, bound)) = (spec.name(), fastest);
    let example = format!("`{}` takes {} against {bound}", row.workload, row.time);
    if too_fast > 0 {
        return Some(format!(
            "the datasheet bound of {name} is beaten by {} ({example}): the data was in a cache, \
             or the device, the format or the unit of time is wrong",
            counted(too_fast, "row")
        ));
    }
    let has_long_work = bounded.iter().any(|(_, bound)| *bound >= LONG_BOUND);
    (has_long_work && slowdown(fastest) > SUSPECT_SLOWDOWN).then(|| {
        format!(
            "no row comes near the datasheet bound of {name} (at best, {example}): check the \
             device and the unit of time"
        )
    })
}

pub(super) fn of_test(timings: &Timings, test: &Timings) -> Vec<String> {
    let fitted: HashSet<_> = timings.rows.iter().map(|row| &row.workload).collect();
    let repeats = test.rows.iter().filter(|row| fitted.contains(&row.workload)).count();
    let repeated = (repeats > 0).then(|| {
        format!(
            "the test repeats fitted shapes in {repeats} of its {}, so new shapes may do worse",
            counted(test.rows.len(), "row")
        )
    });
    test.warnings.iter().cloned().chain(repeated).collect()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn listed<'a>(families: impl ExactSizeIterator<Item = &'a Family>) -> String {
    let more = families.len().saturating_sub(MOST_LISTED);
    let first = Vec::from_iter(families.take(MOST_LISTED).map(Family::to_string)).join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
