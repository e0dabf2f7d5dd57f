//! `selftest`: a device's primitives, probes and kernels are right. It measures no time.

use rooftest::{Device, SelfCheck, SelfTest};

use crate::exit::{Exit, Result};
use crate::output::Output;
use crate::table::table;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as primitives or f16::gemv [default: every check]
    #[arg(value_name = "CHECK")]
    checks: Vec<String>,

    /// cpu, cuda:0, opencl:0 or opencl:NAME [default: the first GPU found, or else cpu]
    #[arg(long)]
    device: Option<String>,
}

pub fn run(arguments: &Arguments, output: &Output) -> Result {
    let device = match &arguments.device {
        Some(name) => super::live::parse_device(name)?,
        None => Device::preferred()?,
    };
    let names =
        if arguments.checks.is_empty() { SelfTest::names() } else { arguments.checks.clone() };
    let progress = indicatif::ProgressBar::new(names.len() as u64);
    progress.tick();
    let report = device.self_test(&names, |_| progress.inc(1));
    progress.finish_and_clear();
    let report = report?;

    let checks = report.checks();
    let count = |is: fn(&SelfCheck) -> bool| checks.iter().filter(|check| is(check)).count();
    let (passed, failed) = (count(SelfCheck::passed), count(SelfCheck::failed));
    let rows = checks.iter().map(|check| {
        let verdict = match (check.passed(), check.failed()) {
            (true, _) => "pass",
            (_, true) => "FAIL",
            _ => "skipped",
        };
        [check.name(), verdict, check.detail()].map(str::to_owned)
    });
    let text = format!(
        "{}\n\n{device} ({}): {passed} passed, {failed} failed, {} skipped",
        table(["check", "verdict", "detail"], rows),
        report.device_name(),
        checks.len() - passed - failed,
    );
    output.print(&report, text)?;
    Ok(match (passed, failed) {
        (0, 0) => Exit::NoVerdict,
        (_, 0) => Exit::Passed,
        _ => Exit::Failed,
    })
}
