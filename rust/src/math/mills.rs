//! Mills' ratio, which gives normal tails that vectorise and do not underflow.

use crate::math::elementary::{exp, polynomial};

pub(crate) const ROOT_TAU: f64 = 2.506_628_274_631_000_7;

/// Interpolates (x + 5) times the ratio at 24 Chebyshev nodes of (x - 5) / (x + 5), which is the
/// change of variable of Shepherd and Laframboise (1981).
const SERIES: [f64; 24] = [
    1.9280810471531575,
    -1.66786659518896,
    1.2415470615738775,
    -0.7859110755465564,
    0.4136447157321585,
    -0.17325473408686237,
    0.05212550242204108,
    -0.007503282824110726,
    -0.001999962068763271,
    0.0013658591836822514,
    -0.00014883252059344195,
    -0.00012473575030704642,
    4.1812674011026156e-05,
    9.975019887056722e-06,
    -6.940506858753588e-06,
    -8.364769829555506e-07,
    1.0865133209531299e-06,
    9.714014063729512e-08,
    -1.6895078588786817e-07,
    -1.7716963082651295e-08,
    2.3233082810126316e-08,
    3.31402066848201e-09,
    -1.9658975117262993e-09,
    -3.557387268980383e-10,
];

/// P(Z > x) over the standard normal density at x, for finite x from 0 up.
#[inline(always)]
pub(crate) fn mills(x: f64) -> f64 {
    let inverse = 1.0 / (x + 5.0);
    polynomial(&SERIES, (x - 5.0) * inverse) * inverse
}

/// P(Z > z) for z from 0 up, or 0 where that is under 1e-280.
#[inline(always)]
pub(crate) fn upper_tail(z: f64) -> f64 {
    exp_or_zero(log_kernel(z)) * mills(z.min(40.0)) * (1.0 / ROOT_TAU)
}

/// e^x, or 0 where that is so small that products with it would be subnormal, which is slow.
#[inline(always)]
pub(crate) fn exp_or_zero(x: f64) -> f64 {
    exp(x.max(-650.0)) * if x > -650.0 { 1.0 } else { 0.0 }
}

/// -z^2 / 2, kept so far from overflow that a sum over all units is finite.
#[inline(always)]
pub(crate) fn log_kernel(z: f64) -> f64 {
    (-0.5 * z * z).max(-1e290)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::normal::cdf;

    #[test]
    fn the_ratio_matches_the_error_function_and_its_limit() {
        for step in 0..160 {
            let x = f64::from(step) / 8.0;
            let tail = mills(x) * log_kernel(x).exp() / ROOT_TAU;
            assert!((tail / cdf(-x) - 1.0).abs() < 2e-15 * (1.0 + x * x), "{x}");
        }
        assert!((mills(1e12) * 1e12 - 1.0).abs() < 1e-14);
    }
}
