//! Finds how much data it takes to read from main memory, where the reported caches are huge.
//!
//! A virtual machine reports its host's whole last cache, and has the use of a small part of it.

use std::sync::OnceLock;
use std::time::Instant;

use super::buffer::Buffer;
use super::isa::InstructionSet;
use super::probes::read_once;
use crate::error::Result;

const ROUNDS: usize = 3;
/// A working set is on the plateau if it reads no more than this much faster than the largest.
const LEVEL_WITHIN: f64 = 1.05;

/// The least of the sizes from `least_bytes` on, each twice the last, that reads as slowly as the
/// largest does. It is measured once in a process.
pub(crate) fn measured_plateau(
    set: InstructionSet,
    least_bytes: usize,
    most_bytes: usize,
) -> Result<usize> {
    static FOUND: OnceLock<Result<usize>> = OnceLock::new();
    let measure = || {
        let sizes = std::iter::successors(Some(least_bytes), |bytes| Some(2 * bytes));
        let mut rates = Vec::from_iter(
            sizes.take_while(|bytes| *bytes <= most_bytes).map(|bytes| (bytes, 0.0)),
        );
        let mut buffer = Buffer::filled(rates.last().map_or(0, |(bytes, _)| *bytes), 1)?;
        // The sizes take turns, and each keeps its best, since a neighbour only ever slows them.
        for _ in 0..ROUNDS {
            for (bytes, best) in &mut rates {
                read_once(set, &mut buffer.bytes()[..*bytes]);
                let start = Instant::now();
                read_once(set, &mut buffer.bytes()[..*bytes]);
                *best = f64::max(*best, *bytes as f64 / start.elapsed().as_secs_f64());
            }
        }
        Ok(plateau(&rates).unwrap_or(least_bytes))
    };
    FOUND.get_or_init(measure).clone()
}

/// `rates` has working sets in rising order, each with its bytes a second.
fn plateau(rates: &[(usize, f64)]) -> Option<usize> {
    let slowest = rates.last()?.1;
    let level = rates.iter().rev().take_while(|(_, rate)| *rate <= slowest * LEVEL_WITHIN);
    level.last().map(|(bytes, _)| *bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::a_small_part_of_the_cache([10.2, 10.0, 10.1, 9.9, 10.0], 64)]
    #[case::a_flat_cache_is_no_plateau([25.0, 25.0, 14.0, 10.3, 10.0], 512)]
    #[case::nor_is_one_slow_reading([10.0, 25.0, 10.0, 10.0, 10.0], 256)]
    #[case::still_falling([25.0, 25.0, 25.0, 20.0, 12.0], 1024)]
    fn the_plateau_starts_where_no_larger_set_is_slower(
        #[case] rates: [f64; 5],
        #[case] mib: usize,
    ) {
        let sizes = [64, 128, 256, 512, 1024];
        assert_eq!(plateau(&Vec::from_iter(sizes.into_iter().zip(rates))), Some(mib));
    }
}
