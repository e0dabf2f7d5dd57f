//! The exponential, and the sigmoid that is made of it.

use std::f32::consts::{LN_2, LOG2_E};

use super::element::ROUNDER;
use crate::backend::cpu::isa::Isa;

/// e^x for x up to 87, as 2^n times 2^f with n whole. It is exactly 0 below the normal range.
#[inline(always)]
pub(crate) fn exp<I: Isa>(isa: I, x: I::Floats) -> I::Floats {
    /// 2^f on [-1/2, 1/2] to 2e-7, highest power first, before a last term of 1.
    const POLYNOMIAL: [f32; 5] = [1.3264733e-3, 9.671513e-3, 5.5507336e-2, 2.4022242e-1, LN_2];
    const BIAS: f32 = 127.0;
    let exponent = isa.max(isa.splat(-BIAS), isa.mul(x, isa.splat(LOG2_E)));
    let biased = isa.add(exponent, isa.splat(ROUNDER + BIAS));
    let fraction = isa.sub(exponent, isa.sub(biased, isa.splat(ROUNDER + BIAS)));
    let mut power = isa.splat(POLYNOMIAL[0]);
    for coefficient in [POLYNOMIAL[1], POLYNOMIAL[2], POLYNOMIAL[3], POLYNOMIAL[4], 1.0] {
        power = isa.mul_add(power, fraction, isa.splat(coefficient));
    }
    isa.mul(power, isa.low_bits_as_exponent(biased))
}

/// `factor` times the sigmoid of `-negated`.
#[inline(always)]
pub(crate) fn gated<I: Isa>(isa: I, factor: I::Floats, negated: I::Floats) -> I::Floats {
    /// Its exponential is finite, and so large that the sigmoid is as good as 0.
    const LARGEST: f32 = 80.0;
    let power = exp(isa, isa.min(isa.splat(LARGEST), negated));
    isa.div(factor, isa.add(power, isa.splat(1.0)))
}
