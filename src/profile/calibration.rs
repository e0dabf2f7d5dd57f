//! What calibration found in one state of a device: its roofs, and the costs of its kernels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::device::{DeviceState, Level, MeasuredRoofs};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::model::position;
use crate::model::{
    Basis, CALIBRATION_SCATTER, CostModel, Parameters, Point, Prices, Regression, check_costs,
};
use crate::op::Workload;
use crate::units::Seconds;

/// As a share of a shape's time. A smaller change is no reason to calibrate again.
const MOST_CHANGE_OF_FIT: f64 = 0.02;

/// What was measured in one state. A CPU has one for each thread count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibration {
    pub device: DeviceState,
    pub roofs: MeasuredRoofs,
    pub kernels: Vec<CalibratedKernel>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CalibratedKernel {
    pub kernel: Kernel,
    /// The seconds that one of each cost term takes, by the term's name.
    pub seconds_per: BTreeMap<String, f64>,
    /// The p of the norm by which memory, arithmetic and latency overlap.
    pub overlap: f64,
    /// For people: the share of its roof at which each term that has one runs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub efficiency: BTreeMap<String, f64>,
    pub shapes: Vec<CalibrationShape>,
    /// Its times were measured for an earlier version's cost terms, and may be too few for these.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_refitted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CalibrationShape {
    pub workload: Workload,
    pub measured_s: Seconds,
    pub fitted_s: Seconds,
    /// What it adds to the logarithm of its own prediction; less for shapes further away.
    pub weight: f64,
    /// measured / predicted - 1, as the other shapes predict it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out_error: Option<f64>,
}

impl Calibration {
    /// The variant that runs `workload`, if any can.
    pub(crate) fn select(&self, workload: &Workload) -> Option<&CalibratedKernel> {
        self.find(Kernel::select(self.kernels.iter().map(|one| &one.kernel), workload)?)
    }

    pub(crate) fn find(&self, kernel: &Kernel) -> Option<&CalibratedKernel> {
        self.kernels.iter().find(|one| one.kernel == *kernel)
    }

    /// Fits anew each kernel whose stored costs are not for this version's terms.
    pub(crate) fn refit_changed_terms(&mut self) {
        for kernel in self.kernels.iter_mut().filter(|one| !one.has_present_terms()) {
            if let Some(refitted) = kernel.refitted(&self.roofs) {
                *kernel = refitted;
            }
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let roofs = &self.roofs;
        let mut values = (roofs.bandwidth.iter().map(|roof| roof.bytes_per_s.get()))
            .chain(roofs.flops_per_s.values().map(|rate| rate.get()))
            .chain(roofs.launch_s.map(Seconds::get));
        if let Some(value) = values.find(|value| !(value.is_finite() && *value > 0.0)) {
            return Err(Error::input(format!("roofs: every roof must be above zero, not {value}")));
        }
        if roofs.fastest(Level::Dram).is_none() {
            return Err(Error::input("roofs: no bandwidth of level `dram`"));
        }
        for (index, one) in self.kernels.iter().enumerate() {
            let has_roof = roofs
                .rate(one.kernel.unit)
                .map(drop)
                .ok_or_else(|| Error::input(format!("its unit `{}` has no roof", one.kernel.unit)));
            has_roof.and(one.validate()).map_err(|e| e.context(format!("kernels[{index}]")))?;
        }
        Ok(())
    }
}

impl CalibratedKernel {
    /// Fits the kernel to these times, of which there is at least one.
    pub(crate) fn fit(kernel: &Kernel, times: &[(&Workload, Seconds)], prices: &Prices) -> Self {
        let terms = kernel.terms(times[0].0);
        Self::fit_from(&Parameters::at_roofs(&terms, prices), kernel, times, prices)
    }

