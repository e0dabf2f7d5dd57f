//! The schedule of `conv2d` as a product of patches with the filters.

use serde::{Deserialize, Serialize};

use super::{Costs, MatmulPath, MatmulSchedule};
use crate::device::Term;
use crate::op::{Axis, Conv2d, Family, Shape, Workload};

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

impl Costs for Conv2dSchedule {
    fn rank(&self, workload: &Workload) -> Option<f64> {
        let path = self.product.path_for(&shape_of(workload)?.as_matmul());
        (path == self.product.path).then_some(0.0)
    }

    fn terms(&self, workload: &Workload) -> Vec<Term> {
        let shape = shape_of(workload).unwrap_or(Conv2d::square(1, 1, 1, 1, 1));
        self.product.terms_of(&shape.as_matmul(), workload.format(), |prepared| prepared)
    }

    /// The product's own shapes, as filters of 3 by 3.
    fn calibration_shapes(&self, family: Family, nudge: u64) -> Vec<Shape> {
        let as_conv = |shape| {
            let Shape::Matmul(product) = shape else { return shape };
            let kernel =
                if self.product.path == MatmulPath::Shallow && product.k < 36 { 1 } else { 3 };
            let c_in = product.k.div_ceil(kernel * kernel);
            let square = Conv2d::square(c_in, 1, product.n + nudge, kernel, 1);
            let lines = if product.m > 64 { product.m.isqrt() } else { 1 };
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
