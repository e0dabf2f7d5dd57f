//! The long lists of a header, which are read only when they are asked for: those of a tokenizer.

use std::fs::File;

use super::source::Source;
use super::{Gguf, Value};
use crate::error::{Error, Result};

impl Gguf {
    pub(crate) fn texts(&self, key: &str) -> Result<Vec<String>> {
        let text = |value| if let Value::Text(text) = value { Some(text) } else { None };
        self.list(key, text)
    }

    pub(crate) fn numbers(&self, key: &str) -> Result<Vec<f64>> {
        self.list(key, |value| if let Value::Number(number) = value { Some(number) } else { None })
    }

    fn list<T>(&self, key: &str, entry: impl Fn(Value) -> Option<T>) -> Result<Vec<T>> {
        let file = File::open(&self.files[0]).map_err(Error::unreadable)?;
        let file_bytes = file.metadata().map_err(Error::unreadable)?.len();
        let mut source = Source::new(file, file_bytes);
        // The magic, the version and the number of tensors.
        source.bytes::<16>()?;
        for _ in 0..source.u64()? {
            if source.name()? == key {
                let entries =
                    source.whole_list()?.and_then(|all| all.into_iter().map(entry).collect());
                return entries.ok_or_else(|| {
                    Error::input(format!("`{key}` is not the list that it should be"))
                });
            }
            source.value()?;
        }
        Err(Error::input(format!("it lacks `{key}`")))
    }
}
