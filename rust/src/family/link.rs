//! Link functions.

use crate::math::elementary::exp;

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

    /// The lowest and the highest value, which no finite predictor reaches.
    pub fn range(self) -> (f64, f64) {
        match self {
            Self::Identity => (f64::NEG_INFINITY, f64::INFINITY),
            Self::Log => (0.0, f64::INFINITY),
            Self::Logit => (0.0, 1.0),
        }
    }
}
