//! Order statistics. Times have long tails, so nothing here assumes a distribution.

/// The chance that the true median ever lies outside an [`Estimate`]'s interval, however often that
/// is looked at as values are added.
const INTERVAL_RISK: f64 = 0.01;
/// Fewer values say too little of their median.
const FEWEST_VALUES: usize = 8;

/// The value that `share` of the values lie below, or `None` of no values.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let values = sorted(values);
    let place = values.len().checked_sub(1)? as f64 * share;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// The mean of the middle half: nearly as steady as a mean, and deaf to the tails.
pub(super) fn midmean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let tail = (values.len() + 1) / 4;
    let middle = &values[tail..values.len() - tail];
    (!middle.is_empty()).then(|| middle.iter().sum::<f64>() / middle.len() as f64)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
}

/// A median and its 99% interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Estimate {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// `None` of fewer than 8 values. Of up to 10 the interval has no ends.
    ///
    /// The interval is a confidence sequence (Robbins, 1970). With `k` of `n` values on one side of
    /// the true median, `2^n k! (n - k)! / (n + 1)!` is a martingale that starts at 1, so by Ville's
    /// inequality it ever reaches `1 / risk` with a chance of at most `risk`.
    pub(crate) fn of(values: &[f64]) -> Option<Self> {
        let values = sorted(values.iter().copied());
        let count = Some(values.len()).filter(|count| *count >= FEWEST_VALUES)?;
        let mut log_evidence = count as f64 * 2f64.ln() - (count as f64 + 1.0).ln();
        let mut rank = 0;
        while log_evidence >= -INTERVAL_RISK.ln() {
            rank += 1;
            log_evidence += (rank as f64 / (count + 1 - rank) as f64).ln();
        }
        let (low, high) = match rank {
            0 => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (values[rank - 1], values[count - rank]),
        };
        Some(Self { low, high, median: median(values)? })
    }
}

/// Clocks this near each other, as a share, count as the same.
const CLOCK_TOLERANCE: f64 = 0.02;

pub(super) fn same_clock(a_hz: f64, b_hz: f64) -> bool {
    (a_hz - b_hz).abs() <= CLOCK_TOLERANCE * a_hz.max(b_hz)
}

/// The clock that most readings agree on, and their share of all readings.
pub(super) fn usual_clock(clocks_hz: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let clocks = sorted(clocks_hz);
    let agreeing = |clock: f64| {
        let first = clocks.partition_point(|other| *other < clock && !same_clock(*other, clock));
        clocks[first..].partition_point(|other| same_clock(*other, clock))
    };
    let usual = clocks.iter().copied().max_by_key(|clock| agreeing(*clock))?;
    Some((usual, agreeing(usual) as f64 / clocks.len() as f64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    /// Worked with exact fractions: the least `k` for which 2^n k! (n - k)! / (n + 1)! is under 100.
    #[rstest]
    #[case(7, None)]
    #[case(10, Some((f64::NEG_INFINITY, 5.5, f64::INFINITY)))]
    #[case(11, Some((1.0, 6.0, 11.0)))]
    #[case(30, Some((6.0, 15.5, 25.0)))]
    #[case(100, Some((32.0, 50.5, 69.0)))]
    fn the_interval_is_robbinss(#[case] count: u32, #[case] right: Option<(f64, f64, f64)>) {
        let values: Vec<f64> = (1..=count).rev().map(f64::from).collect();
        assert_eq!(Estimate::of(&values).map(|found| (found.low, found.median, found.high)), right);
    }

    #[test]
    fn the_interval_holds_however_often_it_is_looked_at() {
        let mut random = fastrand::Rng::with_seed(1);
        let ever_misses = |_: &u32| {
            let values = Vec::from_iter((0..150).map(|_| random.f64() - 0.5));
            let looks =
                (8..=values.len()).step_by(3).filter_map(|count| Estimate::of(&values[..count]));
            looks.into_iter().any(|look| look.low > 0.0 || look.high < 0.0)
        };
        assert!((0..1000).filter(ever_misses).count() <= 10);
    }

    #[test]
    fn no_values_have_no_statistics() {
        assert_eq!((median([]), Estimate::of(&[]), usual_clock([])), (None, None, None));
    }

    #[test]
    fn the_usual_clock_is_the_most_frequent() {
        assert_eq!(usual_clock([306e6, 612e6, 918e6, 612e6]), Some((612e6, 0.5)));
    }
}