    fn fit_from(
        start: &Parameters,
        kernel: &Kernel,
        times: &[(&Workload, Seconds)],
        prices: &Prices,
    ) -> Self {
        let points =
            Vec::from_iter(times.iter().map(|(one, _)| Point::new(kernel.terms(one), one)));
        let rows = Vec::from_iter(points.iter().zip(times.iter().map(|shape| shape.1)));
        let fit = Regression::new(&rows, start, CALIBRATION_SCATTER);
        let (parameters, errors, terms) =
            (&fit.model.parameters, fit.left_out_errors(&rows), &points[0].terms);
        let shape = |index: usize| CalibrationShape {
            workload: times[index].0.clone(),
            measured_s: times[index].1,
            fitted_s: fit.model.time(&points[index]),
            weight: fit.weights[index],
            left_out_error: Some(errors[index]),
        };
        let costs = terms.iter().zip(&parameters.seconds_per);
        let priced =
            costs.filter(|(term, _)| matches!(term.basis, Basis::Flops(_) | Basis::Bytes(..)));
        Self {
            kernel: kernel.clone(),
            seconds_per: parameters.by_name(terms),
            overlap: parameters.overlap,
            efficiency: priced
                .map(|(term, cost)| (term.name.to_owned(), prices.seconds_of(term.basis) / cost))
                .collect(),
            shapes: (0..times.len()).map(shape).collect(),
            is_refitted: false,
        }
    }

    /// A term may keep its name, and change its amount or its role. The stored fit then no longer follows.
    fn has_present_terms(&self) -> bool {
        let follows = |shape: &CalibrationShape| {
            (self.predict(&shape.workload) / shape.fitted_s - 1.0).abs() < MOST_CHANGE_OF_FIT
        };
        self.validate().is_ok() && self.shapes.iter().all(follows)
    }

    /// With this version's terms fitted to the times that it holds. Where a term has kept its name,
    /// the fit starts at its stored cost, since the times may be too few to fix it.
    fn refitted(&self, roofs: &MeasuredRoofs) -> Option<Self> {
        let prices = Prices::measured(roofs, self.kernel.unit)?;
        let times = Vec::from_iter(self.shapes.iter().map(|one| (&one.workload, one.measured_s)));
        let is_sound = |(one, time): &(&Workload, Seconds)| {
            one.family() == self.kernel.family && time.get() > 0.0
        };
        let terms = self.kernel.terms(times.first().filter(|_| times.iter().all(is_sound))?.0);
        let mut start = Parameters::at_roofs(&terms, &prices);
        for (term, cost) in terms.iter().zip(&mut start.seconds_per) {
            *cost = self.seconds_per.get(term.name).map_or(*cost, |stored| stored.max(*cost));
        }
        Some(Self { is_refitted: true, ..Self::fit_from(&start, &self.kernel, &times, &prices) })
    }

    pub(crate) fn model(&self) -> CostModel {
        let terms = self.shapes.first().map(|shape| self.kernel.terms(&shape.workload));
        let parameters =
            Parameters::named(&terms.unwrap_or_default(), &self.seconds_per, self.overlap);
        let shapes = self.shapes.iter().map(|shape| (position(&shape.workload), shape.weight));
        CostModel::new(parameters, shapes.collect())
    }

    pub(crate) fn predict(&self, workload: &Workload) -> Seconds {
        self.model().time(&Point::new(self.kernel.terms(workload), workload))
    }

    /// The root mean square of its shapes' errors when each is left out.
    pub(crate) fn left_out_error(&self) -> Option<f64> {
        let squares = self.shapes.iter().map(|shape| Some(shape.left_out_error?.powi(2)));
        Some((squares.sum::<Option<f64>>()? / self.shapes.len() as f64).sqrt())
    }

    pub(super) fn validate(&self) -> Result<()> {
        let family = self.kernel.family;
        let is_own = |shape: &CalibrationShape| shape.workload.family() == family;
        let shape = self.shapes.first().filter(|_| self.shapes.iter().all(is_own));
        let shape = shape.ok_or_else(|| Error::input(format!("`shapes` must be of {family}")))?;
        if self.shapes.iter().any(|shape| !shape.weight.is_finite()) {
            return Err(Error::input("every `weight` must be a number"));
        }
        check_costs(&self.seconds_per, self.overlap, &self.kernel.terms(&shape.workload))
    }
}
