//! `exp` and `ln` without branches or library calls, so that loops over them vectorise.
//!
//! Each is within 3 units in the last place of the true value.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::simd::LANES;

/// ln 2 in two parts. The first has 21 trailing zero bits, so its multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
const LN_2_LOW: f64 = f64::from_bits(0x3dea_39ef_3579_3c76);
/// Adding 1.5 * 2^52 rounds to an integer and leaves it in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// 1 / k! for k = 2, 3, ..., 13.
const EXP_SERIES: [f64; 12] = {
    let mut terms = [0.5; 12];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] / (k + 2) as f64;
        k += 1;
    }
    terms
};

/// 2 / k for k = 3, 5, ..., 21.
const ATANH_SERIES: [f64; 10] = {
    let mut terms = [0.0; 10];
    let mut k = 0;
    while k < terms.len() {
        terms[k] = 2.0 / (2 * k + 3) as f64;
        k += 1;
    }
    terms
};

/// A polynomial with an even number of coefficients, lowest first. It is summed as two polynomials
/// in x^4 over pairs of terms, which keeps the chain of dependent operations short.
#[inline(always)]
pub(crate) fn polynomial<const N: usize>(coefficients: &[f64; N], x: f64) -> f64 {
    let square = x * x;
    let fourth = square * square;
    let mut sums = [0.0; 2];
    for pair in (0..N / 2).rev() {
        let term = coefficients[2 * pair] + coefficients[2 * pair + 1] * x;
        sums[pair % 2] = if pair + 2 >= N / 2 { term } else { sums[pair % 2] * fourth + term };
    }
    sums[0] + sums[1] * square
}

/// e^x, with x clamped to [-708, 708] so that the result is finite and positive.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    let x = x.clamp(-708.0, 708.0);
    let shifted = x * LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let rest = (x - twos * LN_2_HIGH) - twos * LN_2_LOW;
    let power = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    (1.0 + (rest + rest * rest * polynomial(&EXP_SERIES, rest))) * power
}

/// (e^x - 1 - x) / x^2, which is 1/2 at zero. Rounding costs it up to 20 units in the last place.
#[inline(always)]
pub(crate) fn exp_remainder(x: f64) -> f64 {
    if x.abs() < 0.34 { polynomial(&EXP_SERIES, x) } else { (exp(x) - 1.0 - x) / (x * x) }
}

/// Writes a positive, normal `x` as 2^k m with m between 1/sqrt(2) and sqrt(2); returns (k, m).
#[inline(always)]
fn split(x: f64) -> (f64, f64) {
    let lifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let twos = f64::from_bits(ROUNDER.to_bits() + (lifted >> 52)) - (ROUNDER + 1023.0);
    (twos, f64::from_bits((lifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()))
}

/// ln(2^twos (1 + fraction)), by ln(1 + f) = 2 atanh(f / (2 + f)).
#[inline(always)]
fn assemble(twos: f64, fraction: f64) -> f64 {
    let ratio = fraction / (2.0 + fraction);
    let square = ratio * ratio;
    let small = fraction - ratio * (fraction - square * polynomial(&ATANH_SERIES, square));
    twos * LN_2_HIGH + (small + twos * LN_2_LOW)
}

/// ln x for finite, positive, normal x.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    let (twos, mantissa) = split(x);
    assemble(twos, mantissa - 1.0)
}

/// ln(1 + x) for finite x above -1.
#[inline(always)]
pub(crate) fn ln_1p(x: f64) -> f64 {
    let (twos, mantissa) = split(1.0 + x);
    assemble(twos, if twos == 0.0 { x } else { mantissa - 1.0 })
}

/// A product of positive factors, whose logarithm takes one library call unless it nears overflow.
pub(crate) struct Product {
    recent: f64,
    earlier_log: f64,
}

impl Default for Product {
    fn default() -> Self {
        Self { recent: 1.0, earlier_log: 0.0 }
    }
}

impl Product {
    #[inline]
    pub fn times(&mut self, factor: f64) {
        self.recent *= factor;
        if !(1e-100..1e100).contains(&self.recent) {
            self.earlier_log += std::mem::replace(&mut self.recent, 1.0).ln();
        }
    }

    pub fn ln(self) -> f64 {
        self.earlier_log + self.recent.ln()
    }
}

/// The same for a vector of positive, normal factors at a time. Each lane keeps its power of two apart.
pub(crate) struct Products {
    mantissas: [f64; LANES],
    twos: [f64; LANES],
}

impl Products {
    pub const ONE: Self = Self { mantissas: [1.0; LANES], twos: [0.0; LANES] };

    #[inline(always)]
    pub fn times(&mut self, factors: [f64; LANES]) {
        for (lane, factor) in factors.into_iter().enumerate() {
            let (twos, mantissa) = split(self.mantissas[lane] * factor);
            (self.mantissas[lane], self.twos[lane]) = (mantissa, self.twos[lane] + twos);
        }
    }

    #[inline(always)]
    pub fn ln(self) -> f64 {
        // The barrier keeps the lanes in whole vectors until here.
        let Self { mantissas, twos } = std::hint::black_box(self);
        let (more, mantissa) = split(mantissas.iter().product());
        assemble(more + twos.iter().sum::<f64>(), mantissa - 1.0)
    }
}

/// sinh x and cosh x, from one exponential.
#[inline]
pub(crate) fn hyperbolic(x: f64) -> (f64, f64) {
    let rise = if x.abs() < 0.34 {
        x.abs() + x * x * polynomial(&EXP_SERIES, x.abs())
    } else {
        x.abs().exp() - 1.0
    };
    let inverse = 1.0 / (1.0 + rise);
    ((0.5 * rise * (1.0 + inverse)).copysign(x), 0.5 * (1.0 + rise + inverse))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::random::Random;

    fn assert_ulps(ours: f64, theirs: f64) {
        assert!((ours - theirs).abs() <= 3.0 * f64::EPSILON * theirs.abs(), "{ours} {theirs}");
    }

    #[test]
    fn they_match_libm_over_their_ranges() {
        let mut random = Random::new(1, 0);
        for _ in 0..100_000 {
            let x = (2.0 * random.uniform() - 1.0) * 700.0 * random.uniform().powi(8);
            let positive = libm::exp(x);
            assert_ulps(exp(x), positive);
            assert_ulps(ln(positive), libm::log(positive));
            assert_ulps(ln_1p(positive), libm::log1p(positive));
            assert_ulps(hyperbolic(x).0, libm::sinh(x));
            assert_ulps(hyperbolic(x).1, libm::cosh(x));
        }
    }

    #[test]
    fn exp_keeps_nan_and_never_overflows() {
        assert!(exp(f64::NAN).is_nan());
        assert!(exp(f64::INFINITY).is_finite() && exp(f64::NEG_INFINITY) > 0.0);
    }
}
