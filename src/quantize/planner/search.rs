//! The steps of planning: read, record, measure each matrix, choose, and check.

use std::collections::{BTreeMap, HashMap};

use super::costs::Costs;
use super::impact::Impact;
use super::knapsack::{Choice, Knapsack};
use super::{Budget, Kind, Planned, Planner, Point, llama_cpp};
use crate::error::{Error, Result};
use crate::format::{Format, Scheme};
use crate::network::{Setting, StepEstimate};
use crate::progress::Progress;
use crate::quantize::Accuracy;
use crate::quantize::accuracy::{Batch, Encoder, Importance, Inputs, Reference, Text, Trial};
use crate::quantize::forward::{Checkpoint, Decoder};
use crate::units::Seconds;

const DEFAULT_TOKENS: usize = 4096;
/// With fewer, the standard error of a divergence is over a tenth of it.
const FEW_TOKENS: usize = 1024;
const LABELS: [&str; 4] = ["Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K"];
const UNIFORM_FORMATS: [Format; 3] = [Format::Q4_0, Format::Iq4Nl, Format::Q8_0];
/// Each round corrects an estimate by what the last plan really had.
const MOST_ROUNDS: usize = 6;
/// A plan whose divergence is this near its budget is as good as one can tell.
const NEAR_SHARE: f64 = 0.95;
/// The share of the work that is done when each stage begins, in percent.
const RECORDING: f64 = 6.0;
const MEASURING: f64 = 12.0;
const CHOOSING: f64 = 55.0;
const CHECKING: f64 = 65.0;

pub(super) struct Search<'a> {
    planner: &'a Planner,
    model: &'a Checkpoint,
    costs: Costs<'a>,
    knapsack: Knapsack,
    encoder: Encoder<'a>,
    seen: Vec<Reference>,
    unseen: Vec<Reference>,
    is_generated: bool,
}

fn report(planner: &Planner, percent: f64, activity: &str) {
    (planner.job.on_progress)(Progress::new((10.0 * percent) as usize, 1000, activity));
}

