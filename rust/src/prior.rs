//! Distributions for one parameter.

use std::f64::consts::{LN_2, PI, TAU};

use crate::{Error, Result};

/// The default prior of a scale, in standard units.
pub(crate) const DEFAULT_SCALE: Prior = Prior::HalfStudentT { df: 3.0, scale: 1.0 };
/// The default prior SD of each coefficient of a whitened design, in standard units.
pub(crate) const DEFAULT_SLOPE_SD: f64 = 2.5;

/// A prior for one parameter. The first three are for any real number, the rest for positive ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Prior {
    /// Constant and improper.
    Flat,
    Normal {
        mean: f64,
        sd: f64,
    },
    StudentT {
        df: f64,
        location: f64,
        scale: f64,
    },
    HalfNormal {
        scale: f64,
    },
    HalfStudentT {
        df: f64,
        scale: f64,
    },
    /// The logarithm is normal with this mean and SD.
    LogNormal {
        mean: f64,
        sd: f64,
    },
    Gamma {
        shape: f64,
        rate: f64,
    },
}

impl Prior {
    /// Whether it is a distribution on the positive numbers.
    pub fn is_positive(self) -> bool {
        !matches!(self, Self::Flat | Self::Normal { .. } | Self::StudentT { .. })
    }

    pub(crate) fn validate(self) -> Result<()> {
        let (location, positive) = match self {
            Self::Flat => (0.0, [1.0, 1.0]),
            Self::Normal { mean, sd } | Self::LogNormal { mean, sd } => (mean, [sd, 1.0]),
            Self::StudentT { df, location, scale } => (location, [df, scale]),
            Self::HalfNormal { scale } => (0.0, [scale, 1.0]),
            Self::HalfStudentT { df, scale } => (0.0, [df, scale]),
            Self::Gamma { shape, rate } => (0.0, [shape, rate]),
        };
        if location.is_finite() && positive.iter().all(|value| value.is_finite() && *value > 0.0) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "the prior {self:?} needs finite parameters, and positive ones but for its location"
        )))
    }

    /// The distribution of (value - shift) / unit. A positive prior takes no shift.
    pub(crate) fn standardised(self, shift: f64, unit: f64) -> Self {
        match self {
            Self::Flat => self,
            Self::Normal { mean, sd } => {
                Self::Normal { mean: (mean - shift) / unit, sd: sd / unit }
            }
            Self::StudentT { df, location, scale } => {
                Self::StudentT { df, location: (location - shift) / unit, scale: scale / unit }
            }
            Self::HalfNormal { scale } => Self::HalfNormal { scale: scale / unit },
            Self::HalfStudentT { df, scale } => Self::HalfStudentT { df, scale: scale / unit },
            Self::LogNormal { mean, sd } => Self::LogNormal { mean: mean - unit.ln(), sd },
            Self::Gamma { shape, rate } => Self::Gamma { shape, rate: rate * unit },
        }
    }

    /// The logarithm of the constant that makes [`kernel`](Self::kernel) a log density.
    pub(crate) fn log_constant(self) -> f64 {
        let student = |df: f64| {
            libm::lgamma(0.5 * (df + 1.0)) - libm::lgamma(0.5 * df) - 0.5 * (df * PI).ln()
        };
        match self {
            Self::Flat => 0.0,
            Self::Normal { sd, .. } | Self::LogNormal { sd, .. } => -(sd * TAU.sqrt()).ln(),
            Self::StudentT { df, scale, .. } => student(df) - scale.ln(),
            Self::HalfNormal { scale } => LN_2 - (scale * TAU.sqrt()).ln(),
            Self::HalfStudentT { df, scale } => LN_2 + student(df) - scale.ln(),
            Self::Gamma { shape, rate } => shape * rate.ln() - libm::lgamma(shape),
        }
    }

    /// The log density at `x` without its constant, and the derivative. A half prior is mirrored
    /// onto the negative numbers.
    pub(crate) fn kernel(self, x: f64) -> (f64, f64) {
        match self {
            Self::Flat => (0.0, 0.0),
            Self::Normal { mean, sd } => (-0.5 * ((x - mean) / sd).powi(2), (mean - x) / (sd * sd)),
            Self::StudentT { df, location, scale } => {
                let distance = ((x - location) / scale).powi(2);
                (-0.5 * (df + 1.0) * (distance / df).ln_1p(), (location - x) * self.precision(x))
            }
            Self::HalfNormal { scale } => Self::Normal { mean: 0.0, sd: scale }.kernel(x),
            Self::HalfStudentT { df, scale } => {
                Self::StudentT { df, location: 0.0, scale }.kernel(x)
            }
            Self::LogNormal { mean, sd } => {
                let (value, slope) = Self::Normal { mean, sd }.kernel(x.ln());
                (value - x.ln(), (slope - 1.0) / x)
            }
            Self::Gamma { shape, rate } => {
                ((shape - 1.0) * x.ln() - rate * x, (shape - 1.0) / x - rate)
            }
        }
    }

    /// For a prior on the real line, the precision of the normal with the same centre and the same
    /// slope at `x`. Unlike the curvature of a heavy tail it is never negative.
    pub(crate) fn precision(self, x: f64) -> f64 {
        match self {
            Self::Normal { sd, .. } => 1.0 / (sd * sd),
            Self::StudentT { df, location, scale } => {
                (df + 1.0) / (df * scale * scale + (x - location).powi(2))
            }
            _ => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROPER: [Prior; 6] = [
        Prior::Normal { mean: 0.4, sd: 1.5 },
        Prior::StudentT { df: 3.0, location: -1.0, scale: 2.0 },
        Prior::HalfNormal { scale: 0.7 },
        Prior::HalfStudentT { df: 4.0, scale: 1.2 },
        Prior::LogNormal { mean: 0.2, sd: 0.6 },
        Prior::Gamma { shape: 2.5, rate: 1.4 },
    ];

    fn log_density(prior: Prior, x: f64) -> f64 {
        prior.kernel(x).0 + prior.log_constant()
    }

    #[test]
    fn each_integrates_to_one() {
        for prior in PROPER {
            let signs: &[f64] = if prior.is_positive() { &[1.0] } else { &[-1.0, 1.0] };
            let magnitudes = (-3000..3000).map(|step| (0.01 * f64::from(step)).exp());
            let at = |x: f64| signs.iter().map(|s| log_density(prior, s * x).exp()).sum::<f64>();
            let mass: f64 = magnitudes.map(|x| 0.01 * x * at(x)).sum();
            assert!((mass - 1.0).abs() < 1e-9, "{prior:?} {mass}");
        }
    }

    #[test]
    fn slopes_match_finite_differences_and_units_change_by_the_jacobian() {
        for prior in PROPER {
            let numeric = (prior.kernel(0.9 + 1e-6).0 - prior.kernel(0.9 - 1e-6).0) / 2e-6;
            assert!((numeric - prior.kernel(0.9).1).abs() < 1e-8, "{prior:?}");
            let shift = if prior.is_positive() { 0.0 } else { 0.3 };
            let standard = log_density(prior.standardised(shift, 4.0), (0.9 - shift) / 4.0);
            assert!((standard - log_density(prior, 0.9) - 4f64.ln()).abs() < 1e-12, "{prior:?}");
        }
    }
}
