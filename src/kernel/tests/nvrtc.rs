//! Every program compiles with the NVRTC of each JetPack, to the instructions that it should have.
//!
//! `ROOFTEST_WHEELS` names a folder in which pip has unpacked NVIDIA's wheels, under `11`, `12` and `13`,
//! with nvdisasm in the last, and in which conda-forge's toolkits are under `11.3` and `11.5`.
//! `.ci/run nvrtc` sets that up and runs these tests.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use rstest::rstest;

use crate::backend::gpu::cuda::nvrtc::{Compiler, Nvrtc};
use crate::backend::gpu::cuda::self_test;
use crate::backend::gpu::driver::{Capabilities, Dialect};
use crate::backend::gpu::machine::{Machine, size};
use crate::backend::gpu::probes;
use crate::backend::gpu::program::GpuProgram;
use crate::device::{Level, Target, Unit};
use crate::format::Format;
use crate::kernel::GpuSchedule;
use crate::kernel::conformance::families;
use crate::kernel::gpu::{GpuKernel, variants};
use crate::op::{Family, Op};
use crate::units::Bytes;

/// Orin and Hopper: the targets that the kernels are tuned for.
const WITHOUT_SPILLS: [u32; 2] = [87, 90];
/// The nvdisasm of CUDA 13 reads nothing older.
const OLDEST_DISASSEMBLED: u32 = 75;

/// An Orin's scheduler can issue so many instructions while its tensor core does one product.
const ORIN_PRODUCT_CYCLES: f64 = 8.0;

/// An opcode, and the modifiers that it must have: `LDG.128` matches `LDG.E.128.CONSTANT`.
type Instruction = &'static str;

fn of_unit(unit: Unit, level: u32) -> Instruction {
    match unit {
        Unit::TensorF16 if level < 80 => "HMMA.F32",
        Unit::TensorI8 if level < 80 => "IMMA",
        Unit::FmaF32 => "FFMA",
        Unit::DotI8 => "IDP.4A",
        Unit::TensorF16 => "HMMA.16816.F32",
        Unit::TensorBf16 => "HMMA.16816.F32.BF16",
        Unit::TensorTf32 => "HMMA.1688.F32.TF32",
        Unit::TensorI8 => "IMMA.16832",
        other => panic!("no instruction is listed for {other}"),
    }
}

/// All of them take minutes, so each format's headers meet only the boards of JetPack 5 and 6. The
/// others get a format of each kind, unless `ROOFTEST_EVERY_FORMAT` is set.
const WITH_EVERY_FORMAT: [(&str, u32); 3] = [(NVRTC_11_3, 72), (NVRTC_11_5, 87), (NVRTC_12, 87)];

fn is_compiled(family: Family, target: (&str, u32)) -> bool {
    let is_sampled = match family.op {
        Op::Gemv | Op::Gemm => [Format::F16, Format::Int8, Format::Q4_0].contains(&family.format),
        _ => family.format == Format::F16,
    };
    // The K-quants and their like share one GEMM, so q6_k stands for them before JetPack 6.
    let is_shared =
        family.op == Op::Gemm && family.format.quant().is_some() && family.format != Format::Q6K;
    is_sampled
        || target == (NVRTC_12, 87)
        || (WITH_EVERY_FORMAT.contains(&target) && !is_shared)
        || env::var_os("ROOFTEST_EVERY_FORMAT").is_some()
}

/// The widened GEMMs share one source, so JetPack 6 alone gets them all, and the other compilers one.
fn is_widened_compiled(family: Family, variant: &str, target: (&str, u32)) -> bool {
    target == (NVRTC_12, 87)
        || (target.1 <= 87 && family.format == Format::Q4_0 && variant == "widened_128x256")
        || env::var_os("ROOFTEST_EVERY_FORMAT").is_some()
}

