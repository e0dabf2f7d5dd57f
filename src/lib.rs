//! The roofline model as a test suite.

// GPU schedules and Jetson clocks are compiled into every build, and some of their parts have no
// caller without `cuda` or `opencl`. What is really unused shows in a build that has both.
#![cfg_attr(not(all(feature = "cuda", feature = "opencl")), allow(dead_code, unused_imports))]

mod backend;
mod device;
mod error;
#[cfg(feature = "cli")]
mod explore;
mod file;
mod fit;
mod format;
mod gate;
mod model;
mod network;
mod op;
mod progress;
mod report;
mod sensitivity;
mod sweep;
mod timing;
mod units;

pub use backend::{Device, SelfCheck, SelfTest};
pub use device::{DeviceStatus, Profile, Spec, Unit};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "cli")]
pub use explore::Explorer;
pub use fit::{Fit, Timings};
pub use format::{ErrorBound, Format, Noise, OutputError, Plan, Scheme};
pub use gate::{
    Baseline, Benchmark, Call, Case, CaseResult, Gate, KernelTest, Outcome, Run, Suite, Timing,
    Verdict, Work,
};
pub use model::{Estimate, LevelBound, Limit};
pub use network::{
    KindShare, Logits, Network, OperatorEstimate, OperatorKind, Phase, Setting, Step, StepEstimate,
    StepOperator,
};
pub use op::{Cost, Op, Workload};
pub use progress::Progress;
pub use report::{Fleet, Page};
pub use sensitivity::{Analysis, Layer, Role, Sensitivity};
pub use sweep::{PrecisionSweep, SparsitySweep};
pub use units::{Bytes, BytesPerSecond, Flops, FlopsPerSecond, Seconds};
