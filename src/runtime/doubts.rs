//! Warnings about timings that fit well enough, and may still not be what their owner thinks.

use std::collections::HashSet;

use super::shapes::Shapes;
use super::timings::{Timing, Timings};
use crate::device::Spec;
use crate::model::FittedFamily;
use crate::op::Family;
use crate::text::counted;

const FEW_SHAPES: usize = FittedFamily::FEW_SHAPES;
/// Repeats of one kernel on one device differ by less than this factor.
const SUSPECT_SPREAD: f64 = 2.0;
const MOST_LISTED: usize = 6;

pub(super) fn of_timings(spec: &Spec, timings: &Timings, families: &[Shapes]) -> Vec<String> {
    let mut warnings = timings.warnings.clone();
    warnings.extend(from_a_cache(spec, &timings.rows));
    warnings.extend(repeats_that_disagree(families));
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

/// Rows that not even a cache explains have been refused.
fn from_a_cache(spec: &Spec, rows: &[Timing]) -> Option<String> {
    let fast = rows.iter().filter(|row| row.time < spec.bound(&row.workload)).count();
    (fast > 0).then(|| {
        format!(
            "warm caches, a boost clock or a fast algorithm took {} past the datasheet's bound; no prediction goes below it",
            counted(fast, "row")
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

pub(super) fn listed<'a>(families: impl ExactSizeIterator<Item = &'a Family>) -> String {
    let more = families.len().saturating_sub(MOST_LISTED);
    let first = Vec::from_iter(families.take(MOST_LISTED).map(Family::to_string)).join(", ");
    if more == 0 { first } else { format!("{first} and {more} more") }
}
