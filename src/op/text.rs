//! Workload text: `op:key=value,...`, in any key order and letter case.

use std::fmt;
use std::num::IntErrorKind;
use std::str::FromStr;

use super::spmm::Sparsity;
use super::{
    Attention, Axis, Conv2d, Elementwise, Matmul, Norm, Op, Shape, Softmax, Spmm, Workload,
};
use crate::error::{Error, Result};
use crate::file::stored_as_text;
use crate::format::Format;

/// Far above any real workload, and short enough to quote in a message.
const MAX_TEXT_BYTES: usize = 1024;

fn shape_keys(op: Op) -> &'static [&'static str] {
    match op {
        Op::Gemv => &["n", "k"],
        Op::Gemm => &["m", "n", "k", "batch", "bias"],
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => &["n"],
        Op::Softmax => &["rows", "cols", "fused"],
        Op::Layernorm | Op::Rmsnorm => &["rows", "cols"],
        Op::Conv2d => &[
            "batch", "c_in", "h", "w", "c_out", "kernel", "stride", "pad", "dilation", "groups",
            "bias",
        ],
        Op::Attention => &[
            "batch", "heads", "kv_heads", "q_len", "kv_len", "head_dim", "v_dim", "causal",
            "window", "fused",
        ],
        Op::Spmm => &["m", "n", "k", "sparsity"],
    }
}

/// Those of [`shape_keys`] that have no default.
fn needed_keys(op: Op) -> impl Iterator<Item = &'static str> {
    const OPTIONAL: &[&str] = &[
        "batch", "bias", "fused", "stride", "pad", "dilation", "groups", "kv_heads", "kv_len",
        "v_dim", "causal", "window",
    ];
    shape_keys(op).iter().copied().filter(|key| !OPTIONAL.contains(key))
}

fn needs(op: Op) -> String {
    format!("{op} needs {}", Vec::from_iter(needed_keys(op)).join(", "))
}

fn shape(op: Op, keys: &Keys) -> Result<Shape> {
    let size = |key| keys.size(key, None);
    Ok(match op {
        Op::Gemv => Shape::Matmul(Matmul::gemv(size("n")?, size("k")?)),
        Op::Gemm => Shape::Matmul(Matmul {
            batch: keys.size("batch", Some(1))?,
            bias: keys.switch("bias", false)?,
            ..Matmul::gemm(size("m")?, size("n")?, size("k")?)
        }),
        Op::Add | Op::AddMul | Op::Gelu | Op::SiluMul => {
            Shape::Elementwise(Elementwise::of(op, size("n")?))
        }
        Op::Softmax => Shape::Softmax(Softmax {
            rows: size("rows")?,
            cols: size("cols")?,
            fused: keys.switch("fused", true)?,
        }),
        Op::Layernorm | Op::Rmsnorm => Shape::Norm(Norm::of(op, size("rows")?, size("cols")?)),
        Op::Conv2d => Shape::Conv2d(conv2d(keys)?),
        Op::Attention => Shape::Attention(attention(keys)?),
        Op::Spmm => Shape::Spmm(Spmm {
            m: size("m")?,
            n: size("n")?,
            k: size("k")?,
            sparsity: Sparsity::parse(keys.get("sparsity").ok_or_else(|| missing("sparsity"))?)?,
        }),
    })
}

fn conv2d(keys: &Keys) -> Result<Conv2d> {
    let (c_in, sizes) = (keys.size("c_in", None)?, [keys.size("h", None)?, keys.size("w", None)?]);
    let (c_out, kernel) = (keys.size("c_out", None)?, keys.pair("kernel", None)?);
    let (stride, pad) = (keys.pair("stride", Some(1))?, keys.pair("pad", Some(0))?);
    let dilation = keys.pair("dilation", Some(1))?;
    let axis = |at: usize| Axis {
        size: sizes[at],
        kernel: kernel[at],
        stride: stride[at],
        pad: pad[at],
        dilation: dilation[at],
    };
    Ok(Conv2d {
        batch: keys.size("batch", Some(1))?,
        c_in,
        c_out,
        axes: [0, 1].map(axis),
        groups: keys.size("groups", Some(1))?,
        bias: keys.switch("bias", false)?,
    })
}

fn attention(keys: &Keys) -> Result<Attention> {
    let (heads, q_len) = (keys.size("heads", None)?, keys.size("q_len", None)?);
    let head_dim = keys.size("head_dim", None)?;
    let window = keys.get("window").filter(|text| *text != "none");
    Ok(Attention {
        batch: keys.size("batch", Some(1))?,
        heads,
        kv_heads: keys.size("kv_heads", Some(heads))?,
        q_len,
        kv_len: keys.size("kv_len", Some(q_len))?,
        head_dim,
        v_dim: keys.size("v_dim", Some(head_dim))?,
        causal: keys.switch("causal", false)?,
        window: window.map(|_| keys.size("window", None)).transpose()?,
        fused: keys.switch("fused", true)?,
    })
}

