//! The types that ggml stores a tensor in.

use crate::format::Format;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TensorType {
    pub id: u32,
    pub name: &'static str,
    pub block_elements: u64,
    pub block_bytes: u64,
    /// The same format, or for a type that has no kernel here, the nearest one.
    pub format: Format,
}

const fn row(id: u32, name: &'static str, block: [u64; 2], format: Format) -> TensorType {
    TensorType { id, name, block_elements: block[0], block_bytes: block[1], format }
}

// A stand-in is no larger than its type where there is such a format, so that a bound stays one.
const TYPES: &[TensorType] = &[
    row(0, "f32", [1, 4], Format::F32),
    row(1, "f16", [1, 2], Format::F16),
    row(2, "q4_0", [32, 18], Format::Q4_0),
    row(3, "q4_1", [32, 20], Format::Q4_1),
    row(6, "q5_0", [32, 22], Format::Q5_0),
    row(7, "q5_1", [32, 24], Format::Q5_1),
    row(8, "q8_0", [32, 34], Format::Q8_0),
    row(9, "q8_1", [32, 36], Format::Q8_0),
    row(10, "q2_k", [256, 84], Format::Q2K),
    row(11, "q3_k", [256, 110], Format::Q3K),
    row(12, "q4_k", [256, 144], Format::Q4K),
    row(13, "q5_k", [256, 176], Format::Q5K),
    row(14, "q6_k", [256, 210], Format::Q6K),
    row(15, "q8_k", [256, 292], Format::Q8_0),
    row(16, "iq2_xxs", [256, 66], Format::Int2),
    row(17, "iq2_xs", [256, 74], Format::Int2),
    row(18, "iq3_xxs", [256, 98], Format::Q2K),
    row(19, "iq1_s", [256, 50], Format::Int2),
    row(20, "iq4_nl", [32, 18], Format::Iq4Nl),
    row(21, "iq3_s", [256, 110], Format::Q3K),
    row(22, "iq2_s", [256, 82], Format::Int2),
    row(23, "iq4_xs", [256, 136], Format::Iq4Xs),
    row(24, "i8", [1, 1], Format::Int8),
    row(25, "i16", [1, 2], Format::F16),
    row(26, "i32", [1, 4], Format::F32),
    row(27, "i64", [1, 8], Format::F32),
    row(28, "f64", [1, 8], Format::F32),
    row(29, "iq1_m", [256, 56], Format::Int2),
    row(30, "bf16", [1, 2], Format::Bf16),
    row(34, "tq1_0", [256, 54], Format::Int2),
    row(35, "tq2_0", [256, 66], Format::Int2),
    row(39, "mxfp4", [32, 17], Format::Mxfp4),
    row(40, "nvfp4", [64, 36], Format::Nvfp4),
    row(41, "q1_0", [128, 18], Format::Int2),
];

impl TensorType {
    pub(super) fn with_id(id: u32) -> Option<&'static Self> {
        TYPES.iter().find(|own| own.id == id)
    }

    /// The type that is exactly this format.
    pub(crate) fn of(format: Format) -> Option<&'static Self> {
        TYPES.iter().find(|own| own.name == format.name())
    }

    pub(crate) fn has_own_format(&self) -> bool {
        self.format.name() == self.name
    }
}
