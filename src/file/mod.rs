//! Files as people save them, read within limits, and files written whole or not at all.
//!
//! A public `load` or `save` is generic over its path, so it only passes that on to a plain
//! function. Otherwise every crate that calls it would compile the whole parser again.

mod as_text;
mod draft;
mod hub;
mod json;
mod kind;
mod stream;
mod text;
mod turn;
mod write;
mod yaml;

pub(crate) use as_text::stored_as_text;
pub(crate) use hub::{listed, model_folder, names_in};
pub(crate) use json::with_non_finite_quoted;
pub use kind::FileKind;
pub(crate) use stream::is_stream;
pub(crate) use text::{MAX_FILE_BYTES, check_is_local, read_text, read_text_within};
pub(crate) use turn::{Turn, open_lock};
#[cfg(feature = "cuda")]
pub(crate) use write::write_whole;
pub(crate) use yaml::{ExactKeys, check_schema, parse_migrated, parse_yaml, read_yaml, to_yaml};
