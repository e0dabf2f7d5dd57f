//! `compare`: what changed between two stored runs, or between two files or builds in llama.cpp.

use std::path::PathBuf;

use rooftest::{Comparison, Contender, Format, Network, Phase, Run, Runtime, Setting};

use super::live::{Live, on_all_threads};
use super::runtime::RuntimeFlags;
use crate::exit::{Exit, Failure, Result};
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("live").multiple(true).requires("runtime").args([
    "llama_cpp_a", "llama_cpp_b", "phase", "context", "kv_format", "gpu_layers", "flash_attention", "device", "threads",
]))]
#[command(mut_arg("threads", on_all_threads))]
#[command(mut_arg("runtime", |arg| arg.help("llama.cpp, to time two GGUF files in it")))]
pub struct Arguments {
    /// The earlier run, as `check --json`, `import -o` or `cargo test` wrote it; with --runtime, a GGUF file
    a: PathBuf,

    /// The later run, or the other GGUF file. Each ratio is its time over A's
    b: PathBuf,

    /// The share by which two times may differ and still be the same
    #[arg(long, default_value_t = Comparison::DEFAULT_TOLERANCE, allow_negative_numbers = true)]
    #[arg(value_parser = super::parse_share)]
    tolerance: f64,

    #[command(flatten)]
    runtime: RuntimeFlags,

    /// The folder of the llama-bench that runs A [default: ROOFTEST_LLAMA_CPP, or else the PATH]
    #[arg(long, value_name = "FOLDER")]
    llama_cpp_a: Option<PathBuf>,

    /// The same for B
    #[arg(long, value_name = "FOLDER")]
    llama_cpp_b: Option<PathBuf>,

    /// prefill or decode [default: both]
    #[arg(long)]
    phase: Option<Phase>,

    /// Tokens of the prompt, or in the cache [default: 512, or the network's limit if less]
    #[arg(long, value_name = "N")]
    context: Option<u64>,

    /// The format of llama.cpp's KV cache [default: f16]
    #[arg(long, value_name = "F")]
    kv_format: Option<Format>,

    /// The layers that llama.cpp gives to the GPU [default: all]
    #[arg(long, value_name = "N")]
    gpu_layers: Option<u64>,

    #[command(flatten)]
    live: Live,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let Arguments { a, b, tolerance, .. } = arguments;
    let comparison = match arguments.runtime.runtime {
        None => Comparison::new(&Run::load(a)?, &Run::load(b)?, *tolerance)?,
        Some(Runtime::LlamaCpp) => compare_live(arguments)?,
        Some(other) => return Err(Failure::Usage(format!("{other} is not run here"))),
    };
    output.print(&comparison, &comparison)?;
    Ok(Exit::Passed)
}

fn compare_live(arguments: &Arguments) -> Result<Comparison> {
    let (a, b) = (Network::load(&arguments.a)?, Network::load(&arguments.b)?);
    let sides = [(&a, &arguments.llama_cpp_a), (&b, &arguments.llama_cpp_b)]
        .map(|(network, folder)| Contender { network, llama_cpp: folder.as_deref() });
    let setting = arguments.runtime.apply(Setting::new());
    let setting = arguments.context.into_iter().fold(setting, Setting::context);
    let setting = arguments.kv_format.into_iter().fold(setting, Setting::kv_format);
    let setting = arguments.gpu_layers.into_iter().fold(setting, Setting::gpu_layers);
    let phases = arguments.phase.map_or(vec![Phase::Prefill, Phase::Decode], |phase| vec![phase]);
    Ok(with_bar(arguments.live.gate()?, |gate| {
        gate.compare_in_llama_cpp(sides, &setting, &phases, arguments.tolerance)
    })?)
}
