//! Counts whose variance equals their mean.

use super::{Family, Jet, Link, RowDensity, Slot};
use crate::math::elementary::exp;
use crate::math::gamma::ln_factorial;
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::random::Random;

/// The Poisson distribution with mean mu.
#[derive(Debug, Clone, Copy)]
pub struct Poisson;

/// The log density of a Poisson count without its constant.
#[inline(always)]
pub(super) fn kernel<const K: usize>(y: f64, eta: Jet<K>) -> Jet<K> {
    eta * y - eta.exp()
}

/// P(Y < k) for a Poisson count whose mean is e^eta times a gamma variable with this shape and
/// mean 1. There are fewer than k events if the k-th comes late.
pub(super) fn fewer_than(k: f64, eta: f64, shape: f64) -> f64 {
    if k > 0.0 { GammaRatio::new(k, shape).above(eta - k.ln()) } else { 0.0 }
}

/// Up to this count, a sum of probabilities is quicker than a continued fraction.
pub(super) const FEW_TERMS: f64 = 64.0;

/// P(Y < y) and P(Y <= y), from P(Y = 0) and the `ratio` of P(Y = k + 1) to P(Y = k).
#[inline(always)]
pub(super) fn summed(y: f64, zero: f64, ratio: impl Fn(f64) -> f64) -> [f64; 2] {
    let (mut below, mut mass) = (0.0, zero);
    for k in 0..y as u32 {
        below += mass;
        mass *= ratio(f64::from(k));
    }
    [below, below + mass].map(|sum| sum.clamp(0.0, 1.0))
}

/// P(Y < y) and P(Y <= y) for the count of [`fewer_than`].
pub(super) fn tails(y: f64, eta: f64, shape: f64) -> [f64; 2] {
    // A larger mean could make the probability of a zero underflow.
    if y > FEW_TERMS || eta > 6.0 {
        return [y, y + 1.0].map(|k| fewer_than(k, eta, shape));
    }
    let mean = exp(eta);
    let rate = if shape == ENDLESS { mean } else { shape * (mean / shape).ln_1p() };
    let share = mean / (mean + shape);
    summed(y, exp(-rate), |k| (shape + k) * share / (k + 1.0))
}

impl RowDensity<1> for Poisson {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta]: [Jet<1>; 1]) -> Jet<1> {
        kernel(y, eta)
    }
}

impl Family for Poisson {
    fn name(&self) -> &'static str {
        "poisson"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Log)] }
    }

    fn admits(&self, y: f64, _size: f64) -> bool {
        super::is_count(y)
    }

    fn support(&self) -> &'static str {
        "whole numbers from 0 up; for a rate give the count and the log exposure as the offset, \
         and for other numbers use \"tweedie\", \"gamma\" or \"gaussian\""
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        -ln_factorial(y)
    }

    super::evaluate_by_rows!(1);

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        [exp(eta[0]); 2]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        random.poisson(exp(eta[0]))
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        tails(y, eta[0], ENDLESS)
    }
}
