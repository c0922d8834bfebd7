//! The best mixture weights for binned data, by Wang's (2007) constrained Newton method.
//!
//! It maximises sum(count ln density) - sum(price weight) over non-negative weights. With every
//! price equal to the number of units, the weights at the maximum sum to one.

use nalgebra::DVector;

use super::bins::Bins;
use super::block::{Component, log_densities};
use super::step;
use crate::math::elementary::{exp, ln_1p};
use crate::math::simd::{apply, vectorised};
use crate::math::vector::{combine, dot, gram, project};
use crate::{Monitor, Result, parallel};

const MOST_STEPS: usize = 300;

pub(super) struct Binned<'a> {
    counts: &'a [f64],
    /// By component, each bin's density over its highest under any component.
    columns: Vec<Vec<f64>>,
}

/// Ratios under e^-200 become 0, so that no product of two is subnormal.
#[apply(vectorised)]
fn exponentiate(logs: &mut [f64], peaks: &[f64]) {
    for (log, peak) in logs.iter_mut().zip(peaks) {
        let relative = *log - peak;
        *log = if relative > -200.0 { exp(relative.max(-200.0)) } else { 0.0 };
    }
}

#[apply(vectorised)]
fn log_gain(counts: &[f64], changes: &[f64], length: f64) -> f64 {
    let mut logs = changes.to_vec();
    for log in &mut logs {
        *log = ln_1p(length * *log);
    }
    dot(counts, &logs)
}

impl<'a> Binned<'a> {
    pub fn new(bins: &'a Bins, grid: &[Component]) -> Self {
        let precision: Vec<f64> = bins.se.iter().map(|se| se.recip()).collect();
        let mut columns =
            parallel::map(grid.iter(), |&component| log_densities(component, &bins.x, &precision));
        let mut peaks = vec![f64::MIN; precision.len()];
        for column in &columns {
            peaks.iter_mut().zip(column).for_each(|(peak, log)| *peak = peak.max(*log));
        }
        parallel::for_each(&mut columns, |column| exponentiate(column, &peaks));
        Self { counts: &bins.count, columns }
    }

    fn chosen(&self, components: &[usize]) -> Vec<&[f64]> {
        components.iter().map(|&index| &self.columns[index][..]).collect()
    }

    fn densities(&self, weights: &[f64]) -> Vec<f64> {
        let used: Vec<usize> = (0..weights.len()).filter(|&index| weights[index] != 0.0).collect();
        let amounts: Vec<f64> = used.iter().map(|&index| weights[index]).collect();
        let mut densities = vec![0.0; self.counts.len()];
        combine(&mut densities, &self.chosen(&used), 0, &amounts);
        densities
    }

    /// The derivative of the log-likelihood in each weight.
    pub fn scores(&self, weights: &[f64]) -> Vec<f64> {
        let densities = self.densities(weights);
        let ratios: Vec<f64> =
            self.counts.iter().zip(densities).map(|(count, density)| count / density).collect();
        let mut scores = vec![0.0; weights.len()];
        project(&ratios, &self.columns, 0, &mut scores);
        scores
    }

    /// Weights on a few components that leave no bin far from all, improved by some steps of EM.
    pub fn start(&self) -> Vec<f64> {
        let (mut weights, mut cover) =
            (vec![0.0; self.columns.len()], vec![0.0; self.counts.len()]);
        for bin in 0..cover.len() {
            if cover[bin] < 0.3 {
                let best = self.columns.iter().position(|column| column[bin] == 1.0).unwrap_or(0);
                weights[best] = 1.0;
                combine(&mut cover, &self.columns[best..=best], 0, &[1.0]);
            }
        }
        let total: f64 = self.counts.iter().sum();
        for _ in 0..5 {
            weights = self
                .scores(&weights)
                .iter()
                .zip(weights)
                .map(|(score, weight)| weight * score / total)
                .collect();
        }
        weights
    }

    /// Improves `weights` until no score exceeds its price by `tolerance`, or no step gains.
    pub fn solve(
        &self,
        weights: &mut [f64],
        prices: &[f64],
        tolerance: f64,
        monitor: &Monitor,
    ) -> Result<()> {
        for _ in 0..MOST_STEPS {
            monitor.check()?;
            let slopes: Vec<f64> = self
                .scores(weights)
                .iter()
                .zip(prices)
                .map(|(score, price)| score - price)
                .collect();
            let slack = dot(&slopes, weights).abs();
            if slopes.iter().all(|slope| slope + slack <= tolerance) {
                break;
            }
            let densities = self.densities(weights);
            let direction = self.direction(weights, &densities, &slopes)?;
            let Some(length) = self.length(&direction, &densities, &slopes, prices) else { break };
            for (weight, change) in weights.iter_mut().zip(direction) {
                *weight = (*weight + length * change).max(0.0);
            }
        }
        Ok(())
    }

    /// Newton's step in the weights that are positive or at a local maximum of the slope.
    fn direction(&self, weights: &[f64], densities: &[f64], slopes: &[f64]) -> Result<Vec<f64>> {
        let is_peak = |index: usize| {
            let around = &slopes[index.saturating_sub(1)..slopes.len().min(index + 2)];
            slopes[index] > 0.0 && around.iter().all(|&other| other <= slopes[index])
        };
        let active: Vec<usize> =
            (0..weights.len()).filter(|&index| weights[index] > 0.0 || is_peak(index)).collect();
        let bends: Vec<f64> = self
            .counts
            .iter()
            .zip(densities)
            .map(|(count, density)| count / (density * density))
            .collect();
        let pick =
            |values: &[f64]| DVector::from_fn(active.len(), |place, _| values[active[place]]);
        let target =
            step::constrained(&gram(&self.chosen(&active), &bends), pick(slopes), &pick(weights))?;
        let mut direction = vec![0.0; weights.len()];
        for (&index, target) in active.iter().zip(&target) {
            direction[index] = target - weights[index];
        }
        Ok(direction)
    }

    /// A step length that gains enough. No density may fall below a tenth of its value, because
    /// Newton's method can only double it on the way back.
    fn length(
        &self,
        direction: &[f64],
        densities: &[f64],
        slopes: &[f64],
        prices: &[f64],
    ) -> Option<f64> {
        let changes: Vec<f64> = self
            .densities(direction)
            .iter()
            .zip(densities)
            .map(|(change, density)| change / density)
            .collect();
        let longest = 0.9 / changes.iter().fold(0.9, |fall: f64, change| fall.max(-change));
        let (promise, cost) = (dot(slopes, direction), dot(prices, direction));
        let gains = |&length: &f64| {
            log_gain(self.counts, &changes, length) - length * cost >= 0.1 * length * promise
        };
        (0..30)
            .map(|halvings| longest * 0.5f64.powi(halvings))
            .find(gains)
            .filter(|_| promise > 0.0)
    }
}
