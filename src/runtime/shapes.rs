//! The distinct shapes of each family, in a seeded order that no order of the rows changes.

use std::collections::{BTreeMap, HashMap};

use super::timings::{Timing, Timings};
use crate::device::Spec;
use crate::error::Result;
use crate::model::FittedFamily;
use crate::model::fit_family;
use crate::op::{Family, Workload};
use crate::timing::median;
use crate::units::Seconds;

const SEED: u64 = 1;
/// More than every operator in every format.
const MOST_FAMILIES: usize = 256;
/// The work of a fit grows with the cube of its shapes.
const MOST_FITTED_SHAPES: usize = 1000;
/// Over the root of the number of families. It holds the time of a fit to seconds, and its profile
/// within the limits of a YAML file.
const SHARED_FITTED_SHAPES: f64 = 1200.0;

pub(super) struct Shapes<'a> {
    pub family: Family,
    /// The rows of each shape. They stay together, or a repeat would be tested on its twin.
    shapes: Vec<Vec<&'a Timing>>,
    most_fitted: usize,
}

impl<'a> Shapes<'a> {
    pub(super) fn of(timings: &'a Timings) -> Result<Vec<Self>> {
        let mut families = BTreeMap::<Family, HashMap<&Workload, Vec<&Timing>>>::new();
        for row in &timings.rows {
            let shapes = families.entry(row.workload.family()).or_default();
            shapes.entry(&row.workload).or_default().push(row);
        }
        if families.len() > MOST_FAMILIES {
            return Err(timings.error(format!(
                "has {} pairs of an operator and its formats, and the limit is {MOST_FAMILIES}",
                families.len()
            )));
        }
        let share = SHARED_FITTED_SHAPES / (families.len() as f64).sqrt();
        let most_fitted = MOST_FITTED_SHAPES.min(share as usize);
        let shuffled = |(family, shapes): (Family, HashMap<_, Vec<&'a Timing>>)| {
            let mut shapes = Vec::from_iter(shapes.into_values());
            shapes.sort_by_cached_key(|rows| rows[0].workload.to_string());
            fastrand::Rng::with_seed(SEED).shuffle(&mut shapes);
            Self { family, shapes, most_fitted }
        };
        Ok(families.into_iter().map(shuffled).collect())
    }

    pub(super) fn len(&self) -> usize {
        self.shapes.len()
    }

    fn chosen(&self, is_chosen: impl Fn(usize) -> bool) -> impl Iterator<Item = &Vec<&'a Timing>> {
        self.shapes.iter().enumerate().filter(move |(index, _)| is_chosen(*index)).map(|one| one.1)
    }

    /// All the rows of the shapes with these indices.
    pub(super) fn rows(&self, is_chosen: impl Fn(usize) -> bool) -> impl Iterator<Item = &Timing> {
        self.chosen(is_chosen).flatten().copied()
    }

    /// Those two rows of each shape.
    pub(super) fn fastest_and_slowest(&self) -> impl Iterator<Item = [&Timing; 2]> {
        let by_time = |a: &&&Timing, b: &&&Timing| a.time.get().total_cmp(&b.time.get());
        self.shapes.iter().filter_map(move |rows| {
            Some([*rows.iter().min_by(by_time)?, *rows.iter().max_by(by_time)?])
        })
    }

    /// Fits the shapes with these indices, each at the median of its rows. `None` of no shapes.
    pub(super) fn fit(
        &self,
        spec: &Spec,
        is_chosen: impl Fn(usize) -> bool,
    ) -> Option<FittedFamily> {
        let timed = self.chosen(is_chosen).filter_map(|rows| {
            let time_s = median(rows.iter().map(|row| row.time.get()))?;
            Some((&rows[0].workload, Seconds::new(time_s)))
        });
        fit_family(spec, &Vec::from_iter(timed), self.most_fitted)
    }
}
