//! The schedule of `conv2d` as a product of patches with the filters.

use serde::{Deserialize, Serialize};

use super::{Costs, MatmulPath, MatmulSchedule, element_bytes};
use crate::device::Term;
use crate::op::{Axis, Conv2d, Family, Shape, Workload};

// What gathering a patch costs, in activations that the product prepares. These rates of exchange
// were fitted on Zen 3 and Zen 4.

/// Finding its pixels.
const PATCH_ACTIVATIONS: f64 = 60.0;
/// Copying one of its elements, and starting a run of those that lie side by side in the image.
const COPY_ACTIVATIONS: f64 = 0.75;
const RUN_ACTIVATIONS: f64 = 21.0;
/// A byte of the image that no patch before has read: in one stream, and with gaps between.
const FRESH_BYTE_ACTIVATIONS: [f64; 2] = [0.4, 0.9];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conv2dSchedule {
    pub product: MatmulSchedule,
}

fn shape_of(workload: &Workload) -> Option<Conv2d> {
    match workload.shape() {
        Shape::Conv2d(shape) if !shape.is_depthwise() => Some(shape),
        _ => None,
    }
}

fn patch_activations(shape: &Conv2d, element_bytes: f64) -> f64 {
    let [height, width] = shape.axes;
    let channels = (shape.c_in / shape.groups) as f64;
    let fresh_pixels: f64 =
        shape.axes.iter().map(|axis| axis.stride.min(axis.kernel) as f64).product();
    let has_gaps = shape.groups > 1 || width.stride > width.kernel;
    let reading =
        fresh_pixels * channels * element_bytes * FRESH_BYTE_ACTIVATIONS[usize::from(has_gaps)];
    if shape.is_pointwise() {
        return PATCH_ACTIVATIONS + reading;
    }
    let inside = width.inside().end.saturating_sub(width.inside().start);
    let is_dense = shape.groups == 1 && width.dilation == 1;
    let joined = if is_dense { inside as f64 / width.outputs() as f64 } else { 0.0 };
    let runs = height.kernel as f64 * (joined + (1.0 - joined) * width.kernel as f64);
    let copying = COPY_ACTIVATIONS * shape.taps() as f64 * channels + RUN_ACTIVATIONS * runs;
    PATCH_ACTIVATIONS + reading + copying
}

impl Costs for Conv2dSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let path = self.product.path_for(&shape_of(workload)?.as_matmul());
        (path == self.product.path).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        let gathering = patch_activations(&shape, element_bytes(workload.act()));
        self.product.terms_of(&shape.as_matmul(), workload.format(), gathering)
    }

    /// The product's own shapes, as filters of 3 by 3.
    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let as_conv = |shape| {
            let Shape::Matmul(product) = shape else { return shape };
            let kernel =
                if self.product.path == MatmulPath::Shallow && product.k < 36 { 1 } else { 3 };
            let c_in = product.k.div_ceil(kernel * kernel);
            let square = Conv2d::square(c_in, 1, product.n + nudge, kernel, 1);
            let lines = if product.m > 16 { product.m.isqrt() } else { 1 };
            let axes = [lines, product.m / lines].map(|size| Axis { size, ..square.axes[0] });
            Shape::Conv2d(Conv2d { axes, ..square })
        };
        self.product.calibration_shapes(family, 0).into_iter().map(as_conv).collect()
    }

    fn is_large(&self, workload: &Workload) -> bool {
        let product = shape_of(workload).map(|shape| shape.as_matmul());
        product.is_some_and(|product| product.m >= 48 && product.n >= 64 && product.k >= 512)
    }
}
