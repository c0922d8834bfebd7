//! Link functions.

use std::str::FromStr;

use crate::math::elementary::exp;
use crate::math::mills::ROOT_TAU;
use crate::math::normal;
use crate::{Error, Result};

/// The map from a slot's value to its predictor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Identity,
    Log,
    Logit,
    Probit,
    /// ln(-ln(1 - value)).
    Cloglog,
    /// The logit of the value less 1.
    OneToTwo,
}

impl FromStr for Link {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let links = [Self::Identity, Self::Log, Self::Logit, Self::Probit, Self::Cloglog];
        Error::choose("link", name, &links.map(|link| (link.name(), link)))
    }
}

impl Link {
    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Log => "log",
            Self::Logit => "logit",
            Self::Probit => "probit",
            Self::Cloglog => "cloglog",
            Self::OneToTwo => "one_to_two",
        }
    }

    /// The predictor that gives `value`.
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log => value.ln(),
            Self::Logit => (value / (1.0 - value)).ln(),
            Self::Probit => normal::quantile(value),
            Self::Cloglog => (-(-value).ln_1p()).ln(),
            Self::OneToTwo => Self::Logit.apply(value - 1.0),
        }
    }

    /// The value at the predictor `eta`, and its derivative.
    #[inline(always)]
    pub fn invert(self, eta: f64) -> (f64, f64) {
        match self {
            Self::Identity => (eta, 1.0),
            Self::Log => (exp(eta), exp(eta)),
            Self::Logit | Self::OneToTwo => {
                let odds_against = exp(-eta);
                let value = 1.0 / (1.0 + odds_against);
                (self.range().0 + value, value * (odds_against * value))
            }
            Self::Probit => (normal::cdf(eta), exp(-0.5 * eta * eta) / ROOT_TAU),
            Self::Cloglog => (-libm::expm1(-exp(eta)), exp(eta - exp(eta))),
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
            Self::Logit | Self::Probit | Self::Cloglog | Self::OneToTwo => {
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
            Self::Logit | Self::Probit | Self::Cloglog => (0.0, 1.0),
            Self::OneToTwo => (1.0, 2.0),
        }
    }
}
