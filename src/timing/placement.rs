//! Where the host had put the threads' cores when a sample was taken.
//!
//! A hypervisor moves virtual CPUs between dies, and leaves them there for seconds or minutes. On two
//! dies of a Zen 5 an empty call took four times as long as on one, and kernels from half as long to
//! twice as long, by their shape. No factor of drift follows that, so each placement has its own fit.

use std::collections::BTreeMap;

use super::Observation;
use super::statistics::median;

/// In one placement, an empty call stays within this factor of its usual time.
const SAME_WITHIN: f64 = 2.0;

/// Against where the cores were for most of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Placement {
    Nearer,
    Usual,
    Further,
}

/// Read from the time of an empty call on all threads, and never from that of a kernel.
#[derive(Debug, Clone)]
pub(crate) struct Placements {
    /// Its median in each visit that had it.
    launches_s: BTreeMap<u32, f64>,
    usual_s: Option<f64>,
}

impl Placements {
    /// `launches` are the clean samples of the empty call.
    pub(super) fn new<'a>(launches: impl Iterator<Item = &'a Observation>) -> Self {
        let mut by_visit = BTreeMap::<u32, Vec<f64>>::new();
        launches.for_each(|one| by_visit.entry(one.visit).or_default().push(one.time_s));
        let medians = by_visit.into_iter().filter_map(|(visit, all)| Some((visit, median(all)?)));
        let launches_s = BTreeMap::from_iter(medians);
        // One that was seen, since the mean of the middle two may lie between two placements.
        let mut sorted_s = Vec::from_iter(launches_s.values().copied());
        sorted_s.sort_by(f64::total_cmp);
        Self { usual_s: sorted_s.get(sorted_s.len() / 2).copied(), launches_s }
    }

    pub(crate) fn of(&self, one: &Observation) -> Placement {
        match self.launch_s(one.visit).zip(self.usual_s) {
            Some((own_s, usual_s)) if own_s > usual_s * SAME_WITHIN => Placement::Further,
            Some((own_s, usual_s)) if own_s < usual_s / SAME_WITHIN => Placement::Nearer,
            _ => Placement::Usual,
        }
    }

    pub(crate) fn launch_s(&self, visit: u32) -> Option<f64> {
        self.launches_s.get(&visit).copied()
    }

    pub(crate) fn least_launch_s(&self) -> Option<f64> {
        self.launches_s.values().copied().reduce(f64::min)
    }
}
