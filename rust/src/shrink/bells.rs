//! Rules that give each unit a bell-shaped posterior, and the simplest of them.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::rule::{Rule, Summaries, fill};
use super::units::Piece;
use super::{Units, estimates};
use crate::math::bell::Bell;
use crate::math::elementary::ln;
use crate::math::mills::{ROOT_TAU, exp_or_zero, log_kernel, mills};
use crate::math::normal;
use crate::math::simd::{apply, vectorised};
use crate::math::vector::sum;
use crate::{Monitor, Result};

pub(super) trait BellRule: Sync {
    /// As [`Rule::validate`].
    fn validate_parameters(&self) -> Result<()>;

    /// The posterior of the unit at `row` of the piece, with its prior mean and variance.
    fn posterior(&self, piece: &Piece, row: usize) -> (Bell, [f64; 2]);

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
        *out = if distance.is_nan() {
            1.0
        } else {
            mills(distance.min(40.0)) * exp_or_zero(log_kernel(distance)) / ROOT_TAU
        };
    }
}

/// Replaces each residual by its normal log density.
#[apply(vectorised)]
fn log_densities(residuals: &mut [f64], variances: &[f64]) {
    for (residual, variance) in residuals.iter_mut().zip(variances) {
        *residual = -0.5 * (*residual * *residual / variance + ln(TAU * variance));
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
        // Each step has its own loop, so that one unit's slow operations overlap the next one's.
        let (mut residuals, mut variances) =
            (Vec::with_capacity(out.mean.len()), Vec::with_capacity(out.mean.len()));
        for (row, (x, se)) in piece.rows().enumerate() {
            let (bell, [mean, variance]) = self.posterior(&piece, row);
            (out.mean[row], out.sd[row], out.lfsr[row]) = (bell.centre, bell.scale, bell.df);
            if estimates::is_informative(x, se) {
                residuals.push(x - mean);
                variances.push(variance + se * se);
            }
        }
        let is_normal = out.lfsr.iter().fold(true, |all, df| all & df.is_infinite());
        if is_normal {
            normal_sign_rates(out.mean, out.sd, out.lfsr);
        } else {
            for ((mean, &scale), df) in out.mean.iter().zip(&*out.sd).zip(out.lfsr) {
                *df = Bell { centre: -mean.abs(), scale, df: *df }
                    .above(0.0)
                    .max(f64::from(*mean == 0.0 && scale == 0.0));
            }
        }
        log_densities(&mut residuals, &variances);
        sum(&residuals)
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
