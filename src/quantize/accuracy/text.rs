//! Text as batches of windows, cut as `llama-perplexity` cuts it. A file is read a piece at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::generate::generate;
use crate::error::{Error, Result};
use crate::quantize::forward::{Checkpoint, Decoder, Tokenizer};
use crate::text::counted;

/// The default of `llama-perplexity`.
const WINDOW_TOKENS: usize = 512;
/// Generation reads the weights once for each position, so it writes more windows and shorter ones.
const GENERATED_WINDOW_TOKENS: usize = 256;
const GENERATED_TOKENS: usize = 4096;
/// Enough that decoding the weights is a small part of a pass.
const BATCH_TOKENS: usize = 2048;
/// Fewer leave no token to score.
const LEAST_WINDOW_TOKENS: usize = 4;
const PIECE_BYTES: u64 = 16 << 10;
/// The end of a piece is tokenized again before the next, so that the next starts no new text.
const CONTEXT_BYTES: usize = 64;

/// Windows of one length, one after the other.
#[derive(Debug, Clone)]
pub(in crate::quantize) struct Batch {
    pub tokens: Vec<u32>,
    pub length: usize,
}

impl Batch {
    pub const LEAST_LENGTH: usize = LEAST_WINDOW_TOKENS;

    pub fn of_windows(windows: &[&[u32]]) -> Vec<Self> {
        let runs = windows.chunk_by(|a, b| a.len() == b.len());
        let batches = runs.flat_map(|run| run.chunks(BATCH_TOKENS / run[0].len()));
        batches.map(|own| Self { tokens: own.concat(), length: own[0].len() }).collect()
    }

    /// The positions whose predictions count: those with half a window before them and a token after.
    pub fn scored(&self) -> Range<usize> {
        self.length / 2..self.length - 1
    }

    pub fn windows(&self) -> impl Iterator<Item = &[u32]> {
        self.tokens.chunks(self.length)
    }
}

pub(in crate::quantize) struct Text {
    file: Option<Tokens>,
    window: usize,
    /// The most tokens to give, and those given.
    limit: usize,
    given: usize,
}

impl Text {
    /// Without a file the model generates it. Without a limit it is the whole file.
    pub fn open(
        model: &Checkpoint,
        file: Option<&Path>,
        tokenizer: Option<&Path>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let usual = if file.is_some() { WINDOW_TOKENS } else { GENERATED_WINDOW_TOKENS };
        let window = usual.min(model.blueprint.positions);
        let limit = limit.unwrap_or(if file.is_some() { usize::MAX } else { GENERATED_TOKENS });
        for (count, what) in [(limit, "`tokens` is"), (window, "the model's positions end at")] {
            if count < LEAST_WINDOW_TOKENS {
                return Err(Error::input(format!(
                    "{what} {count}, and it takes {LEAST_WINDOW_TOKENS} tokens to score one"
                )));
            }
        }
        if file.is_none() && tokenizer.is_some() {
            return Err(Error::input("a tokenizer is for a text file, and none is given"));
        }
        let mut file =
            file.map(|path| Tokens::open(path, || Tokenizer::of(model, tokenizer))).transpose()?;
        if let Some(file) = &mut file {
            file.fill(window)?;
            if file.ready.len() < LEAST_WINDOW_TOKENS {
                let cause = format!(
                    "has {}, and it takes {LEAST_WINDOW_TOKENS} to score one",
                    counted(file.ready.len(), "token")
                );
                return Err(Error::input(cause).context(file.path.display()));
            }
        }
        Ok(Self { file, window, limit, given: 0 })
    }

    /// Gives an even number of equal windows, as far as the file goes.
    pub fn in_pairs(self) -> Self {
        let window = self.window.min(self.limit / 2);
        Self { window, limit: self.limit - self.limit % (2 * window), ..self }
    }

    pub fn is_generated(&self) -> bool {
        self.file.is_none()
    }

    /// The tokens that have been given, and a guess at all that will be.
    pub fn progress(&self) -> [usize; 2] {
        let all = self.file.as_ref().map_or(self.limit, Tokens::guess_total);
        [self.given, all.min(self.limit).max(self.given)]
    }

