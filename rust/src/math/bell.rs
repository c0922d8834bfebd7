//! The bell-shaped approximation to one quantity's posterior.

use super::{normal, student};

/// Normal quantiles for a group's effect cover well, and t ones are far wider than full Bayes, until
/// fewer groups than this are left to estimate tau.
pub(crate) const FEW_GROUPS: usize = 4;

/// A shifted and scaled Student's t distribution: normal if `df` is infinite, and a point if `scale`
/// is zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bell {
    pub centre: f64,
    pub scale: f64,
    pub df: f64,
}

impl Bell {
    pub fn normal(centre: f64, scale: f64) -> Self {
        Self { centre, scale, df: f64::INFINITY }
    }

    /// The probability of lying strictly above `threshold`.
    pub fn above(self, threshold: f64) -> f64 {
        let distance = (self.centre - threshold) / self.scale;
        match self {
            Self { scale: 0.0, .. } => f64::from(self.centre > threshold),
            Self { df: f64::INFINITY, .. } => normal::cdf(distance),
            Self { df, .. } => student::cdf(distance, df),
        }
    }

    /// The quantile at `probability`, whose normal quantile `z` many bells can share.
    pub fn quantile(self, probability: f64, z: f64) -> f64 {
        self.centre
            + self.scale
                * if self.df.is_finite() { student::quantile(probability, self.df) } else { z }
    }
}

/// Satterthwaite's degrees of freedom for `variance`, whose own estimate has the variance `noise`.
pub(crate) fn satterthwaite(variance: f64, noise: f64) -> f64 {
    if noise > 0.0 { (2.0 * variance * variance / noise).max(1.0) } else { f64::INFINITY }
}

/// The derivative in ln tau of a group effect's variance, at a fixed covariance of the prior mean.
/// The variance is `own` = B tau^2 plus `inherited` = B^2 Var(prior mean), with B the `shrinkage`.
pub(crate) fn variance_slope(shrinkage: f64, own: f64, inherited: f64) -> f64 {
    2.0 * own * shrinkage - 4.0 * (1.0 - shrinkage) * inherited
}
