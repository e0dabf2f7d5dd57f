//! An imported run as text: its cases by the time that they lose to their roofs.

use std::collections::BTreeMap;
use std::fmt;

use super::cells::{or_dash, percent, shortened, signed_percent};
use super::table::table;
use crate::gate::{CaseResult, ImportedCase, Run, Verdict};
use crate::runtime::import::{Scope, Statistic};
use crate::text::{counted, printable};

/// A summary names so many of the cases that lose the most.
const MOST_LOSERS: usize = 3;
const LEVELS: [&str; 4] = ["compute", "l1", "l2", "dram"];

type Row<'a> = (&'a CaseResult, &'a ImportedCase);

fn rows(cases: &[CaseResult]) -> impl Iterator<Item = Row<'_>> {
    cases.iter().filter_map(|case| Some((case, case.imported.as_deref()?)))
}

impl ImportedCase {
    /// What the time is of, and how it is judged.
    fn basis(&self) -> String {
        let scope = if self.scope == Scope::Unprofiled { "unprofiled" } else { "profiled" };
        match (self.statistic, self.samples) {
            (None, _) => "not timed".to_owned(),
            (Some(Statistic::Single), _) => format!("{scope}, one sample"),
            (Some(Statistic::Mean), 0) => format!("{scope}, mean"),
            (Some(Statistic::Median), 0) => format!("{scope}, median"),
            (Some(Statistic::Mean), count) => format!("{scope}, mean of {count}"),
            (Some(Statistic::Median), count) => format!("{scope}, median of {count}"),
        }
    }

    pub(super) fn describe(&self, case: &CaseResult, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let usual = match case.verdict {
            Verdict::Pass => "it is within its baseline",
            _ => "nothing is asserted of it",
        };
        write!(
            f,
            "{}: {}\n  {}",
            case.verdict,
            case.reason().unwrap_or(usual),
            figures((case, self))
        )
    }
}

fn figures((case, own): Row) -> String {
    let roof = match (&own.no_bound, case.roof_fraction) {
        (Some(_), _) => "no bound".to_owned(),
        (None, None) => format!("bound {}", or_dash(case.bound_s)),
        (None, share) => {
            format!("bound {} ({} of the roof)", or_dash(case.bound_s), percent(share))
        }
    };
    let then = own.baseline_s.map(|time| format!(", baseline {time}")).unwrap_or_default();
    format!("{} ({}), {roof}{then}", or_dash(case.measured_s), own.basis())
}

impl Run {
    /// Whole inferences come first. Then come the layers by their rank, and the longest of the rest.
    pub(super) fn ranked_table(&self) -> String {
        let mut ranked = Vec::from_iter(rows(self.cases()));
        ranked.sort_by(|(a, _), (b, _)| {
            b.measured_s
                .unwrap_or_default()
                .get()
                .total_cmp(&a.measured_s.unwrap_or_default().get())
        });
        ranked
            .sort_by_key(|(_, own)| (own.scope == Scope::Profiled, own.rank.unwrap_or(usize::MAX)));
        let given = |text: String| Some(text).filter(|text| text != "-");
        let cells = Vec::from_iter(ranked.iter().map(|(case, own)| {
            let level = |name| own.levels.iter().find(|level| level.name == name)?.roof_fraction;
            let drift = case.measured_s.zip(own.baseline_s).map(|(now, then)| now / then - 1.0);
            let figures = [
                shortened(&case.name),
                or_dash(case.measured_s),
                or_dash(own.tokens_per_s.map(|rate| format!("{rate:.2}"))),
                or_dash(case.bound_s),
                percent(case.roof_fraction),
                or_dash(own.lost_s),
                or_dash(case.limiting_term.as_ref()),
            ];
            let verdict = or_dash(self.rules.has_baseline.then_some(case.verdict));
            let all = figures.into_iter().chain(LEVELS.map(|name| percent(level(name))));
            Vec::from_iter(all.chain([signed_percent(drift), verdict]).map(given))
        }));
        let headings = [
            "case",
            ">measured",
            ">tokens/s",
            ">bound",
            ">of roof",
            ">lost",
            "limit",
            ">compute",
            ">l1",
            ">l2",
            ">dram",
            ">vs baseline",
            "verdict",
        ];
        // A column that no row has anything in is left out.
        let is_used = |at: &usize| cells.iter().any(|row| row[*at].is_some());
        let used = Vec::from_iter((0..headings.len()).filter(is_used));
        let shown = cells
            .iter()
            .map(|row| Vec::from_iter(used.iter().map(|at| or_dash(row[*at].as_ref()))));
        table(Vec::from_iter(used.iter().map(|at| headings[*at])), shown)
    }

    /// Which figure is which, where the most time is lost, and what has no bound. A run of the gate has none.
    pub(super) fn lines_of_import(&self) -> Vec<String> {
        let cases = || rows(self.cases());
        let (profiled, whole): (Vec<_>, Vec<_>) =
            cases().partition(|(_, own)| own.scope == Scope::Profiled);
        let wholes = rows(self.totals()).chain(whole.iter().copied().take(MOST_LOSERS));
        let mut lines =
            Vec::from_iter(wholes.map(|row| format!("{}: {}", row.0.name, figures(row))));
        if !self.totals().is_empty() {
            lines.push(match (self.totals().first(), whole.first()) {
                (Some(sum), Some((run, _))) if sum.measured_s > run.measured_s => {
                    "the profiler slows each layer, so their sum is more than the unprofiled inference"
                }
                (_, Some(_)) => "the layers were timed under the profiler, and the inference without it",
                _ => "these are profiled times, and an unprofiled run usually takes less than their sum",
            }.to_owned());
        }
        let loses = |own: &ImportedCase| own.lost_s.is_some_and(|lost| lost.get() > 0.0);
        let mut losers = Vec::from_iter(profiled.iter().filter(|(_, own)| loses(own)));
        losers.sort_by_key(|(_, own)| own.rank);
        lines.extend(losers.iter().take(MOST_LOSERS).map(|(case, own)| {
            format!("{} loses {} to its roof", shortened(&case.name), or_dash(own.lost_s))
        }));
        let mut causes = BTreeMap::<&str, usize>::new();
        cases()
            .flat_map(|(_, own)| &own.no_bound)
            .for_each(|one| *causes.entry(one).or_default() += 1);
        let all = counted(self.cases().len(), "case");
        lines.extend(
            causes.iter().map(|(cause, count)| format!("no bound for {count} of {all}: {cause}")),
        );
        if cases().any(|(_, own)| own.baseline_s.is_some() && own.interval_s.is_none()) {
            lines.push(
                "a time that comes without samples or a deviation is judged as it stands".into(),
            );
        }
        lines.iter().map(|line| printable(line)).collect()
    }
}
