//! The user's lines of text or images. All are checked first, and then given a batch at a time.

use std::ops::Range;
use std::path::Path;

use super::EncoderCheckpoint;
use super::features::Features;
use crate::error::{Error, Result};
use crate::file::{self, listed};
use crate::network::pipeline::Input;
use crate::quantize::forward::Tokenizer;
use crate::quantize::weights::{Stored, read_header};

/// Enough that decoding the weights is a small part of a pass: in tokens, and in pixels.
const BATCH_TOKENS: usize = 2048;
const BATCH_PIXELS: usize = 4 * 224 * 224;
/// A tokenizer takes a hundred times a line's size. This is 32 bytes for each of 8,192 tokens.
const MOST_LINE_BYTES: usize = 256 << 10;
/// A ResNet's patches of so many take 0.6 GB.
const MOST_PIXELS: usize = 2048 * 2048;
/// Normalised pixels stay under 3, and raw ones reach 255.
const LARGEST_USUAL_PIXEL: f32 = 30.0;
const PIXELS: &str = "pixel_values";

pub(in crate::quantize) struct Dataset {
    source: Source,
    pub inputs: usize,
    pub warning: Option<String>,
}

enum Source {
    /// With the bytes of each batch.
    Lines(Box<Lines>, Vec<Range<usize>>),
    /// With the images of a batch.
    Images(Stored, usize),
}

struct Lines {
    text: String,
    tokenizer: Tokenizer,
}

pub(in crate::quantize) enum Batch {
    Tokens(Vec<Vec<u32>>),
    Pixels(Features),
}

impl Dataset {
    /// `path` has what the model takes. `tokenizer` takes the place of a text encoder's own.
    pub fn open(model: &EncoderCheckpoint, path: &Path, tokenizer: Option<&Path>) -> Result<Self> {
        match model.pipeline.input {
            Input::Images { channels, sides } => Self::of_images(path, channels, sides),
            Input::Text(tables) => {
                let text = file::read_text(path)?;
                let text = if model.lowers_case { text.to_lowercase() } else { text };
                let vocabulary = model.pipeline.tensors.matrices[tables.tokens].shape[0];
                let tokenizer = Tokenizer::in_folder(&model.folder, tokenizer, vocabulary)?;
                Self::of_lines(Lines { text, tokenizer }, tables.most_tokens)
                    .map_err(|error| error.context(path.display()))
            }
        }
    }

    fn of_lines(lines: Lines, most_tokens: usize) -> Result<Self> {
        let (mut batches, mut open, mut open_tokens, mut inputs) = (Vec::new(), 0..0, 0, 0);
        for (index, line) in lines.text.split_inclusive('\n').enumerate() {
            open.end += line.len();
            let Some(line) = without_blanks(line) else { continue };
            let tokens = lines.count(line, most_tokens);
            open_tokens += tokens.map_err(|error| error.context(format!("line {}", index + 1)))?;
            inputs += 1;
            if open_tokens >= BATCH_TOKENS {
                batches.push(open.clone());
                (open.start, open_tokens) = (open.end, 0);
            }
        }
        batches.extend((open_tokens > 0).then_some(open));
        if inputs == 0 {
            return Err(Error::input("has no text; give one input a line"));
        }
        Ok(Self { source: Source::Lines(Box::new(lines), batches), inputs, warning: None })
    }

    fn of_images(path: &Path, channels: usize, sides: Option<[usize; 2]>) -> Result<Self> {
        let tensors = read_header(path)?;
        let tensor = tensors.iter().find(|one| one.name == PIXELS).ok_or_else(|| {
            let names = Vec::from_iter(tensors.iter().map(|one| one.name.clone()));
            let others =
                if names.is_empty() { String::new() } else { format!(", only {}", listed(&names)) };
            Error::input(format!("has no tensor `{PIXELS}`{others}")).context(path.display())
        })?;
        let (mut reader, shape) = (tensor.reader()?, &tensor.shape);
        let (inputs, pixels) = match shape[..] {
            _ if shape.contains(&0) => {
                return Err(tensor.error(format!("is empty: its shape is {shape:?}")));
            }
            [inputs, own, height, width]
                if own == channels && sides.is_none_or(|sides| sides == [height, width]) =>
            {
                (inputs, height * width)
            }
            _ => {
                let sides = sides
                    .map_or("height, width".into(), |[height, width]| format!("{height}, {width}"));
                return Err(tensor.error(format!(
                    "has the shape {shape:?}, and the model takes [images, {channels}, {sides}]"
                )));
            }
        };
        if pixels > MOST_PIXELS {
            return Err(tensor
                .error(format!("has images of {pixels} pixels, over the limit of {MOST_PIXELS}")));
        }
        let mut largest = 0f32;
        for piece in tensor.pieces() {
            largest = largest
                .max(reader.read_finite(piece.start, &mut vec![0.0; piece.len()])?.largest());
        }
        if largest == 0.0 {
            return Err(tensor.error("has only zeros"));
        }
        let warning = (largest > LARGEST_USUAL_PIXEL).then(|| {
            format!("`{PIXELS}` reaches {largest:?}; most models take images that their processor has normalised")
        });
        Ok(Self {
            source: Source::Images(tensor.clone(), (BATCH_PIXELS / pixels).max(1)),
            inputs,
            warning,
        })
    }

    pub fn batches(&self) -> Box<dyn Iterator<Item = Result<Batch>> + '_> {
        match &self.source {
            Source::Lines(lines, batches) => {
                Box::new(batches.iter().map(|own| lines.batch(own.clone())))
            }
            Source::Images(tensor, step) => {
                let firsts = (0..self.inputs).step_by(*step);
                Box::new(
                    firsts.map(move |first| images(tensor, first..self.inputs.min(first + step))),
                )
            }
        }
    }
}

fn without_blanks(line: &str) -> Option<&str> {
    Some(line.trim()).filter(|line| !line.is_empty())
}

impl Lines {
    fn count(&self, line: &str, most_tokens: usize) -> Result<usize> {
        let remedy = "each line is one input, so split it";
        if line.len() > MOST_LINE_BYTES {
            return Err(Error::input(format!(
                "is over the limit of {} KiB",
                MOST_LINE_BYTES >> 10
            ))
            .and(remedy));
        }
        match self.tokenizer.encode_marked(line)?.len() {
            0 => Err(Error::input("has no token")),
            tokens if tokens > most_tokens => {
                Err(Error::input(format!("has {tokens} tokens, and the model takes {most_tokens}"))
                    .and(remedy))
            }
            tokens => Ok(tokens),
        }
    }

    fn batch(&self, bytes: Range<usize>) -> Result<Batch> {
        let lines = self.text[bytes].lines().filter_map(without_blanks);
        lines
            .map(|line| self.tokenizer.encode_marked(line))
            .collect::<Result<_>>()
            .map(Batch::Tokens)
    }
}

/// The file has a plane for each channel, and the stages take a row for each pixel.
fn images(tensor: &Stored, own: Range<usize>) -> Result<Batch> {
    let (channels, sides) = (tensor.shape[1], [tensor.shape[2], tensor.shape[3]]);
    let (mut reader, pixels) = (tensor.reader()?, sides[0] * sides[1]);
    let (mut planes, mut values) = (vec![0.0; channels * pixels], Vec::new());
    for image in own.clone() {
        reader.read_finite(image * planes.len(), &mut planes)?;
        values.extend((0..pixels).flat_map(|pixel| planes[pixel..].iter().step_by(pixels)));
    }
    Ok(Batch::Pixels(Features { values, channels, sides: vec![sides; own.len()] }))
}