    /// `on_generated` is told how many tokens have been generated so far.
    pub fn next_batch(
        &mut self,
        original: &Decoder,
        on_generated: &dyn Fn(usize),
    ) -> Result<Option<Batch>> {
        let left = self.limit - self.given;
        let mut length = self.window.min(left);
        let mut windows = left.min(BATCH_TOKENS) / length.max(1);
        if length < LEAST_WINDOW_TOKENS {
            return Ok(None);
        }
        let tokens = match &mut self.file {
            None => {
                let (first, given) = (self.given / self.window, self.given);
                generate(original, first..first + windows, length, &|at| {
                    on_generated(given + at * windows)
                })?
            }
            Some(file) => {
                file.fill(windows * length)?;
                // A file's last, short window is left out, unless it is the only one.
                length = if self.given == 0 { length.min(file.ready.len()) } else { length };
                windows = windows.min(file.ready.len() / length);
                let mut tokens = Vec::from_iter(file.ready.drain(..windows * length));
                if let Some(start) = file.tokenizer.start_token {
                    tokens.iter_mut().step_by(length).for_each(|token| *token = start);
                }
                tokens
            }
        };
        self.given += tokens.len();
        Ok((windows > 0).then_some(Batch { tokens, length }))
    }
}

/// The tokens of a file in UTF-8, or in UTF-16 with a byte-order mark.
struct Tokens {
    path: PathBuf,
    /// `None` after its end.
    file: Option<File>,
    decoder: encoding_rs::Decoder,
    tokenizer: Tokenizer,
    /// The end of what has been tokenized, and what has not.
    context: String,
    pending: String,
    ready: VecDeque<u32>,
    file_bytes: u64,
    read_bytes: u64,
    read_tokens: usize,
}

impl Tokens {
    fn open(path: &Path, tokenizer: impl FnOnce() -> Result<Tokenizer>) -> Result<Self> {
        let file =
            File::open(path).map_err(|error| Error::unreadable(error).context(path.display()))?;
        let tokenizer = tokenizer()?;
        Ok(Self {
            path: path.to_owned(),
            file_bytes: file.metadata().map_or(0, |own| own.len()),
            file: Some(file),
            decoder: encoding_rs::UTF_8.new_decoder(),
            context: String::new(),
            pending: String::new(),
            ready: tokenizer.start_token.into_iter().collect(),
            tokenizer,
            read_bytes: 0,
            read_tokens: 0,
        })
    }

    fn guess_total(&self) -> usize {
        (self.read_tokens as f64 * (self.file_bytes as f64 / self.read_bytes as f64).max(1.0))
            as usize
    }

    /// Reads until so many tokens are ready, or the file ends.
    fn fill(&mut self, count: usize) -> Result<()> {
        while self.ready.len() < count && self.file.is_some() {
            self.read_piece().map_err(|error| error.context(self.path.display()))?;
        }
        Ok(())
    }

    fn read_piece(&mut self) -> Result<()> {
        let mut bytes = Vec::new();
        if let Some(file) = &self.file {
            file.take(PIECE_BYTES).read_to_end(&mut bytes).map_err(Error::unreadable)?;
        }
        let is_last = (bytes.len() as u64) < PIECE_BYTES;
        self.file.take_if(|_| is_last);
        self.read_bytes += bytes.len() as u64;
        // No byte becomes more than three.
        self.pending.reserve(3 * bytes.len() + 16);
        let (result, _) =
            self.decoder.decode_to_string_without_replacement(&bytes, &mut self.pending, is_last);
        if result != encoding_rs::DecoderResult::InputEmpty || self.pending.contains('\0') {
            return Err(Error::input(
                "is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8",
            ));
        }
        let end = if is_last { self.pending.len() } else { last_cut(&self.pending) };
        let piece =
            String::from_iter(self.pending.drain(..end)).replace("\r\n", "\n").replace('\r', "\n");
        let known = self.tokenizer.encode(&self.context)?;
        let tokens = match self
            .tokenizer
            .encode(&format!("{}{piece}", self.context))?
            .strip_prefix(&known[..])
        {
            Some(tokens) => tokens.to_vec(),
            None => self.tokenizer.encode(&piece)?,
        };
        self.context = piece
            [piece.floor_char_boundary(piece.len().saturating_sub(CONTEXT_BYTES))..]
            .to_owned();
        self.read_tokens += tokens.len();
        self.ready.extend(tokens);
        Ok(())
    }
}

/// Before the last space between two letters, which no token crosses. A text without one is cut before
/// its last character, and never inside a line end.
fn last_cut(text: &str) -> usize {
    let is_between_words = |at: &usize| {
        text[..*at].ends_with(char::is_alphabetic)
            && text[at + 1..].starts_with(char::is_alphabetic)
    };
    let last = text.floor_char_boundary(text.len().saturating_sub(1));
    let last = last - usize::from(text[..last].ends_with('\r'));
    text.rmatch_indices(' ').map(|(at, _)| at).find(is_between_words).unwrap_or(last)
}