impl Search<'_> {
    pub(super) fn plan(planner: &Planner) -> Result<Planned> {
        let Planner { job, budget, timing, .. } = planner;
        let model = &Checkpoint::open_original(&job.model)?;
        let mut costs = Costs::new(model, planner.formats.as_deref(), planner.is_for_llama_cpp)?;
        let mut warnings = Vec::new();
        let mut prices = costs.sizes();
        if let Some(timing) = timing {
            let (times, dropped) = costs.times(timing)?;
            let dropped = Vec::from_iter(dropped.into_iter().map(Format::name)).join(", ");
            warnings.extend((!dropped.is_empty()).then(|| {
                format!("{} has no times for {dropped}, so no plan has them", timing.device)
            }));
            prices = if matches!(budget, Budget::Time(_)) { times } else { costs.sizes() };
        }
        // Before the long part.
        check_is_possible(planner, &costs, &knapsack(&prices, &prices))?;
        let given = job.read_importance(model)?;
        if given.is_some() {
            let formats = costs.candidates.iter().flatten().copied();
            warnings.extend(Importance::check_use(formats.map(Scheme::from))?);
        }
        let text =
            job.open_text(model, Some(job.tokens.unwrap_or(DEFAULT_TOKENS).saturating_mul(2)))?;

        report(planner, 0.0, "reading the model");
        let (original, is_generated) = (&model.load(|_, _| None)?, text.is_generated());
        let [seen, unseen] = halves(planner, original, text.in_pairs())?;
        report(planner, RECORDING, "recording activations");
        let mut inputs = Inputs::new(original);
        let record = |batch| {
            Reference::new(original, batch, &mut |matrix, rows| inputs.record(matrix, rows))
        };
        let seen = Vec::from_iter(seen.into_iter().map(record));
        let unseen = Vec::from_iter(
            unseen.into_iter().map(|batch| Reference::new(original, batch, &mut |_, _| ())),
        );
        let importance =
            given.or_else(|| planner.new_importance.as_ref().map(|_| inputs.importance()));
        let encoder = Encoder {
            original,
            importance: importance.as_ref(),
            rounds_activations: job.rounds_activations == Some(true),
        };

        let on_matrix = |done: usize, next: usize| {
            let percent =
                MEASURING + (CHOOSING - MEASURING) * done as f64 / model.matrices.len() as f64;
            report(planner, percent, &format!("measuring {}", model.matrices[next].name));
        };
        let losses = Impact {
            encoder,
            rounds_activations: job.rounds_activations,
            inputs: &inputs,
            text: &seen,
        }
        .measure(&costs.candidates, &on_matrix)?;
        drop(inputs);
        let search = Search {
            planner,
            model,
            costs,
            knapsack: knapsack(&prices, &losses),
            encoder,
            seen,
            unseen,
            is_generated,
        };
        let planned = search.conclude(warnings)?;
        if let Some((path, importance)) = planner.new_importance.as_ref().zip(importance.as_ref()) {
            let windows = search.seen.iter().flat_map(|own| own.batch.windows()).count();
            importance.save(path, &model.blueprint, [windows, search.seen[0].batch.length])?;
        }
        Ok(planned)
    }

    fn conclude(&self, mut warnings: Vec<String>) -> Result<Planned> {
        let Self { planner, model, costs, .. } = self;
        report(planner, CHOOSING, "choosing formats");
        let (formats, on_seen) = match planner.budget {
            Budget::Kl(nats) => self.within_kl(nats)?,
            Budget::Bytes(bytes) => self.with_accuracy(self.within_cost(bytes.get() as f64)?)?,
            Budget::Time(time) => self.with_accuracy(self.within_cost(time.get())?)?,
        };
        report(planner, CHECKING, "checking the plan");
        let accuracy = self.accuracy(&formats, &self.unseen)?;
        let estimate =
            planner.timing.as_ref().map(|timing| costs.estimate(timing, &formats)).transpose()?;
        let max_kl = if let Budget::Kl(nats) = planner.budget { Some(nats) } else { None };
        let excess =
            max_kl.map(|most| accuracy.least_limit() / most - 1.0).filter(|excess| *excess > 0.0);
        let doubts = [
            excess.map(|excess| format!("on the text that the search did not see, the divergence is {:.0}% over the budget", (100.0 * excess).ceil())),
            (accuracy.tokens < FEW_TOKENS).then(|| format!("the check had only {} tokens, and the search about as many", accuracy.tokens)),
            estimate.as_ref().filter(|own| own.predicted().is_none()).map(|_| {
                "times are from the roofs alone, and real kernels take longer; a profile or a runtime predicts them".to_owned()
            }),
            estimate.as_ref().filter(|own| own.fits() == Some(false)).map(|_| "the step does not fit in the device's memory".to_owned()),
            model.spare_head.as_ref().filter(|_| planner.is_for_llama_cpp).map(|name| {
                format!("the checkpoint holds its tied `{name}`, and so may its GGUF file; plan from that file for the true size")
            }),
        ];
        warnings.extend(doubts.into_iter().flatten());
        let mut matrices_by_format = BTreeMap::new();
        formats.iter().for_each(|format| *matrices_by_format.entry(*format).or_default() += 1);
        Ok(Planned {
            model: model.network.name().to_owned(),
            frontier: self.frontier(&formats, &accuracy)?,
            accuracy,
            search_kl_mean: on_seen.kl_mean,
            max_kl,
            max_bytes: if let Budget::Bytes(bytes) = planner.budget { Some(bytes) } else { None },
            max_s: if let Budget::Time(time) = planner.budget { Some(time) } else { None },
            within_budget: excess.is_none(),
            device: planner.timing.as_ref().map(|timing| timing.device.clone()),
            step: estimate.as_ref().map(|own| own.step().label().to_owned()),
            step_in_words: estimate.as_ref().map(|own| own.step().in_words()),
            time_s: estimate.as_ref().map(StepEstimate::time),
            predicted_s: estimate.as_ref().and_then(StepEstimate::predicted),
            matrices_by_format,
            llama_quantize_args: self.arguments(&formats),
            warnings,
            plan: costs.plan(&formats),
            gguf: model.gguf.as_ref().map(|file| file.files[0].clone()),
        })
    }

    fn accuracy(&self, formats: &[Format], text: &[Reference]) -> Result<Accuracy> {
        let other =
            self.encoder.decoder(&Vec::from_iter(formats.iter().copied().map(Scheme::from)))?;
        let mut trial =
            Trial::new(self.encoder.original, other, self.planner.job.rounds_activations);
        text.iter().try_for_each(|reference| trial.add(reference))?;
        Ok(trial.finish(self.costs.bytes(formats), self.is_generated))
    }

    /// On the search's text.
    fn with_accuracy(&self, formats: Vec<Format>) -> Result<(Vec<Format>, Accuracy)> {
        let found = self.accuracy(&formats, &self.seen)?;
        Ok((formats, found))
    }

    /// The most accurate plan within so many bytes or seconds, or else the cheapest. Times need not add
    /// up exactly, so each plan's own is asked for.
    fn within_cost(&self, most: f64) -> Result<Vec<Format>> {
        let cheapest = self.knapsack.cheapest();
        let mut best = formats_of(&self.costs, &cheapest);
        let mut allowed =
            most - cost(self.planner, &self.costs, &best)? + self.knapsack.total(&cheapest).cost;
        let mut least_loss = f64::INFINITY;
        for _ in 0..4 * MOST_ROUNDS {
            let picks = self.knapsack.best_within(allowed);
            let (formats, total) = (formats_of(&self.costs, &picks), self.knapsack.total(&picks));
            let room = most - cost(self.planner, &self.costs, &formats)?;
            if room >= 0.0 && total.loss >= least_loss {
                break;
            } else if room >= 0.0 {
                (best, least_loss) = (formats, total.loss);
            }
            allowed = total.cost + room;
        }
        Ok(best)
    }

    /// The smallest plan whose divergence on the search's text is a standard error under `most`, with its figures there.
    fn within_kl(&self, most: f64) -> Result<(Vec<Format>, Accuracy)> {
        let (mut allowed, mut tried, mut best) =
            (most, Vec::new(), None::<(Vec<Format>, Accuracy)>);
        for round in 0..MOST_ROUNDS {
            let picks = self.knapsack.cheapest_within(allowed);
            if tried.contains(&picks) {
                if best.is_some() {
                    break;
                }
                allowed *= 0.7;
                continue;
            }
            report(self.planner, CHOOSING + round as f64, "trying a plan");
            let (formats, found) = self.with_accuracy(formats_of(&self.costs, &picks))?;
            let share = (found.least_limit() + found.kl_mean_error) / most;
            let is_smaller =
                best.as_ref().is_none_or(|(_, own)| found.weight_bytes < own.weight_bytes);
            if share <= 1.0 && is_smaller {
                best = Some((formats, found));
            }
            if (NEAR_SHARE..=1.0).contains(&share) {
                break;
            }
            // Until a plan has passed, each aim is a little further under the budget.
            let aim = if best.is_some() {
                (1.0 + NEAR_SHARE) / 2.0
            } else {
                NEAR_SHARE.powf(round as f64 + 0.5)
            };
            allowed = if share > 0.0 {
                self.knapsack.total(&picks).loss * aim / share
            } else {
                4.0 * allowed
            };
            tried.push(picks);
        }
        if let Some(best) = best {
            return Ok(best);
        }
        match self
            .with_accuracy(formats_of(&self.costs, &self.knapsack.best_within(f64::INFINITY)))?
        {
            (formats, found) if found.least_limit() <= most => Ok((formats, found)),
            (_, found) => Err(Error::input(format!(
                "no plan has a divergence of {most} or less; the nearest budget is {:.2e}",
                1.01 * found.least_limit()
            ))),
        }
    }

    /// The plan, llama.cpp's labels, the plans that cost as much as they do, and some uniform formats.
    fn frontier(&self, chosen: &[Format], accuracy: &Accuracy) -> Result<Vec<Point>> {
        let Self { planner, model, costs, .. } = self;
        let mut entries = vec![("this plan".to_owned(), Kind::Chosen, chosen.to_vec())];
        for label in LABELS.into_iter().filter(|_| planner.has_frontier) {
            let schemes =
                model.network.schemes(&Setting::new().mix(label.parse()?), &model.blueprint)?;
            let formats = Vec::from_iter(schemes.into_iter().map(Scheme::timed_as));
            // A device may have no time for a label's types.
            if let Ok(most) = cost(planner, costs, &formats) {
                let own = self.within_cost(most)?;
                let what = if matches!(planner.budget, Budget::Time(_)) { "time" } else { "size" };
                let is_within = cost(planner, costs, &own)? <= most;
                entries.extend(
                    is_within.then(|| (format!("plan for the {what} of {label}"), Kind::Plan, own)),
                );
            }
            entries.push((label.to_owned(), Kind::Mix, formats));
        }
        for format in planner
            .formats
            .as_deref()
            .unwrap_or(&UNIFORM_FORMATS)
            .iter()
            .filter(|_| planner.has_frontier)
        {
            let formats = costs.uniform(*format);
            entries.extend(
                formats.contains(format).then(|| (format.to_string(), Kind::Format, formats)),
            );
        }
        let (mut known, mut points) = (HashMap::from([(chosen, accuracy.clone())]), Vec::new());
        for (index, (name, kind, formats)) in entries.iter().enumerate() {
            if !known.contains_key(&formats[..]) {
                let percent = CHECKING + (100.0 - CHECKING) * index as f64 / entries.len() as f64;
                report(planner, percent, &format!("checking {name}"));
                known.insert(formats, self.accuracy(formats, &self.unseen)?);
            }
            let Accuracy {
                weight_bytes,
                kl_mean,
                kl_mean_error,
                rounded_kl_mean,
                top1_agreement,
                ..
            } = known[&formats[..]];
            let time_s = planner
                .timing
                .as_ref()
                .and_then(|timing| Some(costs.estimate(timing, formats).ok()?.time()));
            let llama_quantize_args = self.arguments(formats).filter(|_| *kind != Kind::Mix);
            let (name, kind) = (name.clone(), *kind);
            points.push(Point {
                name,
                kind,
                weight_bytes,
                time_s,
                kl_mean,
                kl_mean_error,
                rounded_kl_mean,
                top1_agreement,
                llama_quantize_args,
            });
        }
        points.sort_by_key(|point| point.weight_bytes);
        Ok(points)
    }

    fn arguments(&self, formats: &[Format]) -> Option<Vec<String>> {
        let Planner { job, new_importance, is_for_llama_cpp, .. } = self.planner;
        let importance = job.importance.as_deref().or(new_importance.as_deref());
        is_for_llama_cpp.then(|| llama_cpp::arguments(&self.model.blueprint, formats, importance))
    }
}

