//! Transforms that learn from the data: standardisation, orthogonal polynomials and B-splines.

use serde::{Deserialize, Serialize};

use crate::math::weighted::{degrees_of_freedom, mean_and_sd};
use crate::{Error, Result};

/// Positive frequency weights, one per value, or none for all ones.
#[derive(Debug, Clone, Copy)]
pub(super) struct Weights<'a>(pub Option<&'a [f64]>);

impl Weights<'_> {
    pub fn at(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row])
    }

    /// The weighted sum of `value` over the first `rows` rows.
    pub fn sum(self, rows: usize, value: impl Fn(usize) -> f64) -> f64 {
        (0..rows).map(|row| self.at(row) * value(row)).sum()
    }

    /// The number of rows that the weights stand for, which a spread needs to be above 1.
    fn count_for_spread(self, name: &str, rows: usize) -> Result<f64> {
        match self.sum(rows, |_| 1.0) {
            count if count > 1.0 => Ok(count),
            count => Err(Error::Input(format!(
                "{name} needs more than one row, but the weights, which count rows, sum to {count}"
            ))),
        }
    }
}

/// The mean, and the sample SD if `divide` or else 1.
pub(super) fn standardisation(
    name: &str,
    x: &[f64],
    weights: Weights<'_>,
    divide: bool,
) -> Result<(f64, f64)> {
    let (mean, sd) = mean_and_sd(x, weights.0);
    if !divide {
        return Ok((mean, 1.0));
    }
    require_distinct(name, x, 2)?;
    // The divisor is the count less one even where fractional weights sum to less than 2.
    let count = weights.count_for_spread(name, x.len())?;
    Ok((mean, sd * (degrees_of_freedom(count) / (count - 1.0)).sqrt()))
}

pub(super) fn require_distinct(name: &str, x: &[f64], needed: usize) -> Result<()> {
    let mut seen = Vec::with_capacity(needed);
    for value in x {
        if !seen.contains(value) {
            seen.push(*value);
            if seen.len() == needed {
                return Ok(());
            }
        }
    }
    let found = seen.len();
    Err(Error::Input(format!("{name} needs {needed} distinct values, but the data have {found}")))
}

/// Polynomials orthonormal over the fitted rows, by Stieltjes's recurrence:
/// `norm[k+1] q[k+1] = (x - shift[k]) q[k] - norm[k] q[k-1]`, with `q[0] = 1 / norm[0]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Polynomial {
    first_norm: f64,
    /// `(shift[k], norm[k+1])` for each degree.
    steps: Vec<(f64, f64)>,
}

impl Polynomial {
    pub fn learn(name: &str, x: &[f64], weights: Weights<'_>, degree: usize) -> Result<Self> {
        require_distinct(name, x, degree + 1)?;
        let rows = x.len();
        let first_norm = weights.sum(rows, |_| 1.0).sqrt();
        let (mut older, mut newer) = (vec![0.0; rows], vec![1.0 / first_norm; rows]);
        let mut norm = first_norm;
        let mut steps = Vec::with_capacity(degree);
        for _ in 0..degree {
            let shift = weights.sum(rows, |row| x[row] * newer[row].powi(2));
            for row in 0..rows {
                older[row] = (x[row] - shift) * newer[row] - norm * older[row];
            }
            norm = weights.sum(rows, |row| older[row].powi(2)).sqrt();
            older.iter_mut().for_each(|value| *value /= norm);
            std::mem::swap(&mut older, &mut newer);
            steps.push((shift, norm));
        }
        Ok(Self { first_norm, steps })
    }

    pub fn width(&self) -> usize {
        self.steps.len()
    }

    pub fn columns(&self, x: &[f64]) -> Vec<Vec<f64>> {
        let mut columns = vec![vec![0.0; x.len()]; self.width()];
        for (row, &x) in x.iter().enumerate() {
            let (mut older, mut newer, mut norm) = (0.0, 1.0 / self.first_norm, self.first_norm);
            for (column, &(shift, next_norm)) in columns.iter_mut().zip(&self.steps) {
                column[row] = ((x - shift) * newer - norm * older) / next_norm;
                (older, newer, norm) = (newer, column[row], next_norm);
            }
        }
        columns
    }
}

/// Cubic B-splines with knots at quantiles, less the first, which the intercept makes redundant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Spline {
    low: f64,
    inner: Vec<f64>,
    high: f64,
}

impl Spline {
    pub fn learn(name: &str, x: &[f64], weights: Weights<'_>, df: usize) -> Result<Self> {
        require_distinct(name, x, df + 1)?;
        let count = weights.count_for_spread(name, x.len())?;
        let mut sorted: Vec<(f64, f64)> =
            (0..x.len()).map(|row| (x[row], weights.at(row))).collect();
        sorted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        let (low, high) = (sorted[0].0, sorted[x.len() - 1].0);
        let pieces = df.saturating_sub(2);
        let start = |knot: usize| (count - 1.0) * knot as f64 / pieces as f64;
        let inner: Vec<f64> = (1..pieces).map(|knot| quantile(&sorted, start(knot))).collect();
        if let Some(tied) = inner.iter().find(|&&knot| knot <= low || knot >= high) {
            return Err(Error::Input(format!(
                "{name} would put a knot at the end of the range, because so many rows equal \
                 {tied}; use a smaller df"
            )));
        }
        Ok(Self { low, inner, high })
    }

    pub fn width(&self) -> usize {
        self.inner.len() + 3
    }

    /// By de Boor's triangular scheme (A Practical Guide to Splines, chapter X). Outside the
    /// fitted range, the outermost cubic pieces carry on.
    pub fn columns(&self, x: &[f64]) -> Vec<Vec<f64>> {
        let knots = [&[self.low; 4][..], &self.inner, &[self.high; 4]].concat();
        let mut columns = vec![vec![0.0; x.len()]; self.width()];
        for (row, &x) in x.iter().enumerate() {
            let piece = self.inner.partition_point(|&knot| knot <= x);
            let mut values = [1.0, 0.0, 0.0, 0.0];
            for degree in 1..4 {
                let mut carried = 0.0;
                for (index, value) in values[..degree].iter_mut().enumerate() {
                    let above = piece + 4 + index;
                    let (left, right) = (knots[above - degree], knots[above]);
                    let share = *value / (right - left);
                    *value = carried + (right - x) * share;
                    carried = (x - left) * share;
                }
                values[degree] = carried;
            }
            for (function, value) in (piece..).zip(values).filter(|(function, _)| *function > 0) {
                columns[function - 1][row] = value;
            }
        }
        columns
    }
}

/// Lays the sorted values end to end, each as long as its weight, and averages over the unit
/// length from `start`. For whole weights this is the usual interpolated quantile of the repeated
/// values (Hyndman and Fan's type 7), and it is continuous in the weights.
fn quantile(sorted: &[(f64, f64)], start: f64) -> f64 {
    let (mut reached, mut previous, mut average) = (0.0, 0.0, 0.0);
    for &(value, weight) in sorted {
        // Adding up rises, not values, gives a tied value back exactly.
        if reached <= start {
            average = value;
        } else if reached < start + 1.0 {
            average += (value - previous) * (start + 1.0 - reached);
        } else {
            break;
        }
        (reached, previous) = (reached + weight, value);
    }
    average
}
