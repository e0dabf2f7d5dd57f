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
    /// `inputs` are the files that the command reads.
    pub fn check<'a>(&self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        rooftest::check_destination(path)?;
        check_is_no_input(path, "page", "--html", inputs)
    }

    /// Refuses two outputs in one file. `others` are the command's other outputs, by their flags.
    pub fn check_differs_from(&self, others: &[(&str, &Option<PathBuf>)]) -> Result<()> {
        let all = others.iter().copied().chain([("--html", &self.html)]);
        let named = Vec::from_iter(all.filter_map(|(flag, path)| Some((flag, path.as_ref()?))));
        for (index, (flag, path)) in named.iter().enumerate() {
            if let Some((first, _)) = named[..index].iter().find(|(_, one)| is_same(one, path)) {
                return Err(Failure::Usage(format!(
                    "{}: {flag} would overwrite what {first} writes; give each a file of its own",
                    path.display()
                )));
            }
        }
        Ok(())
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
    let Some(input) = inputs.into_iter().find(|input| is_same(input, output)) else {
        return Ok(());
    };
    let (output, input) = (output.display(), input.display());
    Err(Failure::Usage(format!(
        "{output}: the {what} would overwrite the input {input}; give {flag} another file"
    )))
}

fn is_same(a: &Path, b: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    real(a).is_some_and(|path| Some(path) == real(b))
}
