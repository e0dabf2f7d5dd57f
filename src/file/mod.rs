//! Files as people save them, read within limits, and files written whole or not at all.
//!
//! A public `load` or `save` is generic over its path, so it only passes that on to a plain
//! function. Otherwise every crate that calls it would compile the whole parser again.

mod as_text;
mod text;
mod write;
mod yaml;

pub(crate) use as_text::stored_as_text;
pub(crate) use text::{MAX_FILE_BYTES, check_is_local, read_text, read_text_within};
pub use write::check_destination;
pub(crate) use write::{is_stream, write_whole};
pub(crate) use yaml::{ExactKeys, check_schema, parse_yaml, read_yaml, to_yaml};
