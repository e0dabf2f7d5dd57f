//! A kernel variant's calibration: its shapes, and the fit to their samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Experiment, Task};
use crate::kernel::{Job, Kernel};
use crate::model::runtime::PhaseCosts;
use crate::model::{CALIBRATION_SCATTER, CostModel, Design, Parameters, Point, Prices, Regression};
use crate::op::Workload;
use crate::profile::CalibratedKernel;
use crate::timing::{Drift, Observation, Placement, Samples};
use crate::units::Seconds;

pub(in crate::gate) struct Variant {
    /// A user's kernel has none.
    pub kernel: Option<Kernel>,
    pub prices: Prices,
    pub shapes: Vec<Shape>,
    /// Where more shapes come from.
    pub design: Option<Design>,
    /// A profile's, in the place of any calibration.
    pub stored: Option<CostModel>,
    /// One fit serves all placements of the cores. A runtime's starts are too long to tell theirs, and
    /// too few to divide.
    pub pools_placements: bool,
}

pub(in crate::gate) struct Shape {
    pub job: usize,
    pub workload: Option<Workload>,
    pub point: Point,
}

/// One fit to all rounds of a placement, and what each round adds to it.
pub(super) struct Fit {
    pub model: CostModel,
    /// A profile's model follows no drift.
    drift: Option<Drift>,
    /// Of each shape. One without a clean sample has 0.
    pub left_out_errors: Vec<f64>,
}

impl Fit {
    /// How many times its usual time a shape takes where this sample was taken, if that is known.
    pub(super) fn factor_at(&self, one: &Observation) -> Option<f64> {
        self.drift.as_ref().map_or(Some(1.0), |drift| drift.factor_at(one))
    }
}

/// The fit of each placement of the cores that has one, that with the most samples first. One of no
/// placement serves them all.
pub(super) struct Fits(Vec<(Option<Placement>, Fit)>);

impl Fits {
    pub(super) fn main(&self) -> Option<&Fit> {
        self.0.first().map(|(_, fit)| fit)
    }

    pub(super) fn of(&self, placement: Placement) -> Option<&Fit> {
        let serves = |(own, _): &&(Option<Placement>, Fit)| own.is_none_or(|own| own == placement);
        self.0.iter().find(serves).map(|(_, fit)| fit)
    }
}

/// What the samples of one placement say of the shapes.
struct Timing {
    placement: Option<Placement>,
    samples: usize,
    drift: Drift,
    /// Each timed shape's index, with its usual time.
    times: Vec<(usize, Seconds)>,
}

impl Variant {
    pub(in crate::gate) fn new(kernel: Option<Kernel>, prices: Prices) -> Self {
        Self {
            kernel,
            prices,
            shapes: Vec::new(),
            design: None,
            stored: None,
            pools_placements: false,
        }
    }

    pub(in crate::gate) fn add_shape(
        &mut self,
        job: usize,
        workload: Option<Workload>,
        point: Point,
    ) {
        self.shapes.push(Shape { job, workload, point });
    }

    /// Whether its shapes have, on average, enough clean samples in one placement for a profile to rest on.
    pub(in crate::gate) fn is_well_sampled(&self, samples: &Samples) -> bool {
        const FEWEST_A_SHAPE: usize = 3;
        self.timings(samples)
            .next()
            .is_some_and(|main| main.samples >= FEWEST_A_SHAPE * self.shapes.len())
    }

    pub(in crate::gate) fn jobs(&self) -> impl Iterator<Item = usize> {
        self.shapes.iter().map(|shape| shape.job)
    }

    /// Of each placement in which three shapes in four were timed, that with the most samples first.
    fn timings(&self, samples: &Samples) -> impl Iterator<Item = Timing> {
        let (placements, count) = (samples.placements(), self.shapes.len());
        let mut sorted = BTreeMap::<Option<Placement>, Vec<Vec<&Observation>>>::new();
        for (index, job) in self.jobs().enumerate() {
            for one in samples.clean(job) {
                let placement = (!self.pools_placements).then(|| placements.of(one));
                sorted.entry(placement).or_insert_with(|| vec![Vec::new(); count])[index].push(one);
            }
        }
        let mut sorted = Vec::from_iter(sorted);
        sorted.sort_by_key(|(_, shapes)| Reverse(shapes.iter().flatten().count()));
        sorted.into_iter().filter_map(move |(placement, shapes)| {
            let drift = Drift::of(&shapes);
            let usual = drift.usual_times_s.iter().enumerate();
            let times = Vec::from_iter(
                usual.filter_map(|(index, time_s)| Some((index, Seconds::new((*time_s)?)))),
            );
            let samples = shapes.iter().flatten().count();
            (4 * times.len() >= 3 * count).then_some(Timing { placement, samples, drift, times })
        })
    }