fn knapsack(prices: &[Vec<f64>], losses: &[Vec<f64>]) -> Knapsack {
    let group = |(prices, losses): (&Vec<f64>, &Vec<f64>)| {
        Vec::from_iter(prices.iter().zip(losses).map(|(&cost, &loss)| Choice { cost, loss }))
    };
    Knapsack::new(prices.iter().zip(losses).map(group).collect())
}

fn formats_of(costs: &Costs<'_>, picks: &[usize]) -> Vec<Format> {
    costs.candidates.iter().zip(picks).map(|(own, pick)| own[*pick]).collect()
}

/// Seconds under a budget of time, and otherwise bytes.
fn cost(planner: &Planner, costs: &Costs<'_>, formats: &[Format]) -> Result<f64> {
    match (planner.budget, &planner.timing) {
        (Budget::Time(_), Some(timing)) => Ok(costs.estimate(timing, formats)?.time().get()),
        _ => Ok(costs.bytes(formats).get() as f64),
    }
}

fn check_is_possible(planner: &Planner, costs: &Costs<'_>, knapsack: &Knapsack) -> Result<()> {
    let least = cost(planner, costs, &formats_of(costs, &knapsack.cheapest()))?;
    match planner.budget {
        Budget::Bytes(most) if least > most.get() as f64 => Err(Error::input(format!(
            "no plan fits in {} bytes; the nearest budget is {least} bytes",
            most.get()
        ))),
        Budget::Time(most) if least > most.get() => {
            let (least, most) = (Seconds::new(least), most.get() * 1e3);
            // Rounded up, so that it can be given as it is.
            let least_ms = (least.get() * 1e7).ceil() / 1e4;
            Err(Error::input(format!(
                "no plan takes {} ms or less; the nearest budget is {least_ms} ms",
                most as f32
            )))
        }
        _ => Ok(()),
    }
}

/// The windows of the text, dealt to the search and to the check in turn.
fn halves(planner: &Planner, original: &Decoder, mut text: Text) -> Result<[Vec<Batch>; 2]> {
    let (mut windows, total) = (Vec::new(), text.progress()[1]);
    let generating =
        |count: usize| report(planner, RECORDING * count as f64 / total as f64, "generating text");
    while let Some(batch) = text.next_batch(original, &generating)? {
        windows.extend(batch.windows().map(Vec::from));
    }
    if let [only] = &windows[..] {
        windows = only.chunks_exact(only.len() / 2).map(Vec::from).collect();
    }
    if windows.first().is_none_or(|window| window.len() < Batch::LEAST_LENGTH) {
        return Err(Error::input(format!(
            "a search and a check take {} tokens or more",
            2 * Batch::LEAST_LENGTH
        )));
    }
    Ok([0, 1].map(|first| {
        Batch::of_windows(&Vec::from_iter(windows.iter().skip(first).step_by(2).map(Vec::as_slice)))
    }))
}
