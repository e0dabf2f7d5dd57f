//! One thin file a command: it reads arguments, calls the library and prints.

mod accept;
mod bench;
mod calibrate;
mod check;
mod compare;
mod corpus;
mod count;
pub mod destination;
mod devices;
mod dims;
mod estimator;
mod evaluate;
mod explore;
mod fit;
mod formats;
mod import;
mod init;
mod live;
mod model;
mod plan;
mod predict;
mod report;
mod runtime;
mod selftest;
mod sensitivity;
mod snapshot;
mod summary;
mod sweep;
mod target;

use rooftest::{Baselines, Workload};

use crate::exit::Result;
use crate::output::Output;

const WORKLOADS: &str = "\
A workload is op:key=value,... with no spaces. Each also takes format (f32) and act.
  gemv                          n k
  gemm                          m n k [batch bias]
  spmm                          m n k sparsity
  add, mul, add_mul, silu_mul   n
  relu, gelu, silu, hard_swish  n
  sigmoid, tanh                 n
  softmax                       rows cols [fused]
  layernorm, rmsnorm            rows cols
  attention                     heads q_len head_dim [batch kv_heads kv_len v_dim causal window fused]
  conv2d                        c_in h w c_out kernel [batch stride pad pad_end dilation groups bias]
  conv_transpose2d              c_in h w c_out kernel [batch stride pad pad_end dilation groups bias output_pad]
  max_pool2d, avg_pool2d        c h w kernel [batch stride pad pad_end dilation]
  resize                        c h w out_h out_w [batch linear]
  concat                        rows cols [parts]";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify, predict and time kernels: the gate
    ///
    /// `--json > run.json` saves the run, for `accept`, `summary` and `report`. ROOFTEST_SUITE,
    /// ROOFTEST_PROFILE, ROOFTEST_BASELINE, ROOFTEST_SPEC and ROOFTEST_STRICT stand in for flags that are not given.
    #[command(after_help = WORKLOADS)]
    Check(check::Arguments),
    /// Take runs into a baseline, for `check --baseline` or `import --baseline`
    Accept(accept::Arguments),
    /// Make a run of what llama-bench, trtexec, ONNX Runtime or Nsight Compute measured
    ///
    /// With a baseline it is a gate. Without one it asserts nothing, and exits with 0.
    Import(import::Arguments),
    /// Show what changed between two stored runs, or time two GGUF files or builds of llama.cpp in turns
    Compare(compare::Arguments),
    /// Set a repository up for the gate: a suite, its counts, a test file and a workflow
    Init(init::Arguments),
    /// Compare a suite's FLOP and byte counts with their reviewed snapshot
    Snapshot(snapshot::Arguments),
    /// Merge the runs of many boards into one Markdown table
    Summary(summary::Arguments),
    /// Measure a device's roofs and its kernels' costs into a profile
    Calibrate(calibrate::Arguments),
    /// Run the gate while one thing varies
    #[command(subcommand)]
    Sweep(sweep::Arguments),
    /// Time kernels beside the measured roofs and other libraries, with no verdict
    #[command(after_help = WORKLOADS)]
    Bench(bench::Arguments),
    /// Count the FLOPs and bytes of workloads
    #[command(after_help = WORKLOADS)]
    Count(count::Arguments),
    /// Give a workload's bound on a device, and its predicted time where calibrated
    ///
    /// Without --device or --profile it is for the first GPU found, or else cpu.
    #[command(after_help = WORKLOADS)]
    Predict(predict::Arguments),
    /// Make a profile from timings that anyone measured, and test it on rows that it did not fit
    Fit(fit::Arguments),
    /// Count a whole network operator by operator, and give its memory and time on a device
    Model(model::Arguments),
    /// Measure each layer's quantisation error in a model's weights, and choose a plan
    Sensitivity(sensitivity::Arguments),
    /// Measure how far a quantised model's predictions are from the original's
    Evaluate(evaluate::Arguments),
    /// Choose each matrix's format for a budget of KL divergence, size or time
    Plan(plan::Arguments),
    /// Make one HTML page of the records of one or many runs
    Report(report::Arguments),
    /// Open a calculator in the browser: devices, networks and formats on a roofline
    Explore(explore::Arguments),
    /// List the devices found, why others are absent, and the catalog
    Devices,
    /// List the bits, range and worst-case error of each number format
    Formats(formats::Arguments),
    /// Check that a device's primitives and kernels are right, without timing them
    Selftest(selftest::Arguments),
}

impl Command {
    pub fn run(self, output: &Output) -> Result {
        match self {
            Command::Check(arguments) => check::run(arguments, output),
            Command::Accept(arguments) => accept::run(&arguments, output),
            Command::Import(arguments) => import::run(arguments, output),
            Command::Compare(arguments) => compare::run(&arguments, output),
            Command::Init(arguments) => init::run(&arguments, output),
            Command::Snapshot(arguments) => snapshot::run(&arguments, output),
            Command::Summary(arguments) => summary::run(&arguments, output),
            Command::Calibrate(arguments) => calibrate::run(&arguments, output),
            Command::Sweep(arguments) => sweep::run(&arguments, output),
            Command::Bench(arguments) => bench::run(&arguments, output),
            Command::Count(arguments) => count::run(&arguments, output),
            Command::Predict(arguments) => predict::run(&arguments, output),
            Command::Fit(arguments) => fit::run(&arguments, output),
            Command::Model(arguments) => model::run(&arguments, output),
            Command::Sensitivity(arguments) => sensitivity::run(&arguments, output),
            Command::Evaluate(arguments) => evaluate::run(&arguments, output),
            Command::Plan(arguments) => plan::run(&arguments, output),
            Command::Report(arguments) => report::run(&arguments, output),
            Command::Explore(arguments) => explore::run(&arguments, output),
            Command::Devices => devices::run(output),
            Command::Formats(arguments) => formats::run(&arguments, output),
            Command::Selftest(arguments) => selftest::run(&arguments, output),
        }
    }
}

/// Those under the current folder, with their candidates where `cargo test` leaves its records.
fn baselines() -> Baselines {
    Baselines::new(Baselines::FOLDER, crate::environment::records())
}

/// Parsed here and not by clap, whose message would quote the text a second time.
fn parse_workloads(texts: &[String]) -> rooftest::Result<Vec<Workload>> {
    texts.iter().map(|text| text.parse()).collect()
}

fn parse_share(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().map_err(|_| "expected a share, such as 0.05 for 5%")
}
