//! The roofline model as a test suite.
//!
//! rooftest measures a device's roofs, predicts how long a kernel should take, and fails when the
//! measured time is more than 15% off. The `rooftest` command is a thin layer over this library.
//!
//! Counts and bounds need no device:
//!
//! ```
//! use rooftest::{Limit, Spec, Workload};
//!
//! let gemv: Workload = "gemv:n=4096,k=4096,format=f16".parse()?;
//! assert_eq!(gemv.cost().flops().get(), 2 * 4096 * 4096);
//! assert_eq!(Spec::named("jetson-orin-nano-8gb")?.estimate(&gemv).limit(), Limit::Memory);
//! # Ok::<(), rooftest::Error>(())
//! ```
//!
//! A kernel of your own goes under the gate in an ordinary `#[test]`:
//!
//! ```no_run
//! use rooftest::{Call, KernelTest, Work};
//!
//! let n = 1_000_000;
//! let saxpy = Call::cold(Work::new(n, 2 * n, 12 * n), move || {
//!     let (x, mut y) = (vec![1.0f32; n as usize], vec![2.0f32; n as usize]);
//!     move || y.iter_mut().zip(&x).for_each(|(y, x)| *y += 0.5 * x)
//! });
//! KernelTest::new("saxpy").case(saxpy).floor(0.5).assert();
//! ```
//!
//! Timing needs an optimised build. Any other refuses, and prints the lines to add to `Cargo.toml`.
//!
//! # Where to start
//!
//! | To | Start at | Which gives |
//! |---|---|---|
//! | Count FLOPs and bytes | [`Workload`] | [`Cost`] |
//! | Bound a time from a datasheet | [`Spec`] | [`Estimate`] |
//! | Predict it without the device | [`Profile`], from [`Gate::calibrate`] or a [`Fit`] | [`Estimate`] |
//! | Check rooftest's kernels on a [`Device`] | [`Gate`], with a [`Suite`] and perhaps a [`Baseline`] | [`Run`] |
//! | Run a suite as named tests | [`run_tests`] | A test for each case |
//! | Check your own kernels | [`KernelTest`] | [`Run`] |
//! | Gate another tool's measurements | [`Import`] | [`Run`], and of two a [`Comparison`] |
//! | Count and bound a whole network | [`Network`], with a [`Setting`] | [`Step`], [`StepEstimate`] |
//! | Bound a format's error | [`Scheme`] | [`ErrorBound`], [`Noise`] |
//! | Choose a format for each layer | [`Analysis`] | [`Sensitivity`], [`Plan`] |
//! | Measure a quantised model's KL divergence | `Evaluation` | `Accuracy` |
//! | Find the best plan for a budget | `Planner` | `Planned` |
//! | Show results | [`Page`] for HTML, [`Fleet`] for Markdown, [`Run::save_junit`] | Files |
//!
//! A *bound* is the classic roofline, which no kernel beats. A *prediction* is the time of one
//! kernel, from its own calibrated costs.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli`, on by default | The command and its `Explorer`. A dev-dependency is lighter without it |
//! | `accuracy`, with `cli` | The forward pass: `LanguageModel`, `Evaluation`, `Planner`, and a suite's `kl_budget` |
//! | `peers`, with `cli` | OpenBLAS, oneDNN and ggml in [`Gate::benchmark`] |
//! | `cuda` | NVIDIA GPUs. It builds without the toolkit, and needs the driver and NVRTC to run |
//! | `opencl` | Other GPUs, and PoCL |
//!
//! # What later releases keep
//!
//! They keep this API and the JSON keys of what serialises, and they read every file that this one
//! writes. They may add variants and keys. Tables, messages and advice are for people, and their
//! wording may change.

mod backend;
mod device;
mod environment;
mod error;
mod file;
mod format;
mod gate;
mod gguf;
mod harness;
mod kernel;
mod migration;
mod model;
mod network;
mod op;
mod profile;
mod progress;
mod quantize;
mod report;
mod runtime;
mod text;
mod timing;
mod units;

pub use device::{DeviceStatus, Prerequisite, Spec, Unit};
pub use error::{Error, ErrorKind, Result};
pub use file::FileKind;
pub use format::{ErrorBound, Format, Noise, OutputError, Plan, Scheme};
pub use gate::sweep::{PrecisionSweep, SparsitySweep};
pub use gate::{
    Answer, Baseline, Baselines, Benchmark, Call, Case, CaseResult, CountSnapshot, Gate,
    KernelTest, Outcome, Questions, Run, Suite, Timing, Verdict, Work,
};
pub use gate::{Change, Comparison, Contender, Import};
pub use harness::run_tests;
pub use kernel::{Device, SelfCheck, SelfTest};
pub use model::{Estimate, LevelBound, Limit, PredictionBasis, Runtime, RuntimePrediction};
pub use network::{
    FormatOrMix, KindShare, Logits, Mix, Network, OperatorEstimate, OperatorKind, Phase, Setting,
    Step, StepEstimate, StepOperator, Uncounted,
};
pub use op::{Cost, Op, Workload};
pub use profile::Profile;
pub use progress::Progress;
#[cfg(feature = "accuracy")]
pub use quantize::{
    Accuracy, Budget, EncoderModel, Evaluation, LanguageModel, Planned, Planner, Quantized,
    Similarity,
};
pub use quantize::{Analysis, Layer, Role, Sensitivity};
#[cfg(feature = "cli")]
pub use report::explore::Explorer;
pub use report::{Fleet, Page, Report};
pub use runtime::{BenchFit, Boards, Fit, Timings};
pub use units::{Bytes, BytesPerSecond, Flops, FlopsPerSecond, Seconds};
