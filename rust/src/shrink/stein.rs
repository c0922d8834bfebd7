//! Stein's unbiased risk estimate for any estimator of normal means.
//!
//! It needs the sum of each estimate's slope in its own x. Moving every x at once, with random signs,
//! gives that sum on average (Ramani, Blu and Unser 2008), and exactly if units do not interact.

use super::estimates::is_informative;
use super::rule::fill;
use super::{Shrunk, Units};
use crate::math::random::Random;
use crate::{Error, Monitor, Result};

/// The total squared error over the informative units, from moves of `step` standard errors.
pub(super) fn stein_estimate(
    units: &Units,
    step: f64,
    monitor: &Monitor,
    estimator: impl Fn(&Units) -> Result<Shrunk>,
) -> Result<f64> {
    let seed = units.fingerprint();
    let signs = fill(units, monitor, |piece, out| {
        let mut random = Random::new(seed, piece.start as u64);
        out.iter_mut().for_each(|sign| *sign = 1f64.copysign(random.uniform() - 0.5));
    })?;
    let moved = |step: f64| {
        let x = fill(units, monitor, |piece, out| {
            for ((out, (x, se)), sign) in
                out.iter_mut().zip(piece.rows()).zip(&signs[piece.start..])
            {
                *out = if is_informative(x, se) { x + step * sign * se } else { x };
            }
        })?;
        estimator(&units.with_observed(&x)).map(|shrunk| shrunk.mean)
    };
    let Shrunk { mean, lfsr: Some(_), .. } = estimator(units)? else {
        return Err(Error::Input(
            "Stein's risk estimate is for estimates with standard errors".into(),
        ));
    };
    let (below, above) = (moved(-step)?, moved(step)?);
    let pieces = units.map(monitor, |piece| {
        let rows = (piece.start..).zip(piece.rows()).filter(|&(_, (x, se))| is_informative(x, se));
        let term = |(row, (x, se)): (usize, (f64, f64))| {
            (mean[row] - x).powi(2) + se * (signs[row] * (above[row] - below[row]) / step - se)
        };
        rows.map(term).sum::<f64>()
    })?;
    Ok(pieces.iter().sum())
}

/// Stein's unbiased estimate of the total squared error of `estimator`, which fits its prior anew to
/// the units that it is given.
pub fn risk_estimate_of(
    units: &Units,
    monitor: &Monitor,
    estimator: impl Fn(&Units) -> Result<Shrunk>,
) -> Result<f64> {
    // The step is long enough to rise above a fit's tolerance and the jumps of its grid.
    stein_estimate(units, 0.05, monitor, estimator)
}
