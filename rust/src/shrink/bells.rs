//! Rules that give each unit a bell-shaped posterior, and the simplest of them.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::rule::{Rule, Summaries, fill};
use super::units::Piece;
use super::{Units, estimates};
use crate::math::bell::Bell;
use crate::math::elementary::ln;
use crate::math::mills::upper_tail;
use crate::math::normal;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::sum;
use crate::{Monitor, Result};

/// For each unit of a piece: its posterior mean and SD, and the residual and the variance of x
/// under the prior.
pub(super) struct Moments<'a> {
    pub mean: &'a mut [f64],
    pub sd: &'a mut [f64],
    pub residual: &'a mut [f64],
    pub variance: &'a mut [f64],
}

/// [`BellRule::moments`], a unit at a time.
pub(super) fn moments_by_unit(
    rule: &impl BellRule,
    piece: Piece,
    out: Moments,
) -> Option<Vec<f64>> {
    let freedom = |(row, (x, se)): (usize, (f64, f64))| {
        let (bell, [mean, variance]) = rule.posterior(&piece, row);
        (out.mean[row], out.sd[row]) = (bell.centre, bell.scale);
        (out.residual[row], out.variance[row]) = (x - mean, variance + se * se);
        bell.df
    };
    let freedoms: Vec<f64> = piece.rows().enumerate().map(freedom).collect();
    freedoms.iter().any(|df| df.is_finite()).then_some(freedoms)
}

pub(super) trait BellRule: Sync + Sized {
    /// As [`Rule::validate`].
    fn validate_parameters(&self) -> Result<()>;

    /// The posterior of the unit at `row` of the piece, with its prior mean and variance.
    fn posterior(&self, piece: &Piece, row: usize) -> (Bell, [f64; 2]);

    /// Fills `out`. Returns each unit's degrees of freedom, unless every bell is normal.
    fn moments(&self, piece: Piece, out: Moments) -> Option<Vec<f64>> {
        moments_by_unit(self, piece, out)
    }

    /// Any checks besides those on all estimates.
    fn check_more(&self, _units: &Units, _monitor: &Monitor) -> Result<()> {
        Ok(())
    }

    /// Each unit's distance to the ends of its interval, if those are not the bell's quantiles.
    fn half_widths(
        &self,
        _units: &Units,
        _level: f64,
        _monitor: &Monitor,
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

#[apply(vectorised)]
fn normal_sign_rates(means: &[f64], sds: &[f64], out: &mut [f64]) {
    for ((mean, sd), out) in means.iter().zip(sds).zip(out) {
        let distance = mean.abs() / sd;
        // 0 / 0 is a point mass at zero, which is on both sides of it.
        *out = if distance.is_nan() { 1.0 } else { upper_tail(distance) };
    }
}

/// Replaces each informative unit's residual by its normal log density, and any other's by 0.
#[apply(vectorised)]
fn log_densities(piece: Piece, residuals: &mut [f64], variances: &[f64]) {
    let rows = piece.observed.iter().zip(piece.size);
    for ((&x, &se), (residual, variance)) in rows.zip(residuals.iter_mut().zip(variances)) {
        let value = -0.5 * (*residual * *residual / variance + ln(TAU * variance));
        *residual = if estimates::is_informative(x, se) { value } else { 0.0 };
    }
}

impl<T: BellRule> Rule for T {
    fn validate(&self) -> Result<()> {
        self.validate_parameters()
    }

    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        estimates::check(units, monitor)?;
        self.check_more(units, monitor)
    }

    fn is_signed(&self) -> bool {
        true
    }

    fn summarise(&self, piece: Piece, out: Summaries) -> f64 {
        // `lfsr` holds the variances until it is needed.
        let mut residual = vec![0.0; out.mean.len()];
        let moments =
            Moments { mean: out.mean, sd: out.sd, residual: &mut residual, variance: out.lfsr };
        let freedoms = self.moments(piece, moments);
        log_densities(piece, &mut residual, out.lfsr);
        normal_sign_rates(out.mean, out.sd, out.lfsr);
        for (row, df) in freedoms.into_iter().flatten().enumerate().filter(|(_, df)| df.is_finite())
        {
            out.lfsr[row] =
                Bell { centre: -out.mean[row].abs(), scale: out.sd[row], df }.above(0.0);
        }
        sum(&residual)
    }

    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]) {
        let z = normal::quantile(probability);
        for (row, out) in out.iter_mut().enumerate() {
            *out = self.posterior(&piece, row).0.quantile(probability, z);
        }
    }

    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]) {
        out.iter_mut()
            .enumerate()
            .for_each(|(row, out)| *out = self.posterior(&piece, row).0.above(threshold));
    }

    fn interval(&self, units: &Units, level: f64, monitor: &Monitor) -> Result<[Vec<f64>; 2]> {
        let half_widths = self.half_widths(units, level, monitor)?;
        let end = |sign: f64| {
            fill(units, monitor, |piece, out| match &half_widths {
                None => self.quantiles(piece, 0.5 + 0.5 * sign * level, out),
                Some(all) => out.iter_mut().enumerate().for_each(|(row, out)| {
                    *out = self.posterior(&piece, row).0.centre + sign * all[piece.start + row];
                }),
            })
        };
        Ok([end(-1.0)?, end(1.0)?])
    }
}

/// No prior at all: each unit keeps its estimate and its error. The log-likelihood is NaN.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlatPrior {}

impl BellRule for FlatPrior {
    fn validate_parameters(&self) -> Result<()> {
        Ok(())
    }

    fn posterior(&self, piece: &Piece, row: usize) -> (Bell, [f64; 2]) {
        (Bell::normal(piece.observed[row], piece.size[row]), [f64::NAN; 2])
    }

    fn check_more(&self, units: &Units, monitor: &Monitor) -> Result<()> {
        let rule = "without a prior to fall back on, every unit needs an x and an se";
        units.refuse(rule, monitor, |x, se| x.is_nan() | se.is_nan())
    }
}
