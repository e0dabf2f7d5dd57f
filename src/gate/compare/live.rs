//! Two builds of llama.cpp, or two model files, timed in turns.
//!
//! Each round times both and gives one ratio, so a drift that is slower than a round is in neither.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{Change, Comparison, Pair, SCHEMA};
use crate::error::{Error, Result};
use crate::gate::standing::Standing;
use crate::model::runtime::Runtime;
use crate::network::{Network, Phase, Setting, Step};
use crate::runtime::llama_cpp::LlamaBench;
use crate::timing::{Estimate, median};
use crate::units::Seconds;

/// The fewest whose interval has ends, with each side first equally often.
const FIRST_ROUNDS: usize = 12;
/// A step that is undecided then gets more rounds, up to so many in all, or for this long.
const MOST_ROUNDS: usize = 100;
const LONGEST_EXTRA: Duration = Duration::from_secs(90);

/// One side of a [live comparison](crate::Gate::compare_in_llama_cpp).
#[derive(Debug, Clone, Copy)]
pub struct Contender<'a> {
    /// A GGUF file.
    pub network: &'a Network,
    /// The folder of its `llama-bench`. By default that is `ROOFTEST_LLAMA_CPP`, or else the PATH.
    pub llama_cpp: Option<&'a Path>,
}

/// The step of each side in each phase. Both have the same context.
pub(in crate::gate) fn steps(
    sides: [Contender; 2],
    setting: &Setting,
    phases: &[Phase],
) -> Result<Vec<[Step; 2]>> {
    let both = |phase: &Phase| {
        let setting = setting.clone().runtime(Runtime::LlamaCpp).phase(*phase);
        let [a, b] = [sides[0].network.step(&setting)?, sides[1].network.step(&setting)?];
        match a.context() == b.context() {
            true => Ok([a, b]),
            false => Err(Error::input("the models' default contexts differ; give one for both")),
        }
    };
    phases.iter().map(both).collect()
}

pub(in crate::gate) fn compare(
    mut benches: [LlamaBench; 2],
    steps: &[[Step; 2]],
    tolerance: f64,
    mut report: impl FnMut(usize, &str),
) -> Result<Comparison> {
    let mut cases = Vec::new();
    for both in steps {
        let rounds = alternate(tolerance, LONGEST_EXTRA, |side, round| {
            report(0, &format!("timing {}, round {round}", both[side].phase()));
            benches[side].time(&both[side]).map_err(|error| error.context(["A", "B"][side]))
        })?;
        cases.push(pair_of(both.each_ref().map(Step::label), &rounds, tolerance));
        report(1, "");
    }
    let [a, b] = benches.map(|bench| bench.build.unwrap_or_else(|| "unknown".into()));
    let (totals, only_in_a, only_in_b) = Default::default();
    let notes = vec![match a == b {
        true => format!("llama.cpp's build is {a} in both"),
        false => format!("llama.cpp's build is {a} in A, and {b} in B"),
    }];
    Ok(Comparison { schema: SCHEMA, tolerance, cases, totals, only_in_a, only_in_b, notes })
}

/// The times of both sides in each round. `time` takes a side and a round.
fn alternate(
    tolerance: f64,
    longest_extra: Duration,
    mut time: impl FnMut(usize, usize) -> Result<Seconds>,
) -> Result<Vec<[Seconds; 2]>> {
    let mut take = |round: usize| -> Result<[Seconds; 2]> {
        let first = round % 2;
        let mut times = [time(first, round)?, time(1 - first, round)?];
        times.rotate_left(first);
        Ok(times)
    };
    // This one brings both files into memory.
    take(0)?;
    let mut rounds = (1..=FIRST_ROUNDS).map(&mut take).collect::<Result<Vec<_>>>()?;
    let start = Instant::now();
    while change_in(&rounds, tolerance) == Change::Undecided
        && rounds.len() < MOST_ROUNDS
        && start.elapsed() < longest_extra
    {
        rounds.extend([take(rounds.len() + 1)?, take(rounds.len() + 2)?]);
    }
    Ok(rounds)
}

fn ratios(rounds: &[[Seconds; 2]]) -> Vec<f64> {
    rounds.iter().map(|[a, b]| *b / *a).collect()
}

/// More rounds can be had, so `Same` too needs the whole interval.
fn change_in(rounds: &[[Seconds; 2]], tolerance: f64) -> Change {
    let (ratios, most) = (ratios(rounds), 1.0 + tolerance);
    let ratio =
        Estimate::of(&ratios).filter(|_| Standing::of(&ratios, most.recip(), most).is_decided);
    ratio.map_or(Change::Undecided, |ratio| Change::of(ratio, tolerance))
}

fn pair_of([a, b]: [&str; 2], rounds: &[[Seconds; 2]], tolerance: f64) -> Pair {
    let ratio = Estimate::of(&ratios(rounds));
    let usual = |side: usize| median(rounds.iter().map(|round| round[side].get()));
    Pair {
        name: a.to_owned(),
        name_in_b: (a != b).then(|| b.to_owned()),
        a_s: usual(0).map(Seconds::new),
        b_s: usual(1).map(Seconds::new),
        ratio: ratio.map(|ratio| ratio.median),
        interval: ratio.map(|ratio| [ratio.low, ratio.high]),
        change: change_in(rounds, tolerance),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// The host's speed swings by 30% each way, and each start has noise of its own.
    #[rstest]
    #[case(1.0, 0.04, Change::Same)]
    #[case(1.1, 0.04, Change::Slower)]
    #[case(0.9, 0.04, Change::Faster)]
    #[case(1.25, 1.5, Change::Undecided)]
    fn a_drifting_host_is_in_neither_side(
        #[case] ratio: f64,
        #[case] noise: f64,
        #[case] change: Change,
    ) {
        let (mut random, mut starts) = (fastrand::Rng::with_seed(3), 0.0);
        let extra = if change == Change::Undecided { Duration::ZERO } else { Duration::MAX };
        let rounds = alternate(0.05, extra, |side, _| {
            starts += 1.0;
            let host = 1.0 + 0.3 * f64::sin(starts / 8.0);
            Ok(Seconds::new([1.0, ratio][side] * host * (1.0 + noise * (random.f64() - 0.5))))
        });
        let pair = pair_of(["a", "b"], &rounds.unwrap(), 0.05);
        let [low, high] = pair.interval.unwrap();
        assert_eq!((pair.change, (low..high).contains(&ratio)), (change, true), "{pair:?}");
    }
}