/// Every program at a level, once, with what its machine code must have from Turing on.
fn programs(library: &str, level: u32) -> Vec<(GpuProgram, Vec<Instruction>)> {
    let machine = Machine::new(size(8), Bytes::new(2 << 20));
    let shared_kib = match level {
        ..70 => 48,
        70..75 => 96,
        75..80 => 64,
        80..90 => 163,
        _ => 227,
    };
    let device = Capabilities {
        machine,
        dialect: Dialect::Cuda,
        level,
        shared_bytes_per_block: shared_kib << 10,
        integrated: true,
    };
    let mut all = vec![(self_test::program(), Vec::new())];
    for (probe, dispatch) in probes::probes(device, 1).unwrap() {
        let wanted = match probe.target {
            Target::Bandwidth { level: Level::Shared, .. } => vec!["LDS.128"],
            Target::Bandwidth { .. } => vec!["LDG.128"],
            Target::Rate { unit, .. } => vec![of_unit(unit, level)],
            Target::Launch => Vec::new(),
        };
        all.push((dispatch.launches[0].program.clone(), wanted));
    }
    for family in families().filter(|family| is_compiled(*family, (library, level))) {
        for variant in variants(family, device) {
            let is_widened = variant.name.starts_with("widened");
            if is_widened && !is_widened_compiled(family, &variant.name, (library, level)) {
                continue;
            }
            let on_tensor_cores = !matches!(variant.unit, Unit::FmaF32 | Unit::DotI8);
            let shared_load = if on_tensor_cores { "LDSM" } else { "LDS.128" };
            let op = match (family.op, &variant.schedule) {
                (_, GpuSchedule::Conv(_) | GpuSchedule::ConvTranspose(_)) => Op::Gemm,
                (op, _) => op,
            };
            let wanted = match op {
                Op::Attention if on_tensor_cores => {
                    vec!["LDGSTS.128", "LDSM.MT88", of_unit(variant.unit, level)]
                }
                Op::Attention => vec!["LDG.128", "LDS.128", "FFMA"],
                Op::Gemm if is_widened => {
                    vec!["LDGSTS.128", "LDSM", "HFMA2", of_unit(variant.unit, level), "STG.128"]
                }
                Op::Gemm if level < 80 => vec!["LDG.128", of_unit(variant.unit, level), "STG.128"],
                Op::Gemm => {
                    vec!["LDGSTS.128", shared_load, of_unit(variant.unit, level), "STG.128"]
                }
                Op::Gemv => vec!["LDG.128", of_unit(variant.unit, level), "SHFL"],
                _ => vec!["LDG.128", "STG.128"],
            };
            let mut own = variant.schedule.programs(family).into_iter();
            all.push((own.next().unwrap(), wanted));
            all.extend(own.map(|helper| (helper, Vec::new())));
        }
    }
    let mut distinct = Vec::new();
    for program in all {
        if !distinct.contains(&program) {
            distinct.push(program);
        }
    }
    distinct
}

fn has(listing: &str, instruction: Instruction) -> bool {
    listing.split_whitespace().any(|word| {
        word.split('.').next() == instruction.split('.').next()
            && instruction.split('.').all(|part| word.split('.').any(|own| own == part))
    })
}

/// From the last load of weights, which starts a block, to the branch that ends it.
fn instructions_for_each_product(listing: &str) -> f64 {
    let block = &listing[listing.rfind("LDSM").unwrap()..];
    let block = &block[..block.find("BRA").unwrap()];
    block.matches(';').count() as f64 / block.matches("HMMA").count() as f64
}

/// The bytes of local memory that ptxas reports: arrays kept out of registers, and spills.
fn local_bytes(log: &str) -> Option<u64> {
    let line = log.lines().find(|line| line.contains("bytes spill stores"))?;
    Some(line.split_whitespace().filter_map(|word| word.parse::<u64>().ok()).sum())
}

fn in_wheels(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("ROOFTEST_WHEELS").expect("ROOFTEST_WHEELS is not set")).join(path)
}

