//! The normal prior, whose mean may depend on covariates.

mod fit;
mod robust;
mod sums;

use serde::{Deserialize, Serialize};

pub use fit::{IntervalKind, NormalMethod, normal};

use super::Units;
use super::bells::{BellRule, Moments, moments_by_unit};
use super::estimates::is_informative;
use super::rule::fill;
use super::units::Piece;
use crate::math::bell::{Bell, satterthwaite, variance_slope};
use crate::math::simd::{apply, vectorised};
use crate::{Error, Monitor, Result};

/// Effects are normal with this SD, about `mean + slopes . (covariates - centers)`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NormalPrior {
    pub mean: f64,
    pub sd: f64,
    pub slopes: Vec<f64>,
    pub centers: Vec<f64>,
    pub intervals: NormalIntervals,
}

/// How SDs and intervals allow for the prior being estimated, or being wrong. A `covariance` is that
/// of the mean and the slopes given the SD, row after row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum NormalIntervals {
    /// The prior is taken as known.
    Plugin,
    /// The variance is v + S Sigma S', as in an empirical Bayes fit of a model.
    Propagate {
        covariance: Vec<f64>,
        /// The derivative of the mean and the slopes in ln sd, and the variance of ln sd.
        drift: Vec<f64>,
        log_sd_variance: f64,
        /// The derivative of `covariance` in ln sd, where units are so few that quantiles are t's.
        covariance_slope: Option<Vec<f64>>,
    },
    /// Morris (1983), with the number of units and the weighted mean of se^2.
    Morris { covariance: Vec<f64>, units: f64, mean_variance: f64 },
    /// Armstrong, Kolesar and Plagborg-Moller (2022): they cover on average under any prior with
    /// this SD and kurtosis.
    Robust { kurtosis: f64 },
}

/// One unit under a known normal prior.
#[derive(Clone, Copy)]
struct Weights {
    /// x less the prior's mean, and 1 / (se^2 + tau^2). Both are 0 for a unit without information.
    residual: f64,
    precision: f64,
    /// B, the weight of the prior, and 1 - B. Each has its own formula, so that neither cancels.
    shrinkage: f64,
    kept: f64,
    /// The posterior mean and variance.
    centre: f64,
    own: f64,
}

impl Weights {
    #[inline(always)]
    fn new(x: f64, se: f64, mean: f64, spread: f64) -> Self {
        let (is_used, precision) = (is_informative(x, se), 1.0 / (se * se + spread));
        let (residual, precision, shrinkage) =
            if is_used { (x - mean, precision, se * se * precision) } else { (0.0, 0.0, 1.0) };
        let kept = spread * precision;
        Self {
            residual,
            precision,
            shrinkage,
            kept,
            centre: mean + kept * residual,
            own: shrinkage * spread,
        }
    }

    /// v + S Sigma S', given the variance of the unit's prior mean, its drift, and that of ln tau.
    #[inline(always)]
    fn propagated(self, [mean_variance, drift, log_sd_variance]: [f64; 3]) -> f64 {
        let sensitivity = 2.0 * self.kept * self.residual + drift;
        self.own
            + self.shrinkage
                * self.shrinkage
                * (mean_variance + sensitivity * sensitivity * log_sd_variance)
    }
}

/// [`BellRule::posterior`] for many units without covariates, at vector speed.
#[apply(vectorised)]
fn plain_moments([mean, spread]: [f64; 2], uncertainty: [f64; 3], piece: Piece, out: Moments) {
    let rows = piece.observed.iter().zip(piece.size);
    let outputs = out.mean.iter_mut().zip(out.sd).zip(out.residual).zip(out.variance);
    for ((&x, &se), (((centre, sd), residual), variance)) in rows.zip(outputs) {
        let (weights, is_exact) =
            (Weights::new(x, se, mean, spread), super::estimates::is_exact(x, se));
        *centre = if is_exact { x } else { weights.centre };
        *sd = if is_exact { 0.0 } else { weights.propagated(uncertainty).sqrt() };
        (*residual, *variance) = (x - mean, se * se + spread);
    }
}

impl NormalPrior {
    /// A prior that is known rather than estimated.
    pub fn known(mean: f64, sd: f64) -> Self {
        Self {
            mean,
            sd,
            slopes: Vec::new(),
            centers: Vec::new(),
            intervals: NormalIntervals::Plugin,
        }
    }

    /// A unit's entries for the mean and the slopes: 1, and its centred covariates.
    #[inline(always)]
    fn design<'a>(
        &'a self,
        piece: &'a Piece,
        row: usize,
    ) -> impl Iterator<Item = f64> + Clone + 'a {
        let centred = piece
            .covariates
            .iter()
            .zip(&self.centers)
            .map(move |(all, center)| all[piece.start + row] - center);
        std::iter::once(1.0).chain(centred)
    }

    #[inline(always)]
    fn mean_of(&self, piece: &Piece, row: usize) -> f64 {
        self.design(piece, row)
            .skip(1)
            .zip(&self.slopes)
            .fold(self.mean, |sum, (x, slope)| sum + x * slope)
    }

    #[inline(always)]
    fn quadratic_form(&self, matrix: &[f64], piece: &Piece, row: usize) -> f64 {
        if let [only] = matrix {
            return *only;
        }
        let inner =
            |entries: &[f64]| self.design(piece, row).zip(entries).map(|(x, m)| x * m).sum::<f64>();
        self.design(piece, row)
            .zip(matrix.chunks(self.slopes.len() + 1))
            .map(|(x, entries)| x * inner(entries))
            .sum()
    }
}

