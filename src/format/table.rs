//! The names and storage layouts of the number formats.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::file::stored_as_text;
use crate::units::Bytes;

/// How a row of a matrix is stored. Rows hold whole blocks, so the last may be padded.
#[derive(Clone, Copy)]
struct Layout {
    block_elements: u64,
    /// The block's scale included.
    block_bytes: u64,
    block_scale_bytes: u64,
    row_scale_bytes: u64,
    tensor_scale_bytes: u64,
}

const fn blocks(block_elements: u64, element_bits: u64, block_scale_bytes: u64) -> Layout {
    let block_bytes = block_scale_bytes + block_elements * element_bits / 8;
    Layout {
        block_elements,
        block_bytes,
        block_scale_bytes,
        row_scale_bytes: 0,
        tensor_scale_bytes: 0,
    }
}

const fn floats(bits: u64) -> Layout {
    blocks(1, bits, 0)
}

const fn scaled_rows(bits: u64) -> Layout {
    Layout { row_scale_bytes: 4, ..blocks(8 / bits, bits, 0) }
}

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident $names:tt $layout:expr;)*) => {
        /// A storage format for numbers. It says nothing of the unit that multiplies them.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $variant,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Format] = &[$(Format::$variant,)*];

            /// The name, then other usual spellings without their separators.
            fn names(self) -> &'static [&'static str] {
                match self {
                    $(Format::$variant => &$names,)*
                }
            }

            fn layout(self) -> Layout {
                match self {
                    $(Format::$variant => $layout,)*
                }
            }
        }
    };
}

formats! {
    /// IEEE binary32.
    F32 ["f32", "fp32", "float32", "float", "single"] floats(32);
    /// TensorFloat-32, stored in four bytes.
    Tf32 ["tf32", "tensorfloat32"] floats(32);
    /// IEEE binary16.
    F16 ["f16", "fp16", "float16", "half"] floats(16);
    /// The upper half of a binary32.
    Bf16 ["bf16", "bfloat16"] floats(16);
    /// 8-bit float with four exponent bits.
    Fp8E4m3 ["fp8_e4m3", "e4m3", "e4m3fn", "float8e4m3fn", "fp8"] floats(8);
    /// 8-bit float with five exponent bits.
    Fp8E5m2 ["fp8_e5m2", "e5m2", "float8e5m2"] floats(8);
    /// Symmetric 8-bit integers with one f32 scale a row.
    Int8 ["int8", "i8", "s8"] scaled_rows(8);
    /// Symmetric 4-bit integers with one f32 scale a row.
    Int4 ["int4", "i4", "s4"] scaled_rows(4);
    /// Symmetric 2-bit integers with one f32 scale a row.
    Int2 ["int2", "i2", "s2"] scaled_rows(2);
    /// GGUF blocks of 32 8-bit integers and an f16 scale.
    Q8_0 ["q8_0"] blocks(32, 8, 2);
    /// GGUF blocks of 32 4-bit integers and an f16 scale.
    Q4_0 ["q4_0"] blocks(32, 4, 2);
    /// Blocks of 64 4-bit normal quantiles and an f32 scale.
    Nf4 ["nf4"] blocks(64, 4, 4);
    /// Microscaling blocks of 32 E4M3 values and a power-of-two scale.
    Mxfp8E4m3 ["mxfp8_e4m3", "mxfp8"] blocks(32, 8, 1);
    /// Microscaling blocks of 32 E5M2 values.
    Mxfp8E5m2 ["mxfp8_e5m2"] blocks(32, 8, 1);
    /// Microscaling blocks of 32 E3M2 values.
    Mxfp6E3m2 ["mxfp6_e3m2"] blocks(32, 6, 1);
    /// Microscaling blocks of 32 E2M3 values.
    Mxfp6E2m3 ["mxfp6_e2m3"] blocks(32, 6, 1);
    /// Microscaling blocks of 32 E2M1 values.
    Mxfp4 ["mxfp4", "mxfp4e2m1"] blocks(32, 4, 1);
    /// Microscaling blocks of 32 8-bit integers.
    Mxint8 ["mxint8"] blocks(32, 8, 1);
    /// Blocks of 16 E2M1 values and an E4M3 scale, and one f32 scale a tensor.
    Nvfp4 ["nvfp4"] Layout { tensor_scale_bytes: 4, ..blocks(16, 4, 1) };
}

impl Format {
    /// The name in workload text and files.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The size of a matrix, scales and padded blocks included, or `None` past 64 bits.
    pub fn matrix_bytes(self, rows: u64, cols: u64) -> Option<Bytes> {
        let layout = self.layout();
        let row = (cols.div_ceil(layout.block_elements))
            .checked_mul(layout.block_bytes)?
            .checked_add(layout.row_scale_bytes)?;
        let total = row.checked_mul(rows)?;
        total.checked_add(layout.tensor_scale_bytes).map(Bytes::new)
    }

    /// The bytes of one row's codes, without the row's scale. Saturates past 64 bits.
    pub(crate) fn row_code_bytes(self, cols: u64) -> u64 {
        let layout = self.layout();
        (cols.div_ceil(layout.block_elements)).saturating_mul(layout.block_bytes)
    }

    /// The elements that are stored together: 1 for plain floats, and a byte's worth for integers.
    pub(crate) fn block_elements(self) -> usize {
        self.layout().block_elements as usize
    }

    /// The size of a block, its scale included.
    pub(crate) fn block_bytes(self) -> usize {
        self.layout().block_bytes as usize
    }

    /// The size of the scale that leads each block, or 0 where blocks have none.
    pub(crate) fn block_scale_bytes(self) -> usize {
        self.layout().block_scale_bytes as usize
    }

    /// Whether the whole tensor has an f32 scale, kept apart from its codes.
    #[inline]
    pub(crate) fn has_tensor_scale(self) -> bool {
        self.layout().tensor_scale_bytes > 0
    }

    /// Whether each row has an f32 scale, kept apart from its codes.
    pub(crate) fn has_row_scale(self) -> bool {
        self.layout().row_scale_bytes > 0
    }

    /// The format of activations and outputs where a workload names none.
    pub(crate) fn default_act(self) -> Format {
        match self {
            Format::F32 | Format::Tf32 | Format::F16 | Format::Bf16 => self,
            _ => Format::F16,
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bare = |name: &str| name.trim().to_lowercase().replace(['_', '-'], "");
        // As PyTorch, NumPy, JAX and TensorFlow print their types.
        let given = match bare(text).split_once('.') {
            Some(("torch" | "np" | "numpy" | "jnp" | "tf", own)) => own.to_owned(),
            _ => bare(text),
        };
        let all = || Format::ALL.iter().copied();
        let found = all().find(|format| format.names().iter().any(|name| bare(name) == given));
        found.ok_or_else(|| {
            let unknown = Error::unknown("format", text.trim(), all().map(Format::name));
            unknown.and("`rooftest formats` describes them all")
        })
    }
}

stored_as_text!(Format);

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