/// `text` is all or a part of `value`, which must be what `wanted` says.
fn whole_number(key: &str, text: &str, value: &str, wanted: &str) -> Result<u64> {
    text.trim().replace('_', "").parse::<u64>().map_err(|error| {
        Error::input(match error.kind() {
            IntErrorKind::PosOverflow => format!("`{key}` does not fit in 64 bits"),
            _ => format!("`{key}` must be {wanted}, not `{value}`"),
        })
    })
}

fn missing(key: &str) -> Error {
    Error::input(format!("`{key}` is missing"))
}

/// The `key=value` pairs of one workload, each known to its operator and given once.
struct Keys<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Keys<'a> {
    fn parse(op: Op, text: &'a str) -> Result<Self> {
        let valid = || shape_keys(op).iter().copied().chain(["format", "act"]);
        let mut keys = Self(Vec::new());
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let Some((key, value)) = pair.split_once('=') else {
                let example = match keys.0.last() {
                    Some(("sparsity", _)) => "0.9, not 0,9",
                    Some(("kernel" | "stride" | "pad" | "dilation", _)) => "1x7, not 1,7",
                    _ => "4096, not 4,096",
                };
                return Err(Error::input(format!(
                    "`{pair}` is not key=value (commas separate keys, so write {example})"
                )));
            };
            let key = key.trim();
            if !valid().any(|name| name == key) {
                return Err(Error::unknown(&format!("{op} key"), key, valid()));
            }
            if keys.get(key).is_some() {
                return Err(Error::input(format!("`{key}` is given twice")));
            }
            keys.0.push((key, value.trim()));
        }
        Ok(keys)
    }

    fn workload(&self, op: Op) -> Result<Workload> {
        let format = self.format("format", Format::F32)?;
        Workload::new(shape(op, self)?, format, self.format("act", format.default_act())?)
    }

    fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    fn size(&self, key: &str, default: Option<u64>) -> Result<u64> {
        let Some(text) = self.get(key) else {
            return default.ok_or_else(|| missing(key));
        };
        whole_number(key, text, text, "a whole number of at least 1")
    }

    /// `3` for both the height and the width, or `1x7`.
    fn pair(&self, key: &str, default: Option<u64>) -> Result<[u64; 2]> {
        let Some(text) = self.get(key) else {
            return default.map(|both| [both; 2]).ok_or_else(|| missing(key));
        };
        let (height, width) = text.split_once('x').unwrap_or((text, text));
        let number = |part| whole_number(key, part, text, "a whole number, or two such as 1x7");
        Ok([number(height)?, number(width)?])
    }

    fn switch(&self, key: &str, default: bool) -> Result<bool> {
        match self.get(key) {
            None => Ok(default),
            Some("1" | "true") => Ok(true),
            Some("0" | "false") => Ok(false),
            Some(text) => Err(Error::input(format!("`{key}` must be 0 or 1, not `{text}`"))),
        }
    }

    fn format(&self, key: &str, default: Format) -> Result<Format> {
        self.get(key).map_or(Ok(default), str::parse)
    }
}

impl Op {
    /// The keys of its shape, which leave out `format` and `act`.
    pub(crate) fn keys(self) -> &'static [&'static str] {
        shape_keys(self)
    }
}

impl Workload {
    /// From keys that are the operator's own, each given once, with values in lower case.
    pub(crate) fn from_keys(op: Op, keys: &[(&str, String)]) -> Result<Self> {
        Keys(keys.iter().map(|(key, value)| (*key, value.as_str())).collect()).workload(op)
    }

    /// What [`Workload::from_keys`] says when it lacks this key.
    pub(crate) fn missing_key(key: &str) -> Error {
        missing(key)
    }
}

impl FromStr for Workload {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::input(format!("a workload is at most {MAX_TEXT_BYTES} bytes long")));
        }
        let lower = text.to_lowercase();
        let parse = || {
            let (op, keys) = lower.split_once(':').ok_or_else(|| {
                let example = "such as gemv:n=4096,k=4096,format=f16";
                let hint = lower.parse().map_or(example.into(), |op| format!("and {}", needs(op)));
                Error::input(format!("expected op:key=value,... {hint}"))
            })?;
            let op: Op = op.parse()?;
            let keys = Keys::parse(op, keys)?;
            keys.workload(op).map_err(|error| {
                match needed_keys(op).any(|key| error == missing(key)) {
                    true => error.and(needs(op)),
                    false => error,
                }
            })
        };
        parse().map_err(|error| error.context(format!("workload `{}`", text.trim())))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{}:", self.op());
        for (key, value) in self.shape().operator().keys() {
            text += &format!("{key}={value},");
        }
        for (key, value) in self.shape().operator().other_keys() {
            text += &format!("{key}={value},");
        }
        text += &format!("format={}", self.format());
        if self.act() != self.format().default_act() {
            text += &format!(",act={}", self.act());
        }
        f.pad(&text)
    }
}

impl FromStr for Op {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = || Op::ALL.iter().copied();
        all()
            .find(|op| op.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::unknown("operator", text.trim(), all().map(Op::name)))
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

stored_as_text!(Op, Workload);
