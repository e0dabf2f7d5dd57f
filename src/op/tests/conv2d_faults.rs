//! A plain f32 convolution must pass, and the same with one usual fault must not.

use rstest::rstest;

use super::verify_rows;
use crate::format::Tensor;
use crate::op::verify::Mismatch;
use crate::op::{Axis, Conv2d, Shape, Workload};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// A true convolution, and not a cross-correlation.
    FlippedFilter,
    /// A filter runs by channel and then by tap, as in PyTorch.
    ChannelsFirst,
    IgnoredStride,
    IgnoredDilation,
    IgnoredPadding,
    /// The padding repeats the edge of the image.
    ClampedEdges,
    IgnoredBias,
    ChannelsOfTheNextGroup,
    FirstImageOnly,
}

fn input(axis: Axis, output: u64, tap: u64, fault: Fault) -> Option<u64> {
    let unless = |ignored, value: u64, plain| if fault == ignored { plain } else { value as i64 };
    let tap = if fault == Fault::FlippedFilter { axis.kernel - 1 - tap } else { tap };
    let at = output as i64 * unless(Fault::IgnoredStride, axis.stride, 1)
        + tap as i64 * unless(Fault::IgnoredDilation, axis.dilation, 1)
        - unless(Fault::IgnoredPadding, axis.pad, 0);
    let nearest = at.clamp(0, axis.size as i64 - 1);
    (nearest == at || fault == Fault::ClampedEdges).then_some(nearest as u64)
}

fn output_row(shape: Conv2d, inputs: &[Tensor], row: u64, fault: Fault) -> Vec<f32> {
    let Conv2d { c_in, c_out, axes: [height, width], groups, .. } = shape;
    let (line, out_x) = (row / width.outputs(), row % width.outputs());
    let image = if fault == Fault::FirstImageOnly { 0 } else { line / height.outputs() };
    let (channels, taps) = (c_in / groups, height.kernel * width.kernel);
    let output = |filter: u64| {
        let skipped = u64::from(fault == Fault::ChannelsOfTheNextGroup);
        let group = (filter * groups / c_out + skipped) % groups;
        let weights = inputs[1].row_values(filter as usize);
        let bias = inputs.get(2).filter(|_| fault != Fault::IgnoredBias);
        let mut sum = bias.map_or(0.0, |bias| bias.value(0, filter as usize) as f32);
        for tap in 0..taps {
            let y = input(height, line % height.outputs(), tap / width.kernel, fault);
            let Some((y, x)) = y.zip(input(width, out_x, tap % width.kernel, fault)) else {
                continue;
            };
            let pixel = inputs[0].row_values(((image * height.size + y) * width.size + x) as usize);
            for channel in 0..channels {
                let place = match fault {
                    Fault::ChannelsFirst => channel * taps + tap,
                    _ => tap * channels + channel,
                };
                let x = pixel[(group * channels + channel) as usize];
                sum += x as f32 * weights[place as usize] as f32;
            }
        }
        sum
    };
    (0..c_out).map(output).collect()
}

#[rstest]
fn a_faulty_convolution_fails_in_every_format(
    #[values(
        Fault::FlippedFilter,
        Fault::IgnoredStride,
        Fault::IgnoredDilation,
        Fault::IgnoredPadding,
        Fault::ClampedEdges,
        Fault::IgnoredBias,
        Fault::ChannelsOfTheNextGroup,
        Fault::FirstImageOnly
    )]
    fault: Fault,
) {
    let steps = "batch=2,h=7,w=6,kernel=3x2,stride=2x1,pad=1x2,dilation=1x2,bias=1";
    assert_caught(&format!("c_in=64,c_out=6,groups=2,{steps}"), fault);
    assert_caught(&format!("c_in=5,c_out=5,groups=5,{steps}"), fault);
}

#[rstest]
#[case("c_in=3,h=5,w=5,c_out=4,kernel=3", Fault::ChannelsFirst)]
// A bias is small beside a long sum.
#[case("c_in=512,h=3,w=3,c_out=8,kernel=3,bias=1", Fault::IgnoredBias)]
// So many outputs that only a sample is checked, and few of them meet the padding.
#[case("c_in=1,h=130,w=130,c_out=2,kernel=3,pad=1", Fault::ClampedEdges)]
fn a_fault_that_is_easy_to_miss_fails(#[case] keys: &str, #[case] fault: Fault) {
    assert_caught(keys, fault);
}

fn assert_caught(keys: &str, fault: Fault) {
    for format in ["f32", "f16", "bf16", "int8"] {
        let workload: Workload = format!("conv2d:{keys},format={format}").parse().unwrap();
        let Shape::Conv2d(shape) = workload.shape() else { unreachable!() };
        let verify =
            |fault| verify_rows(&workload, |x, row| output_row(shape, x, row as u64, fault));
        assert_eq!(verify(Fault::None), Ok(()), "{workload}");
        let faulty = verify(fault);
        assert!(matches!(faulty, Err(Mismatch::Value { .. })), "{workload}: {faulty:?}");
    }
}
