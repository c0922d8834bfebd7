//! What a fitted prior does to units, and the one result of doing it.

use super::units::{PIECE, Piece, Units};
use crate::math::pages::zeros;
use crate::{Monitor, Result};

/// Each unit's posterior, in brief.
#[derive(Debug, Clone, PartialEq)]
pub struct Shrunk {
    pub mean: Vec<f64>,
    pub sd: Vec<f64>,
    /// The local false sign rate, min(P(effect >= 0), P(effect <= 0)), where an effect has a sign.
    pub lfsr: Option<Vec<f64>>,
    /// The marginal log-likelihood at the prior, with all constants, of the informative units.
    pub loglik: f64,
}

/// One piece's part of a [`Shrunk`]. `lfsr` is empty unless the rule [`is_signed`](Rule::is_signed).
pub(super) struct Summaries<'a> {
    pub mean: &'a mut [f64],
    pub sd: &'a mut [f64],
    pub lfsr: &'a mut [f64],
}

/// A prior with its likelihood.
pub(super) trait Rule: Sync {
    /// Refuses parameters that no fit could have given, such as those of an edited file.
    fn validate(&self) -> Result<()>;

    /// Refuses data outside the likelihood's support.
    fn check(&self, units: &Units, monitor: &Monitor) -> Result<()>;

    /// Whether the effects can have either sign.
    fn is_signed(&self) -> bool;

    /// Fills `out`, and returns the piece's log-likelihood.
    fn summarise(&self, piece: Piece, out: Summaries) -> f64;

    /// Fills `out` with each unit's posterior quantile at `probability`.
    fn quantiles(&self, piece: Piece, probability: f64, out: &mut [f64]);

    /// Fills `out` with each unit's posterior probability of lying strictly above `threshold`.
    fn above(&self, piece: Piece, threshold: f64, out: &mut [f64]);

    /// Refuses a rule that has no intervals.
    fn check_intervals(&self) -> Result<()> {
        Ok(())
    }

    /// The lower and the upper ends of each unit's central interval.
    fn interval(&self, units: &Units, level: f64, monitor: &Monitor) -> Result<[Vec<f64>; 2]> {
        self.check_intervals()?;
        let end = |probability| {
            fill(units, monitor, |piece, out| self.quantiles(piece, probability, out))
        };
        Ok([end(0.5 - 0.5 * level)?, end(0.5 + 0.5 * level)?])
    }

    /// Summarises units that have been checked.
    fn shrink(&self, units: &Units, monitor: &Monitor) -> Result<Shrunk> {
        let column = || zeros(units.count());
        let (mut mean, mut sd, mut lfsr) = (column(), column(), self.is_signed().then(column));
        let signs = lfsr.iter_mut().flat_map(|all| all.chunks_mut(PIECE));
        let signs = signs.chain(std::iter::repeat_with(Default::default));
        let parts = mean.chunks_mut(PIECE).zip(sd.chunks_mut(PIECE)).zip(signs);
        let logliks = units.zip_map(parts, monitor, |piece, ((mean, sd), lfsr)| {
            self.summarise(piece, Summaries { mean, sd, lfsr })
        })?;
        Ok(Shrunk { mean, sd, lfsr, loglik: logliks.iter().sum() })
    }
}

/// One number for each unit, which `work` writes a piece at a time.
pub(super) fn fill(
    units: &Units,
    monitor: &Monitor,
    work: impl Fn(Piece, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let mut values = zeros(units.count());
    units.zip_map(values.chunks_mut(PIECE), monitor, work)?;
    Ok(values)
}
