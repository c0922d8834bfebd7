//! The maximum-likelihood distribution of Poisson rates (Kiefer and Wolfowitz 1956), on a grid.
//!
//! The square root of a count has an SD near 1/2 at any rate, so the grid is even on that scale and
//! a count bears only on the atoms nearby.

use crate::math::vector::{combine, dot};
use crate::{Monitor, Result};

/// The grid's step on the square-root scale.
const STEP: f64 = 0.1;
/// Up to this square root the grid is complete. Beyond it, counts are pooled in bins of width
/// [`BIN`], and there are atoms only where there are counts.
const COMPLETE: f64 = 10.0;
const BIN: f64 = 0.25;
/// In the fit, a count bears on atoms within this distance on the square-root scale.
const WINDOW: f64 = 4.0;
/// The search ends once the log-likelihood is within this of its maximum on the grid.
const TOLERANCE: f64 = 1e-4;
const MOST_ITERATIONS: usize = 100;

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

/// The lower triangle of a symmetric matrix: each row from its first nonzero entry to the diagonal.
struct Skyline(Vec<Vec<f64>>);

impl Skyline {
    /// Overwrites `vector` with the solution, by Cholesky's method, which keeps the outline.
    fn solve(mut self, vector: &mut [f64]) {
        for index in 0..vector.len() {
            let (earlier, later) = self.0.split_at_mut(index);
            let row = &mut later[0];
            let last = row.len() - 1;
            for (at, other) in earlier[index - last..].iter().enumerate() {
                let (pivot, shared) = (other.len() - 1, at.min(other.len() - 1));
                row[at] =
                    (row[at] - dot(&row[at - shared..at], &other[pivot - shared..])) / other[pivot];
            }
            row[last] = (row[last] - dot(&row[..last], row)).max(1e-14 * row[last]).sqrt();
            vector[index] =
                (vector[index] - dot(&row[..last], &vector[index - last..])) / row[last];
        }
        for (index, row) in self.0.iter().enumerate().rev() {
            let last = row.len() - 1;
            vector[index] /= row[last];
            add_scaled(-vector[index], row, &mut vector[index - last..index]);
        }
    }
}

/// `sums += factor * values`, as far as both go.
fn add_scaled(factor: f64, values: &[f64], sums: &mut [f64]) {
    let length = sums.len().min(values.len());
    combine(&mut sums[..length], &[values], 0, &[factor]);
}

/// The log-likelihood's gradient in the weights, and minus its Hessian.
fn derivatives(rows: &[Row], weights: &[f64]) -> (Vec<f64>, Skyline) {
    let (mut slopes, mut curvature) = (vec![0.0; weights.len()], vec![Vec::new(); weights.len()]);
    for row in rows {
        let density = dot(&row.likelihoods, &weights[row.first..]);
        let pull = row.frequency / density;
        add_scaled(pull, &row.likelihoods, &mut slopes[row.first..]);
        for (at, (likelihood, line)) in
            row.likelihoods.iter().zip(&mut curvature[row.first..]).enumerate()
        {
            // Rows ascend, so the first to reach a line reaches furthest to the left.
            line.resize(line.len().max(at + 1), 0.0);
            let start = line.len() - (at + 1);
            add_scaled(pull * likelihood / density, &row.likelihoods, &mut line[start..]);
        }
    }
    curvature.iter_mut().filter(|line| line.is_empty()).for_each(|line| line.push(0.0));
    (slopes, Skyline(curvature))
}

/// Maximises loglik - `total` sum(weights) over positive weights, whose sum is then 1, by a
/// primal-dual interior-point method. Returns them with Lindsay's bound on the shortfall.
fn maximise(rows: &[Row], atoms: usize, total: f64, monitor: &Monitor) -> Result<(Vec<f64>, f64)> {
    let (mut weights, mut slacks) = (vec![1.0 / atoms as f64; atoms], vec![total; atoms]);
    let mut iterations = 0;
    loop {
        monitor.check()?;
        let (slopes, mut curvature) = derivatives(rows, &weights);
        let gap = slopes.iter().copied().fold(0.0, f64::max) * weights.iter().sum::<f64>() - total;
        if gap < TOLERANCE || iterations == MOST_ITERATIONS {
            return Ok((weights, gap.max(0.0)));
        }
        iterations += 1;
        let barrier = (0.2 * dot(&weights, &slacks)).max(0.1 * TOLERANCE) / atoms as f64;
        let mut step: Vec<f64> =
            (0..atoms).map(|at| slopes[at] - total + barrier / weights[at]).collect();
        for (at, line) in curvature.0.iter_mut().enumerate() {
            let diagonal = line.len() - 1;
            line[diagonal] += slacks[at] / weights[at];
        }
        curvature.solve(&mut step);
        let slack_step: Vec<f64> = (0..atoms)
            .map(|at| (barrier - slacks[at] * step[at]) / weights[at] - slacks[at])
            .collect();
        advance(&mut weights, &step);
        advance(&mut slacks, &slack_step);
    }
}

/// Takes as much of `step` as leaves every value a twentieth of what it is.
fn advance(values: &mut [f64], step: &[f64]) {
    let falls = values.iter().zip(step).map(|(value, change)| -change / (0.95 * value));
    add_scaled(falls.fold(1.0, f64::max).recip(), step, values);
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
    let bin = |cell: &(f64, f64)| (cell.0.sqrt() / BIN).floor();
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
    let (weights, gap) = maximise(&rows.collect::<Vec<_>>(), atoms.len(), total, monitor)?;
    let kept = atoms.into_iter().zip(weights).filter(|&(_, weight)| weight * total > TOLERANCE);
    let (atoms, weights): (Vec<f64>, Vec<f64>) = kept.unzip();
    let sum: f64 = weights.iter().sum();
    Ok((atoms, weights.iter().map(|weight| weight / sum).collect(), gap))
}
