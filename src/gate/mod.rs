//! The gate: suites, calibration, verdicts and the record of a run.

mod baseline;
mod benchmark;
mod case;
mod family;
mod fitting;
mod floors;
mod judging;
mod own;
mod plan;
mod result;
mod run;
mod runner;
mod sampler;
mod session;
mod subject;
mod suite;
#[cfg(test)]
mod tests;
mod verdict;
mod verified;

pub use baseline::Baseline;
pub(crate) use baseline::{RoofDrift, is_steady};
pub use benchmark::Benchmark;
pub use case::Case;
pub use own::{Call, KernelTest, Timing, Work};
pub use result::CaseResult;
pub(crate) use run::Summary;
pub use run::{Outcome, Run};
pub use runner::Gate;
pub use suite::Suite;
pub use verdict::Verdict;
