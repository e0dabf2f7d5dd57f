//! A device on offer, and what it says of a step or a workload when its roofs are moved.

use serde_json::{Value, json};

use crate::device::{Level, Spec};
use crate::error::Result;
use crate::network::Step;
use crate::op::Workload;
use crate::profile::{Calibration, Profile};
use crate::report::{Operators, Roofs};
use crate::units::{BytesPerSecond, FlopsPerSecond};

/// What a profile says of every workload once its kernels are taken away.
const NO_CALIBRATED_KERNEL: &str = "no calibrated kernel runs";

#[derive(Debug, PartialEq)]
pub(super) enum Hardware {
    Datasheet(Box<Spec>),
    /// Calibrated, on this many threads, or fitted.
    Profiled(Profile, Option<usize>),
}

pub(super) enum Subject {
    Workload(Workload),
    Step(Box<Step>),
}

impl Hardware {
    /// Its entry in the page's list.
    pub(super) fn offer(&self) -> Value {
        match self {
            Self::Datasheet(spec) => json!({
                "name": spec.name(), "modes": Vec::from_iter(spec.modes()), "mode": spec.mode(),
            }),
            Self::Profiled(profile, threads) => {
                let roofs = Roofs::of_profile(profile, *threads);
                let name = roofs.as_ref().map_or(profile.device_name(), Roofs::name);
                let origin = if profile.datasheet().is_some() { "fitted" } else { "measured" };
                json!({ "name": format!("{name}, {origin}"), "modes": [] })
            }
        }
    }

    /// `scales` are the factors on main memory's bandwidth and on the peaks. Predictions come with
    /// the same operators `at_bound`, to be compared with a setting that has none.
    pub(super) fn answer(
        &self,
        subject: &Subject,
        mode: Option<&str>,
        scales: [f64; 2],
    ) -> Result<Value> {
        let bounding = self.bounding(mode, scales)?;
        let (roofs, at_bound) = (bounding.roofs()?, bounding.operators(subject)?);
        Ok(match self {
            Self::Datasheet(_) => json!({ "roofs": roofs, "step": at_bound }),
            Self::Profiled(..) => {
                let at_bound = at_bound.without_notes_of(NO_CALIBRATED_KERNEL);
                if scales == [1.0; 2] {
                    json!({ "roofs": roofs, "step": self.operators(subject)?, "at_bound": at_bound })
                } else {
                    let caveat = "These are bounds: a profile predicts only under its own roofs.";
                    json!({ "roofs": roofs, "step": at_bound, "caveat": caveat })
                }
            }
        })
    }

    /// The same device with its roofs scaled, and without the costs that held under the old ones.
    fn bounding(&self, mode: Option<&str>, [bandwidth, peak]: [f64; 2]) -> Result<Self> {
        let scaled = |spec: &Spec| Self::Datasheet(Box::new(spec.scaled(bandwidth, peak)));
        let (profile, threads) = match (self, mode) {
            (Self::Datasheet(spec), None) => return Ok(scaled(spec)),
            (Self::Datasheet(spec), Some(mode)) => return Ok(scaled(&spec.with_mode(mode)?)),
            (Self::Profiled(profile, threads), _) => (profile, *threads),
        };
        if let Some(spec) = profile.datasheet() {
            return Ok(scaled(spec));
        }
        let Calibration { device, roofs, .. } = profile.calibration(threads)?;
        let (device, mut roofs) = (device.clone(), roofs.clone());
        for roof in roofs.bandwidth.iter_mut().filter(|roof| roof.level == Level::Dram) {
            roof.bytes_per_s = BytesPerSecond::new(roof.bytes_per_s.get() * bandwidth);
        }
        for rate in roofs.flops_per_s.values_mut() {
            *rate = FlopsPerSecond::new(rate.get() * peak);
        }
        let calibration = Calibration { device, roofs, kernels: Vec::new() };
        Ok(Self::Profiled(Profile::new(vec![calibration]), threads))
    }

    fn roofs(&self) -> Result<Roofs> {
        match self {
            Self::Datasheet(spec) => Ok(Roofs::of_spec(spec)),
            Self::Profiled(profile, threads) => Roofs::of_profile(profile, *threads),
        }
    }

    fn operators(&self, subject: &Subject) -> Result<Operators> {
        Ok(match (self, subject) {
            (Self::Datasheet(spec), Subject::Workload(one)) => {
                Operators::of_workload(one, &spec.estimate(one))
            }
            (Self::Datasheet(spec), Subject::Step(step)) => {
                Operators::estimated(&spec.estimate_step(step))
            }
            (Self::Profiled(profile, threads), Subject::Workload(one)) => {
                Operators::of_workload(one, &profile.estimate(one, *threads)?)
            }
            (Self::Profiled(profile, threads), Subject::Step(step)) => {
                Operators::estimated(&profile.estimate_step(step, *threads)?)
            }
        })
    }
}
