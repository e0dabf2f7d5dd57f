//! What is timed on one open device, and what its samples say.
//!
//! Our kernels, a network's step and a user's kernel are all trials of one experiment. Only
//! `protocol` and `sampler` touch the device; the rest are functions of the samples.

mod evidence;
mod judgement;
mod protocol;
mod quota;
mod recording;
mod roofs;
mod sampler;
mod starts;
mod variant;

use std::collections::BTreeSet;

pub(super) use self::judgement::Judgement;
pub(super) use self::protocol::{NEVER_SETTLED, Protocol};
pub(super) use self::recording::Recording;
pub(super) use self::sampler::{HostJobs, Sampler};
pub(super) use self::starts::Starts;
pub(super) use self::variant::Variant;
use super::baseline::{BestCores, Figure, Reviewed};
use super::{Case, Work};
use crate::device::{Datasheet, DeviceState, Probe, Target, Unit};
use crate::kernel::Job;
use crate::model::Point;
use crate::timing::Samples;
use crate::units::Seconds;

/// Something to take samples of. Its index is its *job*.
#[derive(Debug, Clone)]
pub(super) enum Task {
    Backend(Box<Job>),
    /// A user's closure, by its index.
    Host(usize),
}

#[derive(Default)]
pub(super) struct Experiment {
    pub tasks: Vec<Task>,
    /// Every probe of the device. They are the first jobs.
    pub probes: Vec<Probe>,
    /// The job of the best probe of each roof that a trial can be held to, once they are surveyed.
    watched: Vec<usize>,
    pub variants: Vec<Variant>,
    /// The jobs of calibration shapes whose memory could not be had.
    pub oversized: BTreeSet<usize>,
    pub trials: Vec<Trial>,
    pub samples: Samples,
    /// What drift is judged by, if it is.
    pub reviewed: Option<Reviewed>,
    /// What health is judged by, if it is, and the device that it is judged of.
    pub datasheet: Option<(Datasheet, DeviceState)>,
}

/// A case that is timed.
pub(super) struct Trial {
    pub case: Case,
    pub job: usize,
    /// Never none.
    pub parts: Vec<Part>,
    pub floor: Option<f64>,
    /// Its percentage of the roof in the baseline, and its error there if that is a known miss.
    pub reviewed: Option<Figure>,
    pub known_miss: Option<f64>,
    /// Those in the baseline, if it runs in a runtime.
    pub reviewed_cores: BestCores,
    pub shortest_in_range: Seconds,
}

/// All of a trial's calls of one shape.
pub(super) struct Part {
    pub work: Work,
    pub calls: u64,
    pub unit: Unit,
    /// The variant that predicts it, unless no prediction is asserted.
    pub variant: Option<usize>,
    pub point: Point,
}

impl Experiment {
    pub(super) fn new(probes: Vec<Probe>, threads: Option<usize>) -> Self {
        let tasks = probes.iter().map(|probe| Task::Backend(Job::Probe(*probe).into())).collect();
        let launch = probes.iter().position(|probe| probe.target == Target::Launch);
        let samples = Samples::new(launch.filter(|_| threads > Some(1)));
        Self { tasks, probes, samples, ..Self::default() }
    }

    /// Those of this run, on a device that has an issue ratio.
    pub(super) fn best_cores(&self) -> Option<BestCores> {
        let issue_ratio = Some(self.samples.unshared().issue_ratio?);
        let launch_ns = self.samples.placements().least_launch_s().map(|time_s| time_s * 1e9);
        Some(BestCores { issue_ratio, launch_ns })
    }

    /// Returns its job.
    pub(super) fn add(&mut self, task: Task) -> usize {
        self.tasks.push(task);
        self.tasks.len() - 1
    }
}

impl Trial {
    fn variants(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().filter_map(|part| part.variant)
    }

    /// The time of all calls, if `of_call` has one for every part.
    fn total_s(&self, mut of_call: impl FnMut(usize, &Part) -> Option<f64>) -> Option<f64> {
        let of_part =
            |(index, part): (usize, &Part)| Some(of_call(index, part)? * part.calls as f64);
        self.parts.iter().enumerate().map(of_part).sum()
    }
}