impl BellRule for NormalPrior {
    fn validate_parameters(&self) -> Result<()> {
        let width = self.slopes.len() + 1;
        let is_square = |matrix: &Vec<f64>| matrix.len() == width * width;
        let is_sound = match &self.intervals {
            NormalIntervals::Plugin => true,
            NormalIntervals::Propagate { covariance, drift, log_sd_variance, covariance_slope } => {
                is_square(covariance)
                    && covariance_slope.iter().all(is_square)
                    && drift.len() == width
                    && *log_sd_variance >= 0.0
            }
            NormalIntervals::Morris { covariance, units, mean_variance } => {
                is_square(covariance) && *units > (width + 2) as f64 && *mean_variance > 0.0
            }
            NormalIntervals::Robust { kurtosis } => *kurtosis >= 1.0 && self.sd > 0.0,
        };
        if !(self.mean.is_finite() && (0.0..1e150).contains(&self.sd)) {
            return Err(Error::Input(
                "a normal prior needs a finite mean, and a finite SD (tau) from 0 up".into(),
            ));
        }
        if !is_sound || self.centers.len() != self.slopes.len() {
            return Err(Error::Input(format!("the parts of {self:?} do not fit together")));
        }
        Ok(())
    }

    fn check_more(&self, units: &Units, _: &Monitor) -> Result<()> {
        if units.covariates.len() == self.slopes.len() {
            return Ok(());
        }
        let (wanted, given) = (self.slopes.len(), units.covariates.len());
        Err(Error::Input(format!("the prior has {wanted} covariates, but the units have {given}")))
    }

    #[inline(always)]
    fn posterior(&self, piece: &Piece, row: usize) -> (Bell, [f64; 2]) {
        let (x, se, mean, spread) =
            (piece.observed[row], piece.size[row], self.mean_of(piece, row), self.sd * self.sd);
        if super::estimates::is_exact(x, se) {
            return (Bell::normal(x, 0.0), [mean, spread]);
        }
        let weights = Weights::new(x, se, mean, spread);
        let (Weights { residual, precision, shrinkage, own, .. }, plain) =
            (weights, Bell::normal(weights.centre, weights.own.sqrt()));
        let bell = match &self.intervals {
            NormalIntervals::Plugin | NormalIntervals::Robust { .. } => plain,
            NormalIntervals::Propagate { covariance, drift, log_sd_variance, covariance_slope } => {
                let drift: f64 =
                    self.design(piece, row).zip(drift).map(|(x, drift)| x * drift).sum();
                let form = self.quadratic_form(covariance, piece, row);
                let variance = weights.propagated([form, drift, *log_sd_variance]);
                let df = covariance_slope.as_ref().map_or(f64::INFINITY, |matrix| {
                    let square = shrinkage * shrinkage;
                    let slope = variance_slope(shrinkage, own, square * form)
                        + square * self.quadratic_form(matrix, piece, row);
                    satterthwaite(variance, slope * slope * log_sd_variance)
                });
                Bell { scale: variance.sqrt(), df, ..plain }
            }
            NormalIntervals::Morris { covariance, .. } if precision == 0.0 => {
                Bell::normal(mean, (spread + self.quadratic_form(covariance, piece, row)).sqrt())
            }
            NormalIntervals::Morris { covariance, units, mean_variance } => {
                let freedom = units - (self.slopes.len() + 1) as f64;
                let shrinkage = shrinkage * (freedom - 2.0) / freedom;
                let leverage = precision * self.quadratic_form(covariance, piece, row);
                let wobble = 2.0 / (freedom - 2.0)
                    * shrinkage
                    * shrinkage
                    * (mean_variance + spread)
                    * precision;
                let variance =
                    se * se * (1.0 - (1.0 - leverage) * shrinkage) + wobble * residual * residual;
                Bell::normal(x - shrinkage * residual, variance.sqrt())
            }
        };
        (bell, [mean, spread])
    }

    fn moments(&self, piece: Piece, out: Moments) -> Option<Vec<f64>> {
        let uncertainty = match &self.intervals {
            _ if !self.slopes.is_empty() => return moments_by_unit(self, piece, out),
            NormalIntervals::Plugin | NormalIntervals::Robust { .. } => [0.0; 3],
            NormalIntervals::Propagate {
                covariance,
                drift,
                log_sd_variance,
                covariance_slope: None,
            } => [covariance[0], drift[0], *log_sd_variance],
            _ => return moments_by_unit(self, piece, out),
        };
        plain_moments([self.mean, self.sd * self.sd], uncertainty, piece, out);
        None
    }

    fn half_widths(
        &self,
        units: &Units,
        level: f64,
        monitor: &Monitor,
    ) -> Result<Option<Vec<f64>>> {
        let NormalIntervals::Robust { kurtosis } = self.intervals else { return Ok(None) };
        let table = robust::Table::new(kurtosis, level);
        let half_width = |(x, se): (f64, f64)| match se / self.sd {
            0.0 if !x.is_nan() => 0.0,
            ratio if is_informative(x, se) => self.sd * table.half_width(ratio),
            _ => self.sd * table.half_width(f64::INFINITY),
        };
        fill(units, monitor, |piece, out| {
            out.iter_mut().zip(piece.rows()).for_each(|(out, unit)| *out = half_width(unit))
        })
        .map(Some)
    }
}