    pub(super) fn fits(&self, samples: &Samples) -> Fits {
        if let Some(model) = &self.stored {
            let fit = Fit { model: model.clone(), drift: None, left_out_errors: Vec::new() };
            return Fits(vec![(None, fit)]);
        }
        Fits(self.timings(samples).map(|one| (one.placement, self.fit(one))).collect())
    }

    fn fit(&self, Timing { drift, times, .. }: Timing) -> Fit {
        let rows =
            Vec::from_iter(times.iter().map(|(index, time)| (&self.shapes[*index].point, *time)));
        let start = Parameters::at_roofs(&rows[0].0.terms, &self.prices);
        let regression = Regression::new(&rows, &start, CALIBRATION_SCATTER);
        let mut left_out_errors = vec![0.0; self.shapes.len()];
        for ((index, _), error) in times.iter().zip(regression.left_out_errors(&rows)) {
            left_out_errors[*index] = error;
        }
        Fit { model: regression.model, drift: Some(drift), left_out_errors }
    }

    /// The main fit, as the profile of a runtime keeps it.
    pub(in crate::gate) fn phase_costs(
        &self,
        samples: &Samples,
        range: [f64; 2],
    ) -> Option<PhaseCosts> {
        Some(PhaseCosts::new(
            &self.fits(samples).main()?.model.parameters,
            &self.shapes.first()?.point.terms,
            range,
        ))
    }

    /// The main fit, as a run or a profile keeps it.
    pub(in crate::gate) fn calibrated(&self, samples: &Samples) -> Option<CalibratedKernel> {
        let timed =
            |(index, time): (usize, Seconds)| Some((self.shapes[index].workload.as_ref()?, time));
        let times = self
            .timings(samples)
            .next()?
            .times
            .into_iter()
            .map(timed)
            .collect::<Option<Vec<_>>>()?;
        Some(CalibratedKernel::fit(self.kernel.as_ref()?, &times, &self.prices))
    }
}

impl Experiment {
    /// Makes jobs of these shapes of the variant with this index, which has a kernel of ours.
    pub(in crate::gate) fn add_shapes(&mut self, variant: usize, shapes: Vec<(Workload, Point)>) {
        let Some(kernel) = self.variants[variant].kernel.clone() else { return };
        for (workload, point) in shapes {
            let job = self.add(Task::Backend(Job::Kernel(kernel.clone(), workload.clone()).into()));
            self.variants[variant].add_shape(job, Some(workload), point);
        }
    }

    pub(super) fn shape_jobs(&self, variant: usize) -> impl Iterator<Item = usize> {
        self.variants[variant].jobs().filter(|job| !self.oversized.contains(job))
    }

    /// A case should not be lost to a calibration shape that is larger than itself. False if none can go,
    /// since a fit needs three in four.
    pub(super) fn drop_largest_shape(&mut self, trial: usize) -> bool {
        let trial = &self.trials[trial];
        let own = trial
            .parts
            .iter()
            .filter_map(|part| Some(part.work.workload.as_ref()?.footprint()))
            .max();
        let has_spare = |variant: &usize| {
            4 * self.shape_jobs(*variant).count() >= 3 * self.variants[*variant].shapes.len() + 4
        };
        let shapes =
            trial.variants().filter(has_spare).flat_map(|variant| &self.variants[variant].shapes);
        let sized =
            shapes.filter_map(|shape| Some((shape.workload.as_ref()?.footprint(), shape.job)));
        let larger =
            sized.filter(|(bytes, job)| Some(*bytes) > own && !self.oversized.contains(job));
        larger.max().is_some_and(|(_, job)| self.oversized.insert(job))
    }

    /// Adds shapes where the variant predicts its own badly. No trial has a say in it.
    pub(super) fn refine_calibration(&mut self, index: usize) {
        let variant = &mut self.variants[index];
        let fits = variant.fits(&self.samples);
        if let Some((fit, design)) = fits.main().zip(variant.design.as_mut()) {
            let shapes = design.more_shapes(&fit.model.parameters, &fit.left_out_errors);
            self.add_shapes(index, shapes);
        }
    }
}
