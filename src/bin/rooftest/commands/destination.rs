//! Where a command writes, checked before its long part.

use std::path::{Path, PathBuf};

use rooftest::Page;

use crate::exit::{Failure, Result};

#[derive(clap::Args)]
pub struct Html {
    /// Also write the result as one HTML page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Html {
    /// `others` are the files that the command reads or writes besides.
    pub fn check<'a>(&self, others: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        Page::check_destination(path)?;
        check_is_no_input(path, "page", "--html", others)
    }

    /// `fill` is called only if a page was asked for.
    pub fn save(&self, fill: impl FnOnce(Page) -> rooftest::Result<Page>) -> Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        Ok(fill(Page::new())?.save(path)?)
    }
}

/// `what` is to be written at `output`, which `flag` named.
pub fn check_is_no_input<'a>(
    output: &Path,
    what: &str,
    flag: &str,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let is_output = |input: &&PathBuf| real(input).is_some_and(|path| Some(path) == real(output));
    let Some(input) = inputs.into_iter().find(is_output) else { return Ok(()) };
    let (output, input) = (output.display(), input.display());
    Err(Failure::Usage(format!(
        "{output}: the {what} would overwrite the input {input}; give {flag} another file"
    )))
}
