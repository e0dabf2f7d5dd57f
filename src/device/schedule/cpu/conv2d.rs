//! The schedule of `conv2d` as a product of patches with the filters.

use serde::{Deserialize, Serialize};

use super::{Costs, MatmulPath, MatmulSchedule, element_bytes};
use crate::device::Term;
use crate::op::{Axis, Conv2d, Family, Shape, Workload};

/// What gathering a patch costs, in activations that the product prepares. These rates of exchange
/// were fitted on Zen 3 and Zen 4.
struct Gathering {
    /// Finding its pixels, and more if they have gaps between them.
    patch: [f64; 2],
    /// A byte of the image that no patch before has read, without gaps and with them.
    fresh_byte: [f64; 2],
    filter_row: f64,
    /// Starting a run of elements that lie side by side: in one group, and in several.
    run: [f64; 2],
    element: f64,
}

const LONG_PATCH: Gathering = Gathering {
    patch: [25.0, 75.0],
    fresh_byte: [0.25, 0.8],
    filter_row: 10.0,
    run: [17.0; 2],
    element: 0.46,
};
/// Its copies hide behind the branches around them.
const SHORT_PATCH: Gathering = Gathering {
    patch: [57.0, 73.0],
    fresh_byte: [0.03, 0.5],
    filter_row: 47.0,
    run: [2.0, 13.0],
    element: 0.04,
};
/// Storing outputs that end within a vector.
const RAGGED_OUTPUT_ACTIVATIONS: f64 = 22.0;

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

impl Conv2dSchedule {
    fn patch_activations(&self, shape: &Conv2d, element_bytes: f64) -> f64 {
        let rates = if self.product.path == MatmulPath::Shallow { SHORT_PATCH } else { LONG_PATCH };
        let ([height, width], channels) = (shape.axes, (shape.c_in / shape.groups) as f64);
        let fresh_pixels: f64 =
            shape.axes.iter().map(|axis| axis.stride.min(axis.kernel) as f64).product();
        let gaps = usize::from(shape.groups > 1 || width.stride > width.kernel);
        let is_ragged =
            !(shape.c_out / shape.groups).is_multiple_of(self.product.lanes.get().into());
        let in_place = rates.patch[gaps]
            + rates.fresh_byte[gaps] * fresh_pixels * channels * element_bytes
            + RAGGED_OUTPUT_ACTIVATIONS * f64::from(is_ragged);
        if shape.is_pointwise() {
            return in_place;
        }
        let inside = width.inside().end.saturating_sub(width.inside().start);
        let is_dense = shape.groups == 1 && width.dilation == 1;
        let joined = if is_dense { inside as f64 / width.outputs() as f64 } else { 0.0 };
        let row_runs = joined + (1.0 - joined) * width.kernel as f64;
        let filter_row = rates.filter_row + rates.run[usize::from(shape.groups > 1)] * row_runs;
        in_place
            + height.kernel as f64 * filter_row
            + rates.element * shape.taps() as f64 * channels
    }
}

impl Costs for Conv2dSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let path = self.product.path_for(&shape_of(workload)?.as_matmul());
        (path == self.product.path).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        let gathering = self.patch_activations(&shape, element_bytes(workload.act()));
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
