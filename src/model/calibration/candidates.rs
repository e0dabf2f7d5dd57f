//! Seeded shapes from all over a variant's range, from which its calibration shapes are chosen.

use crate::model::term::{Basis, Costs};
use crate::model::{Parameters, Point, Prices};
use crate::op::{Family, Sizes, Workload};

const CANDIDATES: usize = 240;
/// Enough to calibrate on. A variant that is selected for fewer is given shapes that it merely can run.
const FEWEST_CANDIDATES: usize = 100;
const MOST_DRAWS: usize = 20_000;
/// At the roofs. The cost of a call alone is not far under the least, and the most is that of a large layer.
const CALL_S: std::ops::Range<f64> = 1.1e-6..12e-3;
/// Shorter calls matter only inside steps, so only so many of them are kept.
const SHORT_S: f64 = 20e-6;
const MOST_SHORT: usize = CANDIDATES / 8;
/// The weights and outputs of the largest layers.
const MOST_BYTES: u64 = 4 << 30;

pub(super) fn draw(
    family: Family,
    kernel: &dyn Costs,
    is_selected: &dyn Fn(&Workload) -> bool,
    prices: &Prices,
) -> Vec<(Workload, Point)> {
    let mut drawn = Vec::new();
    draw_where(&mut drawn, CANDIDATES, family, kernel, prices, is_selected);
    draw_where(&mut drawn, FEWEST_CANDIDATES, family, kernel, prices, |_| true);
    drawn
}

fn draw_where(
    drawn: &mut Vec<(Workload, Point)>,
    count: usize,
    family: Family,
    kernel: &dyn Costs,
    prices: &Prices,
    is_wanted: impl Fn(&Workload) -> bool,
) {
    let (mut sizes, mut short) = (Sizes::seeded(), 0);
    for _ in 0..MOST_DRAWS {
        if drawn.len() >= count {
            return;
        }
        let Ok(workload) = Workload::new(family.op.draw(&mut sizes), family.format, family.act)
        else {
            continue;
        };
        let flops_s = workload.cost().flops().get() as f64 * prices.seconds_of(Basis::FLOP);
        if flops_s > CALL_S.end
            || workload.footprint().get() > MOST_BYTES
            || kernel.rank(&workload).is_none()
        {
            continue;
        }
        let terms = kernel.terms(&workload);
        let time_s = Parameters::at_roofs(&terms, prices).time(&terms).get();
        let is_short = time_s < SHORT_S;
        if CALL_S.contains(&time_s)
            && !(is_short && short >= MOST_SHORT)
            && drawn.iter().all(|(known, _)| *known != workload)
            && is_wanted(&workload)
        {
            short += usize::from(is_short);
            drawn.push((workload.clone(), Point::new(terms, &workload)));
        }
    }
}