fn disassemble(cubin: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, cubin).unwrap();
    let mut nvdisasm = Command::new(in_wheels("13/nvidia/cu13/bin/nvdisasm"));
    let output =
        nvdisasm.args(["--print-code", "--no-dataflow"]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn faults(compiler: &Compiler, program: &GpuProgram, wanted: &[Instruction]) -> Vec<String> {
    // NVRTC 11.3 lacks this option.
    let verbose = WITHOUT_SPILLS.contains(&compiler.level()).then_some("--ptxas-options=-v");
    let (cubin, log) = match compiler.compile(program, verbose.as_slice()) {
        Ok(compiled) => compiled,
        Err(error) => return vec![error.to_string()],
    };
    let mut faults = Vec::new();
    if !cubin.starts_with(b"\x7fELF") {
        faults.push("the image is no cubin".to_owned());
    }
    if WITHOUT_SPILLS.contains(&compiler.level()) && local_bytes(&log) != Some(0) {
        faults.push(format!("it uses local memory:\n{log}"));
    }
    if compiler.level() >= OLDEST_DISASSEMBLED && !wanted.is_empty() {
        let listing = disassemble(&cubin);
        let missing = wanted.iter().filter(|instruction| !has(&listing, instruction));
        faults.extend(missing.map(|instruction| format!("it has no {instruction}")));
        if program.entry.starts_with("gemm_widened_128") && compiler.level() == 87 {
            let each = instructions_for_each_product(&listing);
            if each > ORIN_PRODUCT_CYCLES {
                faults.push(format!("its loop has {each:.1} instructions for each product"));
            }
        }
    }
    faults
}

/// JetPack 5 has 11.4, which lies between these two. The first has no target for an Orin.
const NVRTC_11_3: &str = "11.3/lib/libnvrtc.so.11.2";
const NVRTC_11_5: &str = "11.5/lib/libnvrtc.so.11.2";
const NVRTC_11: &str = "11/nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2";
const NVRTC_12: &str = "12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12";
const NVRTC_13: &str = "13/nvidia/cu13/lib/libnvrtc.so.13";

#[rstest]
#[case::nvrtc_11_3_sm_72(NVRTC_11_3, 72)]
#[case::nvrtc_11_3_sm_86(NVRTC_11_3, 86)]
#[case::nvrtc_11_5_sm_87(NVRTC_11_5, 87)]
#[case::nvrtc_11_sm_53(NVRTC_11, 53)]
#[case::nvrtc_11_sm_72(NVRTC_11, 72)]
#[case::nvrtc_11_sm_87(NVRTC_11, 87)]
#[case::nvrtc_11_sm_90(NVRTC_11, 90)]
#[case::nvrtc_12_sm_53(NVRTC_12, 53)]
#[case::nvrtc_12_sm_72(NVRTC_12, 72)]
#[case::nvrtc_12_sm_87(NVRTC_12, 87)]
#[case::nvrtc_12_sm_90(NVRTC_12, 90)]
// The only target with the wmma kernels that can be disassembled.
#[case::nvrtc_13_sm_75(NVRTC_13, 75)]
#[case::nvrtc_13_sm_87(NVRTC_13, 87)]
#[case::nvrtc_13_sm_90(NVRTC_13, 90)]
#[case::nvrtc_13_sm_110(NVRTC_13, 110)]
#[ignore = "needs NVIDIA's wheels; `.ci/run nvrtc` runs it"]
fn every_program_compiles_as_it_should(#[case] library: &str, #[case] target: u32) {
    let compiler = Compiler::new(Nvrtc::open(&in_wheels(library)).unwrap(), target, None).unwrap();
    assert_eq!(compiler.level(), target, "{compiler}");
    let programs = programs(library, target);
    let of_program = |(program, wanted): &(GpuProgram, Vec<Instruction>)| {
        let entry = program.entry.clone();
        faults(&compiler, program, wanted).into_iter().map(move |fault| format!("{entry}: {fault}"))
    };
    let faults: Vec<String> = programs.iter().flat_map(of_program).collect();
    println!("{compiler}: {} programs", programs.len());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs NVIDIA's wheels; `.ci/run nvrtc` runs it"]
fn an_nvrtc_with_a_global_lock_is_copied_for_another_thread() {
    let open =
        |library| Compiler::new(Nvrtc::open(&in_wheels(library)).unwrap(), 72, None).unwrap();
    let (old, image) =
        (open(NVRTC_11_3), |one: &Compiler| one.compile(&self_test::program(), &[]).unwrap().0);
    assert_eq!(image(&old.for_another_thread().unwrap()), image(&old));
    assert!(open(NVRTC_11_5).for_another_thread().is_none());
}

#[test]
fn an_instruction_matches_by_its_opcode_and_every_modifier() {
    let listing = "/*0070*/ @P0 LDG.E.128.CONSTANT R4, [R2.64] ;\n/*0080*/ STG.E.64 [R8.64], R4 ;";
    assert!(has(listing, "LDG.128"));
    assert!(!has(listing, "STG.128") && !has(listing, "LDGSTS.128") && !has(listing, "E.128"));
}

#[test]
fn a_spill_is_read_from_the_log_and_a_silent_log_proves_nothing() {
    let log = "ptxas  .  8 bytes stack frame, 4 bytes spill stores, 12 bytes spill loads";
    assert_eq!(local_bytes(log), Some(24));
    assert_eq!(local_bytes(""), None);
}
