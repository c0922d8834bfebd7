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
        let standard = match self.df {
            f64::INFINITY => z,
            // Fisher's expansion (Abramowitz and Stegun 26.7.5), good to 1e-9 here.
            df if df > 20.0 * (4.0 + z * z) => {
                let terms = [
                    [1.0, 1.0, 0.0, 0.0, 0.0, 4.0],
                    [3.0, 16.0, 5.0, 0.0, 0.0, 96.0],
                    [-15.0, 17.0, 19.0, 3.0, 0.0, 384.0],
                    [-945.0, -1920.0, 1482.0, 776.0, 79.0, 92160.0],
                ];
                let term = |[powers @ .., divisor]: &[f64; 6]| {
                    powers.iter().rev().fold(0.0, |sum, k| sum * z * z + k) / divisor
                };
                z + z * terms.iter().rev().fold(0.0, |sum, own| (sum + term(own)) / df)
            }
            df => student::quantile(probability, df),
        };
        self.centre + self.scale * standard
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_expansion_gives_students_quantiles() {
        for probability in [0.6, 0.975, 0.999_999] {
            let z = normal::quantile(probability);
            let df = 20.01 * (4.0 + z * z);
            let ours = Bell { centre: 0.0, scale: 1.0, df }.quantile(probability, z);
            assert!((ours / student::quantile(probability, df) - 1.0).abs() < 1e-9);
        }
    }
}
