//! Functions of jets that several densities share, each accurate where the plain formula cancels.

use super::Jet;
use crate::math::elementary::{exp, exp_remainder, ln};
use crate::math::gamma::{ln_rising_excess, stirling_error_in_log};
use crate::math::mills::exp_or_zero;

/// The gamma functions take arguments whose logarithm is at most this far from zero.
const REACH: f64 = 68.0;

/// The shape with this logarithm, held where the gamma functions can take it.
#[inline(always)]
pub(super) fn shape(log_shape: f64) -> f64 {
    exp(log_shape.clamp(-REACH, REACH))
}

impl<const K: usize> Jet<K> {
    /// The logarithm of a shape, held where the gamma functions can take it.
    #[inline(always)]
    pub(super) fn within_reach(mut self) -> Self {
        self.value = self.value.clamp(-REACH, REACH);
        self
    }

    /// [`chain`](Self::chain) for a function evaluated within reach, and linear beyond.
    #[inline(always)]
    fn chain_extended(self, [value, slope, bend, twist]: [f64; 4]) -> Self {
        self.chain([value + slope * (self.value + REACH).min(0.0), slope, bend, twist])
    }

    /// ln(Gamma(x + count) / (Gamma(x) x^count)) at x = e^self.
    #[inline(always)]
    pub(super) fn ln_rising_excess(self, count: f64) -> Self {
        self.chain_extended(ln_rising_excess(shape(self.value), count))
    }

    /// The error of Stirling's formula for ln Gamma(x) at x = e^self.
    #[inline(always)]
    pub(super) fn stirling_error(self) -> Self {
        self.chain_extended(stirling_error_in_log(shape(self.value)))
    }

    /// e^self - 1 - self.
    #[inline(always)]
    pub(super) fn exp_excess(self) -> Self {
        let (excess, rise) = exp_differences(self.value);
        let power = exp(self.value);
        self.chain([excess, rise, power, power])
    }

    /// ln(1 - e^-self) for a positive jet.
    #[inline(always)]
    pub(super) fn ln_complement(self) -> Self {
        let rate = self.value;
        let complement = -exp_differences(-rate).1;
        let slope = rate * exp_or_zero(-rate) / complement;
        let bend = slope * (slope + rate);
        (self * (1.0 / rate)).chain([ln(complement), slope, -bend, bend * (2.0 * slope + rate)])
    }
}

/// e^x - 1 - x and e^x - 1.
#[inline(always)]
fn exp_differences(x: f64) -> (f64, f64) {
    let (small, rise) = (x * x * exp_remainder(x.clamp(-0.33, 0.33)), exp(x) - 1.0);
    if x.abs() < 0.33 { (small, small + x) } else { (rise - x, rise) }
}
