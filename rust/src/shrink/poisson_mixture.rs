//! The maximum-likelihood distribution of Poisson rates (Kiefer and Wolfowitz 1956), on a grid.
//!
//! The square root of a count has an SD near 1/2 at any rate, so the grid is even on that scale and
//! a count bears only on the atoms nearby.

use crate::math::vector::dot;
use crate::{Monitor, Result};

/// The grid's step on the square-root scale.
const STEP: f64 = 0.1;
/// Up to this square root the grid is complete. Beyond it, counts within a step are pooled, and
/// there are atoms only where there are counts.
const COMPLETE: f64 = 10.0;
/// In the fit, a count bears on atoms within this distance on the square-root scale.
const WINDOW: f64 = 4.0;
/// The search ends once the log-likelihood is within this of its maximum on the grid,
const TOLERANCE: f64 = 1e-3;
/// or after about this many multiplications.
const BUDGET: usize = 30_000_000;

/// The log-likelihood of `rate` for `count`, less its maximum over rates.
pub(super) fn ln_relative(count: f64, rate: f64) -> f64 {
    if count == 0.0 {
        return -rate;
    }
    let change = (rate - count) / count;
    count * (if change > -0.5 { libm::log1p(change) } else { libm::log(rate / count) } - change)
}

/// A count's frequency, and its likelihood at consecutive atoms.
struct Row {
    frequency: f64,
    first: usize,
    likelihoods: Vec<f64>,
}

struct Problem {
    rows: Vec<Row>,
    total: f64,
}

/// One step of EM.
struct Step {
    next: Vec<f64>,
    /// At the weights before the step, up to a constant.
    loglik: f64,
    /// Lindsay's bound on how much higher `loglik` could be.
    gap: f64,
}

impl Problem {
    fn step(&self, weights: &[f64]) -> Step {
        let (mut slopes, mut loglik) = (vec![0.0; weights.len()], 0.0);
        for row in &self.rows {
            let density = dot(&row.likelihoods, &weights[row.first..]);
            loglik += row.frequency * libm::log(density);
            let pull = row.frequency / density;
            let pairs = slopes[row.first..].iter_mut().zip(&row.likelihoods);
            pairs.for_each(|(slope, likelihood)| *slope += pull * likelihood);
        }
        let gap = slopes.iter().copied().fold(self.total, f64::max) - self.total;
        // The floor keeps out subnormal numbers, which are slow, and lets an atom come back.
        let next = slopes
            .iter()
            .zip(weights)
            .map(|(slope, weight)| (weight * slope / self.total).max(1e-30));
        Step { next: next.collect(), loglik, gap }
    }

    /// Two steps of EM and a leap along them, if it gains: SQUAREM (Varadhan and Roland 2008).
    fn leap(&self, weights: &[f64], first: &[f64]) -> Vec<f64> {
        let second = self.step(first);
        let paths = || {
            weights
                .iter()
                .zip(first)
                .zip(&second.next)
                .map(|((zero, one), two)| (zero, one - zero, two - 2.0 * one + zero, two))
        };
        let pace: f64 = paths().map(|path| path.1 * path.1).sum();
        let turn: f64 = paths().map(|path| path.2 * path.2).sum();
        let mut length = (pace / turn).sqrt().min(1e6);
        while length > 1.0 {
            let reach = paths().map(|(zero, pace, turn, two)| {
                (zero + length * (2.0 * pace + length * turn)).max(0.1 * two)
            });
            let mut trial: Vec<f64> = reach.collect();
            normalise(&mut trial);
            let settled = self.step(&self.step(&trial).next);
            if settled.loglik >= second.loglik {
                return settled.next;
            }
            length /= 4.0;
        }
        second.next
    }
}

fn normalise(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= total);
}

/// The mean count and the total frequency of `cells`.
fn pool(cells: &[(f64, f64)]) -> (f64, f64) {
    let total: f64 = cells.iter().map(|cell| cell.1).sum();
    (cells.iter().map(|cell| cell.0 * cell.1).sum::<f64>() / total, total)
}

/// The atoms and their weights for ascending counts with their frequencies, and a bound on how much
/// higher the log-likelihood of the pooled counts could be on the grid.
pub(super) fn fit(cells: &[(f64, f64)], monitor: &Monitor) -> Result<(Vec<f64>, Vec<f64>, f64)> {
    let (mean, total) = pool(cells);
    let bin = |cell: &(f64, f64)| (cell.0.sqrt() / STEP).floor();
    let is_pooled =
        |low: &(f64, f64), high: &(f64, f64)| low.0.sqrt() > COMPLETE && bin(low) == bin(high);
    let cells: Vec<(f64, f64)> = cells.chunk_by(is_pooled).map(pool).collect();
    let largest = cells.last().map_or(0.0, |cell| cell.0);
    let grid = (0..=(COMPLETE / STEP) as u32).map(|step| (f64::from(step) * STEP).powi(2));
    let beyond = cells.iter().map(|cell| cell.0).filter(|count| count.sqrt() > COMPLETE);
    let mut atoms: Vec<f64> =
        grid.filter(|&atom| atom < largest).chain(beyond).chain([mean, largest]).collect();
    atoms.sort_by(f64::total_cmp);
    atoms.dedup();
    let rows = cells.iter().map(|&(count, frequency)| {
        let [first, end] = [-WINDOW, WINDOW]
            .map(|side| atoms.partition_point(|atom| atom.sqrt() < count.sqrt() + side));
        let likelihoods = atoms[first..end].iter().map(|&atom| libm::exp(ln_relative(count, atom)));
        Row { frequency, first, likelihoods: likelihoods.collect() }
    });
    let problem = Problem { rows: rows.collect(), total };
    let work: usize = problem.rows.iter().map(|row| row.likelihoods.len() + 50).sum();
    let mut weights = vec![1.0 / atoms.len() as f64; atoms.len()];
    let mut step = problem.step(&weights);
    for _ in 0..(BUDGET / (4 * work)).max(20) {
        monitor.check()?;
        if step.gap < TOLERANCE {
            break;
        }
        weights = problem.leap(&weights, &step.next);
        step = problem.step(&weights);
    }
    let kept = atoms.into_iter().zip(weights).filter(|&(_, weight)| weight * total > 1e-8);
    let (atoms, mut weights): (Vec<f64>, Vec<f64>) = kept.unzip();
    normalise(&mut weights);
    Ok((atoms, weights, step.gap))
}
