//! GPU source: the embedded files of kernels/, and the choices that make one entry point of them.

use std::fmt::{Display, Write};
use std::hash::Hasher;

use include_dir::{Dir, include_dir};

/// Each file of kernels/, by the name that `#include` knows it by.
pub(crate) fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/kernels");
    let files = FOLDER.files().chain(FOLDER.dirs().flat_map(Dir::files));
    // An editor's backup must not change the digest.
    let is_source = |name: &str| [".cu", ".cl", ".h"].iter().any(|end| name.ends_with(end));
    files
        .filter_map(|file| Some((file.path().to_str()?, file.contents_utf8()?)))
        .filter(move |(name, _)| is_source(name))
}

/// Changes whenever any GPU source does.
pub(crate) fn source_digest() -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    files().for_each(|(_, text)| hasher.write(text.as_bytes()));
    hasher.finish()
}

/// One entry point.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct GpuProgram {
    /// The name that profilers show: `gemv_f16`.
    pub entry: String,
    defines: Vec<(&'static str, String)>,
    includes: Vec<String>,
}

impl GpuProgram {
    pub(crate) fn new(entry: impl Into<String>, body: &str) -> Self {
        Self { entry: entry.into(), defines: Vec::new(), includes: vec![body.to_owned()] }
    }

    /// The body is compiled after these.
    pub(crate) fn after(mut self, headers: impl IntoIterator<Item = String>) -> Self {
        self.includes.splice(..0, headers);
        self
    }

    pub(crate) fn renamed(self, name: impl Fn(&str) -> String) -> Self {
        Self { entry: name(&self.entry), ..self }
    }

    pub(crate) fn define(mut self, name: &'static str, value: impl Display) -> Self {
        self.defines.push((name, value.to_string()));
        self
    }

    /// The text to compile, with [`files`] as its headers.
    pub(crate) fn source(&self, prelude: &str, level: u32) -> String {
        let mut text = format!("#define ENTRY {}\n#define LEVEL {level}\n", self.entry);
        for (name, value) in &self.defines {
            let _ = writeln!(text, "#define {name} {value}");
        }
        for file in
            [prelude, "common.h"].into_iter().chain(self.includes.iter().map(String::as_str))
        {
            let _ = writeln!(text, "#include \"{file}\"");
        }
        text
    }
}
