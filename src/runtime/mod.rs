//! A profile from timings that anyone measured, with its error on rows that it did not fit.

mod bench_fit;
mod boards;
mod doubts;
pub(crate) mod import;
mod impossible;
pub(crate) mod llama_bench;
pub(crate) mod llama_cpp;
#[cfg(test)]
mod refit;
mod score;
mod shapes;
mod sheet;
mod timings;

use std::collections::BTreeMap;

use serde::Serialize;

use self::impossible::refuse_impossible;
use self::score::Scored;
use self::shapes::Shapes;
use self::timings::Timing;
use crate::device::{Spec, StoredSpec};
use crate::error::Result;
use crate::format::Format;
use crate::model::Fitted;
use crate::model::{Predictor, stand_in};
use crate::op::{Family, Op};
use crate::profile::Profile;
use crate::text::counted;

pub use self::bench_fit::BenchFit;
pub(crate) use self::boards::Board;
pub use self::boards::Boards;
pub(crate) use self::score::{Row, Score};
pub use self::timings::Timings;

const SCHEMA: u32 = 1;
const FOLDS: usize = 5;
/// From here on one fold scores rows enough, in a fifth of the time.
const MOST_SHAPES_FOR_ALL_FOLDS: usize = 10_000;
const WORST_ROWS: usize = 10;

