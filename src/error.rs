//! The one error type.

use std::fmt::Display;

use crate::text::{printable, printable_lines};

/// A result whose error is rooftest's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a file is wrong, or asks for more than the device holds.
    Input,
    /// The device is not there, or cannot be timed now, so there is no verdict.
    Unavailable,
    /// The device is there and failed: a driver error, a compile error or a broken timer.
    Device,
}

/// What went wrong, as one message for a person.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// An allocation failed, which a smaller one may not.
    is_out_of_memory: bool,
}

impl Error {
    /// Whose problem this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn input(message: impl Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// It goes on from the name of a file or a tensor.
    pub(crate) fn unreadable(cause: std::io::Error) -> Self {
        Self::input(format!("cannot be read: {cause}"))
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn device(message: impl Display) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    #[cfg_attr(not(any(feature = "cuda", test)), expect(dead_code))]
    pub(crate) fn out_of_memory(message: impl Display) -> Self {
        Self { is_out_of_memory: true, ..Self::device(message) }
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        self.is_out_of_memory
    }

    /// `given` is not a valid `what`: names the nearest valid name, or else all of them.
    pub(crate) fn unknown<'a>(
        what: &str,
        given: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let valid: Vec<&str> = valid.into_iter().collect();
        let hint = match nearest(given, &valid) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("expected one of {}", valid.join(", ")),
        };
        Self::input(format!("unknown {what} `{given}`; {hint}"))
    }

    /// Puts the place (a file, a key, a workload) before the message.
    pub(crate) fn context(self, place: impl Display) -> Self {
        Self { message: format!("{}: {}", printable(&place.to_string()), self.message), ..self }
    }

    /// Puts the way on after the message.
    pub(crate) fn and(self, remedy: impl Display) -> Self {
        match self.message.ends_with('?') {
            true => Self::new(self.kind, format!("{} ({remedy})", self.message)),
            false => Self::new(self.kind, format!("{}; {remedy}", self.message)),
        }
    }

    fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = printable_lines(&message.to_string().replace('\t', "    "));
        Self { kind, message, is_out_of_memory: false }
    }
}

/// The start of a text that is too long to quote in a message.
pub(crate) fn excerpt(text: &str, most_chars: usize) -> String {
    match text.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The valid name that `given` is most likely a misspelling of.
pub(crate) fn nearest<'a>(given: &str, valid: &[&'a str]) -> Option<&'a str> {
    const LEAST_SIMILARITY: f64 = 0.5;
    let given = given.to_lowercase();
    let similarity =
        |name: &str| strsim::normalized_damerau_levenshtein(&given, &name.to_lowercase());
    let is_short_for_it = |name: &&str| name.len() > 2 && given.starts_with(name);
    // Reversed, so that the first of equally near names wins.
    (valid.iter().rev())
        .map(|name| (similarity(name), *name))
        .filter(|(score, _)| *score >= LEAST_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
        .or_else(|| valid.iter().copied().find(is_short_for_it))
}
