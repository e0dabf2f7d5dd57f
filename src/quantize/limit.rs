//! What the plan of a model that is run must meet.

use super::job::check_kl;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub(super) enum Limit {
    /// The most mean divergence of a decoder, in nats.
    Kl(f64),
    /// The least mean cosine similarity of an encoder's embeddings.
    Cosine(f64),
    /// The least share of inputs for which a classifier keeps its top class.
    Agreement(f64),
}

impl Limit {
    /// Refuses a limit that no plan can meet, or that every plan does.
    pub(super) fn check(self) -> Result<()> {
        let (what, least) = match self {
            Self::Kl(nats) => return check_kl(nats),
            Self::Cosine(least) => ("cosine similarity", least),
            Self::Agreement(least) => ("agreement", least),
        };
        if least > 0.0 && least <= 1.0 {
            return Ok(());
        }
        Err(Error::input(format!(
            "a limit on the {what} must be above 0 and at most 1, such as 0.99, not {least}"
        )))
    }

    /// The number that a plan is held to, where this is the usual limit of the model's kind. `given`
    /// must be of the same kind. Without it there is none, unless the threshold `is_free`.
    #[cfg(feature = "accuracy")]
    pub(super) fn or_given(self, given: Option<Self>, is_free: bool) -> Result<Option<f64>> {
        let parts = |limit| match limit {
            Self::Kl(nats) => ("--max-kl", "a decoder", nats),
            Self::Cosine(least) => ("--min-cosine", "an encoder without a classifier", least),
            Self::Agreement(least) => ("--min-agreement", "a classifier", least),
        };
        let (flag, kind, usual) = parts(self);
        match given.map(parts) {
            None => Ok(is_free.then_some(usual)),
            Some((other, _, number)) if other == flag => Ok(Some(number)),
            Some((other, other_kind, _)) => Err(Error::input(format!(
                "`{other}` is for {other_kind}, and the model is {kind}; give `{flag}`"
            ))),
        }
    }
}
