//! The best mixture weights for the data themselves, in a few passes over them.
//!
//! Each pass finds the exact scores. Their difference from the binned scores goes into the prices
//! of the binned problem, whose solution is then the exact one to first order.

use super::binned::Binned;
use super::bins::Bins;
use super::block::{Component, add_scores};
use super::posterior::Mixture;
use crate::shrink::Units;
use crate::{Monitor, Result};

const MOST_PASSES: usize = 30;
/// The gap that is aimed at, for each unit.
const TOLERANCE: f64 = 1e-7;

/// Weights that sum to one, with what a pass over the data says of them.
pub(super) struct Solution {
    pub weights: Vec<f64>,
    /// No weights on the grid raise the log-likelihood by more: by concavity, the largest score
    /// less the number of units (Lindsay 1983).
    pub gap: f64,
    loglik: f64,
    scores: Vec<f64>,
}

fn assess(
    units: &Units,
    count: f64,
    grid: &[Component],
    mut weights: Vec<f64>,
    monitor: &Monitor,
) -> Result<Solution> {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
    let mixture = Mixture::new(
        grid.iter().zip(&weights).map(|(&shape, &weight)| Component { weight, ..shape }),
    );
    let pieces = units.map(monitor, |piece| {
        let mut scores = vec![0.0; grid.len()];
        (mixture.sweep(piece, |_, block| add_scores(block, grid, &mut scores)), scores)
    })?;
    let loglik = pieces.iter().map(|piece| piece.0).sum();
    let scores: Vec<f64> =
        (0..grid.len()).map(|index| pieces.iter().map(|piece| piece.1[index]).sum()).collect();
    let gap = (scores.iter().copied().fold(count, f64::max) - count).min(f64::MAX);
    Ok(Solution { weights, gap, loglik, scores })
}

pub(super) fn fit(
    units: &Units,
    bins: &Bins,
    grid: &[Component],
    monitor: &Monitor,
) -> Result<Solution> {
    let count: f64 = bins.count.iter().sum();
    let tolerance = TOLERANCE * count;
    let binned = Binned::new(bins, grid);
    let mut weights = binned.start();
    binned.solve(&mut weights, &vec![count; grid.len()], 0.1 * tolerance, monitor)?;
    let mut best = assess(units, count, grid, weights, monitor)?;
    // The share of the correction that is applied, which falls when the bins mislead.
    let mut trust = 1.0;
    for _ in 1..MOST_PASSES {
        if best.gap <= tolerance || trust < 1e-3 {
            break;
        }
        let price = |(rough, exact): (&f64, &f64)| (count + rough - exact).max(0.1 * count);
        let prices: Vec<f64> =
            binned.scores(&best.weights).iter().zip(&best.scores).map(price).collect();
        let mut weights = best.weights.clone();
        binned.solve(&mut weights, &prices, 0.1 * tolerance, monitor)?;
        for (weight, old) in weights.iter_mut().zip(&best.weights) {
            *weight = trust * *weight + (1.0 - trust) * old;
        }
        let trial = assess(units, count, grid, weights, monitor)?;
        let rounding = 1e-13 * (count + best.loglik.abs());
        if trial.loglik > best.loglik + rounding
            || trial.loglik > best.loglik - rounding && trial.gap < best.gap
        {
            (best, trust) = (trial, (2.0 * trust).min(1.0));
        } else {
            trust *= 0.25;
        }
    }
    Ok(best)
}
