//! A progress bar on standard error, drawn only where that is a terminal.

use indicatif::{ProgressBar, ProgressStyle};
use rooftest::{Gate, Progress};

use crate::text::printable;

type Reporter = Box<dyn Fn(Progress<'_>) + Send + Sync>;

/// Runs `work` on a gate that reports to the bar.
pub fn with_bar<T>(gate: Gate, work: impl FnOnce(&Gate) -> T) -> T {
    with_reporter(|reporter| work(&gate.on_progress(reporter)))
}

/// The bar has no thread of its own, so it draws nothing while samples are taken.
pub fn with_reporter<T>(work: impl FnOnce(Reporter) -> T) -> T {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}%  {wide_msg}");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
    let shown = bar.clone();
    let result = work(Box::new(move |progress| {
        shown.set_length(progress.total().max(1) as u64);
        shown.set_position(progress.done() as u64);
        shown.set_message(printable(progress.activity()));
        shown.force_draw();
    }));
    bar.finish_and_clear();
    result
}
