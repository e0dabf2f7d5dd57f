//! A program as one text, since `clBuildProgram` finds headers only on disk.

use std::fmt::Write;

use crate::backend::gpu::program::{GpuProgram, files};

/// `is_pocl` says that the device is a CPU under PoCL, which has Clang's own extensions.
pub(super) fn source(program: &GpuProgram, is_pocl: bool) -> String {
    let mut text = format!("#define POCL {}\n", u8::from(is_pocl));
    expand("program", &program.source("opencl/prelude.h", 0), &mut text);
    text
}

/// Line marks make the compiler's messages name the files of kernels/.
fn expand(name: &str, text: &str, into: &mut String) {
    let _ = writeln!(into, "#line 1 \"{name}\"");
    for (index, line) in text.lines().enumerate() {
        let included = line.strip_prefix("#include \"").and_then(|rest| rest.strip_suffix('"'));
        match files().find(|(file, _)| Some(*file) == included) {
            Some((file, text)) => {
                expand(file, text, into);
                let _ = writeln!(into, "#line {} \"{name}\"", index + 2);
            }
            None => into.extend([line, "\n"]),
        }
    }
}
