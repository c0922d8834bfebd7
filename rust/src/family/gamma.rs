//! Positive outcomes whose SD is proportional to their mean.

use std::f64::consts::TAU;

use super::special::shape;
use super::{Family, Jet, Link, LogNormal, Role, RowDensity, Slot};
use crate::math::elementary::{exp, ln};
use crate::math::gamma_ratio::{ENDLESS, GammaRatio};
use crate::math::random::Random;
use crate::prior::Prior;

const SHAPE: Slot = Slot {
    name: "shape",
    link: Link::Log,
    role: Role::Shape { prior: Prior::Normal { mean: 2.0, sd: 4.0 }, start: 0.0, limit: None },
    precision_power: 1.0,
};

/// The gamma distribution with mean mu and variance mu^2 / shape.
#[derive(Debug, Clone, Copy)]
pub struct Gamma;

/// The log density of the logarithm of a gamma variable with mean 1, plus ln(2 pi) / 2. Stirling's
/// formula is taken out by hand, so nothing as large as the shape is subtracted.
#[inline(always)]
pub(super) fn kernel<const K: usize>(log_ratio: Jet<K>, log_shape: Jet<K>) -> Jet<K> {
    log_shape * 0.5 - log_shape.stirling_error() - log_shape.exp() * log_ratio.exp_excess()
}

/// The probability that this logarithm is below `log_ratio`.
pub(super) fn below(log_ratio: f64, shape: f64) -> f64 {
    GammaRatio::new(ENDLESS, shape).above(-log_ratio)
}

impl RowDensity<2> for Gamma {
    #[inline(always)]
    fn row(y: f64, _size: f64, [eta, log_shape]: [Jet<2>; 2]) -> Jet<2> {
        kernel(-eta + ln(y), log_shape)
    }
}

impl Family for Gamma {
    fn name(&self) -> &'static str {
        "gamma"
    }

    fn slots(&self) -> &[Slot] {
        const { &[Slot::mu(Link::Log), SHAPE] }
    }

    fn admits(&self, y: f64, size: f64) -> bool {
        LogNormal.admits(y, size)
    }

    fn support(&self) -> &'static str {
        LogNormal.support()
    }

    fn constant(&self, y: f64, _size: f64) -> f64 {
        -ln(y) - 0.5 * ln(TAU)
    }

    super::evaluate_by_rows!(2);

    fn is_log_concave(&self) -> bool {
        true
    }

    fn moments(&self, _size: f64, eta: &[f64]) -> [f64; 2] {
        [exp(eta[0]), exp(2.0 * eta[0] - eta[1])]
    }

    fn simulate(&self, _size: f64, eta: &[f64], random: &mut Random) -> f64 {
        exp(eta[0] + random.ln_gamma(shape(eta[1])))
    }

    fn tails(&self, y: f64, _size: f64, eta: &[f64]) -> [f64; 2] {
        [below(ln(y) - eta[0], shape(eta[1])); 2]
    }
}
