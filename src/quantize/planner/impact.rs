//! The KL divergence that each matrix adds in each of its formats, while the others stay as they are.
//!
//! A block's matrix is run once, at about four bits. Its other formats scale that divergence by their
//! squared error on the recorded inputs. Tables and the head are run in each format: they are large,
//! and their rows matter unequally. A format that rounded activations ruin counts as the limit that it needs.

use crate::error::Result;
use crate::format::{Format, Scheme};
use crate::quantize::accuracy::{Batch, Encoder, Inputs, Reference, Scores, Trial, input_run};
use crate::quantize::forward::{Decoder, Stream};
use crate::quantize::least_limit;

/// A bit changes a divergence fourfold, so an estimate that is a quarter off loses next to nothing.
const PROBE_TOKENS: usize = 128;
const BLOCK_PROBES: usize = 3;
const TABLE_PROBES: usize = 8;
/// Well above rounding, and where the divergence is still near quadratic.
const PROBE_BITS: f64 = 4.5;
const SAMPLED_ROWS: usize = 128;

pub(super) struct Impact<'a> {
    pub encoder: Encoder<'a>,
    /// As the user gave it.
    pub rounds_activations: Option<bool>,
    pub inputs: &'a Inputs,
    pub text: &'a [Reference],
}

impl Impact<'_> {
    /// In nats, for each candidate of each matrix. `on_matrix` is told how many are done, and which is next.
    pub(super) fn measure(
        &self,
        candidates: &[Vec<Format>],
        on_matrix: &dyn Fn(usize, usize),
    ) -> Result<Vec<Vec<f64>>> {
        let (original, blueprint) = (self.encoder.original, &self.encoder.original.blueprint);
        let (mut nats, mut done) = (vec![Vec::new(); candidates.len()], 0..);
        let matrices_of =
            |block| (0..candidates.len()).filter(move |index| blueprint.block_of(*index) == block);

        let probe = self.probe(TABLE_PROBES);
        for index in matrices_of(None) {
            on_matrix(done.next().unwrap_or(0), index);
            let of_format = |format: &Format| self.of_table(&probe, index, *format);
            nats[index] = candidates[index].iter().map(of_format).collect::<Result<_>>()?;
        }
        let probe = self.probe(BLOCK_PROBES);
        let mut stream = probe.embedded(original);
        for block in 0..blueprint.blocks.len() {
            for index in matrices_of(Some(block)) {
                on_matrix(done.next().unwrap_or(0), index);
                let formats = &candidates[index];
                let errors = formats
                    .iter()
                    .map(|format| self.squared_errors(index, *format))
                    .collect::<Result<Vec<_>>>()?;
                let distance =
                    |at: &usize| (Scheme::from(formats[*at]).bits_per_element() - PROBE_BITS).abs();
                let run = (0..formats.len())
                    .min_by(|a, b| distance(a).total_cmp(&distance(b)))
                    .unwrap_or(0);
                let measured = self.of_block(&probe, (index, formats[run]), (block, &stream))?;
                // A divergence that rounds to nothing must not hide which format is the more accurate.
                let (of_run, _) = errors[run];
                let factor = if of_run > 0.0 { measured.max(1e-9) / of_run } else { 1.0 };
                nats[index] = errors
                    .iter()
                    .map(|(own, rounded)| factor * least_limit(*own, *rounded))
                    .collect();
            }
            original.run(block..block + 1, &mut stream, &mut |_, _| ());
        }
        Ok(nats)
    }

    /// The starts of some windows from all over the text.
    fn probe(&self, count: usize) -> Reference {
        let length = self.text[0].batch.length.min(PROBE_TOKENS);
        let all = self.text.iter().flat_map(|own| own.batch.windows());
        let all = Vec::from_iter(all.filter_map(|window| window.get(..length)));
        let count = count.min(all.len());
        let tokens = Vec::from_iter((0..count).map(|at| all[at * all.len() / count])).concat();
        Reference::new(self.encoder.original, Batch { tokens, length }, &mut |_, _| ())
    }

    /// The original with one matrix in this format, unless it is in that already.
    fn changed(&self, index: usize, format: Format) -> Result<Option<Decoder>> {
        let mut other = self.encoder.original.clone();
        if format == other.matrices[index].matrix.format() {
            return Ok(None);
        }
        other.matrices[index] = self.encoder.weights(index, format.into())?;
        Ok(Some(other))
    }

    fn of_table(&self, probe: &Reference, index: usize, format: Format) -> Result<f64> {
        let Some(other) = self.changed(index, format)? else { return Ok(0.0) };
        let mut trial = Trial::new(self.encoder.original, other, self.rounds_activations);
        trial.add(probe)?;
        Ok(trial.least_limit())
    }

    /// `stream` is that before the matrix's block.
    fn of_block(
        &self,
        probe: &Reference,
        (index, format): (usize, Format),
        (block, stream): (usize, &Stream),
    ) -> Result<f64> {
        let Some(other) = self.changed(index, format)? else { return Ok(0.0) };
        let mut scores = Scores::default();
        scores.add_from([self.encoder.original, &other], probe, block, stream.clone())?;
        Ok(scores.kl_mean())
    }

    /// Of the outputs of some rows, if the errors of weights and of rounded inputs are independent: as
    /// the model is run, and with rounded inputs where a [`Trial`] has those too.
    fn squared_errors(&self, index: usize, format: Format) -> Result<(f64, Option<f64>)> {
        let source = &self.encoder.original.matrices[index].matrix;
        let [rows, cols] = source.shape();
        let count = rows.min(SAMPLED_ROWS);
        let sampled = Vec::from_iter((0..count).map(|at| at * rows / count));
        let encoded = self.encoder.rows(index, &sampled, format.into())?;
        let squares = self.inputs.mean_squares(index);
        let noise = input_run(format, cols).map(|run| self.inputs.rounding_noise(index, run));
        let noise = noise.unwrap_or_else(|| vec![0.0; cols]);
        let (mut exact, mut stored) = (vec![0.0; cols], vec![0.0; cols]);
        let (mut of_weights, mut of_inputs) = (0.0, 0.0);
        for (at, row) in sampled.iter().enumerate() {
            source.read_row(*row, &mut exact);
            encoded.read_row(at, &mut stored);
            for ((exact, stored), (square, noise)) in
                exact.iter().zip(&stored).zip(squares.iter().zip(&noise))
            {
                of_weights += f64::from((stored - exact).powi(2) * square);
                of_inputs += f64::from(exact * exact * noise);
            }
        }
        Ok(match self.rounds_activations {
            None => (of_weights, Some(of_weights + of_inputs)),
            Some(false) => (of_weights, None),
            Some(true) => (of_weights + of_inputs, None),
        })
    }
}
