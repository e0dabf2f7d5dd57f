//! GPU source: the embedded files of kernels/, and the choices that make one entry point of them.

use std::fmt::{Display, Write};
use std::hash::Hasher;

use crate::format::Format;
use crate::op::Family;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../kernels/", $name)))),*]
    };
}

/// Each file by the name that `#include` knows it by.
pub(super) const FILES: &[(&str, &str)] = embedded![
    "attention/block.h",
    "attention/eights.h",
    "attention/merge.cu",
    "attention/mma.cu",
    "attention/softmax.cu",
    "attention/streams.cu",
    "attention/task.h",
    "attention/tiles.cu",
    "common.h",
    "conv2d/depthwise.cu",
    "conv2d/filters.h",
    "conv2d/patches.cu",
    "conv2d/window.h",
    "cuda/prelude.h",
    "cuda/self_test.cu",
    "elementwise.cu",
    "formats/bf16.h",
    "formats/e2m1.h",
    "formats/f16.h",
    "formats/f32.h",
    "formats/float_weights.h",
    "formats/fp8_e4m3.h",
    "formats/fp8_e5m2.h",
    "formats/int2.h",
    "formats/int4.h",
    "formats/int8.h",
    "formats/integer_blocks.h",
    "formats/mxfp4.h",
    "formats/mxfp6_e2m3.h",
    "formats/mxfp6_e3m2.h",
    "formats/mxfp8_e4m3.h",
    "formats/mxfp8_e5m2.h",
    "formats/mxint8.h",
    "formats/nf4.h",
    "formats/nvfp4.h",
    "formats/pairs.h",
    "formats/pieces.h",
    "formats/q4_0.h",
    "formats/q8_0.h",
    "formats/small_floats.h",
    "formats/tf32.h",
    "gemm.cu",
    "gemm/finish.cu",
    "gemm/gather.h",
    "gemm/mma.h",
    "gemm/output.h",
    "gemm/scales.h",
    "gemm/swizzle.h",
    "gemm/vector.h",
    "gemm/wmma.h",
    "gemv.cu",
    "gemv/totals.h",
    "gemv_blocks.cu",
    "opencl/block_scales.h",
    "opencl/eights.h",
    "opencl/gemm_naive.cl",
    "opencl/gemm_tiled.cl",
    "opencl/prelude.h",
    "opencl/self_test.cl",
    "pointwise.h",
    "probes/bandwidth.cu",
    "probes/rate.cu",
    "probes/serial_bandwidth.cl",
    "probes/serial_rate.cl",
    "probes/shared.cu",
    "probes/wait.cu",
    "quantise.cu",
    "quantise_blocks.cu",
    "rows.cu",
    "rows/layernorm.h",
    "rows/rmsnorm.h",
    "rows/softmax.h",
    "rows/team.h",
    "serial/attention_streams.cl",
    "serial/attention_tiles.cl",
    "serial/cache.h",
    "serial/decoders.h",
    "serial/depthwise.cl",
    "serial/elementwise.cl",
    "serial/exponential.h",
    "serial/gemm.cl",
    "serial/gemv.cl",
    "serial/gemv_blocks.cl",
    "serial/lanes.h",
    "serial/patches.cl",
    "serial/prefetch.h",
    "serial/prepare.cl",
    "serial/rows.cl",
    "serial/spmm.cl",
    "serial/transpose.h",
    "spmm.cu",
];

/// Changes whenever any GPU source does.
pub(super) fn source_digest() -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    FILES.iter().for_each(|(_, text)| hasher.write(text.as_bytes()));
    hasher.finish()
}

/// One entry point.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Program {
    /// The name that profilers show: `gemv_f16`.
    pub entry: String,
    defines: Vec<(&'static str, String)>,
    includes: Vec<String>,
}

impl Program {
    pub(super) fn new(entry: impl Into<String>, body: &str) -> Self {
        Self { entry: entry.into(), defines: Vec::new(), includes: vec![body.to_owned()] }
    }

    /// A body that is compiled after the headers of the family's formats.
    pub(super) fn for_family(stem: &str, body: &str, family: Family) -> Self {
        let Family { format, act, .. } = family;
        let mut entry = format!("{stem}_{format}");
        if act != format.default_act() {
            entry += &format!("_{act}");
        }
        let weights = if format == act { "float_weights" } else { Format::name(format) };
        let includes =
            vec![format!("formats/{act}.h"), format!("formats/{weights}.h"), body.to_owned()];
        Self { entry, defines: Vec::new(), includes }
    }

    pub(super) fn renamed(self, name: impl Fn(&str) -> String) -> Self {
        Self { entry: name(&self.entry), ..self }
    }

    pub(super) fn define(mut self, name: &'static str, value: impl Display) -> Self {
        self.defines.push((name, value.to_string()));
        self
    }

    /// The text to compile, with [`FILES`] as its headers.
    pub(super) fn source(&self, prelude: &str, level: u32) -> String {
        let mut text = format!("#define ENTRY {}\n#define LEVEL {level}\n", self.entry);
        for (name, value) in &self.defines {
            let _ = writeln!(text, "#define {name} {value}");
        }
        for file in
            [prelude, "common.h"].into_iter().chain(self.includes.iter().map(String::as_str))
        {
            let _ = writeln!(text, "#include \"{file}\"");
        }
        text
    }
}
