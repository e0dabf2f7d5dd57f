//! The cases on which `conv2d` is held to the reference.

use crate::kernel::conformance::cases::{Cases, Values};

/// The keys of each workload. The first three are small enough for an interpreter.
const SHAPES: &[&str] = &[
    "batch=2,c_in=3,h=5,w=7,c_out=5,kernel=3,stride=2,pad=1,bias=1",
    "c_in=19,h=4,w=5,c_out=19,kernel=3,pad=1,groups=19,bias=1",
    "c_in=4,h=3,w=6,c_out=6,kernel=1x3,dilation=2,groups=2",
    "c_in=1,h=1,w=1,c_out=1,kernel=1",
    "c_in=16,h=12,w=12,c_out=64,kernel=3,pad=1",
    "c_in=3,h=33,w=35,c_out=17,kernel=7,stride=2,pad=3,bias=1",
    "c_in=65,h=9,w=9,c_out=131,kernel=1,stride=2",
    "c_in=32,h=17,w=17,c_out=9,kernel=1",
    "c_in=129,h=3,w=3,c_out=33,kernel=3,pad=1,bias=1",
    "batch=3,c_in=6,h=13,w=17,c_out=10,kernel=3x5,stride=2x3,pad=1x2,dilation=2x1,groups=2,bias=1",
    "c_in=64,h=6,w=6,c_out=96,kernel=3,pad=1,groups=4,bias=1",
    "c_in=171,h=3,w=8,c_out=171,kernel=3,pad=1,groups=171",
    "c_in=168,h=4,w=7,c_out=168,kernel=3,stride=2,pad=1,groups=168,bias=1",
    // Whole lines of channels, in several blocks of K and of rows, under every kind of step.
    "batch=2,c_in=96,h=13,w=9,c_out=10,kernel=3x2,stride=2x1,pad=2x1,dilation=1x3,groups=2,bias=1",
    // Some outputs see nothing but padding.
    "c_in=8,h=2,w=3,c_out=4,kernel=2,pad=3,bias=1",
    // Patches that do not overlap, as in a vision transformer.
    "c_in=3,h=32,w=48,c_out=20,kernel=16,stride=16",
    "c_in=64,h=9,w=20,c_out=64,kernel=3,pad=1,groups=64",
    "batch=2,c_in=131,h=11,w=9,c_out=131,kernel=5,stride=2,pad=2,groups=131,bias=1",
    "c_in=5,h=9,w=30,c_out=5,kernel=2x3,pad=0x4,dilation=3,groups=5",
    // Whole chunks of channels under every kind of step, in several tiles, and with K split.
    "batch=2,c_in=24,h=19,w=23,c_out=70,kernel=3x2,stride=2x1,pad=2x1,dilation=1x3,bias=1",
    "c_in=264,h=4,w=5,c_out=7,kernel=5,pad=2,bias=1",
    // The largest depthwise filter that a GPU takes directly, and one past it.
    "c_in=67,h=6,w=7,c_out=67,kernel=11,pad=5,groups=67,bias=1",
    "c_in=3,h=6,w=7,c_out=3,kernel=11x13,pad=5x6,groups=3,bias=1",
    // More padding at one end than at the other, for each kind of kernel.
    "c_in=16,h=6,w=8,c_out=9,kernel=3,stride=2,pad=same",
    "c_in=8,h=3,w=4,c_out=5,kernel=1,pad_end=1x2,bias=1",
    "c_in=21,h=5,w=14,c_out=21,kernel=4,pad=2x0,pad_end=0x3,groups=21",
    // Two filters for each channel.
    "c_in=7,h=5,w=5,c_out=14,kernel=3,groups=7,bias=1",
];

pub(crate) fn cases(cases: &mut Cases) {
    let shapes = cases.written(SHAPES);
    cases.seeded(shapes.clone());
    for shape in &shapes[..3] {
        cases.add(*shape, Values::Zeros);
        cases.interpreted([*shape]);
    }
}