/// A [`Profile`] fitted to [`Timings`], and how well it predicts rows that it did not see.
///
/// It prints as the tables of `rooftest fit`, and serialises as that command's JSON.
///
/// ```
/// use rooftest::{Fit, Seconds, Spec, Timings, Workload};
///
/// let add = |n: u32| format!("add:n={n}").parse::<Workload>().unwrap();
/// let timed = |n: u32| (add(n), Seconds::new(8e-6 + f64::from(n) * 5e-11));
/// let timings = Timings::new((10..28).map(|power| timed(1 << power)))?;
///
/// let fit = Fit::new(&Spec::named("t4")?, &timings)?;
/// assert!(fit.median_error().unwrap() < 0.02);
/// let predicted = fit.profile().estimate(&add(3_000_000), None)?.predicted().unwrap();
/// assert!((predicted.get() / 158e-6 - 1.0).abs() < 0.02);
/// # Ok::<(), rooftest::Error>(())
/// ```
#[derive(Debug, Clone, Serialize)]
pub struct Fit {
    schema: u32,
    pub(crate) device: FitDevice,
    pub(crate) rows: usize,
    pub(crate) test: Test,
    pub(crate) families: Vec<FamilyFit>,
    pub(crate) worst: Vec<Row>,
    warnings: Vec<String>,
    #[serde(skip)]
    profile: Profile,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct FitDevice {
    pub name: String,
    pub mode: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Test {
    pub method: Method,
    pub tolerance: f64,
    #[serde(flatten)]
    pub score: Score,
    /// Rows whose family had no other timings to predict them from.
    pub unscored_rows: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Method {
    CrossValidation,
    HoldOut,
    TestFile,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct FamilyFit {
    #[serde(skip)]
    pub family: Family,
    op: Op,
    format: Format,
    act: Format,
    pub shapes: usize,
    pub fitted_shapes: usize,
    range: BTreeMap<String, [f64; 2]>,
    pub test: Score,
}

impl Fit {
    /// Fits `timings`, which were taken on the device of `spec`. The error is cross-validated:
    /// each row is predicted by a fit that saw no timing of its shape. It is the same on every run.
    ///
    /// Rows that the device cannot have given, as from a wrong unit of time, are refused by their lines.
    pub fn new(spec: &Spec, timings: &Timings) -> Result<Self> {
        refuse_impossible(spec, timings)?;
        let families = Shapes::of(timings)?;
        let shapes: usize = families.iter().map(Shapes::len).sum();
        let (method, folds) = match shapes <= MOST_SHAPES_FOR_ALL_FOLDS {
            true => (Method::CrossValidation, FOLDS),
            false => (Method::HoldOut, 1),
        };
        let mut scored = Scored::default();
        for (shapes, fold) in families.iter().flat_map(|one| (0..folds).map(move |at| (one, at))) {
            let is_held_out = |index| index % FOLDS == fold;
            let others = shapes.fit(spec, |index| !is_held_out(index));
            let predictor = others.map(|others| Predictor::new(spec, &others));
            for row in shapes.rows(is_held_out) {
                let time = |one: &Predictor| (shapes.family, one.time(&row.workload));
                scored.add(spec, row, predictor.as_ref().map(time));
            }
        }
        let warnings = doubts::of_timings(spec, timings, &families);
        Ok(Self::report(fit_all(spec, &families), &families, (method, scored), warnings))
    }

    /// Fits `timings`, and takes the error on `test`. Rows of a family that `timings` lacks are
    /// left out with a warning, and it is an error if that leaves none.
    pub fn tested_on(spec: &Spec, timings: &Timings, test: &Timings) -> Result<Self> {
        refuse_impossible(spec, timings)?;
        refuse_impossible(spec, test)?;
        let families = Shapes::of(timings)?;
        let fitted = fit_all(spec, &families);
        let predictors: BTreeMap<Family, Predictor> =
            fitted.families.iter().map(|one| (one.family, Predictor::new(spec, one))).collect();
        let predict = |row: &Timing| {
            let mut names = [Some(row.workload.clone()), stand_in(&row.workload)].into_iter();
            names.find_map(|name| {
                let family = name.as_ref()?.family();
                Some((family, predictors.get(&family)?.time(&name?)))
            })
        };
        let mut scored = Scored::default();
        test.rows.iter().for_each(|row| scored.add(spec, row, predict(row)));
        if scored.rows.is_empty() {
            let timed = doubts::listed(predictors.keys());
            let tested = doubts::listed(scored.unscored.keys());
            return Err(test.error(format!("its rows are of {tested}, and the fit is of {timed}")));
        }
        let mut warnings = doubts::of_timings(spec, timings, &families);
        warnings.extend(doubts::of_test(timings, test));
        Ok(Self::report(fitted, &families, (Method::TestFile, scored), warnings))
    }

    fn report(
        fitted: Fitted,
        families: &[Shapes],
        (method, scored): (Method, Scored),
        mut warnings: Vec<String>,
    ) -> Self {
        let (spec, Scored { mut rows, unscored }) = (&fitted.datasheet.0, scored);
        let unscored_rows = unscored.values().sum();
        if unscored_rows > 0 {
            warnings.push(format!(
                "the error leaves out {}, with no other timings to predict from: {}",
                counted(unscored_rows, "row"),
                doubts::listed(unscored.keys())
            ));
        }
        let score = Score::of(rows.iter());
        let summaries = families.iter().zip(&fitted.families).map(|(shapes, one)| FamilyFit {
            family: one.family,
            op: one.family.op,
            format: one.family.format,
            act: one.family.act,
            shapes: shapes.len(),
            fitted_shapes: one.shapes.len(),
            range: one.range.clone(),
            test: Score::of(rows.iter().filter(|row| row.family == one.family)),
        });
        let summaries = summaries.collect();
        // By the logarithm, so that half the prediction ranks with twice it.
        let miss = |row: &Row| row.error.ln_1p().abs();
        rows.sort_by(|a, b| miss(b).total_cmp(&miss(a)));
        rows.truncate(WORST_ROWS);
        Self {
            schema: SCHEMA,
            device: FitDevice { name: spec.name().into(), mode: spec.mode().map(str::to_owned) },
            rows: families.iter().map(|shapes| shapes.rows(|_| true).count()).sum(),
            test: Test { method, tolerance: crate::model::TOLERANCE, score, unscored_rows },
            families: summaries,
            worst: rows,
            warnings,
            profile: Profile::from_fit(fitted),
        }
    }

    /// The profile, from all the timings that were given to fit.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The median size of measured / predicted - 1, over rows that were not fitted. There is none
    /// if every family has a single shape.
    pub fn median_error(&self) -> Option<f64> {
        self.test.score.fit.median_error
    }

    /// The share of those rows, from 0 to 1, whose error is within the gate's tolerance.
    pub fn within_tolerance(&self) -> Option<f64> {
        self.test.score.fit.within_tolerance
    }

    /// Reasons to trust the figures less, each in one line for a person.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

fn fit_all(spec: &Spec, families: &[Shapes]) -> Fitted {
    let families = families.iter().filter_map(|shapes| shapes.fit(spec, |_| true));
    Fitted { datasheet: StoredSpec::new(spec), families: families.collect() }
}
