//! `sweep`: runs of the gate that vary one thing.

use super::destination::Html;
use super::live::{Live, on_all_threads};
use crate::exit::Result;
use crate::output::Output;
use crate::progress::with_bar;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Each format's bytes, predicted and measured speed-up over f16, and output error
    #[command(after_help = super::WORKLOADS)]
    Precision {
        /// Its shape is run in each format [default: a GEMV that suits the device]
        workload: Option<String>,

        #[command(flatten)]
        live: Live,

        #[command(flatten)]
        html: Html,
    },
    /// The sparsity at which spmm beats the dense gemm, predicted and measured
    #[command(mut_arg("threads", on_all_threads))]
    Sparsity {
        /// The side of the square matrices, such as 512 or 4096 [default: 1024, or 4096 on a large GPU]
        #[arg(long, value_name = "N")]
        size: Option<u64>,

        /// f32, f16 or bf16
        #[arg(long, default_value = "f32")]
        format: String,

        #[command(flatten)]
        live: Live,

        #[command(flatten)]
        html: Html,
    },
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    match arguments {
        Arguments::Precision { workload, live, html } => {
            precision(workload.as_deref(), live, html, output)
        }
        Arguments::Sparsity { size, format, live, html } => {
            sparsity(*size, format, live, html, output)
        }
    }
}

fn sparsity(size: Option<u64>, format: &str, live: &Live, html: &Html, output: &Output) -> Result {
    html.check([])?;
    html.save_no_verdict()?;
    let format = format.parse()?;
    let sweep = with_bar(live.gate()?, |gate| gate.sweep_sparsity(size, format))?;
    output.print(&sweep, &sweep)?;
    html.save(|page| Ok(page.sparsity(&sweep)))?;
    Ok(sweep.run().outcome().into())
}

fn precision(workload: Option<&str>, live: &Live, html: &Html, output: &Output) -> Result {
    html.check([])?;
    html.save_no_verdict()?;
    let workload = workload.map(str::parse).transpose()?;
    let sweep = with_bar(live.gate()?, |gate| gate.sweep_precision(workload.as_ref()))?;
    output.print(&sweep, &sweep)?;
    html.save(|page| Ok(page.precision(&sweep)))?;
    Ok(sweep.run().outcome().into())
}
