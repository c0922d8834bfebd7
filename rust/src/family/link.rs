//! Link functions.

use crate::math::elementary::exp;
use crate::math::mills::ROOT_TAU;

/// The map from a slot's value to its predictor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Identity,
    Log,
    Logit,
}

impl Link {
    /// The predictor that gives `value`.
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => value.ln(),
            Self::Logit => (value / (1.0 - value)).ln(),
        }
    }

    /// The value at the predictor `eta`, and its derivative.
    #[inline(always)]
    pub fn invert(self, eta: f64) -> (f64, f64) {
        match self {
            Self::Identity => (eta, 1.0),
            Self::Log => (exp(eta), exp(eta)),
            Self::Logit => {
                let odds_against = exp(-eta);
                let value = 1.0 / (1.0 + odds_against);
                (value, value * (odds_against * value))
            }
        }
    }

    /// The mean and the SD of the value, when the predictor is normal.
    pub fn moments(self, centre: f64, sd: f64) -> (f64, f64) {
        match self {
            Self::Identity => (centre, sd),
            Self::Log => {
                let mean = exp(centre + 0.5 * sd * sd);
                (mean, mean * (sd * sd).exp_m1().sqrt())
            }
            Self::Logit => {
                // The trapezoid rule converges geometrically on a smooth function under a normal.
                let nodes: [(f64, f64); 57] = std::array::from_fn(|node| {
                    let z = 0.25 * node as f64 - 7.0;
                    (0.25 * exp(-0.5 * z * z) / ROOT_TAU, self.invert(centre + sd * z).0)
                });
                let mean: f64 = nodes.iter().map(|(weight, value)| weight * value).sum();
                let variance: f64 =
                    nodes.iter().map(|(weight, value)| weight * (value - mean).powi(2)).sum();
                (mean, variance.sqrt())
            }
        }
    }

    /// The lowest and the highest value, which no finite predictor reaches.
    pub fn range(self) -> (f64, f64) {
        match self {
            Self::Identity => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Log => (0.0, f64::INFINITY),
            Self::Logit => (0.0, 1.0),
        }
    }
}
